"""Plots of a model's predictions over two features, with the others held still."""

import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import Table, relative
from treejit.data.cells import LEVEL_KINDS, NUMBER_KINDS, time_of_day
from treejit.data.feature import learn_feature, refuse_exposure
from treejit.data.messages import import_extra, quote
from treejit.data.row_values import as_column
from treejit.data.schema import find_columns
from treejit.data.thresholds import levels_of
from treejit.data.weights import read_weights
from treejit.display.axes import axes_or_new, label_axis, literal
from treejit.display.gauges import class_colours
from treejit.model import Model, words
from treejit.model.rows import read_outcomes, read_row_weights

_MOST_POINTS = 5_000
_MOST_CUTS = 700  # along one axis; a tree with more is drawn on a grid
_OTHER_CLASSES = "#888888"


class PlottedModel(NamedTuple):
    """What these plots need of a fitted estimator, which may be another library's."""

    model: Model | None  # None for another library's
    predict: Callable[[Any], Any]
    predict_proba: Any  # None for a regressor
    apply: Any  # None unless the model is one hard tree of ours
    classes: Any  # empty for a regressor
    importances: Floats | None


class _Axis:
    """One plotted column, cut into cells. A value on an edge belongs to the cell below it."""

    def __init__(
        self, name: Any, column: pd.Series, is_category: bool, cuts: Any, n_cells: int
    ) -> None:
        self.feature, self.places = learn_feature(name, column, is_category)
        finite = self.places[np.isfinite(self.places)]
        if not len(finite):
            raise ValueError(f"Column {quote(name)} has no values to plot.")
        self.is_discrete = bool(levels := levels_of(self.feature))
        if self.is_discrete:
            self.edges = np.arange(len(levels) + 1) - 0.5
            self.places = self.places + np.random.default_rng(0).uniform(-0.3, 0.3, len(column))
            return
        pad = 0.04 * (finite.max() - finite.min()) or 0.5
        low = finite.min() - pad
        high = finite.max() + pad
        inner = cuts[(low < cuts) & (cuts < high)]
        self.edges = np.union1d(np.linspace(low, high, n_cells + 1), inner)

    def values(self) -> Any:
        """A value of the column's own type from each cell."""
        kind = self.feature.kind
        middles = self.edges[:-1] / 2 + self.edges[1:] / 2
        if kind in LEVEL_KINDS:
            return pd.Series(self.feature.levels, dtype=object).infer_objects().array
        if kind in NUMBER_KINDS:
            return middles > 0.5 if kind == "bool" else middles
        if kind == "time of day":
            return np.array([time_of_day(middle) for middle in middles], object)
        dtype = "m8[us]" if kind == "duration" else "M8[us]"
        times = pd.Index(middles.astype(np.int64).astype(dtype))
        return times.tz_localize("UTC") if kind == "zoned time" else times


class _Slice:
    """A grid over two features, on which a hard tree's thresholds are edges."""

    def __init__(
        self,
        plotted: PlottedModel,
        X: Any,
        features: Any,
        sample_weight: Any,
        n_cells: int,
        most_cuts: int,
    ) -> None:
        self.plotted = plotted
        self.table = table = Table(X)
        own = plotted.model
        if own:
            weights = read_row_weights(own, table, sample_weight)
        else:
            weights = read_weights(sample_weight, table)
        self.weights = relative(weights, table.n_rows)
        names = own.schema.names if own else table.names
        positions = own.schema.locate(table, "the model", []) if own else range(len(names))
        self.columns = {name: table.column(i) for name, i in zip(names, positions, strict=True)}
        self.has_labels = own.schema.has_labels if own else table.labels is not None
        self.target = literal(own.target.name) if own else "y"
        if own and own.target.is_rate:
            self.target += " per unit of exposure"
        causes = [words.adjustment(tree, slice(None)) for tree in (own.trees if own else ())]
        cause = max(causes, key=len, default="")
        self.adjustment = f", {cause}" * bool(cause)
        chosen = _two_of(names, features, plotted)
        if own:
            for position in chosen:
                refuse_exposure(own.schema.features[position])
        tree = own.tree if own and plotted.apply else None
        cuts = {i: np.unique(tree.threshold[tree.feature == i] if tree else []) for i in chosen}
        self.is_exact = tree is not None and max(map(len, cuts.values())) <= most_cuts
        if self.is_exact:
            n_cells = min(n_cells, 20)
        kinds = [x.kind for x in own.schema.features] if own else [""] * len(names)
        is_category = [kind == "category" for kind in kinds]
        axes = []
        for i in chosen:
            edges = cuts[i] if self.is_exact else np.empty(0)
            axes.append(_Axis(names[i], self.columns[names[i]], is_category[i], edges, n_cells))
        self.x, self.y = axes
        self.held = {
            name: _typical(self.columns[name], is_category[i], self.weights)
            for i, name in enumerate(names)
            if i not in chosen
        }
        if own and own.schema.exposure is not None:  # so that the predictions are rates
            self.held[names[own.schema.exposure]] = np.ones(1)

    def chosen(self, shares: Floats) -> Any:
        """The code of the class that is predicted in every cell, given `predict_proba` there."""
        if not self.plotted.model:
            return shares.argmax(axis=2)
        labels = self.ask(self.plotted.predict)
        return pd.Index(self.plotted.classes).get_indexer(labels.ravel()).reshape(labels.shape)

    def ask(self, method: Callable[[Any], Any]) -> Any:
        """The model's answers for every cell, shaped (y cells, x cells, ...)."""
        across = self.x.values()
        down = self.y.values()
        rows, columns = np.indices((len(down), len(across))).reshape(2, -1)
        grid = {name: cell.repeat(len(rows)) for name, cell in self.held.items()}
        grid |= {self.x.feature.name: across[columns], self.y.feature.name: down[rows]}
        frame = pd.DataFrame({name: grid[name] for name in self.columns})
        X = frame if self.has_labels else frame.to_numpy()
        answers = np.asarray(method(X))
        return answers.reshape(len(down), len(across), *answers.shape[1:])

    def label(self, ax: Any) -> None:
        """Name the axes, and say in the title how the other features are held."""
        ax.set(xlim=self.x.edges[[0, -1]], ylim=self.y.edges[[0, -1]])
        label_axis(ax.xaxis, self.x.feature, is_short=ax.name == "3d")
        label_axis(ax.yaxis, self.y.feature, is_short=ax.name == "3d")
        cells = [(literal(k, 130), literal(words.cell(v[0]), 130)) for k, v in self.held.items()]
        held = [f"{name}\xa0=\xa0{cell}" for name, cell in cells]
        if held:
            title = f"Others at their median or commonest: {words.listed(held, 6)}"
            ax.set_title(textwrap.fill(title, 64, break_long_words=False), fontsize="small")


