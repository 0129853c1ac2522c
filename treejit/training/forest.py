"""Growing many trees, each from a seed of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treejit.data.dataset import Dataset
from treejit.data.matrix import Matrix
from treejit.kernels.layout import Floats, Indices, Ints
from treejit.kernels.threads import ALONE, Team
from treejit.model.fitted import Model
from treejit.model.prediction import look_up
from treejit.model.tree import Tree
from treejit.training import pruning
from treejit.training.growth import Grower
from treejit.training.observed import observe, observe_draw

MAX_DRAWS = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Batch:
    """The trees that one call of `fit` added, and all that decides which rows they drew."""

    start: int
    stop: int
    seed: int
    n_rows: int
    n_draws: int  # 0 if every tree has all the rows
    weights: Floats | None  # the rows' chances

    @cached_property
    def _edges(self) -> Floats | None:
        weights = self.weights
        if weights is None or weights.min() == weights.max():
            return None
        return (weights / weights.max()).cumsum()

    def shares(self, index: int) -> tuple[Floats, int]:
        """A tree's draws as numbers from 0 to 1, and the seed of its growth."""
        source = np.random.Generator(np.random.PCG64([self.seed, index]))
        seed = int(source.random() * 2**53)
        return source.random(self.n_draws), seed

    def draw(self, index: int) -> tuple[Ints, int]:
        """A tree's rows, with repeats, and the seed of its growth."""
        shares, seed = self.shares(index)
        if not self.n_draws:
            return np.arange(self.n_rows), seed
        if self._edges is None:
            return (shares * self.n_rows).astype(np.int64), seed
        return np.searchsorted(self._edges, np.sort(shares) * self._edges[-1], "right"), seed


def count_draws(max_samples: float | None, n_rows: int, weights: Floats | None) -> int:
    """How many rows each tree draws."""
    wanted = n_rows if max_samples is None else max_samples
    if isinstance(wanted, float):
        wanted *= n_rows if weights is None else float(weights.sum())
    if wanted > MAX_DRAWS:
        raise ValueError(f"max_samples asks for {wanted:.3g} rows, and the limit is {MAX_DRAWS:,}.")
    return max(int(wanted), 1)


def sample_of(drawn: Ints, data: Dataset, is_balanced: bool) -> tuple[Indices, Floats]:
    """The distinct rows of a draw, and their weights. The cost follows the size of the draw."""
    if 8 * len(drawn) < data.matrix.n_rows:
        rows, counts = np.unique(drawn, return_counts=True)
    else:
        counts = np.bincount(drawn)
        counts = counts[rows := np.flatnonzero(counts > 0)]
    weights = counts.astype(np.float64)
    for labels in data.outputs[rows].T.astype(np.intp) if is_balanced else ():
        sizes = np.bincount(labels, counts)
        weights *= len(drawn) / np.count_nonzero(sizes) / sizes[labels]
    return rows.astype(np.uint32), weights


def grow_member(
    grower: Grower, drawn: Ints | None, seed: int, alpha: float, is_balanced: bool, team: Team
) -> Tree:
    """One tree, on some drawn rows or on all."""
    data = grower.data
    rows, weights = data.sample() if drawn is None else sample_of(drawn, data, is_balanced)
    grown = grower.grow_in_full(rows, weights, seed, team)
    tree = pruning.at_alpha(grown.tree, alpha)
    if drawn is None:
        return observe(tree, data, team, grown.rows)
    if is_balanced or data.observed_weights is not None:
        return observe_draw(tree, data, grown.rows, *sample_of(drawn, data, False))
    return tree


def grow_forest(
    grower: Grower, batch: Batch, alpha: float, is_balanced: bool, team: Team
) -> list[Tree]:
    """The batch's trees. Each takes one thread, unless there are fewer trees than threads."""
    indices, trees = range(batch.start, batch.stop), dict[int, Tree]()
    outer, inner = (team, ALONE) if len(indices) >= team.n_threads else (ALONE, team)

    def grow(index: int) -> None:
        drawn, seed = batch.draw(index)
        rows = drawn if batch.n_draws else None
        trees[index] = grow_member(grower, rows, seed, alpha, is_balanced, inner)

    outer.share(grow, indices)
    return [trees[index] for index in indices]


def out_of_bag(model: Model, batches: list[Batch], matrix: Matrix, team: Team) -> Floats:
    """Each row's mean answer from the trees that did not draw it; NaN if all did."""
    sums, counts = np.zeros((matrix.n_rows, model.trees[0].value[0].size)), np.zeros(matrix.n_rows)
    for batch in batches:
        if batch.n_rows != matrix.n_rows:
            raise ValueError("oob_score with warm_start needs the same rows in every fit.")
        for index in range(batch.start, batch.stop):
            is_out = np.ones(matrix.n_rows)
            is_out[batch.draw(index)[0]] = 0.0
            votes = look_up(model, matrix, model.votes(model.trees[index]), team, index=index)
            sums += is_out[:, None] * votes
            counts += is_out
    return sums / np.where(counts, counts, np.nan)[:, None]
