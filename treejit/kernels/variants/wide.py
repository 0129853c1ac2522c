"""The search with several outputs, Poisson deviance, absolute error or monotonic constraints.

A tally holds one sum for each output, or for each class of each. Gini is then the squared error of
those sums, and entropy their Poisson deviance. A node's line of `Branch.tallies` holds its values
in place of sums, and ends with the range that they must keep.
"""

import math
from dataclasses import dataclass

import numpy as np

from treejit.kernels.columns import part_of, weight_at
from treejit.kernels.compiler import helper, inlined, variant_of
from treejit.kernels.growth import partition
from treejit.kernels.layout import (
    ABSOLUTE_ERROR,
    ENTROPY,
    FIRST_CLASS,
    GINI,
    NONE,
    POISSON,
    ROWS,
    SQUARED_ERROR,
    WEIGHT,
    Floats,
    Ints,
    Levels,
    Record,
    Rules,
    Sample,
    Search,
    record,
)
from treejit.kernels.search import criteria, scans, subsets
from treejit.kernels.search.contest import tolerance
from treejit.kernels.search.criteria import BITS_PER_NAT, add_tally, set_tally, spread, tally_row
from treejit.kernels.search.node import open_contest, set_limits
from treejit.kernels.variants import medians as ranked

LOW, HIGH = -2, -1

WIDE_STATE = record(start="i8", low="f8", high="f8")


@dataclass(frozen=True, eq=False)
class WideSearch(Search):
    """A search that reads its targets by row."""

    outputs: Floats  # (rows, outputs): scaled values, or the places of classes in a tally
    centres: Floats  # what tallies subtract from each output
    state: Record
    medians: ranked.Medians


@inlined
def _has_classes(criterion: int) -> bool:
    return criterion == GINI or criterion == ENTROPY


@inlined
def _deviance(observed: float, expected: float) -> float:
    """Half the Poisson deviance."""
    excess = observed - expected
    if observed <= 2.0**-50 * expected:
        return expected
    return observed * math.log1p(excess / expected) - excess


@helper
def _measure_classes(part: Sample, tally: Floats, criterion: int, outputs: Floats) -> float:
    cost, shares = 0.0, tally[FIRST_CLASS:LOW]
    for k in range(len(shares)):
        shares[k] = 0.0
    for i in range(len(part.rows)):
        for place in outputs[part.rows[i]]:
            tally[np.uint64(place)] += weight_at(part, i)
    for k in range(len(shares)):
        share = shares[k] = shares[k] / tally[WEIGHT]
        if share > 0.0:
            cost += share * (1.0 - share if criterion == GINI else -math.log2(share))
    return cost * tally[WEIGHT]


@helper
def _measure_numbers(part: Sample, tally: Floats, criterion: int, search: WideSearch) -> float:
    cost, outputs, rows = 0.0, search.outputs, part.rows
    for output in range(outputs.shape[1]):
        if criterion == ABSOLUTE_ERROR:
            value = ranked.median_of(part, outputs, output, tally[WEIGHT], search.medians.sorter)
        else:
            first, total, is_constant = outputs[rows[0], output], 0.0, True
            for i in range(len(rows)):
                total += weight_at(part, i) * outputs[rows[i], output]
                is_constant &= outputs[rows[i], output] == first
            value = first if is_constant else total / tally[WEIGHT]
        tally[FIRST_CLASS + output] = value
        for i in range(len(rows)):
            target = outputs[rows[i], output]
            loss = _deviance(target, value) if criterion == POISSON else abs(target - value)
            cost += weight_at(part, i) * (loss * loss if criterion == SQUARED_ERROR else loss)
    return max(cost, 0.0)


@variant_of(partition.measure, "outputs")
def _measure(part: Sample, node: Record, tally: Floats, rules: Rules, search: WideSearch) -> None:
    outputs, weight, is_mixed = search.outputs, 0.0, False
    for i in range(len(part.rows)):
        weight += weight_at(part, i)
        for output in range(0 if is_mixed else outputs.shape[1]):
            is_mixed |= outputs[part.rows[i], output] != outputs[part.rows[0], output]
    tally[WEIGHT], node["reach"], node["centre"] = weight, is_mixed, 0.0
    if _has_classes(rules.criterion):
        cost = _measure_classes(part, tally, rules.criterion, outputs)
    else:
        cost = _measure_numbers(part, tally, rules.criterion, search)
    node["cost"] = cost / outputs.shape[1]


