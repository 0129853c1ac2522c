"""Bringing a model of an earlier format up to the present one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from treejit.model.fitted import Model, fit_info_of_format_1
from treejit.model.tree import Tree


def migrated(model: Model, number: int, parameters: Mapping[str, Any]) -> Model:
    """The model that an estimator with these parameters saved in format `number`."""
    if number >= 2:
        return model
    # Format 1 has no observed rates, so all that can be kept is that a value is not one.
    trees = model.trees
    if model.n_classes and parameters.get("class_weight") is not None:
        trees = tuple(tree.with_unknown("class_counts") for tree in trees)
    if parameters.get("monotonic_cst") is not None:
        trees = tuple(x if _averages_out(x) else x.with_unknown("unclipped") for x in trees)
    return replace(model, trees=trees, fit_info=fit_info_of_format_1(model.fit_info))


def _averages_out(tree: Tree) -> bool:
    """Whether each value is the mean of its children's, as it is unless one of them was clipped."""
    values = tree.value[:, 0, -1] / 2  # whose differences are finite
    parents = tree.parent[1:]
    excess = (values[1:] - values[parents]) * (tree.weight[1:] / tree.weight[parents])
    return bool((np.abs(excess[::2] + excess[1::2]) <= 1e-12 * np.abs(values).max()).all())
