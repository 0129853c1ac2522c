"""What the matplotlib plots share."""

from typing import Any

import numpy as np

from treejit.data import Feature
from treejit.data.cells import MICROSECONDS_PER_DAY, TIME_KINDS
from treejit.data.messages import import_extra
from treejit.data.thresholds import levels_of, round_steps
from treejit.display.typography import shorten, width_of
from treejit.methods.editing.arguments import threshold_argument
from treejit.model import Model, words

_MOST_TICKS = 20


def axes_or_new(ax: Any, **options: Any) -> Any:
    """The user's Axes, or those of a new figure."""
    if ax is None:
        figure = import_extra("matplotlib.pyplot", "plot").figure(layout="constrained")
        ax = figure.add_subplot(**options)
    return ax


def literal(value: Any, width: float = 220) -> str:
    """A user's text as matplotlib must be given it, or two dollar signs would make it maths."""
    return shorten(words.label(value), width).replace("$", r"\$")


def answer_name(model: Model) -> str:
    """The number, or the probability, by which a model ranks rows."""
    _ = model.ranking_column  # which refuses a model that has none
    return model.leaves.axis_title(literal(model.leaves.outcome_name))


def round_ticks(feature: Feature, low: float, high: float, width: float) -> dict[float, str]:
    """Round numbers or times in a range, with their labels: as many as fit in so many pixels."""
    probes = np.linspace(low / 2, high / 2, 100) * 2
    values = np.array([low])
    for step in round_steps(feature, high / 2 - low / 2):
        values = step.around(probes)
        if len(values := values[(low <= values) & (values <= high)]) >= 3:
            break
    if feature.kind == "time of day":  # an axis has margins beyond the data
        values = values[(values >= 0) & (values < MICROSECONDS_PER_DAY)]
    texts = [
        str(threshold_argument(feature, value)).removesuffix(" UTC") for value in values.tolist()
    ]
    for ending in (" 00:00:00", ":00") if feature.kind in TIME_KINDS else ():
        if all(text.endswith(ending) for text in texts):
            texts = [text.removesuffix(ending) for text in texts]
    most = max(int(width / (1.2 * max(map(width_of, texts), default=0) + 16)), 1)
    return dict(list(zip(values.tolist(), texts, strict=True))[:: max(-(-len(texts) // most), 1)])


def label_axis(axis: Any, feature: Feature, is_short: bool = False) -> None:
    """Name an axis, and make its ticks read as the feature's levels or times."""
    axis.set_label_text(literal(feature.name) + " (UTC)" * (feature.kind == "zoned time"))
    if levels := levels_of(feature):
        ticks = range(0, len(levels), (len(levels) - 1) // (6 if is_short else _MOST_TICKS) + 1)
        is_crowded = axis.axis_name == "x" and len(ticks) > (2 if is_short else 5)
        tilt = (45 if is_short else 90) * is_crowded
        axis.set_ticks(ticks, [literal(levels[i], 90) for i in ticks], rotation=tilt)
    elif feature.kind in TIME_KINDS:
        low, high = axis.get_view_interval()
        found = round_ticks(feature, low, high, 260 if is_short else 460)
        axis.set_ticks(list(found), list(found.values()))
