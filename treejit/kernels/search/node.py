"""The search for one node's split, over all its features."""

import numpy as np

from treejit.kernels.columns import part_of, value_at
from treejit.kernels.compiler import helper, inlined
from treejit.kernels.layout import (
    ENTROPY,
    FIRST_CLASS,
    GINI,
    MISCLASSIFICATION,
    NONE,
    SQUARED_ERROR,
    TIE_GRAINS,
    WEIGHT,
    Bins,
    Floats,
    Ints,
    Record,
    Records,
    Rules,
    Sample,
    Search,
    Workspace,
)
from treejit.kernels.search.binned import note_near_bins, refine_bins, scan_bins
from treejit.kernels.search.contest import TURN_SHIFT, clear, gain_to_beat, tolerance, winner
from treejit.kernels.search.criteria import BITS_PER_NAT, cost_of, set_tally
from treejit.kernels.search.sorted_lists import search_rows
from treejit.kernels.search.subsets import levels_from_bins, levels_from_rows, search_levels
from treejit.kernels.seeds import derive_seed


@inlined
def drowns(weight: float, node: Record) -> bool:
    """Whether rounding in sums of this much weight could pass the node's tie tolerance."""
    return weight * node["reach"] > (2.0**18 + 8.0 * (node["stop"] - node["start"])) * node["cost"]


@inlined
def set_limits(contest: Record, node: Record, rules: Rules) -> None:
    """Start a node's contest, with the limits that its splits must keep."""
    relative_tolerance = 2.0**-36 + (node["stop"] - node["start"]) * 2.0**-50
    contest["criterion"], contest["cost"] = rules.criterion, node["cost"]
    contest["grain"] = max(node["cost"] * relative_tolerance / TIE_GRAINS, 1e-300)
    contest["min_rows"] = rules.min_leaf_rows
    contest["min_weight"] = rules.min_leaf_weight if rules.min_leaf_weight > 0.0 else -np.inf
    contest["min_gain"] = rules.min_gain - tolerance(contest)
    contest["min_errors_saved"] = -np.inf
    contest["is_random"], contest["seed"] = rules.is_random, node["seed"]
    contest["is_lopsided"], contest["keeps_ties"] = False, True
    clear(contest)


@helper
def open_contest(
    search: Search, sample: Sample, node: Record, tally: Floats, centre: float, rules: Rules
) -> None:
    """Prepare to search a node with tallies whose targets are less `centre`."""
    contest, total = search.contest, search.total
    set_tally(total, tally, 1.0)
    set_limits(contest, node, rules)
    contest["centre"] = centre
    contest["shift"] = (node["centre"] - centre) + total[len(total) - 1] / total[WEIGHT]
    if rules.criterion != SQUARED_ERROR:
        contest["purity"] = 0.0
        for k in range(FIRST_CLASS, len(total)):
            search.shares[k], search.stretch[k] = total[k] / total[WEIGHT], 1.0
            if rules.criterion == ENTROPY and total[k] > 0.0:
                search.stretch[k] = BITS_PER_NAT / search.shares[k]
            contest["purity"] += search.stretch[k] * search.shares[k] * search.shares[k]
    contest["is_lopsided"] = drowns(total[WEIGHT], node)
    contest["keeps_ties"] = rules.criterion != MISCLASSIFICATION or contest["is_lopsided"]


@inlined
def _swap_drawn(features: Ints, turn: int, seed: int) -> None:
    """One step of a shuffle. Repeating the steps backwards undoes it."""
    bits = np.int64(derive_seed(seed, 2 + turn) >> np.uint64(33))
    other = turn + (bits * (len(features) - turn) >> 31)  # a remainder would need a slow division
    features[turn], features[other] = features[other], features[turn]


