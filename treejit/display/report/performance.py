"""How a model does on held-out rows: its errors, costs and gains."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.display import markup
from treejit.display.page import Section
from treejit.model import Model, words

_MOST_CLASSES, _MOST_GAINS = 8, 20


class Tested(NamedTuple):
    """Held-out rows, and what the model predicts for them."""

    truth: Floats
    predicted: Floats  # numbers, or the codes of classes
    weights: Floats
    exposure: Floats | None  # over which the truth and the predictions are totals
    score: float | None  # None if its criterion has no loss
    is_training: bool  # whether they seem to be the training rows


def errors(model: Model, tested: Tested) -> Section:
    """Beside those of giving every row the same answer."""
    if model.n_classes:
        heading = "Errors and costs" if model.target.costs else "Errors"
        return Section(heading, _of_classes(model, tested))
    if not model.target.columns:
        return Section("Errors", _of_numbers(tested))
    if tested.score is None:
        return Section("Errors", markup.paragraph("Its criterion has no measure of error."))
    loss = f"Its criterion's mean loss on the held-out rows is {words.number(-tested.score)}."
    return Section("Errors", markup.paragraph(loss, "Lower is better."))


def _of_classes(model: Model, tested: Tested) -> str:
    target, labels = model.target, list(map(words.label, model.target.labels))
    truth, said = tested.truth.astype(np.intp), tested.predicted.astype(np.intp)
    shares = tested.weights / tested.weights.sum()
    sizes = np.bincount(truth + 1, shares, len(labels) + 1)[1:]  # a class that it lacks is -1
    parts = markup.paragraph(
        f"It is right for {words.percent(min(shares[truth == said].sum(), 1.0))} of the held-out "
        f"rows. Always answering {labels[sizes.argmax()]} would be right for "
        f"{words.percent(min(sizes.max(), 1.0))}."
    )
    if target.costs:
        costs = target.cost_matrix
        own, alike = shares @ costs[truth, said], np.append(sizes, shares[truth < 0].sum()) @ costs
        parts += markup.paragraph(
            f"Its answers cost {words.number(own, 3)} a row. The best single answer, "
            f"{labels[alike.argmin()]}, would cost {words.number(alike.min(), 3)}."
        )
    counts = pd.crosstab(truth, said).reindex(range(len(labels)), fill_value=0)
    if len(labels) <= _MOST_CLASSES:
        counts = counts.reindex(columns=range(len(labels)), fill_value=0)
        titles = ["Rows that truly are", *(f"Answered {label}" for label in labels)]
        lines = [[labels[k], *(f"{n:,}" for n in counts.loc[k])] for k in counts.index]
        return parts + markup.table(titles, lines)
    right = np.bincount(truth[truth == said], minlength=len(labels))
    each = zip(labels, counts.sum(axis=1), right, strict=True)
    lines = [[label, f"{n:,}", f"{n_right:,}"] for label, n, n_right in each if n]
    return parts + markup.table(["Class", "Rows", "Answered rightly"], lines)


def _of_numbers(tested: Tested) -> str:
    unit, weights = np.abs(tested.truth).max() or 1.0, tested.weights  # keeps the squares finite
    mean, lines = np.average(tested.truth, weights=weights), []
    blanket: tuple[str, Any] = "Always the mean", mean
    if tested.exposure is not None:
        rate = mean / np.average(tested.exposure, weights=weights)
        blanket = "Always the overall rate", rate * tested.exposure
    for name, predicted in ("This model", tested.predicted), blanket:
        misses = np.abs(tested.truth - predicted) / unit
        sizes = np.average(misses, weights=weights), np.average(misses**2, weights=weights) ** 0.5
        lines.append([name, *(words.number(unit * size, 3) for size in sizes)])
    share = f"The model accounts for {tested.score:.0%} of the held-out rows' variance (R²)."
    said, found = (words.number(x) for x in (np.average(tested.predicted, None, weights), mean))
    level = f"On average it predicts {said} for them, and the truth is {found}."
    titles = ["", "Average miss, either way", "Root mean square miss"]
    return markup.paragraph(share, level) + markup.table(titles, lines)


def gains(model: Model, table: pd.DataFrame, tested: Tested) -> Section | None:
    """None if the outcome is not an amount of which there can be a share."""
    table, amounts = table[table["n"] > 0], table.get("rate", table.get("mean"))
    if (amounts < 0).any() or not (amounts > 0).any():
        return None
    name = words.label(model.target.name)
    what = f"the rows with {words.event(model.target)}" if model.n_classes else f"the total {name}"
    steps = np.searchsorted(table["cum_share"], np.linspace(0, 1, _MOST_GAINS + 1)[1:] - 1e-9)
    table = table.iloc[np.unique(steps)] if len(table) > _MOST_GAINS else table
    pairs = zip(table["cum_share"], table["cum_capture"], strict=True)
    lines = [(words.percent(share), words.percent(x), f"{x / share:.1f}") for share, x in pairs]
    meaning = markup.paragraph(
        f"Taking the held-out rows from the highest prediction down, what share of {what} is "
        "found? Lift is how many times as much as by taking rows at random."
    )
    unit = "Exposure" if model.target.is_rate else "Weight" if np.ptp(tested.weights) else "Rows"
    return Section("Gains", meaning + markup.table([f"{unit} taken", "Found", "Lift"], lines))
