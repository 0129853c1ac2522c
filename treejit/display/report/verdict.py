"""The report's opening: whether the model beats a *baseline* that predicts alike for every row."""

from collections.abc import Callable

import numpy as np

from treejit._jit import Floats
from treejit.data.exposure import as_totals
from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.tested import Tested
from treejit.model import Model, words
from treejit.model.leaves import Loss, intervals
from treejit.model.leaves.losses import SquaredLoss
from treejit.model.leaves.scores import r_squared

_HEADING = "Does it beat doing nothing?"
_UNTESTED = (
    "No held-out rows were given. Results on training rows flatter a model, so this report cannot "
    "say how often it errs."
)


def verdict(
    model: Model, tested: Tested | None, against_baseline: Callable[[Model, Tested], str]
) -> Section:
    """Write the section that sets the model's cost, error or loss against the best baseline's."""
    if tested is None:
        return Section(_HEADING, markup.lead("This report cannot tell.", _UNTESTED))
    body = against_baseline(model, tested)
    if tested.given.is_weighted:
        body += markup.paragraph(
            "These rows have weights. A figure that is marked “by weight” counts each row by its "
            "weight. A number of rows is always a plain count."
        )
    return Section(_HEADING, body)


def _conclusion(tested: Tested, savings: Floats) -> tuple[str, str]:
    """Return the verdict in a few words, and any reason.

    `savings` holds, for each row, the baseline's loss less the model's.
    """
    if tested.given.overlap:
        return tested.overlap_conclusion
    if np.ptp(tested.outcomes.targets) == 0.0:
        return "These rows cannot tell.", "They all have the same outcome."
    one_group = np.zeros(tested.n_rows, np.int64)
    mean_saving = intervals.means(one_group, 1, savings, tested.shares)
    if mean_saving.low[0] > 0.0:
        return "Yes.", ""
    if mean_saving.high[0] < 0.0:
        return "No, it does worse.", ""
    if not savings.any():
        return "No, it does just the same.", ""
    return "Not clearly.", "The difference is within chance."


def _comparison(noun: str, model_loss: float, baseline_loss: float) -> str:
    """Return a sentence on how two costs or errors compare, if their ratio means anything."""
    if model_loss < 0.0 or baseline_loss <= 0.0 or model_loss == baseline_loss:
        return ""
    ratio = model_loss / baseline_loss
    if model_loss < baseline_loss:
        return f"So the model's {noun} is {words.percent(1.0 - ratio)} lower."
    return f"So the model's {noun} is {words.percent(ratio - 1.0)} higher."


# A model that decides among classes


def has_weighted_chances(model: Model) -> bool:
    """Whether `class_weight` has moved the chances on which the decisions rest."""
    return model.trees[0].class_counts is not None and model.deciding is model


def cut_off(model: Model) -> float | None:
    """Return the chance above which the model predicts the event, if one number decides that."""
    if model.target.n_classes != 2:
        return None
    costs = model.target.cost_matrix  # by true class and predicted class
    event = model.ranking_column
    other = 1 - event
    miss_cost = costs[event, other] - costs[event, event]
    false_alarm_cost = costs[other, event] - costs[other, other]
    if min(miss_cost, false_alarm_cost) <= 0.0:  # one decision is best at every chance
        return None
    return float(false_alarm_cost / (false_alarm_cost + miss_cost))


def on_classes(model: Model, tested: Tested) -> str:
    """Give the cost of the model's decisions, and say how the model makes its decisions."""
    return _on_costs(model, tested) + _on_decisions(model, tested)


