"""A tree as flat parallel arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Flags, Floats, Ints, kernel
from treejit._jit.arrays import read_only, runs
from treejit.model.leaf_classes import ClassRuns, LeafClasses, shares_of_weights
from treejit.model.split import Split
from treejit.model.topology import LEAF, Topology, breadth_first
from treejit.model.traversal import place_rows

NO_FEATURE = -2
#: What a person chose of a split: its column; or its threshold or levels too.
COLUMN_BY_HAND = 1
ALL_BY_HAND = 2

#: The arrays with one entry for each node.
NODE_ARRAYS: dict[str, Any] = {
    "feature": np.int32,
    "threshold": np.float64,
    "left": np.int32,
    "value": np.float64,
    "missing_left": np.bool_,
    "saw_missing": np.bool_,
    "decimals": np.int16,
    "n_rows": np.int32,
    "weight": np.float64,
    "scaled_impurity": np.float64,
}
#: The arrays that only some trees have. `optional_shape` gives their shapes.
OPTIONAL_ARRAYS: dict[str, Any] = {
    "unclipped": np.float64,
    "class_counts": np.float64,
    "by_hand": np.int8,
    "lacks_events": np.bool_,
    "neighbours": np.float64,
}
_CELLS_AT_A_TIME = 2**18
_AT_LEAVES = "left", "feature", "threshold", "missing_left", "saw_missing", "decimals"


def optional_shape(name: str, value_shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of one of the `OPTIONAL_ARRAYS`, in a tree whose `value` has this shape."""
    if name in ("unclipped", "class_counts"):
        return value_shape
    return (value_shape[0], 2) if name == "neighbours" else value_shape[:1]


