"""Leaves that hold the share of each class."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Floats, Ints
from treejit.data import Dataset, Target
from treejit.data.messages import count, quote
from treejit.data.targets import stack_outputs
from treejit.model import words
from treejit.model.leaves import intervals
from treejit.model.leaves.base import Leaves, Score
from treejit.model.leaves.intervals import Estimate
from treejit.model.leaves.losses import BrierLoss, CostLoss, LogLoss, Loss, MisclassificationLoss
from treejit.model.leaves.scores import without_weightless_rows
from treejit.model.topology import LEAF
from treejit.model.tree import Tree

_TIE_MARGIN = 2.0**-42


class ClassShares(Leaves):
    """Leaves that hold each class's share of their rows' weight.

    A node shows the share of the target's *event*: `pos_label`, or one of two classes. If there is
    no event, a node shows the share of the class that it predicts.
    """

    name = "class shares"
    judged_by = "cost"
    average_name = "rate"
    raw_name = "chances (not of its answers)"

    @classmethod
    def suits(cls, target: Target) -> bool:
        return target.classes is not None

    # Prediction

    def rounding_among(self, n_trees: int) -> float:
        """A number that rounds each share so that sums over the trees are exact.

        The order of adding then cannot decide a tie, here or in an export.
        """
        return 2.0 ** n_trees.bit_length() if n_trees > 1 else 0.0

    @cached_property
    def deciding_trees(self) -> tuple[Tree, ...]:
        """The trees with `class_weight` undone, where it would count twice beside `costs`.

        The weights are undone in each leaf, before a forest averages. Weights hardly move the mean
        of pure leaves, so to undo them in that mean would overshoot.
        """
        outputs = [i for i, target in enumerate(self.targets) if target.undoes_class_weight]
        if not outputs:
            return self.trees
        return tuple(tree.without_class_weights(outputs) for tree in self.trees)

    @cached_property
    def utilities(self) -> list[Floats | None]:
        """For each target with costs, minus those costs by true and predicted class.

        Each class is made a little dearer than the one before. So of equally costly classes the
        first wins, however an export rounds its sums.
        """
        matrices: list[Floats | None] = []
        for target in self.targets:
            margins = 1.0 + _TIE_MARGIN * np.arange(target.n_classes, dtype=np.int64)
            matrices.append(-target.regrets * margins if target.costs else None)
        return matrices

    def expected_utility(self, shares: Floats, output: int = 0) -> Floats:
        """What a decision maximises: minus each class's expected cost, or else its share."""
        utilities = self.utilities[output]
        if utilities is None:
            return shares
        return shares[..., : len(utilities)] @ utilities

    def by_target(self, values: Floats) -> list[Floats]:
        parts = [values] if len(self.targets) == 1 else super().by_target(values)
        pairs = zip(parts, self.targets, strict=True)
        return [part[..., : target.n_classes] for part, target in pairs]

    def codes(self, raw_predictions: Floats) -> NDArray[Any]:
        decisions = []
        for output, shares in enumerate(self.by_target(raw_predictions)):
            decisions.append(self.expected_utility(shares, output).argmax(axis=-1))
        return np.column_stack(decisions)

    def decode(self, codes: NDArray[Any]) -> NDArray[Any]:
        labels = []
        for target, target_codes in zip(self.targets, codes.T, strict=True):
            labels.append(np.asarray(target.classes).take(target_codes.astype(np.intp)))
        return stack_outputs(labels)

    @cached_property
    def code_by_leaf(self) -> Ints:
        """By node, the class that each leaf predicts for the first target; 0 at a split."""
        leaf_nodes = self.tree.leaf_nodes
        codes = np.zeros(self.tree.node_count, np.intp)
        codes[leaf_nodes] = self.predicted_at(leaf_nodes)[:, 0]
        return codes

    @property
    def label_lookup(self) -> tuple[Ints, NDArray[Any]] | None:
        if len(self.trees) > 1 or len(self.targets) > 1:
            return None
        return self.code_by_leaf, np.asarray(self.target.classes)

    def aligned_with(self, raw_predictions: Floats, other: Leaves) -> Floats:
        places = pd.Index(self.target.labels).get_indexer(other.target.labels)
        return np.where(places < 0, 0.0, raw_predictions[:, places])

    # The shown column

    @property
    def common_column(self) -> int | None:
        return self.target.event

    @property
    def ranking_column(self) -> int:
        target = self.target
        if target.event is None:
            raise ValueError(
                f"This is about one class, and the model has {target.n_classes:,}. Name it, as in "
                f"pos_label={quote(target.labels[-1])}, and refit."
            )
        return target.event

    def shown_for(self, deciding_predictions: Floats) -> Ints:
        if self.target.event is None:
            return self.codes(deciding_predictions)[:, 0]
        return np.full(len(deciding_predictions), self.target.event, np.int64)

    def shown_at(self, nodes: Any) -> Ints:
        if self.target.event is None:
            return self.predicted_at(nodes)[:, 0]
        return np.full(len(nodes), self.target.event, np.int64)

    def shown_labels(self, shown: Ints) -> dict[str, NDArray[Any]]:
        return {"class": np.asarray(self.target.classes)[shown]}

    # Losses and scores

    @property
    def losses(self) -> dict[str, Loss]:
        return {
            "brier": BrierLoss(),
            "misclassification": MisclassificationLoss(),
            "log_loss": LogLoss(),
            "cost": CostLoss() if self.has_costs else MisclassificationLoss(),
        }

    @property
    def loss(self) -> Loss:
        return CostLoss() if self.has_costs else BrierLoss()

    @property
    def score_name(self) -> str:
        return "score (minus the mean cost)" if self.has_costs else "accuracy"

    def score(self, predicted: NDArray[Any], y: Floats, weights: Floats | None) -> float:
        predicted, y, weights = without_weightless_rows(predicted, y, weights)
        codes = predicted.reshape(len(predicted), len(self.targets))
        if self.has_costs:
            return -float(np.average(self.costs_of(codes, y), weights=weights))
        is_right = (codes == y.reshape(codes.shape)).all(axis=1)
        return float(np.average(is_right, weights=weights))

    def costs_of(self, codes: NDArray[Any], y: Floats) -> Floats:
        """What each row's decisions cost, on average over the targets."""
        true_codes = y.reshape(codes.shape).astype(np.int64)
        total = np.zeros(len(codes))
        for target, true, decided in zip(self.targets, true_codes.T, codes.T, strict=True):
            total += target.cost_matrix[true, decided] if target.costs else true != decided
        return total / len(self.targets)

    def editor_scores(self, row_leaves: Ints, data: Dataset) -> list[Score]:
        score = self._score_at(row_leaves, data)
        skill = Score("Brier skill", self._brier_skill(row_leaves, data))
        if self.has_costs:
            return [Score("Mean cost", -score, is_loss=True), skill]
        return [Score("Accuracy", score, decimals=1, is_percent=True), skill]

    def _brier_skill(self, row_leaves: Ints, data: Dataset) -> float:
        """The R² of the probabilities, which shows overfitting sooner than accuracy does."""
        weights = None if data.weights is None else data.relative_weights
        loss = 0.0
        baseline = 0.0
        for output, labels in enumerate(data.outputs.T):
            # A first column, of zeros, stands for the classes that the fit never met.
            shares = np.pad(self.tree.value[:, output], ((0, 0), (1, 0)))
            cells = row_leaves * shares.shape[1] + labels.astype(np.intp) + 1
            counts = np.bincount(cells, weights, shares.size).reshape(shares.shape)
            loss += (counts * (1.0 - 2.0 * shares + (shares**2).sum(axis=1)[:, None])).sum()
            baseline += counts.sum() - (counts.sum(axis=0) ** 2).sum() / counts.sum()
        return 1.0 - loss / baseline if baseline > 0.0 else np.nan

    # Estimates from rows that the tree has not seen

    def outcomes(self, y: Floats, weights: Floats | None, shown: Ints | int) -> Floats:
        return (y == shown).astype(np.float64)

    def estimate(self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats) -> Estimate:
        return intervals.rates(groups, n_groups, outcomes, weights)

    def values_at_nodes(self, row_leaves: Ints, y: Floats, weights: Floats) -> Floats:
        tree = self.tree
        shown = self.shown_at(np.arange(tree.node_count, dtype=np.int64))
        shown_weights = np.zeros(tree.node_count)
        for code in np.unique(shown):
            is_of_class = y == code
            class_weights = tree.sums_by_node(row_leaves[is_of_class], weights[is_of_class])
            shown_weights[shown == code] = class_weights[shown == code]
        node_weights = tree.sums_by_node(row_leaves, weights)
        return shown_weights / np.where(node_weights, node_weights, np.nan)

    # Tables

    def columns(self) -> dict[str, NDArray[Any]]:
        tree = self.tree
        nodes = np.arange(tree.node_count, dtype=np.int64)
        shown = self.code_by_leaf if self.target.event is None else self.target.event
        columns = {"prediction": np.asarray(self.target.classes)[self.code_by_leaf]}
        columns["rate"] = tree.unconstrained[nodes, 0, shown]
        for code, label in enumerate(self.target.labels):
            columns[f"rate_{label}"] = tree.value[:, 0, code]
        columns["observed_rate"] = tree.observed[nodes, 0, shown]
        for code, label in enumerate(self.target.labels):
            columns[f"observed_rate_{label}"] = tree.observed[:, 0, code]
        return columns

    def training_estimate(self, nodes: Ints) -> Estimate:
        tree = self.tree
        rate = tree.value_of(nodes, self.shown_at(nodes), is_observed=True)
        if tree.is_unweighted_at(nodes):
            return intervals.wilson(rate, tree.n_rows[nodes].astype(np.float64))
        unknown = np.full(len(nodes), np.nan)
        return Estimate(rate, unknown, unknown)

    # Words

    @property
    def value_name(self) -> str:
        return "rate"

    @property
    def value_meaning(self) -> str:
        if self.target.event is None:
            return "A rate is the share of the rule's rows that are of its predicted class."
        return f"A rate is the share of the rule's rows with {self.outcome_name}."

    @property
    def prediction_name(self) -> str:
        if self.target.event is None:
            return "chance that the answer is right"
        return f"chance of {self.outcome_name}"

    @property
    def outcome_name(self) -> str:
        return words.event(self.target)

    @property
    def total_name(self) -> str:
        return f"the rows with {self.outcome_name}"

    def axis_title(self, outcome_name: str) -> str:
        return f"P({outcome_name})"

    def estimate_title(self, shown: int) -> str:
        return words.event(self.target, shown)

    def value_text(self, value: float, digits: int) -> str:
        return words.percent(value)

    def format_code(self, code: Any) -> str:
        return words.label(self.target.labels[int(code)])

    def format_range(self, leaf_nodes: Ints, values: Floats) -> str:
        if self.target.event is None:
            return count(len(np.unique(self.code_by_leaf[leaf_nodes])), "class", "classes")
        lowest = self.format(np.fmin.reduce(values)).removesuffix("%")
        return f"{lowest}–{self.format(np.fmax.reduce(values))}"

    def describe(self, node: int) -> str:
        tree = self.tree
        shares = tree.value_at([node])[0]
        observed_shares = tree.observed_at([node])[0]
        decisions = self.predicted_at([node])[0]
        cause = words.adjustment(tree, node)
        texts = []
        for output, target in enumerate(self.targets):
            shown = decisions[output] if target.event is None else target.event
            share = words.percent(shares[output, shown])
            observed = observed_shares[output, shown]
            if cause and np.isnan(observed):
                share += f" {cause}"
            elif words.is_worth_showing(cause, share, words.percent(observed)):
                share += f" {cause}, {words.percent(observed)} observed"
            texts.append(_decision_text(target, decisions[output], share))
        return ", ".join(texts)

    def describe_row(self, raw_prediction: Floats, code: Any) -> str:
        shown = int(code) if self.target.event is None else self.target.event
        return _decision_text(self.target, int(code), words.percent(raw_prediction[shown]))

    # Pictures

    @property
    def gauge(self) -> Literal["interval", "bar", "stack"]:
        return "stack" if self.target.event is None else "bar"

    @property
    def legend(self) -> str:
        return "shares" if self.target.event is None else f"share with {self.outcome_name}"

    def caption(self, node: int, is_end: bool) -> str:
        if self.target.event is None:
            return self.format_code(self.predicted_at([node])[0, 0])
        if self.target.decides and self.tree.left[node] == LEAF:
            return f"→ {self.format_code(self.predicted_at([node])[0, 0])}"
        return ""


def _decision_text(target: Target, decision: int, share: str) -> str:
    """A predicted class and the shown share, such as 'no (12% with Survived = yes)'."""
    label = words.label(target.labels[decision])
    if target.event is None:
        return f"{label} ({share})"
    return f"{label} ({share} with {words.event(target)})"
