"""One column at one node: its distribution, the target and the gain along it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from treejit._jit import Floats
from treejit.data import Feature
from treejit.data.thresholds import Step, has_scale, levels_of, round_steps
from treejit.display.axes import round_ticks
from treejit.display.canvas import Canvas, Track
from treejit.display.editor.outcomes import Groups, Outcome
from treejit.display.typography import shorten, width_of
from treejit.methods.editing.arguments import threshold_argument
from treejit.methods.editing.node_rows import NodeRows
from treejit.model import words

_MOST_THRESHOLDS = 240
_MOST_BARS = 40
_FEW_ROWS = 5  # whose rate is drawn thin
_TAIL = 0.005  # of the rows at each end, which share the outermost bar
_WIDTH = 440
_LEFT = 8
_RIGHT = 432
_LANE = 34
_LANE_TITLE = 18


def column_view(
    here: NodeRows, feature: Feature, position: int, outcome: Outcome, in_view: list[float]
) -> tuple[dict[str, Any], Floats]:
    """What the page shows of a column; and the thresholds along it that can be dragged to.

    The axis reaches the thresholds that are to be `in_view`.
    """
    values = here.values(position)
    view = {"position": position, "name": words.label(feature.name)}
    view["missing"] = int(np.count_nonzero(np.isnan(values)))
    if not has_scale(feature):
        return view | _levels(here, feature, values, outcome), np.empty(0)
    if len(grid := _grid(feature, values[np.isfinite(values)], in_view)) < 2:
        return view | {"kind": "none"}, grid
    return view | _axis(here, feature, values, outcome, grid), grid


def _grid(feature: Feature, values: Floats, in_view: list[float]) -> Floats:
    """Round thresholds, evenly spaced, from just under most values to just over."""
    if not len(values) or values.min() == values.max():
        return np.empty(0)
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    if low == high:
        low = values.min()
        high = values.max()
    low = min([low, *in_view])
    high = max([high, *in_view])
    probes = np.linspace(low / 2, high / 2, 4 * _MOST_THRESHOLDS) * 2
    grid = np.empty(0)
    for step in round_steps(feature, high / 2 - low / 2):
        finer = step.around(np.append(probes, low - step.size / 1e3))
        if len(finer) > _MOST_THRESHOLDS:
            if len(grid) < _MOST_BARS and not step.is_months:  # as from months to days
                n_steps = math.ceil((high / 2 - low / 2) / step.size * 2 / _MOST_THRESHOLDS)
                grid = Step(n_steps * step.size).around(np.append(probes, low - step.size / 1e3))
            break
        grid = finer
    return grid[: np.searchsorted(grid, high) + 1]


def _axis(
    here: NodeRows, feature: Feature, values: Floats, outcome: Outcome, grid: Floats
) -> dict[str, Any]:
    is_present = ~np.isnan(values)
    stride = -(-(len(grid) - 1) // _MOST_BARS)
    edges = np.append(np.arange(0, len(grid) - 1, stride), len(grid) - 1)
    bars = np.searchsorted(grid[edges[1:-1]], values[is_present])
    groups = outcome.by_group(here.data, here.rows[is_present], bars, len(edges) - 1)
    labels = [str(threshold_argument(feature, threshold)) for threshold in grid.tolist()]
    xs = np.linspace(_LEFT, _RIGHT, len(grid))
    gains = here.curve(values, grid)
    svg = _draw(xs, xs[edges], groups, gains, _ticks(feature, grid), outcome.gain_text)
    ends = np.searchsorted(grid, [np.nanmin(values), np.nanmax(values)]) - [0, 1]  # that part rows
    view = {"kind": "axis", "svg": svg, "thresholds": labels, "ends": ends.tolist()}
    return view | {"inset": _LEFT / _WIDTH}


def _draw(
    xs: Floats,
    edges: Floats,
    groups: Groups,
    gains: Floats,
    ticks: dict[float, str],
    gain_text: Callable[[float], str],
) -> str:
    canvas = Canvas()
    top = 0
    most_gain = np.fmax.reduce(gains, initial=0.0)
    lanes = [
        ("Rows", f"up to {groups.sizes.max():,}"),
        (groups.title, " to ".join(groups.ends)),
        ("Gain", f"up to about {gain_text(most_gain)}"),
    ]
    bases = []
    for title, scale in lanes:
        canvas.text(_LEFT, top + 9, (shorten(title, _WIDTH / 2, True), "ink b"))
        canvas.text(_RIGHT, top + 9, (scale, "muted"), anchor="end")
        bases.append(top := top + _LANE_TITLE + _LANE)
        canvas.stroke(f"M{_LEFT} {top + 0.5}H{_RIGHT}")
        top += 3
    for i, (size, gauge) in enumerate(zip(groups.sizes, groups.gauges, strict=True)):
        place = (edges[i] + edges[i + 1]) / 2, max(edges[i + 1] - edges[i] - 1.5, 1.0), True
        rows, target = (Track(canvas, base, base - _LANE, *place) for base in bases[:2])
        rows.fill(0.0, max(size / groups.sizes.max(), 0.03 * bool(size)), "line")
        for colour, start, stop in gauge:
            target.fill(start, stop, colour, target.thickness / (3 if size < _FEW_ROWS else 1))
    ys = bases[2] - _LANE * gains.clip(0.0) / (most_gain or 1.0)
    is_drawn = ~np.isnan(gains)
    points = [f"{x:.1f} {y:.1f}" for x, y in zip(xs[is_drawn], ys[is_drawn], strict=True)]
    if points:
        canvas.stroke(f"M{'L'.join(points)}h1", "mark", 2)
    for share, text in ticks.items():
        x = _LEFT + share * (_RIGHT - _LEFT)
        canvas.stroke(f"M{x:.1f} {bases[2]}v4")
        x = min(max(x, width_of(text) / 2), _WIDTH - width_of(text) / 2)
        canvas.text(x, bases[2] + 13, (text, "muted"), anchor="middle")
    return canvas.svg(bases[2] + 22, _WIDTH, is_whole=False)


def _ticks(feature: Feature, grid: Floats) -> dict[float, str]:
    """The labels of a few round values, by how far along the grid they lie."""
    ticks = round_ticks(feature, grid[0], grid[-1], _WIDTH)
    shares = np.linspace(0, 1, len(grid))
    return {float(np.interp(value, grid, shares)): text for value, text in ticks.items()}


def _levels(here: NodeRows, feature: Feature, values: Floats, outcome: Outcome) -> dict[str, Any]:
    """The levels at the node, in their own order or else by the target.

    A level's gain is that of sending it left with all before it.
    """
    levels = levels_of(feature)
    is_present = ~np.isnan(values)
    if not is_present.any():
        return {"kind": "none"}
    codes = values[is_present].astype(np.intp)
    groups = outcome.by_group(here.data, here.rows[is_present], codes, len(levels))
    order = np.flatnonzero(groups.sizes)
    if is_unordered := feature.kind == "category":
        order = order[np.argsort(groups.amounts[order], kind="stable")]
    ranks = np.zeros(len(levels))
    places = values.copy()
    ranks[order] = np.arange(len(order))
    places[is_present] = ranks[codes]
    gains = np.nan_to_num(here.curve(places, ranks[order])).clip(0.0).tolist()
    lines = [
        {
            "code": code,
            "name": words.label(levels[code]),
            "rows": int(groups.sizes[code]),
            "amount": outcome.text(groups.amounts[code]),
            "gauge": groups.gauges[code],
            "gain": gain,
            "gain_text": outcome.gain_text(gain) if gain else "",
        }
        for code, gain in zip(order.tolist(), gains, strict=True)
    ]
    return {
        "kind": "levels" if is_unordered else "ordered",
        "levels": lines,
        "title": outcome.title,
    }
