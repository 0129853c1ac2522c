"""Quantile regression forests (Meinshausen, 2006): each leaf keeps the targets it grew from."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from treejit._jit import Floats, ThreadPool
from treejit.data import Dataset, Matrix
from treejit.methods.forest.bagging import Batch, sample_of
from treejit.model import Model, Tree, apply
from treejit.model.prediction import apply_all

_TARGETS_AT_A_TIME = 5_000_000
_tables: weakref.WeakKeyDictionary[Model, tuple[Any, Floats]] = weakref.WeakKeyDictionary()


def keep_targets(model: Model, batch: Batch, data: Dataset, pool: ThreadPool) -> dict[str, Any]:
    """The model's kept targets and weights, by tree and leaf, with those of a new batch."""
    earlier = model.fit_info.get("kept", {"targets": [], "weights": []})
    targets = [earlier["targets"]]
    weights = [earlier["weights"]]
    draw_weights = batch.draw_weights(data.weights)
    for index in range(batch.start, batch.stop):
        drawn = batch.draw(index)[0]
        rows, own = sample_of(drawn, data, False, draw_weights) if batch.n_draws else data.sample()
        order = np.argsort(apply(model, data.matrix, None, pool, index=index)[rows], kind="stable")
        targets.append(data.targets[rows[order]])
        weights.append(np.ones(len(rows)) if own is None else own[order])
    return {"targets": np.concatenate(targets), "weights": np.concatenate(weights)}


def kept_of(model: Model, trees: Sequence[Tree]) -> dict[str, Any]:
    """The kept targets and weights of some of a model's trees."""
    stops = np.cumsum([tree.n_rows[0] for tree in model.trees], dtype=np.int64)
    parts = {x: slice(stop - x.n_rows[0], stop) for x, stop in zip(model.trees, stops, strict=True)}
    kept = model.fit_info["kept"]
    return {name: np.concatenate([kept[name][parts[tree]] for tree in trees]) for name in kept}


def _by_node(model: Model, kept: Mapping[str, Any]) -> tuple[Any, Floats]:
    """A matrix of each distinct target's share in each node, and those targets."""
    distinct, ranks = np.unique(kept["targets"], return_inverse=True)
    sizes = np.concatenate([tree.n_rows * (tree.left < 0) for tree in model.trees], dtype=np.int64)
    shares = kept["weights"] / np.concatenate([t.weight for t in model.trees]).repeat(sizes)
    starts = np.concatenate([[0], sizes.cumsum()])
    return csr_matrix((shares, ranks, starts), (len(sizes), len(distinct))), distinct


def quantiles_of(model: Model, matrix: Matrix, levels: Floats, pool: ThreadPool) -> Floats:
    """For each row and level, the least target whose share, with those below it, reaches that."""
    if model not in _tables:
        _tables[model] = _by_node(model, model.fit_info["kept"])
    (by_node, distinct) = _tables[model]
    n_trees = len(model.trees)
    roots = np.cumsum([0, *(tree.node_count for tree in model.trees)], dtype=np.int64)
    nodes = apply_all(model, matrix, pool) + roots[:-1]
    answers = np.empty((matrix.n_rows, len(levels)))

    def answer(start: int, stop: int) -> None:
        own = nodes[start:stop].ravel()
        shape = (stop - start, roots[-1])
        reached = csr_matrix(
            (np.ones(len(own)), own, np.arange(0, len(own) + 1, n_trees, dtype=np.int64)), shape
        )
        shares = (reached @ by_node).sorted_indices()
        firsts = shares.indptr[:-1, None]
        lasts = shares.indptr[1:, None] - 1
        below = np.concatenate([[0.0], (shares.data / n_trees).cumsum()])
        places = np.searchsorted(below[1:], below[firsts] + levels - 1e-9).clip(firsts, lasts)
        answers[start:stop] = distinct[shares.indices[places]]

    per_row = min(len(distinct), sum(t.n_rows[t.leaf_nodes].max().item() for t in model.trees))
    pool.share_range(answer, matrix.n_rows, min(_TARGETS_AT_A_TIME // per_row, 1_024))
    return answers
