"""Moving thresholds to round numbers and dates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treejit._jit import Floats, Indices, Ints, ThreadPool
from treejit.data import Feature
from treejit.data.cells import TIME_KINDS
from treejit.data.messages import count, examples, quote, warn
from treejit.data.thresholds import Step, has_scale, multiples, neighbours, round_steps
from treejit.engine import growth_job
from treejit.engine.cuts import CutScorer
from treejit.methods.editing.node_rows import NodeRows
from treejit.methods.editing.structure import bare
from treejit.model import Model, Split, Tree, apply
from treejit.model.split import MOST_DECIMALS
from treejit.model.tree import ALL_BY_HAND

_NUDGE = 0.05  # of a node's rows
_COST_TIE = 1e-12  # of the costs of a node's rows


def round_thresholds(
    model: Model,
    root: NodeRows,
    steps: Mapping[int, Step],
    tolerance: float,
    pool: ThreadPool,
) -> Tree:
    """The bare tree with new thresholds, each judged on the rows that those above send to it."""
    tree = model.tree
    schema = model.schema
    with growth_job(root.data, root.limits):
        rounding = _Rounding(model, root, steps, tolerance, pool)
        reaching = {0: root}
        for node, left in zip(tree.split_nodes.tolist(), range(1, tree.node_count, 2), strict=True):
            here = reaching.pop(node)
            split = tree.split_at(node)
            values = here.values(split.feature)
            split = rounding.round(_Node(node, here, split, schema.features[split.feature], values))
            for child in left, left + 1:
                if tree.left[child] >= 0:
                    reaching[child] = here.where(split.goes_left(values) == (child == left))
    warn([
        f"No multiple of to[{quote(name)}] makes an allowed split at {count(len(nodes), 'node')} "
        f"({examples(nodes)}), so those thresholds are only as round as the tolerance lets them be."
        for name, nodes in rounding.without_multiple.items()
    ])  # fmt: skip
    return rounding.tree()


class _Node(NamedTuple):
    id: int
    rows: NodeRows
    split: Split
    feature: Feature
    values: Floats  # of that feature


class _Rounding:
    """A tree whose thresholds are being moved."""

    def __init__(
        self,
        model: Model,
        root: NodeRows,
        steps: Mapping[int, Step],
        tolerance: float,
        pool: ThreadPool,
    ) -> None:
        self._model = model
        tree = model.tree
        self._before = bare(tree)
        self._schema = model.schema
        self._data = root.data
        self._thresholds = tree.threshold.copy()
        self._decimals = tree.decimals.copy()
        self._steps = steps
        self._tolerance = tolerance
        self._pool = pool
        self._scorer = CutScorer(root.criterion, root.limits, len(root.rows))
        self._least = np.array([[root.limits.min_samples_leaf], [root.least_weight]])
        self._is_limited = root.limits.min_samples_leaf > 1 or root.least_weight > 0.0
        self.without_multiple: dict[object, list[int]] = {}  # the nodes, by column

    def tree(self) -> Tree:
        """As it is so far."""
        return replace(
            self._before, threshold=self._thresholds.copy(), decimals=self._decimals.copy()
        )

    def round(self, node: _Node) -> Split:
        """Move a node's threshold if it has one that may move, and return its split."""
        marks = self._before.by_hand
        split = node.split
        is_fixed = not np.isfinite(split.threshold) or (
            marks is not None and marks[node.id] == ALL_BY_HAND
        )
        if is_fixed or not has_scale(node.feature) or not len(node.values):
            return split
        if step := self._steps.get(split.feature):
            if (multiple := self._best_multiple(node, step)) is not None:
                return self._move(node, multiple)
            self.without_multiple.setdefault(node.feature.name, []).append(node.id)
        harmless = (x for x in self._by_roundness(node) if self._spares_leaves(node, x))
        return split if (threshold := next(harmless, None)) is None else self._move(node, threshold)

    def _move(self, node: _Node, threshold: float) -> Split:
        # in full
        self._thresholds[node.id] = threshold
        self._decimals[node.id] = MOST_DECIMALS
        return replace(node.split, threshold=threshold)

    def _spares_leaves(self, node: _Node, threshold: float) -> bool:
        """Whether it takes no leaf below the limits.

        Without limits, a nudge may empty a leaf, which only held the rows next to the threshold. A
        jump to another split that gains as much may not.
        """
        before = node.split.threshold
        rows = node.rows.rows
        is_moved = (node.values <= threshold) != (node.values <= before)
        n_moved = np.count_nonzero(is_moved)
        if not n_moved or not self._tolerance:
            return not n_moved
        if not self._is_limited and n_moved <= _NUDGE * len(rows):
            return True
        leaves = self._leaves_of(rows)
        old = self._sizes(rows, leaves)
        self._thresholds[node.id] = threshold
        leaves[is_moved] = self._leaves_of(rows[is_moved])
        self._thresholds[node.id] = before
        new = self._sizes(rows, leaves)
        return not ((new < old) & (new < self._least)).any()

    def _leaves_of(self, rows: Indices) -> Ints:
        matrix = self._data.matrix
        if len(rows) * len(matrix.columns) < matrix.n_rows:
            return apply(self.tree(), self._schema.matrix_of(matrix.take(rows)), None, self._pool)
        return apply(self.tree(), matrix, None, self._pool)[rows]

    def _sizes(self, rows: Indices, leaves: Ints) -> Floats:
        """By leaf, the number and the weight of some rows."""
        weights = self._data.weights
        n_nodes = len(self._thresholds)
        each = None, None if weights is None else weights[rows]
        return np.array([np.bincount(leaves, x, n_nodes) for x in each], np.float64)

    def _gains(self, node: _Node, candidates: Floats) -> tuple[Floats, float, float]:
        """Their gains, or NaN where the limits forbid what they allow the split; its own gain; and
        the tolerance of ties."""
        split = node.split
        here = node.rows
        thresholds, places = np.unique(np.append(candidates, split.threshold), return_inverse=True)
        given = node.values, thresholds, split.missing_left, here.direction(split.feature)
        cuts = self._scorer.score(here.sample, *given)
        gains = cuts.gains[places]
        is_allowed = cuts.is_allowed[places]
        return np.where(is_allowed | ~is_allowed[-1], gains, np.nan)[:-1], gains[-1], cuts.tolerance

    def _savings(self, node: _Node, thresholds: Floats) -> tuple[Floats, float]:
        """What the leaves' decisions save with each threshold, and the tolerance of ties.

        A saving is against sending all the rows the cheaper way. Without costs, all are 0.
        """
        if not self._model.leaves.has_costs:
            return np.zeros(len(thresholds)), 0.0
        order = np.argsort(node.values)[: np.count_nonzero(~np.isnan(node.values))]
        rows = node.rows.rows[order]
        before = self._thresholds[node.id]
        weights = self._data.without_class_weights().relative_weights[rows]
        costs = []
        for threshold in np.inf, -np.inf:  # all go left, and then all go right
            self._thresholds[node.id] = threshold
            reached, places = np.unique(self._leaves_of(rows), return_inverse=True)
            codes = self._model.leaves.predicted_at(reached)[places]
            costs.append(
                weights * self._model.class_shares.costs_of(codes, self._data.targets[rows])
            )
        self._thresholds[node.id] = before
        rises = np.append(0.0, (costs[0] - costs[1]).cumsum())  # by the number of rows that go left
        n_left = np.searchsorted(node.values[order], thresholds, "right")
        return min(0.0, rises[-1]) - rises[n_left], _COST_TIE * np.abs(costs).sum()

    def _best_multiple(self, node: _Node, step: Step) -> float | None:
        """The allowed multiple with the least cost, then the most gain; of equals, the nearest."""
        threshold = node.split.threshold
        candidates = multiples(node.feature, step, np.append(node.values, threshold))
        gains, _, rounding = self._gains(node, candidates)
        savings, slack = self._savings(node, candidates)
        gains[savings < savings[~np.isnan(gains)].max(initial=-np.inf) - slack] = np.nan
        tied = candidates[gains >= np.fmax.reduce(gains, initial=-np.inf) - rounding]
        return float(tied[np.abs(tied - threshold).argmin()]) if len(tied) else None

    def _by_roundness(self, node: _Node) -> list[float]:
        """The threshold's neighbours at ever finer steps that lose little enough gain and saving.

        Of those at one step, the first is the one that gains most, or else the nearest. The last
        moment of a day comes after the midnight that follows it, unless it gains more.
        """
        threshold = node.split.threshold
        feature = node.feature
        ranks = dict[float, int]()
        distances = node.values - threshold
        margin = np.fmin.reduce(np.abs(distances, out=distances))
        for rank, step in enumerate(round_steps(feature, threshold)):
            near = neighbours(feature, step, threshold)
            ranks = dict.fromkeys(near, rank) | ranks
            if any(abs(x - threshold) < margin or x == threshold for x in near):
                break
        gains, gain, rounding = self._gains(node, np.array(list(ranks)))
        least = gain - self._tolerance * abs(gain) - rounding
        savings, slack = self._savings(node, np.array([*ranks, threshold]))
        gains[savings[:-1] < savings[-1] - self._tolerance * abs(savings[-1]) - slack] = np.nan
        good = {
            x: own // rounding for x, own in zip(ranks, gains.tolist(), strict=True) if own >= least
        }
        is_end = {x: feature.kind in TIME_KINDS and x + 1.0 in ranks for x in good}
        return sorted(good, key=lambda x: (ranks[x], -good[x], is_end[x], abs(x - threshold)))
