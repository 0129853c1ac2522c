"""A grid over two of a model's features, with the other features held still."""

import textwrap
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import Feature, Table, relative
from treejit.data.cells import LEVEL_KINDS, NUMBER_KINDS, time_of_day
from treejit.data.feature import refuse_exposure
from treejit.data.learning import learn_feature
from treejit.data.messages import quote
from treejit.data.schema import find_columns
from treejit.data.thresholds import levels_of
from treejit.data.weights import read_weights
from treejit.display.axes import label_axis, literal
from treejit.model import Model, words
from treejit.model.rows import read_row_weights

_CELLS_IF_EXACT = 20  # along an axis, before the tree's thresholds cut them further


class PlottedModel(NamedTuple):
    """What a plot over two features needs of a fitted estimator, which may be another library's."""

    model: Model | None  # None for another library's
    predict: Callable[[Any], Any]
    predict_proba: Any  # None for a regressor
    apply: Any  # None unless the model is one hard tree of ours
    classes: Any  # empty for a regressor
    importances: Floats | None

    @property
    def is_classifier(self) -> bool:
        """Whether the estimator predicts classes."""
        return len(self.classes) > 0

    def codes_of(self, labels: Any) -> Any:
        """Return the position of each label among the classes, or -1 if it is none of them."""
        return pd.Index(self.classes).get_indexer(labels)


class PlaneAxis:
    """One plotted column, cut into cells. A value on an edge belongs to the lower cell."""

    def __init__(
        self, name: Any, column: pd.Series, is_category: bool, thresholds: Floats, n_cells: int
    ) -> None:
        """Give each level a cell; or cut the column's range evenly, and at some thresholds."""
        self.feature, places = learn_feature(name, column, is_category)
        finite = places[np.isfinite(places)]
        if not len(finite):
            raise ValueError(f"Column {quote(name)} has no values to plot.")
        levels = levels_of(self.feature)
        self.is_discrete = bool(levels)
        if self.is_discrete:
            self.edges = np.arange(len(levels) + 1) - 0.5
            jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(column))
            places = places + jitter
        else:
            margin = 0.04 * (finite.max() - finite.min()) or 0.5
            low = finite.min() - margin
            high = finite.max() + margin
            inner_thresholds = thresholds[(low < thresholds) & (thresholds < high)]
            self.edges = np.union1d(np.linspace(low, high, n_cells + 1), inner_thresholds)
        #: Where each row's dot lies along the axis.
        self.places = places

    def order_by(self, scored: Feature) -> None:
        """Put the levels in the order of their scores, so that a leaf's levels lie together."""
        levels = self.feature.levels
        codes = map(scored.level_keys.code_of, levels)
        scores = [0.0 if code is None else scored.scores[code] for code in codes]
        order = np.argsort(scores, kind="stable")
        self.feature = replace(self.feature, levels=tuple(levels[i] for i in order), variants=())
        old_codes = np.round(self.places)
        new_codes = np.interp(old_codes, range(len(levels)), np.argsort(order))
        self.places = self.places - old_codes + new_codes

    def cell_values(self) -> Any:
        """Return a value of the column's own type from each cell."""
        kind = self.feature.kind
        if kind in LEVEL_KINDS:
            return pd.Series(self.feature.levels, dtype=object).infer_objects().array
        middles = self.edges[:-1] / 2 + self.edges[1:] / 2
        if kind == "bool":
            return middles > 0.5
        return _as_cells(kind, middles)


def _as_cells(kind: str, values: Floats) -> Any:
    """Return the values of a column of numbers or times as cells of such a column."""
    if kind in NUMBER_KINDS:
        return values
    if kind == "time of day":
        return np.array([time_of_day(value) for value in values], object)
    times = pd.Index(values.astype("m8[us]" if kind == "duration" else "M8[us]"))
    return times.tz_localize("UTC") if kind == "zoned time" else times


