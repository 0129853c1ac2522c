"""Binning the features, once for all the trees that grow on them."""

import numpy as np

from treejit.data.matrix import Matrix, spread_rows
from treejit.kernels.binning import RULER, code_rows, make_rulers
from treejit.kernels.layout import Bins, Flags, Records
from treejit.kernels.threads import Team

_SAMPLE_ROWS = 4_096
_BLOCK_ROWS = 768
_CELLS_PER_TASK = 200_000


def no_bins() -> Bins:
    """Bins for a search that needs none. The one edge is the zero of sparse features."""
    codes = np.empty((0, 0), np.uint8)
    return Bins(codes, codes, np.zeros(1, np.uint32), np.zeros(1), np.empty(0, np.bool_))


def can_bin(columns: Records) -> Flags:
    """Which features fit in a byte: numbers, and categories of few levels."""
    return columns["n_levels"] <= 256 - 2


def make_bins(matrix: Matrix, max_bins: int, team: Team) -> Bins:
    """Bin the features that fit in a byte."""
    matrix = matrix.select(np.flatnonzero(can_bin(matrix.columns)))
    return code_bins(matrix, choose_rulers(matrix, max_bins, team), team)


def choose_rulers(matrix: Matrix, max_bins: int, team: Team) -> Records:
    """Each feature's edges, from a sample of the rows."""
    columns, rulers = matrix.columns, np.empty(len(matrix.columns), RULER)
    rows = spread_rows(matrix.n_rows, _SAMPLE_ROWS)

    def measure(start: int, stop: int) -> None:
        samples = matrix.take(rows, slice(start, stop))
        samples.sort(axis=1)
        make_rulers(columns[start:stop], samples, max_bins, rulers[start:stop])

    team.share_range(measure, len(columns), 16)
    return rulers


def code_bins(matrix: Matrix, rulers: Records, team: Team) -> Bins:
    """Every value's bin."""
    columns, n_rows, n_lines = matrix.columns, matrix.n_rows, rulers["n_edges"] + 2
    bins = Bins(
        by_row=np.empty((n_rows, len(columns)), np.uint8),
        by_feature=np.empty((len(columns), n_rows), np.uint8),
        starts=np.concatenate([[0], n_lines.cumsum()]).astype(np.uint32),
        edges=rulers["edges"][:, :256][np.arange(256) < n_lines[:, None]],
        is_mixed=np.zeros(n_lines.sum(), np.bool_),
    )
    bins.is_mixed[bins.starts[1:] - 2] = True  # the values above the last finite edge

    def code(start: int, stop: int) -> None:
        room = np.empty(_BLOCK_ROWS), np.empty(_BLOCK_ROWS, np.uint32)
        code_rows(columns, rulers, start, stop, bins, room)

    team.share_range(code, n_rows, max(_CELLS_PER_TASK // max(len(columns), 1), _BLOCK_ROWS))
    return bins
