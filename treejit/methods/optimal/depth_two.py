"""The best tree of depth two: rounds that each solve eight cuts and rule out what they can."""

from dataclasses import dataclass

from treejit._jit import Bundle, Floats, Ints, Record, kernel, record
from treejit._jit.lanes import N_LANES
from treejit.methods.optimal.cuts import LEFT, PLACE, REACH, RIGHT, list_cuts, tighten
from treejit.methods.optimal.problem import Problem, mark_places
from treejit.methods.optimal.sweeps import BOUNDS, COSTS, PLACES, cost_sides, measure_sides

ROUNDS = record(ordering="i8", n_open="i8", cost="f8", best_ordering="i8", best_place="i8")

_CELLS_PER_CALL = 10_000_000  # some tens of milliseconds


@dataclass(frozen=True, eq=False)
class Scratch(Bundle):
    """All that a thread needs to solve nodes of depth two."""

    rounds: Record
    marks: Floats  # by row
    table: Floats  # see `sweeps.py`
    cuts: Floats
    solved: Floats  # the cuts of the latest round


@kernel
def solve_cuts(
    problem: Problem, lists: Ints, ordering: int, cuts: Floats, scratch: Scratch
) -> tuple[float, int]:
    """Solve some evenly spaced cuts into `scratch.solved`. Return the best one's cost and place."""
    table = scratch.table
    solved = scratch.solved
    objective = problem.objective
    mark_places(lists[ordering], scratch.marks)
    for lane in range(N_LANES):
        cut = cuts[(lane + 1) * len(cuts) // (N_LANES + 1)]
        solved[lane, PLACE], solved[lane, REACH] = cut[PLACE], cut[REACH]
        table[PLACES, lane] = cut[PLACE]
    measure_sides(problem, lists[ordering], scratch.marks, table)
    cost_sides(problem, lists, scratch.marks, table, BOUNDS, False)
    at = BOUNDS
    best = 0.0
    best_place = 0
    if objective["min_rows"] > 1 or objective["min_weight"] > 0.0:
        at = COSTS
        cost_sides(problem, lists, scratch.marks, table, COSTS, True)
    for lane in range(N_LANES):
        solved[lane, LEFT], solved[lane, RIGHT] = table[BOUNDS, lane], table[BOUNDS + 1, lane]
        cost = table[at, lane] + table[at + 1, lane]
        if not lane or cost < best - objective["tolerance"]:
            best = cost
            best_place = int(table[PLACES, lane])
    return best, best_place


@kernel
def solve_depth_two(problem: Problem, lists: Ints, scratch: Scratch) -> bool:
    """Carry on from `scratch.rounds`, for a while. Say whether the node is solved."""
    rounds = scratch.rounds
    objective = problem.objective
    for _ in range(_CELLS_PER_CALL // lists.size + 1):
        if not rounds["n_open"]:
            rounds["ordering"] += 1
            is_unbeatable = rounds["cost"] <= 2.0 * objective["price"] + objective["tolerance"]
            if rounds["ordering"] == len(lists) or is_unbeatable:
                return True
            rounds["n_open"] = list_cuts(problem, lists[rounds["ordering"]], scratch.cuts)
            continue
        cuts = scratch.cuts[: rounds["n_open"]]
        cost, place = solve_cuts(problem, lists, rounds["ordering"], cuts, scratch)
        if cost < rounds["cost"] - objective["tolerance"]:
            rounds["cost"] = cost
            rounds["best_place"] = place
            rounds["best_ordering"] = rounds["ordering"]
        to_beat = rounds["cost"] - objective["tolerance"]
        rounds["n_open"] = tighten(cuts, scratch.solved, to_beat, 0, 0.0)
    return False
