"""The rows on which a report judges a model, with the model's answers for them."""

from dataclasses import dataclass

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data import Dataset, relative
from treejit.explain.given_rows import GivenRows
from treejit.model.custom_criterion import CustomCriterion


@dataclass(frozen=True, eq=False)
class Tested:
    """Those of the given rows that have weight."""

    given: GivenRows
    outcomes: Dataset  # their targets and weights, without features
    predicted: Floats  # the codes of classes; or numbers, per unit of any exposure
    #: The chances on which the answers rest, for the event or else for each of a few classes.
    chances: dict[int, Floats]
    confidence: Floats  # the chance of the class that is answered
    functions: CustomCriterion | None  # if only the user's criterion can read the targets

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
