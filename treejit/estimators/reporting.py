"""Gathering what an estimator's methods say of it, for its report."""

import inspect
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from treejit.data import Dataset, Matrix, Table, as_table
from treejit.data.messages import OneWarning
from treejit.display.report.description import ColumnGaps, is_always_shown
from treejit.display.report.document import (
    Findings,
    ForestFindings,
    Report,
    TreeFindings,
    make_report,
)
from treejit.display.report.tested import Tested
from treejit.estimators.dependence import dependence
from treejit.estimators.drawing import renamed
from treejit.estimators.parameters import NONE, checked, has_held_out, one_of
from treejit.explain.rules import rules_table
from treejit.export.sql import DIALECTS
from treejit.methods.scoring import judging_functions
from treejit.model import Model

_MOST_CLASSES = 12  # whose chances are all kept
#: Parameters that do not shape a forest, or that other parts of the report give.
_NO_SETTINGS = "n_estimators", "n_jobs", "verbose", "oob_score", "warm_start", "costs", "pos_label"


def report(
    estimator: Any, X: Any, y: Any, title: str | None, names: Any, sample_weight: Any, dialect: Any
) -> Report:
    """See `HardModel.report`."""
    model = renamed(estimator._model, names)
    target = model.target
    weights = {"sample_weight": sample_weight}
    dialect = checked("dialect", dialect, [one_of(*DIALECTS), NONE])
    to_sql = None if dialect is None else partial(estimator.to_sql, dialect=dialect)
    rows: tuple[Any, ...] = (as_table(X), y) if has_held_out(X, y, **weights) else ()
    can_score = not target.columns or getattr(estimator.criterion, "loss", True)
    can_rank = bool(rows) and (target.event is not None or not target.n_classes)
    tested = None
    gains = None
    gaps = {}
    own: TreeFindings | ForestFindings
    with OneWarning() as remarks:
        if rows:
            matrix = estimator._read_used(rows[0])
            outcomes = estimator._read_outcomes(*rows, sample_weight)
            tested = _tested(estimator, rows[0], matrix, outcomes)
            gaps = _gaps(estimator._model, rows[0], matrix)
        if hasattr(estimator, "rules"):
            held_out = estimator._held_out(*rows, sample_weight) if rows else None
            picture = estimator._picture(
                names=names, held_out=held_out, given=tested and tested.given
            )
            own = TreeFindings(picture, rules_table(model, held_out))
            model = picture._scene.model  # whose rules say where these rows' gaps go
        else:
            curves = partial(_dependence, estimator, rows[0], sample_weight) if can_rank else None
            own = ForestFindings(_settings(estimator), estimator._oob_score_name(), curves)
        if can_rank and not target.columns:
            gains = estimator.gains(*rows, **weights)
        seen = list(dict.fromkeys(remarks))  # so far, of the columns in use alone
        ranks = estimator.importances(*rows, **weights) if can_score else estimator.importances()
        ranks = ranks.set_axis([estimator._model.schema.names.index(name) for name in ranks.index])
        ranks = ranks[ranks.index.isin(model.used_features)]
        return make_report(model, Findings(ranks, tested, gains, gaps, seen, to_sql), own, title)


def _dependence(estimator: Any, table: Table, sample_weight: Any, position: int) -> pd.DataFrame:
    name = estimator._model.schema.names[position]
    return dependence(estimator, table, [name], sample_weight=sample_weight)


def _settings(forest: Any) -> dict[str, Any]:
    """A forest's main parameters, and any others that were set."""
    defaults = inspect.signature(type(forest)).parameters
    return {
        name: value
        for name, value in forest.get_params(deep=False).items()
        if name not in _NO_SETTINGS
        and (is_always_shown(name) or repr(value) != repr(defaults[name].default))
    }


def _tested(estimator: Any, table: Table, matrix: Matrix, outcomes: Dataset) -> Tested:
    model = estimator._model
    classes: Any = range(model.n_classes) if model.n_classes <= _MOST_CLASSES else []
    if model.target.event is not None:
        classes = [model.target.event]
    predicted = np.empty(table.n_rows)
    confidence = np.empty(table.n_rows)
    chances = np.empty((table.n_rows, len(classes)))
    for rows, block in model.output.blocks(matrix):
        answers = estimator._deciding_answers(block)
        codes = model.output.codes(answers)
        predicted[rows] = codes[:, 0]
        if model.n_classes:
            chances[rows] = answers[:, classes]
            confidence[rows] = np.take_along_axis(answers, codes, 1)[:, 0]
    used = outcomes.relative_weights > 0.0
    return Tested(
        given=estimator._given_rows(table, outcomes),
        outcomes=outcomes.outcomes_at(used),
        predicted=predicted[used],
        chances=dict(zip(classes, chances[used].T, strict=True)),
        confidence=confidence[used],
        functions=judging_functions(model, estimator._criterion),
    )


def _gaps(model: Model, table: Table, matrix: Matrix) -> dict[int, ColumnGaps]:
    """The gaps of each column in use. The matrix has an unseen level as a gap too."""
    places = model.schema.locate(table, "the model", [])
    every_row = np.arange(table.n_rows, dtype=np.int64)
    counts = matrix.count_missing(every_row, model.used_features).tolist()
    found = {}
    for position, n_gaps in zip(model.used_features, counts, strict=True):
        n_missing = n_gaps
        if n_gaps and model.schema.features[position].levels:
            n_missing = int(pd.isna(table.column(places[position])).sum())
        found[position] = ColumnGaps(n_missing, n_gaps - n_missing)
    return found
