"""Growing many trees, each from a seed of its own."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from treejit._jit import SERIAL, Floats, Indices, Ints, ThreadPool, kernel
from treejit._jit.arrays import runs
from treejit.data import Dataset
from treejit.data.messages import warn
from treejit.data.weights import split_weights, weight_cap
from treejit.engine import Grower
from treejit.methods.observed import observe, observe_draw
from treejit.methods.pruning import cost_complexity
from treejit.model import Model, Tree

MAX_DRAWS = 2**31 - 1
NO_DRAWS = "The draws are not kept by for_output, a weighted Dask fit, or assigning estimators_."
_FEW_ROWS = 10
#: Out-of-bag results need every row to have at least this chance of being left out of a tree.
_LEAST_LEFT_OUT = 0.1
#: A draw that breaks that rule is changed to give this chance. With less, the heavy rows have so
#: few out-of-bag trees that their answers rank lower than those of other rows.
_AIMED_LEFT_OUT = 0.25


@dataclass(frozen=True, eq=False)
class Batch:
    """The trees that one call of `fit` added, and all that decides which rows they drew."""

    start: int
    stop: int
    seed: int
    n_rows: int
    n_draws: int  # 0 if every tree has all the rows
    weights: Floats | None  # the rows' chances; or with groups, what each draw of a row weighs
    groups: Ints | None = None  # by row. A tree then draws whole groups, each with an even chance
    #: A row that is heavier has the chance of this weight, and each draw of it weighs the more.
    cap: float | None = None

    @cached_property
    def _members(self) -> tuple[Ints, Ints, Ints]:
        """The rows that have weight, by group; and where each group starts, and its size."""
        rows = (
            np.arange(self.n_rows, dtype=np.int64)
            if self.weights is None
            else np.flatnonzero(self.weights)
        )
        groups = np.asarray(self.groups)[rows]
        sizes = np.unique(groups, return_counts=True)[1]
        return rows[np.argsort(groups, kind="stable")], sizes.cumsum() - sizes, sizes

    @property
    def n_drawn_rows(self) -> int:
        """About how many rows a tree has, and with groups the most distinct ones."""
        return self.n_rows if self.groups is not None else self.n_draws or self.n_rows

    @cached_property
    def _edges(self) -> Floats | None:
        weights = self.weights
        if weights is not None and self.cap is not None:
            weights = np.minimum(weights, self.cap)
        if weights is None or weights.min() == weights.max():
            return None
        return (weights / weights.max()).cumsum()

    def draw_weights(self, weights: Floats | None) -> Floats | None:
        """What one draw of each of some rows weighs, given their weights; None if it is 1."""
        if self.groups is not None:  # weights play no part in the draw
            return weights
        if self.cap is None or weights is None:
            return None
        return np.maximum(weights / self.cap, 1.0)

    def shares(self, index: int) -> tuple[Floats, int]:
        """A tree's draws as numbers from 0 to 1, and the seed of its growth."""
        source = np.random.Generator(np.random.PCG64([self.seed, index]))
        seed = int(source.random() * 2**53)
        return source.random(self.n_draws), seed

    def draw(self, index: int) -> tuple[Ints, int]:
        """A tree's rows, with repeats, and the seed of its growth."""
        shares, seed = self.shares(index)
        if not self.n_draws:
            return np.arange(self.n_rows, dtype=np.int64), seed
        if self.groups is not None:
            rows, starts, sizes = self._members
            drawn = (shares * len(sizes)).astype(np.int64)
            return rows[runs(starts[drawn], sizes[drawn])], seed
        if self._edges is None:
            return (shares * self.n_rows).astype(np.int64), seed
        return np.searchsorted(self._edges, np.sort(shares) * self._edges[-1], "right"), seed


def count_draws(
    parameters: Mapping[str, Any], n_units: int, n_with_weight: int, total: float
) -> int:
    """How many of its rows or groups each tree draws; 0 if every tree has them all.

    `total` is what a fractional `max_samples` is a share of.
    """
    if not parameters["bootstrap"]:
        return 0
    wanted = parameters["max_samples"] or n_units
    if isinstance(wanted, float):
        wanted *= total
    if wanted > _most_draws(n_with_weight, _LEAST_LEFT_OUT):
        wanted = _most_draws(n_with_weight, _AIMED_LEFT_OUT)
    return max(int(min(wanted, MAX_DRAWS)), 1)


