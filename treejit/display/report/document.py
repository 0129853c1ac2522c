"""A report, and the order of its sections."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from treejit.data.files import atomic_write
from treejit.display.page import Section, to_fragment, to_page
from treejit.display.report import description, performance, structure
from treejit.model import words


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
        self._title, self._sections = title, sections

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
    """What an estimator's own methods say of it, on any held-out rows."""

    picture: Any  # None for a forest
    rules: pd.DataFrame | None
    importances: pd.DataFrame  # of the columns in use, by position
    tested: performance.Tested | None
    gains: pd.DataFrame | None
    dependence: Callable[[int], pd.DataFrame] | None  # on such a column
    to_sql: Callable[[], str] | None
    remarks: list[str]  # on reading those rows


def make_report(model: Any, findings: Findings, title: str | None) -> Report:
    """The report on a fitted `Model`."""
    picture, rules, importances, tested, gains, dependence, to_sql, remarks = findings
    sections = [
        description.subject(model, picture is None, tested),
        description.warnings(model, picture is None, tested, remarks),
        picture and picture._section(),
        None if rules is None else structure.rules(model, rules),
        picture and structure.splits_by_hand(model),
        picture and description.sizing(model),
        tested and performance.errors(model, tested),
        None if gains is None or not tested else performance.gains(model, gains, tested),
        structure.importances(model, importances),
        dependence and structure.dependence(model, importances, dependence),
        to_sql and structure.sql(model, to_sql),
    ]
    usual = f"A {'tree' if picture else 'forest'} for {words.target_names(model)}"
    return Report(title or usual, [section for section in sections if section])
