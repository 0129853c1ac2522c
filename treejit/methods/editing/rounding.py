"""Moving thresholds to round numbers and dates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treejit._jit import SERIAL, Floats, Indices
from treejit.data import Feature, Schema
from treejit.data.messages import count, examples, quote, warn
from treejit.data.thresholds import Step, as_stored, has_scale, round_steps
from treejit.engine import growth_job
from treejit.engine.cuts import CutScorer
from treejit.methods.editing.node_rows import NodeRows
from treejit.methods.editing.structure import bare
from treejit.model import Split, Tree, apply
from treejit.model.split import MOST_DECIMALS
from treejit.model.tree import ALL_BY_HAND

_TIED = 2.0**-36  # as a share of the node's cost


def round_thresholds(
    tree: Tree, schema: Schema, root: NodeRows, steps: Mapping[int, Step], tolerance: float
) -> Tree:
    """The bare tree with new thresholds, each judged on the rows that those above send to it."""
    with growth_job(root.data, root.limits):
        rounding, reaching = _Rounding(tree, schema, root, steps, tolerance), {0: root}
        for node, left in zip(tree.inner.tolist(), range(1, tree.node_count, 2), strict=True):
            here, split = reaching.pop(node), tree.split_at(node)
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
    """A tree whose thresholds are being moved, and the sizes of its leaves if those are limited."""

    def __init__(
        self,
        tree: Tree,
        schema: Schema,
        root: NodeRows,
        steps: Mapping[int, Step],
        tolerance: float,
    ) -> None:
        self._before, self._schema, self._data = bare(tree), schema, root.data
        self._thresholds, self._decimals = tree.threshold.copy(), tree.decimals.copy()
        self._steps, self._tolerance = steps, tolerance
        self._scorer = CutScorer(root.measure, root.limits, len(root.rows))
        self._least = np.array([[root.limits.min_samples_leaf], [root.least_weight]])
        is_limited = root.limits.min_samples_leaf > 1 or root.least_weight > 0.0
        self._sizes = self._sizes_of(root.rows) if is_limited else None
        self.without_multiple: dict[object, list[int]] = {}  # the nodes, by column

    def tree(self) -> Tree:
        """As it is so far."""
        return replace(
            self._before, threshold=self._thresholds.copy(), decimals=self._decimals.copy()
        )

    def round(self, node: _Node) -> Split:
        """Move a node's threshold if it has one that may move, and return its split."""
        marks, split = self._before.by_hand, node.split
        is_fixed = not np.isfinite(split.threshold) or (
            marks is not None and marks[node.id] == ALL_BY_HAND
        )
        if is_fixed or not has_scale(node.feature) or not len(node.values):
            return split
        if step := self._steps.get(split.feature):
            if (multiple := self._best_multiple(node, step)) is not None:
                self._move(node, multiple, keeps_limits=False)
                return replace(split, threshold=multiple)
            self.without_multiple.setdefault(node.feature.name, []).append(node.id)
        for threshold in self._by_roundness(node):
            if self._move(node, threshold, keeps_limits=True):
                return replace(split, threshold=threshold)
        return split

    def _move(self, node: _Node, threshold: float, keeps_limits: bool) -> bool:
        """Give a node a threshold, unless that must not shrink a leaf below the limits and does."""
        before = node.split.threshold
        if self._sizes is not None:
            moved = node.rows.rows[(node.values <= threshold) != (node.values <= before)]
            lost, self._thresholds[node.id] = self._sizes_of(moved), threshold
            change, self._thresholds[node.id] = self._sizes_of(moved) - lost, before
            if keeps_limits and ((change < 0.0) & (self._sizes + change < self._least)).any():
                return False
            self._sizes += change
        self._thresholds[node.id], self._decimals[node.id] = (
            threshold,
            MOST_DECIMALS,
        )  # shown in full
        return True

    def _sizes_of(self, rows: Indices) -> Floats:
        """By leaf, the number and the weight of some rows."""
        matrix, weights, n_nodes = self._data.matrix, self._data.weights, len(self._thresholds)
        if not len(rows):
            return np.zeros((2, n_nodes))
        if len(rows) * len(matrix.columns) < matrix.n_rows:
            leaves = apply(self.tree(), self._schema.matrix_of(matrix.take(rows)), None, SERIAL)
        else:
            leaves = apply(self.tree(), matrix, None, SERIAL)[rows]
        each = None, None if weights is None else weights[rows]
        return np.array([np.bincount(leaves, x, n_nodes) for x in each], np.float64)

    def _gains(self, node: _Node, candidates: Floats) -> tuple[Floats, float]:
        """Their gains, or NaN where the limits forbid what they allow the split; and its gain."""
        split, here = node.split, node.rows
        thresholds, places = np.unique(np.append(candidates, split.threshold), return_inverse=True)
        given = node.values, thresholds, split.missing_left, here.direction(split.feature)
        gains, is_allowed = (array[places] for array in self._scorer.score(here.sample, *given))
        return np.where(is_allowed | ~is_allowed[-1], gains, np.nan)[:-1], gains[-1]

    def _best_multiple(self, node: _Node, step: Step) -> float | None:
        """The one with most gain; of equals, the nearest."""
        threshold = node.split.threshold
        multiples = as_stored(node.feature, step.around(np.append(node.values, threshold)))
        gains, _ = self._gains(node, multiples)
        tied = multiples[gains >= np.fmax.reduce(gains, initial=-np.inf) - _TIED]
        return float(tied[np.abs(tied - threshold).argmin()]) if len(tied) else None

    def _by_roundness(self, node: _Node) -> list[float]:
        """The threshold's neighbours at ever finer steps that lose little enough gain.

        Of two at one step, the first is the one that gains more, or else the nearer.
        """
        threshold, feature, ranks = node.split.threshold, node.feature, dict[float, int]()
        distances = node.values - threshold
        margin = np.fmin.reduce(np.abs(distances, out=distances))
        for rank, step in enumerate(round_steps(feature, threshold)):
            near = step.next_to(threshold)
            if feature.float_type is not np.float64:  # SQL would have to spell the others at length
                near = [x for x in near if as_stored(feature, np.array(x)) == x]
            ranks = dict.fromkeys(near, rank) | ranks
            if any(abs(x - threshold) < margin or x == threshold for x in near):
                break
        gains, gain = self._gains(node, np.array(list(ranks)))
        least = (1.0 - self._tolerance) * gain - _TIED
        good = {
            x: round(own / _TIED)
            for x, own in zip(ranks, gains.tolist(), strict=True)
            if own >= least
        }
        return sorted(good, key=lambda x: (ranks[x], -good[x], abs(x - threshold)))
