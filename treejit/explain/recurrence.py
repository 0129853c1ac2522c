"""Comparing a model with its refits: which splits come back, and how far predictions move."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints
from treejit.data import Table
from treejit.explain.node_matching import match_nodes
from treejit.model import Model, words
from treejit.model.conditions import Steps

_MOST_RANKED = 10
_INTERVAL = 0.05, 0.95


def splits_table(model: Model, features: Ints, thresholds: Floats) -> pd.DataFrame:
    """One line for each split, from `match_nodes` shaped (repeats, splits)."""
    tree = model.tree
    names = model.schema.names
    lines = []
    steps = Steps(tree, model.schema)
    for node, found, cuts in zip(tree.split_nodes, features.T, thresholds.T, strict=True):
        own = tree.feature[node]
        cuts = cuts[(found == own) & np.isfinite(cuts)]
        interval = np.quantile(cuts, _INTERVAL, method="nearest") if len(cuts) else [np.nan] * 2
        others = Counter(found[(found != own) & (found >= 0)].tolist()).most_common(3)
        rivals = {names[feature]: n / len(found) for feature, n in others}
        condition = words.describe(steps.into(int(tree.left[node])))
        shares = np.mean(found == own), np.mean(found < 0)
        lines.append((names[own], condition, tree.n_rows[node], *shares, *interval, rivals))
    columns = ["feature", "condition", "n", "recurs", "absent", "low", "high", "rivals"]
    return pd.DataFrame(lines, pd.Index(tree.split_nodes, name="node"), columns)


def rows_table(own: Floats, refits: Floats, index: Any) -> pd.DataFrame:
    """Each row's prediction, and its spread over refits shaped (repeats, rows)."""
    unit = np.abs(own).max() or 1.0  # keeps the squares finite
    low, high = np.quantile(refits, _INTERVAL, axis=0)
    spread = {"mean": refits.mean(axis=0), "std": (refits / unit).std(axis=0) * unit}
    return pd.DataFrame({"prediction": own, **spread, "low": low, "high": high}, index)


def compare_rankings(own: Floats, refit: Floats, weights: Floats) -> dict[str, float]:
    """How alike two models rank the rows, on average over the columns of their answers."""
    correlations = []
    overlaps = []
    for pair in zip(own.T, refit.T, strict=True):
        (ranks, top), (others, other_top) = (_ranked(values, weights) for values in pair)
        if scale := np.sqrt((weights @ ranks**2) * (weights @ others**2)):
            correlations.append(weights @ (ranks * others) / scale)
        overlaps.append(weights @ np.minimum(top, other_top) / (weights @ top))
    return {
        "rank correlation": float(np.mean(correlations)) if correlations else np.nan,
        "overlap of the top tenth": float(np.mean(overlaps)),
    }


def _ranked(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each row's centred rank by weight, and its membership of the highest tenth of the weight.

    Rows that tie share their ranks, and at the edge of the tenth what is left of it.
    """
    places = np.unique(values, return_inverse=True)[1]
    tied = np.bincount(places, weights)
    above = tied[::-1].cumsum()[::-1] - tied
    below = tied.cumsum() - tied
    tenth = max(len(values) // 10, 1) * weights.mean()
    return (below - above)[places], ((tenth - above).clip(0.0, tied) / tied)[places]


class Comparison:
    """What each refit has in common with the model, on the unperturbed rows."""

    def __init__(self, model: Any, table: Table, weights: Floats) -> None:
        self.model = model
        self.table = table
        self.is_tree = hasattr(model, "rules")
        self.rows = np.flatnonzero(weights)
        self.weights = weights[self.rows]
        matrix = model._read(table)
        answers = model._answers(matrix)
        deciding = model._deciding_answers(matrix)
        self.output = model._model.output
        self.best = self.output.choose(deciding)
        self.cells = np.arange(table.n_rows, dtype=np.int64), self.output.shown_class(deciding)
        self.own = answers[self.cells]
        #: The answers by which rows are ranked: of several classes, the commonest.
        self.ranked = np.argsort(-(weights @ answers), kind="stable")[:_MOST_RANKED]
        if answers.shape[1] <= 2 or model._model.target.positive is not None:
            self.ranked = np.ravel(self.cells[1])[:1]
        self.rankings = answers[np.ix_(self.rows, self.ranked)]
        self.leaves: Any = model.apply(table)[self.rows] if self.is_tree else None
        self.refits: list[dict[str, Any]] = []
        self.measures: list[dict[str, float]] = []

    def _answers_of(self, refit: Any) -> Floats:
        """A refit's answers, by the model's classes: these rows may lack some, or have others."""
        answers = refit._answers(refit._read(self.table))
        target = self.model._model.target
        if not target.n_classes:
            return answers
        places = pd.Index(refit._model.target.labels).get_indexer(target.labels)
        return np.where(places < 0, 0.0, answers[:, places])

    def _mean(self, by_row: Any) -> float:
        return float(np.average(by_row[self.rows], weights=self.weights))

    def add(self, refit: Any) -> None:
        """Compare one more refit."""
        answers = deciding = self._answers_of(refit)
        if refit._model.deciding is not refit._model:
            deciding = self._answers_of(refit._with(refit._model.deciding))
        measures: dict[str, Any] = {}
        found = {"numbers": answers[self.cells], "importances": refit.feature_importances_}
        found["agrees"] = self.output.choose(deciding) == self.best
        if refit._model.n_classes:
            measures["label agreement"] = self._mean(found["agrees"])
        measures["mean change of prediction"] = self._mean(np.abs(self.own - found["numbers"]))
        rankings = answers[np.ix_(self.rows, self.ranked)]
        measures |= compare_rankings(self.rankings, rankings, self.weights)
        if self.is_tree:
            tree = self.model.tree_
            other = refit.tree_
            leaves = refit.apply(self.table)[self.rows]
            matches = match_nodes(tree, self.leaves, other, leaves, self.weights)
            found["features"], found["thresholds"] = matches
            if tree.n_leaves > 1:
                recurs = matches[0] == tree.feature[tree.split_nodes]
                weights = tree.weight[tree.split_nodes]
                measures["splits that recur, by rows"] = np.average(recurs, weights=weights)
            measures["leaves"] = other.n_leaves
        self.refits.append(found)
        self.measures.append(measures)

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """The summary, and the tables by feature, by split and by row."""
        model = self.model._model
        each = {k: [r[k] for r in self.refits] for k in self.refits[0]}
        shares = np.array(each["importances"])
        features = pd.DataFrame({"used": (shares > 0.0).mean(axis=0)}, model.schema.index)
        features["importance"] = self.model.feature_importances_
        features["mean"], features["std"] = shares.mean(axis=0), shares.std(axis=0)
        features = features.drop(index=[model.schema.names[i] for i in model.schema.excluded])
        features = features.sort_values("mean", ascending=False, kind="stable")
        splits = pd.DataFrame()
        if self.is_tree:
            matches = np.array(each["features"]), np.array(each["thresholds"])
            splits = splits_table(model, *matches)
        rows = rows_table(self.own, np.array(each["numbers"]), self.table.index)
        if model.n_classes:
            rows["agreement"] = np.mean(each["agrees"], axis=0)
        measures = pd.DataFrame(self.measures)
        ends = dict(zip(("low", "high"), map(measures.quantile, _INTERVAL), strict=True))
        return pd.DataFrame({"mean": measures.mean(), **ends}), features, splits, rows
