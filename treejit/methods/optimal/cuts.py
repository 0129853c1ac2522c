"""The cuts of one ordering that may still win, and lower bounds on the cost of their two sides.

To *solve* a cut is to find the best subtree on each side of it. With no limit on the size of a
leaf, two facts let each solved cut bound all the others:

1. The best tree on more rows costs no less. So a later cut's left side costs at least what the
   solved cut's does, and so does an earlier cut's right side.
2. A row adds at most its *reach* to the cost. So a side that has lost some rows costs at least what
   the solved cut's side does, less the reach of those rows.

A cut stays *open* while the sum of its two bounds could beat the best tree so far. Under a limit on
the size of a leaf both facts fail, and the costs without that limit serve as the bounds.
"""

import numpy as np

from treejit._jit import Floats, Ints, kernel
from treejit.engine.sorting import differ
from treejit.methods.optimal.problem import Problem, allowed_places, row_of

# The columns of a table of cuts.
PLACE = 0  # the number of rows on the left
NUMBER = 1  # among all the ordering's cuts, open or not
REACH = 2  # summed over the rows on the left
LEFT = 3  # a lower bound on the cost of the left side
RIGHT = 4
CUT_WIDTH = 5


@kernel
def list_cuts(problem: Problem, entries: Ints, cuts: Floats) -> int:
    """Write the cuts of one ordering that the limits allow, and return their number."""
    start, stop = allowed_places(problem, entries)
    price = problem.objective["price"]
    n_cuts = 0
    reach = 0.0
    for place in range(1, stop):
        reach += problem.reaches[row_of(entries[place - 1])]
        cut = cuts[np.uint64(n_cuts)]
        cut[PLACE] = place
        cut[NUMBER] = n_cuts
        cut[REACH] = reach
        cut[LEFT] = price  # each side has at least one leaf
        cut[RIGHT] = price
        # Ties are unpredictable, so every place is written, and the next overwrites a non-cut.
        n_cuts += differ(entries[place - 1], entries[place]) & (place >= start)
    return n_cuts


@kernel
def middle_of_longest_run(cuts: Floats) -> int:
    """Return the index of the cut that bisects the longest run of neighbouring open cuts."""
    start = 0
    longest = 0
    middle = 0
    for stop in range(1, len(cuts) + 1):
        ends_run = stop == len(cuts) or cuts[stop, NUMBER] != cuts[stop - 1, NUMBER] + 1.0
        if ends_run:
            if stop - start > longest:
                longest = stop - start
                middle = (start + stop) // 2
            start = stop
    return middle


@kernel
def tighten(cuts: Floats, solved: Floats, to_beat: float, tie_place: int, to_tie: float) -> int:
    """Raise the bounds of some cuts, move those still open to the front, and return their number.

    The `solved` cuts, which are in order, give the new bounds and are themselves closed. A cut
    stays open if its bound is below `to_beat`. Before `tie_place` a tie would win, so there it need
    only be below `to_tie`.
    """
    n_open = 0
    i = 0
    # The bounds from the solved cut before. Those that rest on reach still lack the cut's own.
    left_from_previous = -np.inf
    right_from_previous = -np.inf
    for k in range(len(solved) + 1):  # the cuts up to each solved one, and then the rest
        next_place = np.inf
        left_from_next = -np.inf
        right_from_next = -np.inf
        if k < len(solved):
            next_solved = solved[k]
            next_place = next_solved[PLACE]
            left_from_next = next_solved[LEFT] - next_solved[REACH]
            right_from_next = next_solved[RIGHT]

        while i < len(cuts) and cuts[np.uint64(i), PLACE] <= next_place:
            cut = cuts[np.uint64(i)]
            kept = cuts[np.uint64(n_open)]
            place = cut[PLACE]
            reach = cut[REACH]
            left = max(max(cut[LEFT], left_from_previous), left_from_next + reach)
            right = max(max(cut[RIGHT], right_from_next), right_from_previous - reach)
            limit = to_tie if place < tie_place else to_beat
            if left + right < limit and place != next_place:
                kept[NUMBER] = cut[NUMBER]
                kept[PLACE] = place
                kept[REACH] = reach
                kept[LEFT] = left
                kept[RIGHT] = right
                n_open += 1
            i += 1

        if k < len(solved):
            left_from_previous = solved[k, LEFT]
            right_from_previous = solved[k, RIGHT] + solved[k, REACH]
    return n_open
