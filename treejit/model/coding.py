"""Coding a forest's tests, and a table's rows, in sixteen bits.

A forest reads each value of a row many times. So it pays to turn the row into a few small *codes*
once, after which every kind of split is the same test, with no branch:

    goes right = (code & mask) > cut

A row has one code for each *slot*, and a slot belongs to one feature:

- The code of a number is how many of the forest's thresholds lie below it, and the cut is the rank
  of the split's threshold. A gap has just the top bit, which a mask keeps if gaps go right.
- The code of a level is one bit. The mask has the bits of the levels that go right, and the cut
  is 0.

A feature with more thresholds than a code can count has several slots. A *wide* feature has more
levels than a mask has bits, so its levels go in *chunks* of sixteen. If a forest splits on such a
feature, every node has a mask for each chunk, and every code is followed by its chunk's number.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Bundle, Floats, Indices, Ints, Records, inlined, kernel, record
from treejit.data.columns import value_at
from treejit.model.tree import Tree

RowCodes = NDArray[np.uint16]

#: One node in eight bytes. A leaf is its own left child, and has a mask of 0.
CODED_NODE = record(
    mask="u2",
    cut="u2",
    link="u4",  # the left child's id in its tree, above the bits of the slot
)
#: How one code of a row is made.
SLOT = record(
    feature="i8",
    has_levels="?",
    start="i8",  # of its thresholds
    size="i8",  # its number of thresholds; or of levels, up to the highest that a split lists
)

_CODE_BITS = 16
_GAP_BIT = 1 << (_CODE_BITS - 1)
_MOST_THRESHOLDS = _GAP_BIT - 1  # in one slot
_MOST_CHUNKS = 32  # whose masks fill a line of the cache
_ROWS_AT_A_TIME = 256


@dataclass(frozen=True, eq=False)
class CodedTrees(Bundle):
    """The coded nodes of some trees, end to end, and what is needed to code rows for them."""

    nodes: Records
    #: Shaped (nodes, chunks), in place of the nodes' own masks. Empty if no feature is wide.
    masks: NDArray[np.uint16]
    slots: Records
    thresholds: Floats  # slot by slot, each in rising order
    slot_bits: Ints  # one number: how many of a link's bits say where the code lies in its row

    @property
    def n_codes(self) -> int:
        """How many numbers a coded row has."""
        return len(self.slots) * (2 if len(self.masks) else 1)


def code_trees(trees: Sequence[Tree]) -> CodedTrees | None:
    """Return some trees, which must have a split, with coded nodes; None if they do not fit."""
    coder = _TreeCoder(trees)
    coder.code_thresholds()
    if not coder.code_subsets():
        return None
    return coder.linked()


class _TreeCoder:
    """Writes each node's mask and cut, and lists the slots that those need."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees = trees
        self._features = self._joined("feature")
        self._node_thresholds = self._joined("threshold")
        self._missing_left = self._joined("missing_left")
        self._nodes = np.zeros(len(self._features), CODED_NODE)
        self._slot_by_node = np.zeros(len(self._features), np.uint32)
        self._slots: list[tuple[int, bool, int, int]] = []
        self._thresholds = [np.empty(0)]
        self._masks = np.empty((0, 1), np.uint16)

    def _joined(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in self._trees])

    def code_thresholds(self) -> None:
        """Give each split on numbers the rank of its threshold among those of its feature."""
        nodes = np.flatnonzero((self._features >= 0) & ~np.isnan(self._node_thresholds))
        features = self._features.take(nodes)
        sizes = np.bincount(features)
        # NumPy sorts narrow integers by counting.
        narrow_features = features.astype(np.min_scalar_type(len(sizes)))
        nodes = nodes.take(np.argsort(narrow_features, kind="stable"))
        values = self._node_thresholds.take(nodes)
        # Ranks are counted through all the slots, as if each slot were full.
        ranks = np.empty(len(nodes), np.int64)
        start = 0
        n_thresholds = 0
        for feature in np.flatnonzero(sizes).tolist():
            stop = start + int(sizes[feature])
            distinct, places = np.unique(values[start:stop], return_inverse=True)
            ranks[start:stop] = places + len(self._slots) * _MOST_THRESHOLDS
            for first in range(0, len(distinct), _MOST_THRESHOLDS):
                size = min(len(distinct) - first, _MOST_THRESHOLDS)
                self._slots.append((feature, False, n_thresholds + first, size))
            self._thresholds.append(distinct)
            n_thresholds += len(distinct)
            start = stop
        slots = ranks // _MOST_THRESHOLDS
        self._slot_by_node[nodes] = slots
        self._nodes["cut"][nodes] = ranks - slots * _MOST_THRESHOLDS
        gap_bits = np.where(self._missing_left.take(nodes), 0, _GAP_BIT)
        self._nodes["mask"][nodes] = gap_bits | _MOST_THRESHOLDS

    def code_subsets(self) -> bool:
        """Give each split on levels its bits, and return whether there is room for those.

        A split has a bit for each level up to the highest that any split of its feature lists. The
        next bit is for all later levels, and the last is for a gap.
        """
        nodes = np.flatnonzero(np.isnan(self._node_thresholds))
        if not len(nodes):
            return True
        features = self._features.take(nodes)
        entries = self._joined("levels")
        lengths = np.concatenate([np.diff(tree.level_starts) for tree in self._trees]).take(nodes)
        n_levels = np.zeros(features.max() + 1, np.int32)  # by feature
        np.maximum.at(n_levels, features, (entries.take(lengths.cumsum() - 1) >> 1) + 1)
        gap_places = n_levels.take(features) + 1
        n_chunks = int(gap_places.max()) // _CODE_BITS + 1
        if n_chunks > _MOST_CHUNKS:
            return False

        # Every bit starts as that of an unlisted level, and is flipped if it is to be otherwise.
        unlisted_left = self._joined("unlisted_left").take(nodes)
        masks = np.zeros((len(nodes), n_chunks), np.uint16)
        masks[~unlisted_left] = 2**_CODE_BITS - 1
        first_bits = np.arange(len(nodes), dtype=np.int64) * n_chunks * _CODE_BITS
        is_flipped = (entries & 1 == 1) != unlisted_left.repeat(lengths)
        flipped_levels = (first_bits.repeat(lengths) + (entries >> 1))[is_flipped]
        flipped_gaps = (first_bits + gap_places)[self._missing_left.take(nodes) != unlisted_left]
        chunks, bits = np.divmod(np.concatenate([flipped_levels, flipped_gaps]), _CODE_BITS)
        np.bitwise_xor.at(masks.reshape(-1), chunks, (1 << bits).astype(np.uint16))

        self._nodes["mask"][nodes] = masks[:, 0]
        if n_chunks > 1:
            self._masks = np.zeros((len(self._nodes), n_chunks), np.uint16)
            self._masks[:, 0] = self._nodes["mask"]
            self._masks[nodes] = masks
        split_features = np.flatnonzero(n_levels)
        self._slot_by_node[nodes] = len(self._slots) + np.searchsorted(split_features, features)
        for feature in split_features.tolist():
            self._slots.append((feature, True, 0, int(n_levels[feature])))
        return True

    def linked(self) -> CodedTrees | None:
        """Return the finished trees; None if a child's id and a slot do not fit in one link."""
        codes_per_slot = 2 if len(self._masks) else 1
        slot_bits = (codes_per_slot * len(self._slots) - 1).bit_length()
        sizes = [tree.node_count for tree in self._trees]
        if max(sizes) << slot_bits > 2**32:
            return None
        own_ids = np.concatenate([np.arange(size, dtype=np.int32) for size in sizes])
        left = np.maximum(self._joined("left"), own_ids).astype(np.uint32)  # a leaf's is negative
        self._nodes["link"] = (left << slot_bits) | (codes_per_slot * self._slot_by_node)
        slots = np.array(self._slots, SLOT)
        thresholds = np.concatenate(self._thresholds)
        return CodedTrees(
            self._nodes, self._masks, slots, thresholds, np.array([slot_bits], np.int64)
        )


