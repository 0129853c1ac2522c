"""The best tree of depth two: rounds that each solve eight cuts and rule out what they can."""

from dataclasses import dataclass

from treejit.kernels.bundles import Bundle
from treejit.kernels.compiler import kernel
from treejit.kernels.lanes import N_LANES
from treejit.kernels.layout import Floats, Ints, Record, record
from treejit.kernels.optimal.cuts import LEFT, PLACE, REACH, RIGHT, list_cuts, tighten
from treejit.kernels.optimal.problem import Problem, mark_places
from treejit.kernels.optimal.sweeps import BOUNDS, COSTS, PLACES, cost_sides, measure_sides

ROUNDS = record(view="i8", n_open="i8", cost="f8", best_view="i8", best_place="i8")

_CELLS_PER_CALL = 10_000_000  # some tens of milliseconds


@dataclass(frozen=True, eq=False)
class Room(Bundle):
    """All that a thread needs to solve nodes of depth two."""

    rounds: Record
    marks: Floats  # by row
    table: Floats  # see `sweeps.py`
    cuts: Floats
    solved: Floats  # the cuts of the latest round


@kernel
def solve_cuts(
    problem: Problem, lists: Ints, view: int, cuts: Floats, room: Room
) -> tuple[float, int]:
    """Solve some evenly spaced cuts into `room.solved`. Return the best one's cost and place."""
    table, solved, terms = room.table, room.solved, problem.terms
    mark_places(lists[view], room.marks)
    for lane in range(N_LANES):
        cut = cuts[(lane + 1) * len(cuts) // (N_LANES + 1)]
        solved[lane, PLACE], solved[lane, REACH] = cut[PLACE], cut[REACH]
        table[PLACES, lane] = cut[PLACE]
    measure_sides(problem, lists[view], room.marks, table)
    cost_sides(problem, lists, room.marks, table, BOUNDS, False)
    line, best, best_place = BOUNDS, 0.0, 0
    if terms["min_rows"] > 1 or terms["min_weight"] > 0.0:
        line = COSTS
        cost_sides(problem, lists, room.marks, table, COSTS, True)
    for lane in range(N_LANES):
        solved[lane, LEFT], solved[lane, RIGHT] = table[BOUNDS, lane], table[BOUNDS + 1, lane]
        cost = table[line, lane] + table[line + 1, lane]
        if not lane or cost < best - terms["tolerance"]:
            best, best_place = cost, int(table[PLACES, lane])
    return best, best_place


@kernel
def solve_depth_two(problem: Problem, lists: Ints, room: Room) -> bool:
    """Carry on from `room.rounds`, for a while. Say whether the node is solved."""
    rounds, terms = room.rounds, problem.terms
    for _ in range(_CELLS_PER_CALL // lists.size + 1):
        if not rounds["n_open"]:
            rounds["view"] += 1
            is_unbeatable = rounds["cost"] <= 2.0 * terms["price"] + terms["tolerance"]
            if rounds["view"] == len(lists) or is_unbeatable:
                return True
            rounds["n_open"] = list_cuts(problem, lists[rounds["view"]], room.cuts)
            continue
        cuts = room.cuts[: rounds["n_open"]]
        cost, place = solve_cuts(problem, lists, rounds["view"], cuts, room)
        if cost < rounds["cost"] - terms["tolerance"]:
            rounds["cost"], rounds["best_view"], rounds["best_place"] = cost, rounds["view"], place
        rounds["n_open"] = tighten(cuts, room.solved, rounds["cost"] - terms["tolerance"], 0, 0.0)
    return False
