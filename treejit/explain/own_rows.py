"""What a model does when it is asked for permutation importances on its own training rows.

A tree has fitted the noise in the rows that it drew, so on those rows a column of noise looks
useful. Each tree must be tested on rows that it left out.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from treejit._jit import Threads
from treejit.data import Dataset
from treejit.data.messages import CollectWarnings, warn
from treejit.engine import Settings
from treejit.explain.importances import as_drawn_from, skill_on
from treejit.methods.forest.growing import add_trees
from treejit.methods.forest.members import member_origins
from treejit.methods.forest.plan import ForestPlan
from treejit.model import Model
from treejit.model.records import CUSTOM, ForestRecord
from treejit.model.sampler import GroupSampler

#: A smaller share of training rows flatters noise too little to change the order of the columns.
_NOTABLE_SHARE = 0.05
_LEAST_ROWS = 100  # of a part of the training rows, on which like trees are grown


class TrainingRowsError(ValueError):
    """The rows are training rows, and no tree can be tested on rows that it left out."""


def with_rows_left_out(
    model: Model, data: Dataset, plan_again: Callable[[], ForestPlan]
) -> Model | None:
    """Return a forest whose out-of-bag rows can stand for some rows; None if the rows are new.

    That is the forest itself if it can tell which of the rows each tree drew. If it cannot, since
    the rows are a part, or in another order, or mixed with new ones, or the trees drew them all, it
    is a forest of like trees, which is grown on the given rows.
    """
    training_share = _training_share(model, data)
    if model.fingerprints and not training_share:
        return None
    if _knows_draws(model, data):
        return model
    if training_share < _NOTABLE_SHARE or not _fits_targets(model, data):
        return None
    plan = plan_again() if _can_grow_again(model, data) else None
    if plan is None or not _is_plan_of(model, plan):
        raise TrainingRowsError(
            f"{_overlap_in_words(training_share)} Pass held-out rows, or the X and y of the fit. "
            "To use these rows all the same, pass oob=False."
        )
    share = len(data.weighted_targets) / model.fingerprints[0].n_rows
    plan = replace(
        plan,
        settings=_for_share(plan.settings, share),
        n_trees=len(model.trees),
        bootstrap=True,
        oob_score=False,
        keeps_targets=False,
    )
    empty = replace(model, trees=(), forest=ForestRecord(samplers=()))
    with CollectWarnings() as warnings:
        like_trees = add_trees(empty, data, None, plan)
        warnings.clear()  # the fit gave them
    return like_trees


def warn_of_training_rows(model: Model, data: Dataset) -> None:
    """Warn if a model of one tree, which leaves no row out, is to be tested on its own rows."""
    training_share = _training_share(model, data)
    # A forest's tree has the forest's fingerprint, which includes the rows that the tree left out.
    if training_share >= _NOTABLE_SHARE and not model.origin.is_drawn:
        warn([f"{_overlap_in_words(training_share)} Pass held-out rows, or oob=False."])


def _training_share(model: Model, data: Dataset) -> float:
    """About what share of some rows shaped a model. Models of formats 1 and 2 cannot tell."""
    shares = [each.share_in(model.schema, data.matrix, data.weights) for each in model.fingerprints]
    return min(sum(shares), 1.0)


def _overlap_in_words(share: float) -> str:
    return f"About {share:.0%} of these rows are training rows, on which noise looks useful."


def _knows_draws(model: Model, data: Dataset) -> bool:
    """Whether some rows are those from which all a forest's trees drew, and in the same order."""
    samplers = model.forest.samplers
    if not samplers or len(model.fingerprints) > 1:
        return False
    if not all(each.is_bootstrap and each.n_rows == data.matrix.n_rows > 1 for each in samplers):
        return False
    if not model.fingerprints and model.trees[0].n_leaves < 3:  # two leaves may agree by chance
        return False
    leaves_some_out = samplers[0].left_out_by(samplers[0].draw(0)).any()
    return bool(leaves_some_out) and as_drawn_from(model, data) is not None


def _can_grow_again(model: Model, data: Dataset) -> bool:
    """Whether there are enough rows, and the rest of the fit is known."""
    n_rows = len(data.weighted_targets)
    are_enough = n_rows >= min(model.fingerprints[0].n_rows, _LEAST_ROWS) > 1
    had_groups = any(isinstance(each, GroupSampler) for each in model.forest.samplers or ())
    lacks_criterion = model.origin.criterion == CUSTOM and model.custom_criterion is None
    lacks_scores = bool(model.schema.scored) and data.cross_fitting is None
    has_new_classes = bool(data.n_classes) and data.targets.min() < 0
    return are_enough and not (had_groups or lacks_criterion or lacks_scores or has_new_classes)


def _is_plan_of(model: Model, plan: ForestPlan) -> bool:
    """Whether a plan has the criterion and the limits of a fit, which `set_params` may change."""
    origin = plan.origin(model.targets[0])
    criteria = {member.criterion for member in member_origins(model)}
    return criteria == {origin.criterion} and origin.sizing == model.origin.sizing


def _fits_targets(model: Model, data: Dataset) -> bool:
    """Whether a forest beats one answer for all the rows, as it does on its training y."""
    if not model.leaves.predicts_y:
        return True
    return skill_on(model, data, Threads()) > 0.0


def _for_share(settings: Settings, share: float) -> Settings:
    """The settings under which a share of the training rows gives trees of about the same shape."""
    limits: dict[str, Any] = {}
    for name, least in ("min_samples_split", 2), ("min_samples_leaf", 1):
        limit = getattr(settings, name)
        if isinstance(limit, int):
            limits[name] = max(round(limit * share), least)
    return replace(settings, **limits)
