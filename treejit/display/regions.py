"""Plots of a model's predictions over two features: flat regions, or a surface."""

from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints
from treejit.data.messages import import_extra
from treejit.data.row_values import as_column
from treejit.display.axes import axes_or_new, literal
from treejit.display.gauges import class_colours
from treejit.display.plane import Plane, PlottedModel
from treejit.model import Model, words
from treejit.model.rows import read_outcomes

_MOST_DOTS = 5_000
_MOST_OUTLINED_LEVELS = 50  # with more, the outlines of their rectangles would hide the colours
_OTHER_CLASSES = "#888888"  # the colour of the classes that have none of their own
_BLACK = [0, 0, 0, 1]


def _target_title(model: Model | None) -> str:
    if model is None:
        return "y"
    if model.target.is_rate:
        return f"{literal(model.target.name)} per unit of exposure"
    return literal(model.target.name)


def _palette(cell_classes: Ints, class_sizes: Any) -> Floats:
    """Return each class's RGBA colour. Of many classes, those that are predicted come first."""
    n_cells = np.bincount(cell_classes.ravel(), minlength=len(class_sizes))
    tie_breaks = class_sizes / (class_sizes.sum() + 1.0)  # each is less than one cell
    colours = class_colours(n_cells + tie_breaks)
    names = [colours.get(code, _OTHER_CLASSES) for code in range(len(class_sizes))]
    return import_extra("matplotlib.colors", "plot").to_rgba_array(names)


def _probability_of(cell_classes: Ints, probabilities: Floats) -> Floats:
    """Return the probability that each cell gives to one class, which may differ by cell."""
    return np.take_along_axis(probabilities, cell_classes[..., None], axis=2)[..., 0]


# Flat regions


def draw_partition(
    plotted: PlottedModel, X: Any, y: Any, features: Any, sample_weight: Any, ax: Any
) -> Any:
    """Draw a model's regions, with a dot for each row."""
    plane = Plane(plotted, X, features, sample_weight, n_cells=250, most_thresholds=700)
    ax = axes_or_new(ax)
    outcomes = _dot_outcomes(plane, X, y, sample_weight)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(plane.weights))[:_MOST_DOTS]
    if plotted.is_classifier:
        cell_colours = _draw_classes(ax, plane, rows, outcomes)
    else:
        cell_colours = _draw_numbers(ax, plane, rows, outcomes)
    n_levels = max(len(plane.x.feature.levels), len(plane.y.feature.levels))
    if plane.is_exact and n_levels <= _MOST_OUTLINED_LEVELS:
        _draw_rectangles(ax, plane, cell_colours)
    else:
        ax.pcolormesh(plane.x.edges, plane.y.edges, cell_colours, rasterized=True)
    plane.label(ax)
    return ax


def _dot_outcomes(plane: Plane, X: Any, y: Any, sample_weight: Any) -> pd.Series:
    """Return what colours each row's dot: y, its rate, or a prediction that y cannot show."""
    model = plane.plotted.model
    if model is not None and not model.leaves.predicts_y:
        outcomes = pd.Series(plane.plotted.predict(X))
    else:
        outcomes = as_column(y, "y", plane.table)
    if model is not None and model.target.is_rate:
        return pd.Series(read_outcomes(model, plane.table, y, sample_weight).targets)
    return outcomes


def _draw_dots(ax: Any, plane: Plane, rows: Ints, **colouring: Any) -> Any:
    """Draw a dot for each of some rows, whose area follows the row's weight."""
    weights = plane.weights[rows]
    relative_areas = (weights / weights.mean()).clip(0.2, 10.0)
    usual_area = 18 if len(rows) < 1_000 else 6
    return ax.scatter(
        plane.x.places[rows],
        plane.y.places[rows],
        s=relative_areas * usual_area,
        edgecolors="white",
        linewidths=0.3,
        zorder=3,
        **colouring,
    )


def _draw_classes(ax: Any, plane: Plane, rows: Ints, labels: pd.Series) -> Floats:
    """Draw a classifier's dots and legend, and return the RGBA colour of each cell."""
    plotted = plane.plotted
    n_classes = len(plotted.classes)
    row_classes = plotted.codes_of(labels)
    class_sizes = np.bincount(row_classes[row_classes >= 0], minlength=n_classes)
    probabilities = plane.evaluate(plotted.predict_proba)
    cell_classes = plane.predicted_classes(probabilities)
    palette = _palette(cell_classes, class_sizes)

    dot_palette = np.vstack([palette, _BLACK])  # the last is for -1, a class that the model lacks
    _draw_dots(ax, plane, rows, c=dot_palette[row_classes[rows]])
    marks = []
    names = []
    for label, colour in zip(plotted.classes, palette, strict=True):
        is_grey = np.ptp(colour[:3]) == 0
        if not is_grey:
            marks.append(ax.scatter([], [], color=colour))
            names.append(literal(label, 120))
    ax.legend(marks, names, fontsize="small")

    # A cell is palest where its class is no likelier than by an even guess.
    above_even = _probability_of(cell_classes, probabilities) * n_classes - 1
    cell_colours = palette[cell_classes]
    cell_colours[..., 3] = 0.15 + 0.3 * above_even.clip(0.0) / max(n_classes - 1, 1)
    return cell_colours


