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
    """The same if the model predicts something other than y, such as a hazard; else None."""
    columns = model.targets[0].columns
    if isinstance(criterion, Functions):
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


def score_of(
    model: Model, criterion: Any, codes: Floats, truth: Floats, weights: Floats | None
) -> float:
    """The accuracy or R² of `Output.codes`; or for such a model, minus the mean loss."""
    if functions := judging_functions(model, criterion):
        return loss_score(functions, codes, truth, weights)
    return model.output.score(codes, truth, weights)
