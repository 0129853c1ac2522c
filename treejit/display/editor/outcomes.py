"""What the editor says of some rows' targets, and of a whole tree's fit to them."""

from typing import Any, NamedTuple

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data import Dataset, relative
from treejit.display.canvas import ABOVE, BELOW
from treejit.display.gauges import class_colours
from treejit.display.scene import Scene
from treejit.explain import intervals
from treejit.methods.scoring import score_of
from treejit.model import Model, Tree, words
from treejit.model.custom_criterion import CustomCriterion, row_statistics

#: A colour, and where it starts and stops along a gauge.
Stretch = tuple[str, float, float]
#: The one score of which less is better.
MEAN_COST = "Mean cost"


class Routed(NamedTuple):
    """Some rows, and each one's leaf in a model's tree."""

    model: Model
    data: Dataset
    leaves: Ints

    def at(self, node: int) -> Ints:
        """The rows that reach a node and have weight."""
        is_there = self.model.tree.are_below(self.leaves, node)
        weights = self.data.own_weights
        return np.flatnonzero(is_there if weights is None else is_there & (weights > 0.0))

    def scores(self, functions: CustomCriterion | None) -> dict[str, float]:
        """`score`, and for classes the R² of the probabilities, which shows overfitting sooner."""
        model = self.model
        data = self.data
        output = self.model.output
        reached, places = np.unique(self.leaves, return_inverse=True)
        codes = model.predicted_at(reached).take(places, 0)
        if functions:
            return {"Score": score_of(model, functions, codes, data) if functions.loss else np.nan}
        score = score_of(model, None, codes, data)
        if not data.n_classes:
            return {"R²": score}
        if output.has_costs:
            return {MEAN_COST: -score, "Brier skill": self._skill()}
        return {"Accuracy": score, "Brier skill": self._skill()}

    def _skill(self) -> float:
        weights = None if self.data.weights is None else self.data.relative_weights
        loss = base = 0.0
        for output, labels in enumerate(self.data.outputs.T):
            shares = np.pad(self.model.tree.value[:, output], ((0, 0), (1, 0)))  # for new classes
            cells = self.leaves * shares.shape[1] + labels.astype(np.intp) + 1
            counts = np.bincount(cells, weights, shares.size).reshape(shares.shape)
            loss += (counts * (1.0 - 2.0 * shares + (shares**2).sum(axis=1)[:, None])).sum()
            base += counts.sum() - (counts.sum(axis=0) ** 2).sum() / counts.sum()
        return 1.0 - loss / base if base > 0.0 else np.nan


def _weights(data: Dataset, rows: Ints) -> Floats:
    return np.ones(len(rows)) if data.own_weights is None else data.own_weights[rows]


class Outcome:
    """The rate of the class that is shown at a node, or the mean; of the first output.

    Given a user's `functions`, it is their value.
    """

    def __init__(self, scene: Scene, node: int, functions: CustomCriterion | None) -> None:
        self._scene = scene
        self._node = node
        self._functions = functions
        model = scene.model
        self._class = int(model.shown_classes([node])[0])
        target = model.target
        if target.n_classes:
            self.title = words.event(target, self._class)
        elif functions:
            self.title = functions.predicts.capitalize()
        else:
            self.title = "Rate" if target.is_rate else "Mean"

    def _estimates(self, data: Dataset, rows: Any, groups: Ints, n_groups: int) -> list[Floats]:
        """By group: the amount, and the ends of its interval."""
        model = self._scene.model
        functions = self._functions
        if functions:
            outcomes = row_statistics(functions, data.targets, data.own_weights)[rows]
        else:
            outcomes = data.outputs[:, 0].take(rows)
            outcomes = (outcomes == self._class).astype(np.float64) if data.n_classes else outcomes
        weights = _weights(data, rows)
        found = intervals.estimates(model, groups, n_groups, outcomes, weights, functions)
        return [next(iter(found.values())), found["low"], found["high"]]

    def summary(self, rows: Routed, node: int, is_held_out: bool) -> dict[str, str]:
        """The rows at a node in words: their number, and their rate or mean."""
        scene = self._scene
        tree = self._scene.model.tree
        if not is_held_out and (scene.model.statistic == "mean" or self._functions):
            amount = self.text(scene.values_at([node])[0, self._class])
            return {"rows": f"{tree.n_rows[node]:,}", "amount": amount, "interval": ""}
        if not len(own := rows.at(node)):
            return {"rows": "0", "amount": "–", "interval": ""}
        found = [x[0] for x in self._estimates(rows.data, own, np.zeros(len(own), np.intp), 1)]
        amount, *ends = map(self.text, found)
        interval = " to ".join(ends) * bool(is_held_out and np.isfinite(found).all())
        return {"rows": f"{len(own):,}", "amount": amount, "interval": interval}

    @np.errstate(invalid="ignore")  # a group without rows is NaN
    def by_group(self, data: Dataset, rows: Any, groups: Ints, n_groups: int) -> "Groups":
        """The same for groups of rows, with a gauge for each."""
        amounts = self._estimates(data, rows, groups, n_groups)[0]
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
        if self._scene.model.is_custom:
            return float(cost * tree.weight[0] / tree.weight[node])
        return float(max(cost, 0.0) / (tree.cost[node] or 1.0))

    def gain_text(self, gain: float) -> str:
        """A gain in those units."""
        return words.number(gain, 2) if self._scene.model.is_custom else words.percent(gain)


class Groups(NamedTuple):
    """Of each of some groups of rows."""

    sizes: Ints
    amounts: Floats
    gauges: list[list[Stretch]]
    title: str  # of the gauges
    ends: tuple[str, str]  # and what their ends stand for
