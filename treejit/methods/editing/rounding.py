"""Moving thresholds to round numbers and dates.

The splits are visited from the root down, so each is judged on the rows that the rounded splits
above send to it. A threshold moves to the best multiple of the step that the user gave for its
column. Without one, it moves to the roundest value nearby that loses at most `tolerance` of the
split's gain and, if the model has costs, of the cost that the split saves.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treejit._jit import Floats, Indices, Ints, ThreadPool
from treejit.data import Feature, Matrix, Schema
from treejit.data.cells import MICROSECONDS_PER_DAY, TIME_KINDS
from treejit.data.messages import count, examples, quote, warn
from treejit.data.readings.calendar import Clock
from treejit.data.thresholds import Step, has_scale, multiples, neighbours, round_steps
from treejit.engine import growth_job
from treejit.engine.cuts import CutScorer
from treejit.methods.editing.node_rows import NodeRows, ReachingRows
from treejit.methods.editing.structure import bare
from treejit.model import LEAF, Model, Split, Tree, apply
from treejit.model.node_arrays import ALL_BY_HAND
from treejit.model.split import MOST_DECIMALS

_NUDGE = 0.05  # a move is a nudge if at most this share of the node's rows change sides
_COST_TIE = 1e-12  # savings tie within this share of the costs of a node's rows


def round_thresholds(
    model: Model, root: NodeRows, steps: Mapping[int, Step], tolerance: float, pool: ThreadPool
) -> Tree:
    """Return the model's `bare` tree with round thresholds. `steps` are by column."""
    tree = model.tree
    with growth_job(root.data, root.limits):
        rounding = _Rounding(model, root, _by_feature(model.schema, steps), tolerance, pool)
        rows_at = {0: root}
        for node in tree.split_nodes.tolist():
            here = rows_at.pop(node)
            split = tree.split_at(node)
            feature = model.schema.features[split.feature]
            values = here.values(split.feature)
            split = rounding.round(_SplitNode(node, here, split, feature, values))
            left = int(tree.left[node])
            if tree.left[left] != LEAF or tree.left[left + 1] != LEAF:
                rows_at[left], rows_at[left + 1] = here.sides(split)

    messages = []
    for name, nodes in rounding.without_multiple.items():
        messages.append(
            f"No multiple of to[{quote(name)}] makes an allowed split at "
            f"{count(len(nodes), 'node')} ({examples(nodes)}), so those thresholds are only as "
            "round as the tolerance lets them be."
        )
    warn(messages)
    return rounding.tree()


def _by_feature(schema: Schema, steps: Mapping[int, Step]) -> dict[int, Step]:
    """Return the steps of some columns by feature. Less than a day suits the time of day too."""
    by_feature = dict(steps)
    for column, step in steps.items():
        is_within_day = not step.is_months and step.size < MICROSECONDS_PER_DAY
        for position in schema.features_of(column):
            if is_within_day and schema.features[position].kind == Clock.kind:
                by_feature[position] = step
    return by_feature


