"""Branch and bound over the cuts of every ordering."""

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
from treejit.methods.optimal import cuts as kernels
from treejit.methods.optimal.cuts import CUT_WIDTH, LEFT, PLACE, RIGHT
from treejit.methods.optimal.depth_two import ROUNDS, Scratch, solve_cuts, solve_depth_two
from treejit.methods.optimal.problem import Problem, best_stump, split_orderings
from treejit.methods.optimal.sweeps import CLASSES, VECTORS_PER_CLASS

_MOST_CACHED = 200_000


class Plan(NamedTuple):
    """A tree by its cuts. Place 0 is a leaf, and children that are not given are best stumps."""

    cost: float
    ordering: int = NONE
    place: int = 0
    children: "tuple[Plan, ...]" = ()


class Solver:
    """Solves nodes exactly, on any thread. `check` is called often, and may raise to stop it."""

    def __init__(self, problem: Problem, check: Callable[[], None]) -> None:
        self.problem = problem
        self.check = check
        self.tolerance = float(problem.objective["tolerance"])
        self._cache: dict[tuple[int, bytes], Plan] = {}
        self._local = threading.local()
        #: The solver with no limit on leaf size, whose costs are the bounds.
        self.relaxed = self
        if problem.objective["min_rows"] > 1 or problem.objective["min_weight"] > 0.0:
            objective = np.array([problem.objective])[0]
            objective["min_rows"] = 1
            objective["min_weight"] = 0.0
            rows = problem.targets, problem.weights, problem.reaches
            self.relaxed = Solver(Problem(objective, *rows, problem.regrets), check)

    @property
    def scratch(self) -> Scratch:
        """The calling thread's scratch."""
        if not hasattr(self._local, "scratch"):
            n_rows = len(self.problem.targets)
            n_vectors = CLASSES + VECTORS_PER_CLASS * int(self.problem.objective["n_classes"])
            self._local.scratch = Scratch(
                rounds=np.zeros(1, ROUNDS)[0],
                marks=np.empty(n_rows),
                table=aligned(n_vectors * N_LANES).reshape(n_vectors, N_LANES),
                cuts=np.empty((n_rows + 1, CUT_WIDTH)),
                solved=np.empty((N_LANES, CUT_WIDTH)),
            )
        return self._local.scratch

    def split(self, lists: Ints, ordering: int, place: int) -> tuple[Ints, Ints]:
        """The lists of a cut's two sides."""
        halves = np.empty(lists.size + 2, np.int64)
        middle = len(lists) * place
        split_orderings(lists, ordering, place, self.scratch.marks, halves)
        return halves[:middle].reshape(-1, place), halves[middle + 1 : -1].reshape(len(lists), -1)

    def solve(self, lists: Ints, depth: int) -> Plan:
        """The best tree of at most this depth. It depends on nothing but the node."""
        if depth < 2:
            sums = np.empty(self.problem.objective["n_classes"])
            costs = np.empty((2, lists.shape[1]))
            return Plan(*best_stump(self.problem, lists, depth * len(lists), sums, costs))
        key = depth, hashlib.sha256(lists[0].data).digest()
        if (plan := self._cache.get(key)) is None:
            plan = self.solve(lists, 0)
            if depth == 2:
                plan = self._solve_two(lists, plan)
            else:
                plan = BranchAndBound(self, lists, depth, self.solve(lists, depth - 1)).run(SERIAL)
            if len(self._cache) > _MOST_CACHED >> depth - 2:
                self._cache.clear()
            self._cache[key] = plan
        return plan

    def _solve_two(self, lists: Ints, leaf: Plan) -> Plan:
        scratch = self.scratch
        rounds = self.scratch.rounds
        rounds["ordering"] = NONE
        rounds["n_open"] = 0
        rounds["cost"] = leaf.cost
        rounds["best_place"] = 0
        rounds["best_ordering"] = NONE
        self.check()
        while not solve_depth_two(self.problem, lists, scratch):
            self.check()
        return Plan(*scratch.rounds.item()[2:])


