"""The report's sections on how well predictions order the rows, and whether they come true."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.sketches import calibration_chart
from treejit.display.report.tested import Mask, Tested
from treejit.display.report.verdict import cut_off, has_weighted_chances
from treejit.display.scene import share_unit
from treejit.explain.gains import bands_of
from treejit.model import Model, words

_MOST_BANDS = 10
_ROWS_IN_BAND = 25
_MOST_GAINS_LINES = 20
_CUT_OFFS = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
_LEAST_CHANGE = 0.005  # in the share of rows flagged, between the cut-offs that are listed


def ranking(model: Model, tested: Tested) -> Section | None:
    """Write the section on each class's AUC, unless the rows give none."""
    aucs = {}
    for code, chances in tested.chances.items():
        is_of_class = tested.true_classes == code
        if is_of_class.any() and not is_of_class.all():
            aucs[code] = roc_auc_score(is_of_class, chances, sample_weight=tested.shares)
    if not aucs:
        return None
    scale = "A coin would score 0.5, and a perfect model 1."
    event = model.leaves.common_column
    if event is not None:
        body = markup.paragraph(
            f"Its AUC on {tested.name} is {aucs[event]:.3f}{tested.by_weight}.",
            f"That is how often a row with {model.leaves.outcome_name} gets a higher chance than "
            "a row without.",
            scale,
        )
    else:
        meaning = "AUC is how often a row of a class gets a higher chance of it than another row."
        labels = model.target.labels
        lines = [[words.label(labels[code]), f"{auc:.3f}"] for code, auc in aucs.items()]
        body = markup.paragraph(meaning, scale)
        body += markup.table(["Class", f"AUC{tested.by_weight}"], lines)
    return Section("How well it ranks", body)


