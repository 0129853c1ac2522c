"""Leaves that hold a risk and a survival curve.

A node's value is its *risk*: its events, over those that the pooled hazard of the training rows
leads one to expect. Its curve is not stored. The tree keeps its rows' times and events, from which
the curve of any node is found when it is asked for.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import kl_div

from treejit._jit import Floats, Ints
from treejit.data import Dataset, Target
from treejit.data.follow_up import DURATION, as_given
from treejit.model import words
from treejit.model.kept_targets import weights_by_code
from treejit.model.leaves.base import GaugeName, Leaves, Score
from treejit.model.leaves.intervals import Estimate, sum_by_group
from treejit.model.leaves.losses import ImportanceLoss, Loss
from treejit.model.leaves.rate import Counts
from treejit.model.survival.concordance import Concordance
from treejit.model.survival.curves import SurvivalCurves
from treejit.model.survival.hazard import Baseline
from treejit.model.tree import Tree

_NO_TIMES = np.empty(0)
_LEAST_EXPECTED = 1e-12  # keeps finite the loss of an event that came before any training event
#: The units in which durations are written, in microseconds.
_UNITS = {"days": 86_400e6, "hours": 3_600e6, "minutes": 60e6, "seconds": 1e6}


class RiskDeviance(Loss):
    """The Poisson deviance of a row's event, from its expected events times the risk."""

    name = "deviance"
    plain_name = "mean deviance of the events"

    def __init__(self, leaves: "Survival") -> None:
        self._leaves = leaves

    def outcomes(self, data: Dataset) -> Floats:
        return self._leaves.baseline.observed_and_expected(data.targets)

    def of_rows(self, predicted: Floats, outcomes: Floats) -> Floats:
        events, expected = outcomes.T
        predicted_events = expected.clip(_LEAST_EXPECTED) * predicted.clip(_LEAST_EXPECTED)
        return 2.0 * kl_div(events, predicted_events)


class ScoreError(Loss):
    """The squared error of a row's log-rank score and of its crossing score.

    A forest is sized by both, so that it keeps the splits that only change the shape of a curve.
    """

    name = "score error"

    def __init__(self, leaves: "Survival") -> None:
        self._leaves = leaves

    @cached_property
    def _scores_by_code(self) -> Floats:
        baseline = self._leaves.baseline
        return np.column_stack([baseline.scores, baseline.crossing_scores])

    def outcomes(self, data: Dataset) -> Floats:
        return self._scores_by_code[self._leaves.baseline.codes_of(data.targets)]

    def voting_trees(self, leaves: Leaves) -> tuple[Tree, ...]:
        """Copies of the trees whose values are their nodes' mean scores."""
        trees = []
        for tree in leaves.trees:
            means = tree.kept_sums(tree.kept_targets, self._scores_by_code) / tree.weight[:, None]
            trees.append(replace(tree, stored_value=means[:, None]))
        return tuple(trees)

    def of_votes(self, leaves: Leaves, raw_predictions: Floats, outcomes: Floats) -> Floats:
        errors = outcomes - raw_predictions
        return np.einsum("ij,ij->i", errors, errors)


