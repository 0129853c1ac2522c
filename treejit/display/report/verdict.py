"""The report's opening: whether the model beats giving every row the same answer."""

import numpy as np

from treejit._jit import Floats
from treejit.data.exposure import as_totals
from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.tested import Tested
from treejit.model import Model, words
from treejit.model.leaves import Loss, intervals
from treejit.model.leaves.losses import SquaredLoss

HEADING = "Does it beat doing nothing?"
_UNTESTED = (
    "No held-out rows were given. Results on training rows flatter a model, so this report cannot "
    "say how often it errs."
)


def verdict(model: Model, tested: Tested | None) -> Section:
    """The model's cost or error, against that of the best single answer."""
    if tested is None:
        return Section(HEADING, markup.lead("This report cannot tell.", _UNTESTED))
    body = _VERDICTS[model.leaves.judged_by](model, tested)
    if tested.given.is_weighted:
        body += markup.paragraph(
            "These rows have weights. A figure that is marked “by weight” counts each row by its "
            "weight. A number of rows is always a plain count."
        )
    return Section(HEADING, body)


def _answer(tested: Tested, savings: Floats) -> tuple[str, str]:
    """The answer in a few words, and any reason; from what the model saves on each row."""
    if tested.given.overlap:
        return "These rows cannot tell.", f"{tested.given.caveat} Judge the model on other rows."
    if np.ptp(tested.outcomes.targets) == 0.0:
        return "These rows cannot tell.", "They all have the same outcome."
    saving = intervals.means(np.zeros(tested.n_rows, np.int64), 1, savings, tested.shares)
    if saving.low[0] > 0.0:
        return "Yes.", ""
    if saving.high[0] < 0.0:
        return "No, it does worse.", ""
    if not savings.any():
        return "No, it does just the same.", ""
    return "Not clearly.", "The difference is within chance."


def _change(noun: str, own: float, blanket: float) -> str:
    """A sentence on how two costs or errors compare, if a ratio means anything."""
    if own < 0.0 or blanket <= 0.0 or own == blanket:
        return ""
    if own < blanket:
        return f"So the model's {noun} is {words.percent(1.0 - own / blanket)} lower."
    return f"So the model's {noun} is {words.percent(own / blanket - 1.0)} higher."


def _on_costs(model: Model, tested: Tested) -> str:
    target = model.target
    truth = tested.truth
    shares = tested.shares
    if target.costs:
        class_shares = np.bincount(truth % (target.n_classes + 1), shares, target.n_classes + 1)
        best = int((class_shares @ target.cost_matrix).argmin())
        own = target.cost_matrix[truth, tested.answers]
        blanket = target.cost_matrix[truth, best]
    else:
        best = int(np.bincount(truth + 1, shares, target.n_classes + 1)[1:].argmax())
        own = (truth != tested.answers).astype(np.float64)
        blanket = (truth != best).astype(np.float64)
    own_cost = float(shares @ own)
    blanket_cost = float(shares @ blanket)
    text = markup.lead(
        *_answer(tested, blanket - own),
        f"On {tested.rows}, its answers cost {words.number(own_cost, 3)} a row{tested.by_weight}.",
        f"The best single answer, {words.label(target.labels[best])}, would cost "
        f"{words.number(blanket_cost, 3)}.",
        _change("cost", own_cost, blanket_cost),
    )
    if target.costs:
        return text
    remarks = ["No costs were set, so each mistake costs 1."]
    if has_weighted_chances(model):
        remarks.append(
            "The model was told to favour some classes, so it accepts more mistakes in all. To be "
            "judged fairly, it needs the cost of each kind of mistake."
        )
    return text + markup.paragraph(*remarks)


def has_weighted_chances(model: Model) -> bool:
    """Whether `class_weight` has moved the chances on which the answers rest."""
    return model.trees[0].class_counts is not None and model.deciding is model


def cut_off(model: Model) -> float | None:
    """The chance of the event above which the answer is the event, if one number decides that."""
    target = model.target
    if target.n_classes != 2:
        return None
    event = model.ranking_column
    other = 1 - event
    missed = target.cost_matrix[event, other] - target.cost_matrix[event, event]
    false_alarm = target.cost_matrix[other, event] - target.cost_matrix[other, other]
    return float(false_alarm / (false_alarm + missed)) if min(missed, false_alarm) > 0.0 else None


