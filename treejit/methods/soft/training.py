"""Training a soft tree by mini-batch gradient descent (Frosst and Hinton, 2017).

Over the steps, the learning rate falls in a line to zero. The *inverse temperature*, which
multiplies every gate's logit, rises in a line from 1, so that the gates harden as they learn.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from treejit._jit import CompileCost, Floats, Ints
from treejit.data import Dataset
from treejit.data.inputs import Inputs
from treejit.engine import Progress
from treejit.engine.sample import scale_targets
from treejit.methods.observed import counts_at_leaves, with_counts
from treejit.methods.soft.gradients import Adam, Learner
from treejit.model import LinkedNode, Split, Tree
from treejit.model.gates import Gates
from treejit.model.records import TrainingCurves

MOST_WEIGHTS = 20_000_000
# Without `max_iter`, training takes about this many steps, within these numbers of epochs.
_USUAL_STEPS = 6_000
_FEWEST_EPOCHS = 10
_MOST_EPOCHS = 300
_LEAF_RATE = 3.0  # leaves learn this much faster than gates
_CELLS_AT_A_TIME = 250_000
_TRAINING = CompileCost("the training of soft trees", compile_seconds=2.0, step_seconds=4e-6)
_thread_pools = functools.cache(ThreadpoolController)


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
    """Return the tree, its gates and its curves of loss.

    `taught` is what the tree should predict, laid out like `data.truth`.
    """
    weights = data.relative_weights
    rows = np.flatnonzero(weights)
    cross_fitted = data.for_growth()  # the gates learn from these, and the nodes count `data`
    inputs = Inputs.learn(cross_fitted.matrix, rows, weights[rows])
    n_inputs = len(inputs.feature)
    n_leaves = 2**params.max_depth
    if n_leaves * n_inputs > MOST_WEIGHTS:
        raise ValueError(
            f"A soft tree may have {MOST_WEIGHTS:,} weights, and max_depth={params.max_depth} on "
            f"{n_inputs:,} inputs needs more. Lower it, or use fewer columns."
        )

    # A number is learnt in standard units. A row without weight must not set the scale.
    truth = np.where(weights[:, None] > 0.0, taught, 0.0)
    exponent = 0
    if not data.n_classes:
        exponent = scale_targets(truth, size=0)
        mean = np.average(truth[:, 0], weights=weights)
        deviation = math.sqrt(np.average((truth[:, 0] - mean) ** 2, weights=weights))
        truth = (truth - mean) / (deviation or 1.0)

    n_visits = (params.max_iter or _MOST_EPOCHS) * len(rows) * n_leaves
    n_steps = n_visits * (1 + n_inputs / min(params.batch_size, len(rows)))
    one_thread = _thread_pools().limit(limits=1, user_api="blas")  # faster here, and repeatable
    with _TRAINING.job(n_steps), one_thread:
        training = _Training(cross_fitted, inputs, truth, params, np.random.default_rng(seed))
        gates, leaf_values, curves = training.run(rows, bar)
        root = _linked_nodes(data, rows, gates, leaf_values, truth)

    if not data.n_classes:
        for node in root.listed():
            node.value = np.ldexp(mean + deviation * node.value, exponent)
            node.scaled_impurity *= deviation * deviation
    tree = root.to_tree(2 * exponent)
    if data.observed_weights is not None:
        leaves = gates.likeliest_leaves(data.matrix)
        counts = counts_at_leaves(tree, leaves, data.outputs, data.observed_weights)
        tree = with_counts(tree, counts)
    return tree, gates, curves


@dataclass
class _Training:
    """The epochs of one fit."""

    data: Dataset
    inputs: Inputs
    truth: Floats
    params: TrainingParams
    rng: np.random.Generator

    def run(self, rows: Ints, bar: Progress) -> tuple[Gates, Floats, TrainingCurves]:
        """Return the gates, the leaves' values and the curves of loss.

        With early stopping, the gates and values are those of the best epoch on the held-out rows.
        """
        params = self.params
        rows, held_out = self._hold_out(rows)
        n_batches = math.ceil(len(rows) / params.batch_size)
        usual_epochs = min(max(_USUAL_STEPS // n_batches, _FEWEST_EPOCHS), _MOST_EPOCHS)
        n_epochs = params.max_iter or usual_epochs
        n_steps = n_epochs * n_batches
        bar.total = n_steps

        n_inputs = len(self.inputs.feature)
        is_classes = self.data.n_classes > 0
        learner = Learner(params.max_depth, n_inputs, self.truth[rows], is_classes, self.rng)
        gate_optimiser = Adam(learner.weights, params.weight_decay)
        leaf_optimiser = Adam(learner.leaves, 0.0)
        # A deep gate sees few rows of a batch, so its usage is averaged over more batches.
        usage_rate = 0.5 ** learner.depths.repeat(2)
        batch_share = min(params.batch_size / len(rows), 1.0)

        losses: list[float] = []
        held_out_losses: list[float] = []
        step = 0
        for epoch in range(n_epochs):
            epoch_loss = 0.0
            for inputs, truth, weights in self._batches(self.rng.permutation(rows)):
                rate = params.learning_rate * (1.0 - step / n_steps)
                step += 1
                inverse_temperature = 1.0 + (params.inverse_temperature - 1.0) * step / n_steps
                loss, gate_gradients, leaf_gradients = learner.gradients(
                    inputs, truth, weights, inverse_temperature, params.balance_penalty, usage_rate
                )
                gate_optimiser.step(gate_gradients, rate)
                leaf_optimiser.step(leaf_gradients, _LEAF_RATE * rate)
                epoch_loss += loss * batch_share
                bar.advance(1.0)
            if not math.isfinite(epoch_loss):
                raise ValueError("Training diverged. Lower learning_rate or weight_decay.")
            losses.append(epoch_loss)

            gates = Gates(self.inputs, inverse_temperature * learner.weights)
            values = learner.values.copy()
            best_epoch = epoch
            if len(held_out):
                held_out_losses.append(self._loss(gates, values, held_out))
                best_epoch = int(np.argmin(held_out_losses))
            if best_epoch == epoch:
                best_gates = gates
                best_values = values
            elif epoch - best_epoch >= params.n_iter_no_change:
                break

        validation_curve = np.array(held_out_losses) if len(held_out) else None
        return best_gates, best_values, TrainingCurves(np.array(losses), validation_curve)

    def _hold_out(self, rows: Ints) -> tuple[Ints, Ints]:
        """Shuffle the rows, and return those to train on and those that judge early stopping."""
        rows = self.rng.permutation(rows)
        n_held_out = 0
        if self.params.early_stopping:
            n_held_out = math.ceil(self.params.validation_fraction * len(rows))
        if n_held_out >= len(rows):
            raise ValueError(f"early_stopping would leave none of {len(rows):,} rows to train on.")
        return rows[n_held_out:], rows[:n_held_out]

    def _batches(self, rows: Ints) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield each batch's inputs, targets and weights. A batch's weights sum to 1 on average."""
        batch_size = self.params.batch_size
        weights = self.data.relative_weights[rows]
        weights /= weights.mean() * min(batch_size, len(rows))
        # Reading inputs has an overhead, so a block of several batches is read at once.
        cells_per_row = len(self.inputs.feature) + len(self.data.matrix.columns)
        block_size = batch_size * max(_CELLS_AT_A_TIME // (batch_size * cells_per_row), 1)
        for block_start in range(0, len(rows), block_size):
            block_rows = rows[block_start : block_start + block_size]
            block_weights = weights[block_start : block_start + block_size]
            block_inputs = self.inputs.read(self.data.matrix, block_rows)
            for start in range(0, len(block_rows), batch_size):
                batch = slice(start, start + batch_size)
                yield block_inputs[:, batch], self.truth[block_rows[batch]], block_weights[batch]

    def _loss(self, gates: Gates, leaf_values: Floats, rows: Ints) -> float:
        """Return the Brier score or the squared error of the tree's predictions for some rows."""
        n_gates = len(gates.weights)
        losses = np.empty(len(rows))
        for block, masses in gates.blocks(self.data.matrix, rows):
            predictions = masses[n_gates:].T @ leaf_values
            losses[block] = ((predictions - self.truth[rows[block]]) ** 2).sum(axis=1)
        return float(np.average(losses, weights=self.data.relative_weights[rows]))


def _linked_nodes(
    data: Dataset, rows: Ints, gates: Gates, leaf_values: Floats, truth: Floats
) -> LinkedNode:
    """Describe a trained tree's nodes as a `Tree` does, and return the root.

    A node counts the rows whose likeliest path it is on. Its weight and impurity are those of all
    the rows, by their probability of reaching it. A gate's value is the mean of its leaves' values,
    and its feature is the one that it relies on most.
    """
    n_gates = len(gates.weights)
    n_leaves = n_gates + 1
    weights = data.relative_weights[rows]
    sums = np.zeros((n_gates + n_leaves, 2 + truth.shape[1]))  # of 1, the squares and the targets
    leaf_counts = np.zeros(n_leaves, np.int64)
    for block, masses in gates.blocks(data.matrix, rows):
        targets = truth[rows[block]]
        terms = np.column_stack([np.ones(len(targets)), (targets**2).sum(axis=1), targets])
        sums += masses @ (weights[block, None] * terms)
        leaf_counts += np.bincount(masses[n_gates:].argmax(axis=0), minlength=n_leaves)

    node_masses = np.maximum(sums[:, 0], 1e-250)  # hardly any row may reach a node
    mean_squares = sums[:, 1] / node_masses
    means = sums[:, 2:] / node_masses[:, None]
    impurities = np.maximum(mean_squares - (means**2).sum(axis=1), 0.0)
    weight_unit = 1.0 if data.weights is None else data.weights.max()
    nodes = []
    for mass, impurity in zip(node_masses, impurities, strict=True):
        nodes.append(LinkedNode(weight=max(mass * weight_unit, 1e-300), scaled_impurity=impurity))

    for leaf, n_rows, value in zip(nodes[n_gates:], leaf_counts, leaf_values, strict=True):
        leaf.n_rows = int(n_rows)
        leaf.value = value
    strongest_features = gates.shares(len(data.matrix.columns)).argmax(axis=1)
    for gate in reversed(range(n_gates)):
        left = 2 * gate + 1
        right = 2 * gate + 2
        right_share = node_masses[right] / (node_masses[left] + node_masses[right])
        node = nodes[gate]
        node.split = Split(strongest_features[gate])
        node.children = [nodes[left], nodes[right]]
        node.n_rows = nodes[left].n_rows + nodes[right].n_rows
        node.value = (1.0 - right_share) * nodes[left].value + right_share * nodes[right].value
    return nodes[0]
