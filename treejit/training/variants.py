"""Allocating for the variants of the search: wide targets and sparse features."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from treejit.data.dataset import Dataset
from treejit.kernels.layout import FIRST_CLASS, Floats, Indices, Workspace
from treejit.kernels.variants.medians import MEDIAN_STATE, Medians
from treejit.kernels.variants.sparse import SPARSE_STATE, SparseWorkspace, Stored
from treejit.kernels.variants.wide import HIGH, LOW, WIDE_STATE, WideSearch
from treejit.training.settings import scale_targets
from treejit.training.workspace import new_search, new_sorter


def _members(bundle: Any) -> dict[str, Any]:
    return {field.name: getattr(bundle, field.name) for field in fields(bundle)}


@dataclass(frozen=True, eq=False)
class WideTargets:
    """All rows' targets, as a `WideSearch` reads them."""

    outputs: Floats
    exponent: int
    shape: tuple[int, int]  # of a node's value

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Scale the numbers, or give each class of each output its place in a tally."""
        outputs = np.array(data.outputs, order="C")
        if data.n_classes:
            outputs += FIRST_CLASS + data.n_classes * np.arange(outputs.shape[1])
        shape = outputs.shape[1], max(data.n_classes, 1)
        return cls(outputs, scale_targets(outputs, data.n_classes), shape)

    @property
    def width(self) -> int:
        """The numbers in a tally."""
        return FIRST_CLASS + self.shape[0] * self.shape[1]

    def root_tally(self) -> Floats:
        """The line of a node whose values may be anything."""
        return np.append(np.zeros(self.width), [-np.inf, np.inf])

    def values(self, tallies: Floats, is_clipped: bool) -> Floats:
        """Nodes' values: as their rows give them, or each brought within its range."""
        values = tallies[:, FIRST_CLASS:LOW].copy()
        if is_clipped:
            values[:, -1] = values[:, -1].clip(tallies[:, LOW], tallies[:, HIGH])
        if self.shape == (1, 2):
            values[:, 0] = 1.0 - values[:, -1]
        return values

    def new_search(self, n_rows: int, n_levels: int, has_medians: bool) -> WideSearch:
        """Room for one thread's search."""
        n_ranked, n_outputs = n_rows * has_medians, self.shape[0]
        medians = Medians(
            state=np.zeros(1, MEDIAN_STATE)[0],
            sorter=new_sorter(n_ranked),
            weights=np.empty(n_ranked),
            reaches=np.empty(n_ranked),
            ranks=np.empty((n_outputs, n_ranked), np.uint32),
            values=np.empty((n_outputs, n_ranked)),
            cells=np.zeros((n_outputs, n_ranked + 1, 4)),
            moved=np.empty(n_ranked + 1, np.int64),
            first_of_level=np.empty(n_levels + 1, np.int64),
            next_of_level=np.empty(n_ranked, np.int64),
        )
        return WideSearch(
            **_members(new_search(self.width)),
            outputs=self.outputs,
            centres=np.zeros(self.width),
            state=np.zeros(1, WIDE_STATE)[0],
            medians=medians,
        )


def _stable_order(keys: Indices) -> Indices:
    """A stable argsort, several times faster than NumPy's."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))).astype(np.uint32)


def sort_stored(sparse: Any) -> Stored:
    """The values of a CSC matrix, sorted within each column and indexed by row."""
    if sparse.nnz >= 2**31:
        raise ValueError(f"X stores {sparse.nnz:,} values, and the limit is {2**31 - 1:,}.")
    starts = sparse.indptr.astype(np.int64)
    features = np.arange(sparse.shape[1], dtype=np.uint32).repeat(np.diff(starts))
    by_value = np.argsort(sparse.data)
    order = by_value[_stable_order(features[by_value])]
    rows = sparse.indices[order].astype(np.uint32)
    row_starts = np.concatenate([[0], np.bincount(rows, minlength=sparse.shape[0]).cumsum()])
    by_row = _stable_order(rows)
    return Stored(sparse.data[order], rows, features, starts, by_row, row_starts)


def for_sparse(space: Workspace, stored: Stored) -> SparseWorkspace:
    """The workspace, extended for sparse features."""
    return SparseWorkspace(
        **_members(space),
        stored=stored,
        state=np.zeros(1, SPARSE_STATE)[0],
        positions=np.zeros(len(stored.row_starts) - 1, np.int64),
        runs=np.zeros((len(stored.starts) - 1, 3), np.int64),
    )
