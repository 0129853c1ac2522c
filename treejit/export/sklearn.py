"""A model as scikit-learn's own classes, for the tools that accept no others."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sklearn.ensemble
import sklearn.tree
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.tree._tree import NODE_DTYPE
from sklearn.tree._tree import Tree as SklearnTree
from sklearn.utils import get_tags

from treejit.export.sklearn_columns import Indicator, NumericColumns, Scale
from treejit.export.sklearn_pipeline import DecidingPipeline
from treejit.model import Model, Tree
from treejit.model.conditions import Branching, branchings, listed_levels

#: Parameters that mean the same in scikit-learn. They only describe the converted model.
_SHARED_PARAMETERS = (
    "max_depth", "max_leaf_nodes", "min_samples_leaf", "min_samples_split", "bootstrap",
    "min_weight_fraction_leaf", "min_impurity_decrease",
)  # fmt: skip
_SHARED_CRITERIA = "entropy", "log_loss", "poisson", "absolute_error"
#: From version 1.10, trees have splits on levels, and these attributes for them. Ours use none.
_HAS_CATEGORIES = "split_kind" in NODE_DTYPE.names
_OF_CATEGORIES = "is_categorical_", "_categorical_encoder", "_categorical_counts", "_preprocessor"


#: The codes that a split lists, and whether missing values go with those.
_Subset = tuple[tuple[int, ...], bool]


def _subset_of(split: Branching) -> _Subset | None:
    if split.codes is None:
        return None
    return tuple(split.codes), split.if_missing == split.if_true


class _Columns:
    """The numeric columns that the converted trees split on, in the order of the features.

    A feature has one column, unless it is split by subsets of levels. It then has one for each.
    A derived feature that no split uses has none.
    """

    def __init__(self, model: Model, splits_by_tree: list[dict[int, Branching]]) -> None:
        features = model.schema.features
        splits_by_feature: list[list[Branching]] = [[] for _ in features]
        for splits in splits_by_tree:
            for split in splits.values():
                splits_by_feature[split.position].append(split)
        self.all: list[Any] = []
        #: The place in `all`, by the feature's position and any subset of its levels.
        self._places: dict[tuple[int, _Subset | None], int] = {}
        for position, feature in enumerate(features):
            feature_splits = splits_by_feature[position]
            subsets = set(filter(None, map(_subset_of, feature_splits)))
            for subset in sorted(subsets):
                self._places[position, subset] = len(self.all)
                self.all.append(Indicator.of(feature, position, *subset))
            is_idle = position == model.schema.exposure or (feature.main and not feature_splits)
            if not subsets and not is_idle:
                thresholds = np.array([split.threshold for split in feature_splits])
                self._places[position, None] = len(self.all)
                self.all.append(Scale.of(feature, position, thresholds))

    def place_of(self, split: Branching) -> int:
        """Return the place of the column that a split tests."""
        return self._places[split.position, _subset_of(split)]


def _splits_of(model: Model, tree: Tree) -> dict[int, Branching]:
    """Return a tree's splits. A single tree is read by people, so it lists its scored levels."""
    schema = model.schema
    splits = branchings(tree, schema)
    if len(model.trees) > 1:
        return splits
    for node, split in splits.items():
        if split.position in schema.scored:
            codes, unseen_left = listed_levels(tree, schema.features[split.position], node)
            listed = split._replace(position=schema.column_of[split.position], codes=codes)
            if unseen_left:
                listed = listed._replace(if_true=split.if_false, if_false=split.if_true)
            splits[node] = listed
    return splits


def to_sklearn(model: Model, class_name: str, parameters: Mapping[str, Any]) -> Pipeline:
    """Return a Pipeline of the numeric columns, and scikit-learn's estimator of this name."""
    steps = _steps(model.fraction or model, class_name, parameters)
    if model.leaves.is_plain_to_sklearn and model.schema.exposure is None:
        return Pipeline(steps)
    return DecidingPipeline.of(steps, model)


def _steps(model: Model, class_name: str, parameters: Mapping[str, Any]) -> list[tuple[str, Any]]:
    splits_by_tree = [_splits_of(model, tree) for tree in model.trees]
    columns = _Columns(model, splits_by_tree)
    n_columns = len(columns.all)
    transformer = NumericColumns(model.schema, tuple(columns.all))

    if model.n_classes:
        tree_class = sklearn.tree.DecisionTreeClassifier
        classes = [np.array(target.classes) for target in model.targets]
    else:
        tree_class = sklearn.tree.DecisionTreeRegressor
        classes = []
    is_forest = hasattr(sklearn.ensemble, class_name)
    if is_forest:
        estimator = getattr(sklearn.ensemble, class_name)(len(model.trees))
    else:
        estimator = tree_class()
    _set_parameters(estimator, parameters, model.origin.criterion)
    _set_fitted_attributes(estimator, model, n_columns, classes)
    estimator.feature_names_in_ = transformer.get_feature_names_out()

    members = _add_members(estimator, model, n_columns, classes) if is_forest else [estimator]
    for member, tree, splits in zip(members, model.trees, splits_by_tree, strict=True):
        member.tree_ = _converted(model, tree, splits, columns)
        member.max_features_ = n_columns

    return [("columns", transformer), ("model", estimator)]


