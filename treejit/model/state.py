"""A model as plain values and arrays: the versioned state that files and pickles both carry.

Restoring checks every size and index, because kernels trust them.
"""

import typing
from collections.abc import Mapping
from typing import Any

import numpy as np

from treejit.data import Feature, Schema, Target
from treejit.data.cells import LEVEL_KINDS, Kind
from treejit.data.decisions import MAX_COSTED_CLASSES
from treejit.data.feature import MAX_LEVELS
from treejit.data.fingerprint import PRUNING, TRAINING, Fingerprint
from treejit.data.gaps import Gaps
from treejit.data.inputs import Inputs
from treejit.data.targets import UNSEEN
from treejit.model.fitted import Model
from treejit.model.gates import Gates
from treejit.model.leaf_classes import LeafClasses
from treejit.model.leaves import LEAF_KINDS
from treejit.model.notes import check_records, fields_from_notes, notes_of
from treejit.model.tree import (
    ALL_BY_HAND,
    LEAF,
    NO_FEATURE,
    NODE_ARRAYS,
    OPTIONAL_ARRAYS,
    Tree,
    optional_shape,
)

FORMAT = 3


def check_format(number: Any) -> None:
    """Refuse a state that this version cannot read."""
    _require(isinstance(number, int) and number >= 1, "it has no format number")
    if number > FORMAT:
        raise ValueError(
            f"it was saved in format {number} by a newer treejit, and this one reads formats up "
            f"to {FORMAT}. Upgrade treejit"
        )


def state_of(model: Model) -> dict[str, Any]:
    """The model as dictionaries, lists, labels and arrays. Trees lie end to end."""
    trees = model.trees
    gaps = model.schema.gaps
    names = [name for name in NODE_ARRAYS if name != "value"]
    arrays = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in names}
    none = np.empty((0, *trees[0].value_shape[1:]))
    arrays["value"] = np.concatenate([none if t.leaf_classes else t.value for t in trees])
    arrays["n_levels"] = np.concatenate([np.diff(t.level_starts).astype(np.int32) for t in trees])
    return {
        "features": [
            {"name": f.name, "kind": f.kind, "levels": list(f.levels), "dtype": f.dtype}
            for f in model.schema.features
        ],
        "has_labels": model.schema.has_labels,
        "gaps": gaps and {"n_rows": gaps.n_rows, "shares": np.array(gaps.shares)},
        "targets": [
            {"name": t.name, "classes": t.classes, "positive": t.positive, "is_rate": t.is_rate}
            | {"costs": [list(cost) for cost in t.costs], "columns": list(t.columns)}
            | {"usual_event": t.usual_event, "undoes_class_weight": t.undoes_class_weight}
            | {"is_weighted": t.is_weighted}
            for t in model.targets
        ],
        "trees": [
            {"n_nodes": tree.node_count, "impurity_exponent": tree.impurity_exponent}
            | {name: getattr(tree, name) for name in OPTIONAL_ARRAYS}
            | {"leaf_classes": _state_of_classes(tree.leaf_classes)}
            for tree in trees
        ],
        "nodes": arrays,
        "levels": np.concatenate([tree.levels for tree in trees]),
        "notes": notes_of(model),
        "fingerprints": [dict(vars(fingerprint)) for fingerprint in model.fingerprints],
        "gates": model.gates and vars(model.gates.inputs) | {"weights": model.gates.weights},
    }


def _state_of_classes(held: LeafClasses | None) -> dict[str, Any] | None:
    if held is None:
        return None
    lengths = np.diff(held.starts).astype(np.int32)
    return {"lengths": lengths, "classes": held.classes, "weights": held.weights}


