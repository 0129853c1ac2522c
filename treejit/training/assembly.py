"""Joining the branches that threads have grown into one tree, in the user's units."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from treejit.kernels.growth.harvest import harvest
from treejit.kernels.layout import Branch, Flags, Floats, Ints, NodeArrays, Record
from treejit.model.tree import NODE_ARRAYS, Tree, breadth_first, make_tree
from treejit.training.settings import ScaledSample
from treejit.training.variants import WideTargets

_MOST_DECIMALS = 400  # more than any float has


@dataclass(eq=False)
class Limb:
    """A branch, and the limbs that grow from its nodes."""

    branch: Branch
    histogram: tuple[Record, Floats] | None = None  # its root's slot and lines, until it starts
    forks: dict[int, "Limb"] = field(default_factory=dict)


def assemble(
    root: Limb, scaled: ScaledSample, n_classes: int, wide: WideTargets | None
) -> tuple[Tree, Floats]:
    """The tree that these limbs make, and its splits' merits."""
    limbs = [root]
    for limb in limbs:
        limbs += limb.forks.values()
    branches = [limb.branch for limb in limbs]
    ids, is_leaf = _number_nodes(limbs)
    n_nodes, shape = len(is_leaf), wide.shape if wide else (1, max(n_classes, 1))
    arrays = NodeArrays(
        feature=np.empty(n_nodes, np.int32),
        threshold=np.empty(n_nodes),
        margin=np.empty(n_nodes),
        merit=np.empty(n_nodes),
        missing_left=np.empty(n_nodes, np.bool_),
        saw_missing=np.empty(n_nodes, np.bool_),
        n_rows=np.empty(n_nodes, np.int32),
        weight=np.empty(n_nodes),
        scaled_impurity=np.empty(n_nodes),
        value=np.empty((n_nodes, shape[0] * shape[1])),
        level_start=np.empty(n_nodes, np.int64),
        n_levels=np.empty(n_nodes, np.int64),
    )
    levels, n_levels, unclipped = [], 0, np.empty_like(arrays.value) if wide else arrays.value
    for branch, own_ids in zip(branches, ids, strict=True):  # a limb's root overwrites its fork
        harvest(branch, own_ids, n_levels, n_classes, arrays)
        if wide:
            tallies = branch.tallies[: len(own_ids)]
            arrays.value[own_ids] = wide.values(tallies, is_clipped=True)
            unclipped[own_ids] = wide.values(tallies, is_clipped=False)
        levels.append(branch.levels[: branch.progress["n_levels"]])
        n_levels += len(levels[-1])
    in_users_units = {
        "decimals": decimals_for(arrays.margin),
        "value": np.ldexp(arrays.value, scaled.target_exponent).reshape(n_nodes, *shape),
        "weight": arrays.weight * scaled.weight_unit,
    }
    if wide and not np.array_equal(unclipped, arrays.value):
        in_users_units["unclipped"] = np.ldexp(unclipped, scaled.target_exponent).reshape(
            -1, *shape
        )
    subsets = arrays.level_start, arrays.n_levels, np.concatenate(levels)
    tree = make_tree(vars(arrays) | in_users_units, is_leaf, subsets, scaled.impurity_exponent)
    return tree, arrays.merit / scaled.weight


def decimals_for(margins: Floats) -> np.ndarray:
    """How far thresholds may be rounded, given their distances to the nearest values."""
    digits = np.log10(margins, out=np.full(len(margins), -np.inf), where=margins > 0.0)
    return np.ceil(-digits).clip(-_MOST_DECIMALS, _MOST_DECIMALS).astype(np.int16)


def _number_nodes(limbs: list[Limb]) -> tuple[list[Ints], Flags]:
    """The breadth-first ids of each limb's nodes, and which ids are leaves."""
    lefts, forks, starts = [], [], [0]
    for limb in limbs:
        left = limb.branch.nodes["left"][: limb.branch.progress["n_nodes"]].astype(np.int64)
        lefts.append(left + starts[-1] * (left >= 0))
        forks += [starts[-1] + index for index in limb.forks]
        starts.append(starts[-1] + len(left))
    left, roots = np.concatenate(lefts), starts[1:-1]
    left[forks] = left[roots]
    order, _ = breadth_first(left)
    ids = np.empty(len(left), np.int64)
    ids[order] = np.arange(len(order))
    ids[roots] = ids[forks]
    return [ids[start:stop] for start, stop in pairwise(starts)], left[order] < 0


def graft(top: Tree, subtrees: Mapping[int, Tree]) -> tuple[Tree, Ints]:
    """A tree with some leaves replaced, and each node's id among all those trees end to end."""
    trees = [top, *subtrees.values()]
    starts = np.cumsum([0, *(tree.node_count for tree in trees)])
    sources = np.arange(starts[-1])
    sources[list(subtrees)] = starts[1:-1]
    lefts = [
        np.where(t.left < 0, t.left, t.left + at) for t, at in zip(trees, starts, strict=False)
    ]
    left = np.concatenate(lefts)
    sources = sources[breadth_first(left[sources])[0]]
    arrays = {name: np.concatenate([getattr(t, name) for t in trees]) for name in NODE_ARRAYS}
    shifts = [tree.impurity_exponent - top.impurity_exponent for tree in trees]
    arrays["scaled_impurity"] = np.ldexp(
        arrays["scaled_impurity"], np.repeat(shifts, np.diff(starts))
    )
    lengths = np.concatenate([np.diff(tree.level_starts) for tree in trees])
    levels = np.concatenate([tree.levels for tree in trees])
    subsets = (lengths.cumsum() - lengths)[sources], lengths[sources], levels
    kept = {name: array[sources] for name, array in arrays.items()}
    return make_tree(kept, left[sources] < 0, subsets, top.impurity_exponent), sources
