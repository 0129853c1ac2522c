"""Why a row got its prediction: each step's change of the prediction, charged to its column."""

from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats, Ints, ThreadPool
from treejit.data import Matrix, Schema, Table
from treejit.model import NO_FEATURE, Model, Tree, apply, words
from treejit.model.conditions import Steps
from treejit.model.prediction import mean_votes, paths_to


def _changes(values: Floats, nodes: Ints) -> Floats:
    """What each node adds to its parent's value, along paths that lie end to end."""
    return np.where(nodes > 0, np.diff(values, prepend=0.0), values)


def steps_of(tree: Tree, leaves: Ints, classes: Ints) -> tuple[Ints, Ints, Ints, Floats, Floats]:
    """Every step's row, node, feature, prediction (of the row's class) and change of it."""
    nodes, starts = paths_to(tree, leaves)
    rows = np.arange(len(leaves), dtype=np.int64).repeat(np.diff(starts))
    predictions = tree.value_of(nodes, classes[rows])
    features = np.where(nodes > 0, tree.feature[tree.parent[nodes]], NO_FEATURE)
    return rows, nodes, features, predictions, _changes(predictions, nodes)


def explain_tree(model: Model, table: Table, matrix: Matrix, pool: ThreadPool) -> pd.DataFrame:
    """One line for each row and step, starting at the root."""
    tree = model.tree
    schema = model.schema
    leaves = apply(tree, matrix, None, pool)
    classes = model.leaves.shown_at(leaves)
    rows, nodes, features, predictions, changes = steps_of(tree, leaves, classes)
    texts = np.full(tree.node_count, "all rows", object)
    steps = Steps(tree, schema)
    for node in np.unique(nodes[nodes > 0]).tolist():
        texts[node] = words.describe(steps.into(node))
    cells, coded = cells_at(schema, table, matrix, rows, features)
    for place in np.flatnonzero(_is_new_at_node(tree, tree.parent[nodes], coded)):
        cells["note"][place] = "unseen at this node"
    columns = {"step": tree.depth[nodes], "node": nodes, **cells, "condition": texts[nodes]}
    numbers = {"prediction": predictions, "contribution": changes}
    if words.adjustment(tree, slice(None)):
        numbers["observed"] = tree.observed[nodes, 0, classes[rows]]
    return explanation(model, table, rows, classes, columns | numbers)


def cells_at(
    schema: Schema, table: Table, matrix: Matrix, rows: Ints, features: Ints
) -> tuple[dict[str, Any], Floats]:
    """The name and value of some cells, with a note on any gap; and the values as coded."""
    names, values = np.full((2, len(rows)), None, object)
    notes = np.full(len(rows), "", object)
    coded = np.full(len(rows), np.nan)
    positions = schema.locate(table, "the model", [])
    for feature, places in pd.Series(features).groupby(features).indices.items():
        if feature != NO_FEATURE:
            column = table.column(positions[feature]).iloc[rows[places]]
            names[places] = pd.Series([schema.names[feature]], dtype=object).to_numpy()
            values[places] = column.astype(object).to_numpy()
            coded[places] = matrix.take(rows[places], [feature])[0]
            notes[places[np.isnan(coded[places])]] = "unseen"
            notes[places[column.isna().to_numpy()]] = "missing"
    columns = pd.Series(names, dtype=object), pd.Series(values, dtype=object), notes
    return dict(zip(("feature", "value", "note"), columns, strict=True)), coded


def explanation(
    model: Model, table: Table, rows: Ints, classes: Ints, columns: dict[str, Any]
) -> pd.DataFrame:
    """The table that `explain` returns: each line's row label and class, around `columns`."""
    labels = rows if table.index is None else table.index.to_flat_index()[rows]
    columns["note"] = columns.pop("note")
    columns |= model.leaves.shown_labels(classes[rows])
    return pd.DataFrame({"row": labels, **columns})


def with_exposure_lines(lines: pd.DataFrame, schema: Schema, table: Table) -> pd.DataFrame:
    """An explanation of rates, with one more line for each row that leads to its total."""
    units = schema.read_exposure(table)
    if schema.exposure is None or units is None or not len(lines):
        return lines
    # A forest has as many lines for every row. A tree starts each row at step 0.
    if "step" in lines:
        stops = np.append(np.flatnonzero(lines["step"] == 0)[1:], len(lines))
    else:
        stops = np.arange(1, len(units) + 1, dtype=np.int64) * (len(lines) // len(units))
    last = lines.iloc[stops - 1].copy()
    rates = last["prediction"].to_numpy()
    names = np.fromiter([schema.names[schema.exposure]] * len(units), object, len(units))
    last["feature"] = pd.Series(names, last.index, object)
    last["value"] = pd.Series(units, last.index, object)
    last["note"] = ""
    last["contribution"] = rates * units - rates
    last["prediction"] = rates * units
    if "step" in last:
        last["step"] += 1
        last["condition"] = "times the exposure"
    if "probability" in last:
        last["probability"] = 1.0
    if "observed" in last:
        last["observed"] *= units
    return pd.concat([lines, last]).sort_index(kind="stable").reset_index(drop=True)


def _is_new_at_node(tree: Tree, nodes: Ints, codes: Floats) -> Any:
    """Which known levels met a subset split that had none of them in training."""
    is_tested = np.isnan(tree.threshold[nodes]) & ~np.isnan(codes)
    owners = np.arange(tree.node_count, dtype=np.int64).repeat(np.diff(tree.level_starts))
    keys = (nodes << 16) + np.where(is_tested, codes, 0).astype(np.int64)
    return is_tested & ~np.isin(keys, (owners << 16) + (tree.levels >> 1))


def explain_forest(model: Model, table: Table, matrix: Matrix, pool: ThreadPool) -> pd.DataFrame:
    """For each row, a line for the base and one for each column: its steps' mean over the trees."""
    n_rows = matrix.n_rows
    used = np.array([NO_FEATURE, *model.used_features], np.int64)
    classes = model.leaves.shown_for(mean_votes(model.deciding, matrix, pool))
    sums, observed = np.zeros((2, n_rows, len(used)))
    is_adjusted = any(words.adjustment(tree, slice(None)) for tree in model.trees)
    for index, tree in enumerate(model.trees):
        leaves = apply(model, matrix, None, pool, index=index)
        rows, nodes, features, _, changes = steps_of(tree, leaves, classes)
        places = rows, np.searchsorted(used, features)
        np.add.at(sums, places, changes / len(model.trees))
        if is_adjusted:
            changes = _changes(tree.observed[nodes, 0, classes[rows]], nodes)
            np.add.at(observed, places, changes / len(model.trees))
    order = np.argsort(np.where(used < 0, -np.inf, -np.abs(sums)), axis=1, kind="stable")
    sums = np.take_along_axis(sums, order, 1)
    rows = np.arange(n_rows, dtype=np.int64).repeat(len(used))
    cells, _ = cells_at(model.schema, table, matrix, rows, used[order].ravel())
    numbers = {"prediction": sums.cumsum(axis=1).ravel(), "contribution": sums.ravel()}
    if is_adjusted:
        numbers["observed"] = np.take_along_axis(observed, order, 1).cumsum(axis=1).ravel()
    return explanation(model, table, rows, classes, cells | numbers)
