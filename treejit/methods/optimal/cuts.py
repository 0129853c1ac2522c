"""The cuts of one ordering that may still win, and lower bounds on the cost of their two sides.

With no limit on leaf size, the best tree costs no less on more rows, and no more than their reach
more. So every solved cut bounds the others. Under a limit, the unlimited costs are the bounds.
"""

import numpy as np

from treejit._jit import Floats, Ints, kernel
from treejit.engine.sorting import differ
from treejit.methods.optimal.problem import Problem, allowed_places, row_of

#: The columns of a table of cuts. REACH sums over the rows on the left; SERIAL counts all cuts.
PLACE, SERIAL, REACH, LEFT, RIGHT = range(5)
CUT_WIDTH = 5


@kernel
def list_cuts(problem: Problem, entries: Ints, cuts: Floats) -> int:
    """List the cuts that the limits allow, and return their number."""
    (start, stop) = allowed_places(problem, entries)
    price = problem.objective["price"]
    n_cuts = 0
    reach = 0.0
    for place in range(1, stop):
        reach += problem.reaches[row_of(entries[place - 1])]
        cut = cuts[np.uint64(n_cuts)]
        cut[PLACE] = place
        cut[SERIAL] = n_cuts
        cut[REACH] = reach
        cut[LEFT] = cut[RIGHT] = price
        n_cuts += differ(entries[place - 1], entries[place]) & (place >= start)
    return n_cuts


@kernel
def middle_of_longest_run(cuts: Floats) -> int:
    """The index of the cut that bisects the longest unbroken run of them."""
    start = longest = middle = 0
    for stop in range(1, len(cuts) + 1):
        if stop == len(cuts) or cuts[stop, SERIAL] != cuts[stop - 1, SERIAL] + 1.0:
            if stop - start > longest:
                longest = stop - start
                middle = (start + stop) // 2
            start = stop
    return middle


@kernel
def tighten(cuts: Floats, solved: Floats, bar: float, tie_place: int, tie_bar: float) -> int:
    """Raise the bounds by some `solved` cuts, in order, and keep those whose sum is below `bar`.

    Before `tie_place` a tie wins, so the bar is `tie_bar`. Returns the number kept.
    """
    n_kept = i = 0
    left_before = right_before = -np.inf
    for turn in range(len(solved) + 1):
        stop = np.inf
        left_low = -np.inf
        right_low = -np.inf
        if turn < len(solved):
            after = solved[turn]
            stop = after[PLACE]
            left_low = after[LEFT] - after[REACH]
            right_low = after[RIGHT]
        while i < len(cuts) and cuts[np.uint64(i), PLACE] <= stop:
            cut = cuts[np.uint64(i)]
            kept = cuts[np.uint64(n_kept)]
            place = cut[PLACE]
            reach = cut[REACH]
            left = max(max(cut[LEFT], left_before), left_low + reach)
            right = max(max(cut[RIGHT], right_low), right_before - reach)
            if left + right < (tie_bar if place < tie_place else bar) and place != stop:
                kept[PLACE], kept[SERIAL], kept[REACH] = place, cut[SERIAL], reach
                kept[LEFT] = left
                kept[RIGHT] = right
                n_kept += 1
            i += 1
        if turn < len(solved):
            left_before = solved[turn, LEFT]
            right_before = solved[turn, RIGHT] + solved[turn, REACH]
    return n_kept