class Discordance(ImportanceLoss):
    """Permutation importance as the fall in concordance."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._latest: tuple[Floats, Concordance] | None = None  # some weights, and their pairs

    def outcomes(self, rows: slice) -> Floats:
        return self._data.targets[rows]

    def total(self, raw_predictions: Floats, outcomes: Floats, weights: Floats) -> float:
        if not weights.any():
            return 0.0
        if self._latest is None or self._latest[0] is not weights:  # every shuffle has the same
            self._latest = weights, Concordance(outcomes, weights)
        concordance = self._latest[1].of(raw_predictions[:, 0])
        return 0.0 if np.isnan(concordance) else (1.0 - concordance) * weights.sum()

    def baseline(self, outcomes: Floats, weights: Floats, mean_outcome: Floats) -> float:
        return weights.sum()


class Survival(Leaves):
    """Leaves that hold their rows' risk, and from which those rows' curve can be found."""

    name = "survival"
    predicts_y = False
    judged_by = "concordance"
    importance_name = "fall in concordance"
    raw_name = "risks"

    @classmethod
    def suits(cls, target: Target) -> bool:
        return target.task == "survival" and len(target.columns) == 2 and target.classes is None

    @property
    def is_plain_to_sklearn(self) -> bool:
        return False

    @property
    def is_sound(self) -> bool:
        is_whole = all(x.kept is not None and x.vote_weight is not None for x in self.trees)
        return is_whole and len(self.targets) == 1

    @cached_property
    def baseline(self) -> Baseline:
        """The pooled hazard of the training rows."""
        return Baseline.of([tree.kept_targets for tree in self.trees])

    # Curves

    @cached_property
    def last_time(self) -> float:
        """The longest time for which a training row was watched."""
        records = [tree.kept_targets for tree in self.trees]
        return max(float(record.distinct[record.codes.max() // 2]) for record in records)

    @cached_property
    def _kept_runs(self) -> tuple[Ints, Ints]:
        return self.tree.kept_runs

    def curves_at(self, nodes: Any, times: Floats = _NO_TIMES) -> SurvivalCurves:
        """The Kaplan-Meier curves of the training rows at some nodes of a one-tree model."""
        kept = self.tree.kept_targets
        starts, lengths = self._kept_runs
        weights = weights_by_code(kept, starts[nodes], lengths[nodes])
        return SurvivalCurves.of(weights, kept.distinct, times)

    @cached_property
    def _events(self) -> Floats:
        """The weight of the training events that meet each node's rule."""
        events = self.tree.unconstrained[:, 0, 0] * self._expected_events
        counts = events.round()
        return np.where(np.isclose(events, counts, rtol=1e-9, atol=0.0), counts, events)

    @property
    def _expected_events(self) -> Floats:
        assert self.tree.vote_weight is not None
        return self.tree.vote_weight * self.tree.weight

    @cached_property
    def row_weights(self) -> Floats:
        """For each node, the weight that tells as much as one of its training rows."""
        kept = self.tree.kept_targets
        unit = float(kept.weights.max())
        shares = kept.weights / unit
        ones = np.ones((2 * len(kept.distinct), 1))
        totals = self.tree.kept_sums(kept._replace(weights=shares), ones)[:, 0]
        squares = self.tree.kept_sums(kept._replace(weights=shares**2), ones)[:, 0]
        return _kish_weight(totals, squares) * unit

    # Losses and scores

    @property
    def losses(self) -> dict[str, Loss]:
        return {RiskDeviance.name: self.loss}

    @property
    def loss(self) -> Loss:
        return RiskDeviance(self)

    @property
    def sizing_loss(self) -> Loss:
        return ScoreError(self)

    def importance_loss(self, data: Dataset) -> ImportanceLoss:
        return Discordance(data)

    @property
    def score_name(self) -> str:
        return "concordance"

    def score(self, predicted: NDArray[Any], y: Floats, weights: Floats | None) -> float:
        return Concordance(y, weights).of(predicted)

    def editor_scores(self, row_leaves: Ints, data: Dataset) -> list[Score]:
        return [Score("Concordance", self._score_at(row_leaves, data))]

    # Estimates from rows that the tree has not seen

    def outcomes(self, y: Floats, weights: Floats | None, shown: Ints | int) -> Floats:
        """Each row's time and event, and then the two columns of `observed_and_expected`."""
        return np.hstack([y, self.baseline.observed_and_expected(y)])

    def estimate(self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats) -> Estimate:
        events = sum_by_group(groups, n_groups, weights * outcomes[:, 2])
        expected = sum_by_group(groups, n_groups, weights * outcomes[:, 3])
        return _risk_estimate(events, expected, weight_of_one_row(groups, n_groups, weights))

    def estimate_columns(
        self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats
    ) -> dict[str, Any]:
        risk, low, high = self.estimate(groups, n_groups, outcomes, weights)
        medians = SurvivalCurves.of_rows(groups, n_groups, outcomes, weights, _NO_TIMES).medians
        return {
            "events": sum_by_group(groups, n_groups, weights * outcomes[:, 1]),
            "risk": risk,
            "low": low,
            "high": high,
            "median": as_given(medians, self.target.time_kind),
        }

    def values_at_nodes(self, row_leaves: Ints, y: Floats, weights: Floats) -> Floats:
        terms = weights * self.baseline.observed_and_expected(y).T
        events, expected = (self.tree.sums_by_node(row_leaves, term) for term in terms)
        return events / np.where(expected, expected, np.nan)

    # Tables

    def columns(self) -> dict[str, NDArray[Any]]:
        tree = self.tree
        risk, low, high = self.training_estimate(np.arange(tree.node_count, dtype=np.int64))
        medians = np.full(tree.node_count, np.nan)  # only those of the leaves are listed
        medians[tree.leaf_nodes] = self.curves_at(tree.leaf_nodes).medians
        return {
            "prediction": tree.value[:, 0, 0],
            "events": self._events,
            "risk": risk,
            "low": low,
            "high": high,
            "median": as_given(medians, self.target.time_kind),
        }

    def training_estimate(self, nodes: Ints) -> Estimate:
        tree = self.tree
        expected = self._expected_events[nodes]
        _, low, high = _risk_estimate(self._events[nodes], expected, self.row_weights[nodes])
        return Estimate(tree.unconstrained[nodes, 0, 0], low, high)

    def report_columns(self, nodes: Ints) -> dict[str, list[str]]:
        return {
            "Events": [words.number(events, 3) for events in self._events[nodes]],
            "Median time": [self.time_text(time) for time in self.curves_at(nodes).medians],
        }

    # Words

    @property
    def value_name(self) -> str:
        return "risk"

    @property
    def prediction_name(self) -> str:
        return "risk"

    @property
    def value_meaning(self) -> str:
        return (
            "A risk is the events that happened, over those to expect of average rows that were "
            "watched as long. All the training rows together have 1. "
            "Half the rows last past the median time."
        )

    def format(self, value: float) -> str:
        if np.isnan(value):
            return "–"
        return f"{value:.2f}×" if 0.1 <= value < 100.0 else f"{words.number(value, 2)}×"

    def value_text(self, value: float, digits: int) -> str:
        return words.number(value, min(digits, 3))

    @cached_property
    def time_unit(self) -> tuple[str, float]:
        """The name and the length of the unit in which times are written. Numbers have no name."""
        if self.target.time_kind != DURATION:
            return "", 1.0
        fitting = [unit for unit in _UNITS.items() if 3 * unit[1] <= self.last_time]
        return fitting[0] if fitting else ("seconds", _UNITS["seconds"])

    def time_text(self, time: float) -> str:
        """A time as short text. An infinite one is a median that the curve never reached."""
        if not np.isfinite(time):
            return "not reached" if time > 0.0 else "–"
        unit_name, length = self.time_unit
        return f"{words.number(time / length, 3)} {unit_name}".rstrip()

    def details(self, node: int) -> list[str]:
        events = self._events[node]
        (median,) = self.curves_at([node]).medians
        noun = "event" if events == 1.0 else "events"
        return [f"{words.number(events, 3)} {noun}", f"median {self.time_text(median)}"]

    def _notes_on(self, node: int) -> list[str]:
        return self.details(node)

    def describe(self, node: int) -> str:
        return f"risk {super().describe(node)}"

    # Pictures

    @property
    def gauge(self) -> GaugeName:
        return "curve"


def weight_of_one_row(groups: Ints, n_groups: int, weights: Floats) -> Floats:
    """For each group, the weight that tells as much as one row, by Kish's rule."""
    shares = weights / weights.max()
    totals = sum_by_group(groups, n_groups, shares)
    squares = sum_by_group(groups, n_groups, shares**2)
    return _kish_weight(totals, squares) * weights.max()


def _kish_weight(totals: Floats, squares: Floats) -> Floats:
    """Sums of squared weights over the sums of those weights; 1 for a group without rows."""
    return np.divide(squares, totals, out=np.ones(len(totals)), where=squares > 0.0)


def _risk_estimate(events: Floats, expected: Floats, row_weights: Floats) -> Estimate:
    """Each group's risk, with the exact interval of a count of events."""
    counts = Counts.of(events, expected, row_weights)
    return Estimate(events / np.where(expected, expected, np.nan), counts.low, counts.high)
