"""Moving thresholds to round numbers and dates."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from treejit._jit import SERIAL, Floats, Indices
from treejit.data import Feature, Schema
from treejit.data.messages import count, examples, quote, warn
from treejit.data.thresholds import Step, as_stored, has_scale, round_steps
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
    rounding, reaching, unmoved = _Rounding(tree, schema, root), {0: root}, dict[int, list[int]]()
    for node, left in zip(tree.inner.tolist(), range(1, tree.node_count, 2), strict=True):
        here, split = reaching.pop(node), tree.split_at(node)
        feature, values = schema.features[split.feature], here.values(split.feature)
        is_fixed = tree.by_hand is not None and tree.by_hand[node] == ALL_BY_HAND
        if has_scale(feature) and np.isfinite(split.threshold) and len(values) and not is_fixed:
            step = steps.get(split.feature)
            multiple = step and _best_multiple(here, feature, values, split, step)
            if multiple is not None:
                split = rounding.move(node, here, values, iter([multiple]), keeps_limits=False)
            else:
                candidates = _by_roundness(here, feature, values, split, tolerance)
                split = rounding.move(node, here, values, candidates, keeps_limits=True)
                if step:
                    unmoved.setdefault(split.feature, []).append(node)
        for child in left, left + 1:
            if tree.left[child] >= 0:
                reaching[child] = here.where(split.goes_left(values) == (child == left))
    warn([
        f"No multiple of to[{quote(schema.names[position])}] makes an allowed split at "
        f"{count(len(nodes), 'node')} ({examples(nodes)}), so those thresholds are only as round "
        "as the tolerance lets them be."
        for position, nodes in unmoved.items()
    ])  # fmt: skip
    return rounding.tree


class _Rounding:
    """A tree whose thresholds are being moved, and the sizes of its leaves if those are limited."""

    def __init__(self, tree: Tree, schema: Schema, root: NodeRows) -> None:
        self.tree, self._schema, self._data = bare(tree), schema, root.data
        self._least = np.array([[root.limits.min_samples_leaf], [root.least_weight]])
        self._is_limited = root.limits.min_samples_leaf > 1 or root.least_weight > 0.0
        if self._is_limited:
            self._sizes = self._sizes_in(self.tree, root.rows)

    def move(
        self, node: int, here: NodeRows, values: Floats, wanted: Iterator[float], keeps_limits: bool
    ) -> Split:
        """Give a node the first of some thresholds that shrinks no leaf to below the limits."""
        split = self.tree.split_at(node)
        for threshold in wanted:
            thresholds, decimals = self.tree.threshold.copy(), self.tree.decimals.copy()
            thresholds[node], decimals[node] = threshold, MOST_DECIMALS  # so it is shown in full
            tree = replace(self.tree, threshold=thresholds, decimals=decimals)
            if self._is_limited:
                moved = here.rows[(values <= threshold) != (values <= split.threshold)]
                change = self._sizes_in(tree, moved) - self._sizes_in(self.tree, moved)
                if keeps_limits and ((change < 0.0) & (self._sizes + change < self._least)).any():
                    continue
                self._sizes += change
            self.tree = tree
            return replace(split, threshold=threshold)
        return split

    def _sizes_in(self, tree: Tree, rows: Indices) -> Floats:
        """By leaf, the number and the weight of some rows."""
        if not len(rows):
            return np.zeros((2, tree.node_count))
        matrix, weights = self._data.matrix, self._data.weights
        if len(rows) * len(matrix.columns) < matrix.n_rows:
            leaves = apply(tree, self._schema.matrix_of(matrix.take(rows)), None, SERIAL)
        else:
            leaves = apply(tree, matrix, None, SERIAL)[rows]
        each = None, None if weights is None else weights[rows]
        return np.array([np.bincount(leaves, x, tree.node_count) for x in each], np.float64)


def _gains(
    here: NodeRows, values: Floats, split: Split, candidates: Floats
) -> tuple[Floats, float]:
    """Their gains, or NaN where the limits forbid what they allow the split; and its own gain."""
    thresholds, places = np.unique(np.append(candidates, split.threshold), return_inverse=True)
    cuts = here.cuts(values, thresholds, split.missing_left, here.direction(split.feature))
    gains, is_allowed = cuts.gains[places], cuts.is_allowed[places]
    return np.where(is_allowed | ~is_allowed[-1], gains, np.nan)[:-1], gains[-1]


def _best_multiple(
    here: NodeRows, feature: Feature, values: Floats, split: Split, step: Step
) -> float | None:
    """The one with most gain; of equals, the nearest."""
    multiples = as_stored(feature, step.around(np.append(values, split.threshold)))
    gains, _ = _gains(here, values, split, multiples)
    tied = multiples[gains >= np.fmax.reduce(gains, initial=-np.inf) - _TIED]
    return float(tied[np.abs(tied - split.threshold).argmin()]) if len(tied) else None


def _by_roundness(
    here: NodeRows, feature: Feature, values: Floats, split: Split, tolerance: float
) -> Iterator[float]:
    """The threshold's neighbours at ever finer steps that lose little enough gain.

    Of two at one step, the first is the one that gains more, or else the nearer.
    """
    threshold, by_step = split.threshold, []
    distances = values - threshold
    margin = np.fmin.reduce(np.abs(distances, out=distances))
    for step in round_steps(feature, threshold):
        near = step.next_to(threshold)
        if feature.float_type is not np.float64:  # SQL would have to spell the others at length
            near = [x for x in near if as_stored(feature, np.array(x)) == x]
        by_step.append(near)
        if any(abs(x - threshold) < margin or x == threshold for x in near):
            break
    candidates = np.concatenate(by_step)
    gains, gain = _gains(here, values, split, candidates)
    ranks = np.arange(len(by_step)).repeat([len(near) for near in by_step])
    order = np.lexsort((np.abs(candidates - threshold), -np.round(gains / _TIED), ranks))
    is_good = gains[order] >= (1.0 - tolerance) * gain - _TIED
    return iter(dict.fromkeys(candidates[order][is_good].tolist()))
