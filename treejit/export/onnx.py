"""A model as an ONNX graph around the `TreeEnsemble` operator, in float64."""

import contextlib
from collections import Counter
from typing import Any

import numpy as np

from treejit.data import Feature, Schema, Target
from treejit.data.cells import LEVEL_KINDS, NUMBER_KINDS, TIME_KINDS, UNUSED_KINDS
from treejit.data.feature import MAX_LEVELS
from treejit.data.messages import examples, import_extra, quote
from treejit.export.expressions import Inexpressible, exporting, portable_classes, spellings
from treejit.model import LEAF, Model, Tree
from treejit.model.conditions import Branching, branchings, condition_into

_ML = "ai.onnx.ml"
# the operator's modes
_AT_MOST = 0
_MEMBER = 6
_MOST_BYTES = 2**31 - 2**20  # of a protocol buffer, less room for the names
_BYTES_PER_LEAF = 48  # with its split, but not its values
_FIRST_MEMBER = 1  # old versions of onnxruntime misread a set that holds 0
_GAPS_AS_TEXT = "None", "nan", "<NA>", "NaT"  # onnxruntime calls str() on each cell
_UNITS = {"duration": "microseconds", "time of day": "microseconds since midnight"}


class _Graph:
    """A graph under construction, whose own names never clash with the columns'."""

    def __init__(self, input_names: list[str]) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.taken = set(input_names)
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
        if name in self.taken:
            raise ValueError(
                f"ONNX needs the name {quote(name)} for an output, but a column or another output "
                "has it. Rename the column or the target, and refit."
            )
        name = name or f"{operator}{len(self.nodes)}"
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name


def to_onnx(model: Model, single_input: bool) -> Any:
    """The operator finds each tree's leaf, and a table gives the leaves' values."""
    _refuse_if_too_large(model)
    graph, inputs, matrix = (_one_input if single_input else _input_by_column)(model.schema)
    _refuse_levels_spelled_as_gaps(model)
    found = graph.add("TreeEnsemble", matrix, domain=_ML, **_ensemble(graph, model))
    leaves = graph.add("Cast", found, to=graph.onnx.TensorProto.INT64)
    outputs = []
    exposure = None
    if model.schema.exposure is not None:
        exposure = graph.add("Gather", matrix, np.int64(model.schema.exposure), axis=1)
    for part in model.each_output:
        suffix = "" if part is model else f"_{part.target.name}"
        if part.n_classes:
            outputs += _class_outputs(graph, part, leaves, suffix)
        else:
            outputs.append(_number_output(graph, part, leaves, exposure, suffix))
    helper = graph.onnx.helper
    whole = helper.make_graph(graph.nodes, "treejit", inputs, outputs)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)]
    return helper.make_model(whole, opset_imports=opsets, ir_version=10, producer_name="treejit")


def _refuse_if_too_large(model: Model) -> None:
    n_leaves = sum(tree.n_leaves for tree in model.trees)
    width = max(model.n_classes, 1)
    if model.deciding is not model:  # whose leaves' values are held as well
        width *= 2
    n_levels = sum(len(tree.levels) for tree in model.trees)
    n_bytes = n_leaves * (_BYTES_PER_LEAF + 8 * width * len(model.targets)) + 8 * n_levels
    if n_bytes > _MOST_BYTES:
        raise ValueError(
            f"This model would take about {n_bytes / 1e9:.1f} GB in ONNX, whose files hold 2 GB. "
            "Use fewer trees, or smaller ones, as with min_samples_leaf or max_leaf_nodes."
        )


def _refuse_levels_spelled_as_gaps(model: Model) -> None:
    """A gap would be taken for such a level, which matters if some split parts the two."""
    for position in model.used_features:
        feature = model.schema.features[position]
        for code, keys in enumerate(_keys(feature) if feature.levels else []):
            is_spelled_as_gap = any(key in _GAPS_AS_TEXT for key in keys)
            if is_spelled_as_gap and _parts_from_gaps(model, position, code):
                raise ValueError(
                    f"Cannot export column {quote(feature.name)}: onnxruntime would read a missing "
                    f"value as its level {quote(feature.levels[code])}. Rename it and refit."
                )


