"""A model's records as the plain dictionary, "notes", that a saved model holds them in.

Reading checks every type and size, so that a model cannot load and then fail in use.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from treejit.data import Target
from treejit.model.leaves import LEAF_KINDS
from treejit.model.records import (
    CUSTOM,
    SIZE_STEP_DETAILS,
    CrossValidation,
    ForestRecord,
    Origin,
    OutOfBag,
    Proof,
    SizeStep,
    TrainingCurves,
)
from treejit.model.sampler import BootstrapSampler, GroupSampler, Sampler
from treejit.model.stored_values import require

if TYPE_CHECKING:
    from treejit.model.fitted import Model

Notes = Mapping[str, Any]

_FLAGS = "has_spread", "shares_impurity", "is_drawn", "is_edited"
_TYPES: dict[str, Any] = {
    **dict.fromkeys(["leaf_kind", "criterion", "sizing", "statistic", "cv_loss"], str),
    **dict.fromkeys([*_FLAGS, "is_optimal"], bool | np.bool_),
    **dict.fromkeys(["ccp_alpha", "oob_score", "objective", "lower_bound"], int | float),
    **dict.fromkeys(["warnings", "batches", "assigned", "size_steps"], list),
    "cv_results": Mapping,
    **dict.fromkeys(["oob_answers", "loss_curve", "validation_curve"], np.ndarray),
    "spread": str | None,
    "n_assignments": int,
    "min_samples_split": int | float,
}
_SAMPLER_SIZES = "start", "stop", "seed", "n_rows", "n_draws"
_SAMPLER_OPTIONS = "weights", "groups", "cap", "balances_classes"
_CURVE_COLUMNS = {"ccp_alphas", "impurities", "n_leaves", "mean_loss", "std_error"}

# Formats 1 and 2 name neither the kind of leaf nor the loss of cross-validation.
_KIND_BY_CRITERION = {"absolute_error": "median", "poisson": "rate"}
_LOSS_BY_CRITERION = {"absolute_error": "absolute_error", "poisson": "poisson", CUSTOM: "loss"}


def notes_of(model: "Model") -> dict[str, Any]:
    """A model's records as plain values and arrays."""
    notes = _notes_of_origin(model.origin) | _notes_of_forest(model.forest)
    if model.ccp_alpha is not None:
        notes["ccp_alpha"] = model.ccp_alpha
    if model.cross_validation is not None:
        notes["cv_results"] = model.cross_validation.results
        notes["cv_loss"] = model.cross_validation.loss_name
    if model.proof is not None:
        notes |= model.proof._asdict()
    if model.training_curves is not None:
        notes["loss_curve"] = model.training_curves.training
        if model.training_curves.validation is not None:
            notes["validation_curve"] = model.training_curves.validation
    return notes


def _notes_of_origin(origin: Origin) -> dict[str, Any]:
    notes: dict[str, Any] = {
        "leaf_kind": origin.leaf_kind,
        "criterion": origin.criterion,
        "statistic": origin.custom_value_name,
        "sizing": origin.sizing,
        "warnings": list(origin.warnings),
    }
    for flag in _FLAGS:
        notes[flag] = getattr(origin, flag)
    if origin.min_samples_split is not None:
        notes["min_samples_split"] = origin.min_samples_split
    if origin.size_steps is not None:
        notes["size_steps"] = [step._asdict() for step in origin.size_steps]
    return notes


def _notes_of_forest(forest: ForestRecord) -> dict[str, Any]:
    notes: dict[str, Any] = {}
    if forest.samplers is not None:
        notes["batches"] = [_notes_of_sampler(sampler) for sampler in forest.samplers]
    if forest.out_of_bag is not None:
        notes["oob_answers"] = forest.out_of_bag.raw_predictions
        notes["oob_score"] = forest.out_of_bag.score
    if forest.member_origins:
        notes["assigned"] = [_notes_of_origin(origin) for origin in forest.member_origins]
        notes["n_assignments"] = forest.n_assignments
    return notes


def _notes_of_sampler(sampler: Sampler) -> dict[str, Any]:
    notes = {
        "start": sampler.tree_numbers.start,
        "stop": sampler.tree_numbers.stop,
        "seed": sampler.seed,
        "n_rows": sampler.n_rows,
        "n_draws": 0,
        "weights": None,
    }
    for name in ("n_draws", *_SAMPLER_OPTIONS):
        if name in vars(sampler):
            notes[name] = vars(sampler)[name]
    return notes


def fields_from_notes(notes: Notes, targets: Sequence[Target]) -> dict[str, Any]:
    """The fields of `Model` that some notes describe, in any format."""
    fields: dict[str, Any] = {
        "origin": _origin(notes, targets),
        "forest": _forest(notes, targets),
        "ccp_alpha": notes.get("ccp_alpha"),
    }
    if "cv_results" in notes:
        fields["cross_validation"] = _cross_validation(notes, targets)
    if "is_optimal" in notes:
        _require(notes.keys() >= set(Proof._fields), "is_optimal")
        fields["proof"] = Proof(*(notes[name] for name in Proof._fields))
    if "loss_curve" in notes:
        curves = TrainingCurves(notes["loss_curve"], notes.get("validation_curve"))
        fields["training_curves"] = curves
    return fields


