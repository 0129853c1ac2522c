"""A report, and the order of its sections."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from treejit.data.files import atomic_write
from treejit.display.page import Section, to_fragment, to_page
from treejit.display.picture import Picture
from treejit.display.report import description, ranking, structure
from treejit.display.report.accuracy import accuracy
from treejit.display.report.sizing import sizing
from treejit.display.report.tested import Tested
from treejit.display.report.verdict import verdict
from treejit.explain.held_out import RoutedRows
from treejit.model import Model


class Report:
    """One page on a model, as `report` returns it.

    As a cell's last line it shows itself.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(max_depth=2).fit(X[::2], y[::2])
    >>> "The rules" in repr(tree.report())
    True
    """

    def __init__(self, title: str, sections: list[Section]) -> None:
        self._title = title
        self._sections = sections

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as one HTML file, which needs no other file and no network.

        Parameters
        ----------
        path : str or path
            It must end in .html. A browser can print that as PDF.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=2).fit(X[::2], y[::2])
        >>> tree.report(X[1::2], y[1::2]).save("report.html")
        """
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"A report is saved as .html, not {os.fspath(path)!r}. A browser can print that."
            )
        with atomic_write(path) as file:
            file.write(to_page(self._title, self._sections).encode())

    def __repr__(self) -> str:
        return f"<Report: {', '.join(section.heading for section in self._sections)}>"

    def _repr_html_(self) -> str:
        return to_fragment(self._title, self._sections)


class Findings(NamedTuple):
    """What an estimator's own methods say of it, on any given rows."""

    importances: pd.DataFrame  # of the columns in use, by position
    tested: Tested | None
    gains: pd.DataFrame | None
    gaps: dict[int, description.ColumnGaps]  # by position
    remarks: list[str]  # on reading the given rows
    to_sql: Callable[[], str] | None


class TreeFindings(NamedTuple):
    """What only a tree's report has."""

    picture: Picture
    held_out: RoutedRows | None


class ForestFindings(NamedTuple):
    """What only a forest's report has."""

    parameters: dict[str, Any]
    score_name: str  # of the out-of-bag score
    dependence: Callable[[int], pd.DataFrame] | None  # on the column at a position


def make_report(
    model: Model, findings: Findings, own: TreeFindings | ForestFindings, title: str | None
) -> Report:
    """The report on a fitted model: first how it does, and then what it is made of."""
    tested = findings.tested
    is_forest = isinstance(own, ForestFindings)
    if isinstance(own, TreeFindings) and own.held_out is not None:
        model = model.showing_gaps_at(own.held_out.new_gap_splits)
    sections = [
        verdict(model, tested),
        description.warnings(model, is_forest, tested, findings.remarks),
        description.subject(model, is_forest, tested),
    ]
    if tested is not None:
        sections += _RESULTS[model.leaves.judged_by](model, tested, findings.gains)
    if isinstance(own, TreeFindings):
        sections += [
            own.picture._section(),
            structure.rules(model, own.held_out, tested),
            structure.splits_by_hand(model),
            sizing(model),
        ]
    else:
        sections.append(description.settings(model, own.parameters, own.score_name))
    sections.append(description.gaps(model, is_forest, tested, findings.gaps))
    sections.append(structure.importances(model, findings.importances, tested))
    if isinstance(own, ForestFindings) and own.dependence and tested is not None:
        sections.append(structure.dependence(model, findings.importances, own.dependence, tested))
    if findings.to_sql:
        sections.append(structure.sql(model, findings.to_sql))
    usual = f"A {'forest' if is_forest else 'tree'} for {model.target_names}"
    return Report(title or usual, [section for section in sections if section])


def _results_on_decisions(
    model: Model, tested: Tested, gains: pd.DataFrame | None
) -> list[Section | None]:
    return [
        ranking.ranking(model, tested),
        ranking.calibration(model, tested),
        ranking.cut_offs(model, tested),
        ranking.gains(model, gains, tested),
        accuracy(model, tested),
    ]


def _results_on_numbers(
    model: Model, tested: Tested, gains: pd.DataFrame | None
) -> list[Section | None]:
    return [ranking.calibration(model, tested), ranking.gains(model, gains, tested)]


def _no_results(model: Model, tested: Tested, gains: pd.DataFrame | None) -> list[Section | None]:
    return []


#: The sections on the given rows, by what the leaves are `judged_by`.
_RESULTS = {"cost": _results_on_decisions, "error": _results_on_numbers, "loss": _no_results}
