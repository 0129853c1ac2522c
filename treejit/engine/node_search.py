"""The search for one node's split, over all its features.

`start_search` sets up the `Search`, and `find_split` gives each feature to a splitter. With
`max_features`, columns are drawn by shuffling the front of `space.drawn_columns`, and each drawn
column's features are listed in `space.features`. So a date with all its parts is drawn as often as
any other column. A feature's place in that list is its *draw index*, and a lower draw index wins
ties (see `ties.py`).
"""

import numpy as np

from treejit._jit import NONE, Floats, Record, helper, inlined
from treejit.engine.criteria import criterion
from treejit.engine.frontier import priority_of
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.seeds import derive_seed
from treejit.engine.settings import GrowthParams
from treejit.engine.splitters import choice, histogram
from treejit.engine.statistics import SUM, WEIGHT
from treejit.engine.ties import FEATURE_SHIFT, TIE_STEPS, clear, is_settled, tolerance, winner
from treejit.engine.workspace import Workspace


@inlined
def _prepare_criterion(search: Search) -> None:
    """Reset the traits to promise nothing, and let the criterion in force say what it can."""
    traits = search.traits
    traits["mean_factor"] = 0.0
    traits["sum_place"] = SUM
    traits["sum_unit"] = 1.0
    traits["is_below_residual_gain"] = False
    traits["is_separable"] = False
    search.best["most_gain"] = search.node["cost"]
    criterion.prepare(search)
    traits["per_gain"] = 1.0 / (traits["mean_factor"] * search.total[WEIGHT])


@helper
def start_search(
    search: Search, sample: Sample, node: Record, stats: Floats, centre: float, params: GrowthParams
) -> None:
    """Prepare to search a node, with statistics whose targets are less `centre`."""
    search.in_force[0] = 0  # the criterion itself, and not its tie-breaker
    searched = search.node
    searched["start"] = node["start"]
    searched["seed"] = node["seed"]
    searched["cost"] = node["cost"]

    limits = search.limits
    limits["min_rows"] = params.min_leaf_rows
    limits["min_weight"] = params.min_leaf_weight if params.min_leaf_weight > 0.0 else -np.inf
    limits["tied_gain"] = -np.inf
    limits["low"] = node["low"]
    limits["high"] = node["high"]
    limits["is_random"] = params.is_random
    limits["category_penalty"] = params.category_penalty

    best = search.best
    clear(best)
    n_rows = node["stop"] - node["start"]
    relative_tolerance = 2.0**-36 + n_rows * 2.0**-50  # longer sums have more rounding
    best["resolution"] = max(node["cost"] * relative_tolerance / TIE_STEPS, 1e-300)
    criterion.start(search, sample, node, stats, centre)  # which may set another resolution
    best["min_gain"] = params.min_gain - tolerance(best)
    _prepare_criterion(search)
    # `addresses` has an entry for the criterion, and one for any tie-breaking criterion.
    has_no_tie_breaker = len(search.addresses) == 1
    best["keeps_ties"] = has_no_tie_breaker or searched["has_extreme_weights"]


@inlined
def start_tie_break(search: Search) -> None:
    """Prepare to search again by a second criterion, among the splits that the first tied."""
    best = search.best
    search.limits["tied_gain"] = (best["top"] - TIE_STEPS) * best["resolution"]
    search.in_force[0] = 1
    search.node["cost"] = criterion.cost(search, search.total)
    best["keeps_ties"] = True
    best["min_gain"] = -np.inf
    clear(best)
    _prepare_criterion(search)


@inlined
def _draw_column(space: Workspace, place: int, seed: int) -> None:
    """Take one step of a Fisher-Yates shuffle of `space.drawn_columns`."""
    draw_seed = derive_seed(seed, 2 + place)  # numbers 0 and 1 seed the children
    random_bits = np.int64(draw_seed >> np.uint64(33))
    columns = space.drawn_columns
    n_undrawn = len(columns) - place
    here = np.uint64(place)
    other = here + np.uint64((random_bits * n_undrawn) >> 31)  # a remainder needs a slow division
    columns[here], columns[other] = columns[other], columns[here]


@inlined
def _list_features(space: Workspace, column: int, n_listed: int) -> int:
    """Add a drawn column's features to the first `n_listed`, and return how many there are now."""
    if len(space.by_column) == len(space.drawn_columns):  # each column has one feature
        space.features[np.uint64(n_listed)] = space.by_column[np.uint64(column)]
        return n_listed + 1
    start = space.column_starts[column]
    n_features = space.column_starts[column + 1] - start
    for k in range(n_features):
        space.features[n_listed + k] = space.by_column[start + k]
    return n_listed + n_features


@inlined
def _search_features(space: Workspace, sample: Sample, node: Record, start: int, stop: int) -> None:
    """Search the features whose draw indices are `start` to `stop - 1`."""
    best = space.search.best
    limits = space.search.limits
    columns = space.store.columns
    draw_index = start
    while draw_index < stop and not is_settled(best, draw_index << FEATURE_SHIFT):
        column = columns[space.features[draw_index]]
        limits["direction"] = column["direction"]
        choice.search_feature(space, sample, node, column, draw_index << FEATURE_SHIFT)
        draw_index += 1
    if node["slot"] == NONE:
        return
    # A histogram has shown only the cuts between bins. The cuts inside bins remain.
    for scanned in range(start, draw_index):
        column = columns[space.features[scanned]]
        if not column["n_levels"]:
            limits["direction"] = column["direction"]
            histogram.refine_feature(space, sample, node, column, scanned << FEATURE_SHIFT)


@inlined
def find_split(space: Workspace, sample: Sample, params: GrowthParams, node: Record) -> float:
    """Set a node's split, if any is allowed, and return the split's priority.

    Call `start_search` first. The loop runs once, unless no drawn feature can split or a second
    criterion must break ties.
    """
    best = space.search.best
    features = space.features
    drawn_columns = space.drawn_columns
    draws_columns = params.max_features < len(drawn_columns)
    start = 0
    stop = 0 if draws_columns else len(features)
    n_wanted = params.max_features
    n_drawn = 0
    priority = 0.0
    while True:
        while draws_columns and n_drawn < n_wanted:
            _draw_column(space, n_drawn, node["seed"])
            stop = _list_features(space, drawn_columns[n_drawn], stop)
            n_drawn += 1
        _search_features(space, sample, node, start, stop)
        chosen = winner(best)
        if chosen == NONE:
            if stop == len(features) or node["feature"] != NONE:
                break
            # As in scikit-learn, draw more columns until one can split.
            start = stop
            n_wanted += 1
            continue

        if node["feature"] == NONE:  # a tie-break does not change the priority
            priority = priority_of(best["scores"][chosen], tolerance(best))
        # An order packs the feature's place in the draw (high bits) and `missing_left` (bit 0).
        order = best["orders"][chosen]
        node["feature"] = features[order >> FEATURE_SHIFT]
        node["missing_left"] = order & 1
        column = space.store.columns[node["feature"]]
        if not column["n_levels"]:
            choice.record_cut(space, sample, node, column, best["cuts"][chosen])
        if best["keeps_ties"]:
            break
        start_tie_break(space.search)

    # Undo the shuffle, so that no node's draw depends on which nodes were searched before it.
    # Only the front has changed, and the places from which its columns were drawn.
    for place in range(n_drawn):
        drawn = drawn_columns[place]
        if drawn >= n_drawn:
            drawn_columns[np.uint64(drawn)] = drawn
        drawn_columns[place] = place
    return priority