def _most_draws(n_units: int, left_out: float) -> float:
    """How many draws, with equal chances, give each unit this chance of being left out."""
    return math.log(left_out) / math.log1p(-1 / n_units) if n_units > 1 else 1.0


def _most_chance(n_draws: int, left_out: float) -> float:
    """The chance in one draw that gives a row this chance of being left out of them all."""
    return -math.expm1(math.log(left_out) / n_draws)


class RowWeights(NamedTuple):
    """What a draw must know of the rows' weights, which may lie on several machines."""

    n_positive: int
    heaviest: float
    total: float
    split_at: Callable[[float], tuple[float, int]]  # as `weight_cap` takes it


def capped_draws(n_draws: int, weights: RowWeights, is_fixed: bool) -> tuple[int, float | None]:
    """The number of draws and the `Batch.cap` that let the heaviest rows be left out too.

    The draws that those rows lose are dropped, so that the light rows stay as rare as their weights
    say. But half of all the draws are kept, or all of them if their number `is_fixed`.
    """
    if weights.n_positive == 1:
        return n_draws, None
    if weights.heaviest <= _most_chance(n_draws, _LEAST_LEFT_OUT) * weights.total:
        return n_draws, None
    wanted = float(n_draws)
    if not is_fixed:
        cap = _most_chance(n_draws, _AIMED_LEFT_OUT) * weights.total
        light_sum, n_heavy = weights.split_at(cap)
        wanted *= max((light_sum + n_heavy * cap) / weights.total, 0.5)
    n_draws = max(int(min(math.ceil(wanted), _most_draws(weights.n_positive, _AIMED_LEFT_OUT))), 1)
    most_chance = _most_chance(n_draws, _AIMED_LEFT_OUT)
    return n_draws, weight_cap(weights.split_at, weights.heaviest, most_chance)


def new_batch(
    parameters: Mapping[str, Any], start: int, seed: int, data: Dataset, groups: Ints | None
) -> Batch:
    """The trees that a forest with these parameters lacks, from number `start` on."""
    n_rows = data.matrix.n_rows
    weights = data.weights
    batch = partial(Batch, start, parameters["n_estimators"], seed, n_rows)
    if not parameters["bootstrap"]:
        return batch(0, None)
    chances = None if weights is None else weights.copy()
    if groups is not None:
        n_groups = len(np.unique(groups if weights is None else groups[weights > 0.0]))
        if n_groups < 2:
            raise ValueError("groups must have at least two groups, so that trees can differ.")
        return batch(count_draws(parameters, n_groups, n_groups, n_groups), chances, groups)
    if weights is None:
        return batch(count_draws(parameters, n_rows, n_rows, n_rows), None)
    heaviest = float(weights.max())
    shares = data.relative_weights
    # A share of the total exposure would depend on its unit.
    total = n_rows if data.exposure else heaviest * float(shares.sum())
    known = RowWeights(
        int(np.count_nonzero(shares)), 1.0, float(shares.sum()), partial(split_weights, shares)
    )
    n_draws = count_draws(parameters, n_rows, known.n_positive, total)
    n_draws, cap = capped_draws(n_draws, known, parameters["max_samples"] is not None)
    return batch(n_draws, chances, None, None if cap is None else cap * heaviest)


def balances_samples(parameters: Mapping[str, Any]) -> bool:
    """Whether classes are weighted within each tree's draw, and not in the whole table."""
    return parameters["bootstrap"] and parameters.get("class_weight") == "balanced_subsample"


def batches_of(model: Model) -> list[Batch]:
    """How each of a forest's trees drew its rows."""
    if "batches" not in model.fit_info:
        raise AttributeError(NO_DRAWS)
    return [Batch(**batch) for batch in model.fit_info["batches"]]


@kernel
def _count_draws(drawn: Ints, rows: Indices, times: Floats) -> int:
    """List the distinct rows and how often each was drawn. `rows` starts as a zero for each."""
    for row in drawn:
        rows[np.uint64(row)] += 1
    n_distinct = 0
    for row in range(len(rows)):
        count = rows[row]
        place = np.uint64(n_distinct)
        rows[place] = row
        times[place] = count
        n_distinct += count > 0
    return n_distinct


