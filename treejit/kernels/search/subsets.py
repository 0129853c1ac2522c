"""Splitting unordered levels into two sets. Missing values count as one more level."""

import math

import numpy as np

from treejit.kernels.columns import value_at
from treejit.kernels.compiler import helper, inlined
from treejit.kernels.layout import (
    FIRST_CLASS,
    GINI,
    MISCLASSIFICATION,
    ROWS,
    SQUARED_ERROR,
    SUM,
    WEIGHT,
    Floats,
    Ints,
    Levels,
    Record,
    Sample,
    Search,
    Sorter,
)
from treejit.kernels.search.contest import merit_to_beat, offer, tolerance
from treejit.kernels.search.criteria import (
    add_tally,
    chance_gain,
    clear_left,
    cost_of,
    gain_of,
    is_allowed,
    set_tally,
    tally_row,
)
from treejit.kernels.seeds import derive_seed, feature_seed
from treejit.kernels.sorting import sort_entries

MAX_ENUMERATED_LEVELS = 12  # not counting missing
_MAX_ORDERINGS = 8
_MAX_SWEEPS = 4


@inlined
def join_level(levels: Levels, code: int, search: Search, part: Sample, i: int) -> None:
    """Count one of the node's rows in its level."""
    tally_row(levels.tallies[code], search, part, i)


@inlined
def move_level(levels: Levels, code: int, search: Search, sign: float) -> None:
    """Send a level left, or with a sign of -1 back."""
    add_tally(search.left, levels.tallies[code], sign)


@inlined
def levels_from_rows(column: Record, part: Sample, search: Search, levels: Levels) -> int:
    """Tally the rows by level, list the levels present, and return their number."""
    n_present, missing = 0, float(column["n_levels"])
    for i in range(len(part.rows)):
        value = value_at(column, part.rows[i])
        code = np.uint32(value if value < missing else missing)
        if levels.tallies[code, 0] == 0.0:
            levels.codes[n_present] = code
            n_present += 1
        join_level(levels, code, search, part, i)
    return n_present


@inlined
def levels_from_bins(lines: Floats, least_weight: float, levels: Levels) -> int:
    """The same from a histogram; or 0 if some level is so light that rounding may hide it."""
    n_present = 0
    for line in range(len(lines)):
        if lines[line, ROWS] > 0.0:
            if lines[line, WEIGHT] <= least_weight:
                return 0
            levels.codes[n_present] = min(line, len(lines) - 2)  # missing is one bin further on
            n_present += 1
    for code in levels.codes[:n_present]:
        set_tally(levels.tallies[code], lines[code + (code == len(lines) - 2)], 1.0)
    return n_present


@helper
def _move(levels: Levels, i: int, search: Search) -> float:
    """Move level `i` to the other side, and return the gain of that split, allowed or not."""
    levels.sides[i] = not levels.sides[i]
    move_level(levels, levels.codes[i], search, 1.0 if levels.sides[i] else -1.0)
    return gain_of(search, -np.inf)


@helper
def _restart(levels: Levels, n_present: int, search: Search) -> None:
    clear_left(search)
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
    levels: Levels,
    n_present: int,
    key: int,
    search: Search,
    sorter: Sorter,
    best: float,
    found: Ints,
) -> tuple[float, float]:
    """Order the levels by the mean of tally entry `key` (by weight, for WEIGHT); try each cut.

    Returns the best allowed gain so far, and this ordering's best gain regardless of limits.
    """
    ordering, contest = sorter.entries[:n_present], search.contest
    origin, unit = 0.0, search.total[WEIGHT] if key == WEIGHT else 1.0
    if contest["criterion"] == SQUARED_ERROR and key != WEIGHT:
        origin, unit = contest["shift"], math.sqrt(contest["cost"] / search.total[WEIGHT])
    for i in range(n_present):
        tally = levels.tallies[levels.codes[i]]
        mean = tally[key] / (tally[WEIGHT] if key != WEIGHT else 1.0)
        # Rounded, so that levels which tie stay in code order however their sums were made.
        rounded = np.floor((mean - origin) / unit * 2.0**38 + 0.5)
        ordering[i], sorter.values[i] = i, rounded if rounded == rounded else 0.0
    sort_entries(sorter, ordering)
    _restart(levels, n_present, search)
    n_left, highest = 0, -np.inf
    for i in range(n_present - 1):
        gain = _move(levels, ordering[i], search)
        highest = max(highest, gain)
        if gain > best + tolerance(search.contest) and is_allowed(search):
            best, n_left = gain, i + 1
    if n_left:
        for i in range(n_present):
            levels.sides[ordering[i]] = i < n_left
        _keep(levels, n_present, found)
    return best, highest


@inlined
def _try_all_subsets(levels: Levels, n_present: int, search: Search, found: Ints) -> float:
    """Gray-code order moves one level a step, and keeps the last on the right half the way."""
    best = -np.inf
    _restart(levels, n_present, search)
    for step in range(1 << (n_present - 1)):
        i = int(step > 0)
        while step and not step >> (i - 1) & 1:
            i += 1
        gain = _move(levels, i, search)
        if gain > best + tolerance(search.contest) and is_allowed(search):
            best = gain
            _keep(levels, n_present, found)
    return best


