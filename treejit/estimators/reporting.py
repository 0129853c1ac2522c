"""Gathering what an estimator's methods say of it, for its report."""

from functools import partial
from typing import Any

import numpy as np

from treejit.data import as_table, relative
from treejit.data.messages import OneWarning
from treejit.display.report.document import Findings, Report, make_report
from treejit.display.report.performance import Tested
from treejit.estimators.dependence import dependence
from treejit.estimators.parameters import has_held_out


def report(
    estimator: Any, X: Any, y: Any, title: str | None, sample_weight: Any, exposure: Any
) -> Report:
    """See `HardModel.report`."""
    model, is_tree = estimator._model, hasattr(estimator, "rules")
    target, given = model.target, {"sample_weight": sample_weight, "exposure": exposure}
    picture = rules = tested = gains = curves = None
    rows: tuple[Any, ...] = (as_table(X), y) if has_held_out(X, y, **given) else ()
    can_score = not target.columns or getattr(estimator.criterion, "loss", True)
    with OneWarning() as remarks:
        if is_tree:
            held_out = estimator._held_out(*rows, **given) if rows else None
            picture, rules = estimator._picture(held_out=held_out), estimator.rules(*rows, **given)
        if rows:
            tested = _tested(estimator, rows[0], y, given, bool(can_score))
            if target.event is not None or not target.n_classes:
                gains = None if target.columns else estimator.gains(*rows, **given)
                curves = None if is_tree else partial(dependence, estimator, rows[0], **given)
        importances = (
            estimator.importances(*rows, **given) if can_score else estimator.importances()
        )
        seen = list(dict.fromkeys(remarks))
        found = picture, rules, importances, tested, gains, curves, estimator.to_sql, seen
        return make_report(model, Findings(*found), title)


def _tested(estimator: Any, table: Any, y: Any, given: dict[str, Any], can_score: bool) -> Tested:
    model, by_leaf = estimator._model, None
    truth, weights = estimator._read_outcomes(table, y, **given)
    codes = model.output.codes_by_block(estimator._answers, estimator._read_used(table))[:, 0]
    if hasattr(estimator, "rules"):
        by_leaf = np.bincount(estimator.apply(table), minlength=model.tree.node_count)
        by_leaf = by_leaf[model.tree.leaves]
    weights = relative(weights, table.n_rows)
    score, used = estimator.score(table, y, **given) if can_score else None, weights > 0.0
    return Tested(truth[used], codes[used], weights[used], score, by_leaf)
