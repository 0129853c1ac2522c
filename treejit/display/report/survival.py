"""The report's sections on a survival model: its concordance, and its curves by band of risk."""

import numpy as np

from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.sketches import curves_chart
from treejit.display.report.tested import Tested
from treejit.explain.risk_bands import RiskBands
from treejit.model import Model, words
from treejit.model.leaves.intervals import NORMAL_REACH
from treejit.model.survival.concordance import Concordance

#: From the highest risk down, by the number of bands.
_BAND_NAMES = {
    1: ["All rows"],
    2: ["Higher risk", "Lower risk"],
    3: ["Highest risk", "Middle risk", "Lowest risk"],
    4: ["Highest risk", "High risk", "Low risk", "Lowest risk"],
}
_LEAST_EVENTS = 10  # for an interval of the concordance
_TABLE_SHARES = 0.25, 0.5, 0.75  # of the way to the last time


def on_concordance(model: Model, tested: Tested) -> str:
    """Write the verdict: whether the risks order the rows better than a coin would."""
    pairs = Concordance(tested.outcomes.targets, tested.shares)
    concordance = pairs.of(tested.predicted)
    if np.isnan(concordance):
        reason = "No event among them came while another row was still watched."
        return markup.lead("These rows cannot tell.", reason)
    reach = NORMAL_REACH * pairs.standard_error(tested.predicted)
    low = max(concordance - reach, 0.0)
    high = min(concordance + reach, 1.0)
    interval = f" (95% interval {low:.3f} to {high:.3f})"

    if tested.given.overlap:
        conclusion = tested.overlap_conclusion
    elif np.ptp(tested.predicted) == 0.0:
        conclusion = "No, it does just the same.", "It gives all these rows one risk."
    elif tested.outcomes.targets[:, 1].sum() < _LEAST_EVENTS:
        conclusion = "These rows cannot tell.", f"They have fewer than {_LEAST_EVENTS} events."
        interval = ""
    elif low > 0.5:
        conclusion = "Yes.", ""
    elif high < 0.5:
        conclusion = "No, it does worse.", ""
    else:
        conclusion = "Not clearly.", "The difference is within chance."
    return markup.lead(
        *conclusion,
        f"On {tested.name}, its concordance is {concordance:.3f}{tested.by_weight}{interval}.",
        "That is how often, of two rows, it gives the higher risk to the one whose event came "
        "first. One risk for every row would score 0.5, and a perfect model 1.",
    )


def curves(model: Model, bands: RiskBands, tested: Tested) -> Section:
    """Write the section that sets each band's predicted curve against its observed one."""
    leaves = model.survival
    names = _BAND_NAMES[len(bands.n_rows)]
    body = markup.paragraph(
        f"Each panel holds {tested.name} that have about the same risk.",
        f"A solid line is the share of them that lasted without the event{tested.by_weight}, and "
        "the tint is its 95% interval. A dashed line is what the model predicted for those rows.",
        "If the model is right, each dashed line stays mostly within its tint.",
    )
    last_label = leaves.time_text(bands.times[-1])
    body += curves_chart(bands, names, last_label)

    lines = []
    for band, name in enumerate(names):
        label = f"{name} ({leaves.format(bands.risks[band])}, {bands.n_rows[band]:,} rows)"
        for share in _TABLE_SHARES:
            place = round(share * (len(bands.times) - 1))
            time = leaves.time_text(bands.times[place])
            lines.append([label, time, *_cells_at(bands, band, place)])
            label = ""  # a band is named on its first line
    titles = ["Band", "Time", f"Predicted{tested.by_weight}", f"Observed{tested.by_weight}"]
    return Section("Curves by band of risk", body + markup.table(titles, lines))


def _cells_at(bands: RiskBands, band: int, place: int) -> tuple[str, str]:
    """Return one band's predicted share at one time, and its observed share with the interval."""
    curves = bands.predicted, bands.observed, bands.low, bands.high
    shares = [curve[band, place] for curve in curves]
    predicted, observed, low, high = ("–" if np.isnan(x) else words.percent(x) for x in shares)
    if shares[2] < shares[3]:
        observed += f" ({low} to {high})"
    return predicted, observed
