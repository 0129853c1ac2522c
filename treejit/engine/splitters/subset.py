"""Splitting unordered levels into two sets. Missing values count as one more level."""

import numpy as np

from treejit._jit import NONE, Floats, Ints, Record, helper, inlined
from treejit.data.columns import read_values
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample, part_of
from treejit.engine.search import Search
from treejit.engine.seeds import derive_seed, feature_seed
from treejit.engine.sorting import Sorter, sort_entries
from treejit.engine.statistics import ROWS, WEIGHT, set_stats
from treejit.engine.ties import consider, score_to_beat, tolerance
from treejit.engine.workspace import Levels, Workspace

MAX_ENUMERATED_LEVELS = 12  # not counting missing
_MAX_ORDERINGS = 8
_MAX_SWEEPS = 4


@helper
def _levels_from_rows(
    values: Floats, n_levels: int, part: Sample, search: Search, levels: Levels
) -> int:
    """Sum the rows by their `values`, list the levels present, and return their number."""
    n_present = 0
    missing = float(n_levels)
    for i in range(len(part.rows)):
        value = values[i]
        code = np.uint32(value if value < missing else missing)
        if levels.statistics[code, 0] == 0.0:
            levels.codes[n_present] = code
            n_present += 1
        criterion.add_to_level(search, levels.statistics, code, part, i)
    return n_present


def _levels_with_values(
    values: Floats, n_levels: int, part: Sample, search: Search, levels: Levels
) -> int:
    n_present = _levels_from_rows(values, n_levels, part, search, levels)
    for code in levels.codes[:n_present]:
        criterion.finish_level(search, levels.statistics[code])
    return n_present


@inlined
def levels_from_bins(histogram: Floats, least_weight: float, levels: Levels) -> int:
    """The same from a histogram; or 0 if some level is so light that rounding may hide it."""
    n_present = 0
    for bin_ in range(len(histogram)):
        if histogram[bin_, ROWS] > 0.0:
            if histogram[bin_, WEIGHT] <= least_weight:
                return 0
            levels.codes[n_present] = min(bin_, len(histogram) - 2)  # missing is one bin further on
            n_present += 1
    for code in levels.codes[:n_present]:
        set_stats(levels.statistics[code], histogram[code + (code == len(histogram) - 2)], 1.0)
    return n_present


def _move_level(levels: Levels, i: int, search: Search) -> float:
    """Move level `i` to the other side, and return the gain of that split, allowed or not."""
    levels.sides[i] = not levels.sides[i]
    sign = 1.0 if levels.sides[i] else -1.0
    criterion.move_level(search, levels.statistics, levels.codes[i], sign)
    return criterion.gain(search, -np.inf)


_NO_LEVELS = Levels.empty(np.zeros(1, np.int64), 0)
levels_from_rows = criterion.specialised(
    _levels_from_rows,
    lambda kind: _levels_with_values if kind.orders_by_value else _levels_from_rows,
    levels=_NO_LEVELS,
)
_move = criterion.specialised(_move_level, levels=_NO_LEVELS)


@helper
def _restart(levels: Levels, n_present: int, search: Search) -> None:
    criterion.clear_left(search)
    for i in range(n_present):
        levels.sides[i] = False


@helper
def _keep(levels: Levels, n_present: int, found: Ints) -> None:
    """Record the current split, turned so that the first level goes left."""
    found[0] = n_present
    for i in range(n_present):
        found[1 + i] = 2 * levels.codes[i] + (levels.sides[i] == levels.sides[0])


@inlined
def _try_ordering(
    levels: Levels, codes: Ints, key: int, search: Search, sorter: Sorter, gain: float, found: Ints
) -> tuple[float, float]:
    """Order the levels by the mean of their sum `key` (by weight, for WEIGHT); try each cut.

    Returns the best allowed gain, which was `gain`, and this ordering's best regardless of limits.
    """
    n_present = len(codes)
    best_gain = gain
    ordering = sorter.entries[:n_present]
    origin, unit = (0.0, search.total[WEIGHT]) if key == WEIGHT else criterion.mean_scale(search)
    for i in range(n_present):
        stats = levels.statistics[codes[i]]
        mean = stats[key] / (stats[WEIGHT] if key != WEIGHT else 1.0)
        # Rounded, so that levels which tie stay in code order however their sums were made.
        rounded = np.floor((mean - origin) / unit * 2.0**38 + 0.5) if unit else mean
        ordering[i] = i
        sorter.values[i] = rounded if rounded == rounded else 0.0
    sort_entries(sorter, ordering)
    _restart(levels, n_present, search)
    n_left = 0
    highest = -np.inf
    for i in range(n_present - 1):
        gain = _move(levels, ordering[i], search)
        highest = max(highest, gain)
        if gain > best_gain + tolerance(search.best) and criterion.is_allowed(search):
            best_gain = gain
            n_left = i + 1
    if n_left:
        for i in range(n_present):
            levels.sides[ordering[i]] = i < n_left
        _keep(levels, n_present, found)
    return best_gain, highest


