"""The rows on which a report judges a model, with the model's predictions for them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Floats, Ints, Threads
from treejit.data import Dataset, Target, relative
from treejit.display.scene import weight_suffix
from treejit.explain.given_rows import GivenRows
from treejit.model import Model, words
from treejit.model.raw_predictions import raw_predictions

_MOST_CLASSES = 12  # whose chances are all kept

#: True or False for each row.
Mask = NDArray[np.bool_]


def _classes_with_chances(target: Target) -> list[int]:
    """Return the classes whose chances a report judges: the event, or else all of a few."""
    if target.event is not None:
        return [target.event]
    if target.n_classes > _MOST_CLASSES:
        return []
    return list(range(target.n_classes))


@dataclass(frozen=True, eq=False)
class Tested:
    """The rows that a report was given, with their predictions. Rows of no weight are left out."""

    given: GivenRows
    outcomes: Dataset  # the targets and weights, without features
    predicted: Floats  # the codes of classes; or numbers, per unit of any exposure
    #: The chances on which the decisions rest, for the event or else for each of a few classes.
    chances: dict[int, Floats]
    shown: Ints  # each row's shown column
    shown_values: Floats  # the raw prediction in that column, on which the decision rests

    @classmethod
    def of(cls, model: Model, data: Dataset, given: GivenRows, threads: Threads) -> Self:
        """Predict some rows, a block at a time."""
        leaves = model.leaves
        n_rows = data.matrix.n_rows
        classes = _classes_with_chances(model.target)
        predicted = np.empty(n_rows)
        shown = np.empty(n_rows, np.int64)
        shown_values = np.empty(n_rows)
        chances = np.empty((n_rows, len(classes)))
        for rows, block in leaves.row_blocks(data.matrix):
            raw = raw_predictions(model.deciding, block, threads)
            predicted[rows] = leaves.codes(raw)[:, 0]
            shown[rows] = leaves.shown_for(raw)
            shown_values[rows] = np.take_along_axis(raw, shown[rows, None], 1)[:, 0]
            chances[rows] = raw[:, classes]
        has_weight = data.relative_weights > 0.0
        return cls(
            given=given,
            outcomes=data.outcomes_at(has_weight),
            predicted=predicted[has_weight],
            chances=dict(zip(classes, chances[has_weight].T, strict=True)),
            shown=shown[has_weight],
            shown_values=shown_values[has_weight],
        )

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.predicted)

    @property
    def true_classes(self) -> Ints:
        """The codes of the true classes. A class that the model lacks is -1."""
        return self.outcomes.targets.astype(np.int64)

    @property
    def predicted_classes(self) -> Ints:
        """The codes of the predicted classes."""
        return self.predicted.astype(np.int64)

    @property
    def shares(self) -> Floats:
        """Each row's share of the `sample_weight`."""
        weights = relative(self.outcomes.sample_weights, self.n_rows)
        return weights / weights.sum()

    def class_shares(self, n_classes: int) -> Floats:
        """Return each class's share of the weight, and last that of the classes the model lacks."""
        true_classes = self.true_classes
        codes = np.where(true_classes < 0, n_classes, true_classes)
        return np.bincount(codes, self.shares, n_classes + 1).astype(np.float64)

    def percent(self, is_counted: Mask, among: Mask | None = None) -> str:
        """Return as text the share by weight of some rows, among all the rows or among some."""
        if among is None:
            return words.percent(np.average(is_counted, weights=self.shares))
        if not among.any():
            return "–"
        return words.percent(np.average(is_counted[among], weights=self.shares[among]))

    @property
    def name(self) -> str:
        """What a sentence calls the rows, such as "the held-out rows"."""
        return f"the {self.given.adjective} rows"

    @property
    def overlap_conclusion(self) -> tuple[str, str]:
        """The verdict on rows that shaped the model, and its reason."""
        return "These rows cannot tell.", f"{self.given.caveat} Judge the model on other rows."

    @property
    def by_weight(self) -> str:
        """What follows a figure or a heading, if the rows have weights."""
        return weight_suffix(self.given.is_weighted)
