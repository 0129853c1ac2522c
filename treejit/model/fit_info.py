"""Checking the `fit_info` of a restored model, so that it cannot load and then fail in use."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from treejit.model.fitted import Model
from treejit.model.size_steps import is_step

_NUMBER = int | float
#: The type of each entry. `docs/saving.md` says what they mean.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(["criterion", "sizing", "statistic", "cv_loss"], str),
    **dict.fromkeys(["shares_impurity", "is_drawn", "is_edited", "is_optimal"], bool | np.bool_),
    **dict.fromkeys(["ccp_alpha", "oob_score", "objective", "lower_bound"], _NUMBER),
    **dict.fromkeys(["warnings", "batches", "assigned", "size_steps"], list),
    **dict.fromkeys(["cv_results", "kept"], Mapping),
    **dict.fromkeys(["oob_answers", "loss_curve", "validation_curve"], np.ndarray),
    "spread": str | None,
    "n_assignments": int,
}
_BATCH_SIZES = "start", "stop", "seed", "n_rows", "n_draws"
_CURVES = {"ccp_alphas", "impurities", "n_leaves", "mean_loss", "std_error"}


def check_fit_info(model: Model) -> None:
    """Raise ValueError if some entry has the wrong type, or does not fit the trees."""
    fit_info = model.fit_info
    assigned = fit_info.get("assigned", [])
    are_sound = {
        "types": _have_their_types(fit_info),
        "criterion": "loss_curve" in fit_info if model.gates else "criterion" in fit_info,
        "assigned": len(assigned) <= len(model.trees) and all(map(_have_their_types, assigned)),
        "n_assignments": "assigned" in fit_info or "n_assignments" not in fit_info,
        "batches": "batches" not in fit_info or _are_batches(fit_info["batches"], model),
        "cv_results": "cv_results" not in fit_info or _is_curve(fit_info["cv_results"]),
        "kept": "kept" not in fit_info or _are_kept(fit_info["kept"], model),
        "oob_answers": _are_out_of_bag(fit_info, model),
    }
    for name, is_sound in are_sound.items():
        if not is_sound:
            raise ValueError(f"its record of the fit is impossible ({name})")


def _have_their_types(fit_info: Mapping[str, Any]) -> bool:
    if not all(isinstance(value, _TYPES.get(name, object)) for name, value in fit_info.items()):
        return False
    if not all(map(is_step, fit_info.get("size_steps", ()))):
        return False
    return all(isinstance(remark, str) for remark in fit_info.get("warnings", ()))


def _is_column(array: Any, kinds: str, length: int) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.shape == (length,)


def _are_batches(batches: list[Any], model: Model) -> bool:
    n_trees = 0
    for batch in batches:
        if not _is_batch(batch) or batch["start"] != n_trees:
            return False
        n_trees = batch["stop"]
    return n_trees == len(model.trees)


def _is_batch(batch: Mapping[str, Any]) -> bool:
    if not set(batch) <= {*_BATCH_SIZES, "weights", "groups", "cap"}:
        return False
    if not all(type(batch[name]) is int and batch[name] >= 0 for name in _BATCH_SIZES):
        return False
    n_rows = batch["n_rows"]
    weights = batch["weights"]
    if not 0 < n_rows < 2**31 or batch["n_draws"] >= 2**31 or batch["stop"] < batch["start"]:
        return False
    if weights is not None:
        if not _is_column(weights, "f", n_rows):
            return False
        if not (weights.min() >= 0.0 and 0.0 < weights.max() < math.inf):
            return False
    groups = batch.get("groups")
    cap = batch.get("cap")
    has_sound_cap = cap is None or (isinstance(cap, float) and 0.0 < cap < math.inf)
    return has_sound_cap and (groups is None or _is_column(groups, "i", n_rows))


def _is_curve(curve: Mapping[str, Any]) -> bool:
    if not curve.keys() >= _CURVES or not len(curve["n_leaves"]):
        return False
    return all(_is_column(column, "if", len(curve["n_leaves"])) for column in curve.values())


def _are_kept(kept: Mapping[str, Any], model: Model) -> bool:
    n_rows = sum(int(tree.n_rows[tree.leaf_nodes].sum(dtype=np.int64)) for tree in model.trees)
    return all(_is_column(kept[name], "f", n_rows) for name in ("targets", "weights"))


def _are_out_of_bag(fit_info: Mapping[str, Any], model: Model) -> bool:
    if "oob_answers" not in fit_info:
        return "oob_score" not in fit_info
    answers = fit_info["oob_answers"]
    width = math.prod(model.trees[0].value_shape[1:])
    return answers.dtype.kind == "f" and answers.shape[1:] == (width,)
