"""The splitter for sparse matrices, which touches only stored values, sorted once for the fit.

A node marks its rows, and then passes over each feature's values in the store or in an excerpt
(`excerpts.py`). Negative values are scanned from the left and positive ones from the right, so that
the zeros never move.

Few features hold a cut that could win. So where the criterion allows, a feature is first *screened*
by a loop that keeps only running sums. The criterion sees just the features that pass.
"""

import numpy as np

from treejit._jit import Floats, Indices, Record, helper, inlined
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample, weight_at
from treejit.engine.search import Search
from treejit.engine.seeds import draw_between, feature_seed
from treejit.engine.settings import GrowthParams
from treejit.engine.sorting import POSITION_MASK, RANK_SHIFT, Sorter
from treejit.engine.splitters.excerpts import choose_excerpt, stored_values
from treejit.engine.splitters.scans import scan_row_by_row
from treejit.engine.statistics import FIRST_SUM, WEIGHT
from treejit.engine.ties import gain_to_beat
from treejit.engine.workspace import SparseWorkspace

#: The position of the entry that stands for all zeros. Read as a signed cut this is ~0, which
#: names the one edge of `no_bins`, and that edge is zero.
_ZEROS = POSITION_MASK

# The columns of `SparseWorkspace.marks`:
_WEIGHT = 0  # 0 for a row outside the node, since every row of a sample has some weight
_TERM = 1  # the row's weight times its residual; or in a screen by classes, the row's class


def prepare_node(
    space: SparseWorkspace, sample: Sample, params: GrowthParams, node: Record
) -> None:
    """Mark a node's rows in place of the last node's, and find the node's values."""
    search = space.search
    state = space.state
    marks = space.marks
    for row in space.marked_rows[: state["n_marked"]]:
        marks[row, _WEIGHT] = 0.0
        marks[row, _TERM] = 0.0

    is_by_means = search.traits["mean_factor"] != 0.0
    is_by_classes = params.n_classes > 0 and search.traits["is_below_residual_gain"]
    is_ordinary = params.is_single_output and not search.node["has_extreme_weights"]
    state["is_screened"] = is_ordinary and (is_by_means or is_by_classes)
    rows = sample.rows[node["start"] : node["stop"]]
    state["n_marked"] = len(rows)
    for i in range(len(rows)):
        row = rows[i]
        position = node["start"] + i
        weight = weight_at(sample, position)
        space.marked_rows[i] = row
        space.positions[row] = position
        marks[row, _WEIGHT] = weight
        if state["is_screened"]:
            target = sample.targets[position]
            residual = target - search.node["centre"] - search.node["shift"]
            marks[row, _TERM] = weight * residual if is_by_means else target

    drawn_share = params.max_features / len(space.store.columns)
    choose_excerpt(space.store, space.excerpts, node, rows, drawn_share, space.sorter)


@inlined
def _passes_by_means(
    search: Search, marks: Floats, values: Floats, rows: Indices, step: int, to_beat: float
) -> bool:
    """Whether a cut of the negative values, or with a `step` of -1 the positive ones, could win.

    `means.py` explains the gain.
    """
    total = search.total[WEIGHT]
    limit = to_beat * search.traits["per_gain"]
    weight = 0.0
    residual_sum = 0.0
    i = 0 if step > 0 else len(rows) - 1
    while 0 <= i < len(rows) and values[np.uint64(i)] * step < 0.0:
        row = rows[np.uint64(i)]
        weight += marks[row, _WEIGHT]
        residual_sum += marks[row, _TERM]
        could_win = residual_sum * residual_sum > limit * weight * (total - weight)
        if could_win and _ends_value(values, i, step):
            return True
        i += step
    return False


@inlined
def _read_marks(marks: Floats, rows: Indices, sorter: Sorter) -> None:
    """Put some rows' weights in `sorter.values`, and their classes' places in `sorter.buckets`.

    A loop of its own keeps many cache misses in flight.
    """
    for i in range(len(rows)):
        sorter.values[i] = marks[rows[i], _WEIGHT]
        sorter.buckets[i] = FIRST_SUM + np.int32(marks[rows[i], _TERM])


@inlined
def _passes_by_classes(
    search: Search, sorter: Sorter, values: Floats, step: int, to_beat: float
) -> bool:
    """Do as `_passes_by_means` does, by each cut's `residual_gain`, which `scans.py` expands.

    Call `_read_marks` first.
    """
    total = search.total[WEIGHT]
    limit = to_beat / total
    purity = search.traits["purity"]
    padding = 1.0 + (len(values) + len(search.total)) * 2.0**-50  # the three terms nearly cancel
    side = search.saved  # each class's weight among the rows passed
    for k in range(len(side)):
        side[k] = 0.0
    weight = 0.0
    squares = 0.0
    overlap = 0.0
    i = 0 if step > 0 else len(values) - 1
    while 0 <= i < len(values) and values[np.uint64(i)] * step < 0.0:
        row_weight = sorter.values[np.uint64(i)]
        place = sorter.buckets[np.uint64(i)]
        scaled = search.scales[place] * row_weight
        squares += scaled * (2.0 * side[place] + row_weight)
        overlap += scaled * search.shares[place]
        side[place] += row_weight
        weight += row_weight
        squared_residuals = (squares + weight * weight * purity) * padding - 2.0 * weight * overlap
        could_win = squared_residuals > limit * weight * (total - weight)
        if could_win and _ends_value(values, i, step):
            return True
        i += step
    return False


