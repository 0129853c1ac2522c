"""The rows on which a report judges a model, with the model's answers for them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treejit._jit import Floats, Ints, Threads
from treejit.data import Dataset, Target, relative
from treejit.explain.given_rows import GivenRows
from treejit.model import Model
from treejit.model.raw_predictions import raw_predictions

_MOST_CLASSES = 12  # whose chances are all kept


def _classes_with_chances(target: Target) -> list[int]:
    """The classes whose chances a report judges: the event, or else all of a few."""
    if target.event is not None:
        return [target.event]
    return list(range(target.n_classes)) if target.n_classes <= _MOST_CLASSES else []


@dataclass(frozen=True, eq=False)
class Tested:
    """Those of the given rows that have weight."""

    given: GivenRows
    outcomes: Dataset  # their targets and weights, without features
    predicted: Floats  # the codes of classes; or numbers, per unit of any exposure
    #: The chances on which the answers rest, for the event or else for each of a few classes.
    chances: dict[int, Floats]
    shown: Ints  # each row's shown column
    shown_values: Floats  # the raw prediction in that column, on which the answer rests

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
        """How many there are."""
        return len(self.predicted)

    @property
    def truth(self) -> Ints:
        """The codes of the true classes. A class that the model lacks is -1."""
        return self.outcomes.targets.astype(np.int64)

    @property
    def answers(self) -> Ints:
        """The codes of the predicted classes."""
        return self.predicted.astype(np.int64)

    @property
    def shares(self) -> Floats:
        """Each row's share of the `sample_weight`."""
        weights = relative(self.outcomes.sample_weights, self.n_rows)
        return weights / weights.sum()

    @property
    def rows(self) -> str:
        """What they are called."""
        return f"the {self.given.adjective} rows"

    @property
    def by_weight(self) -> str:
        """What follows a figure or a heading, if the rows have weights."""
        return ", by weight" if self.given.is_weighted else ""
