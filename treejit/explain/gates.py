"""A soft tree in words: its gates, and a row's most probable path through them."""

import numpy as np
import pandas as pd

from treejit._jit import Threads
from treejit.data import Matrix, Table
from treejit.explain.paths import cells_at, explanation, steps_of
from treejit.model import NO_FEATURE, Model, words
from treejit.model.raw_predictions import raw_predictions

_MOST_TERMS = 3


def input_name(model: Model, index: int) -> str:
    """A column's name, with the level or gap that the input flags."""
    inputs = model.soft.inputs
    feature = model.schema.features[inputs.feature[index]]
    code = inputs.low[index]
    if not inputs.is_flag[index]:
        return words.label(feature.name)
    level = "missing" if code != code else words.label(feature.levels[int(code)])
    return f"{words.label(feature.name)} is {level}"


def gate_terms(model: Model, node: int) -> list[str]:
    """The strongest input of each of a gate's strongest columns, with its signed strength."""
    strengths = model.soft.strengths[node]
    features = model.soft.inputs.feature
    order = np.argsort(-np.abs(strengths), kind="stable")
    chosen = order[np.sort(np.unique(features[order], return_index=True)[1])][:_MOST_TERMS]
    return [f"{strengths[i]:+.1f} {input_name(model, i)}" for i in chosen]


def gate_condition(model: Model, node: int) -> str:
    """What tends to send a row from a node's parent to it."""
    terms = " ".join(gate_terms(model, (node - 1) // 2))
    return f"{'low' if node % 2 else 'high'} ({terms})"


def explain_soft(model: Model, table: Table, matrix: Matrix) -> pd.DataFrame:
    """One line for each row and step, and a last one for what all the other paths add."""
    answers = raw_predictions(model, matrix, Threads())
    classes = model.leaves.shown_for(raw_predictions(model.deciding, matrix, Threads()))
    tree = model.tree
    gates = model.soft
    n_rows = matrix.n_rows
    rows, nodes, _, predictions, _ = steps_of(tree, gates.likeliest_leaves(matrix), classes)
    paths = nodes.reshape(n_rows, tree.max_depth + 1)
    features = np.full((n_rows, tree.max_depth + 2), NO_FEATURE, np.int64)
    chances = np.ones(features.shape)
    for part, masses in gates.blocks(matrix):
        own = paths[part]
        inputs = gates.inputs.read(matrix, np.arange(n_rows, dtype=np.int64)[part])[:-1].T
        reached = np.take_along_axis(masses.T, own, 1)
        chances[part, 1:-1] = reached[:, 1:] / reached[:, :-1]
        chances[part, -1] = 1 - reached[:, -1]
        for step in range(1, own.shape[1]):
            signs = 1 - own[:, step, None] % 2 * 2  # -1 on a step to the left
            pushes = gates.weights[own[:, step - 1], :-1] * inputs * signs
            features[part, step] = gates.inputs.feature[pushes.argmax(axis=1)]
    texts = np.full(tree.node_count + 1, "other paths", object)
    for node in np.unique(nodes).tolist():
        texts[node] = gate_condition(model, node) if node else "all rows"
    final = answers[np.arange(n_rows, dtype=np.int64), classes]
    predictions = np.column_stack([predictions.reshape(paths.shape), final])
    rows = np.arange(n_rows, dtype=np.int64).repeat(features.shape[1])
    columns = {
        "step": np.tile(np.arange(features.shape[1], dtype=np.int64), n_rows),
        "node": np.column_stack([paths, paths[:, -1]]).ravel(),
        **cells_at(model.schema, table, matrix, rows, features.ravel())[0],
        "condition": texts[np.column_stack([paths, np.full(n_rows, -1, np.int64)]).ravel()],
        "probability": chances.ravel(),
        "prediction": predictions.ravel(),
        "contribution": np.diff(predictions, axis=1, prepend=0.0).ravel(),
    }
    if words.adjustment(tree, 0):
        observed = tree.observed[paths, 0, classes[:, None]]
        columns["observed"] = np.column_stack([observed, np.full(n_rows, np.nan)]).ravel()
    return explanation(model, table, rows, classes, columns)
