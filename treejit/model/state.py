"""A model as plain values and arrays: the versioned state that files and pickles both carry.

Restoring checks every size and index, because kernels trust them.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from treejit._jit import Ints
from treejit.data import Schema, Target
from treejit.data.decisions import MAX_COSTED_CLASSES
from treejit.data.feature import MAX_LEVELS
from treejit.data.fingerprint import PRUNING, TRAINING, Fingerprint
from treejit.data.follow_up import DURATION, NUMBER
from treejit.data.inputs import Inputs
from treejit.data.targets import UNSEEN
from treejit.model.fitted import Model
from treejit.model.gates import Gates
from treejit.model.kept_state import state_of_kept, with_kept
from treejit.model.leaf_classes import LeafClasses
from treejit.model.leaves import LEAF_KINDS
from treejit.model.node_arrays import (
    ALL_BY_HAND,
    NO_FEATURE,
    NODE_ARRAYS,
    OPTIONAL_ARRAYS,
    optional_shape,
)
from treejit.model.notes import check_records, fields_from_notes, notes_of
from treejit.model.schema_state import (
    restore_profiles,
    restore_schema,
    state_of_profiles,
    state_of_schema,
)
from treejit.model.stored_values import checked_array, require
from treejit.model.tree import LEAF, Tree

FORMAT = 3

#: The type of each array of a soft tree's `Inputs`.
_INPUT_ARRAYS: dict[str, Any] = {
    "feature": np.int64,
    "is_flag": np.bool_,
    "low": np.float64,
    "high": np.float64,
    "centre": np.float64,
    "scale": np.float64,
    "spread": np.float64,
}
_IMPOSSIBLE_STATISTICS = "a node's statistics are impossible"


def check_format(number: Any) -> None:
    """Raise ValueError unless this version of treejit reads states of a format number."""
    require(isinstance(number, int) and number >= 1, "it has no format number")
    if number > FORMAT:
        raise ValueError(
            f"it was saved in format {number} by a newer treejit, and this one reads formats up "
            f"to {FORMAT}. Upgrade treejit"
        )


def state_of(model: Model) -> dict[str, Any]:
    """Return a model as dictionaries, lists, labels and arrays.

    The arrays under "nodes" and "levels" hold all the trees, end to end.
    """
    trees = model.trees
    return {
        **state_of_schema(model.schema),
        "targets": [_state_of_target(target) for target in model.targets],
        "trees": [_state_of_tree(tree) for tree in trees],
        "nodes": _joined_node_arrays(trees),
        "levels": np.concatenate([tree.levels for tree in trees]),
        "kept": state_of_kept(trees),
        "notes": notes_of(model),
        "fingerprints": [dict(vars(fingerprint)) for fingerprint in model.fingerprints],
        "profiles": state_of_profiles(model.profiles),
        "gates": _state_of_gates(model.gates),
    }


def _state_of_target(target: Target) -> dict[str, Any]:
    return {
        "name": target.name,
        "classes": target.classes,
        "positive": target.positive,
        "is_rate": target.is_rate,
        "costs": [list(cost) for cost in target.costs],
        "columns": list(target.columns),
        "usual_event": target.usual_event,
        "undoes_class_weight": target.undoes_class_weight,
        "is_weighted": target.is_weighted,
        "time_kind": target.time_kind,
    }


def _state_of_tree(tree: Tree) -> dict[str, Any]:
    """Return what is stored of a tree beside its share of the joined arrays."""
    state: dict[str, Any] = {
        "n_nodes": tree.node_count,
        "impurity_exponent": tree.impurity_exponent,
    }
    for name in OPTIONAL_ARRAYS:
        state[name] = getattr(tree, name)
    state["leaf_classes"] = _state_of_leaf_classes(tree.leaf_classes)
    return state


def _state_of_leaf_classes(leaf_classes: LeafClasses | None) -> dict[str, Any] | None:
    if leaf_classes is None:
        return None
    return {
        "lengths": np.diff(leaf_classes.starts).astype(np.int32),
        "classes": leaf_classes.classes,
        "weights": leaf_classes.weights,
    }


def _state_of_gates(gates: Gates | None) -> dict[str, Any] | None:
    if gates is None:
        return None
    arrays = {name: getattr(gates.inputs, name) for name in (*_INPUT_ARRAYS, "unseen_code")}
    return arrays | {"weights": gates.weights}


def _joined_node_arrays(trees: Sequence[Tree]) -> dict[str, np.ndarray]:
    """Return the `NODE_ARRAYS` of some trees end to end, and each node's number of levels."""
    arrays = {}
    for name in NODE_ARRAYS:
        if name != "value":
            arrays[name] = np.concatenate([getattr(tree, name) for tree in trees])
    # A tree that stores the classes in each leaf has no share of "value".
    no_values = np.empty((0, *trees[0].value_shape[1:]))
    values = [tree.value for tree in trees if tree.leaf_classes is None]
    arrays["value"] = np.concatenate([no_values, *values])
    level_counts = [np.diff(tree.level_starts).astype(np.int32) for tree in trees]
    arrays["n_levels"] = np.concatenate(level_counts)
    return arrays


