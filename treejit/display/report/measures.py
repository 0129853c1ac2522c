"""The *measures* by which a report judges a model. Each kind of leaf names one as `judged_by`."""

from collections.abc import Callable
from typing import NamedTuple

from treejit.display.page import Section
from treejit.display.report import accuracy, ranking, survival, verdict
from treejit.display.report.findings import Findings
from treejit.display.report.tested import Tested
from treejit.model import Model

Sections = list[Section | None]


class Measure(NamedTuple):
    """What a report writes about held-out rows."""

    against_baseline: Callable[[Model, Tested], str]  # the body of the verdict
    sections: Callable[[Model, Tested, Findings], Sections]


def _on_classes(model: Model, tested: Tested, findings: Findings) -> Sections:
    return [
        ranking.ranking(model, tested),
        ranking.calibration(model, tested),
        ranking.cut_offs(model, tested),
        ranking.gains(model, findings.gains, tested),
        accuracy.accuracy(model, tested),
    ]


def _on_numbers(model: Model, tested: Tested, findings: Findings) -> Sections:
    return [ranking.calibration(model, tested), ranking.gains(model, findings.gains, tested)]


def _on_curves(model: Model, tested: Tested, findings: Findings) -> Sections:
    assert findings.risk_bands is not None
    curves = survival.curves(model, findings.risk_bands(), tested)
    return [curves, ranking.calibration(model, tested)]


def _no_sections(model: Model, tested: Tested, findings: Findings) -> Sections:
    return []


MEASURES = {
    "cost": Measure(verdict.on_classes, _on_classes),
    "error": Measure(verdict.on_errors, _on_numbers),
    "loss": Measure(verdict.on_custom_loss, _no_sections),  # the verdict says all
    "concordance": Measure(survival.on_concordance, _on_curves),
}
