"""Scoring predictions, which for some targets only the user's own criterion can do."""

from typing import Any

from treejit._jit import Floats
from treejit.engine.criteria.functions import WITHOUT_FUNCTIONS, Functions, loss_score
from treejit.model import Model


def functions_of(criterion: Any) -> Functions:
    """An estimator's `criterion`, which must be the user's own."""
    if not isinstance(criterion, Functions):
        raise ValueError(WITHOUT_FUNCTIONS)
    return criterion


def judging_functions(model: Model, criterion: Any) -> Functions | None:
    """The same if the model predicts one number from several columns of y; else None."""
    return functions_of(criterion) if model.targets[0].columns else None


def score_of(
    model: Model, criterion: Any, codes: Floats, truth: Floats, weights: Floats | None
) -> float:
    """The accuracy or R² of `Output.codes`; or for such a model, minus the mean loss."""
    if functions := judging_functions(model, criterion):
        return loss_score(functions, codes, truth, weights)
    return model.output.score(codes, truth, weights)
