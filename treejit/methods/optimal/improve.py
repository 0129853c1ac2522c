"""From the greedy tree to the optimal one, by replacing ever taller subtrees with the best.

The last subtree to be replaced is the whole tree, and that search alone would find the optimum. The
earlier ones give it a good tree to beat, and leave a better tree than the greedy one if time runs
out.
"""

import math
from contextlib import AbstractContextManager

import numpy as np

from treejit._jit import CompileCost, Floats, Ints, ThreadPool, check_cancelled
from treejit._jit.kernels import working_time
from treejit.data import Dataset, Target
from treejit.data.matrix import spread_rows
from treejit.data.targets import UNSEEN
from treejit.engine import Grower, Progress, Settings
from treejit.engine.sorting import POSITION_MASK
from treejit.methods.optimal.candidates import TIE, CandidateTree, ScaledRows
from treejit.methods.optimal.orderings import (
    MOST_CELLS,
    MOST_ORDERS,
    Orderings,
    check_size,
    least_orderings,
    make_orderings,
)
from treejit.methods.optimal.search import BranchAndBound, Solution, Solver
from treejit.model import Tree, apply
from treejit.model.records import Proof

_SAMPLE_ROWS = 4_096  # from which a table may be refused as too large
_PROOF = 1e-6  # a tree is optimal if the bound is within this share of its cost
_REPORT_SECONDS = 0.1  # between updates of the progress bar
_SEARCH = CompileCost("the search for optimal trees", compile_seconds=5.0, step_seconds=1.5e-4)


class _OutOfTime(Exception):
    """Unwinds the search when its time limit has passed."""


def search_job(data: Dataset, depth: int, seconds: float) -> AbstractContextManager[None]:
    """Return the job of a fit, which is interpreted only if that leaves its time limit far off."""
    n_rows = data.matrix.n_rows
    n_features = len(data.matrix.columns)
    n_steps = n_rows * n_features**depth * 20.0 ** max(depth - 2, 0) * max(data.n_classes / 3, 1)
    interpreted_seconds = n_steps * _SEARCH.step_seconds
    return _SEARCH.job(n_steps if 10 * interpreted_seconds < seconds else math.inf)


def fit_optimal(
    data: Dataset,
    target: Target,
    settings: Settings,
    alpha: float,
    seconds: float,
    pool: ThreadPool,
    bar: Progress,
) -> tuple[Tree, Proof, str]:
    """Return the best tree found in the time, what was proved of it, and that verdict in words."""
    started = working_time()
    # The subsets of a column of many levels are not searched, so such a table allows no proof.
    skips_subsets = bool(data.matrix.columns["n_levels"][list(settings.excluded)].any())
    data = data.for_growth().without_features(settings.excluded)
    _refuse_too_large(data)
    data = data.copied()  # both searches must see the same values
    greedy = Grower(data, settings, pool).grow(*data.rows_with_weight(), 0, pool).tree
    rows = ScaledRows(data, _regrets_of(data, target), alpha)
    leaves = apply(greedy, data.matrix, None, pool)[rows.table_rows]
    root = rows.from_tree(greedy, 0, np.arange(rows.n_rows, dtype=np.int64), leaves)

    search = _TimedSearch(rows, root, settings, started, seconds, pool, bar)
    search.run()
    is_exhaustive = search.is_exhaustive and not skips_subsets
    bound = search.proved_bound(is_exhaustive)
    is_optimal = bool(bound >= root.cost * (1.0 - _PROOF))
    if is_optimal:
        verdict = "proved optimal"
    elif not search.is_finished:
        verdict = f"best found in {seconds:g} s, {_gap(root.cost, bound)}"
    elif is_exhaustive:
        verdict = "best to within rounding"
    else:
        verdict = "best of the level subsets searched"

    tree = rows.to_tree(root)
    with np.errstate(over="ignore"):
        loss = np.ldexp(tree.cost[tree.leaf_nodes].sum(), 2 * rows.exponent)
        bound = np.ldexp(bound / rows.total_weight, 2 * rows.exponent)
    least_cost = _least_possible_cost(data, target)
    objective = float(least_cost + loss + alpha * tree.n_leaves)
    lower_bound = objective if is_optimal else float(least_cost + bound)
    return tree, Proof(is_optimal, objective, lower_bound), verdict


def _class_shares(data: Dataset) -> Floats:
    """Return each class's share of the weight."""
    weights = np.bincount(data.targets.astype(np.int64), data.relative_weights, data.n_classes)
    return weights / weights.sum()


def _regrets_of(data: Dataset, target: Target) -> Floats:
    """Return `Problem.regrets`, scaled so that class weights cancel in a tree's mean cost."""
    if not target.costs:
        return np.empty((0, 0))
    weighted = _class_shares(data)
    observed = _class_shares(data.without_class_weights())
    scales = np.divide(observed, weighted, out=np.ones(data.n_classes), where=weighted > 0.0)
    return target.regrets * scales[:, None]


def _least_possible_cost(data: Dataset, target: Target) -> float:
    """Return the mean cost if every row had its cheapest decision. The search counts from there."""
    if not target.costs:
        return 0.0
    cheapest_by_class = target.cost_matrix[:UNSEEN].min(axis=1)
    return _class_shares(data.without_class_weights()) @ cheapest_by_class


def _refuse_too_large(data: Dataset) -> None:
    """Raise ValueError at once, if a sample shows that the table's lists would be too large."""
    rows, _ = data.rows_with_weight()
    matrix = data.matrix
    if len(rows) * len(matrix.columns) * MOST_ORDERS > MOST_CELLS:
        sample = matrix.take(rows[spread_rows(len(rows), _SAMPLE_ROWS)])
        check_size(len(rows), least_orderings(sample, matrix.columns["n_levels"]))


