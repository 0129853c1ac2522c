"""A grid search in a notebook: each setting's score against its size, and then the best model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit._jit import Floats
from treejit.data.messages import count, quote
from treejit.display import markup
from treejit.display.canvas import ABOVE, BELOW, MARGIN, WIDTH, Canvas
from treejit.display.report.sketches import ChartAxis, draw_ticks
from treejit.display.typography import shorten, width_of, wrap
from treejit.model import words

_PLOT_HEIGHT = 180
_LINE_HEIGHT = 17
_PADDING = 14  # between the outermost dots and the ends of the axis of sizes


@dataclass(frozen=True)
class SearchSummary:
    """What a fitted search shows of itself."""

    score_name: str
    settings: Sequence[Mapping[str, Any]]
    n_leaves: Floats  # by setting, on average over the folds
    scores: Floats  # likewise
    n_folds: int
    chosen: int | None  # the index of the chosen setting
    best_model: Any  # what the refitted model shows of itself, or None

    @property
    def _title(self) -> str:
        n_settings = count(len(self.settings), "setting")
        return f"Held-out {self.score_name} of {n_settings}, over {count(self.n_folds, 'fold')}"

    @property
    def _choice(self) -> str:
        """A sentence on the chosen setting."""
        if self.chosen is None:
            return "No setting was chosen. Name one of the scorers in refit."
        pairs = [f"{name}={quote(value)}" for name, value in self.settings[self.chosen].items()]
        score = words.number(self.scores[self.chosen], 4)
        size = count(round(self.n_leaves[self.chosen]), "leaf", "leaves")
        return f"Chosen: {', '.join(pairs) or 'the defaults'}, with {score} at about {size}."

    def to_svg(self) -> str:
        """Return the chart as an SVG document."""
        canvas = Canvas()
        y = MARGIN + 8
        canvas.text(MARGIN, y, (shorten(self._title, WIDTH - 2 * MARGIN, bold=True), "ink b"))
        for line in wrap(self._choice, WIDTH - 2 * MARGIN, most_lines=3):
            y += _LINE_HEIGHT
            canvas.text(MARGIN, y, (line, "ink"))
        if np.isfinite(self.scores).any():
            y = self._draw_dots(canvas, top=y + 30)
        return canvas.svg(y + MARGIN + 8)

    def _draw_dots(self, canvas: Canvas, top: int) -> int:
        """Draw a dot for each setting that has a score, and return where the chart ends."""
        base = top + _PLOT_HEIGHT
        drawn = np.flatnonzero(np.isfinite(self.scores))
        low = self.scores[drawn].min()
        high = self.scores[drawn].max()
        labels = {mark: words.number(mark, 4) for mark in (low, low / 2 + high / 2, high)}
        left = MARGIN + max(map(width_of, labels.values())) + 8
        right = WIDTH - MARGIN
        sizes = np.log10(self.n_leaves)
        x_axis = ChartAxis(sizes.min(), sizes.max(), left + _PADDING, right - _PADDING)
        y_axis = ChartAxis(low, high, base, top)
        for mark, label in labels.items():
            canvas.text(left - 8, y_axis.at(mark), (label, "muted"), anchor="end")
            canvas.stroke(f"M{left:.0f} {y_axis.at(mark):.1f}H{right}", dashed=True)
        ticks = {np.log10(size): f"{size:,}" for size in _round_sizes(self.n_leaves)}
        draw_ticks(canvas, ticks, x_axis, base + 8, WIDTH)
        canvas.text((left + right) / 2, base + 42, ("leaves", "muted"), anchor="middle")

        def draw_dot(setting: int, radius: float, colour: str) -> None:
            x = x_axis.at(sizes[setting]) - radius
            y = y_axis.at(self.scores[setting]) - radius
            canvas.box(x, y, 2 * radius, 2 * radius, colour, radius=radius)

        for setting in drawn.tolist():
            draw_dot(setting, 3, BELOW)
        if self.chosen is not None and self.chosen in drawn:
            draw_dot(self.chosen, 8, "paper")
            draw_dot(self.chosen, 6, ABOVE)
        return base + 42

    def __repr__(self) -> str:
        lines = [self._title, self._choice]
        return "\n".join(lines if self.best_model is None else [*lines, repr(self.best_model)])

    def _repr_html_(self) -> str:
        chart = markup.image(self.to_svg(), WIDTH, f"{self._title}. {self._choice}")
        model = "" if self.best_model is None else self.best_model._repr_html_()
        return f"<div>{chart}{model}</div>"


def _round_sizes(n_leaves: Floats) -> list[int]:
    """Return round numbers within the range of some sizes; or its ends, if those are too few."""
    low = n_leaves.min()
    high = n_leaves.max()
    round_numbers = [digit * 10**power for power in range(10) for digit in (1, 2, 5)]
    within = [size for size in round_numbers if low <= size <= high]
    return within if len(within) > 1 else sorted({math.ceil(low), math.floor(high)})
