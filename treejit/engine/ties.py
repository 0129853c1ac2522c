"""Choosing a node's best split so that neither rounding nor the sequence of the search matters.

Splitters pass each promising split to `consider`, with three numbers:

- The *score* is the split's gain, less any penalty for a category's levels.
- The *order* is the split's place in line. Of tied splits, the one of lowest order wins.
- The *cut* says where the threshold lies. It is the sample position of the last row on the left,
  or `~bin_`, which is negative, for the cut after a bin.

Scores are rounded to whole *steps* of the node's resolution, and all splits within `TIE_STEPS` of
the top are tied. A split is kept only while no earlier one scores as high, so few are ever held.
"""

import numpy as np

from treejit._jit import NONE, Record, helper, inlined, record

# An order packs three numbers into an integer. From the high bits to the low they are: the
# feature's index in the node's draw, the number of present values that go left, and whether the
# missing values go left.
FEATURE_SHIFT = 33
ORDER_PER_ROW = 2

TIE_STEPS = 16
_MOST_TIES = TIE_STEPS + 2

BEST_SPLITS = record(
    # Which scores count:
    resolution="f8",  # the size of a step
    min_gain="f8",  # a split that gains less is not entered
    most_gain="f8",  # no split of the node gains more, so reaching this ends the search
    keeps_ties="?",  # if not, only the top score matters, as a second criterion will search again
    # The leader:
    top="f8",  # the highest score, in steps
    top_order="i8",  # the order of the split that has the highest score
    # The splits that are tied with the leader:
    n_ties="i8",  # how many places of these arrays are in use
    rounded=("f8", _MOST_TIES),  # each split's score in steps
    orders=("i8", _MOST_TIES),  # each split's order
    cuts=("i8", _MOST_TIES),  # each split's cut
    scores=("f8", _MOST_TIES),  # each split's score, not rounded
)


@inlined
def tolerance(best: Record) -> float:
    """Return how close two gains must be to tie."""
    return TIE_STEPS * best["resolution"]


@inlined
def clear(best: Record) -> None:
    """Forget all splits."""
    best["top"] = -np.inf
    best["top_order"] = 0
    best["n_ties"] = 0


@inlined
def score_to_beat(best: Record, order: int) -> float:
    """Return a score below which no split of this order or later matters, padded for rounding."""
    # A split that comes after the leader must beat it. An earlier split need only tie.
    is_late = order > best["top_order"] or not best["keeps_ties"]
    margin = 0.25 if is_late else -TIE_STEPS - 1.0
    return (best["top"] + margin) * best["resolution"]


@inlined
def gain_to_beat(best: Record, order: int) -> float:
    """Return a gain below which no unpenalised split of this order or later matters."""
    return max(score_to_beat(best, order), best["min_gain"])


@inlined
def is_settled(best: Record, order: int) -> bool:
    """Whether a split before this order already has all the gain that the node allows."""
    is_late = order > best["top_order"] or not best["keeps_ties"]
    return is_late and (best["top"] + 0.5) * best["resolution"] > best["most_gain"]


@helper
def consider(best: Record, score: float, order: int, cut: int) -> None:
    """Enter a split among the ties, unless it cannot win."""
    rounded = best["rounded"]
    orders = best["orders"]
    steps = np.floor(score / best["resolution"] + 0.5)
    if not steps >= best["top"] - TIE_STEPS:  # too low, or NaN
        return
    for i in range(best["n_ties"]):
        if orders[i] <= order and rounded[i] >= steps:  # an earlier split is as good
            return
    if steps >= best["top"]:
        best["top"] = steps
        best["top_order"] = order

    # Keep the splits that are still tied, and are either earlier or better than the new one.
    cuts = best["cuts"]
    scores = best["scores"]
    n_kept = 0
    for i in range(best["n_ties"]):
        if rounded[i] >= best["top"] - TIE_STEPS and (orders[i] < order or rounded[i] > steps):
            rounded[n_kept] = rounded[i]
            orders[n_kept] = orders[i]
            cuts[n_kept] = cuts[i]
            scores[n_kept] = scores[i]
            n_kept += 1

    rounded[n_kept] = steps
    orders[n_kept] = order
    cuts[n_kept] = cut
    scores[n_kept] = score
    best["n_ties"] = n_kept + 1


@inlined
def winner(best: Record) -> int:
    """Return the index of the tied split of lowest order, or NONE if no split was entered."""
    earliest = NONE
    for i in range(best["n_ties"]):
        if earliest == NONE or best["orders"][i] < best["orders"][earliest]:
            earliest = i
    return earliest
