"""The editor's view of one column at one node: the rows, the target and the gain along it."""

import math
from typing import Any

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data import Feature, Schema
from treejit.data.thresholds import Step, has_scale, levels_of, round_steps
from treejit.display.axes import round_ticks
from treejit.display.canvas import Canvas, Track
from treejit.display.editor.outcomes import Groups, Outcome
from treejit.display.typography import shorten, width_of
from treejit.methods.editing.arguments import threshold_argument
from treejit.methods.editing.node_rows import NodeRows
from treejit.methods.editing.parts import TIMELINE
from treejit.model import words

_MOST_THRESHOLDS = 240
_MOST_BARS = 40
_FEW_ROWS = 5  # a bar of fewer rows has its value drawn thin
_TAIL = 0.005  # of the rows at each end, which share the outermost bar
_MANY_LEVELS_NOTE = (
    "This column has many levels for its rows. Levels that are ticked because of their own rows "
    "will do worse on new rows."
)
_SCORED_NOTE = " Best judges them out of sample."

# The chart has three lanes, one above the other: rows, target and gain. Lengths are in pixels.
_WIDTH = 440
_LEFT = 8
_RIGHT = 432
_LANE_HEIGHT = 34
_LANE_TITLE_HEIGHT = 18
_LANE_GAP = 3


def column_view(
    at_node: NodeRows, schema: Schema, position: int, outcome: Outcome, in_view: list[float]
) -> tuple[dict[str, Any], Floats]:
    """Return what the page shows of a feature, and the *grid* of thresholds that can be dragged to.

    The axis reaches the thresholds that are to be `in_view`.
    """
    feature = schema.features[position]
    column = schema.column_of[position]
    values = at_node.by_rule.values(position)
    parts = []
    for part in schema.features_of(column):
        if not schema.features[part].scores:
            parts.append({"feature": part, "title": words.part(schema.features[part]) or TIMELINE})
    note = ""
    if feature.is_judged:
        note = _MANY_LEVELS_NOTE + (_SCORED_NOTE if column in schema.derived else "")
    view = {
        "position": column,
        "feature": position,
        "parts": parts,
        "name": words.label(feature.name),
        "note": note,
        "missing": int(np.count_nonzero(np.isnan(values))),
    }
    if not has_scale(feature):
        return view | _levels_view(at_node, feature, position, outcome), np.empty(0)
    grid = _grid(feature, values[np.isfinite(values)], in_view)
    if len(grid) < 2:
        return view | {"kind": "none"}, grid
    return view | _axis_view(at_node, feature, position, outcome, grid), grid


def _grid(feature: Feature, values: Floats, in_view: list[float]) -> Floats:
    """Return round thresholds, evenly spaced, from just under most values to just over."""
    if not len(values) or values.min() == values.max():
        return np.empty(0)
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    if low == high:
        low = values.min()
        high = values.max()
    low = min([low, *in_view])
    high = max([high, *in_view])
    half_range = high / 2 - low / 2  # the difference of halves cannot overflow
    probes = np.linspace(low / 2, high / 2, 4 * _MOST_THRESHOLDS) * 2

    grid = np.empty(0)
    for step in round_steps(feature, half_range):  # from coarse to fine
        points = np.append(probes, low - step.size / 1e3)  # so that a threshold lies under `low`
        finer_grid = step.around(points)
        if len(finer_grid) <= _MOST_THRESHOLDS:
            grid = finer_grid
            continue
        if len(grid) < _MOST_BARS and not step.is_months:
            # One step is too coarse and the next too fine, as months and days may be.
            n_steps = math.ceil(half_range / step.size * 2 / _MOST_THRESHOLDS)
            grid = Step(n_steps * step.size).around(points)
        break
    return grid[: np.searchsorted(grid, high) + 1]


def _axis_view(
    at_node: NodeRows, feature: Feature, position: int, outcome: Outcome, grid: Floats
) -> dict[str, Any]:
    """Return the view of a column of numbers or times: a chart, and the thresholds along it."""
    values = at_node.by_rule.values(position)
    last = len(grid) - 1
    stride = math.ceil(last / _MOST_BARS)
    bar_edges = np.append(np.arange(0, last, stride), last)  # as positions in the grid
    is_present = ~np.isnan(values)
    row_bars = np.searchsorted(grid[bar_edges[1:-1]], values[is_present])
    rows = at_node.by_rule.rows[is_present]
    bars = outcome.by_group(at_node.data, rows, row_bars, len(bar_edges) - 1)
    gains = at_node.curve(at_node.values(position), grid)
    most_gain = np.fmax.reduce(gains, initial=0.0)

    canvas = Canvas()
    rows_base = _draw_lane(canvas, 0, "Rows", f"up to {bars.sizes.max():,}")
    target_range = " to ".join(bars.gauge_ends)
    target_base = _draw_lane(canvas, rows_base + _LANE_GAP, bars.gauge_title, target_range)
    gain_range = f"up to about {outcome.format_gain(most_gain)}"
    gain_base = _draw_lane(canvas, target_base + _LANE_GAP, "Gain", gain_range)
    xs = np.linspace(_LEFT, _RIGHT, len(grid))
    _draw_bars(canvas, bars, xs[bar_edges], rows_base, target_base)
    _draw_curve(canvas, xs, gain_base - _LANE_HEIGHT * gains.clip(0.0) / (most_gain or 1.0))
    _draw_ticks(canvas, feature, grid, gain_base)

    # The first and last thresholds that have rows on both sides.
    first_useful = int(np.searchsorted(grid, np.nanmin(values)))
    last_useful = int(np.searchsorted(grid, np.nanmax(values))) - 1
    return {
        "kind": "axis",
        "svg": canvas.svg(gain_base + 22, _WIDTH, is_whole=False),
        "thresholds": [str(threshold_argument(feature, value)) for value in grid.tolist()],
        "ends": [first_useful, last_useful],
        "inset": _LEFT / _WIDTH,
    }


