"""Gauges, which draw each node's value along an axis that all the nodes share.

A *place* is a share of the way along that axis, from 0 to 1.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from treejit._jit import Floats
from treejit.display.canvas import ABOVE, BELOW, CLASS_COLOURS, Track
from treejit.display.curves import CurveFrame, drawn_times
from treejit.display.scene import Scene
from treejit.model import words


def class_colours(shares: Floats) -> dict[int, str]:
    """Return colours for the commonest classes, by code, given each class's share."""
    commonest = np.argsort(-shares, kind="stable")[: len(CLASS_COLOURS)]
    return dict(zip(sorted(commonest.tolist()), CLASS_COLOURS, strict=False))


def scene_colours(scene: Scene) -> dict[int, str]:
    """Return the classes' colours by the tree's root, so that all its pictures agree."""
    return class_colours(scene.model.tree.value_at([0])[0, 0])


class Gauge(ABC):
    """A way to draw the values of a scene's nodes, with its axis and its legend."""

    #: The share of a diagram's column that an upright track takes, and its most pixels.
    upright_share = 0.5
    upright_thickness = 44
    #: The pixels that an end's track is high in an outline.
    level_thickness = 12

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        #: The value at the tree's root.
        self.overall = float(self._values([0])[0])
        self.low, self.high = self._limits()

    @abstractmethod
    def _limits(self) -> tuple[float, float]:
        """Return the values at the two ends of the axis."""

    @abstractmethod
    def draw(self, node: int, track: Track) -> None:
        """Draw a node's value."""

    def _values(self, nodes: Any) -> Floats:
        return np.nan_to_num(self.scene.common_values_at(nodes))

    def _colour_of(self, value: float) -> str:
        return ABOVE if value > self.overall else BELOW

    def place(self, value: float) -> float:
        """Return how far along the axis a value lies."""
        half_range = self.high / 2 - self.low / 2  # the difference of halves cannot overflow
        return (value / 2 - self.low / 2) / (half_range or 1.0)

    @property
    def marks(self) -> list[tuple[float, str]]:
        """The places and labels of the axis' ends."""
        return [(0.0, self.scene.format(self.low)), (1.0, self.scene.format(self.high))]

    @property
    def upright_marks(self) -> list[tuple[float, str]]:
        """The places and labels beside upright tracks."""
        return self.marks

    @property
    def reference(self) -> float | None:
        """The place of the dashed line at the overall value, if there is such a line."""
        return self.place(self.overall)

    @property
    def legend(self) -> list[tuple[str, str]]:
        """The legend's entries: a colour, or "" for none, and what that means."""
        overall = self.scene.format(self.overall)
        return [
            ("", self._legend_title),
            (BELOW, "below"),
            (ABOVE, f"above the overall {overall} (dashed)"),
        ]

    @property
    def _legend_title(self) -> str:
        text = f"{self.scene.value_qualifier} {self.scene.model.leaves.legend}:".lstrip()
        return text[0].upper() + text[1:]


class BarGauge(Gauge):
    """A bar for the share of one class."""

    def _limits(self) -> tuple[float, float]:
        """Return 0, and the highest share rounded up to one significant digit."""
        highest = max(self._values([0, *self.scene.nodes]).max(), 1e-6)
        step = 10.0 ** math.floor(math.log10(highest))
        return 0.0, min(math.ceil(highest / step) * step, 1.0)

    def draw(self, node: int, track: Track) -> None:
        (share,) = self._values([node])
        track.fill(0.0, 1.0, "faint")
        track.fill(0.0, self.place(share), self._colour_of(share))


class IntervalGauge(Gauge):
    """A dot for a number, with whiskers for its spread or its interval."""

    def _whiskers(self, nodes: Any) -> tuple[Floats, Floats]:
        return self.scene.model.leaves.whiskers(nodes, self._values(nodes))

    def _limits(self) -> tuple[float, float]:
        lows, highs = self._whiskers(self.scene.ends)
        return min(*lows, self.overall), max(*highs, self.overall)

    def draw(self, node: int, track: Track) -> None:
        (value,) = self._values([node])
        lows, highs = self._whiskers([node])
        colour = self._colour_of(value)
        dot_size = min(track.thickness, 10)
        dot_place = self.place(value)
        track.fill(0.0, 1.0, "faint", thickness=1)
        track.fill(self.place(lows[0]), self.place(highs[0]), colour, thickness=dot_size / 4)
        track.fill(dot_place, dot_place, colour, thickness=dot_size, pad=dot_size / 2)


