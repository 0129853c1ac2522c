"""How many values each column lacked at fit, to notice one that later arrives far emptier."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import hypergeom

from treejit._jit import Floats
from treejit.data.matrix import Matrix, spread_rows
from treejit.data.messages import quote

_SAMPLE_ROWS = 1_024
_LEAST_ROWS = 20
#: A column is far emptier if it keeps at most this much of its share of present values, and if
#: so large a fall is less likely than this by chance.
_MOST_KEPT = 2 / 3
_MOST_CHANCE = 1e-6


@dataclass(frozen=True)
class Gaps:
    """Each column's share of missing values, in a sample of `n_rows` training rows."""

    n_rows: int
    shares: tuple[float, ...]
    #: Whether one tree refuses a column that has gone blank. A model of format 2 only warns.
    refuses_blank: bool = False

    @classmethod
    def of(cls, matrix: Matrix, without_gaps: Container[int]) -> Self:
        """Return the gaps of a table, some of whose features are known to have none."""
        shares = np.zeros(len(matrix.columns))
        others = [i for i in range(len(shares)) if i not in without_gaps]
        shares[others] = _missing_shares(matrix, others)
        return cls(min(matrix.n_rows, _SAMPLE_ROWS), tuple(shares.tolist()), refuses_blank=True)

    def refuse_blank(self, column: int, name: Any, n_missing: int, n_rows: int) -> None:
        """Raise ValueError if one of the `suspects` was complete at fit, and now has no value."""
        if self.refuses_blank and n_missing == n_rows and not self.shares[column]:
            raise ValueError(
                f"Column {quote(name)} is blank in all {n_rows:,} rows. It had no gaps at fit, and "
                "the tree splits on it, so the predictions would be guesses. Check how the column "
                "was read or joined and fill it, or refit on rows that have such gaps."
            )

    def suspects(self, matrix: Matrix, features: Sequence[int]) -> list[int]:
        """Return the features, among some, that are far emptier in a sample of these rows."""
        if matrix.n_rows < _LEAST_ROWS or not len(features):
            return []
        shares = zip(features, _missing_shares(matrix, list(features)).tolist(), strict=True)
        n_rows = min(matrix.n_rows, _SAMPLE_ROWS)
        return [i for i, share in shares if share == 1.0 or self._is_far_emptier(i, share, n_rows)]

    def on_column(self, feature: int, name: Any, n_missing: int, n_rows: int) -> list[str]:
        """Return a warning on one of the `suspects`, if a count of all rows bears it out."""
        if not self._is_far_emptier(feature, n_missing / n_rows, n_rows):
            return []
        return [
            f"Column {quote(name)} is missing in {n_missing:,} of {n_rows:,} rows "
            f"({n_missing / n_rows:.0%}), against about {self.shares[feature]:.0%} at fit. The "
            "model uses it, so their predictions may be far off. Check how it was read or joined."
        ]

    def _is_far_emptier(self, feature: int, share: float, n_rows: int) -> bool:
        share_at_fit = self.shares[feature]
        if 1.0 - share > _MOST_KEPT * (1.0 - share_at_fit):
            return False
        n_now = round(share * n_rows)
        n_before = round(share_at_fit * self.n_rows)
        chance = hypergeom.sf(n_now - 1, n_rows + self.n_rows, n_now + n_before, n_rows)
        return bool(chance < _MOST_CHANCE)  # by Fisher's exact test


def _missing_shares(matrix: Matrix, features: Any) -> Floats:
    rows = spread_rows(matrix.n_rows, _SAMPLE_ROWS)
    return matrix.count_missing(rows, features) / len(rows)
