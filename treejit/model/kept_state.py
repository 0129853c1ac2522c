"""The trees' kept targets as the plain values and arrays that a saved model holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treejit._jit.arrays import runs
from treejit.model.kept_targets import KeptTargets, coded_alike
from treejit.model.stored_values import checked_array, require
from treejit.model.tree import Tree

_IMPOSSIBLE = "its kept targets are impossible"


def state_of_kept(trees: Sequence[Tree]) -> dict[str, Any] | None:
    """Return the kept targets of those trees that have any; None if no tree has."""
    by_number = {number: tree.kept for number, tree in enumerate(trees) if tree.kept is not None}
    if not by_number:
        return None
    records = [KeptTargets.of(*record) for record in coded_alike(list(by_number.values()))]
    return {
        "trees": list(by_number),
        "distinct": records[0].distinct,
        "codes": [record.codes for record in records],
        "weights": [record.weights for record in records],
    }


def with_kept(trees: Sequence[Tree], state: Mapping[str, Any]) -> list[Tree]:
    """Return restored trees with the targets that a model's state holds for them."""
    if "kept" in state["notes"]:
        return _with_kept_of_format_2(trees, state["notes"]["kept"])
    kept = state.get("kept")
    trees = list(trees)
    if kept is None:
        return trees
    distinct = checked_array(kept["distinct"], np.float64, (len(kept["distinct"]),), "distinct")
    require(np.isfinite(distinct).all() and (distinct[1:] > distinct[:-1]).all(), _IMPOSSIBLE)
    code_type = np.min_scalar_type(2 * len(distinct))
    for number, codes, weights in zip(kept["trees"], kept["codes"], kept["weights"], strict=True):
        require(type(number) is int and 0 <= number < len(trees), _IMPOSSIBLE)
        shape = (int(trees[number].n_rows[0]),)
        weight_type = np.uint8 if weights.dtype == np.uint8 else np.float64
        codes = checked_array(codes, code_type, shape, "codes")
        weights = checked_array(weights, weight_type, shape, "weights")
        trees[number] = _keeping(trees[number], KeptTargets(distinct, codes, weights))
    return trees


def _keeping(tree: Tree, kept: KeptTargets) -> Tree:
    """Return a tree with some kept targets, if those can be the targets of its rows."""
    _, n_rows = tree.kept_runs
    do_rows_add_up = np.array_equal(n_rows[tree.split_nodes], n_rows[1::2] + n_rows[2::2])
    require(do_rows_add_up and n_rows.min() > 0 and len(kept.codes) == n_rows[0], _IMPOSSIBLE)
    require(kept.codes.max() < 2 * len(kept.distinct), _IMPOSSIBLE)
    require(((kept.weights > 0) & (kept.weights < np.inf)).all(), _IMPOSSIBLE)
    return replace(tree, kept=kept)


def _with_kept_of_format_2(trees: Sequence[Tree], kept: Mapping[str, Any]) -> list[Tree]:
    """Return trees with their parts of two long arrays, which go by tree and then by leaf id."""
    shape = (sum(int(tree.n_rows[tree.leaf_nodes].sum(dtype=np.int64)) for tree in trees),)
    targets = checked_array(kept["targets"], np.float64, shape, "kept")
    weights = checked_array(kept["weights"], np.float64, shape, "kept")
    distinct, places = np.unique(targets, return_inverse=True)
    restored = []
    start = 0
    for tree in trees:
        leaves = tree.leaf_nodes
        positions = runs(tree.row_starts()[leaves], tree.n_rows[leaves].astype(np.int64))
        rows = start + np.argsort(positions)
        restored.append(_keeping(tree, KeptTargets.of(distinct, 2 * places[rows], weights[rows])))
        start += len(rows)
    return restored
