"""The splitter for unordered categories, which divides their levels into two sets.

The node's rows are first summed by level, with missing values as one more level. Then:

- If ordering the levels by one mean is sure to hold the best subset, that ordering is scanned.
- Otherwise, with few levels, every subset is tried.
- With many levels, several orderings are scanned, and the best split is improved a level at a time.

A *subset* is written as its number of levels, and then `2 * code + goes left` for each level.
Last comes a 1 if the levels that the node lacks go left, and otherwise a 0.
"""

from typing import Any

import numpy as np

from treejit._jit import NONE, Floats, Ints, Record, helper, inlined
from treejit.data.columns import read_values
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample, sample_at
from treejit.engine.search import Search
from treejit.engine.seeds import derive_seed, feature_seed
from treejit.engine.sorting import Sorter, sort_entries
from treejit.engine.statistics import ROWS, WEIGHT, set_stats
from treejit.engine.ties import consider, score_to_beat, tolerance
from treejit.engine.workspace import Levels, Workspace
from treejit.model.builder import is_heavier

MAX_ENUMERATED_LEVELS = 12  # not counting the missing level
_MAX_ORDERINGS = 8
_MAX_SWEEPS = 4


@helper
def _sum_levels(
    values: Floats, n_levels: int, node_sample: Sample, search: Search, levels: Levels
) -> int:
    """Sum a node's rows by their codes in `values`, list the levels present, and count those."""
    n_present = 0
    missing = float(n_levels)
    for i in range(len(node_sample.rows)):
        value = values[i]
        code = np.uint32(value if value < missing else missing)  # NaN is not less
        if levels.statistics[code, ROWS] == 0.0:
            levels.codes[n_present] = code
            n_present += 1
        criterion.add_to_level(search, levels.statistics, code, node_sample, i)
    return n_present


def _sum_and_finish_levels(
    values: Floats, n_levels: int, node_sample: Sample, search: Search, levels: Levels
) -> int:
    """Do `_sum_levels`, and let the criterion work out the value by which it orders each level."""
    n_present = _sum_levels(values, n_levels, node_sample, search, levels)
    for code in levels.codes[:n_present]:
        criterion.finish_level(search, levels.statistics[code])
    return n_present


def _choose_sum(criterion_class: Any) -> Any:
    return _sum_and_finish_levels if criterion_class.orders_by_value else _sum_levels


@inlined
def levels_from_bins(histogram: Floats, min_weight: float, levels: Levels) -> int:
    """Copy the levels' sums from a feature's histogram, list the levels present, and count those.

    Returns 0 if some level weighs no more than `min_weight`, so that rounding may hide its sums.
    """
    missing_code = len(histogram) - 2
    missing_bin = len(histogram) - 1  # the bin between is for values above the last edge, and empty
    n_present = 0
    for bin_ in range(len(histogram)):
        if histogram[bin_, ROWS] > 0.0:
            if histogram[bin_, WEIGHT] <= min_weight:
                return 0
            levels.codes[n_present] = min(bin_, missing_code)
            n_present += 1
    for code in levels.codes[:n_present]:
        level_bin = missing_bin if code == missing_code else code
        set_stats(levels.statistics[code], histogram[level_bin], 1.0)
    return n_present


def _move_level(levels: Levels, i: int, search: Search) -> float:
    """Move level `i` to the other side, and return the gain of that split, allowed or not."""
    levels.sides[i] = not levels.sides[i]
    sign = 1.0 if levels.sides[i] else -1.0
    criterion.move_level(search, levels.statistics, levels.codes[i], sign)
    return criterion.gain(search, -np.inf)


_EXAMPLE_LEVELS = Levels.empty(np.zeros(1, np.int64), 0)
levels_from_rows = criterion.specialised(_sum_levels, _choose_sum, levels=_EXAMPLE_LEVELS)
_move = criterion.specialised(_move_level, levels=_EXAMPLE_LEVELS)


@helper
def _send_all_right(levels: Levels, n_present: int, search: Search) -> None:
    """Put every level on the right."""
    criterion.clear_left(search)
    for i in range(n_present):
        levels.sides[i] = False


@helper
def _write_subset(levels: Levels, n_present: int, subset: Ints) -> None:
    """Write down the current split, swapping its sides if need be to put the first level left."""
    subset[0] = n_present
    for i in range(n_present):
        goes_left = levels.sides[i] == levels.sides[0]
        subset[1 + i] = 2 * levels.codes[i] + goes_left


