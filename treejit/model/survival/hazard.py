"""The pooled hazard of a table, and how each row's outcome compares with that hazard.

A row's *expected* events are the pooled (Nelson-Aalen) hazard, summed up to the row's time. Its
*log-rank score* is its event less those expected. Both follow from the order of the times alone.

Codes are those of `model/kept_targets.py`: twice a time's place, plus 1 if the row was censored.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Floats
from treejit.data import Dataset
from treejit.model.kept_targets import KeptTargets, coded_alike


@dataclass(frozen=True, eq=False)
class Baseline:
    """The pooled hazard of some rows."""

    times: Floats  # distinct, and in rising order
    events: Floats  # the weight of the events at each time
    hazards: Floats  # that weight, over the weight of the rows that were still watched

    @classmethod
    def of(cls, records: Sequence[KeptTargets]) -> Self:
        """Return the baseline of the rows of some trees."""
        records = coded_alike(records)
        times = records[0].distinct
        unit = max(float(record.weights.max()) for record in records)
        by_code = np.zeros(2 * len(times))
        for record in records:
            by_code += np.bincount(record.codes, record.weights / unit, len(by_code))
        events = by_code[::2]
        at_risk = by_code[::-1].cumsum()[::-1][::2]
        return cls(times, events, events / np.where(at_risk, at_risk, 1.0))

    @cached_property
    def by_code(self) -> Floats:
        """The event and the expected events of each code, shaped (codes, 2)."""
        return self._weighted_by(np.ones(len(self.times)))

    @cached_property
    def scores(self) -> Floats:
        """The log-rank score of each code."""
        return self.by_code[:, 0] - self.by_code[:, 1]

    @cached_property
    def crossing_scores(self) -> Floats:
        """The score of each code by which hazards that cross are told apart.

        An early event counts for a row, and a late one against it. The weights fall evenly over the
        events, and are scaled to give the variance of the log-rank scores.
        """
        share_before = (self.events.cumsum() - self.events / 2) / (self.events.sum() or 1.0)
        observed, expected = self._weighted_by(math.sqrt(3.0) * (1.0 - 2.0 * share_before)).T
        return observed - expected

    def _weighted_by(self, time_weights: Floats) -> Floats:
        """Return `by_code` as it would be if the events at each time had some weight."""
        terms = np.zeros((2 * len(self.times), 2))
        terms[::2, 0] = time_weights
        terms[:, 1] = (time_weights * self.hazards).cumsum().repeat(2)
        return terms

    def observed_and_expected(self, outcomes: Floats) -> Floats:
        """Return each row's event and its expected events, shaped (rows, 2).

        The hazard is not known past the last time, so a row that lasted longer is censored there.
        """
        times, events = outcomes.T
        expected = np.append(0.0, self.by_code[::2, 1])[np.searchsorted(self.times, times, "right")]
        return np.column_stack([np.where(times <= self.times[-1], events, 0.0), expected])

    def codes_of(self, outcomes: Floats) -> NDArray[Any]:
        """Return the codes of some rows, whose times need not be among the baseline's."""
        return _codes(self.times, outcomes)


class Timeline(NamedTuple):
    """The outcomes of a table's rows as codes, with their pooled hazard."""

    codes: NDArray[Any]  # by row
    baseline: Baseline

    @classmethod
    def of(cls, data: Dataset, most_event_times: int | None = None) -> Self:
        """Code the rows by their own times, or else by at most so many of the events' times."""
        times, events = data.weighted_targets.T
        if most_event_times is None:
            distinct = np.unique(times)
        else:
            event_times = _spread_over(times[events > 0.0], most_event_times)
            distinct = np.unique([times.min(), *event_times, times.max()])
        weights = data.relative_weights
        outcomes = data.targets.copy()
        outcomes[weights == 0.0, 1] = 0.0  # an event without weight must move no other row
        rows = KeptTargets.of(distinct, _codes(distinct, outcomes), weights)
        return cls(rows.codes, Baseline.of([rows]))

    def row_scores(self) -> Floats:
        """Return each row's log-rank score."""
        return self.baseline.scores.take(self.codes)


def _spread_over(times: Floats, most: int) -> Floats:
    """Return the distinct times; or if those are too many, some at steps through the rows.

    The steps are shortest at both ends, where a small group of rows may have all the events.
    """
    distinct = np.unique(times)
    if len(distinct) <= most:
        return distinct
    shares = (1.0 - np.cos(np.linspace(0.0, np.pi, most))) / 2
    return np.sort(times)[np.rint(shares * (len(times) - 1)).astype(np.int64)]


def _codes(distinct: Floats, outcomes: Floats) -> NDArray[Any]:
    """Return each row's code, given the times that codes can stand for.

    An event goes on to the next of those times, and a censored row back to the last that it
    reached. But no event may pass a censored row, or the last event of a group that all left at
    once would have nobody beside it, and would take the group's curve to 0.
    """
    times, events = outcomes.T
    places = np.searchsorted(distinct, times)
    is_censored = events == 0.0
    falls_between = distinct.take(places, mode="clip") != times
    places -= is_censored & falls_between
    event_times = np.sort(times[~is_censored])
    last_event_times = np.append(-np.inf, event_times)[np.searchsorted(event_times, times, "right")]
    places = np.maximum(places, np.searchsorted(distinct, last_event_times))
    return 2 * places.clip(0, len(distinct) - 1) + is_censored
