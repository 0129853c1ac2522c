"""Choosing among candidate splits so that neither rounding nor the order of search matters.

A candidate's *merit* is its gain less any category charge, and its *grade* is that merit in whole
grains. Of the candidates within `TIE_GRAINS` of the top grade, the one of lowest *order* wins. A
candidate is kept only while no earlier one has as high a grade, so few are ever held.
"""

import numpy as np

from treejit.kernels.compiler import helper, inlined
from treejit.kernels.layout import NONE, TIE_GRAINS, Record

# An order is the feature's turn, then the number of present values that go left, then whether
# the missing ones do.
TURN_SHIFT = 33
ORDER_PER_ROW = 2


@inlined
def tolerance(contest: Record) -> float:
    """Gains this close are tied."""
    return TIE_GRAINS * contest["grain"]


@inlined
def clear(contest: Record) -> None:
    """Forget all candidates."""
    contest["top"], contest["top_order"], contest["n_ties"] = -np.inf, 0, 0


@inlined
def merit_to_beat(contest: Record, order: int) -> float:
    """A merit below which no candidate of this order or later can matter, padded for rounding."""
    is_late = order > contest["top_order"] or not contest["keeps_ties"]
    return (contest["top"] + (0.25 if is_late else -TIE_GRAINS - 1.0)) * contest["grain"]


@inlined
def gain_to_beat(contest: Record, order: int) -> float:
    """The same for an uncharged split, whose gain must also reach the minimum."""
    return max(merit_to_beat(contest, order), contest["min_gain"])


@helper
def offer(contest: Record, merit: float, order: int, cut: int) -> None:
    """Enter a candidate. `cut` tells the caller later where its threshold lies."""
    grades, orders = contest["grades"], contest["orders"]
    grade = np.floor(merit / contest["grain"] + 0.5)
    if not grade >= contest["top"] - TIE_GRAINS:
        return
    for i in range(contest["n_ties"]):
        if orders[i] <= order and grades[i] >= grade:
            return
    if grade >= contest["top"]:
        contest["top"], contest["top_order"] = grade, order
    cuts, merits, n_kept = contest["cuts"], contest["merits"], 0
    for i in range(contest["n_ties"]):
        if grades[i] >= contest["top"] - TIE_GRAINS and (orders[i] < order or grades[i] > grade):
            grades[n_kept], orders[n_kept] = grades[i], orders[i]
            cuts[n_kept], merits[n_kept] = cuts[i], merits[i]
            n_kept += 1
    grades[n_kept], orders[n_kept], cuts[n_kept], merits[n_kept] = grade, order, cut, merit
    contest["n_ties"] = n_kept + 1


@inlined
def winner(contest: Record) -> int:
    """The winner's index among the ties, or NONE."""
    best = NONE
    for i in range(contest["n_ties"]):
        if best == NONE or contest["orders"][i] < contest["orders"][best]:
            best = i
    return best
