"""A line chart that is small enough for a phone, and needs no matplotlib."""

from collections.abc import Callable

import numpy as np

from treejit._jit import Floats
from treejit.display import markup
from treejit.display.canvas import Canvas
from treejit.display.typography import shorten, width_of

_WIDTH, _TOP, _BASE = 340, 34, 134


def _scaled(values: Floats, ends: Floats, start: float, stop: float) -> Floats:
    low, high = ends.min() / 2, ends.max() / 2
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
    canvas, ends = Canvas(), [write(float(y)) for y in (ys.min(), ys.max())]
    left, right = max(map(width_of, ends)) + 14, _WIDTH - 12
    canvas.text(6, 14, (shorten(title, _WIDTH - 12, True), "ink b"))
    for y, end in zip((_BASE, _TOP), ends, strict=True):
        canvas.text(left - 6, y, (end, "muted"), anchor="end")
        canvas.stroke(f"M{left:.0f} {y}H{right}", dashed=True)
    free = 0.0  # where the labels so far end
    for value, label in sorted(ticks.items()):
        x, half = float(_scaled(np.array(value), xs, left, right)), width_of(label) / 2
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