class BranchAndBound:
    """The search for a tree that beats `best` at one node.

    The ordering with the lowest bound takes the next step. Of tied cuts the first wins, so the
    result does not depend on the order of the steps.
    """

    def __init__(self, solver: Solver, lists: Ints, depth: int, best: Plan) -> None:
        self.solver = solver
        self.lists = lists
        self.depth = depth
        self.best = best
        self._rank = NONE, 0  # the best cut's ordering and place, once the search has found one
        self._floors = [2.0 * float(solver.problem.objective["price"])] * len(lists)
        self._queue = [(floor, 0, ordering) for ordering, floor in enumerate(self._floors)]
        self._cuts: dict[int, Floats] = {}
        self._lock = threading.Lock()

    @property
    def lower_bound(self) -> float:
        """No tree of the orderings' cuts costs less."""
        return min(self.best.cost, *self._floors)

    def run(self, pool: ThreadPool) -> Plan:
        """Search to the end, and return the best tree."""
        pool.share(self._work, range(pool.n_threads))
        return self.best

    def _work(self, _: int) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    return
                floor, n_steps, ordering = heapq.heappop(self._queue)
            self.solver.check()
            floor = self._floors[ordering] = self._step(ordering)
            with self._lock:
                if floor < math.inf:
                    heapq.heappush(self._queue, (floor, n_steps + 1, ordering))

    def _step(self, ordering: int) -> float:
        """Solve some of an ordering's cuts, and return the lowest bound of those still open."""
        solver = self.solver
        lists = self.lists
        if (cuts := self._cuts.pop(ordering, None)) is None:
            cuts = np.empty((lists.shape[1] + 1, CUT_WIDTH))
            cuts = cuts[: kernels.list_cuts(solver.problem, lists[ordering], cuts)]
        if not len(cuts := self._tighten(ordering, cuts, cuts[:0])):
            return math.inf
        if self.depth == 2:
            cost, place = solve_cuts(solver.problem, lists, ordering, cuts, solver.scratch)
            solved = solver.scratch.solved
            self._consider(Plan(cost, ordering, place))
        else:
            solved = cuts[kernels.middle_of_longest_run(cuts)][None].copy()
            solved[0, LEFT], solved[0, RIGHT] = self._try(ordering, int(solved[0, PLACE]))
        cuts = self._cuts[ordering] = self._tighten(ordering, cuts, solved)
        return float((cuts[:, LEFT] + cuts[:, RIGHT]).min(initial=math.inf))

    def _try(self, ordering: int, place: int) -> tuple[float, float]:
        """Consider the best tree that starts with a cut, and return bounds for its two sides."""
        solver = self.solver
        depth = self.depth - 1
        halves = solver.split(self.lists, ordering, place)
        left, right = children = tuple(solver.relaxed.solve(half, depth) for half in halves)
        if left.cost + right.cost <= self.best.cost + solver.tolerance:
            if solver.relaxed is not solver:
                children = tuple(solver.solve(half, depth) for half in halves)
            self._consider(Plan(children[0].cost + children[1].cost, ordering, place, children))
        return left.cost, right.cost

    def _consider(self, plan: Plan) -> None:
        with self._lock:
            slack = self.solver.tolerance * (1 if (plan.ordering, plan.place) < self._rank else -1)
            if plan.cost < self.best.cost + slack:
                self.best = plan
                self._rank = (plan.ordering, plan.place)

    def _tighten(self, ordering: int, cuts: Floats, solved: Floats) -> Floats:
        with self._lock:
            cost = self.best.cost
            (best_ordering, place) = self._rank
        n_rows = self.lists.shape[1]
        ties = place if ordering == best_ordering else n_rows * (ordering < best_ordering)
        bars = cost - self.solver.tolerance, ties, cost + self.solver.tolerance
        return cuts[: kernels.tighten(cuts, solved, *bars)]
