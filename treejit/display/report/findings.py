"""What an estimator hands to its report."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from treejit.display.picture import Picture
from treejit.display.report.description import ColumnGaps
from treejit.display.report.tested import Tested
from treejit.explain.held_out import RoutedRows
from treejit.explain.risk_bands import RiskBands


class Findings(NamedTuple):
    """The results of an estimator's methods that every report is made from."""

    importances: pd.DataFrame  # of the columns in use, by position
    tested: Tested | None  # None if the report was given no rows
    gains: pd.DataFrame | None
    risk_bands: Callable[[], RiskBands] | None  # of the given rows, by their survival curves
    gaps: dict[int, ColumnGaps]  # by position
    row_warnings: list[str]  # from reading the given rows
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
