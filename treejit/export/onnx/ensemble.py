"""The `TreeEnsemble` operator, set up to give the leaf that a row reaches in each tree."""

from typing import Any, NamedTuple

import numpy as np

from treejit.data import Feature, Schema
from treejit.export.onnx.graph import ML_DOMAIN, Graph
from treejit.model import Model, Tree
from treejit.model.conditions import Branching, branchings

#: What is added to the codes in a set of levels. Old versions of onnxruntime misread a set with 0.
_FIRST_MEMBER = 1

# Two of the operator's modes.
_AT_MOST = 0
_MEMBER = 6


def as_members(graph: Graph, codes: str, feature: Feature) -> str:
    """Add the operators that turn a feature's codes into what the sets of levels hold."""
    codes = graph.add("Where", graph.add("IsNaN", codes), float(_gap_code(feature)), codes)
    return graph.add("Add", codes, float(_FIRST_MEMBER))


def _gap_code(feature: Feature) -> int:
    """Return the code by which a set lists the missing values. It follows the unseen levels'."""
    return len(feature.levels) + 1


def _with_gaps_listed(split: Branching, feature: Feature) -> Branching:
    """Return a split whose set, if it has one, lists any gaps that go its way."""
    if split.codes is None:
        return split
    gap_code = _gap_code(feature)
    codes = [*split.codes, gap_code] if split.if_missing == split.if_true else split.codes
    # A set cannot be empty, but no row has the code after the gaps'.
    return split._replace(codes=codes or [gap_code + 1], if_missing=split.if_false)


def find_leaves(graph: Graph, model: Model, matrix: str) -> str:
    """Add the operators that find each row's leaves, and return their name.

    The result is shaped (rows, trees). It counts through each tree's `leaf_nodes`, tree after tree.
    """
    ensemble = _Ensemble()
    for tree in model.trees:
        ensemble.add_tree(tree, model.schema)
    leaves = graph.add("TreeEnsemble", matrix, domain=ML_DOMAIN, **ensemble.attributes(graph))
    return graph.cast(leaves, np.int64)


class _Child(NamedTuple):
    """Where a branch leads. The operator numbers the splits and the leaves of all trees apart."""

    number: int
    is_leaf: bool


class _Ensemble:
    """The operator's splits and leaves.

    Each tree is one of the operator's targets, and a leaf's weight is the number that identifies
    the leaf in the result.
    """

    def __init__(self) -> None:
        self._roots: list[int] = []
        self._splits: list[Branching] = []
        self._true_children: list[_Child] = []
        self._false_children: list[_Child] = []
        self._leaf_targets: list[int] = []
        self._leaf_weights: list[int] = []
        self._n_earlier_leaves = 0

    def add_tree(self, tree: Tree, schema: Schema) -> None:
        """Add a tree's splits and leaves."""
        self._roots.append(len(self._splits))
        splits = _splits_depth_first(tree, schema)
        if splits:
            children = {}  # by node
            for number, node in enumerate(splits, len(self._splits)):
                children[node] = _Child(number, is_leaf=False)
            # onnxruntime up to 1.28 takes a root for a leaf if its branches have the same number,
            # though one be a split's and the other a leaf's. So the leaves are listed backwards.
            for place, node in reversed(list(enumerate(tree.leaf_nodes.tolist()))):
                children[node] = self._add_leaf(place)
            for split in splits.values():
                listed = _with_gaps_listed(split, schema.features[split.position])
                self._add_split(listed, children[split.if_true], children[split.if_false])
        else:  # a lone leaf needs a split above it, which leads to two copies
            any_split = Branching(0, 0.0, None, if_true=0, if_false=1, if_missing=0)
            self._add_split(any_split, self._add_leaf(0), self._add_leaf(0))
        self._n_earlier_leaves += tree.n_leaves

    def _add_leaf(self, place: int) -> _Child:
        """Add the leaf that has this place among the `leaf_nodes` of the latest tree."""
        self._leaf_targets.append(len(self._roots) - 1)
        self._leaf_weights.append(self._n_earlier_leaves + place)
        return _Child(len(self._leaf_weights) - 1, is_leaf=True)

    def _add_split(self, split: Branching, if_true: _Child, if_false: _Child) -> None:
        self._splits.append(split)
        self._true_children.append(if_true)
        self._false_children.append(if_false)

    def attributes(self, graph: Graph) -> dict[str, Any]:
        """Return the operator's attributes."""
        splits = self._splits
        members: list[float] = []
        for split in splits:
            if split.codes is not None:
                members += [code + _FIRST_MEMBER for code in split.codes]
                members.append(np.nan)  # ends the set
        modes = [_AT_MOST if split.codes is None else _MEMBER for split in splits]
        gaps_go_true = [int(split.if_missing == split.if_true) for split in splits]
        return {
            "nodes_featureids": [split.position for split in splits],
            "nodes_modes": graph.tensor(modes, np.uint8),
            "nodes_splits": graph.tensor([split.threshold for split in splits], float),
            "nodes_missing_value_tracks_true": gaps_go_true,
            "nodes_truenodeids": [child.number for child in self._true_children],
            "nodes_trueleafs": [int(child.is_leaf) for child in self._true_children],
            "nodes_falsenodeids": [child.number for child in self._false_children],
            "nodes_falseleafs": [int(child.is_leaf) for child in self._false_children],
            "membership_values": graph.tensor(members, float) if members else None,
            "leaf_targetids": self._leaf_targets,
            "leaf_weights": graph.tensor(self._leaf_weights, float),
            "tree_roots": self._roots,
            "n_targets": len(self._roots),
        }


def _splits_depth_first(tree: Tree, schema: Schema) -> dict[int, Branching]:
    """Return the splits by node. Each is followed by all on its true side, then on its false side.

    onnxruntime deals out the sets of levels in the order of the splits, and ONNX's reference
    evaluator in this order. So the two orders must be the same.
    """
    splits = branchings(tree, schema)
    in_order = {}
    stack = [0]
    while stack:
        node = stack.pop()
        if node in splits:
            in_order[node] = splits[node]
            stack.append(splits[node].if_false)
            stack.append(splits[node].if_true)
    return in_order
