"""The best tree of depth two, found in *rounds*.

A round solves eight of an ordering's open cuts at once (`sweeps.py`), and closes all the cuts that
their costs rule out (`cuts.py`). When an ordering has no open cut, the next one begins.
"""

from dataclasses import dataclass

from treejit._jit import Bundle, Floats, Ints, Record, kernel, record
from treejit._jit.lanes import N_LANES
from treejit.methods.optimal.cuts import LEFT, PLACE, REACH, RIGHT, list_cuts, tighten
from treejit.methods.optimal.problem import Problem, mark_places
from treejit.methods.optimal.sweeps import BOUNDS, COSTS, PLACES, cost_sides, summarise_sides

#: How far the rounds at one node have got.
ROUNDS = record(
    ordering="i8",  # the one being searched
    n_open="i8",  # of its cuts
    best_cost="f8",
    best_ordering="i8",
    best_place="i8",  # 0 while a leaf is best
)

_CELLS_PER_CALL = 10_000_000  # some tens of milliseconds, between checks of the time and of Ctrl-C


@dataclass(frozen=True, eq=False)
class DepthTwoWorkspace(Bundle):
    """All that one thread needs to solve nodes of depth two."""

    rounds: Record
    row_places: Floats  # by row: where it lies in the ordering that is being cut
    table: Floats  # of vectors: see `sweeps.py`
    cuts: Floats  # the open ones come first
    solved: Floats  # the cuts of the latest round


@kernel
def solve_cuts(
    problem: Problem, lists: Ints, ordering: int, cuts: Floats, workspace: DepthTwoWorkspace
) -> tuple[float, int]:
    """Solve eight evenly spaced cuts into `workspace.solved`. Return the best's cost and place."""
    table = workspace.table
    solved = workspace.solved
    row_places = workspace.row_places
    objective = problem.objective
    mark_places(lists[ordering], row_places)
    for lane in range(N_LANES):
        cut = cuts[(lane + 1) * len(cuts) // (N_LANES + 1)]
        solved[lane, PLACE] = cut[PLACE]
        solved[lane, REACH] = cut[REACH]
        table[PLACES, lane] = cut[PLACE]

    # The bounds ignore any limit on the size of a leaf. If there is none, they are the costs too.
    summarise_sides(problem, lists[ordering], row_places, table)
    cost_sides(problem, lists, row_places, table, BOUNDS, False)
    costs_at = BOUNDS
    if objective["min_rows"] > 1 or objective["min_weight"] > 0.0:
        cost_sides(problem, lists, row_places, table, COSTS, True)
        costs_at = COSTS

    best_cost = 0.0
    best_place = 0
    for lane in range(N_LANES):
        solved[lane, LEFT] = table[BOUNDS, lane]
        solved[lane, RIGHT] = table[BOUNDS + 1, lane]
        cost = table[costs_at, lane] + table[costs_at + 1, lane]
        if lane == 0 or cost < best_cost - objective["tolerance"]:
            best_cost = cost
            best_place = int(table[PLACES, lane])
    return best_cost, best_place


@kernel
def solve_depth_two(problem: Problem, lists: Ints, workspace: DepthTwoWorkspace) -> bool:
    """Carry on from `workspace.rounds` for a while, and return whether the node is solved."""
    rounds = workspace.rounds
    price = problem.objective["price"]
    tolerance = problem.objective["tolerance"]
    for _ in range(_CELLS_PER_CALL // lists.size + 1):
        if rounds["n_open"] == 0:
            rounds["ordering"] += 1
            is_unbeatable = rounds["best_cost"] <= 2.0 * price + tolerance  # a split has two leaves
            if rounds["ordering"] == len(lists) or is_unbeatable:
                return True
            rounds["n_open"] = list_cuts(problem, lists[rounds["ordering"]], workspace.cuts)
            continue
        cuts = workspace.cuts[: rounds["n_open"]]
        cost, place = solve_cuts(problem, lists, rounds["ordering"], cuts, workspace)
        if cost < rounds["best_cost"] - tolerance:
            rounds["best_cost"] = cost
            rounds["best_ordering"] = rounds["ordering"]
            rounds["best_place"] = place
        to_beat = rounds["best_cost"] - tolerance
        rounds["n_open"] = tighten(cuts, workspace.solved, to_beat, 0, 0.0)  # no tie wins
    return False
