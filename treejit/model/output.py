"""From leaf values to predictions. `predict`, the tables, the pictures and every export follow it.

Each tree gives a row its leaf's *votes*. Their mean is the row's *answer*: for each target, a
number or the classes' shares. Exports take the votes from here, and spell the mean and `merits`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from treejit._jit import Floats, Ints
from treejit.data import Matrix, Target
from treejit.data.targets import stack_outputs
from treejit.model.tree import Tree

_ANSWERS_AT_A_TIME = 2**20
_TIE_MARGIN = 2.0**-42


@dataclass(frozen=True)
class Output:
    """The rule of a model with these targets and so many trees."""

    targets: tuple[Target, ...]
    n_trees: int

    @property
    def is_classes(self) -> bool:
        """Whether it predicts classes, and not numbers."""
        return self.targets[0].classes is not None

    @property
    def rounding(self) -> float:
        """Adding and subtracting this rounds a class share so that sums over trees are exact.

        Then the order of adding cannot decide a tie, here or in an export.
        """
        return 2.0 ** self.n_trees.bit_length() if self.is_classes and self.n_trees > 1 else 0.0

    def votes(self, tree: Tree, leaves: Ints | None = None) -> Floats:
        """What some leaves, or all nodes, add to the sum, shaped (nodes, targets x classes)."""
        values = tree.value if leaves is None else tree.value_at(leaves)
        return (
            values.reshape(-1, tree.n_outputs * tree.max_n_classes) + self.rounding - self.rounding
        )

    def by_target(self, answers: Floats) -> list[Floats]:
        """Answers whose last axis runs over targets and classes, as an array for each target."""
        parts = np.split(answers, len(self.targets), -1) if len(self.targets) > 1 else [answers]
        return [x[..., : t.n_classes or 1] for x, t in zip(parts, self.targets, strict=True)]

    @cached_property
    def utilities(self) -> list[Floats | None]:
        """For each target with costs, a matrix by true and predicted class, to be maximised.

        Each class is made a little dearer than the one before. So of equals the first wins,
        however an export rounds its sums.
        """
        return [
            -t.regrets * (1.0 + _TIE_MARGIN * np.arange(t.n_classes, dtype=np.int64))
            if t.costs
            else None
            for t in self.targets
        ]

    @property
    def has_costs(self) -> bool:
        """Whether its decisions are judged by what they cost."""
        return any(target.costs for target in self.targets)

    def deciding(self, tree: Tree) -> Tree:
        """The tree whose votes decide. Beside costs, class weights would count twice in its own.

        They are undone in each leaf, before a forest averages: weights hardly move the mean of
        pure leaves, so to undo them in that mean would overshoot.
        """
        outputs = [i for i, target in enumerate(self.targets) if target.undoes_class_weight]
        return tree.without_class_weights(outputs) if outputs else tree

    def codes_at(self, deciding: Tree, nodes: Any) -> NDArray[Any]:
        """The `codes` that some nodes of a `deciding` tree predict."""
        nodes = np.asarray(nodes, np.int64)
        blocks = deciding.blocks_of(nodes) or [slice(None)]
        return np.concatenate([self.codes(self.votes(deciding, nodes[part])) for part in blocks])

    def merits(self, shares: Floats, index: int = 0) -> Floats:
        """What target `index` maximises: its shares, or their expected utility. It is linear."""
        utilities = self.utilities[index]
        return shares if utilities is None else shares[..., : len(utilities)] @ utilities

    def choose(self, shares: Floats, index: int = 0) -> Ints:
        """The class to predict: the likeliest or the least costly, and of equals the first."""
        return self.merits(shares, index).argmax(axis=-1)

    def shown_class(self, shares: Floats, index: int = 0) -> Ints:
        """The class whose rate tables show: the target's `event`, or else the one predicted."""
        event = self.targets[index].event
        return (
            self.choose(shares, index)
            if event is None
            else np.full(shares.shape[:-1], event, np.intp)
        )

    def codes(self, answers: Floats) -> NDArray[Any]:
        """The predicted numbers, or the codes of the predicted classes, shaped (rows, targets)."""
        if not self.is_classes:
            return answers
        return np.column_stack([self.choose(x, i) for i, x in enumerate(self.by_target(answers))])

    def codes_by_block(self, answer: Callable[[Matrix], Floats], matrix: Matrix) -> NDArray[Any]:
        """The same for a table, without ever holding the shares of all its rows."""
        parts = [self.codes(answer(block)) for _, block in self.blocks(matrix)]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def blocks(self, matrix: Matrix) -> Iterator[tuple[slice, Matrix]]:
        """Ranges of a table's rows whose answers take little memory."""
        width = len(self.targets) * max(target.n_classes or 1 for target in self.targets)
        step = max(_ANSWERS_AT_A_TIME // width, 256)
        for start in range(0, max(matrix.n_rows, 1), step):
            is_whole = matrix.n_rows <= step
            yield (
                slice(start, start + step),
                matrix if is_whole else matrix.rows(start, start + step),
            )

    def decode(self, codes: NDArray[Any]) -> NDArray[Any]:
        """Such codes as the user gave their targets: labels, and one axis for one target."""
        pairs = zip(self.targets, codes.T, strict=True)
        columns = [x if t.classes is None else t.classes.take(x.astype(np.intp)) for t, x in pairs]
        return stack_outputs(columns)

    def predictions(self, answers: Floats) -> NDArray[Any]:
        """What `predict` returns."""
        return self.decode(self.codes(answers))

    def costs_of(self, codes: NDArray[Any], truth: Floats) -> Floats:
        """What each row's decisions cost, on average over the targets."""
        true_codes = truth.reshape(codes.shape).astype(np.int64)
        total = np.zeros(len(codes))
        for target, true, said in zip(self.targets, true_codes.T, codes.T, strict=True):
            total += target.cost_matrix[true, said] if target.costs else true != said
        return total / len(self.targets)

    def score(self, codes: NDArray[Any], truth: Floats, weights: Floats | None) -> float:
        """Minus the mean cost; or the share of rows classed rightly in every target; or R²."""
        if self.has_costs:
            return -float(np.average(self.costs_of(codes, truth), weights=weights))
        if self.is_classes:
            return float(np.average((codes == truth.reshape(codes.shape)).all(axis=1), 0, weights))
        exponent = -np.frexp(np.abs(truth).max(initial=0.0))[1]  # keeps the squares finite
        scaled = np.ldexp(truth, exponent), np.ldexp(codes, exponent)
        return float(r2_score(*scaled, sample_weight=weights))
