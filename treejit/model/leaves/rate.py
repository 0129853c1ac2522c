"""Leaves that hold a rate of events, as under the Poisson criterion."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, gammaincinv, stdtrit

from treejit._jit import Floats, Ints
from treejit.model import words
from treejit.model.leaves.intervals import NORMAL_REACH, UPPER_QUANTILE, Estimate, sum_by_group
from treejit.model.leaves.losses import DevianceLoss, Loss
from treejit.model.leaves.mean import Mean

#: Counts are taken to be overdispersed if Poisson counts would vary as much less often than this.
_CHANCE = 0.05


class Counts(NamedTuple):
    """The events and the exposure of each of some groups of rows, and the interval of the rate."""

    events: Floats
    exposure: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, events: Floats, exposure: Floats, dispersion: Floats) -> Self:
        """The counts with Garwood's exact interval. A group without exposure has no interval.

        Counts whose variance is `dispersion` times their mean tell as much as that many times
        fewer events would.
        """
        effective_exposure = np.where(exposure > 0.0, exposure, np.nan) / dispersion
        effective_events = events / dispersion
        has_events = effective_events > 0.0
        low = gammaincinv(np.where(has_events, effective_events, 1.0), 0.025)
        low = np.where(has_events, low, 0.0)
        high = gammaincinv(effective_events + 1.0, UPPER_QUANTILE)
        return cls(events, exposure, low / effective_exposure, high / effective_exposure)


class Rate(Mean):
    """Leaves that hold events per unit of exposure. A row's weight is its exposure."""

    name = "rate"

    @property
    def loss(self) -> Loss:
        return DevianceLoss()

    @cached_property
    def _counts(self) -> Counts | None:
        """Each node's training events and exposure; None in a forest, whose weights count draws."""
        if len(self.targets) > 1 or len(self.trees) > 1 or self.origin.is_drawn:
            return None
        tree = self.tree
        with np.errstate(over="ignore"):
            deviances = 2.0 * tree.impurity * tree.weight
        freedom = np.maximum(tree.n_rows - 1.0, 1.0)
        is_overdispersed = np.isfinite(deviances) & (deviances > chdtri(freedom, _CHANCE))
        dispersion = np.where(is_overdispersed, deviances / freedom, 1.0)
        return Counts.of(tree.observed[:, 0, 0] * tree.weight, tree.weight, dispersion)

    def estimate(self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats) -> Estimate:
        columns = self.estimate_columns(groups, n_groups, outcomes, weights)
        return Estimate(columns["mean"], columns["low"], columns["high"])

    def estimate_columns(
        self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats
    ) -> dict[str, Floats]:
        events = sum_by_group(groups, n_groups, weights * outcomes)
        exposure = sum_by_group(groups, n_groups, weights)
        if outcomes.min() < 0.0:  # these are no counts
            mean, low, high = super().estimate(groups, n_groups, outcomes, weights)
            return {"mean": mean} | Counts(events, exposure, low, high)._asdict()
        rate = events / np.where(exposure, exposure, np.nan)
        # The variance of a group's events, from its own rows, over that of a Poisson count.
        poisson_error = np.sqrt(np.where(events, events, 1.0))
        residuals = weights * (outcomes - rate[groups]) / poisson_error[groups]
        n_rows = sum_by_group(groups, n_groups, None)
        freedom = np.maximum(n_rows - 1.0, 1.0)
        measured = sum_by_group(groups, n_groups, np.nan_to_num(residuals) ** 2) * n_rows / freedom
        # The excess over Poisson's variance is only an estimate, so it counts as Student would.
        doubt = (stdtrit(freedom, UPPER_QUANTILE) / NORMAL_REACH) ** 2
        dispersion = 1.0 + np.maximum(measured - 1.0, 0.0) * doubt
        return {"mean": rate} | Counts.of(events, exposure, dispersion)._asdict()

    def columns(self) -> dict[str, NDArray[Any]]:
        if self._counts is None:
            return super().columns()
        return super().columns() | self._counts._asdict() | {"rate": self.tree.observed[:, 0, 0]}

    def training_estimate(self, nodes: Ints) -> Estimate:
        estimate = super().training_estimate(nodes)
        if self._counts is None:
            return estimate
        return Estimate(estimate.value, self._counts.low[nodes], self._counts.high[nodes])

    def report_columns(self, nodes: Ints) -> dict[str, list[str]]:
        if self._counts is None or not self.target.is_rate:
            return {}
        return {"Events in exposure": [_events_over(self._counts, node, "in") for node in nodes]}

    def support(self) -> tuple[NDArray[Any], str]:
        if self._counts is None or not self.target.is_rate:
            return super().support()
        return self._counts.events, "events in training"  # a row may stand for many cases

    @property
    def value_heading(self) -> str:
        return self.value_name if self._counts is None else "rate"

    def _notes_on(self, node: int) -> list[str]:
        counts = self._counts
        if counts is None or np.isnan(counts.events[node]):
            return []
        interval = f"{words.number(counts.low[node], 3)} to {words.number(counts.high[node], 3)}"
        return [_events_over(counts, node, "events in"), f"95% interval {interval}"]

    def whiskers(self, nodes: Any, values: Floats) -> tuple[Floats, Floats]:
        if self._counts is None:
            return super().whiskers(nodes, values)
        return np.fmin(self._counts.low[nodes], values), np.fmax(self._counts.high[nodes], values)

    @property
    def legend(self) -> str:
        if self._counts is None:
            return super().legend
        return "events / exposure, with its 95% interval"

    def caption(self, node: int, is_end: bool) -> str:
        if self._counts is None or not is_end:
            return ""
        return _events_over(self._counts, node, "/")


def _events_over(counts: Counts, node: int, joining_word: str) -> str:
    """A node's events and exposure as text, such as '120 / 3,512'."""
    events = words.number(counts.events[node], 3)
    return f"{events} {joining_word} {words.number(counts.exposure[node], 3)}"