@variant_of(partition.hand_down_limits, "outputs")
def _hand_down_limits(search: WideSearch, direction: int, parent: Floats, children: Floats) -> None:
    for side in range(2):
        children[side, LOW], children[side, HIGH] = parent[LOW], parent[HIGH]
    if direction:
        middle = children[0, LOW - 1] / 2 + children[1, LOW - 1] / 2
        middle, lower = min(max(middle, parent[LOW]), parent[HIGH]), int(direction < 0)
        children[lower, HIGH] = children[1 - lower, LOW] = middle


@variant_of(open_contest, "outputs")
def _open_contest(
    search: WideSearch, sample: Sample, node: Record, tally: Floats, centre: float, rules: Rules
) -> None:
    total, criterion, part, state = (
        search.total,
        rules.criterion,
        part_of(sample, node),
        search.state,
    )
    set_limits(search.contest, node, rules)
    state["start"], state["low"], state["high"] = node["start"], tally[LOW], tally[HIGH]
    is_centred = criterion == SQUARED_ERROR or criterion == ABSOLUTE_ERROR
    for k in range(len(total)):
        total[k], search.centres[k] = 0.0, tally[k] * is_centred
    for i in range(len(part.rows)):
        tally_row(total, search, part, i)
    unit = (BITS_PER_NAT if criterion == ENTROPY else 1.0) / search.outputs.shape[1]
    for k in range(FIRST_CLASS, len(total)):
        share = search.shares[k] = total[k] / total[WEIGHT]
        search.stretch[k] = unit / (1.0 if is_centred or criterion == GINI or not share else share)
    if criterion == ABSOLUTE_ERROR:
        ranked.rank_targets(search.medians, part, search.outputs, total[WEIGHT])


@variant_of(tally_row, "outputs")
def _tally_row(tally: Floats, search: WideSearch, sample: Sample, position: int) -> None:
    weight, targets = weight_at(sample, position), search.outputs[sample.rows[position]]
    tally[ROWS] += 1.0
    tally[WEIGHT] += weight
    if _has_classes(search.contest["criterion"]):
        for output in range(len(targets)):
            tally[np.uint64(targets[output])] += weight
    else:
        for output in range(len(targets)):
            k = np.uint64(FIRST_CLASS + output)
            tally[k] += weight * (targets[output] - search.centres[k])


@variant_of(criteria.move_left, "outputs")
def _move_left(search: WideSearch, sample: Sample, position: int) -> None:
    tally_row(search.left, search, sample, position)
    if search.contest["criterion"] == ABSOLUTE_ERROR:
        ranked.move_row(search.medians, position - search.state["start"], 1.0)


@variant_of(criteria.move_all_left, "outputs")
def _move_all_left(search: WideSearch, sample: Sample, positions: Ints) -> None:
    for position in positions:
        criteria.move_left(search, sample, position)


@variant_of(criteria.clear_left, "outputs")
def _clear_left(search: WideSearch) -> None:
    set_tally(search.left, search.total, 0.0)
    if search.contest["criterion"] == ABSOLUTE_ERROR:
        ranked.clear_rows(search.medians)


@helper
def _absolute_gain(search: WideSearch) -> float:
    left, total, cost = search.left, search.total, 0.0
    for output in range(search.outputs.shape[1]):
        k, right_weight = FIRST_CLASS + output, total[WEIGHT] - left[WEIGHT]
        cost += ranked.side_cost(search.medians, output, False, left[WEIGHT], left[k])
        cost += ranked.side_cost(search.medians, output, True, right_weight, total[k] - left[k])
    return max(search.contest["cost"] - cost / search.outputs.shape[1], 0.0)


@helper
def _deviance_gain(search: WideSearch) -> float:
    left, total, gain = search.left, search.total, 0.0
    for k in range(FIRST_CLASS, len(left)):
        share = search.shares[k]
        on_left = _deviance(left[k], left[WEIGHT] * share)
        on_right = _deviance(total[k] - left[k], (total[WEIGHT] - left[WEIGHT]) * share)
        gain += (on_left + on_right) * search.stretch[k] * share
    return max(gain, 0.0)