@inlined
def _try_all_subsets(levels: Levels, n_present: int, search: Search, found: Ints) -> float:
    """Gray-code order moves one level a step, and keeps the last on the right half the way."""
    best_gain = -np.inf
    _restart(levels, n_present, search)
    for step in range(1 << (n_present - 1)):
        i = int(step > 0)
        while step and not step >> (i - 1) & 1:
            i += 1
        gain = _move(levels, i, search)
        if gain > best_gain + tolerance(search.best) and criterion.is_allowed(search):
            best_gain = gain
            _keep(levels, n_present, found)
    return best_gain


@inlined
def _improve_by_moves(
    levels: Levels, n_present: int, search: Search, best_gain: float, found: Ints
) -> float:
    """From the split in `found`, move single levels across while that gains, for a few sweeps."""
    _restart(levels, n_present, search)
    for i in range(n_present):
        if found[1 + i] & 1:
            _move(levels, i, search)
    for _ in range(_MAX_SWEEPS):
        before = best_gain
        for i in range(n_present):
            gain = _move(levels, i, search)
            if gain > best_gain + tolerance(search.best) and criterion.is_allowed(search):
                best_gain = gain
            else:
                _move(levels, i, search)
        if best_gain == before:
            break
    _keep(levels, n_present, found)
    return best_gain


@inlined
def _most_gain(search: Search, levels: Levels, codes: Ints) -> float:
    """Two sides gain no more than a side for each level."""
    most = search.best["cost"]
    for code in codes:
        most -= criterion.cost(search, levels.statistics[code])
    return most


@helper
def _draw_subset(levels: Levels, n_present: int, search: Search, order: int, found: Ints) -> float:
    """Toss a coin for each level, again and again until both sides have some."""
    seed = feature_seed(search.best["seed"], order)
    n_tosses = 0
    n_left = 0
    gain = 0.0
    while n_left % n_present == 0:
        _restart(levels, n_present, search)
        n_left = 0
        for i in range(n_present):
            n_tosses += 1
            if derive_seed(seed, n_tosses) >> np.uint64(63):
                gain = _move(levels, i, search)
                n_left = n_left + 1
    _keep(levels, n_present, found)
    return gain if criterion.is_allowed(search) else -np.inf


@helper
def _best_subset(
    levels: Levels, n_present: int, is_few: bool, search: Search, sorter: Sorter, found: Ints
) -> float:
    best_gain = -np.inf
    key = WEIGHT
    n_orderings = criterion.count_orderings(search)
    if n_present > 3 and (not n_orderings or not is_few):
        n_keys = min(max(n_orderings, 1), _MAX_ORDERINGS)
        codes = levels.codes[:n_present]
        for attempt in range(n_keys + 1):
            key = WEIGHT if attempt == n_keys else criterion.next_ordering(search, key)
            best_gain, highest = _try_ordering(levels, codes, key, search, sorter, best_gain, found)
            if n_orderings + attempt == 0 and best_gain >= highest - tolerance(search.best):
                return best_gain  # this ordering holds the best subset, and no limit forbade it
    if is_few:
        return _try_all_subsets(levels, n_present, search, found)
    if best_gain == -np.inf:
        return best_gain
    return _improve_by_moves(levels, n_present, search, best_gain, found)


@helper
def search_levels(
    column: Record, n_present: int, search: Search, order: int, levels: Levels, sorter: Sorter
) -> None:
    """Consider the best subset of the summed levels, and leave it in `levels.found`."""
    best = search.best
    multiple = search.best["category_penalty"]
    codes = levels.codes[:n_present]
    needed = best["tied_gain"]
    penalty = 0.0
    if n_present > 2 and multiple > 0.0 and not best["is_random"]:
        penalty = criterion.level_penalty(search, n_present, multiple * (n_present - 2))
    most = _most_gain(search, levels, codes) + tolerance(best)
    if n_present > 1 and most >= max(score_to_beat(best, order) + penalty, best["min_gain"]):
        for i in range(n_present):
            sorter.values[i] = codes[i]
        sort_entries(sorter, codes)
        is_few = n_present - (codes[n_present - 1] == column["n_levels"]) <= MAX_ENUMERATED_LEVELS
        found = levels.found[column["place"] :]
        if best["is_random"]:
            gain = _draw_subset(levels, n_present, search, order, found)
        else:
            gain = _best_subset(levels, n_present, is_few, search, sorter, found)
        if gain > -np.inf and gain >= best["min_gain"]:
            consider(best, gain - penalty, order, 0)
    best["tied_gain"] = needed  # the penalty may have raised it
    for code in codes:
        set_stats(levels.statistics[code], search.total, 0.0)


@inlined
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider the best subset of a category's levels, summed from any histogram or the rows."""
    n_present = 0
    place = column["binned"]
    bins = space.store.bins
    if node["slot"] != NONE and place != NONE:
        own = space.histograms[node["slot"]][bins.starts[place] : bins.starts[place + 1]]
        least = space.slots[node["slot"]]["weight"] * 2.0**-20 * (len(sample.weights) > 0)
        n_present = levels_from_bins(own, least, space.levels)
    if not n_present:
        part = part_of(sample, node)
        values = space.sorter.values
        read_values(column, part.rows, values)
        n_present = levels_from_rows(values, column["n_levels"], part, space.search, space.levels)
    search_levels(column, n_present, space.search, order, space.levels, space.sorter)
