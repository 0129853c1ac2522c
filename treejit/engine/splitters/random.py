"""Extra trees: each numeric feature has one threshold, drawn at random, and needs no sorting."""

import numpy as np

from treejit._jit import Floats, Ints, Record, helper
from treejit.data.columns import value_at
from treejit.engine.criteria import criterion
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.seeds import draw_between, feature_seed
from treejit.engine.statistics import ROWS
from treejit.engine.ties import ORDER_PER_ROW, consider, gain_to_beat
from treejit.engine.workspace import Workspace


@helper
def _move_up_to(
    threshold: float, values: Floats, start: int, sample: Sample, search: Search, scratch: Ints
) -> int:
    """Send left the rows up to a threshold, or the missing ones if that is NaN. Return one."""
    n_chosen, wants_gaps = np.uint64(0), threshold != threshold
    for i in range(len(values)):
        scratch[n_chosen] = start + i
        n_chosen += np.uint64(values[i] != values[i] if wants_gaps else values[i] <= threshold)
    criterion.move_all_left(search, sample, scratch[:n_chosen])
    return scratch[0]


@helper
def _consider_left(search: Search, order: int, position: int) -> None:
    to_beat = gain_to_beat(search.best, order)
    gain = criterion.gain(search, to_beat)
    if gain >= to_beat and criterion.is_allowed(search):
        consider(search.best, gain, order, position)


@helper
def search_feature(
    space: Workspace, sample: Sample, node: Record, column: Record, order: int
) -> None:
    """Consider a drawn threshold, with missing values on either side or alone."""
    search, sorter = space.search, space.sorter
    rows, start = sample.rows[node["start"] : node["stop"]], np.int64(node["start"])
    values, low, high, n_missing = sorter.values[: len(rows)], np.inf, -np.inf, 0
    for i in range(len(rows)):
        value = values[i] = value_at(column, rows[i])
        low, high = value if value < low else low, value if value > high else high
        n_missing += value != value
    threshold = draw_between(low, high, feature_seed(node["seed"], order))
    if low < high:
        criterion.clear_left(search)
        position = _move_up_to(threshold, values, start, sample, search, sorter.entries)
        here = order + ORDER_PER_ROW * int(search.left[ROWS])
        _consider_left(search, here, position)
        if n_missing:
            _move_up_to(np.nan, values, start, sample, search, sorter.entries)
            _consider_left(search, here + 1, position)
    if n_missing and low <= high:
        criterion.clear_left(search)
        _move_up_to(high, values, start, sample, search, sorter.entries)
        highest = 0
        while values[highest] != high:
            highest += 1
        _consider_left(search, order + ORDER_PER_ROW * int(search.left[ROWS]), start + highest)
    space.draws[column["place"]] = threshold