def calibration(model: Model, tested: Tested) -> Section:
    """Write the section that sets what was predicted against what was observed, by band."""
    leaves = model.leaves
    weights = tested.outcomes.weights  # not the shares, since exposures must keep their units
    if weights is None:
        weights = np.ones(tested.n_rows)
    n_bands = min(max(tested.n_rows // _ROWS_IN_BAND, 2), _MOST_BANDS)
    bands = bands_of(tested.shown_values, weights, n_bands)
    predicted = np.bincount(bands, weights * tested.shown_values) / np.bincount(bands, weights)
    outcomes = leaves.outcomes(tested.outcomes.targets, weights, tested.shown)
    observed, lows, highs = leaves.estimate(bands, len(predicted), outcomes, weights)

    lines = []
    for band, n_rows in enumerate(np.bincount(bands).tolist()):
        observed_text = leaves.format(observed[band])
        has_interval = lows[band] <= highs[band]  # which is false for NaN
        if has_interval:
            observed_text += f" ({leaves.format(lows[band])} to {leaves.format(highs[band])})"
        lines.append([leaves.format(predicted[band]), f"{n_rows:,}", observed_text])
    titles = [f"Predicted{tested.by_weight}", "Rows", f"Observed{tested.by_weight}"]

    body = _how_to_read_calibration(model, tested)
    body += calibration_chart(predicted, observed, lows, highs, leaves.format)
    body += markup.table(titles, lines)
    return Section("Predicted against observed", body)


def _how_to_read_calibration(model: Model, tested: Tested) -> str:
    prediction_name = model.leaves.prediction_name
    if model.target.is_rate:
        prediction_name += " per unit of exposure"
    sentences = [
        f"Here {tested.name} are in bands, by the model's {prediction_name}.",
        "If the model is right, each band's dot lies on the dashed line, or its 95% interval "
        "reaches that line.",
    ]
    if has_weighted_chances(model):
        sentences.append(
            "These chances include the weights of the classes, so they are not the rates to expect."
        )
    return markup.paragraph(*sentences)


def cut_offs(model: Model, tested: Tested) -> Section | None:
    """Write the section on the decisions at round cut-offs, if the model has one cut-off."""
    model_cut_off = cut_off(model)
    if model_cut_off is None:
        return None
    label = words.label(model.target.labels[model.ranking_column])
    every_row = np.ones(tested.n_rows, np.bool_)

    lines = [[f"Always {label}", *_cut_off_cells(model, tested, every_row)]]
    flagged_by_cut_off = _flagged_by_cut_off(model, tested, model_cut_off)
    for chance in sorted(flagged_by_cut_off):
        is_models = chance == model_cut_off
        name = f"{100 * chance:.3g}% (the model's)" if is_models else f"{100 * chance:g}%"
        lines.append([name, *_cut_off_cells(model, tested, flagged_by_cut_off[chance])])
    lines.append([f"Never {label}", *_cut_off_cells(model, tested, ~every_row)])

    titles = [
        "Cut-off",
        f"Answered {label}{tested.by_weight}",
        f"Rate of {label} among the rest{tested.by_weight}",
        f"Share of {label} found{tested.by_weight}",
        f"Cost of a row{tested.by_weight}",
    ]
    meaning = markup.paragraph(
        f"What would happen to {tested.name} if it answered {label} above another chance.",
        "A cut-off that is picked from this table will do a little worse on new rows.",
    )
    return Section("Other cut-offs", meaning + markup.table(titles, lines, stacks=False))


def _flagged_by_cut_off(model: Model, tested: Tested, model_cut_off: float) -> dict[float, Mask]:
    """Return which rows are predicted as the event, at each cut-off that is worth listing.

    A round cut-off is left out if it flags about as many rows as one that is listed already.
    """
    event = model.ranking_column
    shares = tested.shares
    flagged = {model_cut_off: tested.predicted_classes == event}
    listed_shares = [0.0, 1.0, shares @ flagged[model_cut_off]]
    for chance in _CUT_OFFS:
        is_flagged = tested.chances[event] > chance
        flagged_share = shares @ is_flagged
        change = min(abs(flagged_share - listed) for listed in listed_shares)
        if chance != model_cut_off and change >= _LEAST_CHANGE:
            flagged[chance] = is_flagged
            listed_shares.append(flagged_share)
    return flagged


def _cut_off_cells(model: Model, tested: Tested, is_flagged: Mask) -> list[str]:
    """Return the figures for one cut-off, given the rows that it predicts as the event."""
    event = model.ranking_column
    is_event = tested.true_classes == event
    decisions = np.where(is_flagged, event, 1 - event)
    costs = model.target.cost_matrix[tested.true_classes, decisions]
    return [
        tested.percent(is_flagged),
        tested.percent(is_event, among=~is_flagged),
        tested.percent(is_flagged, among=is_event),
        words.number(float(tested.shares @ costs), 3),
    ]


def gains(model: Model, table: pd.DataFrame | None, tested: Tested) -> Section | None:
    """Write the section on the table of `gains()`, if the outcome can be divided into shares."""
    if table is None:
        return None
    table = table[table["n"] > 0]
    averages = table[model.leaves.average_name]
    if (averages < 0).any() or not (averages > 0).any():
        return None
    if len(table) > _MOST_GAINS_LINES:  # keep the first line that reaches each round share
        round_shares = np.linspace(0, 1, _MOST_GAINS_LINES + 1)[1:]
        kept_lines = np.searchsorted(table["cum_share"], round_shares - 1e-9)
        table = table.iloc[np.unique(kept_lines)]

    lines = []
    for share, capture in zip(table["cum_share"], table["cum_capture"], strict=True):
        lift = capture / share
        lines.append((words.percent(share), words.percent(capture), f"{lift:.1f}"))
    unit = share_unit(model.target, tested.given.is_weighted).capitalize()
    titles = [f"{unit} taken", f"Found{tested.by_weight}", f"Lift{tested.by_weight}"]
    meaning = markup.paragraph(
        f"Taking {tested.name} from the highest prediction down, what share of "
        f"{model.leaves.total_name} is found? Lift is how many times as much as by taking rows at "
        "random."
    )
    return Section("Gains", meaning + markup.table(titles, lines))
