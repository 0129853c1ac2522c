"""A soft tree in words: its gates, and a row's most probable path through them."""

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints, Threads
from treejit.data import Matrix, Table
from treejit.explain.paths import cells_at, explanation, steps_of
from treejit.model import NO_FEATURE, Model, words
from treejit.model.gates import Gates
from treejit.model.raw_predictions import raw_predictions

_MOST_TERMS = 3  # in the words for one gate


def input_name(model: Model, index: int) -> str:
    """Return the name of a gate's input: its column, part or score, and any level or gap."""
    inputs = model.soft.inputs
    feature = model.schema.features[inputs.feature[index]]
    name = words.label(feature.name)
    title = feature.reading.title(name)
    if not inputs.is_flag[index]:
        return f"score of {name}" if feature.scores else title
    code = inputs.low[index]
    if np.isnan(code):
        return f"{title} is missing"
    level = feature.levels[int(code)]
    phrase = feature.reading.level_phrase([level], False) or f"is {words.label(level)}"
    return f"{name} {phrase}"


def gate_terms(model: Model, node: int) -> list[str]:
    """Return a gate's strongest inputs with their signed strengths, at most one for a feature."""
    strengths = model.soft.strengths[node]
    strongest_first = np.argsort(-np.abs(strengths), kind="stable")
    features = model.soft.inputs.feature[strongest_first]
    _, first_places = np.unique(features, return_index=True)
    chosen = strongest_first[np.sort(first_places)][:_MOST_TERMS]
    return [f"{strengths[index]:+.1f} {input_name(model, index)}" for index in chosen]


def gate_condition(model: Model, node: int) -> str:
    """Return in words what tends to send a row to a node from the node's parent."""
    parent = (node - 1) // 2  # a soft tree is complete
    is_left = node % 2 == 1
    side = "low" if is_left else "high"
    terms = " ".join(gate_terms(model, parent))
    return f"{side} ({terms})"


def explain_soft(model: Model, table: Table, matrix: Matrix) -> pd.DataFrame:
    """Return a soft tree's explanation: a line for each step of each row's likeliest path.

    Each row has one more line, for what all the other paths add.
    """
    tree = model.tree
    n_rows = matrix.n_rows
    row_numbers = np.arange(n_rows, dtype=np.int64)
    by_class = raw_predictions(model, matrix, Threads())
    classes = model.leaves.shown_for(raw_predictions(model.deciding, matrix, Threads()))
    steps = steps_of(tree, model.soft.likeliest_leaves(matrix), classes)
    paths = steps.nodes.reshape(n_rows, tree.max_depth + 1)

    # Each of these arrays is shaped (rows, lines of a row).
    features, probabilities = _features_and_probabilities(model.soft, matrix, paths)
    along_paths = steps.predictions.reshape(paths.shape)
    predictions = np.column_stack([along_paths, by_class[row_numbers, classes]])

    n_lines = tree.max_depth + 2
    rows = row_numbers.repeat(n_lines)
    cells, _ = cells_at(model.schema, table, matrix, rows, features.ravel())
    columns = {
        "step": np.tile(np.arange(n_lines, dtype=np.int64), n_rows),
        "node": np.column_stack([paths, paths[:, -1]]).ravel(),
        **cells,
        "condition": _condition_texts(model, paths).ravel(),
        "probability": probabilities.ravel(),
        "prediction": predictions.ravel(),
        "contribution": np.diff(predictions, axis=1, prepend=0.0).ravel(),
    }
    if words.adjustment(tree, 0):
        observed = tree.observed[paths, 0, classes[:, None]]
        columns["observed"] = np.column_stack([observed, np.full(n_rows, np.nan)]).ravel()
    return explanation(model, table, rows, classes, columns)


def _features_and_probabilities(gates: Gates, matrix: Matrix, paths: Ints) -> tuple[Ints, Floats]:
    """Return, for each step of each path, the feature that pushes most, and the step's chance.

    Each row has one more entry, which has no feature, and the chance of all the other paths.
    """
    n_rows, n_steps = paths.shape
    row_numbers = np.arange(n_rows, dtype=np.int64)
    features = np.full((n_rows, n_steps + 1), NO_FEATURE, np.int64)
    probabilities = np.ones(features.shape)
    for block, chances_by_node in gates.blocks(matrix):
        nodes = paths[block]
        reached = np.take_along_axis(chances_by_node.T, nodes, 1)
        probabilities[block, 1:-1] = reached[:, 1:] / reached[:, :-1]
        probabilities[block, -1] = 1 - reached[:, -1]
        # The last input and the last weight are the gate's bias, which is no feature's.
        inputs = gates.inputs.read(matrix, row_numbers[block])[:-1].T
        for step in range(1, n_steps):
            goes_left = nodes[:, step, None] % 2 == 1
            directions = np.where(goes_left, -1, 1)
            pushes = gates.weights[nodes[:, step - 1], :-1] * inputs * directions
            features[block, step] = gates.inputs.feature[pushes.argmax(axis=1)]
    return features, probabilities


def _condition_texts(model: Model, paths: Ints) -> np.ndarray:
    """Return the words for each step of each path, and then for the row's other paths."""
    texts = np.full(model.tree.node_count, "all rows", object)
    for node in np.unique(paths[:, 1:]).tolist():
        texts[node] = gate_condition(model, node)
    last_texts = np.full(len(paths), "other paths", object)
    return np.column_stack([texts[paths], last_texts])
