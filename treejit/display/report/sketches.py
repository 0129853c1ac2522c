"""Charts that are small enough for a phone, and need no matplotlib."""

from collections.abc import Callable

import numpy as np

from treejit._jit import Floats
from treejit.display import markup
from treejit.display.canvas import Canvas
from treejit.display.typography import shorten, width_of

_WIDTH = 340
_TOP = 34
_BASE = 134


def _scaled(values: Floats, ends: Floats, start: float, stop: float) -> Floats:
    low = ends.min() / 2
    high = ends.max() / 2
    return start + (stop - start) * (values / 2 - low) / (high - low or 1.0)


def line_chart(
    title: str,
    xs: Floats,
    ys: Floats,
    ticks: dict[float, str],
    write: Callable[[float], str],
    marked: int | None = None,
) -> str:
    """The markup of some points in order, of which one may be `marked`."""
    canvas = Canvas()
    ends = [write(float(y)) for y in (ys.min(), ys.max())]
    left = max(map(width_of, ends)) + 14
    right = _WIDTH - 12
    canvas.text(6, 14, (shorten(title, _WIDTH - 12, True), "ink b"))
    for y, end in zip((_BASE, _TOP), ends, strict=True):
        canvas.text(left - 6, y, (end, "muted"), anchor="end")
        canvas.stroke(f"M{left:.0f} {y}H{right}", dashed=True)
    free = 0.0  # where the labels so far end
    for value, label in sorted(ticks.items()):
        x = float(_scaled(np.array(value), xs, left, right))
        half = width_of(label) / 2
        if (middle := min(max(x, half), _WIDTH - half)) - half >= free:
            canvas.stroke(f"M{x:.1f} {_BASE}v6")
            canvas.text(middle, _BASE + 16, (label, "muted"), anchor="middle")
            free = middle + half + 4
    points = np.column_stack([_scaled(xs, xs, left, right), _scaled(ys, ys, _BASE, _TOP)])
    canvas.stroke("M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points), "mark", 2)
    if marked is not None:
        canvas.box(points[marked, 0] - 5, points[marked, 1] - 5, 10, 10, "path", 5)
    description = f"{title}: from {write(float(ys[0]))} to {write(float(ys[-1]))}"
    return markup.image(canvas.svg(_BASE + 30, _WIDTH), _WIDTH, description)


def _round_ends(values: Floats) -> Floats:
    """Round numbers just below and above some values."""
    low = values.min()
    high = values.max()
    step = 10.0 ** np.floor(np.log10(high / 2 - low / 2 or abs(high) or 1.0))
    return np.array([np.floor(low / step), np.ceil(high / step)]) * step + 0.0


def calibration_chart(
    predicted: Floats, observed: Floats, lows: Floats, highs: Floats, write: Callable[[float], str]
) -> str:
    """The markup of a dot and an interval for each band, on equal axes."""
    values = np.concatenate([predicted, observed, lows, highs])
    ends = _round_ends(values[np.isfinite(values)])
    marks = np.array([ends[0], ends[0] / 2 + ends[1] / 2, ends[1]])
    labels = [write(float(mark)) for mark in marks]
    left = max(map(width_of, labels)) + 14
    right = _WIDTH - 12
    top = 28
    base = 228
    canvas = Canvas()
    canvas.text(6, 12, ("Observed", "ink b"))
    canvas.text(right, base + 34, ("Predicted", "ink b"), anchor="end")
    places = _scaled(marks, ends, left, right), _scaled(marks, ends, base, top)
    for x, y, label, anchor in zip(*places, labels, ("start", "middle", "end"), strict=True):
        canvas.stroke(f"M{left:.0f} {y:.1f}H{right}M{x:.1f} {top}V{base}", "faint")
        canvas.text(left - 6, y, (label, "muted"), anchor="end")
        canvas.text(x, base + 16, (label, "muted"), anchor=anchor)
    canvas.stroke(f"M{left:.0f} {base}L{right} {top}", "muted", dashed=True)
    heights = (_scaled(ys, ends, base, top) for ys in (observed, lows, highs))
    for x, y, low, high in zip(_scaled(predicted, ends, left, right), *heights, strict=True):
        if np.isfinite(low + high):
            canvas.stroke(f"M{x:.1f} {low:.1f}V{high:.1f}", "mark", 1.5)
        canvas.box(x - 4, y - 4, 8, 8, "mark", 4)
    description = "Calibration plot: observed against predicted. The table has its figures."
    return markup.image(canvas.svg(base + 46, _WIDTH), _WIDTH, description)
