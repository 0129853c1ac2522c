"""Harrell's concordance: how often the row whose event came first had the higher risk.

Two rows can be compared if one had its event while the other was still watched. A row that was
censored at the time of another's event outlasted it; two events at one time cannot be compared. A
pair counts by the product of its weights, and equal risks get half of that.
"""

import numpy as np

from treejit._jit import Floats, Ints, kernel
from treejit.data import relative


class Concordance:
    """The comparable pairs among some rows, by which any risks for those rows can be judged."""

    def __init__(self, outcomes: Floats, weights: Floats | None) -> None:
        weights = relative(weights, len(outcomes))
        rows = np.flatnonzero(weights)
        times, events = outcomes[rows].T
        codes = 2 * np.unique(times, return_inverse=True)[1] + (events == 0.0)
        by_code = np.argsort(codes)
        # All of these are in the order of the codes.
        self._rows = rows[by_code]
        self._codes = codes[by_code].astype(np.int64)
        self._weights = weights[self._rows]
        self._event_weights = self._weights * events[by_code]

    def of(self, risks: Floats) -> float:
        """Return the concordance of the rows' risks; NaN if no two rows can be compared."""
        concordant, compared = self._as_earlier_row(self._ranks(risks)).sum(axis=1)
        return float(concordant / compared) if compared else np.nan

    def standard_error(self, risks: Floats) -> float:
        """Return the standard error of the concordance, from each row's influence on it."""
        ranks = self._ranks(risks)
        as_later_row = _pair_weights(self._codes, ranks.max() - ranks, self._event_weights)
        concordant, compared = self._as_earlier_row(ranks) + self._weights * as_later_row
        if not compared.any():
            return np.nan
        n_pairs = compared.sum() / 2  # by weight; each pair has two rows
        influences = (concordant - compared * concordant.sum() / compared.sum()) / n_pairs
        return float(np.sqrt(np.sum(influences**2)))

    def _ranks(self, risks: Floats) -> Ints:
        return np.unique(risks[self._rows], return_inverse=True)[1].astype(np.int64)

    def _as_earlier_row(self, ranks: Ints) -> Floats:
        """Return the weight of the concordant pairs, and of all, in which each row comes first."""
        from_the_end = _pair_weights(self._codes[::-1], ranks[::-1], self._weights[::-1])
        return self._event_weights * from_the_end[:, ::-1]


def _pair_weights(codes: Ints, ranks: Ints, weights: Floats) -> Floats:
    """Return for each row the weight of the earlier rows of lower rank, and of all those rows.

    The rows are sorted by their codes, and a row of the same code does not count as earlier.
    """
    results = np.empty((2, len(codes)))
    partial_sums = np.zeros(ranks.max() + 2)
    _sum_earlier_rows(codes.copy(), ranks.copy(), weights.copy(), partial_sums, results)
    return results


@kernel
def _sum_earlier_rows(
    codes: Ints, ranks: Ints, weights: Floats, partial_sums: Floats, results: Floats
) -> None:
    """Write `_pair_weights`. `partial_sums` is a Fenwick tree of the weight at each rank."""
    n_entered = 0
    entered_weight = 0.0
    for i in range(len(codes)):
        while codes[n_entered] != codes[i]:
            entered_weight += weights[n_entered]
            place = ranks[n_entered] + 1
            while place < len(partial_sums):
                partial_sums[place] += weights[n_entered]
                place += place & -place
            n_entered += 1
        # The mean of the weight below a rank, and of that up to the rank, counts a tie as a half.
        total = 0.0
        for end in range(ranks[i], ranks[i] + 2):
            place = end
            while place > 0:
                total += partial_sums[place]
                place -= place & -place
        results[0, i] = total / 2
        results[1, i] = entered_weight