@inlined
def _try_ordering(
    levels: Levels,
    n_present: int,
    key: int,
    search: Search,
    sorter: Sorter,
    gain_so_far: float,
    subset: Ints,
) -> tuple[float, float]:
    """Order the levels by the mean of their statistic `key`, and try each cut of that ordering.

    A `key` of WEIGHT orders them by weight. A split that beats `gain_so_far` goes in `subset`.
    Returns the best allowed gain so far, and this ordering's best gain regardless of limits.
    """
    if key == WEIGHT:
        origin = 0.0
        unit = search.total[WEIGHT]
    else:
        origin, unit = criterion.mean_scale(search)
    ordering = sorter.entries[:n_present]
    for i in range(n_present):
        stats = levels.statistics[levels.codes[i]]
        mean = stats[WEIGHT] if key == WEIGHT else stats[key] / stats[WEIGHT]
        # Rounded, so that levels which tie stay in code order however their sums were made.
        rounded = np.floor((mean - origin) / unit * 2.0**38 + 0.5) if unit else mean
        ordering[i] = i
        sorter.values[i] = 0.0 if np.isnan(rounded) else rounded
    sort_entries(sorter, ordering)

    _send_all_right(levels, n_present, search)
    best_gain = gain_so_far
    unlimited_gain = -np.inf
    n_left = 0
    for i in range(n_present - 1):
        gain = _move(levels, ordering[i], search)
        unlimited_gain = max(unlimited_gain, gain)
        if gain > best_gain + tolerance(search.best) and criterion.is_allowed(search):
            best_gain = gain
            n_left = i + 1
    if n_left:
        for i in range(n_present):
            levels.sides[ordering[i]] = i < n_left
        _write_subset(levels, n_present, subset)
    return best_gain, unlimited_gain


@inlined
def _try_all_subsets(levels: Levels, n_present: int, search: Search, subset: Ints) -> float:
    """Write the best of all subsets in `subset`, and return its gain.

    The first level goes left and stays there. The others follow a Gray code, in which each step
    moves one level: the one after the step's lowest set bit.
    """
    best_gain = -np.inf
    _send_all_right(levels, n_present, search)
    for step in range(1 << (n_present - 1)):
        i = 0
        if step:
            i = 1
            while not (step >> (i - 1)) & 1:
                i += 1
        gain = _move(levels, i, search)
        if gain > best_gain + tolerance(search.best) and criterion.is_allowed(search):
            best_gain = gain
            _write_subset(levels, n_present, subset)
    return best_gain


@inlined
def _improve_by_moves(
    levels: Levels, n_present: int, search: Search, best_gain: float, subset: Ints
) -> float:
    """Improve `subset` by moving single levels across, for a few sweeps, and return its gain."""
    _send_all_right(levels, n_present, search)
    for i in range(n_present):
        if subset[1 + i] & 1:
            _move(levels, i, search)
    for _ in range(_MAX_SWEEPS):
        gain_before = best_gain
        for i in range(n_present):
            gain = _move(levels, i, search)
            if gain > best_gain + tolerance(search.best) and criterion.is_allowed(search):
                best_gain = gain
            else:
                _move(levels, i, search)  # back again
        if best_gain == gain_before:
            break
    _write_subset(levels, n_present, subset)
    return best_gain


@inlined
def _bound_on_gain(search: Search, levels: Levels, codes: Ints) -> float:
    """Return the gain of giving each level a child of its own, which no subset passes."""
    bound = search.node["cost"]
    for code in codes:
        bound -= criterion.cost(search, levels.statistics[code])
    return bound


@helper
def _draw_subset(levels: Levels, n_present: int, search: Search, order: int, subset: Ints) -> float:
    """Write a random subset in `subset`, and return its gain, or -inf if it is not allowed.

    A coin is tossed for each level, again and again until both sides have some.
    """
    seed = feature_seed(search.node["seed"], order)
    n_tosses = 0
    n_left = 0
    gain = 0.0
    while n_left == 0 or n_left == n_present:
        _send_all_right(levels, n_present, search)
        n_left = 0
        for i in range(n_present):
            n_tosses += 1
            if derive_seed(seed, n_tosses) >> np.uint64(63):
                gain = _move(levels, i, search)
                n_left += 1
    _write_subset(levels, n_present, subset)
    return gain if criterion.is_allowed(search) else -np.inf


