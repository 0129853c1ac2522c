"""Bringing a model of an earlier format up to the present one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treejit.model.fitted import Model
from treejit.model.tree import Tree


def migrated(model: Model, number: int, parameters: Mapping[str, Any]) -> Model:
    """The model that an estimator with these parameters saved in format `number`."""
    if number < 2:
        model = _from_format_1(model, parameters)
    if number < 3:
        model = _from_format_2(model)
    return model


def migrated_parameters(
    parameters: Mapping[str, Any], number: int, model: Model
) -> Mapping[str, Any]:
    """The parameters that now mean what those of a model of format `number` meant."""
    signs = parameters.get("monotonic_cst")
    if number >= 3 or signs is None or model.targets[0].positive != 0:
        return parameters
    # The constraint concerned the second class, and now concerns `pos_label`, which is the first.
    if isinstance(signs, Mapping):
        flipped: Any = {name: -sign for name, sign in signs.items()}
    else:
        flipped = -signs if isinstance(signs, pd.Series) else [-sign for sign in signs]
    return {**parameters, "monotonic_cst": flipped}


def _from_format_2(model: Model) -> Model:
    """Format 2 does not say whether the rows had weights, but a single tree's root shows it."""
    if len(model.trees) > 1:
        return model
    n_rows = model.tree.n_rows[0]
    weight = model.tree.observed_weight[0]
    is_weighted = bool(abs(weight - n_rows) > 1e-9 * n_rows)
    targets = tuple(replace(target, is_weighted=is_weighted) for target in model.targets)
    return replace(model, targets=targets)


def _from_format_1(model: Model, parameters: Mapping[str, Any]) -> Model:
    """Format 1 has no observed rates, so all that can be kept is that a value is not one."""
    trees = model.trees
    if model.n_classes and parameters.get("class_weight") is not None:
        trees = tuple(tree.with_unknown("class_counts") for tree in trees)
    if parameters.get("monotonic_cst") is not None:
        trees = tuple(x if _averages_out(x) else x.with_unknown("unclipped") for x in trees)
    return replace(model, trees=trees)


def _averages_out(tree: Tree) -> bool:
    """Whether each value is the mean of its children's, as it is unless one of them was clipped."""
    values = tree.value[:, 0, -1] / 2  # whose differences are finite
    parents = tree.parent[1:]
    excess = (values[1:] - values[parents]) * (tree.weight[1:] / tree.weight[parents])
    return bool((np.abs(excess[::2] + excess[1::2]) <= 1e-12 * np.abs(values).max()).all())
