"""What the editor says of some rows' targets, and of a whole tree's fit to them."""

from typing import Any, NamedTuple

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data import Dataset, relative
from treejit.display.canvas import ABOVE, BELOW
from treejit.display.gauges import class_colours
from treejit.display.scene import Scene
from treejit.explain import intervals
from treejit.methods.editing.node_rows import reaches
from treejit.model import Model, words

#: A colour, and where it starts and stops along a gauge.
Stretch = tuple[str, float, float]


class Routed(NamedTuple):
    """Some rows, and each one's leaf in a model's tree."""

    model: Model
    data: Dataset
    leaves: Ints

    def at(self, node: int) -> Ints:
        """The rows that reach a node and have weight."""
        is_there, weights = reaches(self.model.tree, self.leaves, node), self.data.own_weights
        return np.flatnonzero(is_there if weights is None else is_there & (weights > 0.0))

    def scores(self) -> dict[str, float]:
        """`score`, and for classes the R² of the probabilities, which shows overfitting sooner."""
        model, data, output = self.model, self.data, self.model.output
        codes = output.codes(output.votes(model.tree)).take(self.leaves, 0)
        score = output.score(codes, data.targets, data.own_weights)
        return (
            {"Accuracy": score, "Brier skill": self._skill()} if data.n_classes else {"R²": score}
        )

    def _skill(self) -> float:
        weights = None if self.data.weights is None else self.data.relative_weights
        loss = base = 0.0
        for shares, labels in zip(
            self.model.tree.value.swapaxes(0, 1), self.data.outputs.T, strict=True
        ):
            shares = np.pad(shares, ((0, 0), (1, 0)))  # for classes that the tree lacks
            cells = self.leaves * shares.shape[1] + labels.astype(np.intp) + 1
            counts = np.bincount(cells, weights, shares.size).reshape(shares.shape)
            loss += (counts * (1.0 - 2.0 * shares + (shares**2).sum(axis=1)[:, None])).sum()
            base += counts.sum() - (counts.sum(axis=0) ** 2).sum() / counts.sum()
        return 1.0 - loss / base if base > 0.0 else np.nan


class Outcome:
    """The rate of the class that is shown at a node, or the mean; of the first output."""

    def __init__(self, scene: Scene, node: int) -> None:
        self._scene, model = scene, scene.model
        self._class = int(model.output.shown_class(model.tree.value[node, 0]))
        target = model.target
        if target.n_classes:
            self.title = f"Share {words.label(target.labels[self._class])}"
        else:
            self.title = "Rate" if target.is_rate else "Mean"

    def _of(self, data: Dataset, rows: Any) -> tuple[Floats, Floats]:
        values, weights = data.outputs[:, 0].take(rows), data.own_weights
        weights = relative(None if weights is None else weights[rows], len(rows))
        return (values == self._class).astype(np.float64) if data.n_classes else values, weights

    def summary(self, rows: Routed, node: int, is_held_out: bool) -> dict[str, str]:
        """The rows at a node in words: their number, and their rate or mean."""
        scene, tree = self._scene, self._scene.model.tree
        if not is_held_out and scene.model.statistic == "mean":
            amount = self.text(scene.values[node, self._class])
            return {"rows": f"{tree.n_rows[node]:,}", "amount": amount, "interval": ""}
        if not len(own := rows.at(node)):
            return {"rows": "0", "amount": "–", "interval": ""}
        values, weights = self._of(rows.data, own)
        amount, interval = self._scene.amount(float(np.average(values, weights=weights))), ""
        if is_held_out and len(own) > 1:
            estimate = intervals.rates if rows.data.n_classes else intervals.means
            found = estimate(np.zeros(len(own), np.intp), 1, values, weights)
            interval = " to ".join(self._scene.amount(found[end][0]) for end in ("low", "high"))
        return {"rows": f"{len(own):,}", "amount": amount, "interval": interval}

    @np.errstate(invalid="ignore")  # a group without rows is NaN
    def by_group(self, data: Dataset, rows: Any, groups: Ints, n_groups: int) -> "Groups":
        """The same for groups of rows, with a gauge for each."""
        values, weights = self._of(data, rows)
        masses = np.bincount(groups, weights, n_groups)
        amounts = np.bincount(groups, weights * values, n_groups) / masses
        overall, sizes = np.average(values, weights=weights), np.bincount(groups, None, n_groups)
        if self._scene.event is None:
            labels, colours = (
                data.outputs[rows, 0],
                class_colours(self._scene.model.tree.value[0, 0]),
            )
            shares = [
                np.bincount(groups, weights * (labels == k), n_groups) / masses for k in colours
            ]
            ends = np.nan_to_num([np.zeros(n_groups), *shares]).cumsum(axis=0).T.tolist()
            gauges = [list(zip(colours.values(), x, x[1:], strict=False)) for x in ends]
            return Groups(sizes, amounts, gauges, "Classes", ("0%", "100%"))
        low, high = min(np.nanmin(amounts), 0.0), max(np.nanmax(amounts), 0.0)
        places = np.nan_to_num((np.append(amounts, 0.0) - low) / (high - low or 1.0)).tolist()
        gauges = [
            [(ABOVE if amount > overall else BELOW, places[-1], place)] * bool(size)
            for amount, place, size in zip(amounts, places, sizes, strict=False)
        ]
        return Groups(sizes, amounts, gauges, self.title, (self.text(low), self.text(high)))

    def text(self, amount: float) -> str:
        """A rate or a mean."""
        return self._scene.amount(amount)


class Groups(NamedTuple):
    """Of each of some groups of rows."""

    sizes: Ints
    amounts: Floats
    gauges: list[list[Stretch]]
    title: str  # of the gauges
    ends: tuple[str, str]  # and what their ends stand for