def _gap(cost: float, lower_bound: float) -> str:
    """Say how much of a tree's cost a better tree might still save."""
    percent = 100 - 100 * lower_bound / (cost or 1.0)
    return f"gap {math.ceil(percent)}%"


class _TimedSearch:
    """Improves `root` in place, until it is optimal or the time is up."""

    def __init__(
        self,
        rows: ScaledRows,
        root: CandidateTree,
        settings: Settings,
        started: float,
        seconds: float,
        pool: ThreadPool,
        bar: Progress,
    ) -> None:
        self._rows = rows
        self._root = root
        self._depth = settings.max_depth or 1
        self._started = started
        self._seconds = seconds
        self._pool = pool
        self._bar = bar
        self._reported_seconds = 0.0
        self._solver = Solver(rows.problem(settings), self._check)
        self._orderings = Orderings(np.empty((0, 0), np.int64), [], [])
        self._root_search: BranchAndBound | None = None  # once the whole tree is being searched
        self._bound = 0.0  # on the cost of any tree of the orderings' cuts, once `run` is over

    def run(self) -> None:
        """Replace the subtrees of height two, then those of height three, and so on to the root."""
        rows = self._rows
        try:
            self._orderings = make_orderings(
                rows.values,
                rows.n_levels,
                rows.search_targets,
                rows.weights,
                rows.n_classes,
                self._check,
            )
            for height in range(min(2, self._depth), self._depth + 1):
                self._improve_below(self._root, self._depth - height, height)
        except _OutOfTime:
            self._bound = min(self._current_bound(), self._root.cost * (1.0 - TIE))
        else:
            self._bound = self._root.cost

    @property
    def is_finished(self) -> bool:
        """Whether the search has ruled out every better tree of the orderings' cuts."""
        return self._bound >= self._root.cost

    @property
    def is_exhaustive(self) -> bool:
        """Whether the orderings are sure to hold the splits of an optimal tree."""
        # For one split of a number or two classes, some cut of the levels sorted by mean is best.
        is_stump = self._depth == 1 and not self._solver.limits_leaves
        return not self._orderings.partly_searched or (is_stump and self._rows.n_classes <= 2)

    def proved_bound(self, is_exhaustive: bool) -> float:
        """Return a cost that no tree goes below, with allowance for the ties at every node."""
        bound = self._bound if is_exhaustive else 0.0
        return max(bound - 2**self._depth * self._solver.tolerance, self._trivial_bound())

    def _trivial_bound(self) -> float:
        """Return the bound that needs no search: a tree that beats the root has two leaves."""
        return min(self._root.cost, 2.0 * self._rows.price)

    def _current_bound(self) -> float:
        if self._root_search is None:
            return self._trivial_bound()
        return self._root_search.lower_bound

    def _improve_below(self, node: CandidateTree, n_levels: int, height: int) -> None:
        """Give the nodes `n_levels` under this one their best subtrees of some height."""
        if n_levels == 0:
            self._improve(node, height)
            return
        try:
            for child in node.children:
                self._improve_below(child, n_levels - 1, height)
        finally:  # even if the time is up
            if node.children:
                node.cost = sum(child.cost for child in node.children)

    def _improve(self, node: CandidateTree, height: int) -> None:
        """Replace a node's subtree with the best of some height."""
        self._check()
        lists = self._lists_of(node)
        search = BranchAndBound(self._solver, lists, height, Solution(node.cost))
        if node is self._root:
            self._root_search = search
        try:
            if height == 1:
                search.best = self._solver.solve(lists, 1)
            else:
                search.run(self._pool)
        finally:  # if the time is up, the best so far is kept
            if search.best.cost < node.cost - self._solver.tolerance:
                better = self._candidate_of(search.best, lists, height)
                if better.cost < node.cost:  # worked out afresh, from each leaf's own rows
                    node.cost = better.cost
                    node.feature = better.feature
                    node.children = better.children

    def _lists_of(self, node: CandidateTree) -> Ints:
        """Return a node's rows in each ordering."""
        lists = self._orderings.lists
        if node is self._root:
            return lists
        is_inside = np.zeros(self._rows.n_rows, np.bool_)
        is_inside[node.rows] = True
        return lists[is_inside[lists & POSITION_MASK]].reshape(len(lists), -1)

    def _candidate_of(self, solution: Solution, lists: Ints, height: int) -> CandidateTree:
        """Return the subtree that a solution's cuts make of a node's rows."""
        rows = np.sort(lists[0] & POSITION_MASK)
        if solution.place == 0:
            return self._rows.leaf(rows)
        left_lists, right_lists = self._solver.split(lists, solution.ordering, solution.place)
        if solution.children:
            left_solution, right_solution = solution.children
        else:
            child_height = min(height - 1, 1)  # a stump or a leaf
            left_solution = self._solver.solve(left_lists, child_height)
            right_solution = self._solver.solve(right_lists, child_height)
        left = self._candidate_of(left_solution, left_lists, height - 1)
        right = self._candidate_of(right_solution, right_lists, height - 1)
        return self._rows.joined(rows, self._orderings.features[solution.ordering], left, right)

    def _check(self) -> None:
        """Stop the search if it is cancelled or out of time, and else show its progress."""
        check_cancelled()
        elapsed = working_time() - self._started
        if elapsed > self._seconds:
            raise _OutOfTime
        if elapsed > self._reported_seconds + _REPORT_SECONDS:
            unreported = elapsed - self._reported_seconds
            self._reported_seconds = elapsed
            best = self._root if self._root_search is None else self._root_search.best
            self._bar.remark = _gap(best.cost, self._current_bound())
            self._bar.advance(unreported / self._seconds)
