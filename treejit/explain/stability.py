"""Comparing a model with its refits: which splits come back, and how far predictions move."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Flags, Floats, Ints, Threads
from treejit.data import Feature, Table
from treejit.explain.importances import impurity_importances
from treejit.explain.node_matching import match_nodes
from treejit.model import NO_FEATURE, Model, words
from treejit.model.conditions import Steps
from treejit.model.raw_predictions import raw_predictions, row_leaves
from treejit.model.rows import read_features

_MOST_RANKED = 10
_INTERVAL = 0.05, 0.95


class _Refit(NamedTuple):
    """What is kept of one refit."""

    shown_values: Floats  # by row: the raw prediction in the column that the model shows
    agrees: Flags  # by row: whether the refit predicts what the model does
    importances: Floats
    #: By split of the model: the subject's number and the threshold of the refit's matching node.
    matches: tuple[Ints, Floats] | None
    summary: dict[str, float]


class Comparison:
    """What each refit has in common with a model, on the unperturbed rows."""

    def __init__(
        self, model: Model, table: Table, weights: Floats, is_one_tree: bool, threads: Threads
    ) -> None:
        """Start from the model's own predictions. Only `is_one_tree` has its splits compared."""
        self._model = model
        self._table = table
        self._threads = threads
        self._is_one_tree = is_one_tree
        self._has_labels = bool(model.target.labels)
        self._rows = np.flatnonzero(weights)
        self._weights = weights[self._rows]
        self._refits: list[_Refit] = []
        #: A number for each subject. A refit may derive other features, at other positions.
        self._subjects: dict[Hashable, int] = {}

        matrix = read_features(model, table)
        predictions = raw_predictions(model, matrix, threads)
        deciding = raw_predictions(model.deciding, matrix, threads)
        self._codes = model.leaves.codes(deciding)[:, 0]
        self._shown = np.arange(table.n_rows, dtype=np.int64), model.leaves.shown_for(deciding)
        self._shown_values = predictions[self._shown]
        # Rows are ranked by the shown column; or if each shows its own, by the commonest classes.
        ranked_columns: Any = [model.leaves.common_column]
        if model.leaves.common_column is None:
            ranked_columns = np.argsort(-(weights @ predictions), kind="stable")[:_MOST_RANKED]
        self._ranked = np.ix_(self._rows, ranked_columns)
        self._ranked_values = predictions[self._ranked]
        if is_one_tree:
            self._row_leaves = row_leaves(model, matrix, threads)[self._rows]
            split_features = model.tree.feature[model.tree.split_nodes].astype(np.int64)
            self._split_subjects = self._subjects_at(model, split_features)

    def _subjects_at(self, model: Model, features: Ints) -> Ints:
        """The number of the subject of each of a model's features. NO_FEATURE stays as it is."""
        numbers = []
        for subject in map(_subject, model.schema.features):
            numbers.append(self._subjects.setdefault(subject, len(self._subjects)))
        subjects = np.array(numbers, np.int64).take(features, mode="clip")
        return np.where(features == NO_FEATURE, NO_FEATURE, subjects)

    def _matches_in(self, refit: Model, refit_leaves: Ints) -> tuple[Ints, Floats]:
        """For each of the model's splits: the subject and any threshold of its match in a refit."""
        features, thresholds = match_nodes(
            self._model.tree, self._row_leaves, refit.tree, refit_leaves, self._weights
        )
        is_on_scores = np.isin(features, refit.schema.scored)
        return self._subjects_at(refit, features), np.where(is_on_scores, np.nan, thresholds)

    def add(self, refit: Model) -> None:
        """Compare one more refit with the model."""
        leaves = self._model.leaves
        matrix = read_features(refit, self._table)

        def predictions_of(model: Model) -> Floats:
            # The refit's rows may have lacked some of the classes, or have had others.
            return model.leaves.aligned_with(raw_predictions(model, matrix, self._threads), leaves)

        predictions = predictions_of(refit)
        deciding = predictions if refit.deciding is refit else predictions_of(refit.deciding)
        shown_values = predictions[self._shown]
        agrees = leaves.codes(deciding)[:, 0] == self._codes

        summary = {}
        if self._has_labels:
            summary["label agreement"] = self._mean(agrees)
        summary["mean change of prediction"] = self._mean(np.abs(self._shown_values - shown_values))
        summary |= compare_rankings(self._ranked_values, predictions[self._ranked], self._weights)
        matches = None
        if self._is_one_tree:
            tree = self._model.tree
            refit_leaves = row_leaves(refit, matrix, self._threads)[self._rows]
            matches = self._matches_in(refit, refit_leaves)
            if tree.n_leaves > 1:
                recurs = matches[0] == self._split_subjects
                share = np.average(recurs, weights=tree.weight[tree.split_nodes])
                summary["splits that recur, by rows"] = float(share)
            summary["leaves"] = refit.tree.n_leaves
        importances = impurity_importances(refit)
        self._refits.append(_Refit(shown_values, agrees, importances, matches, summary))

    def _mean(self, by_row: Any) -> float:
        return float(np.average(by_row[self._rows], weights=self._weights))

    def summary_table(self) -> pd.DataFrame:
        """Each figure of agreement: its mean and its range over the refits."""
        by_refit = pd.DataFrame([refit.summary for refit in self._refits])
        low, high = map(by_refit.quantile, _INTERVAL)
        return pd.DataFrame({"mean": by_refit.mean(), "low": low, "high": high})

    def features_table(self) -> pd.DataFrame:
        """How often each column is used, and the spread of its importance."""
        schema = self._model.schema
        importances = np.array([refit.importances for refit in self._refits])
        columns = {
            "used": (importances > 0.0).mean(axis=0),
            "importance": impurity_importances(self._model),
            "mean": importances.mean(axis=0),
            "std": importances.std(axis=0),
        }
        table = pd.DataFrame(columns, schema.index)
        table = table.drop(index=[schema.names[i] for i in schema.excluded])
        return table.sort_values("mean", ascending=False, kind="stable")

    def splits_table(self) -> pd.DataFrame:
        """One line for each split of the model; empty unless the model is one hard tree."""
        matches = [refit.matches for refit in self._refits if refit.matches is not None]
        if not matches:
            return pd.DataFrame()
        subjects, thresholds = map(np.array, zip(*matches, strict=True))  # (refits, splits)
        tree = self._model.tree
        schema = self._model.schema
        titles = list(self._subjects)
        steps = Steps(tree, schema)
        lines = []
        for place, node in enumerate(tree.split_nodes.tolist()):
            matched = subjects[:, place]
            recurs = matched == self._split_subjects[place]
            is_absent = matched == NO_FEATURE
            interval = _interval_of(thresholds[recurs, place])
            commonest = Counter(matched[~recurs & ~is_absent].tolist()).most_common(3)
            rivals = {titles[rival]: n / len(matched) for rival, n in commonest}
            name = schema.names[tree.feature[node]]
            condition = words.describe(steps.into(int(tree.left[node])))
            shares = recurs.mean(), is_absent.mean()
            lines.append((name, condition, tree.n_rows[node], *shares, *interval, rivals))
        columns = ["feature", "condition", "n", "recurs", "absent", "low", "high", "rivals"]
        return pd.DataFrame(lines, pd.Index(tree.split_nodes, name="node"), columns)

    def rows_table(self) -> pd.DataFrame:
        """Each row's prediction, and its spread over the refits."""
        by_refit = np.array([refit.shown_values for refit in self._refits])
        unit = np.abs(self._shown_values).max() or 1.0  # keeps the squares finite
        low, high = np.quantile(by_refit, _INTERVAL, axis=0)
        columns = {
            "prediction": self._shown_values,
            "mean": by_refit.mean(axis=0),
            "std": (by_refit / unit).std(axis=0) * unit,
            "low": low,
            "high": high,
        }
        if self._has_labels:
            columns["agreement"] = np.mean([refit.agrees for refit in self._refits], axis=0)
        return pd.DataFrame(columns, self._table.index)


