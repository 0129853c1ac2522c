"""Gathering what an estimator's methods say of it, for its report."""

import contextlib
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from treejit.data import Dataset, Table, as_table
from treejit.data.messages import CollectWarnings
from treejit.display.curves import drawn_times
from treejit.display.report.description import ColumnGaps
from treejit.display.report.document import Report, make_report
from treejit.display.report.findings import Findings
from treejit.display.report.tested import Tested
from treejit.estimators.drawing import renamed
from treejit.estimators.parameters import NONE, checked, has_held_out, one_of
from treejit.explain.given_rows import GivenRows, recognise_table
from treejit.explain.own_rows import TrainingRowsError
from treejit.explain.risk_bands import RiskBands, risk_bands
from treejit.explain.unseen import are_unseen
from treejit.export.sql import DIALECTS
from treejit.model import Model

if TYPE_CHECKING:
    from treejit.estimators.axis_aligned import AxisAlignedEstimator

_GAINS_BANDS = 10  # of a forest; a tree has a line for each leaf


class ReportRows(NamedTuple):
    """The rows on which a report judges a model, as they were given and as they were read."""

    table: Table
    sample_weight: Any
    data: Dataset
    given: GivenRows


def report(
    estimator: "AxisAlignedEstimator",
    X: Any,
    y: Any,
    title: str | None,
    names: Any,
    sample_weight: Any,
    dialect: Any,
) -> Report:
    """The result of `AxisAlignedEstimator.report`, which describes the arguments."""
    model = estimator._model
    model.require_one_output()
    dialect = checked("dialect", dialect, [one_of(*DIALECTS), NONE])
    to_sql = None if dialect is None else partial(estimator.to_sql, dialect=dialect)
    has_rows = has_held_out(X, y, sample_weight)
    if has_rows:
        model = estimator._judged_model
    shown_model = renamed(model, names)
    leaves = model.leaves

    rows = None
    tested = None
    gains = None
    bands = None
    gaps = {}
    with CollectWarnings() as warnings:
        if has_rows:
            table = as_table(X)
            data = estimator._read_held_out(table, y, sample_weight)
            rows = ReportRows(table, sample_weight, data, recognise_table(model, table, data))
            tested = Tested.of(model, data, rows.given, estimator._threads)
            gaps = _gaps(model, rows)
            if leaves.predicts_y and leaves.common_column is not None:
                gains = estimator._gains(data, _GAINS_BANDS)
            bands = partial(_risk_bands, estimator, model, data)
        family_findings = estimator._findings(shown_model, rows)
        row_warnings = list(dict.fromkeys(warnings))  # so far, on the columns in use alone

        importances = estimator.importances()
        if rows is not None and leaves.can_score:
            with CollectWarnings() as on_rows, contextlib.suppress(TrainingRowsError):
                importances = estimator.importances(rows.table, y, sample_weight=sample_weight)
                if rows.given.overlap:  # the page itself says that these are training rows
                    on_rows.clear()
        positions = [model.schema.column_names.index(name) for name in importances.index]
        importances = importances.set_axis(positions)
        used_columns = model.used_columns
        importances = importances[importances.index.isin(used_columns)]
        findings = Findings(importances, tested, gains, bands, gaps, row_warnings, to_sql)
        return make_report(shown_model, findings, family_findings, title)


def _risk_bands(estimator: "AxisAlignedEstimator", model: Model, data: Dataset) -> RiskBands:
    """The predicted and the observed survival curves of some rows, by band of risk."""
    last_time = min(model.survival.last_time, data.weighted_targets[:, 0].max())
    is_forest = not estimator._is_one_tree
    return risk_bands(model, data, drawn_times(last_time), is_forest, estimator._threads)


def _gaps(model: Model, rows: ReportRows) -> dict[int, ColumnGaps]:
    """The missing values and the unseen levels of each column in use."""
    schema = model.schema
    places = schema.locate(rows.table, "the model", [])
    columns = model.used_columns
    every_row = np.arange(rows.table.n_rows, dtype=np.int64)
    counts = rows.data.matrix.count_missing(every_row, columns).tolist()
    gaps = {}
    for column, n_missing in zip(columns, counts, strict=True):
        feature = schema.features[column]
        n_unseen = 0
        if feature.levels:
            cells = rows.table.column(places[column])
            (codes,) = rows.data.matrix.take(None, [column])
            n_missing = int(pd.isna(cells).sum())
            n_unseen = int(are_unseen(feature, cells, codes).sum())
        gaps[column] = ColumnGaps(n_missing, n_unseen)
    return gaps
