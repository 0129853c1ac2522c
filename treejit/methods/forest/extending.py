"""Giving a forest more trees: by growing them, or by taking fitted ones from elsewhere."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from treejit._jit import ThreadPool
from treejit.data import Dataset, Table
from treejit.data.feature import merge_features
from treejit.data.messages import count, examples, quote, warn
from treejit.engine import Grower
from treejit.methods.forest.bagging import NO_DRAWS, Batch, balances_samples, grow_forest, reviewed
from treejit.methods.forest.out_of_bag import out_of_bag
from treejit.methods.forest.quantiles import keep_targets, kept_of
from treejit.model import Model


def add_trees(
    model: Model, grower: Grower, batch: Batch, parameters: Mapping[str, Any], pool: ThreadPool
) -> Model:
    """The model, which may have no trees yet, with a batch of new ones."""
    data = grower.data
    before = model.fit_info
    alpha = parameters["ccp_alpha"]
    fit_info = grower.settings.fit_info(alpha)
    if model.trees and before.get("criterion") != fit_info["criterion"]:
        fit_info["assigned"] = member_infos(model)  # the earlier trees keep their own criterion
    elif "assigned" in before:
        fit_info["assigned"] = before["assigned"]
    if n_assignments := before.get("n_assignments"):
        fit_info["n_assignments"] = n_assignments
        # Seeds go by place, so without a new one a tree could repeat one that has moved.
        batch = replace(batch, seed=batch.seed + (n_assignments << 64))
    if "batches" in before:
        fit_info["batches"] = [*before["batches"], asdict(batch)]
    elif parameters["oob_score"]:
        raise ValueError(f"oob_score with warm_start needs every tree's draw. {NO_DRAWS}")
    keeps_targets = parameters.get("keep_targets")
    if keeps_targets and (data.targets.ndim > 1 or (model.trees and "kept" not in before)):
        raise ValueError("keep_targets needs one output, and must be set from the first fit on.")
    trees = grow_forest(grower, batch, alpha, balances_samples(parameters), pool)
    trees = reviewed(trees, batch, int(np.count_nonzero(data.relative_weights)), parameters)
    model = replace(model, trees=(*model.trees, *trees))
    if keeps_targets:
        fit_info["kept"] = keep_targets(model, batch, data, pool)
    model = replace(model, fit_info=fit_info).shaped_by(data)
    if parameters["oob_score"]:
        fit_info |= out_of_bag(model, grower, parameters["oob_score"], pool)
    return model


def member_infos(model: Model) -> list[dict[str, Any]]:
    """The `fit_info` of each of a forest's trees, as a model of its own."""
    assigned = model.fit_info.get("assigned", [])
    grown = model.lasting_info | {"is_drawn": True}
    return [*assigned, *[grown] * (len(model.trees) - len(assigned))]


def check_warm_start(model: Model, table: Table, data: Dataset, n_trees: int, groups: Any) -> None:
    """Raise or warn if a forest cannot grow to `n_trees` on these rows as the user expects."""
    if ignored := model.schema.ignored_in(table):
        warn([
            f"With warm_start, the new trees ignore {count(len(ignored), 'column')} that the first "
            f"fit lacked or found empty: {examples(ignored)}. To use them, fit afresh."
        ])  # fmt: skip
    batches = model.fit_info.get("batches", ())
    if any((batch.get("groups") is None) != (groups is None) for batch in batches):
        raise ValueError("With warm_start, give groups in every fit or in none.")
    if n_trees < len(model.trees):
        raise ValueError(f"With warm_start, n_estimators must be at least {len(model.trees):,}.")
    if n_trees == len(model.trees):
        warn(["With warm_start, a fit adds no trees unless n_estimators has been raised."])
    if data.n_classes and data.targets.min() < 0:
        raise ValueError("With warm_start, y may hold only the classes of the first fit.")


def merge_trees(parts: list[Model], before: Model | None, for_classes: bool) -> Model:
    """The forest of some one-tree models, in place of the one `before`."""
    trees = tuple(part.tree for part in parts)
    before = before or replace(parts[0], trees=())
    if trees == before.trees:
        return before
    for place, part in enumerate(parts):
        if difference := _difference(part, before, for_classes):
            raise ValueError(
                f"Tree {place} cannot join this forest: {difference}. The trees of a forest must "
                "be fitted on the same columns, levels and classes."
            )
    schemas = {id(model.schema): model.schema for model in (before, *parts)}.values()
    features = map(merge_features, zip(*(schema.features for schema in schemas), strict=True))
    fit_info = parts[0].lasting_info | {"assigned": [part.lasting_info for part in parts]}
    fit_info["n_assignments"] = before.fit_info.get("n_assignments", 0) + 1
    if "kept" in before.fit_info and set(trees) <= set(before.trees):
        fit_info["kept"] = kept_of(before, trees)
    schema = replace(before.schema, features=tuple(features))
    fingerprints = [fingerprint for part in parts for fingerprint in part.fingerprints]
    return Model(schema, before.targets, trees, fit_info).with_fingerprints(*fingerprints)


def _difference(tree: Model, forest: Model, for_classes: bool) -> str:
    """In words, the first thing that would make the forest misread a tree."""
    if bool(tree.n_classes) != for_classes:
        return f"it predicts {'classes' if tree.n_classes else 'numbers'}"
    if tree.schema.exposure != forest.schema.exposure:
        return "it has another exposure_column"
    if tree.schema is not forest.schema:
        if (names := tree.schema.names) != forest.schema.names:
            return f"its columns are {examples(names, 8)}, not {examples(forest.schema.names, 8)}"
        for own, other in zip(tree.schema.features, forest.schema.features, strict=True):
            if not own.reads_like(other):
                what = "other levels" if own.kind == other.kind else f"the kind {own.kind!r}"
                return f"its column {quote(own.name)} has {what}"
    if len(tree.targets) != len(forest.targets):
        return "it has another number of outputs"
    for mine, theirs in zip(tree.targets, forest.targets, strict=True):
        if mine.labels != theirs.labels:
            return f"its classes are {examples(mine.labels, 8)}, not {examples(theirs.labels, 8)}"
        if mine.columns != theirs.columns:
            return "its y has other columns"
        if mine.is_rate != theirs.is_rate:
            return f"it was fitted with{'out' * theirs.is_rate} exposure"
        if mine.name != theirs.name and "y" not in (mine.name, theirs.name):  # "y" is no name
            return f"it predicts {quote(mine.name)}, not {quote(theirs.name)}"
    return ""
