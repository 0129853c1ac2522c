"""Training a soft tree by mini-batch gradient descent (Frosst and Hinton, 2017)."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from treejit.data.dataset import Dataset
from treejit.data.inputs import Inputs
from treejit.kernels.gating import adam_step, flow_up
from treejit.kernels.layout import Floats, Ints
from treejit.model.gates import Gates, flow
from treejit.model.tree import Tree
from treejit.training.drafts import Draft
from treejit.training.observed import counts_at_leaves, with_counts
from treejit.training.progress import Progress
from treejit.training.settings import scale_targets

MOST_WEIGHTS = 20_000_000
_USUAL_STEPS, _USUAL_EPOCHS = 6_000, (10, 300)
_LEAF_PACE = 3.0  # leaves learn this much faster than gates
_CELLS_AT_A_TIME = 250_000
_libraries = functools.cache(ThreadpoolController)


@dataclass(frozen=True)
class Recipe:
    """The estimators' parameters of training, already checked."""

    max_depth: int
    max_iter: int | None
    learning_rate: float
    batch_size: int
    weight_decay: float
    balance_penalty: float
    inverse_temperature: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int


class Learner:
    """A soft tree's parameters, and the slopes of its loss on a batch."""

    def __init__(
        self, depth: int, n_inputs: int, truth: Floats, is_classes: bool, rng: Any
    ) -> None:
        self.is_classes, n_gates = is_classes, 2**depth - 1
        self.weights = rng.normal(0.0, 0.3 / math.sqrt(n_inputs), (n_gates, n_inputs + 1))
        prior = np.log(truth.mean(axis=0) + 1e-3) if is_classes else 0.0
        self.leaves = prior + rng.normal(0.0, 0.1, (n_gates + 1, truth.shape[1]))
        self.depths = np.log2(np.arange(n_gates) + 1).astype(int)
        #: A running mean of the share of a batch that reaches each node.
        self.usage = np.append(1.0, 0.5 ** (self.depths + 1.0).repeat(2))

    @property
    def values(self) -> Floats:
        """The leaves' class distributions, or their numbers."""
        return np.exp(self._log_shares()) if self.is_classes else self.leaves

    def _log_shares(self) -> Floats:
        logits = self.leaves - self.leaves.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def slopes(
        self, inputs: Floats, truth: Floats, shares: Floats, beta: float, penalty: float, pace: Any
    ) -> tuple[float, Floats, Floats]:
        """A batch's loss, and the slopes of that plus the penalty in the weights and the leaves.

        `shares` are the rows' weights. The running usage first moves by `pace` towards the batch's.
        """
        leans, masses = flow(beta * self.weights, inputs, shares)
        at_leaves, costs = masses[len(leans) :], np.empty_like(masses)
        batch_usage, seen = masses.sum(axis=1), at_leaves @ truth
        if self.is_classes:
            logs = self._log_shares()
            np.matmul(-logs, truth.T, costs[len(leans) :])
        else:
            np.square(self.leaves - truth.T, costs[len(leans) :])
        loss = float(np.vdot(at_leaves, costs[len(leans) :]))
        values = np.exp(logs) if self.is_classes else self.leaves
        leaf_slopes = (batch_usage[len(leans) :, None] * values - seen) * (2 - self.is_classes)
        # A gate that sends a share a right pays -(log a + log(1 - a)) / 2, halved for each level.
        self.usage[1:] += pace * (batch_usage[1:] - self.usage[1:])
        pairs, tolls = self.usage[1:].reshape(-1, 2) + 1e-12, np.zeros(len(masses))
        strength = (penalty * 0.5**self.depths)[:, None]
        tolls[1:] = (strength * (1.0 / pairs.sum(axis=1, keepdims=True) - 0.5 / pairs)).ravel()
        flow_up(leans, masses, tolls, costs)
        return loss, beta * (leans @ inputs.T), leaf_slopes


def fit_soft(
    data: Dataset, taught: Floats, recipe: Recipe, seed: int, bar: Progress
) -> tuple[Tree, Gates, dict[str, Any]]:
    """The tree, its gates and its curves. `taught` is laid out like `data.truth`."""
    rng, weights = np.random.default_rng(seed), data.relative_weights
    rows = np.flatnonzero(weights)
    inputs = Inputs.learn(data.matrix, rows, weights[rows])
    if 2**recipe.max_depth * len(inputs.feature) > MOST_WEIGHTS:
        raise ValueError(
            f"A soft tree may have {MOST_WEIGHTS:,} weights, and max_depth={recipe.max_depth} on "
            f"{len(inputs.feature):,} inputs needs more. Lower it, or use fewer columns."
        )
    truth, exponent, centre, unit = taught * (weights > 0.0)[:, None], 0, 0.0, 1.0
    if not data.n_classes:
        exponent = scale_targets(truth, 0, size=0)
        centre = np.average(truth[:, 0], weights=weights)
        unit = math.sqrt(np.average((truth[:, 0] - centre) ** 2, weights=weights))
        truth = (truth - centre) / (unit or 1.0)
    with _libraries().limit(limits=1, user_api="blas"):  # faster on small batches, and repeatable
        gates, values, notes = _Training(data, inputs, truth, recipe, rng).run(rows, bar)
        root = _describe(data, rows, gates, values, truth)
    for node in root.listed() if not data.n_classes else ():
        node.value = np.ldexp(centre + unit * node.value, exponent)
        node.scaled_impurity *= unit * unit
    tree = root.to_tree(2 * exponent)
    if data.observed_weights is not None:
        by_row = gates.likeliest_leaves(data.matrix), data.outputs, data.observed_weights
        tree = with_counts(tree, counts_at_leaves(tree, *by_row))
    return tree, gates, notes


