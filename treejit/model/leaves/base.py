"""`Leaves`: all that depends on what a leaf holds.

A leaf may hold class shares, a mean, a median, a rate, a risk with its survival curve, or a custom
criterion's value. Prediction, scoring, pruning, tables, pictures and exports all ask
`model.leaves`, and never which kind it is.

From a leaf to a prediction there are three steps:

1. Each tree gives a row the *votes* of its leaf: the leaf's entries in `Tree.value`.
2. The mean of the votes is the row's *raw prediction*: a number, or class shares, for each target.
   If the trees have a `vote_weight`, the mean is weighted by that.
3. The raw prediction becomes a *code*: the number itself, or the position of the chosen class.
   `decode` turns codes into what `predict` returns.

Tables and pictures show one entry of a node's value. That *shown column* is the number, or the
share of one class.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Floats, Ints
from treejit.data import Dataset, Matrix, Target
from treejit.data.exposure import as_totals
from treejit.data.targets import stack_outputs
from treejit.model import words
from treejit.model.custom_criterion import CustomCriterion
from treejit.model.leaves.intervals import Estimate
from treejit.model.leaves.losses import NUMBER_LOSSES, ImportanceLoss, Loss, SquaredLoss
from treejit.model.leaves.scores import r_squared
from treejit.model.records import Origin
from treejit.model.tree import Tree

#: Every kind of leaf, by its `name`. A subclass of `Leaves` enters itself.
LEAF_KINDS: dict[str, type["Leaves"]] = {}

_VALUES_AT_A_TIME = 2**20
_USUAL_DIGITS = 4

GaugeName = Literal["interval", "bar", "stack", "curve"]


class Score(NamedTuple):
    """One of the scores that the editor shows."""

    name: str
    value: float
    decimals: int = 3
    is_percent: bool = False
    is_loss: bool = False  # whether less is better


@dataclass(frozen=True, eq=False)
class Leaves(ABC):
    """The leaves of a model's trees.

    A kind of leaf gives its `name` and `value_name`, and writes `estimate`. Every other member has
    a default that suits a leaf of one number which is compared with y.
    """

    targets: tuple[Target, ...]
    trees: tuple[Tree, ...]
    origin: Origin
    custom_criterion: CustomCriterion | None = None

    #: What a criterion's `leaf_kind`, and a saved model, call this kind.
    name: ClassVar[str]
    #: Whether the value can be compared with y. A hazard or a treatment's effect cannot.
    predicts_y: ClassVar[bool] = True
    #: Whether an impurity may be negative, so that a gain is no share of the node's impurity.
    has_signed_impurity: ClassVar[bool] = False
    #: The measure by which the report judges the model. See `display/report/measures.py`.
    judged_by: ClassVar[Literal["cost", "error", "loss", "concordance"]] = "error"

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LEAF_KINDS[cls.name] = cls

    @classmethod
    def suits(cls, target: Target) -> bool:
        """Whether leaves of this kind can predict a target, as a saved model may claim."""
        return target.task == "numbers" and cls.predicts_y != bool(target.columns)

    @property
    def is_sound(self) -> bool:
        """Whether the trees have the arrays that this kind needs, as a saved model may not."""
        return all(tree.vote_weight is None for tree in self.trees)

    @property
    def tree(self) -> Tree:
        """The tree of a one-tree model."""
        (tree,) = self.trees
        return tree

    @property
    def target(self) -> Target:
        """The first target, which is the one that tables and pictures are about."""
        return self.targets[0]

    # Prediction

    @property
    def rounding(self) -> float:
        """A number that is added to each vote and then subtracted, in order to round the vote."""
        return self.rounding_among(len(self.trees))

    def rounding_among(self, n_trees: int) -> float:
        """The `rounding` of a model of so many trees."""
        return 0.0

    @property
    def deciding_trees(self) -> tuple[Tree, ...]:
        """The trees whose votes decide the predictions."""
        return self.trees

    @property
    def has_costs(self) -> bool:
        """Whether the decisions are judged by what they cost."""
        return any(target.costs for target in self.targets)

    @property
    def is_plain_to_sklearn(self) -> bool:
        """Whether scikit-learn's own trees can predict and score from these leaves' votes."""
        return not self.has_costs

    def votes(self, tree: Tree, nodes: Ints | None = None) -> Floats:
        """The votes of some of a tree's nodes, or of all, shaped (nodes, targets x classes)."""
        values = tree.value if nodes is None else tree.value_at(nodes)
        votes = values.reshape(-1, tree.n_outputs * tree.max_n_classes)
        return votes + self.rounding - self.rounding

    def codes(self, raw_predictions: Floats) -> NDArray[Any]:
        """The code of each row's prediction, shaped (rows, targets)."""
        return raw_predictions

    def decode(self, codes: NDArray[Any]) -> NDArray[Any]:
        """Codes in the form in which y was given: with labels, and with one axis for one target."""
        return stack_outputs(list(codes.T))

    def by_target(self, values: Floats) -> list[Floats]:
        """Values whose last axis runs over targets and classes, as an array for each target."""
        return np.split(values, len(self.targets), -1)

    def predicted_at(self, nodes: Any) -> NDArray[Any]:
        """The codes that some nodes of a one-tree model predict, shaped (nodes, targets)."""
        (tree,) = self.deciding_trees
        nodes = np.asarray(nodes, np.int64)
        blocks = tree.blocks_of(nodes) or [slice(None)]
        return np.concatenate([self.codes(self.votes(tree, nodes[block])) for block in blocks])

    @property
    def label_lookup(self) -> tuple[Ints, NDArray[Any]] | None:
        """If one tree predicts labels: each leaf's code, and the labels that the codes stand for.

        `predict` then looks a row's label up, which is quicker than deciding for each row.
        """
        return None

    def row_blocks(self, matrix: Matrix) -> Iterator[tuple[slice, Matrix]]:
        """A table's rows in ranges whose raw predictions take little memory."""
        width = math.prod(self.trees[0].value_shape[1:])
        block_rows = max(_VALUES_AT_A_TIME // width, 256)
        if matrix.n_rows <= block_rows:
            yield slice(0, block_rows), matrix
            return
        for start in range(0, matrix.n_rows, block_rows):
            yield slice(start, start + block_rows), matrix.rows(start, start + block_rows)

    def aligned_with(self, raw_predictions: Floats, other: "Leaves") -> Floats:
        """Rearrange raw predictions into the columns that another model's have."""
        return raw_predictions

    # The shown column

    @property
    def common_column(self) -> int | None:
        """The column that every node shows; None if each node shows its own."""
        return 0

    @property
    def ranking_column(self) -> int:
        """The column by which rows are ranked. Raises ValueError if the user must choose it."""
        return 0

    def shown_for(self, deciding_predictions: Floats) -> Ints:
        """The column that each row shows, given the raw predictions of the deciding trees."""
        return np.zeros(len(deciding_predictions), np.int64)

    def shown_at(self, nodes: Any) -> Ints:
        """The column that each of some nodes shows."""
        return np.zeros(len(nodes), np.int64)

    def shown_labels(self, shown: Ints) -> dict[str, NDArray[Any]]:
        """The columns that a table needs in order to say which value each of its lines shows."""
        return {}

    # Losses and scores

    @property
    def losses(self) -> dict[str, Loss]:
        """The losses that `prune(loss=...)` may name."""
        return NUMBER_LOSSES | {self.loss.name: self.loss}

    @property
    def loss(self) -> Loss:
        """The loss by which pruning and cross-validation size the tree."""
        return SquaredLoss()

    @property
    def sizing_loss(self) -> Loss | None:
        """The loss by which a forest chooses the size of its trees; None if there is none."""
        return self.loss

    @property
    def report_loss(self) -> Loss:
        """The loss by which the report compares the model with one answer for every row."""
        return self.loss

    def importance_loss(self, data: Dataset) -> ImportanceLoss:
        """What permutation importance measures on some rows."""
        return ImportanceLoss(data)

    def check_criterion(self, criterion: CustomCriterion | None) -> None:
        """Raise ValueError if an estimator's present criterion cannot judge these leaves."""
        if criterion is not None and not criterion._predicts_y(len(self.targets)):
            raise ValueError(other_prediction(criterion))

    @property
    def can_score(self) -> bool:
        """Whether `score` and permutation importance can be computed."""
        return True

    @property
    def score_name(self) -> str:
        """What `score` measures."""
        return "R²"

    def score(self, predicted: NDArray[Any], y: Floats, weights: Floats | None) -> float:
        """The score of some rows' predicted codes, of which more is better.

        With one output, `predicted` is shaped (rows,), and with several (rows, outputs). If the
        leaves predict y, then `y` has the same shape. `weights` may hold zeros; None means all 1.
        """
        return r_squared(predicted, y, weights)

    def score_codes(self, codes: NDArray[Any], y: Floats, weights: Floats | None) -> float:
        """The `score` of codes that are shaped (rows, outputs), as `codes` gives them."""
        return self.score(codes[:, 0] if len(self.targets) == 1 else codes, y, weights)

    def score_rows(self, codes: NDArray[Any], data: Dataset) -> float:
        """What an estimator's `score` gives: on totals, not rates, and without `class_weight`."""
        predicted = as_totals(codes, data.units)
        return self.score_codes(predicted, as_totals(data.targets, data.units), data.sample_weights)

    def editor_scores(self, row_leaves: Ints, data: Dataset) -> list[Score]:
        """The scores that the editor shows for some rows, given each row's leaf."""
        return [Score(self.score_name, self._score_at(row_leaves, data))]

    def _score_at(self, row_leaves: Ints, data: Dataset) -> float:
        reached, places = np.unique(row_leaves, return_inverse=True)
        return self.score_rows(self.predicted_at(reached).take(places, 0), data)

    # Estimates from rows that the tree has not seen

    def outcomes(self, y: Floats, weights: Floats | None, shown: Ints | int) -> Floats:
        """The targets of some rows as `estimate` reads them, given each row's shown column."""
        return y

    @abstractmethod
    def estimate(self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats) -> Estimate:
        """The value that the rows of each group give, with a 95% interval.

        `groups` holds each row's group, as a number below `n_groups`. Every weight is positive. A
        group without rows gets NaN.
        """

    def estimate_columns(
        self, groups: Ints, n_groups: int, outcomes: Floats, weights: Floats
    ) -> dict[str, Floats]:
        """The columns in which `rules(X, y)` gives each group's `estimate`."""
        value, low, high = self.estimate(groups, n_groups, outcomes, weights)
        return {self.estimate_name: value, "low": low, "high": high}

    def values_at_nodes(self, row_leaves: Ints, y: Floats, weights: Floats) -> Floats:
        """The `estimate` at every node, without its interval, from the rows that pass the node.

        The rows climb from their leaves to the root, a level at a time. A value that follows from
        sums can be found sooner, by adding the sums up the tree.
        """
        tree = self.tree
        values = np.full(tree.node_count, np.nan)
        shown = self.shown_at(np.arange(tree.node_count, dtype=np.int64))
        row_nodes = row_leaves.astype(np.int64)
        for depth in range(tree.depth[row_nodes].max(), -1, -1):
            rows = np.flatnonzero(tree.depth[row_nodes] == depth)
            nodes, groups = np.unique(row_nodes[rows], return_inverse=True)
            outcomes = self.outcomes(y, weights, shown[row_nodes])[rows]
            values[nodes] = self.estimate(groups, len(nodes), outcomes, weights[rows]).value
            row_nodes[rows] = tree.parent[row_nodes[rows]]
        return values

    def best_constants(self, data: Dataset) -> dict[str, float]:
        """The single answers that the report sets against the model. The last is the best."""
        return {"mean": float(np.average(data.targets, weights=data.relative_weights))}

    # Tables

    @cached_property
    def spread(self) -> Floats | None:
        """Each node's spread of y about its value, if the impurity gives that."""
        if not self.origin.has_spread or self.origin.shares_impurity:
            return None
        return self._spread_from_impurity()

    def _spread_from_impurity(self) -> Floats:
        tree = self.tree
        return np.ldexp(np.sqrt(tree.scaled_impurity), tree.impurity_exponent // 2)

    #: The column of `rules()` that holds the `spread`, and what a legend calls the spread.
    spread_column: ClassVar[str] = "std"
    spread_name: ClassVar[str] = "standard deviation"

    def columns(self) -> dict[str, NDArray[Any]]:
        """The columns of `rules()` that describe a node's value, with an entry for every node."""
        tree = self.tree
        columns = {"prediction": tree.value[:, 0, 0], self.value_name: tree.unconstrained[:, 0, 0]}
        if self.spread is not None:
            columns[self.spread_column] = self.spread
        return columns

    def training_estimate(self, nodes: Ints) -> Estimate:
        """What the training rows gave at some nodes, with an interval if the tree can tell it."""
        unknown = np.full(len(nodes), np.nan)
        return Estimate(self.tree.unconstrained[nodes, 0, 0], unknown, unknown)

    def report_columns(self, nodes: Ints) -> dict[str, list[str]]:
        """Any further columns of the report's table of rules, for some nodes."""
        return {}

    def support(self) -> tuple[NDArray[Any], str]:
        """How much evidence each node's value rests on, and what that is a count of."""
        return self.tree.n_rows, "training rows"

    # Words

    @property
    @abstractmethod
    def value_name(self) -> str:
        """What a leaf holds, such as "mean"."""

    @property
    def estimate_name(self) -> str:
        """What `estimate` gives."""
        return self.value_name

    @property
    def value_heading(self) -> str:
        """The heading of the nodes' values in a picture."""
        return self.value_name

    #: What `gains()` calls the average outcome of a band.
    average_name: ClassVar[str] = "mean"
    #: What the report calls the raw predictions.
    raw_name: ClassVar[str] = "predictions"
    #: What permutation importance is a measure of.
    importance_name: ClassVar[str] = "fall in R²"

    @property
    def value_meaning(self) -> str:
        """A sentence that the report needs in order to say what a rule's value is, if any."""
        return ""

    @property
    def prediction_name(self) -> str:
        """What the report calls a row's shown value."""
        return "prediction"

    @property
    def outcome_name(self) -> str:
        """What the model ranks rows by, such as "price" or "Survived = 1"."""
        return words.label(self.target.name)

    @property
    def total_name(self) -> str:
        """What the report calls the sum of all the rows' outcomes."""
        return f"the total {self.outcome_name}"

    def axis_title(self, outcome_name: str) -> str:
        """The title of an axis of predictions, given `outcome_name` in the plot's own markup."""
        if self.target.is_rate:
            return f"{outcome_name} per unit of exposure"
        return outcome_name

    def estimate_title(self, shown: int) -> str:
        """The editor's heading for the estimates of a shown column."""
        return "Rate" if self.target.is_rate else self.estimate_name.capitalize()

    @cached_property
    def _digits(self) -> int:
        """The significant digits that tell a tree's values apart, even on a large offset."""
        if len(self.trees) > 1 or self.spread is None or not self.spread[0]:
            return _USUAL_DIGITS
        centre = abs(float(self.tree.value[0, 0, 0]))
        if not centre:
            return _USUAL_DIGITS
        needed = math.ceil(math.log10(centre) - math.log10(self.spread[0])) + 2
        return min(max(needed, _USUAL_DIGITS), 17)

    def value_text(self, value: float, digits: int) -> str:
        """A value as text, with about so many significant digits."""
        return words.number(value, digits)

    def format(self, value: float) -> str:
        """A shown value as short text, for a picture or a table. NaN, for no rows, is a dash."""
        return "–" if np.isnan(value) else self.value_text(value, self._digits - 1)

    def format_code(self, code: Any) -> str:
        """A predicted code as short text."""
        return self.format(code)

    def format_range(self, leaf_nodes: Ints, values: Floats) -> str:
        """What the leaves of a folded subtree predict, given their shown values."""
        return f"{self.format(np.fmin.reduce(values))} to {self.format(np.fmax.reduce(values))}"

    def describe(self, node: int) -> str:
        """What a node predicts for each output, as text, rules and DOT give it."""
        tree = self.tree
        values = tree.value_at([node])[0, :, 0]
        observed_values = tree.observed_at([node])[0, :, 0]
        cause = words.adjustment(tree, node)
        texts = []
        for value, observed in zip(values, observed_values, strict=True):
            notes = self._notes_on(node)
            text = self.value_text(value, self._digits)
            if cause and np.isnan(observed):
                notes.insert(0, cause)
            elif cause:
                observed_text = self.value_text(observed, self._digits)
                if words.is_worth_showing(cause, text, observed_text):
                    notes.insert(0, f"{cause}, {observed_text} observed")
            texts.append(f"{text} ({'; '.join(notes)})" if notes else text)
        return ", ".join(texts)

    def _notes_on(self, node: int) -> list[str]:
        """What `describe` adds in brackets after a node's value."""
        return []

    def describe_row(self, raw_prediction: Floats, code: Any) -> str:
        """What the model predicts for one row, worded as by `describe`."""
        return self.value_text(raw_prediction[0], self._digits)

    # Pictures

    @property
    def gauge(self) -> GaugeName:
        """How a picture draws a node: a dot with whiskers, a bar, stacked shares, or a curve."""
        return "interval"

    def whiskers(self, nodes: Any, values: Floats) -> tuple[Floats, Floats]:
        """Where the whiskers end about the values that are drawn at some nodes."""
        spread = 0.0 if self.spread is None else self.spread[nodes]
        return values - spread, values + spread

    @property
    def legend(self) -> str:
        """What a picture's gauge shows."""
        if self.spread is None:
            return self.value_name
        return f"{self.value_name} ± {self.spread_name}"

    def caption(self, node: int, is_end: bool) -> str:
        """What a picture puts beside a node's value. An end is a leaf or a folded subtree."""
        return ""

    def details(self, node: int) -> list[str]:
        """Any further facts that a picture gives about an end."""
        return []


def other_prediction(criterion: CustomCriterion) -> str:
    """The error message for a criterion that was set after the fit, and does not suit the model."""
    return (
        f"The criterion {criterion!r} does not predict what the model was fitted to. Give "
        "the one that it was fitted with, or fit afresh."
    )