def restore(state: Mapping[str, Any]) -> Model:
    """Return the model that a state describes, or raise a ValueError that says what is wrong."""
    schema = restore_schema(state)
    targets = _restore_targets(state["targets"], schema)
    joined = _JoinedTrees(state, targets)
    records = fields_from_notes(state["notes"], targets)
    gates = None
    if state["gates"]:
        gates = _restore_gates(state["gates"], joined.n_nodes, schema)

    n_trees = len(state["trees"])
    # A forest's trees may have been grown by several criteria, and a user's may be negative.
    may_be_negative = n_trees > 1 or LEAF_KINDS[records["origin"].leaf_kind].has_signed_impurity
    n_levels = _levels_to_split_on(schema, is_soft=gates is not None)
    trees = []
    for tree in joined.trees():
        _check_nodes(tree, len(schema.features))
        _check_levels(tree, n_levels)
        _check_statistics(tree)
        if gates is None:
            require(tree.n_rows.all(), "a node is empty or absent")
        else:  # a soft tree is complete, but some of its nodes may have no rows
            is_complete = n_trees == 1 and tree.n_leaves == 2**tree.max_depth
            require(is_complete, "a node is empty or absent")
        require(may_be_negative or (tree.scaled_impurity >= 0).all(), _IMPOSSIBLE_STATISTICS)
        trees.append(tree)
    trees = with_kept(trees, state)

    fingerprints = tuple(map(_restore_fingerprint, state.get("fingerprints", ())))
    records["profiles"] = restore_profiles(state.get("profiles"), schema)
    model = Model(schema, targets, tuple(trees), gates=gates, fingerprints=fingerprints, **records)
    check_records(model)
    require(model.leaves.is_sound, "its trees do not hold what its leaves need")
    return model


def _starts_of(lengths: np.ndarray) -> Ints:
    """Return where each of some adjacent runs starts, and then where the last one stops."""
    return np.concatenate([[0], lengths.cumsum(dtype=np.int64)])


def _restore_targets(states: Sequence[Mapping[str, Any]], schema: Schema) -> tuple[Target, ...]:
    targets = tuple(map(_restore_target, states))
    is_regression = targets[0].classes is None
    n_exposures = sum(feature.kind == "exposure" for feature in schema.features)
    most_exposures = 1 if is_regression else 0
    require(n_exposures <= most_exposures, "its exposure column is impossible")
    do_agree = all((target.classes is None) == is_regression for target in targets)
    require(do_agree, "its targets do not agree")
    return targets


def _restore_target(state: Mapping[str, Any]) -> Target:
    classes = state["classes"]
    require(classes is None or (classes.ndim == 1 and len(classes)), "its classes are no list")
    costs = [(true, predicted, float(cost)) for true, predicted, cost in state.get("costs", ())]
    target = Target(
        state["name"],
        classes,
        positive=state.get("positive"),
        costs=tuple(costs),
        is_rate=bool(state.get("is_rate")),
        columns=tuple(state.get("columns", ())),
        usual_event=state.get("usual_event"),
        undoes_class_weight=bool(state.get("undoes_class_weight")),
        is_weighted=bool(state.get("is_weighted")),
        time_kind=state.get("time_kind", ""),
    )
    require(target.time_kind in ("", NUMBER, DURATION), "its kind of time is unknown")
    codes = [code for code in (target.positive, target.usual_event) if code is not None]
    for true, predicted, _ in costs:
        codes.append(predicted)
        if true != UNSEEN:
            codes.append(true)
    for code in codes:
        require(type(code) is int and 0 <= code < target.n_classes, "a class is unknown")
    for _, _, cost in costs:
        is_possible = target.n_classes <= MAX_COSTED_CLASSES and abs(cost) < 1e300
        require(is_possible, "its costs are impossible")
    return target