def _on_costs(model: Model, tested: Tested) -> str:
    """Compare the cost of the model's decisions with that of the best single class."""
    target = model.target
    true_classes = tested.true_classes
    class_shares = tested.class_shares(target.n_classes)
    if target.costs:
        best_class = int((class_shares @ target.cost_matrix).argmin())
        model_costs = target.cost_matrix[true_classes, tested.predicted_classes]
        baseline_costs = target.cost_matrix[true_classes, best_class]
    else:
        best_class = int(class_shares[:-1].argmax())
        model_costs = (true_classes != tested.predicted_classes).astype(np.float64)
        baseline_costs = (true_classes != best_class).astype(np.float64)
    model_cost = float(tested.shares @ model_costs)
    baseline_cost = float(tested.shares @ baseline_costs)
    opening = markup.lead(
        *_conclusion(tested, baseline_costs - model_costs),
        f"On {tested.name}, its answers cost {words.number(model_cost, 3)} a row"
        f"{tested.by_weight}.",
        f"The best single answer, {words.label(target.labels[best_class])}, would cost "
        f"{words.number(baseline_cost, 3)}.",
        _comparison("cost", model_cost, baseline_cost),
    )
    if target.costs:
        return opening
    sentences = ["No costs were set, so each mistake costs 1."]
    if has_weighted_chances(model):
        sentences.append(
            "The model was told to favour some classes, so it accepts more mistakes in all. To be "
            "judged fairly, it needs the cost of each kind of mistake."
        )
    return opening + markup.paragraph(*sentences)


def _on_decisions(model: Model, tested: Tested) -> str:
    """Give the cut-off, the share of rows predicted as the event, and its rate among the rest."""
    target = model.target
    decision = "answer of least expected cost" if target.costs else "likeliest class"
    event = model.leaves.common_column
    if event is None:
        return markup.paragraph(f"It gives each row the {decision}, so it has no one cut-off.")

    label = words.label(target.labels[event])
    chance = cut_off(model)
    if chance is None:
        rule = f"It answers {label} where that is the {decision}, so it has no one cut-off."
    else:
        noun = "weighted chance" if has_weighted_chances(model) else "chance"
        rule = f"The cut-off: it answers {label} if the {noun} of that is over {100 * chance:.3g}%."

    is_flagged = tested.predicted_classes == event
    is_event = tested.true_classes == event
    items = [
        rule,
        f"Refused or flagged: it answers {label} for {tested.percent(is_flagged)} of "
        f"{tested.name}{tested.by_weight}.",
    ]
    if not is_flagged.all():
        items.append(
            f"Among the rest, {tested.percent(is_event, among=~is_flagged)} have "
            f"{model.leaves.outcome_name}{tested.by_weight}. "
            f"Of all the rows, {tested.percent(is_event)} do."
        )
    return markup.bullets(items)


# A model that predicts numbers


class _Errors:
    """The errors of the model and of some baselines, on totals where there is an exposure.

    Each result has an entry for the model, and then one for each baseline. The last baseline is the
    best.
    """

    def __init__(self, tested: Tested, constants: list[float]) -> None:
        exposures = tested.outcomes.units
        self.shares = tested.shares
        self.y = as_totals(tested.outcomes.targets, exposures)
        self.predicted = as_totals(tested.predicted, exposures)
        baselines = [as_totals(np.full(tested.n_rows, value), exposures) for value in constants]
        self._predictions = np.array([self.predicted, *baselines])
        # Errors are found in this unit, which keeps their squares finite.
        self._unit = max(np.abs(self.y).max(), np.abs(self.predicted).max()) or 1.0

    def mean_absolute_and_root_mean_square(self) -> tuple[Floats, Floats]:
        """Return the mean absolute errors, and the root mean square errors."""
        unit = self._unit
        errors = np.abs(self.y / unit - self._predictions / unit)
        return unit * (errors @ self.shares), unit * np.sqrt(errors**2 @ self.shares)

    def losses(self, loss: Loss) -> tuple[Floats, Floats]:
        """Return the rows' losses; and a typical loss, in the units of y if it has those."""
        if not loss.power:
            row_losses = loss.of_rows(self._predictions, self.y)
            return row_losses, row_losses @ self.shares
        unit = self._unit
        row_losses = loss.of_rows(self._predictions / unit, self.y / unit)
        return row_losses, unit * (row_losses @ self.shares) ** (1 / loss.power)