def _set_parameters(estimator: Any, parameters: Mapping[str, Any], criterion: str) -> None:
    """Give an estimator the parameters that it shares with ours."""
    shared = estimator.get_params().keys() & parameters.keys() & set(_SHARED_PARAMETERS)
    estimator.set_params(**{name: parameters[name] for name in shared})
    if criterion in _SHARED_CRITERIA:
        default_criterion = estimator.criterion
        estimator.set_params(criterion=criterion)
        if not get_tags(estimator).input_tags.allow_nan:  # `predict` would refuse a gap
            estimator.set_params(criterion=default_criterion)


def _set_fitted_attributes(
    estimator: Any, model: Model, n_columns: int, classes: list[Any]
) -> None:
    """Set the attributes that a fit would. `classes` has each output's, or none for a regressor."""
    estimator.n_features_in_ = n_columns
    estimator.n_outputs_ = len(model.targets)
    n_classes = np.array([len(labels) for labels in classes], np.intp)
    if len(classes) == 1:
        estimator.classes_ = classes[0]
        estimator.n_classes_ = n_classes[0]
    elif classes:
        estimator.classes_ = classes
        estimator.n_classes_ = n_classes
    if _HAS_CATEGORIES:
        vars(estimator).update(dict.fromkeys(_OF_CATEGORIES))


def _add_members(forest: Any, model: Model, n_columns: int, classes: list[Any]) -> list[Any]:
    """Give a forest an estimator for each tree, which lacks only its `tree_`, and return those."""
    forest.estimator_ = forest.estimator
    parameters = {name: getattr(forest, name) for name in forest.estimator_params}
    forest.estimators_ = []
    for _ in model.trees:
        member = clone(forest.estimator).set_params(**parameters)
        class_codes = [np.arange(len(labels), dtype=float) for labels in classes]
        _set_fitted_attributes(member, model, n_columns, class_codes)
        forest.estimators_.append(member)
    return forest.estimators_


def _converted(model: Model, tree: Tree, splits: dict[int, Branching], columns: _Columns) -> Any:
    """Return scikit-learn's `tree_`, with the same node ids."""
    values = model.leaves.votes(tree)
    nodes = np.zeros(tree.node_count, NODE_DTYPE)
    nodes["left_child"] = tree.left
    nodes["right_child"] = tree.right
    nodes["feature"] = tree.feature
    nodes["threshold"] = tree.threshold
    nodes["n_node_samples"] = tree.n_rows
    nodes["weighted_n_node_samples"] = tree.weight
    nodes["impurity"] = tree.impurity
    if model.origin.criterion == "misclassification":  # scikit-learn's tools will call it Gini
        nodes["impurity"] = 1.0 - (values**2).sum(axis=1)
    for node, split in splits.items():
        _set_split(nodes[node], split, columns)

    n_columns = len(columns.all)
    n_classes = np.array([target.n_classes or 1 for target in model.targets], np.intp)
    arguments = [n_columns, n_classes, len(model.targets)]
    if _HAS_CATEGORIES:
        nodes["split_kind"][tree.leaf_nodes] = -1
        arguments.append(np.full(n_columns, -1, np.intp))
    converted = SklearnTree(*arguments)
    state = {
        "max_depth": tree.max_depth,
        "node_count": tree.node_count,
        "nodes": nodes,
        "values": values.reshape(tree.value_shape),
    }
    converted.__setstate__(state)
    return converted


def _set_split(node: Any, split: Branching, columns: _Columns) -> None:
    """Write a split into one record of scikit-learn's nodes."""
    place = columns.place_of(split)
    node["feature"] = place
    if split.codes is None:
        node["threshold"] = columns.all[place].threshold(split.threshold)
        node["left_child"] = split.if_true
        node["right_child"] = split.if_false
    else:  # the listed levels are 1 in their column, and so go right
        node["threshold"] = 0.5
        node["left_child"] = split.if_false
        node["right_child"] = split.if_true
    node["missing_go_to_left"] = split.if_missing == node["left_child"]
