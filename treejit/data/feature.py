"""`Feature`: a column, and a way to read it."""

import re
import zlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data import cells
from treejit.data.messages import quote
from treejit.data.readings import READINGS, Reading
from treejit.data.spellings import NOTHING, LevelKeys

MAX_LEVELS = 65_535


@dataclass(frozen=True)
class Feature:
    """A column's label, the way to read the column, and what `fit` learned of it."""

    name: Hashable  # the column's label, which all the features of one column share
    kind: str  # the `kind` of a `Reading`
    levels: tuple[Any, ...] = ()  # for categories, what the codes 0, 1, 2, ... stand for
    dtype: str = ""  # as pandas held the column at fit, which decides how a query is written
    main: "Feature | None" = None  # of a derived feature: the main feature of its column

    # For numbers and times.
    text_format: str = ""  # if the column was text at fit: its format, as in `parsing.py`
    strays: tuple[str, ...] = ()  # some texts that the format could not read
    zone: str = ""  # of times that had one: a `local_time.zone_name`. Formats 1 and 2 have none.
    is_idle: bool = False  # of a calendar part: whether it showed no effect; see `seasons.py`

    # For levels.
    folding: str = NOTHING  # which differences between two spellings are ignored
    variants: tuple[tuple[Any, int], ...] = ()  # the other spellings that were seen, with codes
    #: The value of a level that `fit` did not see. In formats 1 and 2 such a level is missing.
    unseen_value: float | None = None
    #: The share of the rows whose level no other row has. So many new rows will have a new level.
    lone_share: float | None = None
    is_judged: bool = False  # whether trees split on the levels' scores, and not on subsets
    scores: tuple[float, ...] = ()  # of a scored feature, by level; see `level_scores.py`
    response: int = 0  # the number of the response that the scores are of
    is_grouped: bool = False  # whether the fit's `groups` stayed whole in cross-fitting

    def renamed(self, name: Hashable) -> "Feature":
        """Return the same feature of another column. That is far quicker than making one anew."""
        feature = object.__new__(Feature)
        vars(feature).update(vars(self), name=name)
        return feature

    @property
    def reading(self) -> Reading:
        """The way in which the column's cells become this feature's values."""
        return READINGS[self.kind]

    @property
    def n_unordered_levels(self) -> int:
        """The number of levels of which a split takes a subset; 0 if splits have thresholds."""
        return len(self.levels) if self.reading.splits_by_subset else 0

    @property
    def has_level_values(self) -> bool:
        """Whether splits have thresholds on the `level_values`, and so part sets of levels."""
        return bool(self.levels) and not self.reading.splits_by_subset

    @cached_property
    def level_values(self) -> Floats:
        """The value of each level: its score if it has one, or else its code."""
        return np.array(self.scores or range(len(self.levels)), np.float64)

    @property
    def unseen_or_missing(self) -> float:
        """The `unseen_value`, or NaN if an unseen level is a missing value."""
        return np.nan if self.unseen_value is None else self.unseen_value

    @property
    def seen_cells(self) -> list[tuple[Any, int]]:
        """Every spelling that `fit` saw, with its level's code."""
        usual = [(level, code) for code, level in enumerate(self.levels)]
        return [*usual, *self.variants]

    @cached_property
    def level_keys(self) -> LevelKeys:
        """What finds the level that a cell spells."""
        return LevelKeys(self.seen_cells, self.folding)

    @cached_property
    def level_hashes(self) -> Floats:
        """For each level, a number that depends on its text alone; and last NaN, for a gap."""
        texts = [str(level).encode("utf-8", "surrogatepass") for level in self.levels]
        return np.array([*map(zlib.crc32, texts), np.nan], np.float64)

    @cached_property
    def float_type(self) -> Any:
        """The NumPy type to which the column rounds a number that is stored in it."""
        narrow = re.match("float(16|32)", self.dtype.lower())
        return np.dtype(narrow[0] if narrow else "float64").type

    def shortest(self, value: float) -> float:
        """Return the number of fewest digits that the column would store as a value.

        A value that the column cannot hold is returned as it is.
        """
        if self.float_type is np.float64:
            return value
        with np.errstate(over="ignore"):
            narrow = self.float_type(value)
        return float(str(narrow)) if float(narrow) == value else value

    def at_most(self, value: float) -> float:
        """Return the greatest number of the column's float type that does not pass a value."""
        with np.errstate(over="ignore"):
            narrow = self.float_type(value)
            if float(narrow) > value:
                narrow = np.nextafter(narrow, self.float_type(-np.inf))
        return float(narrow)

    def reads_like(self, other: "Feature") -> bool:
        """Return whether two features turn the same column into the same values."""
        if cells.family_of(self.kind) != cells.family_of(other.kind):
            return False
        if self.main and other.main and self.main.zone != other.main.zone:
            return False
        if self.text_format and other.text_format and self.text_format != other.text_format:
            return False
        return (self.name, self.levels, self.scores) == (other.name, other.levels, other.scores)

    def read(self, column: pd.Series, warnings: list[str]) -> Floats:
        """Return a column as a main feature's values. Add anything doubtful to `warnings`."""
        return self.reading.read(self, cells.unwrapped(column), warnings)


def refuse_exposure(feature: Feature) -> None:
    """Raise ValueError if a column that the user names as a feature is the exposure."""
    if feature.kind == "exposure":
        raise ValueError(
            f"Column {quote(feature.name)} is the exposure_column, and no feature. To use its "
            "values as a feature too, copy it under another name and refit."
        )
