"""What the editor says of some rows' targets, and of a whole tree's fit to them."""

from typing import Any, NamedTuple

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data import Dataset, relative
from treejit.display.canvas import ABOVE, BELOW
from treejit.display.gauges import class_colours
from treejit.display.scene import Scene
from treejit.explain.held_out import RoutedRows
from treejit.model import Tree, words
from treejit.model.leaves import Estimate

#: A colour, and where it starts and stops along a gauge.
Stretch = tuple[str, float, float]


def _weights(data: Dataset, rows: Ints) -> Floats:
    return np.ones(len(rows)) if data.own_weights is None else data.own_weights[rows]


class Outcome:
    """What rows give for the value that a node shows, in the first output."""

    def __init__(self, scene: Scene, node: int) -> None:
        self._scene = scene
        self._node = node
        self._leaves = scene.model.leaves
        self._class = int(self._leaves.shown_at([node])[0])
        self.title = self._leaves.estimate_title(self._class)

    def _estimate(self, data: Dataset, rows: Any, groups: Ints, n_groups: int) -> Estimate:
        """The value of each group of some rows, and its interval."""
        y = self._scene.model.y_of_output(data, 0)
        outcomes = self._leaves.outcomes(y, data.own_weights, self._class)[rows]
        return self._leaves.estimate(groups, n_groups, outcomes, _weights(data, rows))

    def summary(self, routed: RoutedRows, node: int, is_held_out: bool) -> dict[str, str]:
        """The rows at a node in words: their number, and their value."""
        leaves = self._leaves
        if not is_held_out and leaves.estimate_name == leaves.value_name:  # so the tree has it
            amount = self.text(self._scene.values_at([node])[0, self._class])
            return {"rows": f"{leaves.tree.n_rows[node]:,}", "amount": amount, "interval": ""}
        rows = routed.rows_at(node)
        if not len(rows):
            return {"rows": "0", "amount": "–", "interval": ""}
        estimate = self._estimate(routed.data, rows, np.zeros(len(rows), np.intp), 1)
        value, low, high = np.ravel(estimate)
        interval = ""
        if is_held_out and np.isfinite(estimate).all():
            interval = f"{self.text(low)} to {self.text(high)}"
        return {"rows": f"{len(rows):,}", "amount": self.text(value), "interval": interval}

    @np.errstate(invalid="ignore")  # a group without rows is NaN
    def by_group(self, data: Dataset, rows: Any, groups: Ints, n_groups: int) -> "Groups":
        """The same for groups of rows, with a gauge for each."""
        amounts = self._estimate(data, rows, groups, n_groups).value
        sizes = np.bincount(groups, None, n_groups)
        if self._scene.event is None:
            weights = relative(_weights(data, rows), len(rows))
            masses = np.bincount(groups, weights, n_groups)
            labels = data.outputs[rows, 0]
            colours = class_colours(self._scene.model.tree.value_at([0])[0, 0])
            shares = [
                np.bincount(groups, weights * (labels == k), n_groups) / masses for k in colours
            ]
            ends = np.nan_to_num([np.zeros(n_groups), *shares]).cumsum(axis=0).T.tolist()
            gauges = [list(zip(colours.values(), x, x[1:], strict=False)) for x in ends]
            return Groups(sizes, amounts, gauges, "Classes", ("0%", "100%"))
        low = np.fmin.reduce(amounts, initial=0.0)
        high = np.fmax.reduce(amounts, initial=0.0)
        overall = self._scene.values_at([self._node])[0, self._class]
        places = np.nan_to_num((np.append(amounts, 0.0) - low) / (high - low or 1.0)).tolist()
        gauges = [
            [] if np.isnan(amount) else [(ABOVE if amount > overall else BELOW, places[-1], place)]
            for amount, place in zip(amounts, places, strict=False)
        ]
        return Groups(sizes, amounts, gauges, self.title, (self.text(low), self.text(high)))

    def text(self, amount: float) -> str:
        """A rate or a mean."""
        return self._scene.amount(amount)

    def gain_of(self, cost: float, tree: Tree, node: int) -> float:
        """A fall in `Tree.cost` at a node, in the units of `Cuts.gains`."""
        if self._leaves.has_signed_impurity:
            return float(cost * tree.weight[0] / tree.weight[node])
        return float(max(cost, 0.0) / (tree.cost[node] or 1.0))

    def gain_text(self, gain: float) -> str:
        """A gain in those units."""
        return words.number(gain, 2) if self._leaves.has_signed_impurity else words.percent(gain)


class Groups(NamedTuple):
    """Of each of some groups of rows."""

    sizes: Ints
    amounts: Floats
    gauges: list[list[Stretch]]
    title: str  # of the gauges
    ends: tuple[str, str]  # and what their ends stand for