@variant_of(criteria.gain_of, "outputs")
def _gain_of(search: WideSearch, bar: float) -> float:
    criterion, state = search.contest["criterion"], search.medians.state
    if criterion == ABSOLUTE_ERROR:
        if state["ceiling"] + tolerance(search.contest) >= bar:
            state["ceiling"] = _absolute_gain(search)
        return state["ceiling"]
    gain = spread(search)
    is_deviance = criterion == ENTROPY or criterion == POISSON
    return _deviance_gain(search) if is_deviance and gain >= bar else gain


@helper
def _keeps_direction(search: WideSearch) -> bool:
    left, total, state, k = search.left, search.total, search.state, len(search.left) - 1
    right_weight = total[WEIGHT] - left[WEIGHT]
    first, second = left[k] / left[WEIGHT], (total[k] - left[k]) / right_weight
    if search.contest["criterion"] == ABSOLUTE_ERROR:
        first = ranked.side_median(search.medians, False, left[WEIGHT])
        second = ranked.side_median(search.medians, True, right_weight)
    centre = search.centres[k]
    return (
        (second - first) * search.contest["direction"] >= 0.0
        and state["low"] <= centre + min(first, second)
        and state["high"] >= centre + max(first, second)
    )


@variant_of(criteria.is_allowed, "outputs")
def _is_allowed(search: WideSearch) -> bool:
    left, total = search.left, search.total
    if search.contest["criterion"] == POISSON:  # no side may predict zero
        for k in range(FIRST_CLASS, len(left)):
            if min(left[k], total[k] - left[k]) <= total[k] * (total[ROWS] + 2_048) * 2.0**-52:
                return False
    is_free = search.contest["direction"] == 0
    return criteria.is_large_enough(search) and (is_free or _keeps_direction(search))


@variant_of(scans.scan, "outputs")
def _scan(entries: Ints, sample: Sample, search: WideSearch, order: int) -> None:
    scans.scan_row_by_row(entries, sample, search, order, 1)


@variant_of(subsets.join_level, "outputs")
def _join_level(levels: Levels, code: int, search: WideSearch, part: Sample, i: int) -> None:
    if search.contest["criterion"] == ABSOLUTE_ERROR:
        firsts = search.medians.first_of_level
        search.medians.next_of_level[i] = firsts[code] if levels.tallies[code, ROWS] else NONE
        firsts[code] = i
    tally_row(levels.tallies[code], search, part, i)


@variant_of(subsets.move_level, "outputs")
def _move_level(levels: Levels, code: int, search: WideSearch, sign: float) -> None:
    add_tally(search.left, levels.tallies[code], sign)
    if search.contest["criterion"] == ABSOLUTE_ERROR:
        i = search.medians.first_of_level[code]
        while i != NONE:
            ranked.move_row(search.medians, i, sign)
            i = search.medians.next_of_level[i]


@variant_of(subsets.count_orderings, "outputs")
def _count_orderings(search: WideSearch) -> int:
    if search.outputs.shape[1] == 1:
        return int(search.contest["criterion"] == ABSOLUTE_ERROR)
    return len(search.total) - FIRST_CLASS


@variant_of(subsets.next_ordering, "outputs")
def _next_ordering(search: WideSearch, previous: int) -> int:
    is_classes = _has_classes(search.contest["criterion"])
    return subsets.next_class(search, previous) if is_classes else previous + 1


@variant_of(subsets.most_gain, "outputs")
def _most_gain(search: WideSearch, levels: Levels, codes: Ints) -> float:
    return search.contest["cost"]


@variant_of(criteria.chance_gain, "outputs")
def _chance_gain(search: WideSearch, criterion: int, n_levels: int) -> float:
    total = search.total
    if criterion != ENTROPY:  # for medians, the factor is that of normal errors
        factor = np.pi / 4 if criterion == ABSOLUTE_ERROR else 1.0
        return factor * search.contest["cost"] / total[ROWS]
    n_classes = 0.0
    for k in range(FIRST_CLASS, len(total)):
        n_classes += (total[k] > 0.0) / search.outputs.shape[1]
    return total[WEIGHT] / total[ROWS] * (n_classes - 1.0) / 2 * BITS_PER_NAT
