"""A tree as flat parallel arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Flags, Floats, Ints, kernel
from treejit._jit.arrays import read_only
from treejit.model.kept_targets import KeptTargets, sum_runs
from treejit.model.leaf_classes import ClassRuns, LeafClasses, shares_of_weights
from treejit.model.node_arrays import ALL_ARRAYS, NO_FEATURE, packed_levels, tree_fields
from treejit.model.split import Split
from treejit.model.topology import LEAF, Topology, breadth_first

_CELLS_AT_A_TIME = 2**18  # about how many numbers the values of a block of nodes may take


@dataclass(frozen=True, eq=False, repr=False)
class Tree(Topology):
    """A tree as read-only arrays with one entry for each node.

    The root is node 0, and ids go breadth-first. `TreeArrays`, which is what users get as `tree_`,
    describes each array.
    """

    feature: NDArray[np.int32]
    threshold: Floats
    left: NDArray[np.int32]
    stored_value: Floats | LeafClasses  # `value`; or of many classes, just those in each leaf
    missing_left: Flags
    saw_missing: Flags
    unlisted_left: Flags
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
    cross_fitted_cost: Floats | None = None  # in place of `cost`; see `methods/recounting.py`
    #: What each node's value counts for in a forest's mean. See `Model.fraction`.
    vote_weight: Floats | None = None
    kept: KeptTargets | None = None
    #: Each node's number of `kept` rows, if those were cross-fitted and so differ from `n_rows`.
    n_kept: NDArray[np.int32] | None = None

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                read_only(array)
        # Kernels read `value` by its address.
        if isinstance(self.stored_value, np.ndarray) and not self.stored_value.flags.c_contiguous:
            raise ValueError("value must be contiguous")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a tree that was pickled inside a picture or a report.

        In format 1, `stored_value` has the name "value". Before format 3, unlisted levels follow
        the missing values.
        """
        older = {"stored_value": state.get("value"), "unlisted_left": state["missing_left"]}
        vars(self).update(older | state)

    def __repr__(self) -> str:
        return f"<Tree of {self.node_count:,} nodes and depth {self.max_depth:,}>"

    @property
    def node_arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays that this tree has with an entry for each node, by name."""
        arrays = {name: getattr(self, name) for name in ALL_ARRAYS}
        return {name: array for name, array in arrays.items() if array is not None}

    # What the nodes predict.

    @property
    def leaf_classes(self) -> LeafClasses | None:
        """The classes in each leaf, if the tree stores them in place of `value`."""
        return self.stored_value if isinstance(self.stored_value, LeafClasses) else None

    @cached_property
    def value(self) -> Floats:
        """Each node's class shares or predicted numbers, shaped (nodes, outputs, classes)."""
        if isinstance(self.stored_value, LeafClasses):
            return read_only(self.stored_value.at_every_node(self.parent))
        return self.stored_value

    @property
    def value_shape(self) -> tuple[int, ...]:
        """The shape of `value`, which need not have been made."""
        return self.stored_value.shape

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return self.value_shape[1]

    @property
    def max_n_classes(self) -> int:
        """The most classes that an output has; 1 for numbers."""
        return self.value_shape[2]

    def value_at(self, nodes: Any) -> Floats:
        """Return `value[nodes]`, without making all of `value`."""
        nodes = np.asarray(nodes, np.int64)
        if self.leaf_classes is None:
            return self.value.take(nodes, 0)
        if (self.left[nodes] == LEAF).all():
            return self.leaf_classes.at(nodes)
        shares = shares_of_weights(self._class_runs.weights_at(nodes))
        return shares[:, None]

    def value_of(self, nodes: Ints, classes: Any, is_observed: bool = False) -> Floats:
        """Return `value[nodes, 0, classes]`, or the same of `observed`, in little memory.

        `classes` is one class, or one for each node. For a tree of numbers it is 0.
        """
        if is_observed and self._is_adjusted:
            return self.observed[nodes, 0, classes]
        if self.leaf_classes is None:
            return self.value[nodes, 0, classes]
        # Make the values of the distinct nodes a block at a time, and pick from each block.
        classes = np.broadcast_to(classes, len(nodes))
        distinct, places = np.unique(nodes, return_inverse=True)
        by_node = np.argsort(places)
        starts = np.searchsorted(places[by_node], np.arange(len(distinct) + 1, dtype=np.int64))
        shares = np.empty(len(nodes))
        for block in self.blocks_of(distinct):
            in_block = by_node[starts[block.start] : starts[block.stop]]
            values = self.value_at(distinct[block])
            shares[in_block] = values[places[in_block] - block.start, 0, classes[in_block]]
        return shares

    def blocks_of(self, nodes: Ints) -> list[slice]:
        """Cut a list of nodes into ranges whose values each take little memory to make."""
        sizes = np.full(len(nodes), self.n_outputs * self.max_n_classes, np.int64)
        if self.leaf_classes is not None and (self.left[nodes] != LEAF).any():
            sizes += self._class_runs.lengths[nodes]
        block_numbers = sizes.cumsum() // _CELLS_AT_A_TIME
        starts = np.flatnonzero(np.diff(block_numbers, prepend=-1)).tolist()
        return [slice(start, stop) for start, stop in pairwise([*starts, len(nodes)])]

    @cached_property
    def _class_runs(self) -> ClassRuns:
        """The stored classes, ordered so that the leaves under any node lie together."""
        leaf_classes = self.leaf_classes
        assert leaf_classes is not None
        lengths = self.sums_below(np.diff(leaf_classes.starts)).astype(np.int64)
        return ClassRuns.of(leaf_classes, self.row_starts(lengths), lengths)

    # What the training rows showed, before class weights, constraints and floors.

    @property
    def _is_adjusted(self) -> bool:
        """Whether `value` may differ from `observed`."""
        return self.class_counts is not None or self.unclipped is not None

    @cached_property
    def observed(self) -> Floats:
        """Each node's `value` without class weights, a constraint or a floor; NaN if unknown."""
        if self.class_counts is None:
            return self.value if self.unclipped is None else self.unclipped
        totals = self.class_counts.sum(axis=2, keepdims=True)
        with np.errstate(invalid="ignore"):  # a soft tree's node may be on no row's likeliest path
            return read_only(self.class_counts / totals)

    def observed_at(self, nodes: Any) -> Floats:
        """Return `observed[nodes]`, without making all of `value`."""
        if self._is_adjusted:
            return self.observed[nodes]
        return self.value_at(nodes)

    @cached_property
    def observed_weight(self) -> Floats:
        """Each node's `weight` without class weights."""
        if self.class_counts is None:
            return self.weight
        return read_only(self.class_counts[:, 0].sum(axis=1))

    @property
    def unconstrained(self) -> Floats:
        """Each node's `value` before any constraint or floor, as far as that is known."""
        if self.unclipped is None or np.isnan(self.unclipped[0, 0, 0]):
            return self.value
        return self.unclipped

    @cached_property
    def is_clipped(self) -> Flags:
        """Whether a monotonic constraint changed each node's value, or may have."""
        if self.unclipped is None or self.cross_fitted_cost is not None:
            return np.broadcast_to(False, self.node_count)
        return read_only(self._is_changed & ~self.is_floored)

    @cached_property
    def is_cross_fitted(self) -> Flags:
        """Whether each node's value came from other rows than those that meet its rule."""
        if self.cross_fitted_cost is None:
            return np.broadcast_to(False, self.node_count)
        return read_only(self._is_changed)

    @cached_property
    def is_floored(self) -> Flags:
        """Whether each node's mean of zero was raised to a floor, in the first output."""
        if self.lacks_events is None:
            return np.broadcast_to(False, self.node_count)
        return read_only(self._is_changed & self.lacks_events)

    @property
    def _is_changed(self) -> Flags:
        """Whether each node's `value` differs from `unclipped` by more than rounding."""
        assert self.unclipped is not None
        # The difference of two halves cannot overflow.
        before = self.unclipped[:, 0] / 2
        after = self.value[:, 0] / 2
        if self.cross_fitted_cost is None:  # a constraint and a floor are on the last number
            return ~np.isclose(after[:, -1], before[:, -1], rtol=1e-13, atol=0.0)
        return np.any(~np.isclose(after, before, rtol=1e-13, atol=0.0), axis=1)

    # Impurity and gains.

    @cached_property
    def impurity(self) -> Floats:
        """Each node's impurity in the user's units; infinite if a float cannot hold it."""
        with np.errstate(over="ignore"):
            return read_only(np.ldexp(self.scaled_impurity, self.impurity_exponent))

    @property
    def cost(self) -> Floats:
        """Each node's share of the weight times its scaled impurity, as the tree was grown."""
        if self.cross_fitted_cost is not None:
            return self.cross_fitted_cost
        return self.weight / self.weight[0] * self.scaled_impurity

    @property
    def gains(self) -> Floats:
        """The cost that each of the `split_nodes` removes; 0 if that is mere rounding."""
        cost = self.cost
        before = cost[self.split_nodes]
        gains = before - cost[1::2] - cost[2::2]  # left children have odd ids, and right ones even
        return np.where(gains > 2.0**-44 * np.abs(before), gains, 0.0)

    def importances(self, n_features: int) -> Floats:
        """Return each feature's share of the tree's total gain."""
        features = self.feature[self.split_nodes]
        totals = np.bincount(features, self.gains, n_features).astype(np.float64)
        return totals / totals.sum() if totals.any() else totals

    # The splits.

    @cached_property
    def used_features(self) -> list[int]:
        """The positions of the features that some split reads."""
        shift = -NO_FEATURE  # bincount takes no negative numbers
        n_splits = np.bincount(self.feature + shift)[shift:]
        return np.flatnonzero(n_splits).tolist()

    def split_at(self, node: int) -> Split:
        """Return a node's split, without the training values next to its threshold."""
        return Split(
            self.feature[node].item(),
            self.threshold[node].item(),
            self.missing_left[node].item(),
            self.saw_missing[node].item(),
            tuple(self._level_entries(node).tolist()),
            unlisted_left=self.unlisted_left[node].item(),
        )

    def level_sides(self, node: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the codes of the levels that a node saw: first those sent left, then the rest."""
        entries = self._level_entries(node)
        codes = entries >> 1
        goes_left = entries & 1 == 1
        return codes[goes_left], codes[~goes_left]

    def _level_entries(self, node: int) -> NDArray[np.int32]:
        """Return 2 * code + (1 if it goes left), for each level that a node saw."""
        return self.levels[self.level_starts[node] : self.level_starts[node + 1]]

    def levels_with(self, nodes: Any, starts: Any, lengths: Any, levels: Any) -> dict[str, Any]:
        """Return `level_starts` and `levels` as if some nodes had these ranges of `levels`."""
        all_starts = self.level_starts[:-1].copy()
        all_lengths = np.diff(self.level_starts)
        all_starts[nodes] = len(self.levels) + starts
        all_lengths[nodes] = lengths
        return packed_levels(all_starts, all_lengths, np.concatenate([self.levels, levels]))

    def is_by_hand(self, node: int) -> bool:
        """Return whether a person chose a node's split."""
        return self.by_hand is not None and bool(self.by_hand[node])

    @cached_property
    def is_protected(self) -> Flags:
        """Whether automatic pruning must keep each node split: it or one below was set by hand."""
        if self.by_hand is None:
            return read_only(np.zeros(self.node_count, np.bool_))
        return read_only(self.sums_below(self.by_hand != 0) > 0.0)

    # The rows at the nodes.

    @property
    def kept_targets(self) -> KeptTargets:
        """The targets of the rows, in a tree that is known to keep them."""
        assert self.kept is not None
        return self.kept

    @property
    def kept_runs(self) -> tuple[Ints, Ints]:
        """Where each node's run of the kept rows starts, and the length of that run."""
        lengths = self.n_rows if self.n_kept is None else self.n_kept
        return self.row_starts(lengths), lengths.astype(np.int64)

    def kept_sums(self, kept: KeptTargets, by_code: Floats) -> Floats:
        """Return each node's weighted sums of some amounts, which are shaped (codes, amounts)."""
        return sum_runs(kept, self.left, *self.kept_runs, by_code)

    def sums_by_node(self, row_leaves: Ints, amounts: Floats | None = None) -> Floats:
        """Return each node's sum over the rows that reach it, given each row's leaf and amount."""
        return self.sums_below(np.bincount(row_leaves, amounts, self.node_count))

    def rows_by_node(self, row_leaves: Ints) -> Ints:
        """Return how many rows reach each node, given each row's leaf."""
        return self.sums_by_node(row_leaves).astype(np.int64)

    def is_unweighted_at(self, nodes: Ints) -> bool:
        """Return whether the training rows at some nodes weigh one each, `class_weight` aside."""
        return np.allclose(self.observed_weight[nodes], self.n_rows[nodes])

    def is_filled_by(self, leaves: Ints) -> bool:
        """Return whether a list of leaves names each leaf as often as it had training rows."""
        sizes = np.bincount(leaves, minlength=self.node_count)
        return np.array_equal(sizes[self.leaf_nodes], self.n_rows[self.leaf_nodes])

    def row_starts(self, n_rows: NDArray[Any] | None = None) -> Ints:
        """Return where each node's rows start, in a list of rows that goes leaf by leaf.

        `n_rows` is the number of rows at each node, if they are not the training rows.
        """
        starts = np.empty(self.node_count, np.int64)
        sizes = self.n_rows if n_rows is None else n_rows
        _place_rows(self.left.copy(), sizes.astype(np.int32), starts)
        return starts

    # Other trees that are made from this one.

    def without_class_weights(self, outputs: list[int]) -> "Tree":
        """Return a tree with `class_weight` undone in the class shares of some outputs."""
        if self.class_counts is None:
            return self
        shares = self.observed
        if self.n_outputs == 1:
            # The root shows each class's weight. To divide by that serves clipped shares and a
            # soft tree's too, which the counts would not.
            weighted = self.value_at([0])
            unweighted = self.observed[:1]
            factors = np.ones(weighted.shape)
            np.divide(weighted, unweighted, out=factors, where=unweighted > 0.0)
            shares = self.value / factors
            shares /= shares.sum(axis=2, keepdims=True)
        values = self.value.copy()
        values[:, outputs] = shares[:, outputs]
        return replace(self, stored_value=values)

    def as_fraction(self) -> "Tree":
        """Return a tree of two outputs: each value times its `vote_weight`, and that weight."""
        assert self.vote_weight is not None
        outputs = np.column_stack([self.value[:, 0, 0] * self.vote_weight, self.vote_weight])
        return self.with_only_values(outputs[:, :, None])

    def with_only_values(self, values: Floats) -> "Tree":
        """Return a tree with other values, and without the arrays that went with the old ones."""
        return replace(
            self,
            stored_value=values,
            unclipped=None,
            class_counts=None,
            lacks_events=None,
            cross_fitted_cost=None,
            vote_weight=None,
            kept=None,
            n_kept=None,
        )

    def with_unknown(self, name: str) -> "Tree":
        """Return a tree in which one of the optional arrays is all NaN: it applies, but is lost."""
        unknown: dict[str, Any] = {name: np.broadcast_to(np.nan, self.value_shape)}
        return replace(self, **unknown)

    def for_output(self, index: int, n_classes: int) -> "Tree":
        """Return a tree with the same splits, and the values of just one output."""
        arrays: dict[str, Any] = {}
        for name, array in self.node_arrays.items():
            if array.ndim == 3:  # shaped like `value`
                arrays[name] = array[:, index : index + 1, : max(n_classes, 1)].copy()
        arrays["stored_value"] = arrays.pop("value")
        return replace(self, **arrays)

    def collapsed(self, nodes: Any) -> "Tree":
        """Return a tree, numbered anew, in which some nodes (ids, or a mask) are leaves."""
        left = self.left.copy()
        left[nodes] = LEAF
        tree = self.rearranged(left, np.arange(self.node_count, dtype=np.int64))
        return tree if self.kept is None else replace(tree, kept=self.kept)

    def rearranged(self, left: NDArray[Any], sources: Ints) -> "Tree":
        """Return a tree of another shape, numbered anew, whose nodes are copies of this tree's.

        Node i of that shape has the left child `left[i]`, and copies the node `sources[i]`. Any
        `kept` targets are dropped, since the rows may no longer lie leaf by leaf.
        """
        reached, _ = breadth_first(left)
        is_leaf = left.take(reached) == LEAF
        copied = sources.take(reached)
        arrays: dict[str, Any] = {}
        for name in ALL_ARRAYS:
            if name != "value" and getattr(self, name) is not None:
                arrays[name] = getattr(self, name).take(copied, 0)
        if self.leaf_classes is None:
            arrays["value"] = self.value.take(copied, 0)
        else:
            leaves = copied[is_leaf]
            blocks = (self._class_runs.weights_at(leaves[part]) for part in self.blocks_of(leaves))
            arrays["value"] = LeafClasses.of_weights(blocks, is_leaf)
        if self.neighbours is not None:
            arrays["neighbours"][is_leaf] = np.nan
        level_starts = self.level_starts[copied]
        level_counts = self.level_starts[copied + 1] - level_starts
        subsets = level_starts, level_counts, self.levels
        fields = tree_fields(arrays, is_leaf, np.array([0, len(is_leaf)], np.int64), subsets)
        return Tree(**fields, impurity_exponent=self.impurity_exponent)

    # scikit-learn's names for the arrays, which `tree_` shows.

    @property
    def children_left(self) -> NDArray[np.int32]:
        """Each node's left child."""
        return self.left

    @property
    def children_right(self) -> NDArray[np.int32]:
        """Each node's right child."""
        return self.right

    @property
    def n_node_samples(self) -> NDArray[np.int32]:
        """The number of training rows at each node."""
        return self.n_rows

    @property
    def weighted_n_node_samples(self) -> Floats:
        """The weight of the training rows at each node."""
        return self.weight

    @property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        """For each node, 1 if missing values go left, and otherwise 0."""
        return self.missing_left.view(np.uint8)


@kernel
def _place_rows(left: NDArray[np.int32], n_rows: NDArray[np.int32], starts: Ints) -> None:
    """Write where each node's rows start, if they are listed leaf by leaf from left to right."""
    starts[0] = 0
    for node in range(len(left)):
        child = left[node]
        if child >= 0:
            start = starts[node]
            starts[child] = start
            starts[child + 1] = start + n_rows[child]
