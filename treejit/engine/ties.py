"""Choosing a node's best split so that neither rounding nor the order of the search matters.

A split's *score* is its gain less any penalty for a category's levels. Scores are rounded to whole
steps of the node's resolution. Of the splits within `TIE_STEPS` of the top, the one of lowest
*order* wins. A split is kept only while no earlier one scores as high, so few are ever held.
"""

import numpy as np

from treejit._jit import NONE, Record, helper, inlined

# An order is the feature's place in the node's draw, then the number of present values that go
# left, then whether the missing ones do.
FEATURE_SHIFT = 33
ORDER_PER_ROW = 2

TIE_STEPS = 16
MOST_TIES = TIE_STEPS + 2


@inlined
def tolerance(best: Record) -> float:
    """Gains this close are tied."""
    return TIE_STEPS * best["resolution"]


@inlined
def clear(best: Record) -> None:
    """Forget all splits."""
    best["top"] = -np.inf
    best["top_order"] = 0
    best["n_ties"] = 0


@inlined
def score_to_beat(best: Record, order: int) -> float:
    """A score below which no split of this order or later can matter, padded for rounding."""
    is_late = order > best["top_order"] or not best["keeps_ties"]
    return (best["top"] + (0.25 if is_late else -TIE_STEPS - 1.0)) * best["resolution"]


@inlined
def gain_to_beat(best: Record, order: int) -> float:
    """The same for a split without a penalty, whose gain must also reach the minimum."""
    return max(score_to_beat(best, order), best["min_gain"])


@inlined
def is_settled(best: Record, order: int) -> bool:
    """Whether an earlier split than this order has all the gain that the node allows."""
    is_late = order > best["top_order"] or not best["keeps_ties"]
    return is_late and (best["top"] + 0.5) * best["resolution"] > best["most_gain"]


@helper
def consider(best: Record, score: float, order: int, cut: int) -> None:
    """Enter a split. `cut` tells the caller later where its threshold lies."""
    rounded = best["rounded"]
    orders = best["orders"]
    steps = np.floor(score / best["resolution"] + 0.5)
    if not steps >= best["top"] - TIE_STEPS:
        return
    for i in range(best["n_ties"]):
        if orders[i] <= order and rounded[i] >= steps:
            return
    if steps >= best["top"]:
        best["top"] = steps
        best["top_order"] = order
    cuts = best["cuts"]
    scores = best["scores"]
    n_kept = 0
    for i in range(best["n_ties"]):
        if rounded[i] >= best["top"] - TIE_STEPS and (orders[i] < order or rounded[i] > steps):
            rounded[n_kept], orders[n_kept] = rounded[i], orders[i]
            cuts[n_kept], scores[n_kept] = cuts[i], scores[i]
            n_kept += 1
    rounded[n_kept] = steps
    orders[n_kept] = order
    cuts[n_kept] = cut
    scores[n_kept] = score
    best["n_ties"] = n_kept + 1


@inlined
def winner(best: Record) -> int:
    """The winner's index among the ties, or NONE."""
    first = NONE
    for i in range(best["n_ties"]):
        if first == NONE or best["orders"][i] < best["orders"][first]:
            first = i
    return first
