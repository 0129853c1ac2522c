"""The search for one node's split, over all its features."""

import numpy as np

from treejit._jit import NONE, Floats, Ints, Record, helper, inlined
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
def _prepare(search: Search) -> None:
    best = search.best
    best["mean_factor"], best["is_below_excess"], best["most_gain"] = 0.0, False, best["cost"]
    best["sum_place"] = SUM
    best["sum_unit"] = 1.0
    best["is_separable"] = False
    criterion.prepare(search)
    best["per_gain"] = 1.0 / (best["mean_factor"] * search.total[WEIGHT])


@helper
def start_search(
    search: Search, sample: Sample, node: Record, stats: Floats, centre: float, params: GrowthParams
) -> None:
    """Prepare to search a node, with statistics whose targets are less `centre`."""
    best = search.best
    relative_tolerance = 2.0**-36 + (node["stop"] - node["start"]) * 2.0**-50
    search.in_force[0], best["start"], best["seed"] = 0, node["start"], node["seed"]
    best["cost"], best["low"], best["high"] = node["cost"], node["low"], node["high"]
    best["resolution"] = max(node["cost"] * relative_tolerance / TIE_STEPS, 1e-300)
    best["min_rows"] = params.min_leaf_rows
    best["min_weight"] = params.min_leaf_weight if params.min_leaf_weight > 0.0 else -np.inf
    best["is_random"], best["category_penalty"] = params.is_random, params.category_penalty
    clear(best)
    criterion.start(search, sample, node, stats, centre)  # which may set its own resolution
    best["min_gain"], best["tied_gain"] = params.min_gain - tolerance(best), -np.inf
    _prepare(search)
    best["keeps_ties"] = len(search.addresses) == 1 or best["has_extreme_weights"]


@inlined
def start_tie_break(search: Search) -> None:
    """Prepare to search again by a second criterion, among the splits that the first tied."""
    best = search.best
    best["tied_gain"] = (best["top"] - TIE_STEPS) * best["resolution"]
    search.in_force[0], best["keeps_ties"], best["min_gain"] = 1, True, -np.inf
    best["cost"] = criterion.cost(search, search.total)
    clear(best)
    _prepare(search)


@inlined
def _swap_drawn(features: Ints, turn: int, seed: int) -> None:
    """One step of a shuffle. Repeating the steps backwards undoes it."""
    bits = np.int64(derive_seed(seed, 2 + turn) >> np.uint64(33))
    other = turn + (bits * (len(features) - turn) >> 31)  # a remainder would need a slow division
    features[turn], features[other] = features[other], features[turn]


@inlined
def _search_features(space: Workspace, sample: Sample, node: Record, first: int, last: int) -> None:
    """Search the features from place `first` to place `last` of the node's draw."""
    best = space.search.best
    columns = space.store.columns
    turn = first
    while turn < last and not is_settled(best, turn << FEATURE_SHIFT):
        column = columns[space.features[turn]]
        best["direction"] = column["direction"]
        choice.search_feature(space, sample, node, column, turn << FEATURE_SHIFT)
        turn += 1
    for scanned in range(first, turn if node["slot"] != NONE else first):
        column = columns[space.features[scanned]]
        if not column["n_levels"]:
            best["direction"] = column["direction"]
            histogram.refine_feature(space, sample, node, column, scanned << FEATURE_SHIFT)


@inlined
def find_split(space: Workspace, sample: Sample, params: GrowthParams, node: Record) -> float:
    """After `start_search`: set the node's split, if one is allowed, and return its priority."""
    best = space.search.best
    features = space.features
    is_drawn = params.max_features < len(features)
    first = 0
    last = params.max_features
    n_drawn = 0
    priority = 0.0
    while True:
        while is_drawn and n_drawn < last:
            _swap_drawn(features, n_drawn, node["seed"])
            n_drawn += 1
        _search_features(space, sample, node, first, last)
        top = winner(best)
        if top == NONE:
            if last == len(features) or node["feature"] != NONE:
                break
            # as in scikit-learn, draw until some feature can split
            first = last
            last = last + 1
            continue
        if node["feature"] == NONE:
            priority = priority_of(best["scores"][top], tolerance(best))
        order = best["orders"][top]
        node["feature"] = features[order >> FEATURE_SHIFT]
        node["missing_left"] = order & 1
        column = space.store.columns[node["feature"]]
        if not column["n_levels"]:
            choice.note_cut(space, sample, node, column, best["cuts"][top])
        if best["keeps_ties"]:
            break
        start_tie_break(space.search)
    while n_drawn:
        n_drawn -= 1
        _swap_drawn(features, n_drawn, node["seed"])
    return priority
