"""Binning the numeric features, once for all the trees that grow on them."""

import numpy as np

from treejit.data.matrix import Matrix
from treejit.kernels.binning import RULER, code_rows, make_rulers
from treejit.kernels.layout import Bins
from treejit.kernels.threads import Team

_SAMPLE_ROWS = 4_096
_CELLS_PER_TASK = 500_000


def no_bins() -> Bins:
    """Bins for a table too small to need any."""
    codes = np.empty((0, 0), np.uint8)
    return Bins(codes, codes, np.zeros(1, np.uint32), np.empty(0), np.empty(0, np.bool_))


def make_bins(matrix: Matrix, max_bins: int, team: Team) -> Bins:
    """Choose edges from a sample of the rows, then code every row."""
    numeric, n_rows = np.flatnonzero(matrix.columns["n_levels"] == 0), matrix.n_rows
    rows = np.arange(min(_SAMPLE_ROWS, n_rows))
    if len(rows) < n_rows:  # steps of the golden ratio are even, and match no period of the data
        rows = np.sort(rows * 0.6180339887498949 % 1.0 * n_rows)
    rulers = np.empty(len(numeric), RULER)

    def measure(start: int, stop: int) -> None:
        samples = matrix.take(rows, numeric[start:stop])
        samples.sort(axis=1)
        make_rulers(samples, max_bins, rulers[start:stop])

    team.share_range(measure, len(numeric), 16)
    n_lines = rulers["n_edges"] + 2
    bins = Bins(
        by_row=np.empty((n_rows, len(numeric)), np.uint8),
        by_feature=np.empty((len(numeric), n_rows), np.uint8),
        starts=np.concatenate([[0], n_lines.cumsum()]).astype(np.uint32),
        edges=rulers["edges"][:, :max_bins][np.arange(max_bins) < n_lines[:, None]],
        is_mixed=np.zeros(n_lines.sum(), np.bool_),
    )
    columns, step = matrix.columns[numeric], max(_CELLS_PER_TASK // len(numeric), 256)
    team.share_range(
        lambda start, stop: code_rows(columns, rulers, start, stop, bins), n_rows, step
    )
    return bins
