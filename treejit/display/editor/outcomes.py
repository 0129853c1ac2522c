"""What the editor says of some rows' targets, and of a split's gain."""

from typing import Any, NamedTuple

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data import Dataset, relative
from treejit.display.canvas import ABOVE, BELOW
from treejit.display.gauges import scene_colours
from treejit.display.scene import Scene
from treejit.explain.held_out import RoutedRows
from treejit.model import Tree, words
from treejit.model.leaves import Estimate

#: A colour, and where it starts and stops along a gauge.
Stretch = tuple[str, float, float]


class Groups(NamedTuple):
    """The size, value and gauge of each of some groups of rows, such as a histogram's bars."""

    sizes: Ints
    values: Floats
    gauges: list[list[Stretch]]
    gauge_title: str
    gauge_ends: tuple[str, str]  # what the two ends of every gauge stand for


def _weights(data: Dataset, rows: Ints) -> Floats:
    return np.ones(len(rows)) if data.own_weights is None else data.own_weights[rows]


def _summary(n_rows: int, value: str, interval: str = "") -> dict[str, str]:
    return {"rows": f"{n_rows:,}", "amount": value, "interval": interval}


class Outcome:
    """The quantity that one node shows, such as a class's share, as any rows give it.

    Of several outputs, the editor shows the first.
    """

    def __init__(self, scene: Scene, node: int) -> None:
        self._scene = scene
        self._node = node
        self._leaves = scene.model.leaves
        self._shown_column = scene.shown_column(node)
        self.title = self._leaves.estimate_title(self._shown_column)

    def _estimate(self, data: Dataset, rows: Any, groups: Ints, n_groups: int) -> Estimate:
        """Return the value of each group of some rows, and its interval."""
        y = self._scene.model.y_of_output(data, 0)
        outcomes = self._leaves.outcomes(y, data.own_weights, self._shown_column)[rows]
        return self._leaves.estimate(groups, n_groups, outcomes, _weights(data, rows))

    def _training_value(self, node: int) -> float:
        return self._scene.values_at([node])[0, self._shown_column]

    def summary(self, routed: RoutedRows, node: int, is_held_out: bool) -> dict[str, str]:
        """Return as text the number of rows at a node, their value, and its held-out interval."""
        leaves = self._leaves
        tree_holds_estimate = leaves.estimate_name == leaves.value_name
        if tree_holds_estimate and not is_held_out:
            return _summary(leaves.tree.n_rows[node], self.format(self._training_value(node)))
        rows = routed.rows_at(node)
        if not len(rows):
            return _summary(0, "–")
        one_group = np.zeros(len(rows), np.intp)
        estimate = self._estimate(routed.data, rows, one_group, 1)
        value, low, high = np.ravel(estimate)
        interval = ""
        if is_held_out and np.isfinite(estimate).all():
            interval = f"{self.format(low)} to {self.format(high)}"
        return _summary(len(rows), self.format(value), interval)

    @np.errstate(invalid="ignore")  # a group without rows is NaN
    def by_group(self, data: Dataset, rows: Any, groups: Ints, n_groups: int) -> Groups:
        """Return the size, value and gauge of each group, given the group of each of some rows."""
        values = self._estimate(data, rows, groups, n_groups).value
        sizes = np.bincount(groups, minlength=n_groups)
        if not self._scene.has_common_column:
            gauges = self._stacked_gauges(data, rows, groups, n_groups)
            return Groups(sizes, values, gauges, "Classes", ("0%", "100%"))
        low = np.fmin.reduce(values, initial=0.0)
        high = np.fmax.reduce(values, initial=0.0)
        gauges = self._bar_gauges(values, low, high)
        return Groups(sizes, values, gauges, self.title, (self.format(low), self.format(high)))

    def _stacked_gauges(
        self, data: Dataset, rows: Any, groups: Ints, n_groups: int
    ) -> list[list[Stretch]]:
        """Return for each group a stretch for the share of each class that has a colour."""
        weights = relative(_weights(data, rows), len(rows))
        group_weights = np.bincount(groups, weights, n_groups)
        row_classes = data.outputs[rows, 0]
        gauges: list[list[Stretch]] = [[] for _ in range(n_groups)]
        starts = np.zeros(n_groups)
        for code, colour in scene_colours(self._scene).items():
            class_weights = np.bincount(groups, np.where(row_classes == code, weights, 0), n_groups)
            stops = starts + np.nan_to_num(class_weights / group_weights)
            for gauge, start, stop in zip(gauges, starts.tolist(), stops.tolist(), strict=True):
                gauge.append((colour, start, stop))
            starts = stops
        return gauges

    def _bar_gauges(self, values: Floats, low: float, high: float) -> list[list[Stretch]]:
        """Return for each value a bar that starts at zero, on an axis from `low` to `high`."""
        node_value = self._training_value(self._node)
        axis_length = (high - low) or 1.0
        zero_place = float(np.nan_to_num((0.0 - low) / axis_length))
        places = np.nan_to_num((values - low) / axis_length).tolist()
        gauges: list[list[Stretch]] = []
        for value, place in zip(values, places, strict=True):
            if np.isnan(value):
                gauges.append([])
            else:
                colour = ABOVE if value > node_value else BELOW
                gauges.append([(colour, zero_place, place)])
        return gauges

    def format(self, value: float) -> str:
        """Return a value, such as a rate or a mean, as short text."""
        return self._leaves.format(value)

    def gain_of(self, cost_decrease: float, tree: Tree, node: int) -> float:
        """Convert a decrease in `Tree.cost` at a node to the units of `Cuts.gains`.

        That is a share of the node's impurity, unless an impurity may be negative.
        """
        if self._leaves.has_signed_impurity:
            return float(cost_decrease * tree.weight[0] / tree.weight[node])
        return float(max(cost_decrease, 0.0) / (tree.cost[node] or 1.0))

    def format_gain(self, gain: float) -> str:
        """Return a gain, in the units of `gain_of`, as short text."""
        if self._leaves.has_signed_impurity:
            return words.number(gain, 2)
        return words.percent(gain)
