"""How well a model's chances or numbers order the rows, and whether they come true."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.sketches import calibration_chart
from treejit.display.report.tested import Tested
from treejit.display.report.verdict import cut_off, has_weighted_chances
from treejit.explain.gains import bands_of
from treejit.model import Model, words

_MOST_BANDS = 10
_ROWS_IN_BAND = 25
_MOST_GAINS = 20
_CUT_OFFS = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
_LEAST_CHANGE = 0.005  # of the rows, between the cut-offs that are listed


def ranking(model: Model, tested: Tested) -> Section | None:
    """The AUC of each class that has chances. None if there is no such class among the rows."""
    areas = {}
    for code, chances in tested.chances.items():
        is_class = tested.truth == code
        if is_class.any() and not is_class.all():
            areas[code] = roc_auc_score(is_class, chances, sample_weight=tested.shares)
    if not areas:
        return None
    scale = "A coin would score 0.5, and a perfect model 1."
    if (event := model.target.event) is not None:
        text = markup.paragraph(
            f"Its AUC on {tested.rows} is {areas[event]:.3f}{tested.by_weight}.",
            f"That is how often a row with {words.event(model.target)} gets a higher chance than "
            "a row without.",
            scale,
        )
    else:
        meaning = "AUC is how often a row of a class gets a higher chance of it than another row."
        lines = [[words.label(model.target.labels[k]), f"{x:.3f}"] for k, x in areas.items()]
        text = markup.paragraph(meaning, scale)
        text += markup.table(["Class", f"AUC{tested.by_weight}"], lines)
    return Section("How well it ranks", text)


def calibration(model: Model, tested: Tested) -> Section:
    """What was predicted against what was observed, by band."""
    leaves = model.leaves
    weights = tested.outcomes.weights
    weights = np.ones(tested.n_rows) if weights is None else weights  # exposures keep their units
    predicted = tested.shown_values
    outcomes = leaves.outcomes(tested.outcomes.targets, weights, tested.shown)
    subject = leaves.prediction_name
    if model.target.is_rate:
        subject += " per unit of exposure"
    n_bins = min(max(tested.n_rows // _ROWS_IN_BAND, 2), _MOST_BANDS)
    bands = bands_of(predicted, weights, n_bins)
    said = np.bincount(bands, weights * predicted) / np.bincount(bands, weights)
    found, lows, highs = leaves.estimate(bands, len(said), outcomes, weights)
    write = leaves.format
    meaning = markup.paragraph(
        f"Here {tested.rows} are in bands, by the model's {subject}.",
        "If the model is right, each band's dot lies on the dashed line, or its 95% interval "
        "reaches that line.",
        "These chances include the weights of the classes, so they are not the rates to expect."
        if has_weighted_chances(model)
        else "",
    )
    lines = []
    for band, n_rows in enumerate(np.bincount(bands).tolist()):
        observed = write(found[band])
        if lows[band] <= highs[band]:
            observed += f" ({write(lows[band])} to {write(highs[band])})"
        lines.append([write(said[band]), f"{n_rows:,}", observed])
    titles = [f"Predicted{tested.by_weight}", "Rows", f"Observed{tested.by_weight}"]
    chart = calibration_chart(said, found, lows, highs, write)
    return Section("Predicted against observed", meaning + chart + markup.table(titles, lines))


def cut_offs(model: Model, tested: Tested) -> Section | None:
    """What the decisions would be at round cut-offs. None unless there are two classes."""
    if (own := cut_off(model)) is None:
        return None
    target = model.target
    event = model.ranking_column
    shares = tested.shares
    label = words.label(target.labels[event])
    is_event = tested.truth == event

    def share(of: np.ndarray, among: np.ndarray) -> str:
        return words.percent(np.average(of[among], weights=shares[among])) if among.any() else "–"

    def line(name: str, is_flagged: np.ndarray) -> list[str]:
        costs = target.cost_matrix[tested.truth, np.where(is_flagged, event, 1 - event)]
        return [
            name,
            words.percent(np.average(is_flagged, weights=shares)),
            share(is_event, ~is_flagged),
            share(is_flagged, is_event),
            words.number(float(shares @ costs), 3),
        ]

    is_flagged = tested.answers == event
    lines = {own: line(f"{100 * own:.3g}% (the model's)", is_flagged)}
    listed = [0.0, 1.0, shares @ is_flagged]
    for chance in _CUT_OFFS:
        is_flagged = tested.chances[event] > chance
        if chance != own and np.abs(shares @ is_flagged - np.array(listed)).min() >= _LEAST_CHANGE:
            lines[chance] = line(f"{100 * chance:g}%", is_flagged)
            listed.append(shares @ is_flagged)
    lines[-1.0] = line(f"Always {label}", np.ones(tested.n_rows, np.bool_))
    lines[2.0] = line(f"Never {label}", np.zeros(tested.n_rows, np.bool_))
    meaning = markup.paragraph(
        f"What would happen to {tested.rows} if it answered {label} above another chance.",
        "A cut-off that is picked from this table will do a little worse on new rows.",
    )
    names = f"Answered {label}", f"Rate of {label} among the rest", f"Share of {label} found"
    titles = [title + tested.by_weight for title in (*names, "Cost of a row")]
    table = markup.table(
        ["Cut-off", *titles], [lines[chance] for chance in sorted(lines)], stacks=False
    )
    return Section("Other cut-offs", meaning + table)


def gains(model: Model, table: pd.DataFrame | None, tested: Tested) -> Section | None:
    """The table of `gains()`. None if there is none, or there can be no share of the outcome."""
    if table is None:
        return None
    table = table[table["n"] > 0]
    amounts = table[model.leaves.average_name]
    if (amounts < 0).any() or not (amounts > 0).any():
        return None
    what = model.leaves.total_name
    steps = np.searchsorted(table["cum_share"], np.linspace(0, 1, _MOST_GAINS + 1)[1:] - 1e-9)
    table = table.iloc[np.unique(steps)] if len(table) > _MOST_GAINS else table
    pairs = zip(table["cum_share"], table["cum_capture"], strict=True)
    lines = [(words.percent(share), words.percent(x), f"{x / share:.1f}") for share, x in pairs]
    meaning = markup.paragraph(
        f"Taking {tested.rows} from the highest prediction down, what share of {what} is "
        "found? Lift is how many times as much as by taking rows at random."
    )
    unit = "Exposure" if model.target.is_rate else "Weight" if tested.given.is_weighted else "Rows"
    titles = [f"{unit} taken", f"Found{tested.by_weight}", f"Lift{tested.by_weight}"]
    return Section("Gains", meaning + markup.table(titles, lines))