def _parts_from_gaps(model: Model, position: int, code: int) -> bool:
    """Whether any split sends a level one way and missing values the other."""
    for tree in model.trees:
        for node in tree.split_nodes[tree.feature[tree.split_nodes] == position]:
            condition = condition_into(tree, model.schema, int(tree.left[node]))
            if condition.holds(code) != condition.takes_missing:
                return True
    return False


def _input_by_column(schema: Schema) -> tuple[_Graph, list[Any], str]:
    names = [str(name) for name in schema.names]
    counts = Counter(names)
    for name in names:
        if counts[name] > 1 or not name:
            raise ValueError(
                f"ONNX needs column names that are distinct as text, and not empty. Rename column "
                f"{quote(name)} and refit."
            )
    graph = _Graph(names)
    inputs, columns = zip(*(_input(graph, feature) for feature in schema.features), strict=True)
    return graph, list(inputs), graph.add("Concat", *columns, axis=1)


def _one_input(schema: Schema) -> tuple[_Graph, list[Any], str]:
    if others := [f.name for f in schema.features if f.kind not in (*NUMBER_KINDS, *UNUSED_KINDS)]:
        raise ValueError(
            f"single_input=True needs a table of numbers, but it had levels or times in "
            f"{examples(others)}. Leave it out, to get an input for each column."
        )
    graph = _Graph(["X"])
    note = "the columns in their order at fit; NaN if missing"
    port = graph.port("X", np.float32, ["rows", len(schema.features)], note)
    return graph, [port], graph.add("Cast", "X", to=graph.onnx.TensorProto.DOUBLE)


def _mean_votes(graph: _Graph, model: Model, leaves: str, name: str = "") -> str:
    votes = np.concatenate([model.leaves.votes(tree, tree.leaf_nodes) for tree in model.trees])
    gathered = graph.add("Gather", votes if model.n_classes else votes[:, 0], leaves)
    total = graph.add("ReduceSum", gathered, np.array([1], np.int64), keepdims=0)
    return graph.add("Div", total, float(len(model.trees)), name=name)


def _number_output(
    graph: _Graph, model: Model, leaves: str, exposure: str | None, suffix: str
) -> Any:
    name = "prediction" + suffix
    if exposure is None:
        _mean_votes(graph, model, leaves, name)
    else:
        graph.add("Mul", _mean_votes(graph, model, leaves), exposure, name=name)
    return graph.port(name, float, ["rows"])


def _class_outputs(graph: _Graph, model: Model, leaves: str, suffix: str) -> list[Any]:
    merits = probabilities = _mean_votes(graph, model, leaves, "probabilities" + suffix)
    if model.deciding is not model:
        merits = _mean_votes(graph, model.deciding, leaves)
    (utilities,) = model.class_shares.utilities
    if utilities is not None:
        merits = graph.add("MatMul", merits, utilities)
    labels = _labels(model.target)
    best = graph.add("ArgMax", merits, axis=1, keepdims=0)
    label = graph.add("Gather", labels, best, name="prediction" + suffix)
    return [
        graph.port(label, labels.dtype, ["rows"]),
        graph.port(probabilities, float, ["rows", model.target.n_classes]),
    ]


def _labels(target: Target) -> np.ndarray:
    """The classes as a tensor's values."""
    labels = portable_classes(target)
    if isinstance(labels[0], str):
        return np.array(labels, object)
    is_unsigned = all(type(x) is int and 0 <= x < 2**64 for x in labels) and max(labels) >= 2**63
    array = np.array(labels, np.uint64 if is_unsigned else None)
    with exporting(target):
        if array.dtype.kind not in "biuf" or array.tolist() != labels:
            raise Inexpressible(
                f"ONNX has no type for its classes ({examples(labels)}). Convert them to text and "
                "refit."
            )
    return array