@inlined
def _search_features(
    columns: Records,
    bins: Bins,
    sample: Sample,
    penalty: float,
    node: Record,
    list_start: int,
    first: int,
    last: int,
    space: Workspace,
) -> None:
    """Offer the splits of the features whose turns run from `first` to `last`."""
    search, sorter = space.search, space.sorter
    contest, lines = search.contest, space.histograms[max(node["slot"], 0)]
    turn = first
    # Once a split leaves no cost, no later feature can win.
    while turn < last and gain_to_beat(contest, turn << TURN_SHIFT) <= contest["cost"]:
        column, order = columns[space.features[turn]], turn << TURN_SHIFT
        turn += 1
        contest["direction"] = column["direction"]
        if column["n_levels"]:
            n_present = 0
            if node["slot"] != NONE and column["binned"] != NONE:
                own = lines[bins.starts[column["binned"]] : bins.starts[column["binned"] + 1]]
                least = space.slots[node["slot"]]["weight"] * 2.0**-20 * (len(sample.weights) > 0)
                n_present = levels_from_bins(own, least, space.levels)
            if not n_present:
                n_present = levels_from_rows(column, part_of(sample, node), search, space.levels)
            search_levels(column, n_present, penalty, search, order, space.levels, sorter)
        elif node["slot"] != NONE:
            scan_bins(lines, bins, column["binned"], search, order, space.bounds)
        else:
            search_rows(column, bins, sample, node, list_start, order, space)
    if node["slot"] == NONE:
        return
    for scanned in range(first, turn):
        column, order = columns[space.features[scanned]], scanned << TURN_SHIFT
        if not column["n_levels"]:
            highest = space.bounds[bins.starts[column["binned"] + 1] - 1]
            if highest >= gain_to_beat(contest, order) and highest > -np.inf:
                refine_bins(lines, bins, column, node, sample, search, order, space.bounds, sorter)


def rounded_merit(merit: float) -> float:
    """A merit rounded to 30 bits, so that leaves which tie but for rounding go by age."""
    scaled = merit * (2.0**23 + 1.0)
    return scaled - (scaled - merit)


_rounded_merit = inlined(rounded_merit)


@inlined
def priority_of(merit: float, contest: Record) -> float:
    """What ranks a leaf under a leaf budget."""
    return 0.0 if abs(merit) <= tolerance(contest) else _rounded_merit(merit)


@inlined
def break_ties_by_gini(search: Search) -> None:
    """Reopen a contest of misclassification, among the splits that save the most errors."""
    contest = search.contest
    contest["min_errors_saved"] = (contest["top"] - TIE_GRAINS) * contest["grain"]
    contest["criterion"], contest["keeps_ties"], contest["min_gain"] = GINI, True, -np.inf
    contest["cost"] = cost_of(search.total, GINI)
    clear(contest)


@inlined
def find_split(
    columns: Records,
    bins: Bins,
    sample: Sample,
    rules: Rules,
    node: Record,
    list_start: int,
    space: Workspace,
) -> float:
    """Search an opened contest, set the node's feature if a split is allowed, and return its merit.

    A numeric split's threshold is, for now, any value that separates the two sides.
    """
    contest, features = space.search.contest, space.features
    is_drawn = rules.max_features < len(features)
    first, last, n_drawn, merit = 0, rules.max_features, 0, 0.0
    while True:
        while is_drawn and n_drawn < last:
            _swap_drawn(features, n_drawn, node["seed"])
            n_drawn += 1
        _search_features(
            columns, bins, sample, rules.category_penalty, node, list_start, first, last, space
        )
        best = winner(contest)
        if best == NONE:
            if last == len(features) or node["feature"] != NONE:
                break
            first, last = last, last + 1  # as in scikit-learn, draw until some feature can split
            continue
        order, cut = contest["orders"][best], contest["cuts"][best]
        if node["feature"] == NONE:
            merit = priority_of(contest["merits"][best], contest)
        node["feature"], node["missing_left"] = features[order >> TURN_SHIFT], order & 1
        column = columns[node["feature"]]
        if not column["n_levels"]:
            node["threshold"] = bins.edges[~cut] if cut < 0 else value_at(column, sample.rows[cut])
            node["near_bins"][0] = NONE
            if rules.is_random:
                drawn = space.draws[column["place"]]  # a cut above it parts the missing values
                node["threshold"] = drawn if node["threshold"] <= drawn else np.inf
            if node["slot"] != NONE:
                row = NONE if cut < 0 else np.int64(sample.rows[cut])
                note_near_bins(
                    space.histograms[node["slot"]], bins, column["binned"], cut, row, node
                )
        if contest["keeps_ties"]:
            break
        break_ties_by_gini(space.search)
    while n_drawn:
        n_drawn -= 1
        _swap_drawn(features, n_drawn, node["seed"])
    return merit