def _on_decisions(model: Model, tested: Tested) -> str:
    """The cut-off, the share of rows that are answered with the event, and the rest's rate."""
    target = model.target
    shares = tested.shares
    usual = "answer of least expected cost" if target.costs else "likeliest class"
    if target.event is None:
        return markup.paragraph(f"It gives each row the {usual}, so it has no one cut-off.")
    label = words.label(target.labels[target.event])
    chance = cut_off(model)
    is_flagged = tested.answers == target.event
    is_event = tested.truth == target.event

    def rate(among: np.ndarray) -> str:
        return words.percent(np.average(is_event[among], weights=shares[among]))

    if chance is None:
        rule = f"It answers {label} where that is the {usual}, so it has no one cut-off."
    else:
        kind = "weighted chance" if has_weighted_chances(model) else "chance"
        rule = f"The cut-off: it answers {label} if the {kind} of that is over {100 * chance:.3g}%."
    items = [
        rule,
        f"Refused or flagged: it answers {label} for "
        f"{words.percent(np.average(is_flagged, weights=shares))} of {tested.rows}"
        f"{tested.by_weight}.",
    ]
    if not is_flagged.all():
        everyone = np.ones(tested.n_rows, np.bool_)
        items.append(
            f"Among the rest, {rate(~is_flagged)} have {words.event(target)}{tested.by_weight}. "
            f"Of all the rows, {rate(everyone)} do."
        )
    return markup.bullets(items)


def _on_errors(model: Model, tested: Tested) -> str:
    outcomes = tested.outcomes
    shares = tested.shares
    truth = as_totals(outcomes.targets, outcomes.units)
    predicted = as_totals(tested.predicted, outcomes.units)
    n_rows = tested.n_rows
    levels = model.leaves.best_constants(outcomes)
    if outcomes.units is not None:
        levels = {f"{name} rate".replace("mean", "overall"): x for name, x in levels.items()}
    blankets = [as_totals(np.full(n_rows, level), outcomes.units) for level in levels.values()]
    answers = np.array([predicted, *blankets])
    unit = max(np.abs(truth).max(), np.abs(predicted).max()) or 1.0  # keeps the squares finite
    misses = np.abs(truth / unit - answers / unit)
    averages = unit * (misses @ shares)
    roots = unit * np.sqrt(misses**2 @ shares)
    loss = model.leaves.report_loss
    losses, sizes = _losses_and_sizes(loss, answers, truth, shares, unit)
    if not np.isfinite(losses).all():  # as a deviance is for a negative y
        loss = SquaredLoss()
        losses, sizes = _losses_and_sizes(loss, answers, truth, shares, unit)
    text = markup.lead(
        *_answer(tested, losses[-1] - losses[0]),
        f"On {tested.rows}, its {loss.plain_name} is {words.number(sizes[0], 3)}"
        f"{tested.by_weight}.",
        f"Always answering their {list(levels)[-1]} would miss by {words.number(sizes[-1], 3)}.",
        _change("error", sizes[0], sizes[-1]),
    )
    titles = ["Average miss, either way", "Root mean square miss"]
    lines = [
        [who, words.number(averages[i], 3), words.number(roots[i], 3)]
        for i, who in enumerate(["This model", *(f"Always the {name}" for name in levels)])
    ]
    text += markup.table(["", *(title + tested.by_weight for title in titles)], lines)
    said, found = (words.number(float(shares @ values)) for values in (predicted, truth))
    remarks = [
        f"On average it predicts {said} for them, and the truth is {found}{tested.by_weight}."
    ]
    if outcomes.units is None and np.ptp(truth) > 0.0:  # R² takes no account of exposure
        explained = f"{model.leaves.score(predicted, truth, shares):.0%}{tested.by_weight}"
        remarks.append(f"R², the share of their variance that it accounts for, is {explained}.")
    return text + markup.paragraph(*remarks)


def _losses_and_sizes(
    loss: Loss, answers: Floats, truth: Floats, shares: Floats, unit: float
) -> tuple[Floats, Floats]:
    """For each line of `answers`: the rows' losses, and a typical loss in the units of y."""
    if not loss.power:
        losses = loss.of_rows(answers, truth)
        return losses, losses @ shares
    losses = loss.of_rows(answers / unit, truth / unit)
    return losses, unit * (losses @ shares) ** (1 / loss.power)


def _on_own_loss(model: Model, tested: Tested) -> str:
    leaves = model.leaves
    if not leaves.can_score:
        return markup.lead("This report cannot tell.", "Its criterion has no measure of error.")
    loss = leaves.report_loss
    outcomes = loss.outcomes(tested.outcomes)
    *_, best_constant = leaves.best_constants(tested.outcomes).values()
    model_losses = loss.of_rows(tested.predicted, outcomes)
    constant_losses = loss.of_rows(np.full(tested.n_rows, best_constant), outcomes)
    model_loss = words.number(float(tested.shares @ model_losses))
    constant_loss = words.number(float(tested.shares @ constant_losses))
    return markup.lead(
        *_answer(tested, constant_losses - model_losses),
        f"On {tested.rows}, its criterion's mean loss is {model_loss}{tested.by_weight}.",
        f"One {leaves.value_name} for every row would lose {constant_loss}. Lower is better.",
    )


def _on_costs_and_decisions(model: Model, tested: Tested) -> str:
    return _on_costs(model, tested) + _on_decisions(model, tested)


#: What writes the verdict, by what the leaves are `judged_by`.
_VERDICTS = {"cost": _on_costs_and_decisions, "error": _on_errors, "loss": _on_own_loss}
