"""The tree that the search improves, which knows its splits only by the rows that go each way.

Thresholds and sets of levels are worked out once, when the search is over.
"""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data import Dataset
from treejit.engine import Settings
from treejit.engine.sample import scale_targets, scale_weights
from treejit.methods.optimal.problem import OBJECTIVE, Problem
from treejit.model import LEAF, LinkedNode, Split, Tree
from treejit.model.builder import is_heavier
from treejit.model.leaf_classes import class_shares

TIE = 2.0**-44  # costs tie within this share of a single leaf's


@dataclass(eq=False)
class CandidateTree:
    """A subtree, given by the rows at each of its nodes, and its cost."""

    rows: Ints
    cost: float
    feature: int = 0
    children: "tuple[CandidateTree, ...]" = ()  # in either order; none at a leaf


class ScaledRows:
    """The training rows that have weight, in the units of the search, and candidates made of them.

    A row is known by its place among these rows. Weights and regression targets are scaled to at
    most 1, so that no cost overflows. A cost times 2 ** (2 * `exponent`), over `total_weight`, is
    in the user's units.
    """

    def __init__(self, data: Dataset, regrets: Floats, alpha: float) -> None:
        self.table_rows, weights = data.rows_with_weight()
        self.n_rows = len(self.table_rows)
        self.values = data.matrix.take(self.table_rows)  # (features, rows)
        self.n_levels = data.matrix.columns["n_levels"]
        self.n_classes = data.n_classes
        self.regrets = regrets

        self.given_weights = np.ones(self.n_rows) if weights is None else weights
        self.weights = scale_weights(self.given_weights, self.given_weights.max())
        self.total_weight = float(self.weights.sum())

        self.targets = data.targets[self.table_rows]
        if self.n_classes:
            self.exponent = 0
            self.search_targets = self.targets
        else:  # the search sums squares, which lose least to rounding about the mean
            self.exponent = scale_targets(self.targets, size=0)
            self.search_targets = self.targets - np.average(self.targets, weights=self.weights)

        with np.errstate(over="ignore"):
            price = float(np.ldexp(alpha * self.total_weight, -2 * self.exponent))
        self.price = min(price, 1e300)  # of a leaf; finite, so that sums of prices can be compared

    def problem(self, settings: Settings) -> Problem:
        """Return these rows and the objective, as the kernels read them."""
        min_rows = settings.counted(self.n_rows).min_samples_leaf
        min_weight, _ = settings.min_weight_and_gain(self.total_weight, 0, True)
        _, root_loss = self._as_leaf(np.arange(self.n_rows, dtype=np.int64))
        fields = (self.n_classes, min_rows, min_weight, self.price, TIE * root_loss)
        objective = np.array([fields], OBJECTIVE)[0]
        return Problem(objective, self.search_targets, self.weights, self._reaches(), self.regrets)

    def _reaches(self) -> Floats:
        """Return the most that each row can add to a tree's cost: its loss at the worst leaf."""
        targets = self.search_targets
        if len(self.regrets):
            return self.weights * self.regrets.max(axis=1)[targets.astype(np.int64)]
        if self.n_classes:
            return self.weights
        farthest = np.maximum(targets.max() - targets, targets - targets.min())
        return self.weights * farthest**2

    def _as_leaf(self, rows: Ints) -> tuple[Floats, float]:
        """Return the value of a leaf of some rows, in the user's units, and the leaf's loss."""
        targets = self.targets[rows]
        weights = self.weights[rows]
        if self.n_classes:
            class_weights = np.bincount(targets.astype(np.intp), weights, self.n_classes)
            weight = class_weights.sum()
            if len(self.regrets):
                loss = (class_weights @ self.regrets).min()
            else:
                loss = weight - class_weights.max()
            return class_weights / weight, float(loss)
        # Counted from the first target, the mean of equal targets is exact.
        mean = targets[0] + ((targets - targets[0]) * weights).sum() / weights.sum()
        loss = ((targets - mean) ** 2 * weights).sum()
        return np.ldexp([mean], self.exponent), float(loss)

    def leaf(self, rows: Ints) -> CandidateTree:
        """Return a leaf of some rows."""
        _, loss = self._as_leaf(rows)
        return CandidateTree(rows, loss + self.price)

    def joined(
        self, rows: Ints, feature: int, left: CandidateTree, right: CandidateTree
    ) -> CandidateTree:
        """Return the split of some rows into two subtrees, or a leaf if that does as well."""
        leaf = self.leaf(rows)
        cost = left.cost + right.cost
        if cost < leaf.cost * (1.0 - TIE):
            return CandidateTree(rows, cost, feature, (left, right))
        return leaf

    def from_tree(self, tree: Tree, node: int, rows: Ints, leaves: Ints) -> CandidateTree:
        """Return the subtree under a tree's node, given the node's rows and their leaves."""
        left_child = int(tree.left[node])
        if left_child == LEAF:
            return self.leaf(rows)
        goes_left = tree.are_below(leaves, left_child)
        left = self.from_tree(tree, left_child, rows[goes_left], leaves[goes_left])
        right = self.from_tree(tree, left_child + 1, rows[~goes_left], leaves[~goes_left])
        return self.joined(rows, int(tree.feature[node]), left, right)

    def to_tree(self, root: CandidateTree) -> Tree:
        """Return a candidate as a finished tree."""
        return self._finished(root).to_tree(2 * self.exponent)

    def _finished(self, candidate: CandidateTree) -> LinkedNode:
        """Return a subtree with its thresholds, sets of levels and statistics."""
        rows = candidate.rows
        value, loss = self._as_leaf(rows)
        if self.n_classes:
            class_shares(value.copy(), 1.0, value)  # makes tied shares exactly equal
        impurity = loss / self.weights[rows].sum()
        node = LinkedNode(len(rows), self.given_weights[rows].sum(), impurity, value)
        if not candidate.children:
            return node

        # The child with the lowest value goes left, and so one of nothing but gaps goes right.
        left, right = candidate.children
        values = self.values[candidate.feature]
        left_lowest = np.fmin.reduce(values[left.rows])
        right_lowest = np.fmin.reduce(values[right.rows])
        if right_lowest < left_lowest or np.isnan(left_lowest):
            left, right = right, left
        node.split = self._split_between(candidate.feature, left.rows, right.rows)
        node.children = [self._finished(left), self._finished(right)]
        return node

    def _split_between(self, feature: int, left_rows: Ints, right_rows: Ints) -> Split:
        """Return the split on a feature that sends some rows left, and others right."""
        left = self.values[feature, left_rows]
        right = self.values[feature, right_rows]
        n_levels = int(self.n_levels[feature])
        if n_levels:
            left_codes = np.nan_to_num(left, nan=n_levels).astype(np.int64)
            right_codes = np.nan_to_num(right, nan=n_levels).astype(np.int64)
            entries = np.union1d(2 * left_codes + 1, 2 * right_codes)
            left_weight = self.weights[left_rows[left_codes < n_levels]].sum()
            right_weight = self.weights[right_rows[right_codes < n_levels]].sum()
            unlisted_left = bool(is_heavier(left_weight, right_weight))
            return Split.of_levels(feature, entries.tolist(), n_levels, unlisted_left)
        missing_left = bool(np.isnan(left).any())
        saw_missing = missing_left or bool(np.isnan(right).any())
        split = Split(feature, missing_left=missing_left, saw_missing=saw_missing)
        return split.between(float(np.fmax.reduce(left)), float(np.fmin.reduce(right)))