def coding_steps(coded: CodedTrees) -> float:
    """Return about how many steps of a search it takes to code one row."""
    n_thresholds = coded.slots["size"][~coded.slots["has_levels"]]
    return float(2 * len(coded.slots) + np.log2(n_thresholds + 1).sum())


def coded_rows(coded: CodedTrees, columns: Records, start: int, stop: int) -> RowCodes:
    """Return the codes of a range of a table's rows, shaped (rows, `n_codes`)."""
    codes = np.zeros((stop - start, coded.n_codes), np.uint16)
    values = np.empty(_ROWS_AT_A_TIME)
    ranks = np.empty(_ROWS_AT_A_TIME, np.uint32)
    _code_rows(coded, columns, start, codes, values, ranks)
    return codes


@inlined
def _rank(thresholds: Floats, values: Floats, ranks: Indices) -> None:
    """Write how many of some rising thresholds lie below each value.

    All the values take each step of a binary search together, so the processor overlaps them.
    """
    for i in range(len(values)):
        ranks[i] = 0
    n_candidates = len(thresholds) + 1
    while n_candidates > 1:
        half = n_candidates // 2
        probes = thresholds[half - 1 :]
        for i in range(len(values)):
            is_above = probes[ranks[i]] < values[i]
            ranks[i] += np.uint32(half) * np.uint32(is_above)  # an `if` would be unpredictable
        n_candidates -= half


@kernel
def _code_rows(
    coded: CodedTrees,
    columns: Records,
    first_row: int,
    codes: RowCodes,
    scratch: Floats,
    ranks: Indices,
) -> None:
    """Write the codes of the rows from `first_row` on, a few hundred rows at a time."""
    for start in range(0, len(codes), len(scratch)):
        block = codes[start : start + len(scratch)]
        values = scratch[: len(block)]
        for number, slot in enumerate(coded.slots):
            place = 2 * number if len(coded.masks) else number
            size = slot["size"]
            column = columns[slot["feature"]]
            for i in range(len(block)):
                values[i] = value_at(column, first_row + start + i)
            if not slot["has_levels"]:
                _rank(coded.thresholds[slot["start"] : slot["start"] + size], values, ranks)
                for i in range(len(block)):
                    block[i, place] = _GAP_BIT if np.isnan(values[i]) else ranks[i]
                continue
            for i in range(len(block)):
                level = np.uint32(size + 1.0 if np.isnan(values[i]) else min(values[i], size + 0.0))
                block[i, place] = 1 << (level % _CODE_BITS)
                if len(coded.masks):
                    block[i, place + 1] = level // _CODE_BITS