def restore(state: Mapping[str, Any]) -> Model:
    """The model that a state describes, or a ValueError that says what is wrong with it."""
    features = tuple(map(_feature, state["features"]))
    schema = Schema(features, bool(state["has_labels"]), _gaps(state.get("gaps"), len(features)))
    _require(len(set(schema.names)) == len(schema.names) > 0, "its columns are not distinct")
    targets = tuple(map(_target, state["targets"]))
    n_exposures = sum(feature.kind == "exposure" for feature in features)
    _require(n_exposures <= (targets[0].classes is None), "its exposure column is impossible")
    _require(len({target.classes is None for target in targets}) == 1, "its targets do not agree")
    value_shape = len(targets), max(1, *(target.n_classes for target in targets))
    sizes = [tree["n_nodes"] for tree in state["trees"]]
    _require(bool(sizes) and all(n > 0 and n % 2 for n in sizes), "a tree has an impossible size")
    nodes = {}
    n_dense = sum(x["n_nodes"] for x in state["trees"] if not x.get("leaf_classes"))
    for name, kind in (NODE_ARRAYS | {"n_levels": np.int32}).items():
        shape = (n_dense, *value_shape) if name == "value" else (sum(sizes),)
        nodes[name] = _array(state["nodes"][name], kind, shape, name)
    _require((nodes["n_levels"] >= 0).all(), "a node has a negative number of levels")
    level_starts = np.concatenate([[0], nodes.pop("n_levels").cumsum(dtype=np.int64)])
    levels = _array(state["levels"], np.int32, (level_starts[-1],), "levels")

    trees = []
    start = 0
    values = nodes.pop("value")
    n_levels = np.array(
        [len(f.levels) if f.kind == "category" else 0 for f in schema.features], np.int64
    )
    records = fields_from_notes(state["notes"], targets)
    gates = state["gates"] and _gates(state["gates"], sum(sizes), schema)
    for description in state["trees"]:
        stop = start + description["n_nodes"]
        exponent = description["impurity_exponent"]
        _require(isinstance(exponent, int) and abs(exponent) < 5_000, "a scale is out of range")
        first = level_starts[start]
        last = level_starts[stop]
        shape = stop - start, *value_shape
        optional = {
            name: _array(given, kind, optional_shape(name, shape), name)
            for name, kind in OPTIONAL_ARRAYS.items()
            if (given := description.get(name)) is not None
        }
        if held := description.get("leaf_classes"):
            own: Any = _leaf_classes(held, nodes["left"][start:stop], targets)
        else:
            own = values[: stop - start]
            values = values[stop - start :]
        tree = Tree(
            stored_value=own,
            **optional,
            **{name: array[start:stop] for name, array in nodes.items()},
            level_starts=level_starts[start : stop + 1] - first,
            levels=levels[first:last],
            impurity_exponent=exponent,
        )
        _check_tree(tree, n_levels * (not gates))
        is_complete = gates and len(sizes) == 1 and tree.n_leaves == 2**tree.max_depth
        _require(is_complete if gates else tree.n_rows.all(), "a node is empty or absent")
        # A forest's trees may have been grown by several criteria, and a user's may be negative.
        is_signed = len(sizes) > 1 or LEAF_KINDS[records["origin"].leaf_kind].has_signed_impurity
        _require(
            is_signed or (tree.scaled_impurity >= 0).all(), "a node's statistics are impossible"
        )
        trees.append(tree)
        start = stop
    fingerprints = tuple(map(_fingerprint, state.get("fingerprints", ())))
    model = Model(schema, targets, tuple(trees), gates=gates, fingerprints=fingerprints, **records)
    check_records(model)
    return model


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _array(array: Any, kind: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    is_right = array.shape == shape and array.dtype.newbyteorder("=") == kind
    _require(is_right, f"the array {name!r} has the wrong type or size")
    return array.view(np.uint8) != 0 if kind is np.bool_ else np.ascontiguousarray(array, kind)


def _feature(state: Mapping[str, Any]) -> Feature:
    kind = state["kind"]
    levels = tuple(state["levels"])
    _require(kind in typing.get_args(Kind), f"{kind!r} is no kind of column")
    _require(bool(levels) == (kind in LEVEL_KINDS), "a column's levels do not fit its kind")
    _require(len(set(levels)) == len(levels) <= MAX_LEVELS, "a column's levels are not distinct")
    return Feature(state["name"], kind, levels, str(state["dtype"]))


def _target(state: Mapping[str, Any]) -> Target:
    classes = state["classes"]
    positive = state.get("positive")
    _require(classes is None or (classes.ndim == 1 and len(classes)), "its classes are no list")
    costs = tuple((true, predicted, float(x)) for true, predicted, x in state.get("costs", ()))
    is_rate = bool(state.get("is_rate"))
    columns = tuple(state.get("columns", ()))
    target = Target(
        state["name"],
        classes,
        positive,
        costs,
        is_rate,
        columns,
        usual_event=state.get("usual_event"),
        undoes_class_weight=bool(state.get("undoes_class_weight")),
        is_weighted=bool(state.get("is_weighted")),
    )
    codes = [true for true, _, _ in costs if true != UNSEEN] + [said for _, said, _ in costs]
    codes += [code for code in (positive, target.usual_event) if code is not None]
    _require(all(type(x) is int and 0 <= x < target.n_classes for x in codes), "a class is unknown")
    is_small = not costs or target.n_classes <= MAX_COSTED_CLASSES
    _require(is_small and all(abs(x[2]) < 1e300 for x in costs), "its costs are impossible")
    return target


def _leaf_classes(state: Mapping[str, Any], left: np.ndarray, targets: Any) -> LeafClasses:
    lengths = _array(state["lengths"], np.int32, left.shape, "lengths")
    n_classes = targets[0].n_classes
    is_by_leaf = len(targets) == 1 and (np.sign(lengths) == (left == LEAF)).all()
    _require(is_by_leaf, "a leaf holds no class, or a split holds some")
    starts = np.concatenate([[0], lengths.cumsum(dtype=np.int64)])
    classes = _array(state["classes"], np.int32, (starts[-1],), "classes")
    weights = _array(state["weights"], np.float64, (starts[-1],), "weights")
    _require(((classes >= 0) & (classes < n_classes)).all(), "a class is unknown")
    _require(((weights > 0) & (weights < 2.0**900)).all(), "a node's statistics are impossible")
    return LeafClasses(n_classes, starts, classes.copy(), weights.copy())


def _gaps(state: Mapping[str, Any] | None, n_features: int) -> Gaps | None:
    if state is None:
        return None
    n_rows = state["n_rows"]
    shares = _array(state["shares"], np.float64, (n_features,), "shares")
    is_possible = isinstance(n_rows, int) and n_rows > 0 and ((shares >= 0) & (shares <= 1)).all()
    _require(is_possible, "its shares of missing values are impossible")
    return Gaps(n_rows, tuple(shares.tolist()))


def _fingerprint(state: Mapping[str, Any]) -> Fingerprint:
    numbers = [state[name] for name in ("n_rows", "n_sampled", "n_repeated", "checksum")]
    n_rows, n_sampled, n_repeated, checksum = numbers
    steps = _array(state["steps"], np.uint16, (len(state["steps"]),), "steps")
    is_possible = (
        state["use"] in (TRAINING, PRUNING)
        and all(type(number) is int for number in numbers)
        and 0 < len(steps) <= n_sampled <= n_rows
        and 0 <= n_repeated <= n_sampled
    )
    _require(is_possible, "its fingerprint of some rows is impossible")
    return Fingerprint(state["use"], n_rows, n_sampled, n_repeated, checksum, steps)


def _gates(state: Mapping[str, Any], n_nodes: int, schema: Schema) -> Gates:
    kinds: dict[str, Any] = {"feature": np.int64, "is_flag": np.bool_}
    kinds |= dict.fromkeys(("low", "high", "centre", "scale", "spread"), np.float64)
    n_inputs = len(state["feature"])
    n_levels = np.array([len(f.levels) for f in schema.features])
    inputs = Inputs(**{k: _array(state[k], kind, (n_inputs,), k) for k, kind in kinds.items()})
    is_known = (inputs.feature >= 0) & (inputs.feature < len(n_levels))
    _require(is_known.all(), "a column is unknown")
    is_unknown = (inputs.low < 0) | (inputs.low >= n_levels[inputs.feature])
    _require(not (inputs.is_flag & is_unknown).any(), "a level is unknown")
    weights = _array(state["weights"], np.float64, (n_nodes // 2, n_inputs + 1), "weights")
    _require(np.isfinite(weights).all() and (inputs.scale > 0).all(), "a gate is impossible")
    return Gates(inputs, weights)


def _check_tree(tree: Tree, n_levels: np.ndarray) -> None:
    inner = tree.split_nodes
    is_leaf = tree.left == LEAF
    children = np.arange(1, tree.node_count, 2, dtype=np.int64)
    is_tree = np.array_equal(tree.left[inner], children) and (children > inner).all()
    _require(is_tree, "its nodes do not form a tree")
    features = tree.feature[inner]
    is_known = (features >= 0) & (features < len(n_levels))
    _require(is_known.all() and (tree.feature[is_leaf] == NO_FEATURE).all(), "a column is unknown")
    if tree.by_hand is not None:
        are_possible = (tree.by_hand >= 0) & (tree.by_hand <= ALL_BY_HAND * ~is_leaf)
        _require(are_possible.all(), "a mark of a split set by hand is impossible")
    limits = np.zeros(tree.node_count, np.int64)
    limits[inner] = n_levels[features]
    lengths = np.diff(tree.level_starts)
    codes = tree.levels >> 1
    is_subset = limits > 0
    do_agree = (is_subset == (lengths > 0)) & (is_subset == np.isnan(tree.threshold))
    _require(do_agree.all(), "a split does not fit its column")
    _require(((codes >= 0) & (codes < limits.repeat(lengths))).all(), "a level is unknown")
    keys = np.arange(tree.node_count, dtype=np.int64).repeat(lengths) * (MAX_LEVELS + 1) + codes
    _require((np.diff(keys) > 0).all(), "a node's levels are out of order")
    _require(
        (tree.leaf_classes or np.isfinite(tree.value).all())
        and (tree.n_rows >= 0).all()
        and (tree.weight > 0).all()
        and (tree.scaled_impurity > -np.inf).all()
        and (tree.class_counts is None or not (tree.class_counts < 0).any())
        and (tree.lacks_events is None or tree.unclipped is not None)
        and (tree.unclipped is None or not np.isinf(tree.unclipped).any()),
        "a node's statistics are impossible",
    )