def _subject(feature: Feature) -> Hashable:
    """What a split on a feature is about: a column's label, or the title of a calendar part."""
    if feature.main is None or feature.scores:
        return feature.name
    return feature.reading.title(words.label(feature.name))


def _interval_of(thresholds: Floats) -> list[float]:
    """The range that holds most of the finite thresholds; NaN if there are none."""
    finite = thresholds[np.isfinite(thresholds)]
    if not len(finite):
        return [np.nan, np.nan]
    return np.quantile(finite, _INTERVAL, method="nearest").tolist()


def compare_rankings(first: Floats, second: Floats, weights: Floats) -> dict[str, float]:
    """How alike two models rank the rows, on average over some columns of raw predictions."""
    correlations = []
    overlaps = []
    for first_values, second_values in zip(first.T, second.T, strict=True):
        first_ranks, first_top = _ranks_and_top_tenth(first_values, weights)
        second_ranks, second_top = _ranks_and_top_tenth(second_values, weights)
        scale = np.sqrt((weights @ first_ranks**2) * (weights @ second_ranks**2))
        if scale:
            correlations.append(weights @ (first_ranks * second_ranks) / scale)
        overlaps.append(weights @ np.minimum(first_top, second_top) / (weights @ first_top))
    return {
        "rank correlation": float(np.mean(correlations)) if correlations else np.nan,
        "overlap of the top tenth": float(np.mean(overlaps)),
    }


def _ranks_and_top_tenth(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each row's centred rank by weight, and its membership of the highest tenth of the weight.

    Rows that tie share their ranks. At the edge of the tenth, they share what is left of it.
    """
    places = np.unique(values, return_inverse=True)[1]
    tied_weights = np.bincount(places, weights)
    weight_above = tied_weights[::-1].cumsum()[::-1] - tied_weights
    weight_below = tied_weights.cumsum() - tied_weights
    tenth = max(len(values) // 10, 1) * weights.mean()
    membership = (tenth - weight_above).clip(0.0, tied_weights) / tied_weights
    return (weight_below - weight_above)[places], membership[places]
