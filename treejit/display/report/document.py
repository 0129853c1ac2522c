"""A report, and the order of its sections."""

import os
from pathlib import Path

from treejit.data.files import atomic_write
from treejit.display.page import Section, to_fragment, to_page
from treejit.display.report import columns, description, sizing, structure, verdict
from treejit.display.report.findings import Findings, ForestFindings, TreeFindings
from treejit.display.report.measures import MEASURES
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
        """Write the report as one HTML file, which needs no other file and no network.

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
        headings = ", ".join(section.heading for section in self._sections)
        return f"<Report: {headings}>"

    def _repr_html_(self) -> str:
        return to_fragment(self._title, self._sections)


def make_report(
    model: Model, findings: Findings, family: TreeFindings | ForestFindings, title: str | None
) -> Report:
    """Return the report on a fitted model: first how well it does, then what it is made of.

    A function that writes a section returns None if it has nothing to say.
    """
    tested = findings.tested
    measure = MEASURES[model.leaves.judged_by]
    is_forest = isinstance(family, ForestFindings)
    if isinstance(family, TreeFindings) and family.held_out is not None:
        model = model.showing_gaps_at(family.held_out.new_gap_splits)

    sections = [
        verdict.verdict(model, tested, measure.against_baseline),
        description.warnings(model, is_forest, tested, findings.row_warnings),
        description.subject(model, is_forest, tested),
    ]
    if tested is not None:
        sections += measure.sections(model, tested, findings)
    if isinstance(family, TreeFindings):
        sections.append(family.picture._section())
        sections.append(structure.rules(model, family.held_out, tested))
        sections.append(structure.splits_by_hand(model))
        sections.append(sizing.sizing(model))
    else:
        sections.append(description.settings(model, family.parameters, family.score_name))
    sections.append(columns.readings(model))
    sections.append(description.gaps(model, is_forest, tested, findings.gaps))
    sections.append(structure.importances(model, findings.importances, tested))
    if isinstance(family, ForestFindings) and family.dependence and tested is not None:
        sections.append(
            structure.dependence(model, findings.importances, family.dependence, tested)
        )
    if findings.to_sql is not None:
        sections.append(structure.sql(model, findings.to_sql))

    if not title:
        title = f"A {'forest' if is_forest else 'tree'} for {model.target_names}"
    return Report(title, [section for section in sections if section is not None])
