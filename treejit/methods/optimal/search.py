"""The best tree for one node's rows, by branch and bound over the cuts of every ordering.

The best tree that starts with a given cut has the best subtree on each side. So `Solver.solve` and
`BranchAndBound` call each other, one level shallower each time, down to the kernels for depth two.
Each solved cut raises the lower bounds of the rest (`cuts.py`), so few cuts are ever solved.
"""

import hashlib
import heapq
import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treejit._jit import NONE, SERIAL, Floats, Ints, ThreadPool
from treejit._jit.arrays import aligned
from treejit._jit.lanes import N_LANES
from treejit.methods.optimal.cuts import (
    CUT_WIDTH,
    LEFT,
    PLACE,
    RIGHT,
    list_cuts,
    middle_of_longest_run,
    tighten,
)
from treejit.methods.optimal.depth_two import ROUNDS, DepthTwoWorkspace, solve_cuts, solve_depth_two
from treejit.methods.optimal.problem import Problem, best_stump, split_orderings
from treejit.methods.optimal.sweeps import CLASSES, VECTORS_PER_CLASS

_MOST_CACHED = 200_000  # solutions of depth two; half as many for each level deeper


class Solution(NamedTuple):
    """A tree, given by its cuts, and its cost."""

    cost: float
    ordering: int = NONE
    place: int = 0  # 0 for a leaf
    #: Empty at depths one and two, where the children are quick to find again.
    children: "tuple[Solution, ...]" = ()


class Solver:
    """Solves nodes exactly, on any thread. `check` is called often, and may raise to stop it."""

    def __init__(self, problem: Problem, check: Callable[[], None]) -> None:
        self.problem = problem
        self.check = check
        self.tolerance = float(problem.objective["tolerance"])
        self._cache: dict[tuple[int, bytes], Solution] = {}  # by depth and a hash of the rows
        self._per_thread = threading.local()
        self.limits_leaves = bool(
            problem.objective["min_rows"] > 1 or problem.objective["min_weight"] > 0.0
        )
        #: The solver with no limit on the size of a leaf, whose costs are the bounds.
        self.relaxed = Solver(_without_limits(problem), check) if self.limits_leaves else self

    @property
    def workspace(self) -> DepthTwoWorkspace:
        """The calling thread's workspace."""
        if not hasattr(self._per_thread, "workspace"):
            n_rows = len(self.problem.targets)
            n_vectors = CLASSES + VECTORS_PER_CLASS * int(self.problem.objective["n_classes"])
            self._per_thread.workspace = DepthTwoWorkspace(
                rounds=np.zeros(1, ROUNDS)[0],
                row_places=np.empty(n_rows),
                table=aligned(n_vectors * N_LANES).reshape(n_vectors, N_LANES),
                cuts=np.empty((n_rows + 1, CUT_WIDTH)),
                solved=np.empty((N_LANES, CUT_WIDTH)),
            )
        return self._per_thread.workspace

    def split(self, lists: Ints, ordering: int, place: int) -> tuple[Ints, Ints]:
        """Return the lists of a cut's two sides."""
        halves = np.empty(lists.size + 2, np.int64)  # each side is followed by a spare cell
        split_orderings(lists, ordering, place, self.workspace.row_places, halves)
        left_size = len(lists) * place
        left = halves[:left_size].reshape(len(lists), place)
        right = halves[left_size + 1 : -1].reshape(len(lists), -1)
        return left, right

    def solve(self, lists: Ints, depth: int) -> Solution:
        """Return the best tree of at most this depth, which depends on nothing but the node."""
        if depth < 2:
            n_orderings = len(lists) if depth == 1 else 0
            class_sums = np.empty(self.problem.objective["n_classes"])
            losses = np.empty((2, lists.shape[1]))
            return Solution(*best_stump(self.problem, lists, n_orderings, class_sums, losses))

        key = (depth, hashlib.sha256(lists[0].data).digest())
        solution = self._cache.get(key)
        if solution is None:
            if depth == 2:
                solution = self._solve_depth_two(lists)
            else:
                shallower = self.solve(lists, depth - 1)
                solution = BranchAndBound(self, lists, depth, shallower).run(SERIAL)
            if len(self._cache) > _MOST_CACHED // 2 ** (depth - 2):
                self._cache.clear()
            self._cache[key] = solution
        return solution

    def _solve_depth_two(self, lists: Ints) -> Solution:
        workspace = self.workspace
        rounds = workspace.rounds
        rounds["ordering"] = NONE
        rounds["n_open"] = 0
        rounds["best_cost"] = self.solve(lists, 0).cost
        rounds["best_ordering"] = NONE
        rounds["best_place"] = 0
        self.check()
        while not solve_depth_two(self.problem, lists, workspace):
            self.check()
        _, _, cost, ordering, place = rounds.item()
        return Solution(cost, ordering, place)


def _without_limits(problem: Problem) -> Problem:
    """Return the same problem with leaves of any size."""
    objective = np.array([problem.objective])[0]  # a copy
    objective["min_rows"] = 1
    objective["min_weight"] = 0.0
    return Problem(objective, problem.targets, problem.weights, problem.reaches, problem.regrets)