class Plane:
    """A grid of cells over two features, in each of which a model can be asked to predict.

    The grid is *exact* if a hard tree's thresholds are among its edges, so that no cell lies in two
    leaves. That needs at most `most_thresholds` along each axis, and no split on a calendar part
    of either column.
    """

    def __init__(
        self,
        plotted: PlottedModel,
        X: Any,
        features: Any,
        sample_weight: Any,
        n_cells: int,
        most_thresholds: int,
    ) -> None:
        model = plotted.model
        self.plotted = plotted
        self.table = Table(X)
        self.weights = _read_weights(model, self.table, sample_weight)
        #: The model's columns by name, in the model's order.
        self.columns = _read_columns(model, self.table)
        self.names = self.table.names if model is None else model.schema.column_names
        if model is not None:
            model.require_one_output()

        positions = _two_positions(self.names, features, plotted)
        thresholds = [self._thresholds_on(position) for position in positions]
        self.is_exact = self._is_one_hard_tree and max(map(len, thresholds)) <= most_thresholds
        self._most_thresholds = most_thresholds
        if any(map(self._uses_calendar, positions)):
            self.is_exact = False
        if self.is_exact:
            n_cells = min(n_cells, _CELLS_IF_EXACT)
        else:
            thresholds = [np.empty(0), np.empty(0)]
        self.x = self._axis(positions[0], thresholds[0], n_cells)
        self.y = self._axis(positions[1], thresholds[1], n_cells)
        #: By name, an array of the one value at which each other column is held.
        self.held = self._held_values(positions)

    @property
    def _is_one_hard_tree(self) -> bool:
        return self.plotted.apply is not None

    def _is_category(self, position: int) -> bool:
        """Whether the model is known to treat a column as levels, even if those are numbers."""
        model = self.plotted.model
        return model is not None and model.schema.features[position].reading.splits_by_subset

    def _derived_in_use(self, position: int) -> list[Feature]:
        """Return those of a column's derived features on which the model splits."""
        model = self.plotted.model
        if model is None:
            return []
        derived = model.schema.derived.get(position, ())
        return [model.schema.features[i] for i in derived if i in model.used_features]

    def _uses_calendar(self, position: int) -> bool:
        return any(not feature.scores for feature in self._derived_in_use(position))

    def _thresholds_on(self, position: int) -> Floats:
        """Return one hard tree's distinct thresholds on a column; none for another model."""
        model = self.plotted.model
        if model is None or not self._is_one_hard_tree:
            return np.empty(0)
        return np.unique(model.tree.threshold[model.tree.feature == position])

    def _axis(self, position: int, thresholds: Floats, n_cells: int) -> PlaneAxis:
        name = self.names[position]
        if self._uses_calendar(position):  # a weekday makes many narrow stripes
            n_cells = 2 * self._most_thresholds
        axis = PlaneAxis(name, self.columns[name], self._is_category(position), thresholds, n_cells)
        scored = [feature for feature in self._derived_in_use(position) if feature.scores]
        if scored:
            axis.order_by(scored[0])
        return axis

    def _held_values(self, plotted_positions: list[int]) -> dict[Any, Any]:
        held = {}
        for position, name in enumerate(self.names):
            if position not in plotted_positions:
                is_category = self._is_category(position)
                held[name] = _typical_value(self.columns[name], is_category, self.weights)
        model = self.plotted.model
        if model is not None and model.schema.exposure is not None:
            held[self.names[model.schema.exposure]] = np.ones(1)  # so that predictions are rates
        return held

    def evaluate(self, method: Callable[[Any], Any]) -> Any:
        """Call a method such as `predict` on every cell, and shape its result (y, x, ...)."""
        x_values = self.x.cell_values()
        y_values = self.y.cell_values()
        shape = (len(y_values), len(x_values))
        y_cells, x_cells = np.indices(shape).reshape(2, -1)
        columns = {name: value.repeat(len(x_cells)) for name, value in self.held.items()}
        columns[self.x.feature.name] = x_values[x_cells]
        columns[self.y.feature.name] = y_values[y_cells]
        frame = pd.DataFrame({name: columns[name] for name in self.columns})

        model = self.plotted.model
        has_labels = self.table.labels is not None if model is None else model.schema.has_labels
        results = np.asarray(method(frame if has_labels else frame.to_numpy()))
        return results.reshape(*shape, *results.shape[1:])

    def predicted_classes(self, probabilities: Floats) -> Any:
        """Return the code of the class that each cell predicts, given `predict_proba` there."""
        if self.plotted.model is None:
            return probabilities.argmax(axis=2)
        labels = self.evaluate(self.plotted.predict)  # with costs, that may not be the likeliest
        return self.plotted.codes_of(labels.ravel()).reshape(labels.shape)

    def label(self, ax: Any) -> None:
        """Name the axes, and say in the title how the other features are held."""
        ax.set(xlim=self.x.edges[[0, -1]], ylim=self.y.edges[[0, -1]])
        is_short = ax.name == "3d"
        label_axis(ax.xaxis, self.x.feature, is_short)
        label_axis(ax.yaxis, self.y.feature, is_short)
        settings = []
        for name, value in self.held.items():
            settings.append(f"{literal(name, 130)}\xa0=\xa0{literal(words.cell(value[0]), 130)}")
        if settings:
            title = f"Others at their median or commonest: {words.listed(settings, 6)}"
            ax.set_title(textwrap.fill(title, 64, break_long_words=False), fontsize="small")


