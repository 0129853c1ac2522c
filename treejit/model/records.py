"""What a fit records beside its trees. Each record is a typed field of `Model`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from treejit._jit import Floats
from treejit.model.sampler import Sampler

#: The name that stands for a custom criterion, whose functions a saved model does not hold.
CUSTOM = "custom"
#: The criterion of survival models.
LOG_RANK = "log_rank"

#: Each way to change a tree's size, and the type of the detail that is recorded with it.
SIZE_STEP_DETAILS: dict[str, type] = {
    "grown": dict,  # the limits, by their parameters' names
    "searched": dict,  # the limits of an optimal tree
    "cross-validated": str,  # "cv" or "1se"
    "pruned at a price": float,  # ccp_alpha
    "pruned on rows": int,  # the number of rows
    "pruned at nodes": type(None),
    "pruned to size": type(None),
    "pruned of redundant splits": type(None),
    "edited": type(None),
    "rounded": type(None),
    "refitted": type(None),
    "unknown": type(None),  # the start of a forest's tree, or of a tree from an earlier format
}


class SizeStep(NamedTuple):
    """One step of growth, pruning or editing, which the report retells."""

    how: str  # a key of `SIZE_STEP_DETAILS`
    n_leaves: int  # after the step
    detail: Any = None


@dataclass(frozen=True)
class Origin:
    """How a model's trees were made. All of this also holds for one tree or output of the model."""

    leaf_kind: str  # the `name` of a class in `model/leaves/`
    criterion: str = ""  # empty for a soft tree
    custom_value_name: str = ""  # what a custom criterion `predicts`
    has_spread: bool = False  # whether the impurity gives the spread of y about a node's value
    sizing: str = ""  # how the size was chosen, in a few words
    min_samples_split: float | None = None  # of a forest's trees, as it was given or chosen
    size_steps: tuple[SizeStep, ...] | None = None  # None if the steps are not known
    shares_impurity: bool = False  # whether the impurity is that of several outputs together
    is_drawn: bool = False  # whether this is a forest's tree, which grew on drawn rows
    is_edited: bool = False  # whether `fit` would give another tree
    warnings: tuple[str, ...] = ()  # what `fit` said of the data

    def after(self, *steps: SizeStep) -> "Origin":
        """Return the origin with some more steps. A run of edits counts as one step."""
        all_steps = list(self.size_steps or ())
        for step in steps:
            if all_steps and all_steps[-1].how == step.how == "edited":
                all_steps.pop()
            all_steps.append(step)
        return replace(self, size_steps=tuple(all_steps))


class CrossValidation(NamedTuple):
    """The pruning path from which cross-validation chose a tree's size."""

    results: Mapping[str, NDArray[Any]]  # the columns of `cv_results_`
    loss_name: str


class OutOfBag(NamedTuple):
    """The results for each training row of the trees that did not draw the row."""

    raw_predictions: Floats  # NaN for a row that every tree drew
    score: float


class ForestRecord(NamedTuple):
    """What only a forest records."""

    #: One sampler for each call of `fit` that added trees. None if the draws are not known.
    samplers: tuple[Sampler, ...] | None = None
    out_of_bag: OutOfBag | None = None
    #: The origins of the first trees, if those were assigned or grown by another criterion.
    member_origins: tuple[Origin, ...] = ()
    n_assignments: int = 0  # how often `estimators_` has been assigned


class Proof(NamedTuple):
    """What the search for an optimal tree established."""

    is_optimal: bool
    objective: float
    lower_bound: float


class TrainingCurves(NamedTuple):
    """A soft tree's loss in each epoch."""

    training: Floats
    validation: Floats | None = None  # only with early stopping