def check_records(model: "Model") -> None:
    """Raise ValueError if a restored model's records do not fit its trees."""
    forest = model.forest
    trees = model.trees
    if model.gates is None:
        _require(model.origin.criterion, "criterion")
    else:
        _require(model.training_curves, "criterion")
    _require(len(forest.member_origins) <= len(trees), "assigned")
    if forest.samplers is not None:
        n_trees = 0
        for sampler in forest.samplers:
            _require(sampler.tree_numbers.start == n_trees, "batches")
            n_trees = sampler.tree_numbers.stop
        _require(n_trees == len(trees), "batches")
    if forest.out_of_bag is not None:
        predictions = forest.out_of_bag.raw_predictions
        width = math.prod(trees[0].value_shape[1:])
        _require(predictions.dtype.kind == "f" and predictions.shape[1:] == (width,), "oob_answers")


def _require(is_sound: Any, name: str) -> None:
    require(is_sound, f"its record of the fit is impossible ({name})")


def _is_column(array: Any, kinds: str, length: int) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.shape == (length,)


def _origin(notes: Notes, targets: Sequence[Target]) -> Origin:
    for name, value in notes.items():
        _require(isinstance(value, _TYPES.get(name, object)), "types")
    warnings = tuple(notes.get("warnings", ()))
    _require(all(isinstance(warning, str) for warning in warnings), "types")
    criterion = notes.get("criterion", "")
    if "leaf_kind" not in notes:
        notes = {**notes, **_leaves_of_earlier_format(criterion, targets)}
    leaf_kind = notes["leaf_kind"]
    _require(leaf_kind in LEAF_KINDS and LEAF_KINDS[leaf_kind].suits(targets[0]), "leaf_kind")
    _require(0 < notes.get("min_samples_split", 2) < math.inf, "min_samples_split")
    size_steps = None
    if "size_steps" in notes:
        size_steps = tuple(_size_step(step) for step in notes["size_steps"])
    return Origin(
        leaf_kind,
        criterion,
        custom_value_name=notes.get("statistic", "value") if criterion == CUSTOM else "",
        sizing=notes.get("sizing", ""),
        min_samples_split=notes.get("min_samples_split"),
        size_steps=size_steps,
        warnings=warnings,
        **{flag: bool(notes.get(flag)) for flag in _FLAGS},
    )


def _leaves_of_earlier_format(criterion: str, targets: Sequence[Target]) -> dict[str, Any]:
    if targets[0].classes is not None:
        return {"leaf_kind": "class shares"}
    if criterion == CUSTOM:
        return {"leaf_kind": "custom value" if targets[0].columns else "custom mean"}
    leaf_kind = _KIND_BY_CRITERION.get(criterion, "mean")
    return {"leaf_kind": leaf_kind, "has_spread": leaf_kind != "rate"}


def _size_step(step: Any) -> SizeStep:
    _require(isinstance(step, Mapping) and set(step) == set(SizeStep._fields), "types")
    detail = step["detail"]
    _require(type(step["n_leaves"]) is int, "types")
    _require(type(detail) is SIZE_STEP_DETAILS.get(step["how"]), "types")
    if isinstance(detail, dict):
        _require(all(type(limit) in (int, float) for limit in detail.values()), "types")
    return SizeStep(**step)


def _cross_validation(notes: Notes, targets: Sequence[Target]) -> CrossValidation:
    results = notes["cv_results"]
    _require(results.keys() >= _CURVE_COLUMNS and len(results["n_leaves"]), "cv_results")
    for column in results.values():
        _require(_is_column(column, "if", len(results["n_leaves"])), "cv_results")
    earlier_loss = "brier"
    if targets[0].classes is None:
        earlier_loss = _LOSS_BY_CRITERION.get(notes.get("criterion", ""), "squared_error")
    return CrossValidation(results, notes.get("cv_loss", earlier_loss))


def _forest(notes: Notes, targets: Sequence[Target]) -> ForestRecord:
    _require("assigned" in notes or "n_assignments" not in notes, "n_assignments")
    _require(("oob_answers" in notes) == ("oob_score" in notes), "oob_answers")
    forest = ForestRecord(
        member_origins=tuple(_origin(member, targets) for member in notes.get("assigned", ())),
        n_assignments=notes.get("n_assignments", 0),
    )
    if "batches" in notes:
        forest = forest._replace(samplers=tuple(_sampler(batch) for batch in notes["batches"]))
    if "oob_answers" in notes:
        forest = forest._replace(out_of_bag=OutOfBag(notes["oob_answers"], notes["oob_score"]))
    return forest


def _sampler(notes: Notes) -> Sampler:
    _require(set(notes) <= {*_SAMPLER_SIZES, *_SAMPLER_OPTIONS}, "batches")
    sizes = [notes[name] for name in _SAMPLER_SIZES]
    _require(all(type(size) is int and size >= 0 for size in sizes), "batches")
    start, stop, seed, n_rows, n_draws = sizes
    _require(0 < n_rows < 2**31 and n_draws < 2**31 and start <= stop, "batches")
    weights = notes["weights"]
    if weights is not None:
        _require(_is_column(weights, "f", n_rows), "batches")
        _require(weights.min() >= 0.0 and 0.0 < weights.max() < math.inf, "batches")
    cap = notes.get("cap")
    _require(cap is None or (isinstance(cap, float) and 0.0 < cap < math.inf), "batches")
    groups = notes.get("groups")
    _require(groups is None or _is_column(groups, "i", n_rows), "batches")

    if not n_draws:
        return Sampler(range(start, stop), seed, n_rows)
    balances_classes = bool(notes.get("balances_classes"))
    arguments = range(start, stop), seed, n_rows, n_draws, weights, cap, balances_classes
    if groups is None:
        return BootstrapSampler(*arguments)
    return GroupSampler(*arguments, groups=groups)