def sample_of(
    drawn: Ints, data: Dataset, is_balanced: bool, draw_weights: Floats | None
) -> tuple[Indices, Floats]:
    """The distinct rows of a draw, and their weights. The cost follows the size of the draw."""
    if 8 * len(drawn) < data.matrix.n_rows:
        distinct, counts = np.unique(drawn, return_counts=True)
        rows = distinct.astype(np.uint32)
        weights = counts.astype(np.float64)
    else:
        rows = np.zeros(data.matrix.n_rows, np.uint32)
        weights = np.empty(data.matrix.n_rows)
        n_distinct = _count_draws(drawn, rows, weights)
        rows = rows[:n_distinct]
        weights = weights[:n_distinct]
    if draw_weights is not None:
        weights *= draw_weights[rows]
    times = weights.copy() if is_balanced else weights
    for labels in data.outputs[rows].T.astype(np.intp) if is_balanced else ():
        sizes = np.bincount(labels, times)
        weights *= times.sum() / np.count_nonzero(sizes) / sizes[labels]
    return rows, weights


def grow_member(
    grower: Grower,
    drawn: Ints | None,
    seed: int,
    alpha: float,
    is_balanced: bool,
    pool: ThreadPool,
    draw_weights: Floats | None,
) -> Tree:
    """One tree, on some drawn rows or on all."""
    data = grower.data
    rows, weights = (
        data.sample() if drawn is None else sample_of(drawn, data, is_balanced, draw_weights)
    )
    grown = grower.grow(rows, weights, seed, pool)
    tree = cost_complexity.at_alpha(grown.tree, alpha)
    if drawn is None:
        return observe(tree, data, pool, grown.rows)
    if is_balanced or data.observed_weights is not None:
        return observe_draw(tree, data, grown.rows, *sample_of(drawn, data, False, draw_weights))
    return tree


def grow_forest(
    grower: Grower, batch: Batch, alpha: float, is_balanced: bool, pool: ThreadPool
) -> list[Tree]:
    """The batch's trees. Each takes one thread, unless there are fewer trees than threads."""
    indices = range(batch.start, batch.stop)
    trees = dict[int, Tree]()
    outer, inner = (pool, SERIAL) if len(indices) >= pool.n_threads else (SERIAL, pool)
    draw_weights = batch.draw_weights(grower.data.weights)

    def grow(index: int) -> None:
        drawn, seed = batch.draw(index)
        rows = drawn if batch.n_draws else None
        trees[index] = grow_member(grower, rows, seed, alpha, is_balanced, inner, draw_weights)

    outer.share(grow, indices)
    return [trees[index] for index in indices]


def reviewed(
    trees: list[Tree], batch: Batch, n_rows: int, parameters: Mapping[str, Any]
) -> list[Tree]:
    """A batch's trees, after a look at what they drew from the `n_rows` that have weight."""
    if not trees or not batch.n_draws:
        return trees
    if batch.groups is None:
        warn(_on_draws(trees, n_rows, batch.n_draws, parameters["max_samples"]))
    rules = rules if isinstance(rules := parameters.get("class_weight"), list) else [rules]
    if any(isinstance(rule, Mapping) and 0 in rule.values() for rule in rules):
        return [tree.with_unknown("class_counts") for tree in trees]  # a class was never drawn
    return trees


def _on_draws(trees: list[Tree], n_rows: int, n_draws: int, max_samples: float | None) -> list[str]:
    """Trees that grew on a handful of the `n_rows`, or on far fewer than a fraction suggests."""
    n_distinct = int(np.median([tree.n_rows[0] for tree in trees]))
    is_shrunk = isinstance(max_samples, float) and 10 * (n_draws + 1) < max_samples * n_rows
    if not is_shrunk and n_distinct >= min(_FEW_ROWS, n_rows / 4):
        return []
    if is_shrunk or (isinstance(max_samples, float) and n_draws + 1 < max_samples * n_rows):
        cause = (
            f"max_samples={max_samples} is a share of the total weight, which is small. Rescale "
            "the weights to a mean of 1, or give max_samples as a number of rows."
        )
    elif max_samples is not None:
        cause = (
            f"Raise max_samples={max_samples}: an integer is a number of rows, and a float a share."
        )
    else:
        return []
    return [f"Each tree grew on about {n_distinct:,} of the {n_rows:,} rows. {cause}"]