def _draw_numbers(ax: Any, plane: Plane, rows: Ints, outcomes: pd.Series) -> Floats:
    """Draw a regressor's dots and colour bar, and return the RGBA colour of each cell."""
    values = outcomes.to_numpy(float)[rows]
    predictions = plane.evaluate(plane.plotted.predict)
    # The colours span only the middle of the outcomes, since outliers would flatten the scale.
    spanned = np.append(predictions, np.nanquantile(values, [0.1, 0.9]))
    dots = _draw_dots(ax, plane, rows, c=values, vmin=spanned.min(), vmax=spanned.max())
    cell_colours = dots.to_rgba(predictions, alpha=0.6)
    ax.figure.colorbar(dots, ax=ax, label=_target_title(plane.plotted.model), extend="both")
    return cell_colours


def _draw_rectangles(ax: Any, plane: Plane, cell_colours: Floats) -> None:
    """Draw a rectangle for each leaf; and for each level, since a leaf's levels need not adjoin."""
    patches = import_extra("matplotlib.patches", "plot")
    cell_leaves = plane.evaluate(plane.plotted.apply)
    y_cells, x_cells = np.indices(cell_leaves.shape).reshape(2, -1)
    cells = pd.DataFrame({"y": y_cells, "x": x_cells})
    keys = [cell_leaves.ravel()]
    if plane.y.is_discrete:
        keys.append(y_cells)
    if plane.x.is_discrete:
        keys.append(x_cells)
    for first_y, last_y, first_x, last_x in cells.groupby(keys).agg(["min", "max"]).to_numpy():
        left = plane.x.edges[first_x]
        bottom = plane.y.edges[first_y]
        rectangle = patches.Rectangle(
            (left, bottom),
            width=plane.x.edges[last_x + 1] - left,
            height=plane.y.edges[last_y + 1] - bottom,
            facecolor=cell_colours[first_y, first_x],
            edgecolor="#555555",
            linewidth=0.6,
        )
        ax.add_artist(rectangle)


# A surface


def draw_surface(plotted: PlottedModel, X: Any, features: Any, sample_weight: Any, ax: Any) -> Any:
    """Draw the prediction over two columns in perspective."""
    plane = Plane(plotted, X, features, sample_weight, n_cells=50, most_thresholds=60)
    ax = axes_or_new(ax, projection="3d")
    if ax.name != "3d":
        raise ValueError("plot_surface needs an Axes made with projection='3d'.")
    heights, colours, title = _surface(plane)
    corners = np.meshgrid(plane.x.edges.repeat(2)[1:-1], plane.y.edges.repeat(2)[1:-1])
    ax.plot_surface(
        *corners, heights, facecolors=colours, rstride=1, cstride=1, linewidth=0, antialiased=False
    )
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.get_major_locator().set_params(nbins=4)
    plane.label(ax)
    ax.tick_params(labelsize="small")
    _move_labels_outwards(ax.xaxis, "right")
    _move_labels_outwards(ax.yaxis, "left")
    adjustment = _adjustment(plotted.model)
    if adjustment:
        title += f", {adjustment}"
    ax.set_zlabel(title, labelpad=8)
    ax.set_box_aspect(None, zoom=0.82)
    return ax


def _at_corners(cell_values: Any) -> Any:
    """Repeat each cell's value for its four corners, so that the cell is a level plateau."""
    return cell_values.repeat(2, axis=0).repeat(2, axis=1)


def _surface(plane: Plane) -> tuple[Floats, Floats, str]:
    """Return the height and the colour at each corner of each cell, and what the height is."""
    plotted = plane.plotted
    target = _target_title(plotted.model)
    if not plotted.is_classifier:
        heights = _at_corners(plane.evaluate(plotted.predict))
        return heights, _colours_by_height(heights), target

    probabilities = plane.evaluate(plotted.predict_proba)
    corner_probabilities = _at_corners(probabilities)
    column = None if plotted.model is None else plotted.model.leaves.common_column
    if column is None and len(plotted.classes) > 2:
        corner_classes = _at_corners(plane.predicted_classes(probabilities))
        palette = _palette(corner_classes, corner_probabilities.mean(axis=(0, 1)))
        heights = _probability_of(corner_classes, corner_probabilities)
        return heights, palette[corner_classes], "P(predicted class)"

    if column is None:
        column = len(plotted.classes) - 1
    heights = corner_probabilities[..., column]
    title = f"P({target} = {literal(plotted.classes[column], 120)})"
    return heights, _colours_by_height(heights), title


def _colours_by_height(heights: Floats) -> Floats:
    return import_extra("matplotlib.cm", "plot").ScalarMappable().to_rgba(heights)


def _adjustment(model: Model | None) -> str:
    """Return what makes a model's predictions differ from what was observed, if anything does."""
    if model is None:
        return ""
    return max((words.adjustment(tree, slice(None)) for tree in model.trees), key=len)


def _move_labels_outwards(axis: Any, alignment: str) -> None:
    """Keep a 3D axis' tick labels off the box, and its title off those labels."""
    texts = axis.get_major_formatter().format_ticks(axis.get_majorticklocs())
    axis.labelpad = 6 + 2.2 * max(map(len, texts), default=0)
    axis.set_tick_params(pad=-2)
    for label in axis.get_ticklabels():
        label.set_horizontalalignment(alignment)
