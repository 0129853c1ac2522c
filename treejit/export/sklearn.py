"""A model as scikit-learn's own classes, for the tools that accept no others."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sklearn.ensemble
import sklearn.tree
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.tree._tree import NODE_DTYPE
from sklearn.tree._tree import Tree as TheirTree
from sklearn.utils import get_tags

from treejit.export.sklearn_columns import Indicator, NumericColumns, Scale
from treejit.export.sklearn_pipeline import DecidingPipeline
from treejit.model import Model, Tree
from treejit.model.conditions import Branching, branchings

#: Parameters that mean the same there, and only describe the model.
_SHARED = (
    "max_depth", "max_leaf_nodes", "min_samples_leaf", "min_samples_split", "bootstrap",
    "min_weight_fraction_leaf", "min_impurity_decrease",
)  # fmt: skip
#: From version 1.10, trees have splits on levels, and these attributes for them. Ours use none.
_HAS_CATEGORIES = "split_kind" in NODE_DTYPE.names
_OF_CATEGORIES = "is_categorical_", "_categorical_encoder", "_categorical_counts", "_preprocessor"
#: By the feature's position and any subset of its levels: a column, and its place.
_Places = dict[tuple[int, tuple[int, ...] | None], tuple[Any, int]]


def to_sklearn(model: Model, class_name: str, parameters: Mapping[str, Any]) -> Pipeline:
    """The numeric columns, and an estimator of scikit-learn's class of this name."""
    splits = [branchings(tree, model.schema) for tree in model.trees]
    places = _columns_for(model, [split for own in splits for split in own.values()])
    columns = NumericColumns(model.schema, tuple(column for column, _ in places.values()))
    estimator = _unfitted(model, class_name, parameters)
    classes = [np.array(target.classes) for target in model.targets]
    _describe(estimator, model, len(places), classes)
    estimator.feature_names_in_, members = columns.get_feature_names_out(), [estimator]
    if hasattr(estimator, "estimator"):
        estimator.estimator_ = estimator.estimator
        shared = {name: getattr(estimator, name) for name in estimator.estimator_params}
        members = [clone(estimator.estimator).set_params(**shared) for _ in model.trees]
        estimator.estimators_ = members
        for member in members:
            _describe(member, model, len(places), [np.arange(x.size, dtype=float) for x in classes])
    for member, tree, own in zip(members, model.trees, splits, strict=True):
        member.tree_, member.max_features_ = _converted(model, tree, own, places), len(places)
    steps = [("columns", columns), ("model", estimator)]
    if model.leaves.has_costs or model.schema.exposure is not None:
        return DecidingPipeline.of(steps, model)
    return Pipeline(steps)


def _columns_for(model: Model, splits: list[Branching]) -> _Places:
    """A column for each feature, in order; but for one that is split by subsets, one for each."""
    by_feature: list[list[Branching]] = [[] for _ in model.schema.features]
    for split in splits:
        by_feature[split.position].append(split)
    places: _Places = {}
    for position, (feature, own) in enumerate(zip(model.schema.features, by_feature, strict=True)):
        subsets = sorted({tuple(split.codes) for split in own if split.codes is not None})
        for codes in subsets:
            places[position, codes] = Indicator.of(feature, position, codes), len(places)
        if not subsets and feature.kind != "exposure":
            thresholds = np.array([split.threshold for split in own])
            places[position, None] = Scale.of(feature, position, thresholds), len(places)
    return places


def _unfitted(model: Model, class_name: str, parameters: Mapping[str, Any]) -> Any:
    if hasattr(sklearn.ensemble, class_name):
        estimator = getattr(sklearn.ensemble, class_name)(len(model.trees))
    else:
        task = "Classifier" if model.n_classes else "Regressor"
        estimator = getattr(sklearn.tree, f"DecisionTree{task}")()
    known = estimator.get_params().keys() & parameters.keys() & set(_SHARED)
    estimator.set_params(**{name: parameters[name] for name in known})
    criterion = model.origin.criterion
    usual = estimator.criterion
    if criterion in ("entropy", "log_loss", "poisson", "absolute_error"):
        is_usable = get_tags(estimator.set_params(criterion=criterion)).input_tags.allow_nan
        estimator.set_params(criterion=criterion if is_usable else usual)
    return estimator


def _describe(estimator: Any, model: Model, n_columns: int, classes: list[Any]) -> None:
    """Set the attributes that a fit would."""
    estimator.n_features_in_, estimator.n_outputs_ = n_columns, len(model.targets)
    if model.n_classes:
        sizes = np.array([len(own) for own in classes], np.intp)
        estimator.classes_, estimator.n_classes_ = (
            x if len(x) > 1 else x[0] for x in (classes, sizes)
        )
    if _HAS_CATEGORIES:
        vars(estimator).update(dict.fromkeys(_OF_CATEGORIES))


def _converted(model: Model, tree: Tree, splits: dict[int, Branching], places: _Places) -> Any:
    """scikit-learn's `tree_`, with the same node ids."""
    nodes = np.zeros(tree.node_count, NODE_DTYPE)
    values = model.leaves.votes(tree)
    nodes["left_child"], nodes["right_child"] = tree.left, tree.right
    nodes["feature"], nodes["threshold"] = tree.feature, tree.threshold
    nodes["n_node_samples"], nodes["weighted_n_node_samples"] = tree.n_rows, tree.weight
    nodes["impurity"] = tree.impurity
    if model.origin.criterion == "misclassification":  # its tools will call it Gini
        nodes["impurity"] = 1.0 - (values**2).sum(axis=1)
    for node, (position, threshold, codes, left, right, missing) in splits.items():
        column, place = places[position, None if codes is None else tuple(codes)]
        if codes is None:
            threshold = column.threshold(threshold)
        else:
            threshold, left, right = 0.5, right, left
        own = nodes[node]
        own["feature"] = place
        own["threshold"] = threshold
        own["missing_go_to_left"] = missing == left
        own["left_child"] = left
        own["right_child"] = right
    n_classes = np.array([target.n_classes or 1 for target in model.targets], np.intp)
    arguments = [len(places), n_classes, len(n_classes)]
    if _HAS_CATEGORIES:
        nodes["split_kind"][tree.leaf_nodes] = -1
        arguments.append(np.full(len(places), -1, np.intp))
    state = {"max_depth": tree.max_depth, "node_count": tree.node_count, "nodes": nodes}
    converted = TheirTree(*arguments)
    converted.__setstate__(state | {"values": values.reshape(tree.value_shape)})
    return converted
