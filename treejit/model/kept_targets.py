"""The training targets that a tree keeps, for quantiles or for survival curves.

A tree keeps its rows' targets leaf by leaf, from left to right. So the rows of any node are one
run, which `Tree.kept_runs` finds, and pruning need not change them.

A target is kept as a *code*: twice its place among the distinct values, plus 1 if it is a censored
time. So codes rise with the values, and at one time the events come before the censored rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from treejit._jit import Floats, Ints, kernel
from treejit._jit.arrays import runs
from treejit.model.topology import LEAF

_MOST_IN_A_BYTE = 255


class KeptTargets(NamedTuple):
    """The targets and the weights of one tree's rows, in types that take little room."""

    distinct: Floats  # in rising order; the trees of one fit share this array
    codes: NDArray[Any]  # of an unsigned type
    weights: NDArray[Any]  # bytes if they are small whole numbers, as a draw's are; or else floats

    @classmethod
    def of(cls, distinct: Floats, codes: NDArray[Any], weights: Floats) -> Self:
        """Return the record of some rows, which lie leaf by leaf."""
        codes = codes.astype(np.min_scalar_type(2 * len(distinct)), copy=False)
        if weights.max() <= _MOST_IN_A_BYTE:
            counts = weights.astype(np.uint8)
            if (counts == weights).all():
                return cls(distinct, codes, counts)
        return cls(distinct, codes, weights)


def coded_alike(records: Sequence[KeptTargets]) -> list[KeptTargets]:
    """Return some trees' records, with codes for one array of all their distinct values."""
    arrays = {id(record.distinct): record.distinct for record in records}
    if len(arrays) == 1:
        return list(records)
    distinct = np.unique(np.concatenate(list(arrays.values())))
    new_codes = {}
    for key, values in arrays.items():
        new_codes[key] = (2 * np.searchsorted(distinct, values)[:, None] + [0, 1]).ravel()
    return [
        KeptTargets(distinct, new_codes[id(record.distinct)][record.codes], record.weights)
        for record in records
    ]


def weights_by_code(kept: KeptTargets, starts: Ints, lengths: Ints) -> Any:
    """Return the weight of each code in some runs of the rows, as a sparse matrix (runs, codes).

    Each run's entries are in the order of their codes.
    """
    rows = runs(starts, lengths)
    bounds = np.append(0, lengths.cumsum(dtype=np.int64))
    entries = kept.weights[rows].astype(np.float64), kept.codes[rows], bounds
    weights = csr_matrix(entries, (len(starts), 2 * len(kept.distinct)))
    weights.sum_duplicates()
    return weights


def sum_runs(
    kept: KeptTargets, left: NDArray[np.int32], starts: Ints, lengths: Ints, by_code: Floats
) -> Floats:
    """Return the weighted sums of some amounts over each node's run, given its left child.

    The amounts are shaped (codes, amounts).
    """
    sums = np.zeros((len(left), by_code.shape[1]))
    rows = kept.codes.astype(np.uint32), kept.weights.astype(np.float64)
    _sum_kept_rows((left.copy(), starts, lengths), rows, by_code, sums)
    return sums


@kernel
def _sum_kept_rows(
    nodes: tuple[Any, Any, Any], rows: tuple[Any, Any], by_code: Floats, sums: Floats
) -> None:
    """Sum the weighted amounts of each leaf's run of rows, and add the sums up the tree."""
    left, starts, n_rows = nodes
    codes, weights = rows
    for node in range(len(left) - 1, -1, -1):
        for k in range(by_code.shape[1]):
            if left[node] != LEAF:
                sums[node, k] = sums[left[node], k] + sums[left[node] + 1, k]
                continue
            total = 0.0
            for i in range(starts[node], starts[node] + n_rows[node]):
                total += weights[i] * by_code[codes[i], k]
            sums[node, k] = total