class BranchAndBound:
    """The search for a tree that beats `best` at one node.

    A *step* solves some of one ordering's open cuts, and closes all that it can. The ordering with
    the lowest bound takes the next step. Of tied cuts the first wins, by ordering and then by
    place, so the result does not depend on the order of the steps, or on the threads.
    """

    def __init__(self, solver: Solver, lists: Ints, depth: int, best: Solution) -> None:
        self.solver = solver
        self.lists = lists
        self.depth = depth
        self.best = best
        #: The ordering and place of the best cut. The tree to beat comes first, and keeps a tie.
        self._best_cut = (NONE, 0)
        two_leaves = 2.0 * float(solver.problem.objective["price"])
        self._bounds = [two_leaves] * len(lists)  # by ordering: the lowest of its open cuts
        #: A heap of the orderings that wait for a step: (bound, steps taken, ordering).
        self._queue = [(two_leaves, 0, ordering) for ordering in range(len(lists))]
        self._open_cuts: dict[int, Floats] = {}  # of each ordering that has taken a step
        self._lock = threading.Lock()

    @property
    def lower_bound(self) -> float:
        """A cost that no tree made of the orderings' cuts can go below."""
        return min(self.best.cost, *self._bounds)

    def run(self, pool: ThreadPool) -> Solution:
        """Search to the end, and return the best tree."""
        pool.share(self._take_steps, range(pool.n_threads))
        return self.best

    def _take_steps(self, _thread: int) -> None:
        """Take steps on one thread, until no ordering waits for one."""
        while True:
            with self._lock:
                if not self._queue:
                    return
                _, n_steps, ordering = heapq.heappop(self._queue)
            self.solver.check()
            bound = self._step(ordering)
            self._bounds[ordering] = bound
            if bound < math.inf:
                with self._lock:
                    heapq.heappush(self._queue, (bound, n_steps + 1, ordering))

    def _step(self, ordering: int) -> float:
        """Solve some of an ordering's cuts, and return the lowest bound of those still open."""
        solver = self.solver
        lists = self.lists
        cuts = self._open_cuts.pop(ordering, None)
        if cuts is None:
            cuts = np.empty((lists.shape[1] + 1, CUT_WIDTH))
            n_cuts = list_cuts(solver.problem, lists[ordering], cuts)
            cuts = cuts[:n_cuts]
        # The best tree may have improved since this ordering's last step.
        cuts = self._still_open(ordering, cuts, solved=cuts[:0])
        if len(cuts) == 0:
            return math.inf

        if self.depth == 2:
            cost, place = solve_cuts(solver.problem, lists, ordering, cuts, solver.workspace)
            solved = solver.workspace.solved
            self._consider(Solution(cost, ordering, place))
        else:
            middle = middle_of_longest_run(cuts)
            solved = cuts[middle : middle + 1].copy()
            left_bound, right_bound = self._solve_cut(ordering, int(solved[0, PLACE]))
            solved[0, LEFT] = left_bound
            solved[0, RIGHT] = right_bound

        cuts = self._still_open(ordering, cuts, solved)
        self._open_cuts[ordering] = cuts
        bounds = cuts[:, LEFT] + cuts[:, RIGHT]
        return float(bounds.min(initial=math.inf))

    def _solve_cut(self, ordering: int, place: int) -> tuple[float, float]:
        """Consider the best tree that starts with a cut, and return bounds for its two sides."""
        solver = self.solver
        child_depth = self.depth - 1
        left_lists, right_lists = solver.split(self.lists, ordering, place)
        left = solver.relaxed.solve(left_lists, child_depth)
        right = solver.relaxed.solve(right_lists, child_depth)
        bounds = (left.cost, right.cost)
        if left.cost + right.cost <= self.best.cost + solver.tolerance:
            if solver.limits_leaves:
                left = solver.solve(left_lists, child_depth)
                right = solver.solve(right_lists, child_depth)
            self._consider(Solution(left.cost + right.cost, ordering, place, (left, right)))
        return bounds

    def _consider(self, solution: Solution) -> None:
        """Keep a tree if it beats the best, or ties with the best and has an earlier cut."""
        cut = (solution.ordering, solution.place)
        with self._lock:
            if cut < self._best_cut:
                limit = self.best.cost + self.solver.tolerance
            else:
                limit = self.best.cost - self.solver.tolerance
            if solution.cost < limit:
                self.best = solution
                self._best_cut = cut

    def _still_open(self, ordering: int, cuts: Floats, solved: Floats) -> Floats:
        """Return the cuts that may yet win, with their bounds raised by some `solved` cuts."""
        with self._lock:
            best_cost = self.best.cost
            best_ordering, best_place = self._best_cut
        # The cuts before `tie_place` come before the best one, and so would win a tie.
        if ordering < best_ordering:
            tie_place = self.lists.shape[1]
        elif ordering == best_ordering:
            tie_place = best_place
        else:
            tie_place = 0
        tolerance = self.solver.tolerance
        n_open = tighten(cuts, solved, best_cost - tolerance, tie_place, best_cost + tolerance)
        return cuts[:n_open]
