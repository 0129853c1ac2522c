"""What each setting of a family predicts, from one descent of each of the largest trees.

A row's leaf in a top of a tree lies on the row's path in the whole tree. So no top is ever built.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treejit._jit import CompileCost, Flags, Floats, Indices, Ints, inlined, kernel
from treejit.data import Matrix
from treejit.methods.search.cuts import Cutter
from treejit.methods.search.families import Family, Setting
from treejit.model import LEAF, Model
from treejit.model.prediction import row_router

_SUMS_AT_A_TIME = 2**21  # by setting, row and class
_MOST_CLASSES = 64  # with more, a table of every node by every class would be too large
_VOTING = CompileCost("the scoring of settings", compile_seconds=1.0, step_seconds=3e-6)


class Votes(NamedTuple):
    """What the trees of each of some settings say of some rows."""

    settings: list[Setting]
    raw_predictions: Floats  # shaped (settings, rows, classes or 1)
    deciding: Floats  # the same from `Model.deciding`
    n_leaves: Ints  # by setting, in all its trees


def can_share_votes(model: Model) -> bool:
    """Whether a model's raw predictions are plain means of a few votes, for one output."""
    is_plain_mean = model.trees[0].vote_weight is None
    return len(model.targets) == 1 and is_plain_mean and model.n_classes <= _MOST_CLASSES


def votes_of(family: Family, matrix: Matrix) -> Iterator[Votes]:
    """Yield the votes of a family's settings on some rows, for as many at a time as is safe."""
    model = family.largest
    width = math.prod(model.trees[0].value_shape[1:])
    # Settings that have the same cut come together, and so share most of their work.
    order = {setting.cut: index for index, setting in enumerate(family.settings)}
    settings = sorted(family.settings, key=lambda setting: order[setting.cut])
    step = max(_SUMS_AT_A_TIME // (matrix.n_rows * width), 1)
    for start in range(0, len(settings), step):
        some = settings[start : start + step]
        means, n_leaves = _mean_votes(family, model, some, matrix)
        deciding = means
        if model.deciding is not model:
            deciding, _ = _mean_votes(family, model.deciding, some, matrix)
        yield Votes(some, means, deciding, n_leaves)


class _Voters(NamedTuple):
    """Some settings, as the kernel reads them."""

    cuts: Ints  # by setting: its index among the distinct cuts
    n_trees: Ints
    roundings: Floats  # as in `Leaves.rounding`


class _Tops(NamedTuple):
    """The tops that some cuts leave of one tree."""

    parents: Ints  # the whole tree's splits; the children of the i-th are 2 i + 1 and 2 i + 2
    splits: Flags  # by cut and node: whether the node splits in the top
    ends: Indices  # scratch space: by node, where a row that passes the node ends


def _mean_votes(
    family: Family, model: Model, settings: list[Setting], matrix: Matrix
) -> tuple[Floats, Ints]:
    """Return each setting's mean of the votes that `model` holds, and its number of leaves."""
    cuts = {cut: index for index, cut in enumerate(dict.fromkeys(each.cut for each in settings))}
    n_trees = np.array([setting.n_trees for setting in settings], np.int64)
    voters = _Voters(
        cuts=np.array([cuts[setting.cut] for setting in settings], np.int64),
        n_trees=n_trees,
        roundings=np.array([model.leaves.rounding_among(n) for n in n_trees.tolist()]),
    )
    width = math.prod(model.trees[0].value_shape[1:])
    sums = np.zeros((len(settings), matrix.n_rows, width))
    flat_sums = sums.reshape(len(settings), -1)
    row_votes = np.empty(matrix.n_rows * width)
    n_leaves = np.zeros(len(settings), np.int64)
    descend = row_router(family.largest, matrix)
    rows = np.arange(matrix.n_rows, dtype=np.int64)
    leaves = np.empty(matrix.n_rows, np.int64)
    with _VOTING.job(n_trees.sum() * (matrix.n_rows * width + model.trees[0].node_count)):
        for number in range(n_trees.max()):
            tree = family.largest.trees[number]
            cutter = Cutter(tree, family.scores[number])
            splits = np.array([cutter.splits(cut) for cut in cuts])
            votes = model.trees[number].value.reshape(tree.node_count, width)
            parents = np.flatnonzero(tree.left != LEAF)
            tops = _Tops(parents, splits, np.empty(tree.node_count, np.uint32))
            descend(number, rows, leaves)
            _add_votes_of_tops(tops, votes, voters, number, leaves, row_votes, flat_sums, n_leaves)
    sums /= n_trees[:, None, None]
    return sums, n_leaves


@kernel
def _add_votes_of_tops(
    tops: _Tops,
    votes: Floats,
    voters: _Voters,
    tree_number: int,
    leaves: Ints,
    row_votes: Floats,
    sums: Floats,
    n_leaves: Ints,
) -> None:
    """Add one tree's votes to the sums of each setting that has the tree, and count its leaves.

    `leaves` are the rows' leaves in the whole tree. A setting's sums lie flat, row after row, and
    `row_votes` is scratch space of the same shape.
    """
    last_cut = -1
    n_splits = 0
    for setting in range(len(sums)):
        if tree_number >= voters.n_trees[setting]:
            continue
        if voters.cuts[setting] != last_cut:
            last_cut = voters.cuts[setting]
            n_splits = _find_leaves_of_top(tops.parents, tops.splits[last_cut], tops.ends)
            _gather_votes(votes, tops.ends, leaves, row_votes)
        n_leaves[setting] += n_splits + 1
        rounding = voters.roundings[setting]
        own_sums = sums[setting]
        for i in range(len(row_votes)):
            own_sums[i] += row_votes[i] + rounding - rounding


@inlined
def _find_leaves_of_top(parents: Ints, is_split: Flags, ends: Indices) -> int:
    """Write for each node the lowest node on its path that a cut keeps, and count the splits."""
    ends[0] = 0
    n_splits = 0
    for i in range(len(parents)):
        parent = np.uint64(parents[i])
        end = ends[parent]
        child = np.uint32(2 * i + 1)
        sibling = np.uint32(2 * i + 2)
        ends[child] = child if is_split[parent] else end
        ends[sibling] = sibling if is_split[parent] else end
        n_splits += is_split[parent]
    return n_splits


@inlined
def _gather_votes(votes: Floats, ends: Indices, leaves: Ints, row_votes: Floats) -> None:
    """Write the votes of the node where each row ends."""
    width = votes.shape[1]
    for column in range(width):  # as the inner loop, this would cost more than its work
        for row in range(len(leaves)):
            end = ends[np.uint64(leaves[row])]
            row_votes[np.uint64(row * width + column)] = votes[end, column]
