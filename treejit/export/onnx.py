"""A model as an ONNX graph around the `TreeEnsemble` operator, in float64."""

from typing import Any

import numpy as np

from treejit.data import Feature
from treejit.data.cells import LEVEL_KINDS, TIME_KINDS
from treejit.data.messages import import_extra, quote
from treejit.export.expressions import portable, spellings
from treejit.model import LEAF, Model
from treejit.model.conditions import Branching, branchings

_ML = "ai.onnx.ml"
_AT_MOST, _MEMBER = 0, 6  # the operator's modes
_UNITS = {"duration": "microseconds", "time of day": "microseconds since midnight"}


class _Graph:
    """A graph under construction, whose own names never clash with the columns'."""

    def __init__(self, input_names: list[str]) -> None:
        self.onnx, self.taken = import_extra("onnx", "onnx"), set(input_names)
        self.nodes: list[Any] = []

    def tensor(self, values: Any, dtype: Any = None) -> Any:
        return self.onnx.numpy_helper.from_array(np.asarray(values, dtype))

    def port(self, name: str, dtype: Any, shape: list[Any], note: str = "") -> Any:
        code = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, code, shape, note)

    def add(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add an operator, and return its result's name. Inputs are names or constants."""
        names = [
            x if type(x) is str else self.add("Constant", value=self.tensor(x)) for x in inputs
        ]
        name = name or f"{operator}{len(self.nodes)}"
        while name in self.taken:
            name += "_"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name


def to_onnx(model: Model) -> Any:
    """The operator finds each tree's leaf, and a table gives the leaves' values."""
    names = [str(name) for name in model.schema.names]
    if len(set(names)) < len(names) or "" in names:
        raise ValueError("ONNX needs column names that are distinct as text, and not empty.")
    graph = _Graph(names)
    inputs, columns = zip(*(_input(graph, f) for f in model.schema.features), strict=True)
    matrix = graph.add("Concat", *columns, axis=1)
    found = graph.add("TreeEnsemble", matrix, domain=_ML, **_ensemble(graph, model))
    leaves = graph.add("Cast", found, to=graph.onnx.TensorProto.INT64)
    outputs = []
    for part in model.each_output:
        outputs += _outputs(graph, part, leaves, f"_{part.target.name}" * (part is not model))
    helper = graph.onnx.helper
    whole = helper.make_graph(graph.nodes, "treejit", inputs, outputs)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)]
    return helper.make_model(whole, opset_imports=opsets, ir_version=10, producer_name="treejit")


def _outputs(graph: _Graph, model: Model, leaves: str, suffix: str) -> list[Any]:
    votes = np.concatenate([model.output.votes(tree)[tree.leaves] for tree in model.trees])
    is_classes = model.target.n_classes > 0
    gathered = graph.add("Gather", votes if is_classes else votes[:, 0], leaves)
    total = graph.add("ReduceSum", gathered, np.array([1], np.int64), keepdims=0)
    name = "probabilities" if is_classes else "prediction"
    mean = graph.add("Div", total, float(model.output.n_trees), name=name + suffix)
    outputs = [graph.port(mean, float, ["rows", *[model.target.n_classes] * is_classes])]
    if is_classes:
        labels = _array(portable(model.target.labels, "the target"))
        best = graph.add("ArgMax", mean, axis=1, keepdims=0)
        label = graph.add("Gather", labels, best, name="prediction" + suffix)
        outputs.insert(0, graph.port(label, labels.dtype, ["rows"]))
    return outputs


def _array(values: list[Any]) -> np.ndarray:
    array = np.array(values)
    return np.array(list(map(str, values)), object) if array.dtype.kind in "UO" else array


def _input(graph: _Graph, feature: Feature) -> tuple[Any, str]:
    """A column's input, and the name of its values in the tree's units."""
    name, shape = str(feature.name), ["rows", 1]
    if feature.kind not in LEVEL_KINDS:
        usual = "microseconds (UTC, since 1970)" if feature.kind in TIME_KINDS else "a number"
        unit = _UNITS.get(feature.kind, usual)
        return graph.port(name, float, shape, f"{unit}; NaN if missing"), name
    levels = spellings(feature)
    dtype = object if isinstance(levels[0][0], str) else float
    keys = np.array([x for forms in levels for x in forms], dtype)
    if len(set(keys)) < len(keys):
        raise ValueError(f"The levels of column {quote(name)} are too large for ONNX's floats.")
    values = graph.tensor(np.arange(len(levels)).repeat(list(map(len, levels))), float)
    tensors = {"keys_tensor": graph.tensor(keys), "default_tensor": graph.tensor([np.nan])}
    codes = graph.add("LabelEncoder", name, domain=_ML, values_tensor=values, **tensors)
    return graph.port(name, keys.dtype, shape, "a level; anything else if missing"), codes


def _ensemble(graph: _Graph, model: Model) -> dict[str, Any]:
    """The operator's attributes. It numbers the splits and the leaves of all trees apart."""
    rows: list[tuple[Any, ...]] = []
    targets: list[int] = []
    members, roots = [], []
    for index, tree in enumerate(model.trees):
        is_leaf = tree.left == LEAF
        ids = np.empty(tree.node_count, np.int64)
        ids[tree.leaves] = len(targets) + np.arange(tree.n_leaves)
        ids[tree.inner] = len(rows) + np.arange(tree.n_leaves - 1)
        roots.append(len(rows))
        targets += [index] * tree.n_leaves
        # A lone leaf needs a split above it, which leads there either way.
        splits = list(branchings(tree, model.schema).values()) or [Branching(0, 0.0, None, 0, 0, 0)]
        for split in splits:
            sides = split.if_true, split.if_false
            mode = _AT_MOST if split.codes is None else _MEMBER
            members += [] if split.codes is None else [*(split.codes or [-1]), np.nan]
            is_missing_true = split.if_missing == split.if_true
            test = split.position, mode, split.threshold, is_missing_true
            rows.append((*test, *ids[[*sides]], *is_leaf[[*sides]]))
    features, modes, thresholds, *integers = zip(*rows, strict=True)
    keys = "missing_value_tracks_true", "truenodeids", "falsenodeids", "trueleafs", "falseleafs"
    return {
        **{f"nodes_{key}": list(map(int, x)) for key, x in zip(keys, integers, strict=True)},
        "nodes_featureids": features,
        "nodes_modes": graph.tensor(modes, np.uint8),
        "nodes_splits": graph.tensor(thresholds, float),
        "membership_values": graph.tensor(members, float) if members else None,
        "leaf_targetids": targets,
        "leaf_weights": graph.tensor(np.arange(len(targets)), float),
        "tree_roots": roots,
        "n_targets": len(roots),
    }
