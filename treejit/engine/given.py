"""Starting a tree from given splits. The growth loop then carries on from their leaves."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treejit._jit import NONE, Flags, Floats, Ints, Records, kernel
from treejit.data.columns import read_values
from treejit.engine.loop import add_children, open_node
from treejit.engine.partition import move_rows, start_node
from treejit.engine.sample import Sample, part_of
from treejit.engine.search import Search
from treejit.engine.settings import GrowthParams
from treejit.engine.sorting import Sorter
from treejit.engine.subtree import Subtree
from treejit.engine.workspace import Workspace
from treejit.model import Tree


class _Nodes(NamedTuple):
    feature: Ints  # negative at leaves
    threshold: Floats
    start: Ints  # in the sample, once its rows lie leaf by leaf
    may_grow: Flags


@kernel
def _carry_out(
    given: _Nodes,
    leaves: Ints,
    columns: Records,
    search: Search,
    sorter: Sorter,
    sample: Sample,
    params: GrowthParams,
    subtree: Subtree,
) -> None:
    """Part and measure the rows as growth does, so that the sums are the same to the bit."""
    subtree.progress["n_nodes"] = 1
    start_node(sample, subtree.nodes[0], subtree.statistics[0], params, search)
    for index in range(len(given.feature)):
        node = subtree.nodes[index]
        if given.feature[index] < 0:
            if given.may_grow[index]:
                open_node(subtree, params, index, np.bool_(False))
            continue
        column = columns[given.feature[index]]
        part = part_of(sample, node)
        middle = given.start[subtree.progress["n_nodes"] + 1]
        threshold = given.threshold[index]
        read_values(column, part.rows, sorter.values)
        below = above = np.nan
        saw_missing = False
        for i in range(len(part.rows)):
            sorter.flags[i] = given.start[leaves[part.rows[i]]] < middle
            value = sorter.values[i]
            if (value <= threshold) & (not value <= below):
                below = value
            if (value > threshold) & (not value >= above):
                above = value
            saw_missing |= np.isnan(value)
        node["threshold"] = threshold
        node["below"] = below
        node["above"] = above
        node["saw_missing"] = saw_missing
        move_rows(part, sorter)
        add_children(sample, params, subtree, node, middle, search, column["direction"])


@dataclass(frozen=True, eq=False)
class GivenSplits:
    """The top of a tree. Some row of the sample must reach each of its leaves."""

    tree: Tree  # of which only the splits are read
    leaves: Ints  # by row of the table
    n_rows: Ints  # by node: how many of the sample's reach it
    may_grow: Flags  # by node

    def carry_out(
        self, space: Workspace, sample: Sample, params: GrowthParams, subtree: Subtree
    ) -> None:
        """Enter the splits in a new subtree."""
        tree = self.tree
        starts = self.tree.row_starts(self.n_rows)
        has_budget = params.max_leaves == NONE or tree.n_leaves < params.max_leaves
        features = tree.feature.astype(np.int64)
        may_grow = self.may_grow & has_budget
        nodes = _Nodes(features, tree.threshold.copy(), starts, may_grow)
        scratch = space.store.columns, space.search, space.sorter
        _carry_out(nodes, self.leaves, *scratch, sample, params, subtree)

    def written_into(self, grown: Tree, sources: Ints) -> Tree:
        """The grown tree, which has only the counts of these splits, with their tests.

        `sources` holds each node's index in the first subtree, where the given ones come first.
        """
        given = self.tree
        ids = np.flatnonzero(np.isin(sources, given.split_nodes))
        own = sources[ids]
        arrays = {}
        for name in "feature", "threshold", "missing_left", "saw_missing", "decimals":
            found = getattr(grown, name)
            array = getattr(given, name)[own]
            arrays[name] = found.copy()
            # New rows may have gaps, or lie nearer to the threshold.
            is_seen = name in ("saw_missing", "decimals")
            arrays[name][ids] = np.maximum(array, found[ids]) if is_seen else array
        if given.by_hand is not None and given.by_hand.any():
            arrays["by_hand"] = np.zeros(grown.node_count, np.int8)
            arrays["by_hand"][ids] = given.by_hand[own]
        ranges = given.level_starts[own], np.diff(given.level_starts)[own]
        return replace(grown, **arrays, **grown.levels_with(ids, *ranges, given.levels))
