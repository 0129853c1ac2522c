"""Drawing a table of partial dependence."""

from typing import Any

import numpy as np
import pandas as pd

from treejit.data import Feature
from treejit.data.cells import TIME_KINDS
from treejit.data.messages import plain
from treejit.display.axes import answer_name, axes_or_new, label_axis, literal
from treejit.display.canvas import BELOW
from treejit.model import Model, words

_MOST_TICKS = 25
_SPREAD = "middle 80% of the rows"


def draw_dependence(model: Model, features: list[Feature], table: pd.DataFrame, ax: Any) -> Any:
    """A line, bars or a map, whichever suits the features."""
    ax = axes_or_new(ax)
    name = f"mean {answer_name(model)}"
    if len(features) == 2:
        _draw_map(ax, table, name)
        return ax
    is_discrete = features[0].levels or features[0].kind in ("bool", "empty")
    (_draw_bars if is_discrete else _draw_line)(ax, features[0], table)
    ax.set_ylabel(name)
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax


def _texts(values: Any) -> list[str]:
    texts = ["missing" if pd.isna(x) else words.cell(plain(x)) for x in values]
    if values.dtype.kind != "M":
        return [literal(text, 110) for text in texts]
    days = [text[:10] for text in texts]
    return days if len(set(days)) > len(days) / 2 else [text[:19] for text in texts]


def _set_ticks(axis: Any, places: Any, texts: list[str]) -> None:
    kept = slice(None, None, -(len(texts) // _MOST_TICKS + 1))  # the last may be "missing"
    is_crowded = axis.axis_name == "x" and sum(len(text) + 2 for text in texts[kept]) > 60
    tilt = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axis.set_ticks(places[kept][::-1], texts[kept][::-1], **tilt)


def _draw_whiskers(ax: Any, places: Any, table: pd.DataFrame) -> None:
    ends = table["prediction_low"], table["prediction_high"]
    ax.vlines(places, *ends, color="#444444", linewidth=1.2, label=_SPREAD)


def _draw_bars(ax: Any, feature: Feature, table: pd.DataFrame) -> None:
    if feature.kind == "category":  # whose levels have no order of their own
        order = np.lexsort([-table["prediction"], table.iloc[:, 0].isna()])
        table = table.iloc[order]
    is_missing = table.iloc[:, 0].isna().to_numpy()
    places = np.arange(len(table)) + 0.6 * is_missing
    ax.bar(places, table["prediction"], color=np.where(is_missing, "#aaaaaa", BELOW).tolist())
    _draw_whiskers(ax, places, table)
    _set_ticks(ax.xaxis, places, _texts(table.iloc[:, 0]))
    ax.set_xlabel(literal(feature.name))


def _draw_line(ax: Any, feature: Feature, table: pd.DataFrame) -> None:
    values = feature.read(table.iloc[:, 0], [])
    line = table[np.isfinite(values)]
    gap = table[np.isnan(values)]
    places = values[np.isfinite(values)]
    ax.plot(
        places, line["prediction"], color=BELOW, lw=2, marker="." * (len(line) < 30), label="mean"
    )
    ends = line["prediction_low"], line["prediction_high"]
    ax.fill_between(places, *ends, color=BELOW, alpha=0.2, lw=0, label=_SPREAD)
    label_axis(ax.xaxis, feature)
    if len(gap):
        if feature.kind in TIME_KINDS:  # a long label at the end would run into "missing"
            low, high = ax.get_xlim()
            for place, text in zip(ax.get_xticks(), ax.get_xticklabels(), strict=True):
                text.set_horizontalalignment(
                    "right" if high - place < (high - low) / 15 else "center"
                )
        apart = ax.inset_axes([1.02, 0, 0.1, 1], sharey=ax)
        apart.plot(0, gap["prediction"].iloc[0], "o", color=BELOW, zorder=3)
        _draw_whiskers(apart, [0], gap)
        apart.set_xticks([0], ["missing"])
        apart.tick_params(left=False, labelleft=False)


def _draw_map(ax: Any, table: pd.DataFrame, name: str) -> None:
    """Each value has a cell of the same size, so the axes of numbers go by quantile."""
    across, down = (table.iloc[:, i].drop_duplicates() for i in range(2))
    cells = ax.pcolormesh(table["prediction"].to_numpy().reshape(len(across), len(down)).T)
    ax.figure.colorbar(cells, ax=ax, label=name)
    for axis, values, rule in (ax.xaxis, across, ax.axvline), (ax.yaxis, down, ax.axhline):
        _set_ticks(axis, np.arange(len(values)) + 0.5, _texts(values))
        axis.set_label_text(literal(values.name))
        if values.isna().any():
            rule(len(values) - 1, color="white", linewidth=4)
