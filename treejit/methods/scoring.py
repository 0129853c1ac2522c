"""Scoring predictions, which for some targets only the user's own criterion can do."""

from typing import Any

import numpy as np

from treejit._jit import Floats
from treejit.data import Dataset
from treejit.data.exposure import as_totals
from treejit.model import Model
from treejit.model.custom_criterion import WITHOUT_FUNCTIONS, CustomCriterion, loss_score


def functions_of(criterion: Any) -> CustomCriterion:
    """An estimator's `criterion`, which must be the user's own."""
    if not isinstance(criterion, CustomCriterion):
        raise ValueError(WITHOUT_FUNCTIONS)
    return criterion


def judging_functions(model: Model, criterion: Any) -> CustomCriterion | None:
    """The same if the model predicts something other than y, such as a hazard; else None."""
    columns = model.targets[0].columns
    if isinstance(criterion, CustomCriterion):
        suits = (
            criterion.predicts == model.statistic
            if columns
            else criterion._predicts_y(len(model.targets))
        )
        if not suits:
            raise ValueError(
                f"The criterion {criterion!r} does not predict what the model was fitted to. Give "
                "the one that it was fitted with, or fit afresh."
            )
    return functions_of(criterion) if columns else None


def score_of(model: Model, criterion: Any, codes: Floats, data: Dataset) -> float:
    """What `score` gives for some rows' `Output.codes`. Class weights never apply."""
    if functions := judging_functions(model, criterion):
        return loss_score(functions, codes, data.targets, data.own_weights)
    predicted = as_totals(codes, data.units)
    truth = as_totals(data.targets, data.units)
    weights = data.sample_weights
    if weights is not None:
        rows = np.flatnonzero(weights)
        predicted = predicted[rows]
        truth = truth[rows]
        weights = weights[rows] / weights.max()
    return model.output.score(predicted, truth, weights)


def score_name(model: Model) -> str:
    """What `score_of` measures."""
    if model.targets[0].columns:
        return "score (minus the mean loss)"
    if model.output.has_costs:
        return "score (minus the mean cost)"
    return "accuracy" if model.n_classes else "R²"
