"""From the greedy tree to the optimal one, by replacing ever taller subtrees with the best."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from treejit._jit import CompileCost, Floats, Ints, ThreadPool, check_cancelled
from treejit._jit.kernels import working_time
from treejit.data import Dataset, Target
from treejit.data.matrix import spread_rows
from treejit.data.targets import UNSEEN
from treejit.engine import Grower, Progress, Settings
from treejit.engine.sample import scale_targets, scale_weights
from treejit.engine.sorting import POSITION_MASK
from treejit.methods.optimal.orderings import (
    MOST_CELLS,
    MOST_ORDERS,
    Orderings,
    check_size,
    least_orderings,
    make_orderings,
)
from treejit.methods.optimal.problem import OBJECTIVE, Problem
from treejit.methods.optimal.search import BranchAndBound, Plan, Solver
from treejit.model import LEAF, LinkedNode, Split, Tree, apply
from treejit.model.leaf_classes import class_shares
from treejit.model.records import Proof

_SAMPLE_ROWS = 4_096
_TIE = 2.0**-44  # costs tie within this share of a single leaf's
_PROOF = 1e-6  # a tree is optimal if the bound is within this share of its cost
_SEARCH = CompileCost("the search for optimal trees", compile_seconds=5.0, step_seconds=1.5e-4)


class _OutOfTime(Exception):
    pass


@dataclass(eq=False)
class _Candidate:
    """A subtree by the rows that go each way, with its cost."""

    rows: Ints
    cost: float
    feature: int = 0
    children: "tuple[_Candidate, ...]" = ()


def search_job(data: Dataset, depth: int, seconds: float) -> AbstractContextManager[None]:
    """The job of a fit. It is interpreted only if that would leave its time limit far off."""
    n_rows = data.matrix.n_rows
    n_features = len(data.matrix.columns)
    n_steps = n_rows * n_features**depth * 20.0 ** max(depth - 2, 0) * max(data.n_classes / 3, 1)
    return _SEARCH.job(n_steps if 10 * n_steps * _SEARCH.step_seconds < seconds else math.inf)


def fit_optimal(
    data: Dataset,
    target: Target,
    settings: Settings,
    alpha: float,
    seconds: float,
    pool: ThreadPool,
    bar: Progress,
) -> tuple[Tree, Proof, str]:
    """The best tree found in the time, what was proved of the tree, and that verdict in words."""
    started = working_time()
    _refuse_too_large(data)
    data = data.copied()  # both searches must see the same values
    greedy = Grower(data, settings, pool, Progress(0)).grow(*data.sample(), 0, pool).tree
    job = _Job(data, _regrets_of(data, target), alpha, (started, seconds), pool, bar)
    leaves = apply(greedy, data.matrix, None, pool)[job.rows]
    root = job.from_greedy(greedy, 0, np.arange(len(leaves), dtype=np.int64), leaves)
    depth = settings.max_depth or 1
    bound = job.improve(root, settings)
    verdict = "best to within rounding" * (bound >= root.cost)
    is_ordering_exact = depth == 1 and data.n_classes <= 2 and job.solver.relaxed is job.solver
    if job.orderings.partly_searched and not is_ordering_exact:
        bound = 0.0
        verdict = verdict and "best of the level subsets searched"
    bound = max(bound - 2**depth * job.solver.tolerance, min(root.cost, 2.0 * job.price))
    verdict = verdict or f"best found in {seconds:g} s, {_gap(root.cost, bound)}"
    if is_optimal := bool(bound >= root.cost * (1.0 - _PROOF)):
        verdict = "proved optimal"
    tree = job.finished(root).to_tree(2 * job.exponent)
    with np.errstate(over="ignore"):
        loss, bound = np.ldexp(
            [tree.cost[tree.leaf_nodes].sum(), bound / job.weight], 2 * job.exponent
        )
    least_cost = _least_possible_cost(data, target)
    objective = float(least_cost + loss + alpha * tree.n_leaves)
    lower_bound = objective if is_optimal else float(least_cost + bound)
    return tree, Proof(is_optimal, objective, lower_bound), verdict


def _class_shares(data: Dataset) -> Floats:
    sizes = np.bincount(data.targets.astype(np.int64), data.relative_weights, data.n_classes)
    return sizes / sizes.sum()


def _regrets_of(data: Dataset, target: Target) -> Floats:
    """`Problem.regrets`, scaled so that class weights cancel in a tree's mean cost."""
    if not target.costs:
        return np.empty((0, 0))
    weighted = _class_shares(data)
    observed = _class_shares(data.without_class_weights())
    scales = np.divide(observed, weighted, out=np.ones(data.n_classes), where=weighted > 0.0)
    return target.regrets * scales[:, None]


