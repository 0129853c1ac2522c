"""Kaplan-Meier curves of groups of weighted rows."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix

from treejit._jit import NONE, Floats, Ints, kernel
from treejit.model.leaves.intervals import NORMAL_REACH

#: A curve has fallen to a half once it is this low. Products of fractions round.
_HALF = 0.5 + 1e-12


class SurvivalCurves(NamedTuple):
    """The curves of some groups of rows, at some times."""

    #: The chance of lasting past each time, shaped (groups, times). It is NaN past a group's last
    #: time, unless the curve has reached 0.
    survival: Floats
    #: Greenwood's variance of the logarithm of `survival`, if each unit of weight were one row.
    variance: Floats
    #: By group: the first time at which the curve is a half or less. It is infinite if there is
    #: none, and NaN for a group without rows.
    medians: Floats

    @classmethod
    def of(cls, weights: Any, distinct: Floats, times: Floats) -> Self:
        """Return the curves from a sparse matrix of each group's weight of each code.

        A group's entries must be in order. The codes stand for the `distinct` times.
        """
        n_groups = weights.shape[0]
        starts = weights.indptr.astype(np.int64)
        codes = weights.indices.astype(np.int64)
        by_time = np.argsort(times)
        stops = 2 * np.searchsorted(distinct, times[by_time], "right")
        results = np.empty((2, n_groups, len(times)))
        halfway = np.full(n_groups, NONE, np.int64)
        _kaplan_meier(starts, codes, weights.data, stops, np.empty(len(codes)), results, halfway)
        survival, variance = results[:, :, np.argsort(by_time)]

        has_rows = np.diff(starts) > 0
        last_times = np.full(n_groups, -np.inf)
        last_times[has_rows] = distinct[codes[starts[1:][has_rows] - 1] // 2]
        survival[(times > last_times[:, None]) & (survival > 0.0)] = np.nan
        medians = np.where(halfway == NONE, np.inf, distinct[halfway // 2])
        return cls(survival, variance, np.where(has_rows, medians, np.nan))

    @classmethod
    def of_rows(
        cls, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats, times: Floats
    ) -> Self:
        """Return the curves of rows whose `outcomes` start with their times and their events."""
        distinct, places = np.unique(outcomes[:, 0], return_inverse=True)
        codes = 2 * places + (outcomes[:, 1] == 0.0)
        by_code = csr_matrix((weights, (groups, codes)), (n_groups, 2 * len(distinct)))
        return cls.of(by_code, distinct, times)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def band(self, row_weights: Floats) -> tuple[Floats, Floats]:
        """Return the ends of a 95% interval at each time, found on the scale of log(-log S).

        `row_weights` is for each group the weight that tells as much as one row. A curve that is
        still 1, or is 0, has an interval of no width.
        """
        error = np.sqrt(self.variance * row_weights[:, None]) / -np.log(self.survival)
        is_inside = (self.survival > 0.0) & (self.survival < 1.0)
        factor = np.exp(NORMAL_REACH * np.where(is_inside, error, 0.0))
        return self.survival**factor, self.survival ** (1.0 / factor)


@kernel
def _kaplan_meier(
    starts: Ints,
    codes: Ints,
    weights: Floats,
    stops: Ints,
    later_weights: Floats,
    results: Floats,
    halfway: Ints,
) -> None:
    """Write each group's survival and variance, after its codes below each of some rising `stops`.

    `halfway` gets the code at which a curve falls to a half. `later_weights` is scratch space.
    """
    for group in range(len(starts) - 1):
        # Summed from the end, the weight that outlasts an entry is accurate however small it is.
        later = 0.0
        for i in range(starts[group + 1] - 1, starts[group] - 1, -1):
            later_weights[i] = later
            later += weights[i]

        survival = 1.0
        variance = 0.0
        i = starts[group]
        for k in range(len(stops) + 1):  # the last round goes on to the end, for the median
            while i < starts[group + 1] and (k == len(stops) or codes[i] < stops[k]):
                if codes[i] % 2 == 0 and weights[i] > 0.0:
                    at_risk = later_weights[i] + weights[i]
                    survival *= later_weights[i] / at_risk
                    if later_weights[i] > 0.0:
                        variance += weights[i] / at_risk / later_weights[i]
                    if survival <= _HALF and halfway[group] == NONE:
                        halfway[group] = codes[i]
                i += 1
            if k < len(stops):
                results[0, group, k] = survival
                results[1, group, k] = variance