class _JoinedTrees:
    """The arrays in which a state's trees lie end to end, with their types and sizes checked."""

    def __init__(self, state: Mapping[str, Any], targets: tuple[Target, ...]) -> None:
        self._tree_states = state["trees"]
        self._targets = targets
        sizes = [tree["n_nodes"] for tree in self._tree_states]
        are_possible = all(size > 0 and size % 2 for size in sizes)
        require(sizes and are_possible, "a tree has an impossible size")
        self.n_nodes = sum(sizes)

        most_classes = max(target.n_classes for target in targets)
        self._node_value_shape = len(targets), max(most_classes, 1)
        n_values = sum(
            tree["n_nodes"] for tree in self._tree_states if not tree.get("leaf_classes")
        )
        # Before format 3, the levels that a split does not list follow the missing values.
        stored = {"unlisted_left": state["nodes"]["missing_left"], **state["nodes"]}
        arrays = {}
        for name, dtype in (NODE_ARRAYS | {"n_levels": np.int32}).items():
            shape = (n_values, *self._node_value_shape) if name == "value" else (self.n_nodes,)
            arrays[name] = checked_array(stored[name], dtype, shape, name)
        self._values = arrays.pop("value")
        level_counts = arrays.pop("n_levels")
        self._node_arrays = arrays

        require((level_counts >= 0).all(), "a node has a negative number of levels")
        self._level_starts = _starts_of(level_counts)
        n_levels = self._level_starts[-1]
        self._levels = checked_array(state["levels"], np.int32, (n_levels,), "levels")

    def trees(self) -> Iterator[Tree]:
        """Yield each tree in turn. The entries of its arrays are still to be checked."""
        start = 0
        values_left = self._values
        for state in self._tree_states:
            n_nodes = state["n_nodes"]
            stop = start + n_nodes
            exponent = state["impurity_exponent"]
            require(isinstance(exponent, int) and abs(exponent) < 5_000, "a scale is out of range")
            arrays: dict[str, Any] = {}
            for name, array in self._node_arrays.items():
                arrays[name] = array[start:stop]
            arrays |= self._optional_arrays(state)
            stored_value: np.ndarray | LeafClasses
            if state.get("leaf_classes"):
                stored_value = _restore_leaf_classes(
                    state["leaf_classes"], arrays["left"], self._targets
                )
            else:
                stored_value = values_left[:n_nodes]
                values_left = values_left[n_nodes:]
            level_starts = self._level_starts[start : stop + 1]
            yield Tree(
                stored_value=stored_value,
                level_starts=level_starts - level_starts[0],
                levels=self._levels[level_starts[0] : level_starts[-1]],
                impurity_exponent=exponent,
                **arrays,
            )
            start = stop

    def _optional_arrays(self, state: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Return the `OPTIONAL_ARRAYS` that one tree's state has."""
        value_shape = state["n_nodes"], *self._node_value_shape
        arrays = {}
        for name, dtype in OPTIONAL_ARRAYS.items():
            if state.get(name) is not None:
                shape = optional_shape(name, value_shape)
                arrays[name] = checked_array(state[name], dtype, shape, name)
        return arrays


def _restore_leaf_classes(
    state: Mapping[str, Any], left: np.ndarray, targets: tuple[Target, ...]
) -> LeafClasses:
    lengths = checked_array(state["lengths"], np.int32, left.shape, "lengths")
    n_classes = targets[0].n_classes
    is_by_leaf = len(targets) == 1 and (np.sign(lengths) == (left == LEAF)).all()
    require(is_by_leaf, "a leaf holds no class, or a split holds some")
    starts = _starts_of(lengths)
    classes = checked_array(state["classes"], np.int32, (starts[-1],), "classes")
    weights = checked_array(state["weights"], np.float64, (starts[-1],), "weights")
    require(((classes >= 0) & (classes < n_classes)).all(), "a class is unknown")
    require(((weights > 0) & (weights < 2.0**900)).all(), _IMPOSSIBLE_STATISTICS)
    return LeafClasses(n_classes, starts, classes.copy(), weights.copy())


def _restore_fingerprint(state: Mapping[str, Any]) -> Fingerprint:
    numbers = [state[name] for name in ("n_rows", "n_sampled", "n_repeated", "checksum")]
    n_rows, n_sampled, n_repeated, checksum = numbers
    steps = checked_array(state["steps"], np.uint16, (len(state["steps"]),), "steps")
    is_possible = (
        state["use"] in (TRAINING, PRUNING)
        and all(type(number) is int for number in numbers)
        and 0 < len(steps) <= n_sampled <= n_rows
        and 0 <= n_repeated <= n_sampled
    )
    require(is_possible, "its fingerprint of some rows is impossible")
    return Fingerprint(state["use"], n_rows, n_sampled, n_repeated, checksum, steps)


def _restore_gates(state: Mapping[str, Any], n_nodes: int, schema: Schema) -> Gates:
    n_inputs = len(state["feature"])
    arrays = {}
    for name, dtype in _INPUT_ARRAYS.items():
        arrays[name] = checked_array(state[name], dtype, (n_inputs,), name)
    if state.get("unseen_code") is not None:
        arrays["unseen_code"] = checked_array(
            state["unseen_code"], np.float64, (n_inputs,), "codes"
        )
    inputs = Inputs(**arrays)

    n_levels = np.array([len(feature.levels) for feature in schema.features])
    is_known_feature = (inputs.feature >= 0) & (inputs.feature < len(n_levels))
    require(is_known_feature.all(), "a column is unknown")
    # A flag's `low` is the code of its level, or NaN if it flags missing values.
    is_unknown_level = (inputs.low < 0) | (inputs.low >= n_levels[inputs.feature])
    require(not (inputs.is_flag & is_unknown_level).any(), "a level is unknown")

    shape = n_nodes // 2, n_inputs + 1  # for each split: a weight for each input, and a bias
    weights = checked_array(state["weights"], np.float64, shape, "weights")
    require(np.isfinite(weights).all() and (inputs.scale > 0).all(), "a gate is impossible")
    return Gates(inputs, weights)


def _levels_to_split_on(schema: Schema, is_soft: bool) -> Ints:
    """Return each feature's number of levels, or 0 if no split can be on a set of its levels."""
    n_levels = np.zeros(len(schema.features), np.int64)
    for position, feature in enumerate(schema.features):
        if feature.reading.splits_by_subset and not is_soft:
            n_levels[position] = len(feature.levels) + 1  # an edit may have met unseen levels
    return n_levels


def _check_nodes(tree: Tree, n_features: int) -> None:
    """Require a tree that is numbered breadth-first, and whose splits read known features."""
    splits = tree.split_nodes
    is_leaf = tree.left == LEAF
    left_children = np.arange(1, tree.node_count, 2, dtype=np.int64)
    is_tree = np.array_equal(tree.left[splits], left_children) and (left_children > splits).all()
    require(is_tree, "its nodes do not form a tree")
    features = tree.feature[splits]
    require(((features >= 0) & (features < n_features)).all(), "a column is unknown")
    require((tree.feature[is_leaf] == NO_FEATURE).all(), "a column is unknown")
    if tree.by_hand is not None:
        highest_marks = np.where(is_leaf, 0, ALL_BY_HAND)
        are_possible = (tree.by_hand >= 0) & (tree.by_hand <= highest_marks)
        require(are_possible.all(), "a mark of a split set by hand is impossible")


def _check_levels(tree: Tree, n_levels: Ints) -> None:
    """Require that just the splits of categories list levels: known ones, in order."""
    splits = tree.split_nodes
    n_levels_by_node = np.zeros(tree.node_count, np.int64)
    n_levels_by_node[splits] = n_levels[tree.feature[splits]]
    is_subset = n_levels_by_node > 0
    lengths = np.diff(tree.level_starts)
    do_agree = (is_subset == (lengths > 0)) & (is_subset == np.isnan(tree.threshold))
    require(do_agree.all(), "a split does not fit its column")

    codes = tree.levels >> 1
    is_known = (codes >= 0) & (codes < n_levels_by_node.repeat(lengths))
    require(is_known.all(), "a level is unknown")
    nodes = np.arange(tree.node_count, dtype=np.int64).repeat(lengths)
    sort_keys = nodes * (MAX_LEVELS + 2) + codes
    require((np.diff(sort_keys) > 0).all(), "a node's levels are out of order")


def _check_statistics(tree: Tree) -> None:
    """Require values, counts and weights that some rows could have given."""
    are_possible = (
        (tree.leaf_classes is not None or np.isfinite(tree.value).all())
        and (tree.n_rows >= 0).all()
        and (tree.weight > 0).all()
        and (tree.scaled_impurity > -np.inf).all()
        and (tree.class_counts is None or not (tree.class_counts < 0).any())
        and (tree.lacks_events is None or tree.unclipped is not None)
        and (tree.cross_fitted_cost is None or tree.unclipped is not None)
        and (tree.cross_fitted_cost is None or np.isfinite(tree.cross_fitted_cost).all())
        and (tree.vote_weight is None or np.isfinite(tree.vote_weight).all())
        and (tree.vote_weight is None or (tree.vote_weight > 0).all())
        and (tree.unclipped is None or not np.isinf(tree.unclipped).any())
    )
    require(are_possible, _IMPOSSIBLE_STATISTICS)
