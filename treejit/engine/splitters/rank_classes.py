"""The rank splitter for class counts. Rows lie class by class, so absent classes cost nothing."""

import numpy as np

from treejit._jit import Floats, helper, inlined
from treejit._jit.lanes import N_LANES, load, splat, store
from treejit.engine.criteria import criterion
from treejit.engine.search import Search
from treejit.engine.splitters.keys import (
    COUNT,
    KEY,
    MASS,
    MOST_CELLS,
    Keys,
    allowed,
    balance,
    consider_key,
    cuts_of,
    keep_if_promising,
    sum_left,
    take_best,
)
from treejit.engine.statistics import ROWS, WEIGHT
from treejit.engine.ties import gain_to_beat

_FEW_CUTS = 5 * N_LANES
_CELLS_PER_ROW = 6


@helper
def _consider_block(search: Search, keys: Keys, missing_left: int) -> None:
    """Ask the criterion about the cuts that the screen has passed."""
    left = search.left
    while True:
        most, key = take_best(search, keys)
        if most < 0.0:
            return
        lane = 0
        while keys.block[lane] != key:
            lane += 1
        criterion.clear_left(search)
        left[ROWS] = search.best["min_rows"]  # the limit on rows is known to hold
        for i in range(keys.state["n_classes"]):
            weight = left[np.uint64(keys.class_ends[i, 0])] = keys.class_sums[N_LANES * i + lane]
            left[WEIGHT] += weight
        to_beat = gain_to_beat(search.best, keys.state["order"])
        gain = criterion.gain(search, to_beat)
        if gain >= to_beat and criterion.is_allowed(search):
            consider_key(search, keys, gain, key, missing_left)


@inlined
def _table_width(keys: Keys, n_rows: int) -> int:
    """The length of a line of `by_key`; or 0 if the rows are better summed in lanes, or sorted."""
    span = int(keys.state["high"] - keys.state["low"])
    width = (span // N_LANES + 2) * N_LANES
    n_cells = width * (keys.state["n_classes"] + 1)
    return width * (span > N_LANES and n_cells <= min(_CELLS_PER_ROW * n_rows, MOST_CELLS))


@inlined
def is_quick(keys: Keys, n_rows: int) -> bool:
    """Whether `search_classes` is quicker than sorting."""
    n_cuts = min(keys.state["high"] - keys.state["low"], n_rows)
    return n_cuts <= _FEW_CUTS or _table_width(keys, n_rows) > 0


@helper
def _sum_by_key(keys: Keys, terms: Floats, start: int, stop: int, sums: Floats) -> None:
    """Write the sum of some rows' terms up to each key, from the lowest on."""
    own, low, last = keys.rows[KEY], keys.state["low"], len(sums) - 1.0
    for place in range(len(sums)):
        sums[place] = 0.0
    for i in range(start, stop):
        place = np.int64(min(max(own[np.uint64(i)] - low, 0.0), last))
        sums[np.uint64(place)] += terms[np.uint64(i)]
    total = 0.0
    for place in range(len(sums)):
        total = sums[place] = total + sums[place]


@helper
def search_classes(search: Search, keys: Keys, n_rows: int) -> None:
    """Consider every cut of the feature whose keys are in `keys.rows`, screened by their excess."""
    own, masses, state, total = keys.rows[KEY], keys.rows[MASS], keys.state, search.total[WEIGHT]
    has_missing, n_classes = state["missing"][COUNT] > 0.0, state["n_classes"]
    n_keys, width = state["high"] - state["low"] + has_missing, _table_width(keys, n_rows)
    n_cuts, counts_rows = n_keys if width else min(n_keys, n_rows), search.best["min_rows"] > 1.0
    padding = splat(1.0 + (n_rows + len(search.total)) * 2.0**-50)  # the three terms nearly cancel
    for missing_left in range(1 + has_missing):
        for i in range(n_rows * missing_left):
            own[i] = own[i] if own[i] <= state["high"] else -1.0
        for i in range(n_classes if width else 0):
            start, stop = keys.class_ends[i - 1, 1] if i else 0, keys.class_ends[i, 1]
            _sum_by_key(keys, masses, start, stop, keys.by_key[width * i : width * (i + 1)])
        if width and counts_rows:
            line = keys.by_key[width * n_classes : width * (n_classes + 1)]
            _sum_by_key(keys, keys.rows[COUNT], np.int64(0), n_rows, line)
        for block in range((int(n_cuts) + N_LANES - 1) // N_LANES):
            cuts, start = cuts_of(own, n_cuts == n_keys, state, block), 0
            counts = weights = squares = overlap = splat(0.0)
            for i in range(n_classes):
                k, stop = np.uint64(keys.class_ends[i, 0]), keys.class_ends[i, 1]
                if width:
                    part = load(keys.by_key, width // N_LANES * i + block)
                else:
                    part = sum_left(own, masses, start, stop, cuts)
                store(keys.class_sums, i, part)
                stretched, weights, start = part * splat(search.scales[k]), weights + part, stop
                squares = squares + stretched * part
                overlap = overlap + stretched * splat(search.shares[k])
            if counts_rows and width:
                counts = load(keys.by_key, width // N_LANES * n_classes + block)
            elif counts_rows:
                counts = sum_left(own, keys.rows[COUNT], 0, n_rows, cuts)
            most = (squares + weights * weights * splat(search.best["purity"])) * padding
            most = (most - splat(2.0) * weights * overlap) / balance(weights, total) * splat(total)
            last = state["high"] - (missing_left == has_missing)
            if keep_if_promising(search, keys, cuts, allowed(search, most, counts, weights), last):
                _consider_block(search, keys, missing_left)