def _two_of(names: list[Any], features: Any, plotted: PlottedModel) -> list[int]:
    if features is None:
        ranks = (
            np.zeros(len(names)) if plotted.importances is None else np.array(plotted.importances)
        )
        if own := plotted.model:
            ranks[list(own.schema.excluded)] = -1.0
        features = [names[i] for i in np.sort(np.argsort(-ranks, kind="stable")[:2])]
    chosen = find_columns(names, features)
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise ValueError("This plot needs two different features.")
    return chosen


def _typical(column: pd.Series, is_category: bool, weights: Floats) -> Any:
    """An array of one value: the column's weighted median, or its heaviest level."""
    is_used = column.notna().to_numpy() & (weights > 0.0)
    if not is_used.any():
        return column.array[[weights.argmax()]]
    present = column.array[is_used]
    weights = weights[is_used]
    if column.dtype.kind in "iufmM" and not is_category:
        order = present.argsort()
        middle = np.searchsorted(weights[order].cumsum(), weights.sum() / 2, "right")
        return present[[order[middle]]]
    codes = present.factorize()[0]
    return present[[np.bincount(codes, weights)[codes].argmax()]]


def _palette(chosen: Any, sizes: Any) -> Any:
    """Of many classes, the colours go first to those that are predicted, then by size."""
    shares = np.bincount(chosen.ravel(), minlength=len(sizes)) + sizes / (sizes.sum() + 1.0)
    colours = class_colours(shares)
    names = [colours.get(k, _OTHER_CLASSES) for k in range(len(shares))]
    return import_extra("matplotlib.colors", "plot").to_rgba_array(names)