@inlined
def _ends_value(values: Floats, i: int, step: int) -> bool:
    """Whether a threshold can part value `i` from the next one, `step` places on."""
    is_last = not 0 <= i + step < len(values)
    return is_last or values[i + step] != values[i]


@helper
def _passes_screen(space: SparseWorkspace, values: Floats, rows: Indices, order: int) -> bool:
    """Whether some cut of a feature could win, given its stored values and their rows."""
    search = space.search
    to_beat = gain_to_beat(search.best, order)
    breaks_ties = search.in_force[0] != 0  # the marks were made for the first criterion
    if not space.state["is_screened"] or breaks_ties or to_beat <= 0.0:
        return True
    marks = space.marks
    if search.traits["mean_factor"]:
        if _passes_by_means(search, marks, values, rows, 1, to_beat):
            return True
        return _passes_by_means(search, marks, values, rows, -1, to_beat)
    _read_marks(marks, rows, space.sorter)
    if _passes_by_classes(search, space.sorter, values, 1, to_beat):
        return True
    return _passes_by_classes(search, space.sorter, values, -1, to_beat)


@inlined
def _find_own(space: SparseWorkspace, rows: Indices) -> int:
    """List in `Sorter.entries` the stored values that are in the node, and return their number.

    `rows` are the rows of a feature's values. Each item that is listed has the value's index in the
    high bits, and its sample position in the low.
    """
    found = space.sorter.entries
    n_found = 0
    for index in range(len(rows)):
        row = rows[index]
        found[np.uint64(n_found)] = (index << RANK_SHIFT) | np.int64(space.positions[row])
        is_in_node = space.marks[row, _WEIGHT] > 0.0
        n_found += is_in_node  # else the next value overwrites this one, which avoids a branch
    return n_found


@inlined
def _value_of(found: int, values: Floats) -> float:
    """Return the stored value that an item of `_find_own` stands for."""
    return values[np.uint64(found >> RANK_SHIFT)]


@helper
def _search_stored(
    values: Floats,
    rows: Indices,
    feature: int,
    sample: Sample,
    node: Record,
    order: int,
    space: SparseWorkspace,
) -> None:
    """Consider the cuts of a feature, given its stored values in rising order and their rows."""
    found = space.sorter.entries[: _find_own(space, rows)]
    if not len(found):
        return
    search = space.search
    limits = search.limits
    has_zeros = len(found) < node["stop"] - node["start"]
    is_random = limits["is_random"]
    drawn = 0.0
    if is_random:
        low = _value_of(found[0], values)
        high = _value_of(found[len(found) - 1], values)
        if has_zeros:
            low = min(low, 0.0)
            high = max(high, 0.0)
        drawn = draw_between(low, high, feature_seed(node["seed"], order))
        space.draws[feature] = drawn

    # Scan up to the zeros from below, and then from above. Without zeros, the first scan takes all.
    entries = space.sorter.spare_entries
    for is_falling in range(2 if has_zeros else 1):
        step = -1 if is_falling else 1
        n_entries = 0
        rank = 0
        previous = 0.0
        while n_entries < len(found):
            item = found[len(found) - 1 - n_entries if is_falling else n_entries]
            value = _value_of(item, values)
            if has_zeros and value * step > 0.0:  # past the zeros
                break
            # With a drawn threshold there are two ranks, so that the scan sees one cut.
            rank = int(value > drawn) if is_random else rank + (value != previous)
            entries[n_entries] = (rank << RANK_SHIFT) | (item & POSITION_MASK)
            previous = value
            n_entries += 1
        if has_zeros:
            rank_of_zeros = int(is_random and drawn < 0.0)
            entries[n_entries] = (rank_of_zeros << RANK_SHIFT) | _ZEROS
            n_entries += 1
        if n_entries > 1:
            criterion.clear_left(search)
            scan_row_by_row(entries[:n_entries], sample, search, order, step)
        limits["direction"] = -limits["direction"]  # a falling scan has the sides swapped


@inlined
def search_feature(
    space: SparseWorkspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider every cut of a sparse feature, or one drawn at random."""
    feature = column["place"]
    values, rows = stored_values(space.store, space.excerpts, feature)
    if len(rows) and _passes_screen(space, values, rows, order):
        _search_stored(values, rows, feature, sample, node, order, space)
