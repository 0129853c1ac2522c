"""Gathering what an estimator's methods say of it, for its report."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import SERIAL
from treejit.data import Matrix, as_table, relative
from treejit.data.exposure import as_totals
from treejit.data.messages import OneWarning
from treejit.display.report.document import Findings, Report, make_report
from treejit.display.report.performance import Tested
from treejit.estimators.dependence import dependence
from treejit.estimators.drawing import renamed
from treejit.estimators.parameters import NONE, checked, has_held_out, one_of
from treejit.explain.rules import rules_table
from treejit.export.sql import DIALECTS
from treejit.methods.forest.bagging import batches_of
from treejit.methods.forest.out_of_bag import draws_of
from treejit.model import Model, apply


def report(
    estimator: Any, X: Any, y: Any, title: str | None, names: Any, sample_weight: Any, dialect: Any
) -> Report:
    """See `HardModel.report`."""
    model, is_tree = renamed(estimator._model, names), hasattr(estimator, "rules")
    target, given = model.target, {"sample_weight": sample_weight}
    dialect = checked("dialect", dialect, [one_of(*DIALECTS), NONE])
    to_sql = None if dialect is None else partial(estimator.to_sql, dialect=dialect)
    columns, picture, rules, tested, gains = estimator._model.schema.names, None, None, None, None
    rows: tuple[Any, ...] = (as_table(X), y) if has_held_out(X, y, **given) else ()
    can_score = not target.columns or getattr(estimator.criterion, "loss", True)
    can_rank = rows and (target.event is not None or not target.n_classes)

    def curve(position: int) -> pd.DataFrame:
        return dependence(estimator, rows[0], [columns[position]], **given)

    with OneWarning() as remarks:
        if is_tree:
            held_out = estimator._held_out(*rows, **given) if rows else None
            picture = estimator._picture(names=names, held_out=held_out)
            rules = rules_table(model, held_out)
        if rows:
            tested = _tested(estimator, rows[0], y, given, bool(can_score))
        if can_rank and not target.columns:
            gains = estimator.gains(*rows, **given)
        seen = list(dict.fromkeys(remarks))  # so far, of the columns in use alone
        ranks = estimator.importances(*rows, **given) if can_score else estimator.importances()
        ranks = ranks.set_axis([columns.index(name) for name in ranks.index])
        ranks = ranks[ranks.index.isin(model.used_features)]
        curves = curve if can_rank and not is_tree else None
        found = Findings(picture, rules, ranks, tested, gains, curves, to_sql, seen)
        return make_report(model, found, title)


def _tested(estimator: Any, table: Any, y: Any, given: dict[str, Any], can_score: bool) -> Tested:
    model, matrix = estimator._model, estimator._read_used(table)
    outcomes = estimator._read_outcomes(table, y, **given)
    truth = as_totals(outcomes.targets, outcomes.units)
    codes = as_totals(estimator._codes(matrix)[:, 0], outcomes.units)
    weights = relative(outcomes.sample_weights, table.n_rows)
    score, used = estimator.score(table, y, **given) if can_score else None, weights > 0.0
    exposure = None if outcomes.units is None else outcomes.units[used]
    is_training = _is_training(model, matrix)
    return Tested(truth[used], codes[used], weights[used], exposure, score, is_training)


def _is_training(model: Model, matrix: Matrix) -> bool:
    """Whether the rows, or a forest's draw from them, fill the first tree as its own did."""
    first = replace(model, trees=model.trees[:1])
    leaves = apply(first, matrix, None, SERIAL)
    if "batches" in model.fit_info and (batch := batches_of(model)[0]).n_draws:
        if batch.n_rows != matrix.n_rows:
            return False
        leaves = leaves[np.unique(next(draws_of(model, matrix.n_rows, "report")))]
    return first.tree.is_filled_by(leaves)