def draw_partition(
    plotted: PlottedModel, X: Any, y: Any, features: Any, sample_weight: Any, ax: Any
) -> Any:
    """Draw a model's regions over the rows."""
    grid = _Slice(plotted, X, features, sample_weight, 250, _MOST_CUTS)
    ax = axes_or_new(ax)
    is_other = (own := plotted.model) and not own.leaves.predicts_y  # than y, so no dot has one
    truth = pd.Series(plotted.predict(X)) if is_other else as_column(y, "y", grid.table)
    if own and own.target.is_rate:
        truth = pd.Series(read_outcomes(own, grid.table, y, sample_weight).targets)
    shown = np.random.default_rng(0).permutation(np.flatnonzero(grid.weights))[:_MOST_POINTS]
    areas = (grid.weights[shown] / grid.weights[shown].mean()).clip(0.2, 10.0)
    points = grid.x.places[shown], grid.y.places[shown]
    style = {
        "s": areas * (18 if len(shown) < 1_000 else 6),
        "edgecolors": "white",
        "linewidths": 0.3,
        "zorder": 3,
    }
    if len(plotted.classes):
        codes = pd.Index(plotted.classes).get_indexer(truth)
        n_classes = len(plotted.classes)
        chosen = grid.chosen(shares := grid.ask(plotted.predict_proba))
        palette = _palette(chosen, np.bincount(codes + 1, minlength=n_classes + 1)[1:])
        colours = palette[chosen]
        certainty = np.take_along_axis(shares, chosen[..., None], 2)[..., 0] * n_classes - 1
        colours[..., 3] = 0.15 + 0.3 * certainty.clip(0.0) / max(n_classes - 1, 1)
        ax.scatter(*points, c=np.vstack([palette, [0, 0, 0, 1]])[codes[shown]], **style)
        named = [k for k in range(n_classes) if np.ptp(palette[k, :3])]
        marks = [ax.scatter([], [], color=palette[k]) for k in named]
        ax.legend(marks, [literal(plotted.classes[k], 120) for k in named], fontsize="small")
    else:
        values = truth.to_numpy(float)[shown]
        predicted = grid.ask(plotted.predict)
        ends = np.append(predicted, np.nanquantile(values, [0.1, 0.9]))  # outliers would flatten it
        dots = ax.scatter(*points, c=values, vmin=ends.min(), vmax=ends.max(), **style)
        colours = dots.to_rgba(predicted, alpha=0.6)
        ax.figure.colorbar(dots, ax=ax, label=grid.target, extend="both")
    if grid.is_exact:
        _draw_rectangles(ax, grid, colours)
    else:
        ax.pcolormesh(grid.x.edges, grid.y.edges, colours, rasterized=True)
    grid.label(ax)
    return ax


def _draw_rectangles(ax: Any, grid: _Slice, colours: Floats) -> None:
    """One rectangle for each leaf; and for each level, since a leaf's levels need not adjoin."""
    rectangle = import_extra("matplotlib.patches", "plot").Rectangle
    leaves = grid.ask(grid.plotted.apply)
    rows, columns = np.indices(leaves.shape).reshape(2, -1)
    keys = [leaves.ravel(), rows * grid.y.is_discrete, columns * grid.x.is_discrete]
    boxes = pd.DataFrame({"row": rows, "column": columns}).groupby(keys).agg(["min", "max"])
    for bottom, top, left, right in boxes.to_numpy():
        (x, x_stop) = grid.x.edges[[left, right + 1]]
        (y, y_stop) = grid.y.edges[[bottom, top + 1]]
        look = {"facecolor": colours[bottom, left], "edgecolor": "#555555", "linewidth": 0.6}
        ax.add_artist(rectangle((x, y), x_stop - x, y_stop - y, **look))


def draw_surface(plotted: PlottedModel, X: Any, features: Any, sample_weight: Any, ax: Any) -> Any:
    """Draw the prediction over two columns in perspective."""
    grid = _Slice(plotted, X, features, sample_weight, 50, 60)
    ax = axes_or_new(ax, projection="3d")
    if ax.name != "3d":
        raise ValueError("plot_surface needs an Axes made with projection='3d'.")
    classes = plotted.classes
    answers = (
        grid.ask(plotted.predict_proba) if len(classes) else grid.ask(plotted.predict)[..., None]
    )
    # both ends of each cell
    shares = answers
    answers = answers.repeat(2, axis=0).repeat(2, axis=1)
    event = own.target.event if (own := plotted.model) else None
    if event is None and len(classes) > 2:
        chosen = grid.chosen(shares).repeat(2, axis=0).repeat(2, axis=1)
        colours = _palette(chosen, answers.mean(axis=(0, 1)))[chosen]
        heights = np.take_along_axis(answers, chosen[..., None], 2)[..., 0]
        name = "P(predicted class)"
    else:
        heights = answers[..., event := -1 if event is None else event]
        name = f"P({grid.target} = {literal(classes[event], 120)})" if len(classes) else grid.target
        colours = import_extra("matplotlib.cm", "plot").ScalarMappable().to_rgba(heights)
    corners = np.meshgrid(grid.x.edges.repeat(2)[1:-1], grid.y.edges.repeat(2)[1:-1])
    look = {"rstride": 1, "cstride": 1, "linewidth": 0, "antialiased": False}
    ax.plot_surface(*corners, heights, facecolors=colours, **look)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.get_major_locator().set_params(nbins=4)
    grid.label(ax)
    ax.tick_params(labelsize="small")
    for axis, side in (ax.xaxis, "right"), (ax.yaxis, "left"):  # away from the box
        labels = axis.get_major_formatter().format_ticks(axis.get_majorticklocs())
        axis.labelpad = 6 + 2.2 * max(map(len, labels), default=0)
        axis.set_tick_params(pad=-2)
        for label in axis.get_ticklabels():
            label.set_horizontalalignment(side)
    ax.set_zlabel(name + grid.adjustment, labelpad=8)
    ax.set_box_aspect(None, zoom=0.82)
    return ax