def _read_weights(model: Model | None, table: Table, sample_weight: Any) -> Floats:
    if model is None:
        weights = read_weights(sample_weight, table)
    else:
        weights = read_row_weights(model, table, sample_weight)
    return relative(weights, table.n_rows)


def _read_columns(model: Model | None, table: Table) -> dict[Any, pd.Series]:
    if model is None:
        return {name: table.column(place) for place, name in enumerate(table.names)}
    places = model.schema.locate(table, "the model", [])
    columns = {}
    for feature, place in zip(model.schema.features, places, strict=True):
        if feature.main is not None:
            continue
        column = table.column(place)
        if feature.text_format:  # which a new reading of these rows alone might not find
            column = pd.Series(_as_cells(feature.kind, feature.read(column, [])))
        columns[feature.name] = column
    return columns


def _two_positions(names: list[Any], features: Any, plotted: PlottedModel) -> list[int]:
    """Return the positions of the two features to plot: the user's, or the most important."""
    if features is None:
        features = _two_most_important(names, plotted)
    positions = find_columns(names, features)
    if len(positions) != 2 or positions[0] == positions[1]:
        raise ValueError("This plot needs two different features.")
    if plotted.model is not None:
        for position in positions:
            refuse_exposure(plotted.model.schema.features[position])
    return positions


def _two_most_important(names: list[Any], plotted: PlottedModel) -> list[Any]:
    if plotted.importances is None:
        importances = np.zeros(len(names))
    else:
        importances = np.array(plotted.importances)
    if plotted.model is not None:
        importances[list(plotted.model.schema.excluded)] = -1.0
    top_two = np.argsort(-importances, kind="stable")[:2]
    return [names[position] for position in np.sort(top_two)]


def _typical_value(column: pd.Series, is_category: bool, weights: Floats) -> Any:
    """Return an array of one value: the column's weighted median, or its heaviest level."""
    is_used = column.notna().to_numpy() & (weights > 0.0)
    if not is_used.any():
        return column.array[[weights.argmax()]]
    values = column.array[is_used]
    weights = weights[is_used]
    is_number_or_time = column.dtype.kind in "iufmM"
    if is_number_or_time and not is_category:
        order = values.argsort()
        middle = np.searchsorted(weights[order].cumsum(), weights.sum() / 2, "right")
        return values[[order[middle]]]
    codes, _ = values.factorize()
    level_weights = np.bincount(codes, weights)
    return values[[level_weights[codes].argmax()]]