@dataclass
class _Training:
    data: Dataset
    inputs: Inputs
    truth: Floats
    recipe: Recipe
    rng: Any

    def run(self, rows: Ints, bar: Progress) -> tuple[Gates, Floats, dict[str, Any]]:
        """The gates, the leaves' values and the curves."""
        recipe, rows = self.recipe, self.rng.permutation(rows)
        n_held = recipe.early_stopping * math.ceil(recipe.validation_fraction * len(rows))
        if n_held >= len(rows):
            raise ValueError(f"early_stopping would leave none of {len(rows):,} rows to train on.")
        held_out, rows = rows[:n_held], rows[n_held:]
        n_batches = math.ceil(len(rows) / recipe.batch_size)
        n_epochs = recipe.max_iter or int(np.clip(_USUAL_STEPS // n_batches, *_USUAL_EPOCHS))
        shape = recipe.max_depth, len(self.inputs.feature), self.truth[rows]
        learner, bar.total = (
            Learner(*shape, self.data.n_classes > 0, self.rng),
            n_epochs * n_batches,
        )
        moments = np.zeros((2, learner.weights.size)), np.zeros((2, learner.leaves.size))
        pace = 0.5 ** learner.depths.repeat(2)  # a deep gate sees few rows, so it averages longer
        losses, held_losses, step = list[float](), list[float](), 0
        for epoch in range(n_epochs):
            losses.append(0.0)
            for batch in self._batches(self.rng.permutation(rows)):
                rate, step = recipe.learning_rate * (1.0 - step / bar.total), step + 1
                beta = 1.0 + (recipe.inverse_temperature - 1.0) * step / bar.total
                loss, of_gates, of_leaves = learner.slopes(
                    *batch, beta, recipe.balance_penalty, pace
                )
                flat = learner.weights.ravel(), learner.leaves.ravel()
                adam_step(flat[0], of_gates.ravel(), moments[0], step, rate, recipe.weight_decay)
                adam_step(flat[1], of_leaves.ravel(), moments[1], step, _LEAF_PACE * rate, 0.0)
                losses[-1] += loss * min(recipe.batch_size / len(rows), 1.0)
                bar.advance(1.0)
            if not math.isfinite(losses[-1]):
                raise ValueError("Training diverged. Lower learning_rate or weight_decay.")
            latest = Gates(self.inputs, beta * learner.weights), learner.values.copy()
            if n_held:
                held_losses.append(self._loss(*latest, held_out))
            best_epoch = int(np.argmin(held_losses)) if n_held else epoch
            if best_epoch == epoch:
                best = latest
            elif epoch - best_epoch >= recipe.n_iter_no_change:
                break
        notes = {"loss_curve": np.array(losses)}
        return *best, notes | ({"validation_curve": np.array(held_losses)} if n_held else {})

    def _batches(self, rows: Ints) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Inputs, targets and weights. The weights of a batch sum to 1 on average."""
        size, weights = self.recipe.batch_size, self.data.relative_weights[rows]
        weights /= weights.mean() * min(size, len(rows))
        width = len(self.inputs.feature) + len(self.data.matrix.columns)
        step = size * max(_CELLS_AT_A_TIME // (size * width), 1)
        for first in range(0, len(rows), step):
            block = self.inputs.read(self.data.matrix, rows[first : first + step])
            for start in range(0, block.shape[1], size):
                part = slice(first + start, first + start + size)
                yield block[:, start : start + size], self.truth[rows[part]], weights[part]

    def _loss(self, gates: Gates, values: Floats, rows: Ints) -> float:
        """The Brier score or squared error of the averaged answers."""
        losses = np.empty(len(rows))
        for part, masses in gates.blocks(self.data.matrix, rows):
            answers = masses[-len(values) :].T @ values
            losses[part] = ((answers - self.truth[rows[part]]) ** 2).sum(axis=1)
        return float(np.average(losses, weights=self.data.relative_weights[rows]))


def _describe(data: Dataset, rows: Ints, gates: Gates, values: Floats, truth: Floats) -> Draft:
    """The nodes, with the rows whose likeliest path they are on, and the mean of their leaves."""
    n_gates, weights = len(gates.weights), data.relative_weights[rows]
    sums, counts = np.zeros((2 * n_gates + 1, 2 + truth.shape[1])), np.zeros(n_gates + 1, int)
    for part, masses in gates.blocks(data.matrix, rows):
        own = truth[rows[part]]
        terms = np.column_stack([np.ones(len(own)), (own**2).sum(axis=1), own])
        sums += masses @ (weights[part, None] * terms)
        counts += np.bincount(masses[n_gates:].argmax(axis=0), minlength=n_gates + 1)
    mass = np.maximum(sums[:, 0], 1e-250)
    impurity = np.maximum(sums[:, 1] / mass - ((sums[:, 2:] / mass[:, None]) ** 2).sum(axis=1), 0.0)
    unit = 1.0 if data.weights is None else data.weights.max()
    nodes = [Draft(0, max(m * unit, 1e-300), i) for m, i in zip(mass, impurity, strict=True)]
    for leaf, count, value in zip(nodes[n_gates:], counts, values, strict=True):
        leaf.n_rows, leaf.value = count, value
    strongest = gates.shares(len(data.matrix.columns)).argmax(axis=1)
    for i in reversed(range(n_gates)):
        node, (left, right) = nodes[i], nodes[2 * i + 1 : 2 * i + 3]
        node.children, node.feature, node.n_rows = (
            [left, right],
            strongest[i],
            left.n_rows + right.n_rows,
        )
        share = mass[2 * i + 2] / (mass[2 * i + 1] + mass[2 * i + 2])
        node.value = (1.0 - share) * left.value + share * right.value
    return nodes[0]