def _draw_lane(canvas: Canvas, top: int, title: str, value_range: str) -> int:
    """Draw a lane's title, range and base line, and return the height of that base."""
    base = top + _LANE_TITLE_HEIGHT + _LANE_HEIGHT
    canvas.text(_LEFT, top + 9, (shorten(title, _WIDTH / 2, bold=True), "ink b"))
    canvas.text(_RIGHT, top + 9, (value_range, "muted"), anchor="end")
    canvas.stroke(f"M{_LEFT} {base + 0.5}H{_RIGHT}")
    return base


def _draw_bars(
    canvas: Canvas, bars: Groups, edges: Floats, rows_base: int, target_base: int
) -> None:
    """Draw each bar's number of rows in one lane, and its gauge in another."""
    largest_size = bars.sizes.max()
    for i, (size, gauge) in enumerate(zip(bars.sizes, bars.gauges, strict=True)):
        middle = (edges[i] + edges[i + 1]) / 2
        width = max(edges[i + 1] - edges[i] - 1.5, 1.0)
        height = max(size / largest_size, 0.03) if size else 0.0  # even one row must show
        _lane_track(canvas, rows_base, middle, width).fill(0.0, height, "line")
        gauge_width = width / 3 if size < _FEW_ROWS else width
        gauge_track = _lane_track(canvas, target_base, middle, gauge_width)
        for colour, start, stop in gauge:
            gauge_track.fill(start, stop, colour)


def _lane_track(canvas: Canvas, base: int, middle: float, width: float) -> Track:
    return Track(canvas, base, base - _LANE_HEIGHT, middle, width, is_upright=True)


def _draw_curve(canvas: Canvas, xs: Floats, ys: Floats) -> None:
    """Draw a line through the points whose y is not NaN."""
    is_drawn = ~np.isnan(ys)
    points = [f"{x:.1f} {y:.1f}" for x, y in zip(xs[is_drawn], ys[is_drawn], strict=True)]
    if points:
        canvas.stroke(f"M{'L'.join(points)}h1", "mark", 2)  # "h1" makes a lone point show


def _draw_ticks(canvas: Canvas, feature: Feature, grid: Floats, base: int) -> None:
    """Draw a few round values under the chart."""
    grid_places = np.linspace(0, 1, len(grid))
    for value, label in round_ticks(feature, grid[0], grid[-1], _WIDTH).items():
        x = _LEFT + float(np.interp(value, grid, grid_places)) * (_RIGHT - _LEFT)
        canvas.stroke(f"M{x:.1f} {base}v4")
        half_width = width_of(label) / 2
        middle = min(max(x, half_width), _WIDTH - half_width)  # within the chart
        canvas.text(middle, base + 13, (label, "muted"), anchor="middle")


def _levels_view(
    at_node: NodeRows, feature: Feature, position: int, outcome: Outcome
) -> dict[str, Any]:
    """Return the view of a column of levels, which are in their own order or else by the target.

    A level's gain is that of sending it left with all the levels before it. A column that is
    judged out of sample shows no such gains, which would flatter it.
    """
    levels = levels_of(feature)
    values = at_node.by_rule.values(position)
    is_present = ~np.isnan(values)
    if not is_present.any():
        return {"kind": "none"}
    row_codes = values[is_present].astype(np.intp)
    rows = at_node.by_rule.rows[is_present]
    groups = outcome.by_group(at_node.data, rows, row_codes, len(levels))
    listed_codes = np.flatnonzero(groups.sizes)
    is_unordered = feature.reading.splits_by_subset
    if is_unordered:
        listed_codes = listed_codes[np.argsort(groups.values[listed_codes], kind="stable")]

    gains = np.zeros(len(listed_codes))
    if not feature.is_judged:
        gains = _gains_along(at_node, position, listed_codes, len(levels))

    lines = []
    for code, gain in zip(listed_codes.tolist(), gains.tolist(), strict=True):
        line = {
            "code": code,
            "name": words.label(levels[code]),
            "rows": int(groups.sizes[code]),
            "amount": outcome.format(groups.values[code]),
            "gauge": groups.gauges[code],
            "gain": gain,
            "gain_text": outcome.format_gain(gain) if gain else "",
        }
        lines.append(line)
    kind = "levels" if is_unordered else "ordered"
    return {"kind": kind, "levels": lines, "title": outcome.title}


def _gains_along(at_node: NodeRows, position: int, listed_codes: Ints, n_levels: int) -> Floats:
    """Return the gain of sending left each of a list of levels, with all the levels before it."""
    # With each level replaced by its rank in the list, the gains are those of thresholds.
    level_ranks = np.full(n_levels, float(len(listed_codes)))
    level_ranks[listed_codes] = np.arange(len(listed_codes))
    row_ranks = at_node.values(position)
    is_present = ~np.isnan(row_ranks)
    row_ranks[is_present] = level_ranks[row_ranks[is_present].astype(np.intp)]
    return np.nan_to_num(at_node.curve(row_ranks, level_ranks[listed_codes])).clip(0.0)