def on_errors(model: Model, tested: Tested) -> str:
    """Compare the model's errors with those of one number for every row."""
    constants = model.leaves.best_constants(tested.outcomes)
    names = list(constants)
    if tested.outcomes.units is not None:
        names = [f"{name} rate".replace("mean", "overall") for name in names]
    errors = _Errors(tested, list(constants.values()))
    return (
        _errors_opening(model, tested, errors, names[-1])
        + _errors_table(tested, errors, names)
        + _bias_and_r2(model, tested, errors)
    )


def _errors_opening(model: Model, tested: Tested, errors: _Errors, baseline_name: str) -> str:
    loss = model.leaves.report_loss
    row_losses, typical_losses = errors.losses(loss)
    if not np.isfinite(row_losses).all():  # as a deviance is for a negative y
        loss = SquaredLoss()
        row_losses, typical_losses = errors.losses(loss)
    model_error = typical_losses[0]
    baseline_error = typical_losses[-1]
    return markup.lead(
        *_conclusion(tested, row_losses[-1] - row_losses[0]),
        f"On {tested.name}, its {loss.plain_name} is {words.number(model_error, 3)}"
        f"{tested.by_weight}.",
        f"Always answering their {baseline_name} would {'miss by' if loss.power else 'give'} "
        f"{words.number(baseline_error, 3)}.",
        _comparison("error", model_error, baseline_error),
    )


def _errors_table(tested: Tested, errors: _Errors, baseline_names: list[str]) -> str:
    predictors = ["This model"] + [f"Always the {name}" for name in baseline_names]
    mean_absolute, root_mean_square = errors.mean_absolute_and_root_mean_square()
    lines = []
    for i, predictor in enumerate(predictors):
        lines.append(
            [predictor, words.number(mean_absolute[i], 3), words.number(root_mean_square[i], 3)]
        )
    titles = [
        "",
        f"Average miss, either way{tested.by_weight}",
        f"Root mean square miss{tested.by_weight}",
    ]
    return markup.table(titles, lines)


def _bias_and_r2(model: Model, tested: Tested, errors: _Errors) -> str:
    mean_predicted = words.number(float(errors.shares @ errors.predicted))
    mean_y = words.number(float(errors.shares @ errors.y))
    sentences = [
        f"On average it predicts {mean_predicted} for them, and the truth is {mean_y}"
        f"{tested.by_weight}."
    ]
    if tested.outcomes.units is None and np.ptp(errors.y) > 0.0:  # R² takes no account of exposure
        r2 = r_squared(errors.predicted, errors.y, errors.shares)
        sentences.append(
            f"R², the share of their variance that it accounts for, is {r2:.0%}{tested.by_weight}."
        )
    return markup.paragraph(*sentences)


# A model whose custom criterion predicts something other than y


def on_custom_loss(model: Model, tested: Tested) -> str:
    """Compare the criterion's loss for the model with its loss for one value for every row."""
    leaves = model.leaves
    if not leaves.can_score:
        return markup.lead("This report cannot tell.", "Its criterion has no measure of error.")
    loss = leaves.report_loss
    outcomes = loss.outcomes(tested.outcomes)
    *_, best_constant = leaves.best_constants(tested.outcomes).values()
    model_losses = loss.of_rows(tested.predicted, outcomes)
    baseline_losses = loss.of_rows(np.full(tested.n_rows, best_constant), outcomes)
    model_loss = words.number(float(tested.shares @ model_losses))
    baseline_loss = words.number(float(tested.shares @ baseline_losses))
    return markup.lead(
        *_conclusion(tested, baseline_losses - model_losses),
        f"On {tested.name}, its criterion's mean loss is {model_loss}{tested.by_weight}.",
        f"One {leaves.value_name} for every row would lose {baseline_loss}. Lower is better.",
    )