@inlined
def _improve_by_moves(
    levels: Levels, n_present: int, search: Search, best: float, found: Ints
) -> float:
    """From the split in `found`, move single levels across for as long as that gains."""
    _restart(levels, n_present, search)
    for i in range(n_present):
        if found[1 + i] & 1:
            _move(levels, i, search)
    for _ in range(_MAX_SWEEPS):
        before = best
        for i in range(n_present):
            gain = _move(levels, i, search)
            if gain > best + tolerance(search.contest) and is_allowed(search):
                best = gain
            else:
                _move(levels, i, search)
        if best == before:
            break
    _keep(levels, n_present, found)
    return best


@inlined
def next_class(search: Search, previous: int) -> int:
    """The class after `previous` in order of falling weight; WEIGHT starts and ends the series."""
    total, chosen = search.total, WEIGHT
    for k in range(FIRST_CLASS, len(total)):
        is_after = total[k] < total[previous] or (total[k] == total[previous] and k > previous)
        if is_after and total[k] > (0.0 if chosen == WEIGHT else total[chosen]):
            chosen = k
    return chosen


@inlined
def next_ordering(search: Search, previous: int) -> int:
    """The tally entry to order levels by, after `previous`."""
    return SUM if search.contest["criterion"] == SQUARED_ERROR else next_class(search, previous)


@inlined
def count_orderings(search: Search) -> int:
    """How many orderings of the levels are worth trying; 0 if the first holds the best subset."""
    n_classes = 0
    if search.contest["criterion"] != SQUARED_ERROR:
        for k in range(FIRST_CLASS, len(search.total)):
            n_classes += search.total[k] > 0.0
    return n_classes if n_classes > 2 else 0


@inlined
def most_gain(search: Search, levels: Levels, codes: Ints) -> float:
    """Two sides gain no more than a side for each level."""
    most = search.contest["cost"]
    for code in codes:
        most -= cost_of(levels.tallies[code], search.contest["criterion"])
    return most


@helper
def _draw_subset(levels: Levels, n_present: int, search: Search, order: int, found: Ints) -> float:
    """Toss a coin for each level, again and again until both sides have some."""
    seed, n_tosses, n_left, gain = feature_seed(search.contest["seed"], order), 0, 0, 0.0
    while n_left % n_present == 0:
        _restart(levels, n_present, search)
        n_left = 0
        for i in range(n_present):
            n_tosses += 1
            if derive_seed(seed, n_tosses) >> np.uint64(63):
                gain, n_left = _move(levels, i, search), n_left + 1
    _keep(levels, n_present, found)
    return gain if is_allowed(search) else -np.inf


@helper
def _best_subset(
    levels: Levels, n_present: int, is_few: bool, search: Search, sorter: Sorter, found: Ints
) -> float:
    best, key, n_orderings = -np.inf, WEIGHT, count_orderings(search)
    if n_present > 3 and (not n_orderings or not is_few):
        n_keys = min(max(n_orderings, 1), _MAX_ORDERINGS)
        for attempt in range(n_keys + 1):
            key = WEIGHT if attempt == n_keys else next_ordering(search, key)
            best, highest = _try_ordering(levels, n_present, key, search, sorter, best, found)
            if n_orderings + attempt == 0 and best >= highest - tolerance(search.contest):
                return best  # the best subset is a cut of this ordering, and no limit forbade it
    if is_few:
        return _try_all_subsets(levels, n_present, search, found)
    return best if best == -np.inf else _improve_by_moves(levels, n_present, search, best, found)


@helper
def search_levels(
    column: Record,
    n_present: int,
    penalty: float,
    search: Search,
    order: int,
    levels: Levels,
    sorter: Sorter,
) -> None:
    """Offer the best subset of the levels tallied, less its charge. Leave it in `levels.found`."""
    contest, criterion = search.contest, search.contest["criterion"]
    codes, needed = levels.codes[:n_present], contest["min_errors_saved"]
    charge = 0.0
    if n_present > 2 and penalty > 0.0 and not contest["is_random"]:
        charge = penalty * (n_present - 2) * chance_gain(search, criterion, n_present)
        if criterion == GINI and needed > -np.inf:
            chance = chance_gain(search, MISCLASSIFICATION, n_present)
            contest["min_errors_saved"] += penalty * (n_present - 2) * chance
    most = most_gain(search, levels, codes) + tolerance(contest)
    if n_present > 1 and most >= max(merit_to_beat(contest, order) + charge, contest["min_gain"]):
        for i in range(n_present):
            sorter.values[i] = codes[i]
        sort_entries(sorter, codes)
        is_few = n_present - (codes[n_present - 1] == column["n_levels"]) <= MAX_ENUMERATED_LEVELS
        found = levels.found[column["place"] :]
        if contest["is_random"]:
            gain = _draw_subset(levels, n_present, search, order, found)
        else:
            gain = _best_subset(levels, n_present, is_few, search, sorter, found)
        if gain > -np.inf and gain >= contest["min_gain"]:
            offer(contest, gain - charge, order, 0)
    contest["min_errors_saved"] = needed
    for code in codes:
        set_tally(levels.tallies[code], search.total, 0.0)