def _least_possible_cost(data: Dataset, target: Target) -> float:
    """The mean cost if every row had its cheapest decision. The search counts from there."""
    if not target.costs:
        return 0.0
    return _class_shares(data.without_class_weights()) @ target.cost_matrix[:UNSEEN].min(axis=1)


def _refuse_too_large(data: Dataset) -> None:
    rows = data.sample()[0]
    matrix = data.matrix
    if len(rows) * len(matrix.columns) * MOST_ORDERS > MOST_CELLS:
        sample = matrix.take(rows[spread_rows(len(rows), _SAMPLE_ROWS)])
        check_size(len(rows), least_orderings(sample, matrix.columns["n_levels"]))


def _gap(cost: float, lower_bound: float) -> str:
    return f"gap {math.ceil(100 - 100 * lower_bound / (cost or 1.0))}%"


class _Job:
    """One fit. Rows are known by their places among those that have weight."""

    def __init__(
        self,
        data: Dataset,
        regrets: Floats,
        alpha: float,
        time: tuple[float, float],
        pool: ThreadPool,
        bar: Progress,
    ) -> None:
        (self.started, self.seconds) = time
        self.reported = 0.0
        self.data = data
        self.pool = pool
        self.bar = bar
        self.rows, weights = data.sample()
        self.given_weights = np.ones(len(self.rows)) if weights is None else weights
        self.weights = scale_weights(self.given_weights, self.given_weights.max())
        self.weight = float(self.weights.sum())
        self.n_classes = data.n_classes
        self.targets, self.exponent, reaches = data.targets[self.rows], 0, self.weights
        centred = self.targets
        if not self.n_classes:
            self.exponent = scale_targets(self.targets, size=0)
            centred = self.targets - np.average(self.targets, weights=self.weights)
            reaches = reaches * np.maximum(centred.max() - centred, centred - centred.min()) ** 2
        self.regrets = regrets
        if len(regrets):
            reaches = reaches * regrets.max(axis=1)[self.targets.astype(np.int64)]
        self.values = data.matrix.take(self.rows)
        self.n_levels = data.matrix.columns["n_levels"]
        self.orderings = Orderings(np.empty((0, 0), np.int64), [], [])
        self.by_row = centred, self.weights, reaches
        with np.errstate(over="ignore"):
            self.price = min(float(np.ldexp(alpha * self.weight, -2 * self.exponent)), 1e300)
        self.root_search: BranchAndBound | None = None

    def _summary(self, rows: Ints) -> tuple[Floats, float]:
        """The value and the loss of some rows as one leaf."""
        targets = self.targets[rows]
        weights = self.weights[rows]
        if self.n_classes:
            sums = np.bincount(targets.astype(np.intp), weights, self.n_classes)
            weight = sums.sum()
            loss = (sums @ self.regrets).min() if len(self.regrets) else weight - sums.max()
            return sums / weight, float(loss)
        mean = targets[0] + ((targets - targets[0]) * weights).sum() / weights.sum()
        return np.ldexp([mean], self.exponent), float(((targets - mean) ** 2 * weights).sum())

    def _joined(self, rows: Ints, feature: int, children: tuple[_Candidate, ...]) -> _Candidate:
        """A split, or a leaf if that does as well."""
        leaf = self._summary(rows)[1] + self.price
        cost = sum(child.cost for child in children)
        is_worth = children and cost < leaf * (1.0 - _TIE)
        return _Candidate(rows, cost, feature, children) if is_worth else _Candidate(rows, leaf)

    def from_greedy(self, tree: Tree, node: int, rows: Ints, leaves: Ints) -> _Candidate:
        """The subtree of a greedy node, given the leaf of each of its rows."""
        if (left := int(tree.left[node])) == LEAF:
            return self._joined(rows, 0, ())
        sides = enumerate((is_left := tree.are_below(leaves, left), ~is_left), left)
        children = tuple(self.from_greedy(tree, i, rows[s], leaves[s]) for i, s in sides)
        return self._joined(rows, int(tree.feature[node]), children)

    def _from_plan(self, lists: Ints, plan: Plan, depth: int) -> _Candidate:
        rows = np.sort(lists[0] & POSITION_MASK)
        children = []
        for side, half in enumerate(self.solver.split(lists, *plan[1:3]) if plan.place else ()):
            below = (
                plan.children[side] if plan.children else self.solver.solve(half, int(depth > 1))
            )
            children.append(self._from_plan(half, below, depth - 1))
        return self._joined(rows, self.orderings.features[plan.ordering], tuple(children))

    def improve(self, root: _Candidate, settings: Settings) -> float:
        """Search until `root` is optimal or the time is up, and return a bound on its cost."""
        least_weight = settings.min_weight_and_gain(self.weight, 0, True)[0]
        depth = settings.max_depth or 1
        least = settings.counted(len(self.rows)).min_samples_leaf, least_weight
        tolerance = _TIE * self._summary(root.rows)[1]
        objective = np.array([(self.n_classes, *least, self.price, tolerance)], OBJECTIVE)[0]
        self.solver = Solver(Problem(objective, *self.by_row, self.regrets), self._check)
        self.root = root
        try:
            known = self.values, self.n_levels, *self.by_row[:2], self.n_classes
            self.orderings = make_orderings(*known, self._check)
            for height in range(min(2, depth), depth + 1):
                self._improve_at(root, depth - height, height)
        except _OutOfTime:
            return min(self._lower_bound, root.cost * (1.0 - _TIE))
        return root.cost

    def _improve_at(self, node: _Candidate, n_above: int, height: int) -> None:
        """Give the nodes `n_above` levels under this one their best subtrees of some height."""
        if n_above:
            try:
                for child in node.children:
                    self._improve_at(child, n_above - 1, height)
            finally:
                node.cost = sum(child.cost for child in node.children) or node.cost
            return
        self._check()
        lists = self.orderings.lists
        is_inside = np.zeros(len(self.rows), np.bool_)
        if node is not self.root:
            is_inside[node.rows] = True
            lists = lists[is_inside[lists & POSITION_MASK]].reshape(len(lists), -1)
        search = BranchAndBound(self.solver, lists, height, Plan(node.cost))
        self.root_search = search if node is self.root else None
        try:
            if height == 1:
                search.best = self.solver.solve(lists, 1)
            else:
                search.run(self.pool)
        finally:
            if search.best.cost < node.cost - self.solver.tolerance:
                better = self._from_plan(lists, search.best, height)
                if better.cost < node.cost:  # worked out afresh, from each leaf's own rows
                    vars(node).update(vars(better))

    @property
    def _lower_bound(self) -> float:
        search = self.root_search
        return search.lower_bound if search else min(self.root.cost, 2.0 * self.price)

    def _check(self) -> None:
        check_cancelled()
        elapsed = working_time() - self.started
        if elapsed > self.seconds:
            raise _OutOfTime
        if elapsed > self.reported + 0.1:
            before = self.reported
            self.reported = elapsed
            cost = self.root_search.best.cost if self.root_search else self.root.cost
            self.bar.remark = _gap(cost, self._lower_bound)
            self.bar.advance((elapsed - before) / self.seconds)

    def finished(self, node: _Candidate) -> LinkedNode:
        """A subtree with its thresholds, sets of levels and statistics."""
        (value, cost) = self._summary(node.rows)
        weight = self.weights[node.rows].sum()
        if self.n_classes:
            class_shares(value.copy(), 1.0, value)
        done = LinkedNode(len(node.rows), self.given_weights[node.rows].sum(), cost / weight, value)
        if not node.children:
            return done
        sides = [(self.values[node.feature, child.rows], child) for child in node.children]
        first, second = (np.fmin.reduce(values) for values, _ in sides)
        if second < first or first != first:  # a side of nothing but gaps goes right
            sides.reverse()
        done.split = self._split_between(node.feature, sides[0][0], sides[1][0])
        done.children = [self.finished(child) for _, child in sides]
        return done

    def _split_between(self, feature: int, left: Floats, right: Floats) -> Split:
        if n_levels := int(self.n_levels[feature]):
            codes = np.nan_to_num(np.concatenate([left, right]), nan=n_levels).astype(np.int64)
            entries = 2 * codes + (np.arange(len(codes), dtype=np.int64) < len(left))
            return Split.of_levels(feature, np.unique(entries).tolist(), n_levels)
        has_gaps = [bool(np.isnan(side).any()) for side in (left, right)]
        split = Split(feature, missing_left=has_gaps[0], saw_missing=any(has_gaps))
        return split.between(float(np.fmax.reduce(left)), float(np.fmin.reduce(right)))
