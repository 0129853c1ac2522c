"""What the plots share: their Axes, titles and ticks."""

import math
from typing import Any

import numpy as np

from treejit._jit import Floats
from treejit.data import Feature
from treejit.data.cells import MICROSECONDS_PER_DAY, TIME_KINDS
from treejit.data.messages import import_extra
from treejit.data.readings.times import TimeOfDay
from treejit.data.thresholds import levels_of, round_steps
from treejit.display.typography import shorten, width_of
from treejit.methods.editing.arguments import threshold_argument
from treejit.model import Model, words


def axes_or_new(ax: Any, **options: Any) -> Any:
    """Return the user's Axes, or the Axes of a new figure."""
    if ax is None:
        figure = import_extra("matplotlib.pyplot", "plot").figure(layout="constrained")
        ax = figure.add_subplot(**options)
    return ax


def literal(value: Any, width: float = 220) -> str:
    """Shorten a user's text, and escape its dollar signs, which matplotlib reads as maths."""
    return shorten(words.label(value), width).replace("$", r"\$")


def marker_for(n_points: int, too_many: int = 30) -> str:
    """Return the marker of a line's points: a dot, or none if there are too many to tell apart."""
    return "." if n_points < too_many else ""


def prediction_title(model: Model) -> str:
    """Return the name of the number, or the probability, by which a model ranks rows."""
    _ = model.ranking_column  # which refuses a model that has none
    return model.leaves.axis_title(literal(model.leaves.outcome_name))


def round_ticks(feature: Feature, low: float, high: float, width: float) -> dict[float, str]:
    """Return round numbers or times in a range, with their labels: as many as fit in a width."""
    values = _round_values(feature, low, high).tolist()
    labels = _value_labels(feature, values)
    label_room = 1.2 * max(map(width_of, labels), default=0) + 16
    n_fitting = max(int(width / label_room), 1)
    stride = max(math.ceil(len(labels) / n_fitting), 1)
    return dict(zip(values[::stride], labels[::stride], strict=True))


def _round_values(feature: Feature, low: float, high: float) -> Floats:
    """Return the multiples in a range of the roundest step that has at least three there."""
    probes = np.linspace(low / 2, high / 2, 100) * 2  # the difference of halves cannot overflow
    values = np.array([low])
    for step in round_steps(feature, high / 2 - low / 2):
        values = step.around(probes)
        values = values[(low <= values) & (values <= high)]
        if len(values) >= 3:
            break
    if isinstance(feature.reading, TimeOfDay):  # an axis has margins beyond the data
        values = values[(values >= 0) & (values < MICROSECONDS_PER_DAY)]
    return values


def _value_labels(feature: Feature, values: list[float]) -> list[str]:
    """Return a feature's values as text, without a midnight or zero seconds that all share."""
    labels = [str(threshold_argument(feature, value)).removesuffix(" UTC") for value in values]
    if _holds_times(feature):
        for ending in (" 00:00:00", ":00"):
            if all(label.endswith(ending) for label in labels):
                labels = [label.removesuffix(ending) for label in labels]
    return labels


def _holds_times(feature: Feature) -> bool:
    """Return whether a feature's values are microseconds, as those of a time or its clock are."""
    return feature.kind in TIME_KINDS or isinstance(feature.reading, TimeOfDay)


def label_axis(axis: Any, feature: Feature, is_short: bool = False) -> None:
    """Name an axis, and make its ticks read as the feature's levels or times.

    An axis that `is_short`, as in a 3D plot, gets fewer ticks.
    """
    title = feature.reading.title(literal(feature.name))
    if feature.kind == "zoned time":
        title += " (UTC)"
    axis.set_label_text(title)
    levels = levels_of(feature)
    if levels:
        _set_level_ticks(axis, levels, is_short)
    elif _holds_times(feature):
        low, high = axis.get_view_interval()
        ticks = round_ticks(feature, low, high, 260 if is_short else 460)
        axis.set_ticks(list(ticks), list(ticks.values()))


def _set_level_ticks(axis: Any, levels: Any, is_short: bool) -> None:
    most_ticks = 6 if is_short else 20
    most_untilted = 2 if is_short else 5
    stride = (len(levels) - 1) // most_ticks + 1
    codes = range(0, len(levels), stride)
    rotation = 0
    if axis.axis_name == "x" and len(codes) > most_untilted:
        rotation = 45 if is_short else 90
    axis.set_ticks(codes, [literal(levels[code], 90) for code in codes], rotation=rotation)
