"""Bringing a model of an earlier format up to the present one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treejit.model.fitted import Model
from treejit.model.tree import Tree


def migrated(model: Model, number: int, parameters: Mapping[str, Any]) -> Model:
    """Bring up to date a model that was saved, with `parameters`, in format `number`."""
    if number < 2:
        model = _from_format_1(model, parameters)
    if number < 3:
        model = _from_format_2(model)
    return model


def migrated_parameters(
    parameters: Mapping[str, Any], number: int, model: Model
) -> Mapping[str, Any]:
    """Return parameters that mean today what some saved in format `number` meant."""
    if number >= 3:
        return parameters
    parameters = {**parameters, "calendar": False}  # before format 3, a time is a number line
    signs = parameters.get("monotonic_cst")
    if signs is None or model.targets[0].positive != 0:
        return parameters
    # Before format 3 a constraint is on the second class's share. From format 3 it is on the
    # share of `pos_label`, which here is the first class.
    flipped: Any
    if isinstance(signs, Mapping):
        flipped = {name: -sign for name, sign in signs.items()}
    elif isinstance(signs, pd.Series):
        flipped = -signs
    else:
        flipped = [-sign for sign in signs]
    return {**parameters, "monotonic_cst": flipped}


def _from_format_2(model: Model) -> Model:
    """Note whether the rows had weights, which format 2 omits but a single tree's root shows."""
    if len(model.trees) > 1:
        return model
    n_rows = model.tree.n_rows[0]
    weight = model.tree.observed_weight[0]
    is_weighted = bool(abs(weight - n_rows) > 1e-9 * n_rows)
    targets = tuple(replace(target, is_weighted=is_weighted) for target in model.targets)
    return replace(model, targets=targets)


def _from_format_1(model: Model, parameters: Mapping[str, Any]) -> Model:
    """Mark the observed values as unknown wherever they differ from `value`.

    Format 1 holds only the values after class weights and constraints.
    """
    has_class_weights = model.n_classes and parameters.get("class_weight") is not None
    has_constraints = parameters.get("monotonic_cst") is not None
    trees = []
    for tree in model.trees:
        if has_class_weights:
            tree = tree.with_unknown("class_counts")
        if has_constraints and not _averages_out(tree):
            tree = tree.with_unknown("unclipped")
        trees.append(tree)
    return replace(model, trees=tuple(trees))


def _averages_out(tree: Tree) -> bool:
    """Return whether each split's value is the mean of its children's, as without clipping."""
    values = tree.value[:, 0, -1] / 2  # the difference of two halves cannot overflow
    parents = tree.parent[1:]
    shares_of_parent = tree.weight[1:] / tree.weight[parents]
    deviations = (values[1:] - values[parents]) * shares_of_parent
    imbalances = deviations[::2] + deviations[1::2]  # the left child's, plus the right child's
    return bool((np.abs(imbalances) <= 1e-12 * np.abs(values).max()).all())
