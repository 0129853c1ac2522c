"""Starting a tree from given splits. The growth loop then carries on from their leaves."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treejit._jit import NONE, Flags, Floats, Ints, Record, Records, inlined, kernel
from treejit.data.columns import read_values
from treejit.engine.loop import add_children, open_node
from treejit.engine.partition import move_rows, start_node
from treejit.engine.sample import Sample, sample_at
from treejit.engine.search import Search
from treejit.engine.settings import GrowthParams
from treejit.engine.sorting import Sorter
from treejit.engine.subtree import Subtree
from treejit.engine.workspace import Workspace
from treejit.model import LEAF, Tree


class _GivenNodes(NamedTuple):
    """The given tree as a kernel reads it, by node, in breadth-first order."""

    feature: Ints  # negative at leaves
    threshold: Floats  # empty if the values next to the thresholds are not wanted
    start: Ints  # the node's first sample position, once the rows lie leaf by leaf
    may_grow: Flags


@inlined
def _note_neighbours(node: Record, threshold: float, values: Floats) -> None:
    """Give a node its threshold, and note the values next to that, and whether any is missing."""
    below = np.nan
    above = np.nan
    saw_missing = False
    for i in range(len(values)):
        value = values[i]
        # Each `not` is true while its bound is NaN. `&` makes one rare branch of two tests.
        if (value <= threshold) & (not value <= below):
            below = value
        if (value > threshold) & (not value >= above):
            above = value
        saw_missing |= np.isnan(value)
    node["threshold"] = threshold
    node["below"] = below
    node["above"] = above
    node["saw_missing"] = saw_missing


@kernel
def _carry_out(
    given: _GivenNodes,
    leaves: Ints,
    columns: Records,
    search: Search,
    sorter: Sorter,
    sample: Sample,
    params: GrowthParams,
    subtree: Subtree,
) -> None:
    """Partition and sum the rows by the steps of growth, so that the sums agree to the bit."""
    subtree.progress["n_started"] = 1
    start_node(sample, subtree.nodes[0], subtree.statistics[0], params, search)
    for index in range(len(given.feature)):
        node = subtree.nodes[index]
        if given.feature[index] < 0:
            if given.may_grow[index]:
                open_node(subtree, params, index, np.bool_(False))
            continue

        column = columns[given.feature[index]]
        node_sample = sample_at(sample, node)
        right_child = subtree.progress["n_nodes"] + 1
        middle = given.start[right_child]
        for i in range(len(node_sample.rows)):
            leaf = np.uint64(leaves[node_sample.rows[i]])
            sorter.flags[i] = given.start[leaf] < middle  # the leaf lies under the left child
        if len(given.threshold):
            read_values(column, node_sample.rows, sorter.values)
            _note_neighbours(node, given.threshold[index], sorter.values[: len(node_sample.rows)])
        move_rows(node_sample, sorter)
        add_children(sample, params, subtree, node, middle, search, column["direction"])


@dataclass(frozen=True, eq=False)
class GivenSplits:
    """The top of a tree that is to be grown. Some row of the sample must reach each leaf."""

    tree: Tree  # only its splits are read
    leaves: Ints  # by row of the table: the leaf that the row reaches
    n_rows: Ints  # by node: how many of the sample's rows reach the node
    may_grow: Flags  # by node: whether a leaf may be split further

    def carry_out(
        self,
        space: Workspace,
        sample: Sample,
        params: GrowthParams,
        subtree: Subtree,
        reads_values: bool,
    ) -> None:
        """Enter the splits in a new subtree, and open the leaves that may grow.

        With `reads_values`, each split also notes its gaps, and the values next to its threshold.
        """
        tree = self.tree
        has_budget = params.max_leaves == NONE or tree.n_leaves < params.max_leaves
        nodes = _GivenNodes(
            feature=tree.feature.astype(np.int64),
            threshold=tree.threshold.copy() if reads_values else np.empty(0),
            start=tree.row_starts(self.n_rows),
            may_grow=self.may_grow & has_budget,
        )
        columns = space.store.columns
        _carry_out(nodes, self.leaves, columns, space.search, space.sorter, sample, params, subtree)

    def written_into(self, grown: Tree, sources: Ints) -> Tree:
        """Return the grown tree with the tests of the given splits, of which it has only counts.

        `sources` holds each node's index in the first subtree, where the given nodes come first.
        """
        given = self.tree
        grown_ids = np.flatnonzero(np.append(given.left, LEAF).take(sources, mode="clip") != LEAF)
        given_ids = sources[grown_ids]
        arrays = {}
        for name in "feature", "threshold", "missing_left", "unlisted_left":
            arrays[name] = getattr(grown, name).copy()
            arrays[name][grown_ids] = getattr(given, name)[given_ids]
        for name in "saw_missing", "decimals":  # new rows may have gaps, or be nearer a threshold
            array = getattr(grown, name).copy()
            array[grown_ids] = np.maximum(getattr(given, name)[given_ids], array[grown_ids])
            arrays[name] = array
        if given.by_hand is not None and given.by_hand.any():
            arrays["by_hand"] = np.zeros(grown.node_count, np.int8)
            arrays["by_hand"][grown_ids] = given.by_hand[given_ids]
        level_starts = given.level_starts[given_ids]
        n_levels = np.diff(given.level_starts)[given_ids]
        levels = grown.levels_with(grown_ids, level_starts, n_levels, given.levels)
        return replace(grown, **arrays, **levels)
