"""The steps of a node's search as kernels, for when its rows lie in many places."""

from typing import Any

from treejit.kernels.compiler import kernel
from treejit.kernels.growth import partition
from treejit.kernels.search import binned, contest, criteria, node, subsets


def _exposed(helper: Any) -> Any:
    return kernel(helper.__wrapped__)


measure = _exposed(partition.measure)
tally_levels = _exposed(subsets.levels_from_rows)
cost_of = _exposed(criteria.cost_of)
open_contest = _exposed(node.open_contest)
scan_bins = _exposed(binned.scan_bins)
refine_bins = _exposed(binned.refine_bins)
search_levels = _exposed(subsets.search_levels)
gain_to_beat = _exposed(contest.gain_to_beat)
offer = _exposed(contest.offer)
winner = _exposed(contest.winner)
priority_of = _exposed(node.priority_of)
break_ties_by_gini = _exposed(node.break_ties_by_gini)