class _SplitNode(NamedTuple):
    """A node whose threshold may move, and the rows that reach it."""

    id: int
    rows: NodeRows
    split: Split
    feature: Feature
    values: Floats  # of that feature, at those rows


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
        self._original = bare(model.tree)
        self._thresholds = model.tree.threshold.copy()
        self._decimals = model.tree.decimals.copy()
        self._data = root.data
        self._steps = steps
        self._tolerance = tolerance
        self._pool = pool
        self._scorer = CutScorer(root.criterion, root.limits, len(root.rows))
        self._min_rows = root.limits.min_samples_leaf
        self._min_weight = root.least_weight
        #: By the name of a column: the nodes at which no multiple of its step is allowed.
        self.without_multiple: dict[object, list[int]] = {}

    def tree(self) -> Tree:
        """Return the tree with its thresholds as they are so far."""
        return replace(
            self._original, threshold=self._thresholds.copy(), decimals=self._decimals.copy()
        )

    def round(self, node: _SplitNode) -> Split:
        """Move a node's threshold if it has one that may move, and return the node's split."""
        if not self._may_move(node):
            return node.split
        step = self._steps.get(node.split.feature)
        if step:
            multiple = self._best_multiple(node, step)
            if multiple is not None:
                return self._move(node, multiple)
            self.without_multiple.setdefault(node.feature.name, []).append(node.id)
        for threshold in self._by_roundness(node):
            if all(self._spares_leaves(node, threshold, reach) for reach in node.rows.reaches):
                return self._move(node, threshold)
        return node.split

    def _may_move(self, node: _SplitNode) -> bool:
        """Return whether a node has rows, and a threshold on a scale that no person has set."""
        by_hand = self._original.by_hand
        if by_hand is not None and by_hand[node.id] == ALL_BY_HAND:
            return False
        has_threshold = bool(np.isfinite(node.split.threshold))
        return has_threshold and has_scale(node.feature) and len(node.values) > 0

    def _move(self, node: _SplitNode, threshold: float) -> Split:
        self._thresholds[node.id] = threshold
        self._decimals[node.id] = MOST_DECIMALS  # a round threshold is shown in full
        return replace(node.split, threshold=threshold)

    def _spares_leaves(self, node: _SplitNode, threshold: float, reach: ReachingRows) -> bool:
        """Return whether a new threshold takes no leaf below the limits on its size.

        Without limits, a nudge may empty a leaf, which only held the rows next to the threshold. A
        jump to another split that gains as much may not. With no tolerance, no row may move.
        """
        matrix, rows = reach
        values = node.values if rows is node.rows.rows else reach.values(node.split.feature)
        changes_side = (values <= threshold) != (values <= node.split.threshold)
        n_moved = np.count_nonzero(changes_side)
        if n_moved == 0:
            return True
        if not self._tolerance:
            return False
        has_limits = self._min_rows > 1 or self._min_weight > 0.0
        if not has_limits and n_moved <= _NUDGE * len(rows):
            return True

        leaves = self._leaves_of(matrix, rows)
        old_rows, old_weight = self._leaf_sizes(rows, leaves)
        leaves[changes_side] = self._leaves_if(node, threshold, matrix, rows[changes_side])
        new_rows, new_weight = self._leaf_sizes(rows, leaves)
        lacks_rows = (new_rows < old_rows) & (new_rows < self._min_rows)
        lacks_weight = (new_weight < old_weight) & (new_weight < self._min_weight)
        return not (lacks_rows | lacks_weight).any()

    def _leaves_of(self, matrix: Matrix, rows: Indices) -> Ints:
        """Return the leaves of some rows, in the tree as it is so far."""
        if len(rows) * len(matrix.columns) < matrix.n_rows:  # so few that a copy of them pays
            copy = self._model.schema.matrix_of(matrix.take(rows))
            return apply(self.tree(), copy, None, self._pool)
        return apply(self.tree(), matrix, None, self._pool)[rows]

    def _leaves_if(self, node: _SplitNode, threshold: float, matrix: Matrix, rows: Indices) -> Ints:
        """Return the leaves that some rows would reach if a node had another threshold."""
        self._thresholds[node.id] = threshold
        leaves = self._leaves_of(matrix, rows)
        self._thresholds[node.id] = node.split.threshold
        return leaves

    def _leaf_sizes(self, rows: Indices, leaves: Ints) -> tuple[Ints, np.ndarray]:
        """Return by node the number and the weight of some rows, given their leaves."""
        n_nodes = len(self._thresholds)
        n_rows = np.bincount(leaves, minlength=n_nodes)
        if self._data.weights is None:
            return n_rows, n_rows
        return n_rows, np.bincount(leaves, self._data.weights[rows], minlength=n_nodes)

    def _gains(self, node: _SplitNode, candidates: Floats) -> tuple[Floats, float, float]:
        """Return the gains of some thresholds, the node's present gain, and the tolerance of ties.

        A gain is NaN if the limits forbid that threshold, unless they forbid the present one too.
        """
        split = node.split
        thresholds, places = np.unique(np.append(candidates, split.threshold), return_inverse=True)
        direction = node.rows.direction(split.feature)
        cuts = self._scorer.score(
            node.rows.sample, node.values, thresholds, split.missing_left, direction
        )
        candidate_places = places[:-1]
        present_place = places[-1]
        gains = cuts.gains[candidate_places]
        if cuts.is_allowed[present_place]:
            gains[~cuts.is_allowed[candidate_places]] = np.nan
        return gains, cuts.gains[present_place], cuts.tolerance

    def _savings(self, node: _SplitNode, thresholds: Floats) -> tuple[Floats, float]:
        """Return what the leaves' decisions save with each threshold, and the tolerance of ties.

        A saving is against sending all the rows the cheaper way. Without costs, all are 0.
        """
        if not self._model.leaves.has_costs:
            return np.zeros(len(thresholds)), 0.0
        n_present = np.count_nonzero(~np.isnan(node.values))
        order = np.argsort(node.values)[:n_present]  # missing values sort last, and never move
        rows = node.rows.rows[order]
        weights = self._data.without_class_weights().relative_weights[rows]
        costs_if_left = weights * self._costs_if(node, np.inf, rows)
        costs_if_right = weights * self._costs_if(node, -np.inf, rows)

        # By the number of rows that go left: the cost above that of sending them all right.
        extra_costs = np.append(0.0, (costs_if_left - costs_if_right).cumsum())
        n_left = np.searchsorted(node.values[order], thresholds, "right")
        savings = min(0.0, extra_costs[-1]) - extra_costs[n_left]
        return savings, _COST_TIE * np.abs([costs_if_left, costs_if_right]).sum()

    def _costs_if(self, node: _SplitNode, threshold: float, rows: Indices) -> Floats:
        """Return the cost of the decision for each of some rows, if a node had this threshold."""
        row_leaves = self._leaves_if(node, threshold, self._data.matrix, rows)
        leaves, places = np.unique(row_leaves, return_inverse=True)
        decisions = self._model.leaves.predicted_at(leaves)[places]
        return self._model.class_shares.costs_of(decisions, self._data.targets[rows])

    def _best_multiple(self, node: _SplitNode, step: Step) -> float | None:
        """Return the allowed multiple with the least cost, then the most gain, then the nearest."""
        threshold = node.split.threshold
        candidates = multiples(node.feature, step, np.append(node.values, threshold))
        gains, _, gain_tie = self._gains(node, candidates)
        savings, saving_tie = self._savings(node, candidates)
        best_saving = savings[~np.isnan(gains)].max(initial=-np.inf)
        gains[savings < best_saving - saving_tie] = np.nan
        best_gain = np.fmax.reduce(gains, initial=-np.inf)
        tied = candidates[gains >= best_gain - gain_tie]
        if len(tied) == 0:
            return None
        return float(tied[np.abs(tied - threshold).argmin()])

    def _by_roundness(self, node: _SplitNode) -> list[float]:
        """Return the round values near a threshold that lose little gain and saving, best first.

        The roundest come first. Of those as round, the first is the one that gains most, or else
        the nearest. The last moment of a day comes after the midnight that follows it, unless it
        gains more.
        """
        threshold = node.split.threshold
        fineness = _round_values_near(node)
        gains, present_gain, gain_tie = self._gains(node, np.array(list(fineness)))
        savings, saving_tie = self._savings(node, np.array([*fineness, threshold]))
        present_saving = savings[-1]
        least_saving = present_saving - self._tolerance * abs(present_saving) - saving_tie
        gains[savings[:-1] < least_saving] = np.nan
        least_gain = present_gain - self._tolerance * abs(present_gain) - gain_tie

        sort_keys = {}
        for value, gain in zip(fineness, gains.tolist(), strict=True):
            if gain >= least_gain:
                coarse_gain = gain // gain_tie  # so that rounding does not part equal gains
                is_last_moment = node.feature.kind in TIME_KINDS and value + 1.0 in fineness
                distance = abs(value - threshold)
                sort_keys[value] = (fineness[value], -coarse_gain, is_last_moment, distance)
        return sorted(sort_keys, key=lambda value: sort_keys[value])


def _round_values_near(node: _SplitNode) -> dict[float, int]:
    """Return a threshold's neighbours at ever finer steps, each with the number of its widest step.

    The steps end with the first that has a neighbour so near that no row changes sides.
    """
    threshold = node.split.threshold
    distances = node.values - threshold
    nearest_row = np.fmin.reduce(np.abs(distances, out=distances))
    fineness: dict[float, int] = {}
    for number, step in enumerate(round_steps(node.feature, threshold)):
        values = neighbours(node.feature, step, threshold)
        fineness = dict.fromkeys(values, number) | fineness
        if any(abs(value - threshold) < nearest_row or value == threshold for value in values):
            break
    return fineness
