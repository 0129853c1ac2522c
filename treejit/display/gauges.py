"""Drawing a node's prediction along an axis that all nodes share, across or upright."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from treejit._jit import Floats
from treejit.display.canvas import ABOVE, BELOW, CLASS_COLOURS, Track
from treejit.display.scene import Scene
from treejit.model import words


def class_colours(shares: Floats) -> dict[int, str]:
    """Colours for the commonest classes, which are the same in every picture of a model."""
    commonest = np.sort(np.argsort(-shares, kind="stable")[: len(CLASS_COLOURS)])
    return dict(zip(commonest.tolist(), CLASS_COLOURS, strict=False))


class Gauge:
    """The rate of one class, as a bar against the overall rate."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.tree = scene.model.tree
        self.target = scene.model.target
        self.overall = float(self._amounts([0])[0])
        self.low, self.high = self._limits()

    def _amounts(self, nodes: Any) -> Floats:
        """The rate or mean that is drawn at each of some nodes."""
        scene = self.scene
        amounts = self.tree.value_of(np.array(nodes, np.int64), scene.event or 0, scene.is_observed)
        return np.nan_to_num(amounts)

    def _limits(self) -> tuple[float, float]:
        highest = max(self._amounts([0, *self.scene.nodes]).max(), 1e-6)
        step = 10.0 ** math.floor(math.log10(highest))
        return 0.0, min(math.ceil(highest / step) * step, 1.0)

    def place(self, value: float) -> float:
        """How far along the axis a value lies."""
        return (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2 or 1.0)

    @property
    def marks(self) -> list[tuple[float, str]]:
        """The places and labels of the axis' ends."""
        return [(0.0, self.scene.amount(self.low)), (1.0, self.scene.amount(self.high))]

    @property
    def reference(self) -> float | None:
        """The place of the overall rate or mean."""
        return self.place(self.overall)

    @property
    def legend(self) -> list[tuple[str, str]]:
        """Colours, or "" for none, and what they mean."""
        return [self._title(self.scene.model.leaves.legend), *self._sides()]

    def _title(self, subject: str) -> tuple[str, str]:
        text = f"{self.scene.basis} {subject}:".lstrip()
        return "", text[0].upper() + text[1:]

    def _sides(self) -> list[tuple[str, str]]:
        overall = self.scene.amount(self.overall)
        return [(BELOW, "below"), (ABOVE, f"above the overall {overall} (dashed)")]

    def draw(self, node: int, track: Track) -> None:
        """Draw a node's prediction."""
        (rate,) = self._amounts([node])
        track.fill(0.0, 1.0, "faint")
        track.fill(0.0, self.place(rate), ABOVE if rate > self.overall else BELOW)


class MeanGauge(Gauge):
    """A mean or median, and its spread to each side; or a rate and its interval."""

    def _ends(self, nodes: Any) -> tuple[Any, Any]:
        return self.scene.model.leaves.whiskers(nodes, self._amounts(nodes))

    def _limits(self) -> tuple[float, float]:
        lows, highs = self._ends(self.scene.ends)
        return min(*lows, self.overall), max(*highs, self.overall)

    def draw(self, node: int, track: Track) -> None:
        (mean,) = self._amounts([node])
        (low,), (high,) = self._ends([node])
        colour = ABOVE if mean > self.overall else BELOW
        size = min(track.thickness, 10)
        track.fill(0.0, 1.0, "faint", 1)
        track.fill(self.place(low), self.place(high), colour, size / 4)
        track.fill(self.place(mean), self.place(mean), colour, size, pad=size / 2)


class ClassGauge(Gauge):
    """Stacked shares of any number of classes."""

    reference = None

    def _limits(self) -> tuple[float, float]:
        return 0.0, 1.0

    @cached_property
    def _colours(self) -> dict[int, str]:
        return class_colours(self.tree.value_at([0])[0, 0])

    @property
    def legend(self) -> list[tuple[str, str]]:
        colours = self._colours.items()
        named = [(colour, words.label(self.target.labels[k])) for k, colour in colours]
        others = [("muted", "another class, predicted"), ("line", "the rest")]
        title = [self._title(self.scene.model.leaves.legend)] * bool(self.scene.basis)
        return title + named + others * (len(named) < self.target.n_classes)

    def draw(self, node: int, track: Track) -> None:
        shares = np.nan_to_num(self.scene.values_at([node])[0])
        done = 0.0
        colours = dict(self._colours)
        colours.setdefault(self.scene.predicted(node), "muted")
        for k, colour in colours.items():
            if shares[k]:
                track.fill(done, done := done + shares[k], colour)
        if done < 0.999:
            track.fill(done, 1.0, "line")


_GAUGES = {"bar": Gauge, "interval": MeanGauge, "stack": ClassGauge}


def gauge_for(scene: Scene) -> Gauge:
    """The gauge that a scene's leaves ask for."""
    return _GAUGES[scene.model.leaves.gauge](scene)