class StackGauge(Gauge):
    """Stacked bars for the shares of any number of classes."""

    reference = None

    def _limits(self) -> tuple[float, float]:
        return 0.0, 1.0

    @cached_property
    def _colours(self) -> dict[int, str]:
        return scene_colours(self.scene)

    @property
    def legend(self) -> list[tuple[str, str]]:
        target = self.scene.model.target
        entries = []
        if self.scene.value_qualifier:
            entries.append(("", self._legend_title))
        for code, colour in self._colours.items():
            entries.append((colour, words.label(target.labels[code])))
        if len(self._colours) < target.n_classes:
            entries.append(("muted", "another class, predicted"))
            entries.append(("line", "the rest"))
        return entries

    def draw(self, node: int, track: Track) -> None:
        shares = np.nan_to_num(self.scene.values_at([node])[0])
        colours = dict(self._colours)
        predicted_class = self.scene.shown_column(node)
        colours.setdefault(predicted_class, "muted")
        filled = 0.0
        for code, colour in colours.items():
            if shares[code]:
                track.fill(filled, filled + shares[code], colour)
                filled += shares[code]
        if filled < 0.999:  # the classes without a colour
            track.fill(filled, 1.0, "line")


class CurveGauge(Gauge):
    """A survival curve with its 95% band. Time runs from left to right, on any track."""

    reference = None
    upright_share = 0.88
    upright_thickness = 130
    level_thickness = 30
    #: The lowest share of an upright track, which holds the labels of the times.
    _LABEL_ROOM = 0.16

    def _limits(self) -> tuple[float, float]:
        return 0.0, self.scene.model.survival.last_time

    @cached_property
    def _overall_curve(self) -> Floats:
        return self.scene.model.survival.curves_at([0], drawn_times(self.high)).survival[0]

    @property
    def marks(self) -> list[tuple[float, str]]:
        return [(0.0, "0"), (1.0, self.scene.model.survival.time_text(self.high))]

    @property
    def upright_marks(self) -> list[tuple[float, str]]:
        return [(self._LABEL_ROOM, "0%"), ((1.0 + self._LABEL_ROOM) / 2, "50%"), (1.0, "100%")]

    @property
    def legend(self) -> list[tuple[str, str]]:
        return [
            ("", "Share without the event, by time, with its 95% band:"),
            (BELOW, "low risk"),
            (ABOVE, "high risk"),
            ("", "Dashed: all rows."),
            ("", "2× means twice as many events as is usual."),
        ]

    def draw(self, node: int, track: Track) -> None:
        if not self.scene.is_end(node):
            return
        leaves = self.scene.model.survival
        curves = leaves.curves_at([node], drawn_times(self.high))
        (lows,), (highs,) = curves.band(leaves.row_weights[[node]])
        colour = self._colour_of(self._values([node])[0])
        frame = self._frame_in(track)
        frame.fill()
        frame.band(lows, highs, colour)
        frame.line(self._overall_curve, "muted", width=1, dashed=True)
        frame.line(curves.survival[0], colour)
        if track.is_upright:
            frame.label_times(leaves.time_text(self.high))

    def _frame_in(self, track: Track) -> CurveFrame:
        near = track.middle - track.thickness / 2
        far = track.middle + track.thickness / 2
        if track.is_upright:
            return CurveFrame(track.canvas, near, far, track.at(self._LABEL_ROOM), track.stop)
        return CurveFrame(track.canvas, track.start, track.stop, far, near)


_GAUGES: dict[str, type[Gauge]] = {
    "bar": BarGauge,
    "interval": IntervalGauge,
    "stack": StackGauge,
    "curve": CurveGauge,
}


def gauge_for(scene: Scene) -> Gauge:
    """Return the gauge that a scene's leaves ask for."""
    return _GAUGES[scene.model.leaves.gauge](scene)
