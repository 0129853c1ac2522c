"""What a forest does when it is asked for permutation importances on its own training rows.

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
from treejit.methods.forest.plan import ForestPlan
from treejit.model import Model
from treejit.model.records import CUSTOM, ForestRecord
from treejit.model.sampler import GroupSampler

_NEARLY_ALL = 0.97
_LEAST_ROWS = 100  # of a part of the training rows, on which like trees are grown


def with_rows_left_out(
    model: Model, data: Dataset, plan_again: Callable[[], ForestPlan]
) -> Model | None:
    """Return a forest whose out-of-bag rows can stand for some rows; None if the rows are new.

    That is the forest itself if it can tell which of the rows each tree drew. If it cannot, since
    the rows are a part, or in another order, or the trees drew them all, it is a forest of like
    trees, which is grown on the given rows.
    """
    shares = [each.share_in(model.schema, data.matrix, data.weights) for each in model.fingerprints]
    if shares and not any(shares):
        return None
    if _knows_draws(model, data):
        return model
    if not shares:  # as in formats 1 and 2
        return None
    plan = plan_again() if _can_grow_again(model, data, shares) else None
    if plan is None or not _is_plan_of(model, plan) or not _fits_targets(model, data):
        warn([
            f"About {max(*shares, 0.01):.0%} of these rows are training rows, on which a column of "
            "noise looks useful. Pass held-out rows; or the X and y of the fit, before any change "
            "of parameters."
        ])  # fmt: skip
        return None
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


def _can_grow_again(model: Model, data: Dataset, shares: list[float]) -> bool:
    """Whether some rows are enough training rows, and the rest of the fit is known."""
    n_rows = len(data.weighted_targets)
    are_training_rows = len(shares) == 1 and shares[0] >= _NEARLY_ALL
    are_enough = n_rows >= min(model.fingerprints[0].n_rows, _LEAST_ROWS) > 1
    had_groups = any(isinstance(each, GroupSampler) for each in model.forest.samplers or ())
    lacks_criterion = model.origin.criterion == CUSTOM and model.custom_criterion is None
    lacks_scores = bool(model.schema.scored) and data.cross_fitting is None
    has_new_classes = bool(data.n_classes) and data.targets.min() < 0
    is_unlike = had_groups or lacks_criterion or lacks_scores or has_new_classes
    is_merged = bool(model.forest.member_origins)
    return are_training_rows and are_enough and not (is_unlike or is_merged)


def _is_plan_of(model: Model, plan: ForestPlan) -> bool:
    """Whether a plan has the criterion and the limits of a fit, which `set_params` may change."""
    origin = plan.origin(model.targets[0])
    return (origin.criterion, origin.sizing) == (model.origin.criterion, model.origin.sizing)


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
