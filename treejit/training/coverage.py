"""Remarks on the rows that a forest's trees, or its out-of-bag score, fail to cover."""

from collections.abc import Sequence

import numpy as np

from treejit.data.dataset import Dataset
from treejit.data.messages import count, quote
from treejit.data.targets import Target
from treejit.kernels.layout import Flags
from treejit.model.tree import Tree

_FEW_ROWS = 10
_NOTABLE_SHARE = 0.005  # of all the rows, or of their weight
_NOTABLE_CLASS_SHARE = 0.1


def on_draws(
    trees: Sequence[Tree], n_rows: int, n_draws: int, max_samples: float | None
) -> list[str]:
    """Trees that grew on a handful of the `n_rows`, or on far fewer than a fraction suggests."""
    if not trees or not n_draws:
        return []
    n_distinct = int(np.median([tree.n_rows[0] for tree in trees]))
    is_shrunk = isinstance(max_samples, float) and 10 * (n_draws + 1) < max_samples * n_rows
    if not is_shrunk and n_distinct >= min(_FEW_ROWS, n_rows / 4):
        return []
    if is_shrunk or (isinstance(max_samples, float) and n_draws + 1 < max_samples * n_rows):
        cause = (
            f"max_samples={max_samples} is a share of the total weight, which is small. Rescale "
            "the weights to a mean of 1, or give max_samples as a number of rows."
        )
    elif max_samples is not None and n_draws < 2 * _FEW_ROWS:
        cause = (
            f"Raise max_samples={max_samples}: an integer is a number of rows, and a float a share."
        )
    else:
        cause = "Rows are drawn by weight, and a few have nearly all of it. Set bootstrap=False."
    return [f"Each tree grew on about {n_distinct:,} of the {n_rows:,} rows. {cause}"]


def classes_left_out(targets: Sequence[Target], data: Dataset, is_left_out: Flags) -> str:
    """In words, the classes of which a notable share has no out-of-bag answer."""
    parts, is_used = [], data.relative_weights > 0.0
    for target, codes in zip(targets, data.outputs.T, strict=True) if data.n_classes else ():
        sizes, lost = (
            np.bincount(codes[rows].astype(np.intp), minlength=target.n_classes)
            for rows in (is_used, is_left_out)
        )
        if is_left_out.sum() > _NOTABLE_CLASS_SHARE * is_used.sum():  # then so are most classes
            is_notable = lost > sizes * (1.0 + is_left_out.sum() / is_used.sum()) / 2
        else:
            is_notable = lost > _NOTABLE_CLASS_SHARE * sizes
        parts += [
            f"{lost[k]:,} of the {sizes[k]:,} of class {quote(target.labels[k])}"
            for k in np.flatnonzero(is_notable)
        ]
    return ", ".join(parts[:3] + ["..."] * (len(parts) > 3))


def on_out_of_bag(data: Dataset, is_left_out: Flags, classes: str) -> list[str]:
    """Rows that every tree drew, if there are enough of them to matter to the score."""
    weights, n_left_out = data.relative_weights, int(is_left_out.sum())
    n_rows, share = np.count_nonzero(weights), weights[is_left_out].sum() / weights.sum()
    if not classes and max(n_left_out / n_rows, share) < _NOTABLE_SHARE:
        return []
    if n_left_out == n_rows:
        return ["No row was left out of any tree, so there is no out-of-bag score."]
    remedy = "Use more trees, or a smaller max_samples."
    if share > 2 * n_left_out / n_rows:
        remedy = (
            f"Rows are drawn by weight, and these have {share:.0%} of it. Score on held-out rows"
            + (
                ", or use class_weight='balanced_subsample'."
                if data.observed_weights is not None
                else "."
            )
        )
    return [
        f"The out-of-bag score leaves out {count(n_left_out, 'row')} of {n_rows:,}, which every "
        f"tree drew{', including ' * bool(classes)}{classes}. {remedy}"
    ]