@helper
def _best_subset(
    levels: Levels, n_present: int, is_few: bool, search: Search, sorter: Sorter, subset: Ints
) -> float:
    """Write the best subset found in `subset`, and return its gain, or -inf if none is allowed."""
    best_gain = -np.inf
    n_orderings = criterion.count_orderings(search)
    has_exact_ordering = n_orderings == 0
    if n_present > 3 and (has_exact_ordering or not is_few):
        n_by_mean = min(max(n_orderings, 1), _MAX_ORDERINGS)
        key = WEIGHT
        for attempt in range(n_by_mean + 1):  # the last ordering is by weight
            key = WEIGHT if attempt == n_by_mean else criterion.next_ordering(search, key)
            best_gain, unlimited_gain = _try_ordering(
                levels, n_present, key, search, sorter, best_gain, subset
            )
            is_best_allowed = best_gain >= unlimited_gain - tolerance(search.best)
            if has_exact_ordering and attempt == 0 and is_best_allowed:
                return best_gain
    if is_few:
        return _try_all_subsets(levels, n_present, search, subset)
    if best_gain == -np.inf:
        return best_gain
    return _improve_by_moves(levels, n_present, search, best_gain, subset)


@inlined
def _place_unlisted(levels: Levels, missing_code: int, subset: Ints) -> None:
    """Send the levels that a node lacks to the side of the average level, which is the heavier.

    The missing values do not count, since a new level is not like them.
    """
    n_present = subset[0]
    left_weight = 0.0
    right_weight = 0.0
    for entry in subset[1 : 1 + n_present]:
        code = entry >> 1
        weight = 0.0 if code == missing_code else levels.statistics[code, WEIGHT]
        if entry & 1:
            left_weight += weight
        else:
            right_weight += weight
    subset[1 + n_present] = is_heavier(left_weight, right_weight)


@helper
def search_levels(
    column: Record, n_present: int, search: Search, order: int, levels: Levels, sorter: Sorter
) -> None:
    """Consider the best subset of the summed levels, and leave that subset in `levels.subsets`."""
    best = search.best
    limits = search.limits
    codes = levels.codes[:n_present]
    tied_gain = limits["tied_gain"]
    multiple = limits["category_penalty"]
    penalty = 0.0
    if n_present > 2 and multiple > 0.0 and not limits["is_random"]:
        penalty = criterion.level_penalty(search, n_present, multiple * (n_present - 2))

    bound = _bound_on_gain(search, levels, codes) + tolerance(best)
    to_beat = max(score_to_beat(best, order) + penalty, best["min_gain"])
    if n_present > 1 and bound >= to_beat:
        # In code order, the search does not depend on which level's rows came first.
        for i in range(n_present):
            sorter.values[i] = codes[i]
        sort_entries(sorter, codes)
        has_missing = codes[n_present - 1] == column["n_levels"]
        n_real_levels = n_present - 1 if has_missing else n_present
        is_few = n_real_levels <= MAX_ENUMERATED_LEVELS
        subset = levels.subsets[column["place"] :]
        if limits["is_random"]:
            gain = _draw_subset(levels, n_present, search, order, subset)
        else:
            gain = _best_subset(levels, n_present, is_few, search, sorter, subset)
        if gain > -np.inf and gain >= best["min_gain"]:
            _place_unlisted(levels, column["n_levels"], subset)
            consider(best, gain - penalty, order, 0)

    limits["tied_gain"] = tied_gain  # `level_penalty` may have raised it
    for code in codes:
        set_stats(levels.statistics[code], search.total, 0.0)


@inlined
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider the best subset of a category's levels, summed from any histogram or the rows."""
    search = space.search
    levels = space.levels
    bins = space.store.bins
    place = column["binned"]
    slot = node["slot"]
    n_present = 0
    if slot != NONE and place != NONE:
        histogram = space.histograms[slot][bins.starts[place] : bins.starts[place + 1]]
        min_weight = space.slots[slot]["weight"] * 2.0**-20 if len(sample.weights) else 0.0
        n_present = levels_from_bins(histogram, min_weight, levels)
    if not n_present:
        node_sample = sample_at(sample, node)
        values = space.sorter.values
        read_values(column, node_sample.rows, values)
        n_present = levels_from_rows(values, column["n_levels"], node_sample, search, levels)
    search_levels(column, n_present, search, order, levels, space.sorter)
