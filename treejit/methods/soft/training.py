"""Training a soft tree by mini-batch gradient descent (Frosst and Hinton, 2017)."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from treejit._jit import CompileCost, Floats, Ints
from treejit.data import Dataset
from treejit.data.inputs import Inputs
from treejit.engine import Progress
from treejit.engine.sample import scale_targets
from treejit.methods.observed import counts_at_leaves, with_counts
from treejit.methods.soft.gradients import Learner, adam_step
from treejit.model import LinkedNode, Split, Tree
from treejit.model.gates import Gates
from treejit.model.records import TrainingCurves

MOST_WEIGHTS = 20_000_000
_USUAL_STEPS = 6_000
_USUAL_EPOCHS = (10, 300)
_LEAF_PACE = 3.0  # leaves learn this much faster than gates
_CELLS_AT_A_TIME = 250_000
_TRAINING = CompileCost("the training of soft trees", compile_seconds=2.0, step_seconds=4e-6)
_libraries = functools.cache(ThreadpoolController)


class TrainingParams(NamedTuple):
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


def fit_soft(
    data: Dataset, taught: Floats, params: TrainingParams, seed: int, bar: Progress
) -> tuple[Tree, Gates, TrainingCurves]:
    """The tree, its gates and its curves. `taught` is laid out like `data.truth`."""
    rng = np.random.default_rng(seed)
    weights = data.relative_weights
    rows = np.flatnonzero(weights)
    inputs = Inputs.learn(data.matrix, rows, weights[rows])
    if 2**params.max_depth * len(inputs.feature) > MOST_WEIGHTS:
        raise ValueError(
            f"A soft tree may have {MOST_WEIGHTS:,} weights, and max_depth={params.max_depth} on "
            f"{len(inputs.feature):,} inputs needs more. Lower it, or use fewer columns."
        )
    truth = taught * (weights > 0.0)[:, None]
    exponent = 0
    centre = 0.0
    unit = 1.0
    if not data.n_classes:
        exponent = scale_targets(truth, size=0)
        centre = np.average(truth[:, 0], weights=weights)
        unit = math.sqrt(np.average((truth[:, 0] - centre) ** 2, weights=weights))
        truth = (truth - centre) / (unit or 1.0)
    n_steps = (params.max_iter or _USUAL_EPOCHS[1]) * len(rows) * 2**params.max_depth
    one_thread = _libraries().limit(limits=1, user_api="blas")  # faster here, and repeatable
    with (
        _TRAINING.job(n_steps * (1 + len(inputs.feature) / min(params.batch_size, len(rows)))),
        one_thread,
    ):
        gates, values, curves = _Training(data, inputs, truth, params, rng).run(rows, bar)
        root = _describe(data, rows, gates, values, truth)
    for node in root.listed() if not data.n_classes else ():
        node.value = np.ldexp(centre + unit * node.value, exponent)
        node.scaled_impurity *= unit * unit
    tree = root.to_tree(2 * exponent)
    if data.observed_weights is not None:
        by_row = gates.likeliest_leaves(data.matrix), data.outputs, data.observed_weights
        tree = with_counts(tree, counts_at_leaves(tree, *by_row))
    return tree, gates, curves


@dataclass
class _Training:
    data: Dataset
    inputs: Inputs
    truth: Floats
    params: TrainingParams
    rng: Any

    def run(self, rows: Ints, bar: Progress) -> tuple[Gates, Floats, TrainingCurves]:
        """The gates, the leaves' values and the curves."""
        params = self.params
        rows = self.rng.permutation(rows)
        n_held = params.early_stopping * math.ceil(params.validation_fraction * len(rows))
        if n_held >= len(rows):
            raise ValueError(f"early_stopping would leave none of {len(rows):,} rows to train on.")
        held_out = rows[:n_held]
        rows = rows[n_held:]
        n_batches = math.ceil(len(rows) / params.batch_size)
        n_epochs = params.max_iter or int(np.clip(_USUAL_STEPS // n_batches, *_USUAL_EPOCHS))
        shape = params.max_depth, len(self.inputs.feature), self.truth[rows]
        learner = Learner(*shape, self.data.n_classes > 0, self.rng)
        bar.total = n_epochs * n_batches
        moments = np.zeros((2, learner.weights.size)), np.zeros((2, learner.leaves.size))
        pace = 0.5 ** learner.depths.repeat(2)  # a deep gate sees few rows, so it averages longer
        losses = list[float]()
        held_losses = list[float]()
        step = 0
        penalty = params.balance_penalty
        for epoch in range(n_epochs):
            losses.append(0.0)
            for batch in self._batches(self.rng.permutation(rows)):
                rate = params.learning_rate * (1.0 - step / bar.total)
                step = step + 1
                beta = 1.0 + (params.inverse_temperature - 1.0) * step / bar.total
                loss, of_gates, of_leaves = learner.gradients(*batch, beta, penalty, pace)
                flat = learner.weights.ravel(), learner.leaves.ravel()
                adam_step(flat[0], of_gates.ravel(), moments[0], step, rate, params.weight_decay)
                adam_step(flat[1], of_leaves.ravel(), moments[1], step, _LEAF_PACE * rate, 0.0)
                losses[-1] += loss * min(params.batch_size / len(rows), 1.0)
                bar.advance(1.0)
            if not math.isfinite(losses[-1]):
                raise ValueError("Training diverged. Lower learning_rate or weight_decay.")
            latest = Gates(self.inputs, beta * learner.weights), learner.values.copy()
            if n_held:
                held_losses.append(self._loss(*latest, held_out))
            best_epoch = int(np.argmin(held_losses)) if n_held else epoch
            if best_epoch == epoch:
                best = latest
            elif epoch - best_epoch >= params.n_iter_no_change:
                break
        return *best, TrainingCurves(np.array(losses), np.array(held_losses) if n_held else None)

    def _batches(self, rows: Ints) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Inputs, targets and weights. The weights of a batch sum to 1 on average."""
        size = self.params.batch_size
        weights = self.data.relative_weights[rows]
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


def _describe(data: Dataset, rows: Ints, gates: Gates, values: Floats, truth: Floats) -> LinkedNode:
    """The nodes, with the rows whose likeliest path they are on, and the mean of their leaves."""
    n_gates = len(gates.weights)
    weights = data.relative_weights[rows]
    sums = np.zeros((2 * n_gates + 1, 2 + truth.shape[1]))
    counts = np.zeros(n_gates + 1, np.int64)
    for part, masses in gates.blocks(data.matrix, rows):
        own = truth[rows[part]]
        terms = np.column_stack([np.ones(len(own)), (own**2).sum(axis=1), own])
        sums += masses @ (weights[part, None] * terms)
        counts += np.bincount(masses[n_gates:].argmax(axis=0), minlength=n_gates + 1)
    mass = np.maximum(sums[:, 0], 1e-250)
    impurity = np.maximum(sums[:, 1] / mass - ((sums[:, 2:] / mass[:, None]) ** 2).sum(axis=1), 0.0)
    unit = 1.0 if data.weights is None else data.weights.max()
    nodes = [LinkedNode(0, max(m * unit, 1e-300), i) for m, i in zip(mass, impurity, strict=True)]
    for leaf, count, value in zip(nodes[n_gates:], counts, values, strict=True):
        leaf.n_rows = int(count)
        leaf.value = value
    strongest = gates.shares(len(data.matrix.columns)).argmax(axis=1)
    for i in reversed(range(n_gates)):
        node = nodes[i]
        (left, right) = nodes[2 * i + 1 : 2 * i + 3]
        node.children, node.split = [left, right], Split(strongest[i])
        node.n_rows = left.n_rows + right.n_rows
        share = mass[2 * i + 2] / (mass[2 * i + 1] + mass[2 * i + 2])
        node.value = (1.0 - share) * left.value + share * right.value
    return nodes[0]
