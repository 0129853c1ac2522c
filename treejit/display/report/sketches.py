"""The report's charts, which are small enough for a phone and need no matplotlib."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from treejit._jit import Floats
from treejit.display import markup
from treejit.display.canvas import BELOW, Canvas
from treejit.display.curves import CurveFrame
from treejit.display.typography import shorten, width_of
from treejit.explain.risk_bands import RiskBands

_WIDTH = 340
_RIGHT = _WIDTH - 12


class ChartAxis(NamedTuple):
    """An axis, which maps the values from `low` to `high` on the pixels from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float

    def at(self, values: Any) -> Any:
        """Return the pixel of a value, or of each of some."""
        half_range = self.high / 2 - self.low / 2  # the difference of halves cannot overflow
        length = self.stop - self.start
        return self.start + length * (values / 2 - self.low / 2) / (half_range or 1.0)


def line_chart(
    title: str,
    xs: Floats,
    ys: Floats,
    ticks: dict[float, str],
    format_y: Callable[[float], str],
    marked: int | None = None,
) -> str:
    """Return the markup of a line through some points in order, of which one may be `marked`."""
    top = 34
    base = 134
    low_label = format_y(float(ys.min()))
    high_label = format_y(float(ys.max()))
    left = max(width_of(low_label), width_of(high_label)) + 14
    x_scale = ChartAxis(xs.min(), xs.max(), left, _RIGHT)
    y_scale = ChartAxis(ys.min(), ys.max(), base, top)

    canvas = Canvas()
    canvas.text(6, 14, (shorten(title, _WIDTH - 12, bold=True), "ink b"))
    for y, label in ((base, low_label), (top, high_label)):
        canvas.text(left - 6, y, (label, "muted"), anchor="end")
        canvas.stroke(f"M{left:.0f} {y}H{_RIGHT}", dashed=True)
    draw_ticks(canvas, ticks, x_scale, base, _WIDTH)

    points = list(zip(x_scale.at(xs), y_scale.at(ys), strict=True))
    canvas.stroke("M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points), "mark", 2)
    if marked is not None:
        marked_x, marked_y = points[marked]
        canvas.box(marked_x - 5, marked_y - 5, 10, 10, "path", radius=5)
    description = f"{title}: from {format_y(float(ys[0]))} to {format_y(float(ys[-1]))}"
    return markup.image(canvas.svg(base + 30, _WIDTH), _WIDTH, description)


def draw_ticks(
    canvas: Canvas, ticks: dict[float, str], scale: ChartAxis, base: int, width: float
) -> None:
    """Draw the ticks under a chart, leaving out any whose label would touch the one before."""
    free_from = 0.0  # where the labels so far end
    for value, label in sorted(ticks.items()):
        x = scale.at(value)
        half_width = width_of(label) / 2
        middle = min(max(x, half_width), width - half_width)  # within the chart
        if middle - half_width >= free_from:
            canvas.stroke(f"M{x:.1f} {base}v6")
            canvas.text(middle, base + 16, (label, "muted"), anchor="middle")
            free_from = middle + half_width + 4


def _round_ends(values: Floats) -> Floats:
    """Return two round numbers, just below and just above some values."""
    low = values.min()
    high = values.max()
    magnitude = (high / 2 - low / 2) or abs(high) or 1.0
    step = 10.0 ** np.floor(np.log10(magnitude))
    ends = np.array([np.floor(low / step), np.ceil(high / step)]) * step
    return ends + 0.0  # adding zero turns -0.0 into 0.0


def calibration_chart(
    predicted: Floats,
    observed: Floats,
    lows: Floats,
    highs: Floats,
    format_value: Callable[[float], str],
) -> str:
    """Return the markup of a dot and an interval for each band of rows, on equal axes."""
    top = 28
    base = 228
    values = np.concatenate([predicted, observed, lows, highs])
    lowest, highest = _round_ends(values[np.isfinite(values)])
    marks = [lowest, lowest / 2 + highest / 2, highest]
    labels = [format_value(float(mark)) for mark in marks]
    left = max(map(width_of, labels)) + 14
    x_scale = ChartAxis(lowest, highest, left, _RIGHT)
    y_scale = ChartAxis(lowest, highest, base, top)

    canvas = Canvas()
    canvas.text(6, 12, ("Observed", "ink b"))
    canvas.text(_RIGHT, base + 34, ("Predicted", "ink b"), anchor="end")
    for mark, label, anchor in zip(marks, labels, ("start", "middle", "end"), strict=True):
        x = x_scale.at(mark)
        y = y_scale.at(mark)
        canvas.stroke(f"M{left:.0f} {y:.1f}H{_RIGHT}M{x:.1f} {top}V{base}", "faint")
        canvas.text(left - 6, y, (label, "muted"), anchor="end")
        canvas.text(x, base + 16, (label, "muted"), anchor=anchor)
    canvas.stroke(f"M{left:.0f} {base}L{_RIGHT} {top}", "muted", dashed=True)  # the diagonal

    for band in range(len(predicted)):
        x = x_scale.at(predicted[band])
        low_y = y_scale.at(lows[band])
        high_y = y_scale.at(highs[band])
        if np.isfinite(low_y) and np.isfinite(high_y):
            canvas.stroke(f"M{x:.1f} {low_y:.1f}V{high_y:.1f}", "mark", 1.5)
        canvas.box(x - 4, y_scale.at(observed[band]) - 4, 8, 8, "mark", radius=4)
    description = "Calibration plot: observed against predicted. The table has its figures."
    return markup.image(canvas.svg(base + 46, _WIDTH), _WIDTH, description)


def curves_chart(bands: RiskBands, names: list[str], last_label: str) -> str:
    """Return the markup of a panel for each band, with its observed and its predicted curve."""
    canvas = Canvas()
    left = width_of("100%") + 12
    n_columns = min(len(names), 2)
    column_width = (_WIDTH - left) / n_columns
    canvas.text(6, 12, ("Share without the event, by time", "ink b"))
    for band, name in enumerate(names):
        line, column = divmod(band, n_columns)
        start = left + column * column_width
        top = 46 + 150 * line
        frame = CurveFrame(canvas, start, start + column_width - 12, base=top + 100, top=top)
        frame.fill()
        frame.band(bands.low[band], bands.high[band], BELOW)
        frame.line(bands.observed[band], BELOW)
        frame.line(bands.predicted[band], "ink", dashed=True)
        frame.label_times(last_label)
        canvas.text(start, top - 10, (name, "ink"))
        if column == 0:
            for share in 0.0, 0.5, 1.0:
                label = f"{share:.0%}", "muted"
                canvas.text(left - 6, frame.height_of(share), label, anchor="end")
    description = "Survival curves by band of risk: observed and predicted. The table has figures."
    return markup.image(canvas.svg(frame.base + 24, _WIDTH), _WIDTH, description)