@dataclass(frozen=True, eq=False, repr=False)
class Tree(Topology):
    """A tree as read-only arrays with one entry for each node.

    The root is node 0, and ids go breadth-first. `TreeArrays`, which is what users get as `tree_`,
    describes each array.
    """

    feature: NDArray[np.int32]
    threshold: Floats
    left: NDArray[np.int32]
    stored_value: Floats | LeafClasses
    missing_left: Flags
    saw_missing: Flags
    decimals: NDArray[np.int16]
    n_rows: NDArray[np.int32]
    weight: Floats
    scaled_impurity: Floats
    level_starts: Ints
    levels: NDArray[np.int32]
    impurity_exponent: int
    unclipped: Floats | None = None
    class_counts: Floats | None = None
    by_hand: NDArray[np.int8] | None = None
    lacks_events: Flags | None = None
    neighbours: Floats | None = None

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                read_only(array)
        if not self.leaf_classes and not self.value.flags.c_contiguous:  # it is read by address
            raise ValueError("value must be contiguous")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickled picture or report holds a tree as it is, and one of format 1 has "value"."""
        vars(self).update({"stored_value": state.get("value")} | state)

    @property
    def leaf_classes(self) -> LeafClasses | None:
        """The classes in each leaf, if those are stored in place of `value`."""
        return self.stored_value if isinstance(self.stored_value, LeafClasses) else None

    @cached_property
    def value(self) -> Floats:
        if isinstance(self.stored_value, LeafClasses):
            return read_only(self.stored_value.at_every_node(self.parent))
        return self.stored_value

    def value_at(self, nodes: Any) -> Floats:
        """`value` at some nodes, without making all of it."""
        nodes = np.asarray(nodes, np.int64)
        if self.leaf_classes is None:
            return self.value.take(nodes, 0)
        if (self.left[nodes] == LEAF).all():
            return self.leaf_classes.at(nodes)
        return shares_of_weights(self._class_runs.weights_at(nodes))[:, None]

    def observed_at(self, nodes: Any) -> Floats:
        """`observed` at some nodes, without making all of `value`."""
        if self.class_counts is None and self.unclipped is None:
            return self.value_at(nodes)
        return self.observed[nodes]

    def blocks_of(self, nodes: Ints) -> list[slice]:
        """Ranges of a list of nodes, each of whose values take little memory."""
        sizes = np.full(len(nodes), self.n_outputs * self.max_n_classes, np.int64)
        if self.leaf_classes is not None and (self.left[nodes] != LEAF).any():
            sizes += self._class_runs.lengths[nodes]
        blocks = sizes.cumsum() // _CELLS_AT_A_TIME
        starts = np.flatnonzero(np.diff(blocks, prepend=-1)).tolist()
        return [slice(*ends) for ends in pairwise([*starts, len(nodes)])]

    def value_of(self, nodes: Ints, classes: Any, is_observed: bool = False) -> Floats:
        """One class's share at each of some nodes, in the first output; or with 0, their number."""
        if is_observed and (self.class_counts is not None or self.unclipped is not None):
            return self.observed[nodes, 0, classes]
        if self.leaf_classes is None:
            return self.value[nodes, 0, classes]
        classes = np.broadcast_to(classes, len(nodes))
        distinct, places = np.unique(nodes, return_inverse=True)
        order = np.argsort(places)
        starts = np.searchsorted(places[order], np.arange(len(distinct) + 1, dtype=np.int64))
        found = np.empty(len(nodes))
        for block in self.blocks_of(distinct):
            wanted = order[starts[block.start] : starts[block.stop]]
            values = self.value_at(distinct[block])
            found[wanted] = values[places[wanted] - block.start, 0, classes[wanted]]
        return found

    @cached_property
    def _class_runs(self) -> ClassRuns:
        held = self.stored_value
        assert isinstance(held, LeafClasses)
        lengths = self.sums_below(np.diff(held.starts)).astype(np.int64)
        return ClassRuns.of(held, self.row_starts(lengths), lengths)

    def __repr__(self) -> str:
        return f"<Tree of {self.node_count:,} nodes and depth {self.max_depth:,}>"

    @property
    def node_arrays(self) -> dict[str, NDArray[Any]]:
        """The stored arrays that have an entry for each node, by name."""
        arrays = {name: getattr(self, name) for name in (*NODE_ARRAYS, *OPTIONAL_ARRAYS)}
        return {name: array for name, array in arrays.items() if array is not None}

    @cached_property
    def observed(self) -> Floats:
        if self.class_counts is None:
            return self.value if self.unclipped is None else self.unclipped
        with np.errstate(invalid="ignore"):  # no row's likeliest path passes some soft nodes
            return read_only(self.class_counts / self.class_counts.sum(axis=2, keepdims=True))

    @property
    def unconstrained(self) -> Floats:
        """Each node's `value` before any constraint or floor, as far as that is known."""
        if self.unclipped is None or np.isnan(self.unclipped[0, 0, 0]):
            return self.value
        return self.unclipped

    @cached_property
    def observed_weight(self) -> Floats:
        counts = self.class_counts
        return self.weight if counts is None else read_only(counts[:, 0].sum(axis=1))

    @cached_property
    def is_clipped(self) -> Flags:
        """Whether a monotonic constraint changed each node's value, or may have."""
        if self.unclipped is None:
            return np.broadcast_to(False, self.node_count)
        return read_only(self._is_changed & ~self.is_floored)

    @cached_property
    def is_floored(self) -> Flags:
        """Whether each node's mean of zero was raised to a floor, in the first output."""
        if self.lacks_events is None:
            return np.broadcast_to(False, self.node_count)
        return read_only(self._is_changed & self.lacks_events)

    @property
    def _is_changed(self) -> Flags:
        before = np.asarray(self.unclipped)[:, 0, -1]
        return ~np.isclose(self.value[:, 0, -1] / 2, before / 2, 1e-13, 0.0)

    def without_class_weights(self, outputs: list[int]) -> "Tree":
        """The same splits, with `class_weight` undone in the class shares of some outputs."""
        if self.class_counts is None:
            return self
        shares = self.observed
        if self.n_outputs == 1:  # by the weights, so that clipped and soft shares are served too
            root_shares = self.value_at([0])
            factors = np.divide(
                root_shares, shares[:1], out=np.ones(root_shares.shape), where=shares[:1] > 0.0
            )
            shares = self.value / factors
            shares /= shares.sum(axis=2, keepdims=True)
        values = self.value.copy()
        values[:, outputs] = shares[:, outputs]
        return replace(self, stored_value=values)

    def is_by_hand(self, node: int) -> bool:
        """Whether a person chose a node's split."""
        return self.by_hand is not None and bool(self.by_hand[node])

    @cached_property
    def is_protected(self) -> Flags:
        """Which nodes automatic pruning must keep split: those set by hand, and all above them."""
        if self.by_hand is None:
            return read_only(np.zeros(self.node_count, np.bool_))
        return read_only(self.sums_below(self.by_hand != 0) > 0.0)

    def with_unknown(self, name: str) -> "Tree":
        """The same tree, in which one of the optional arrays applies but is not known."""
        unknown: dict[str, Any] = {name: np.broadcast_to(np.nan, self.value_shape)}
        return replace(self, **unknown)

    def for_output(self, index: int, n_classes: int) -> "Tree":
        """The same splits, with the values of one output."""
        part = np.s_[:, index : index + 1, : max(n_classes, 1)]
        arrays = self.node_arrays.items()
        values: dict[str, Any] = {name: x[part].copy() for name, x in arrays if x.ndim == 3}
        return replace(self, stored_value=values.pop("value"), **values)

    @cached_property
    def impurity(self) -> Floats:
        with np.errstate(over="ignore"):
            return read_only(np.ldexp(self.scaled_impurity, self.impurity_exponent))

    @property
    def cost(self) -> Floats:
        """Each node's share of the weight times its scaled impurity."""
        return self.weight / self.weight[0] * self.scaled_impurity

    @property
    def gains(self) -> Floats:
        """The cost that each `inner` node's split removes; 0 if that is mere rounding."""
        cost = self.cost
        before = cost[self.split_nodes]
        gains = before - cost[1::2] - cost[2::2]
        return np.where(gains > 2.0**-44 * np.abs(before), gains, 0.0)

    @cached_property
    def used_features(self) -> list[int]:
        """The positions of the features that some split reads."""
        return np.flatnonzero(np.bincount(self.feature - NO_FEATURE)[-NO_FEATURE:]).tolist()

    def level_sides(self, node: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The codes of the levels that a node saw and sent left, and those it sent right."""
        entries = self.levels[self.level_starts[node] : self.level_starts[node + 1]]
        return entries[entries & 1 == 1] >> 1, entries[entries & 1 == 0] >> 1

    def importances(self, n_features: int) -> Floats:
        """Each feature's share of the tree's total gain."""
        totals = np.bincount(self.feature[self.split_nodes], self.gains, n_features).astype(
            np.float64
        )
        return totals / totals.sum() if totals.any() else totals

    def sums_by_node(self, row_leaves: Ints, amounts: Floats | None = None) -> Floats:
        """Each node's sum over the rows that pass through it, given each row's leaf and amount."""
        return self.sums_below(np.bincount(row_leaves, amounts, self.node_count))

    def rows_by_node(self, row_leaves: Ints) -> Ints:
        """How many rows pass through each node, given each row's leaf."""
        return self.sums_by_node(row_leaves).astype(np.int64)

    def is_unweighted_at(self, nodes: Ints) -> bool:
        """Whether the training rows at some nodes count for one each, `class_weight` aside."""
        return np.allclose(self.observed_weight[nodes], self.n_rows[nodes])

    def is_filled_by(self, leaves: Ints) -> bool:
        """Whether each leaf is among these as often as it had training rows."""
        sizes = np.bincount(leaves, minlength=self.node_count)
        return np.array_equal(sizes[self.leaf_nodes], self.n_rows[self.leaf_nodes])

    def levels_with(self, nodes: Any, starts: Any, lengths: Any, levels: Any) -> dict[str, Any]:
        """`level_starts` and `levels`, if some nodes had these ranges of other `levels`."""
        all_starts = self.level_starts[:-1].copy()
        all_lengths = np.diff(self.level_starts)
        all_starts[nodes] = len(self.levels) + starts
        all_lengths[nodes] = lengths
        return packed_levels(all_starts, all_lengths, np.concatenate([self.levels, levels]))

    def row_starts(self, n_rows: NDArray[Any] | None = None) -> Ints:
        """Where each node's rows, or so many others, start in a list that goes leaf by leaf."""
        starts = np.empty(self.node_count, np.int64)
        sizes = self.n_rows if n_rows is None else n_rows
        place_rows(self.left.copy(), sizes.astype(np.int32), starts)
        return starts

    def collapsed(self, nodes: Any) -> "Tree":
        """A compact tree in which these nodes (ids, or a mask) are leaves."""
        left = self.left.copy()
        left[nodes] = LEAF
        return self.rearranged(left, np.arange(self.node_count, dtype=np.int64))

    def rearranged(self, left: NDArray[Any], sources: Ints) -> "Tree":
        """The tree whose nodes have these left children, and are copies of these of its own."""
        kept, _ = breadth_first(left)
        is_leaf = left[kept] == LEAF
        kept = sources[kept]
        names = [name for name in (*NODE_ARRAYS, *OPTIONAL_ARRAYS) if name != "value"]
        present = {name: getattr(self, name) for name in names}
        arrays = {name: array[kept] for name, array in present.items() if array is not None}
        if self.leaf_classes is None:
            arrays["value"] = self.value[kept]
        else:
            leaves = kept[is_leaf]
            blocks = (self._class_runs.weights_at(leaves[part]) for part in self.blocks_of(leaves))
            arrays["value"] = LeafClasses.of_weights(blocks, is_leaf)
        if self.neighbours is not None:
            arrays["neighbours"][is_leaf] = np.nan
        subsets = self.level_starts[kept], np.diff(self.level_starts)[kept], self.levels
        return make_tree(arrays, is_leaf, subsets, self.impurity_exponent)

    def split_at(self, node: int) -> Split:
        """A node's split, without its neighbours."""
        levels = tuple(self.levels[self.level_starts[node] : self.level_starts[node + 1]].tolist())
        arrays = self.feature, self.threshold, self.missing_left, self.saw_missing
        feature, threshold, missing_left, saw_missing = (array[node].item() for array in arrays)
        return Split(feature, threshold, missing_left, saw_missing, levels)

    value_shape = property(lambda self: self.stored_value.shape)
    n_outputs = property(lambda self: self.value_shape[1])
    max_n_classes = property(lambda self: self.value_shape[2])
    # scikit-learn's names for the arrays.
    children_left = property(lambda self: self.left)
    children_right = property(lambda self: self.right)
    n_node_samples = property(lambda self: self.n_rows)
    weighted_n_node_samples = property(lambda self: self.weight)
    missing_go_to_left = property(lambda self: self.missing_left.view(np.uint8))


@kernel
def _mark_leaves(
    is_leaf: Flags,
    left: Ints,
    feature: Ints,
    threshold: Floats,
    missing_left: Flags,
    saw_missing: Flags,
    decimals: Ints,
) -> None:
    child = 1
    for node in range(len(is_leaf)):
        left[node] = LEAF + (child - LEAF) * (not is_leaf[node])
        child += 2 * (not is_leaf[node])
    for node in range(len(is_leaf)):
        is_inner = not is_leaf[node]
        feature[node] = feature[node] if is_inner else NO_FEATURE
        threshold[node] = threshold[node] if is_inner else -2.0
        missing_left[node], saw_missing[node] = (
            missing_left[node] & is_inner,
            saw_missing[node] & is_inner,
        )
        decimals[node] *= is_inner


def make_tree(
    arrays: Mapping[str, Any], is_leaf: Flags, subsets: tuple[Ints, Ints, Any], exponent: int
) -> Tree:
    """A tree of nodes in breadth-first order, which takes over their `arrays`.

    `subsets` holds each node's start and length in an array of levels, and that array. `exponent`
    is its `impurity_exponent`.
    """
    kept = {name: arrays[name] for name in (*NODE_ARRAYS, *OPTIONAL_ARRAYS) if name in arrays}
    kept["stored_value"], kept["left"] = kept.pop("value"), np.empty(len(is_leaf), np.int32)
    _mark_leaves(is_leaf, *(kept[name] for name in _AT_LEAVES))
    if "by_hand" in kept:
        marks = kept["by_hand"] * ~is_leaf
        kept["by_hand"] = marks if marks.any() else None
    starts, lengths, levels = subsets
    return Tree(
        **kept, **packed_levels(starts, lengths * ~is_leaf, levels), impurity_exponent=exponent
    )


def packed_levels(starts: Ints, lengths: Ints, levels: Any) -> dict[str, Any]:
    """A tree's `level_starts` and `levels`, from where each node's lie in a longer array."""
    if not len(levels):  # zeros that take no memory
        return {"level_starts": np.broadcast_to(np.int64(0), len(starts) + 1), "levels": levels}
    level_starts = np.concatenate([[0], lengths.cumsum(dtype=np.int64)])
    return {"level_starts": level_starts, "levels": levels[runs(starts, lengths)]}