def _keys(feature: Feature) -> list[list[Any]]:
    """The strings or the numbers that stand for each level in an input."""
    levels = spellings(feature)
    if not isinstance(levels[0][0], str | bytes):
        return levels
    keys = []
    for level, forms in zip(feature.levels, levels, strict=True):
        if isinstance(forms[0], bytes):
            texts = [str(forms[0])]
            with contextlib.suppress(UnicodeDecodeError):
                texts.append(forms[0].decode())
        else:
            texts = [*forms, str(level)]  # as onnxruntime reads an object
        keys.append(list(dict.fromkeys(texts)))
    return keys


def _input(graph: _Graph, feature: Feature) -> tuple[Any, str]:
    """A column's input, and the name of its values in the tree's units."""
    name = str(feature.name)
    shape = ["rows", 1]
    if feature.kind not in LEVEL_KINDS:
        usual = "microseconds (UTC, since 1970)" if feature.kind in TIME_KINDS else "a number"
        unit = _UNITS.get(feature.kind, usual)
        return graph.port(name, float, shape, f"{unit}; NaN if missing"), name
    levels = _keys(feature)
    dtype = object if isinstance(levels[0][0], str) else float
    keys = np.array([x for forms in levels for x in forms], dtype)
    if len(set(keys)) < len(keys):
        raise ValueError(
            f"Cannot export column {quote(feature.name)}: ONNX cannot tell some of its levels "
            f"({examples(feature.levels)}) apart. Convert them to text and refit."
        )
    first = _FIRST_MEMBER if feature.kind == "category" else 0
    values = graph.tensor(
        first + np.arange(len(levels), dtype=np.int64).repeat(list(map(len, levels))), float
    )
    tensors = {"keys_tensor": graph.tensor(keys), "default_tensor": graph.tensor([np.nan])}
    codes = graph.add("LabelEncoder", name, domain=_ML, values_tensor=values, **tensors)
    return graph.port(name, keys.dtype, shape, "a level; anything else if missing"), codes


def _splits_depth_first(tree: Tree, schema: Schema) -> dict[int, Branching]:
    """Each inner node's split, followed by all those on its true side, and then on its false side.

    onnxruntime deals out the sets of levels in the order of the splits, and ONNX's reference
    evaluator in this order. So the two orders must be the same.
    """
    splits = branchings(tree, schema)
    in_order = {}
    stack = [0]
    while stack:
        node = stack.pop()
        if split := splits.get(node):
            in_order[node] = split
            stack += split.if_false, split.if_true
    return in_order


def _ensemble(graph: _Graph, model: Model) -> dict[str, Any]:
    """The operator's attributes. It numbers the splits and the leaves of all trees apart.

    onnxruntime up to 1.28 takes a root for a leaf if its branches have the same number, though one
    be a split's and the other a leaf's. So each tree lists its leaves backwards.
    """
    rows: list[tuple[Any, ...]] = []
    targets: list[int] = []
    places: list[int] = []  # of each leaf's values
    members = []
    roots = []
    n_leaves = 0
    for index, tree in enumerate(model.trees):
        is_leaf = tree.left == LEAF
        ids = np.empty(tree.node_count, np.int64)
        ids[tree.leaf_nodes[::-1]] = len(targets) + np.arange(tree.n_leaves, dtype=np.int64)
        by_node = _splits_depth_first(tree, model.schema)
        ids[list(by_node)] = len(rows) + np.arange(tree.n_leaves - 1, dtype=np.int64)
        own = list(range(n_leaves, n_leaves + tree.n_leaves))[::-1]
        splits = list(by_node.values())
        if not splits:  # a lone leaf needs a split above it, which leads to two copies
            splits = [Branching(0, 0.0, None, 0, 1, 0)]
            own = own * 2
            ids = ids + np.arange(2, dtype=np.int64)
            is_leaf = is_leaf.repeat(2)
        roots.append(len(rows))
        targets += [index] * len(own)
        places += own
        n_leaves += tree.n_leaves
        for split in splits:
            sides = split.if_true, split.if_false
            mode = _AT_MOST if split.codes is None else _MEMBER
            if split.codes is not None:
                members += [*(code + _FIRST_MEMBER for code in split.codes or [MAX_LEVELS]), np.nan]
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
        "leaf_weights": graph.tensor(places, float),
        "tree_roots": roots,
        "n_targets": len(roots),
    }
