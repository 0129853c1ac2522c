"""What any model says of some rows, whether it is one tree, a forest or a soft tree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._jit import Floats, Ints, Threads
from treejit.data import Matrix
from treejit.data.exposure import as_totals
from treejit.model.fitted import Model
from treejit.model.fractions import quotient
from treejit.model.prediction import apply, mean_votes


def raw_predictions(model: Model, matrix: Matrix, threads: Threads) -> Floats:
    """Each row's class shares or number, shaped (rows, outputs x classes)."""
    if model.gates is not None:
        values = model.tree.value[:, 0]
        if model.takes_best_path:
            return values[model.gates.likeliest_leaves(matrix)]
        return model.gates.average(matrix, values)
    if model.fraction is not None:
        return quotient(raw_predictions(model.fraction, matrix, threads))
    with threads.pool(matrix.n_rows * len(model.trees) // 2) as pool:
        if len(model.trees) > 1 or model.tree.leaf_classes:
            return mean_votes(model, matrix, pool)
        tree = model.tree
        return apply(tree, matrix, tree.value.reshape(tree.node_count, -1), pool)


def predicted_codes(model: Model, matrix: Matrix, threads: Threads) -> NDArray[Any]:
    """Each row's predicted classes as codes, or its numbers per unit of any exposure.

    The rows go a block at a time, so the class shares of all the rows are never held at once.
    """
    codes = []
    for _, block in model.leaves.row_blocks(matrix):
        codes.append(model.leaves.codes(raw_predictions(model.deciding, block, threads)))
    return np.concatenate(codes) if len(codes) > 1 else codes[0]


def predictions(
    model: Model, matrix: Matrix, exposure: Floats | None, threads: Threads
) -> NDArray[Any]:
    """What `predict` returns: each row's label or number, which with an exposure is a total."""
    lookup = model.leaves.label_lookup if model.gates is None else None
    if lookup is None:
        return model.leaves.decode(as_totals(predicted_codes(model, matrix, threads), exposure))
    code_by_leaf, labels = lookup
    with threads.pool(matrix.n_rows // 2) as pool:
        return apply(model.tree, matrix, code_by_leaf, pool, labels)


def row_leaves(model: Model, matrix: Matrix, threads: Threads) -> Ints:
    """The leaf that each row reaches in a one-tree model; in a soft tree, the likeliest leaf."""
    if model.gates is not None:
        return model.gates.likeliest_leaves(matrix)
    with threads.pool(matrix.n_rows // 2) as pool:
        return apply(model.tree, matrix, None, pool)
