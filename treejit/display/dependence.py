"""Drawing a table of partial dependence.

The table's first column, or its first two, hold the features' values.
"""

from typing import Any

import numpy as np
import pandas as pd

from treejit.data import Feature
from treejit.data.cells import CALENDAR_KINDS, TIME_KINDS
from treejit.data.messages import plain
from treejit.display.axes import axes_or_new, label_axis, literal, marker_for, prediction_title
from treejit.display.canvas import BELOW
from treejit.explain.unseen import are_unseen
from treejit.model import Model, words

_MOST_TICKS = 25
_SPREAD_LABEL = "middle 80% of the rows"


def draw_dependence(model: Model, features: list[Feature], table: pd.DataFrame, ax: Any) -> Any:
    """Draw partial dependence as a line, bars or a map, whichever suits the features."""
    ax = axes_or_new(ax)
    title = f"mean {prediction_title(model)}"
    if len(features) == 2:
        _draw_map(ax, features, table, title)
        return ax
    feature = features[0]
    if feature.levels or feature.kind in ("bool", "empty"):
        _draw_bars(ax, feature, table)
    else:
        _draw_line(ax, feature, table, _has_cycles(model, feature))
    ax.set_ylabel(title)
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax


def _has_cycles(model: Model, main: Feature) -> bool:
    """Return whether a model uses some calendar part of a column."""
    return any(model.schema.features[i].main == main for i in model.used_features)


def _notes(feature: Feature, cells: pd.Series) -> np.ndarray:
    """Return "missing", "unseen" or nothing, for each of a column's cells."""
    notes = np.where(cells.isna(), "missing", "")
    if feature.levels:
        notes[are_unseen(feature, cells, feature.read(cells, []))] = "unseen"
    return notes


def _tick_labels(feature: Feature, values: pd.Series) -> list[str]:
    """Return a feature's values as text. Times are cut to days, if days tell most of them apart."""
    noted = zip(values, _notes(feature, values), strict=True)
    texts = [words.cell(plain(value), note) for value, note in noted]
    if feature.text_format and feature.kind in CALENDAR_KINDS:
        times = feature.read(values, []).tolist()
        texts = ["missing" if np.isnan(x) else feature.reading.value_text(x) for x in times]
    elif values.dtype.kind != "M":
        return [literal(text, 110) for text in texts]
    days = [text[: len("2000-01-01")] for text in texts]
    if len(set(days)) > len(days) / 2:
        return days
    return [text[: len("2000-01-01 00:00:00")] for text in texts]


def _set_ticks(axis: Any, places: Any, feature: Feature, values: pd.Series) -> None:
    """Label some of the places along an axis with their values."""
    labels = _tick_labels(feature, values)
    stride = len(labels) // _MOST_TICKS + 1
    first = (len(labels) - 1) % stride  # so as to keep the last, which may be "missing"
    labels = labels[first::stride]
    is_crowded = axis.axis_name == "x" and sum(len(label) + 2 for label in labels) > 60
    tilt = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axis.set_ticks(places[first::stride], labels, **tilt)


def _draw_whiskers(ax: Any, places: Any, table: pd.DataFrame) -> None:
    lows = table["prediction_low"]
    highs = table["prediction_high"]
    ax.vlines(places, lows, highs, color="#444444", linewidth=1.2, label=_SPREAD_LABEL)


def _draw_bars(ax: Any, feature: Feature, table: pd.DataFrame) -> None:
    """Draw a bar for each level. Those for unseen and missing values are grey, and stand apart."""
    is_apart = _notes(feature, table.iloc[:, 0]) != ""  # these lines are the table's last
    if feature.reading.splits_by_subset:  # whose levels have no order of their own
        table = table.iloc[
            np.argsort(np.where(is_apart, np.inf, -table["prediction"]), kind="stable")
        ]
    places = np.arange(len(table)) + np.where(is_apart, 0.6, 0.0)
    colours = np.where(is_apart, "#aaaaaa", BELOW).tolist()
    ax.bar(places, table["prediction"], color=colours)
    _draw_whiskers(ax, places, table)
    _set_ticks(ax.xaxis, places, feature, table.iloc[:, 0])
    ax.set_xlabel(literal(feature.name))


def _draw_line(ax: Any, feature: Feature, table: pd.DataFrame, has_cycles: bool) -> None:
    """Draw the mean prediction along a feature, in a band for the rows' spread.

    With `has_cycles` the points are dots, since a line would pass over the cycles between them.
    """
    values = feature.read(table.iloc[:, 0], [])
    is_finite = np.isfinite(values)
    places = values[is_finite]
    line = table[is_finite]
    lows = line["prediction_low"]
    highs = line["prediction_high"]
    if has_cycles:
        ax.plot(places, line["prediction"], "o", color=BELOW, markersize=4, label="mean")
        ax.vlines(places, lows, highs, color=BELOW, alpha=0.25, lw=1.5, label=_SPREAD_LABEL)
    else:
        marker = marker_for(len(line))
        ax.plot(places, line["prediction"], color=BELOW, lw=2, marker=marker, label="mean")
        ax.fill_between(places, lows, highs, color=BELOW, alpha=0.2, lw=0, label=_SPREAD_LABEL)
    label_axis(ax.xaxis, feature)
    if not len(line):
        ax.set_xticks([])

    missing = table[np.isnan(values)]
    if len(missing):
        if feature.kind in TIME_KINDS:
            _pull_in_last_label(ax)
        _draw_missing(ax, missing)


def _pull_in_last_label(ax: Any) -> None:
    """Keep a long tick label at the right end from running into the word "missing"."""
    low, high = ax.get_xlim()
    for place, label in zip(ax.get_xticks(), ax.get_xticklabels(), strict=True):
        is_at_end = high - place < (high - low) / 15
        label.set_horizontalalignment("right" if is_at_end else "center")


def _draw_missing(ax: Any, missing: pd.DataFrame) -> None:
    """Draw the prediction for a missing value, in a narrow panel to the right of the line."""
    panel = ax.inset_axes([1.02, 0, 0.1, 1], sharey=ax)
    panel.plot(0, missing["prediction"].iloc[0], "o", color=BELOW, zorder=3)
    _draw_whiskers(panel, [0], missing)
    panel.set_xticks([0], ["missing"])
    panel.tick_params(left=False, labelleft=False)


def _draw_map(ax: Any, features: list[Feature], table: pd.DataFrame, title: str) -> None:
    """Draw a cell for each pair of values. All are of one size, so numbers go by quantile."""
    x_values = table.iloc[:, 0].drop_duplicates()
    y_values = table.iloc[:, 1].drop_duplicates()
    predictions = table["prediction"].to_numpy().reshape(len(x_values), len(y_values))
    cells = ax.pcolormesh(predictions.T)
    ax.figure.colorbar(cells, ax=ax, label=title)
    _label_map_axis(ax.xaxis, features[0], x_values, ax.axvline)
    _label_map_axis(ax.yaxis, features[1], y_values, ax.axhline)


def _label_map_axis(axis: Any, feature: Feature, values: pd.Series, draw_divider: Any) -> None:
    _set_ticks(axis, np.arange(len(values)) + 0.5, feature, values)
    axis.set_label_text(literal(values.name))
    if values.isna().any():  # the last cells are for missing values, and stand apart
        draw_divider(len(values) - 1, color="white", linewidth=4)
