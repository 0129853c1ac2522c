"""Why a row got its prediction: each step's change of the prediction, charged to its column."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Flags, Floats, Ints, ThreadPool
from treejit.data import Matrix, Schema, Table
from treejit.explain.unseen import are_unseen
from treejit.model import NO_FEATURE, Model, Tree, apply, words
from treejit.model.conditions import Steps
from treejit.model.fractions import contributions_to_quotient, quotient
from treejit.model.prediction import mean_votes, paths_to

_CODE_BITS = 16  # enough for the code of any level


class PathSteps(NamedTuple):
    """The paths of some rows from the root to their leaves, end to end: an entry for each step."""

    rows: Ints
    nodes: Ints  # where the step arrives; a row's first step arrives at the root
    features: Ints  # what the node's parent splits on; NO_FEATURE at the root
    predictions: Floats  # the node's value, for the class that is shown for the row
    changes: Floats  # what the step adds to the prediction


def steps_of(tree: Tree, leaves: Ints, classes: Ints) -> PathSteps:
    """Return the steps of some rows, given each row's leaf and the class to show for it."""
    nodes, starts = paths_to(tree, leaves)
    rows = np.arange(len(leaves), dtype=np.int64).repeat(np.diff(starts))
    predictions = tree.value_of(nodes, classes[rows])
    features = np.where(nodes > 0, tree.feature[tree.parent[nodes]], NO_FEATURE)
    return PathSteps(rows, nodes, features, predictions, _changes(predictions, nodes))


def _changes(values: Floats, nodes: Ints) -> Floats:
    """Return what each node adds to its parent's value, along paths that lie end to end."""
    return np.where(nodes > 0, np.diff(values, prepend=0.0), values)


def columns_at(schema: Schema, features: NDArray[Any]) -> Ints:
    """Return the position of each feature's column, and NO_FEATURE where there is no feature."""
    columns = np.array(schema.column_of, np.int64).take(features, mode="clip")
    return np.where(features == NO_FEATURE, NO_FEATURE, columns)


def explain_tree(model: Model, table: Table, matrix: Matrix, pool: ThreadPool) -> pd.DataFrame:
    """Return a tree's explanation: a line for each row and step, starting at the root."""
    tree = model.tree
    leaves = apply(tree, matrix, None, pool)
    classes = model.leaves.shown_at(leaves)
    rows, nodes, features, predictions, changes = steps_of(tree, leaves, classes)
    cells, coded = cells_at(model.schema, table, matrix, rows, features)
    is_new_at_node = _is_new_at_node(tree, tree.parent[nodes], coded)
    cells["note"][is_new_at_node & (cells["note"] == "")] = "unseen at this node"
    columns = {
        "step": tree.depth[nodes],
        "node": nodes,
        **cells,
        "condition": _condition_texts(tree, model.schema, nodes),
        "prediction": predictions,
        "contribution": changes,
    }
    if _is_adjusted(tree):
        columns["observed"] = tree.observed[nodes, 0, classes[rows]]
    return explanation(model, table, rows, classes, columns)


def _is_adjusted(tree: Tree) -> bool:
    """Return whether the value of any node is not the one that its rows show."""
    return bool(words.adjustment(tree, slice(None)))


def _condition_texts(tree: Tree, schema: Schema, nodes: Ints) -> np.ndarray:
    """Return in words what sends a row to each of some nodes from the node's parent."""
    texts = np.full(tree.node_count, "all rows", object)
    steps = Steps(tree, schema)
    for node in np.unique(nodes[nodes > 0]).tolist():
        texts[node] = words.describe(steps.into(node))
    return texts[nodes]


def _is_new_at_node(tree: Tree, nodes: Ints, codes: Floats) -> Flags:
    """Return whether each code is of a level that its node's split never saw in training."""
    meets_subset = np.isnan(tree.threshold[nodes]) & ~np.isnan(codes)
    level_codes = np.where(meets_subset, codes, 0).astype(np.int64)
    # Each pair of a node and a level becomes one integer, so that one search finds them all.
    pairs = (nodes << _CODE_BITS) + level_codes
    seen_nodes = np.arange(tree.node_count, dtype=np.int64).repeat(np.diff(tree.level_starts))
    seen_pairs = (seen_nodes << _CODE_BITS) + (tree.levels >> 1)
    return meets_subset & ~np.isin(pairs, seen_pairs)


def explain_forest(model: Model, table: Table, matrix: Matrix, pool: ThreadPool) -> pd.DataFrame:
    """Return a forest's explanation: for each row, a line for the base and one for each column."""
    used_columns = model.used_columns
    positions = np.array([NO_FEATURE, *used_columns], np.int64)  # the first is the base
    classes = model.leaves.shown_for(mean_votes(model.deciding, matrix, pool))
    contributions, observed = _mean_changes(model, matrix, pool, positions, classes)

    # In each row the base comes first, and then the largest contributions.
    sort_keys = np.where(positions == NO_FEATURE, -np.inf, -np.abs(contributions))
    order = np.argsort(sort_keys, axis=1, kind="stable")
    contributions = np.take_along_axis(contributions, order, 1)

    rows = np.arange(matrix.n_rows, dtype=np.int64).repeat(len(positions))
    columns, _ = cells_at(model.schema, table, matrix, rows, positions[order].ravel())
    columns["prediction"] = contributions.cumsum(axis=1).ravel()
    columns["contribution"] = contributions.ravel()
    if observed is not None:
        columns["observed"] = np.take_along_axis(observed, order, 1).cumsum(axis=1).ravel()
    return explanation(model, table, rows, classes, columns)


def _mean_changes(
    model: Model, matrix: Matrix, pool: ThreadPool, positions: Ints, classes: Ints
) -> tuple[Floats, Floats | None]:
    """Return what the steps on each column add to each row's prediction, in the mean tree.

    The second array is the same for the observed values, or None if no value was adjusted.
    """
    if model.fraction is not None:
        outputs = model.fraction.each_output
        parts = np.dstack([_mean_changes(x, matrix, pool, positions, classes)[0] for x in outputs])
        base = parts[:, :1]
        changes = np.hstack([quotient(base), contributions_to_quotient(base, parts[:, 1:])])
        return changes[..., 0], None
    n_trees = len(model.trees)
    contributions = np.zeros((matrix.n_rows, len(positions)))
    observed = None
    if any(map(_is_adjusted, model.trees)):
        observed = np.zeros(contributions.shape)
    for index, tree in enumerate(model.trees):
        leaves = apply(model, matrix, None, pool, index=index)
        steps = steps_of(tree, leaves, classes)
        places = steps.rows, np.searchsorted(positions, columns_at(model.schema, steps.features))
        np.add.at(contributions, places, steps.changes / n_trees)
        if observed is not None:
            values = tree.observed[steps.nodes, 0, classes[steps.rows]]
            np.add.at(observed, places, _changes(values, steps.nodes) / n_trees)
    return contributions, observed


def cells_at(
    schema: Schema, table: Table, matrix: Matrix, rows: Ints, features: Ints
) -> tuple[dict[str, Any], Floats]:
    """Return the columns "feature", "value" and "note" for some cells, and their coded values.

    Cell i is at `rows[i]` and `features[i]`. Its name and its value are those of the feature's
    column, and its note says if the value is missing or unseen.
    """
    names = np.full(len(rows), None, object)
    values = np.full(len(rows), None, object)
    notes = np.full(len(rows), "", object)
    coded = np.full(len(rows), np.nan)
    positions = schema.locate(table, "the model", [])
    places_by_feature = pd.Series(features).groupby(features).indices
    for feature, places in places_by_feature.items():
        if feature == NO_FEATURE:
            continue
        column = table.column(positions[feature]).iloc[rows[places]]
        names[places] = _repeated(schema.names[feature], 1)
        values[places] = column.astype(object).to_numpy()
        main = schema.column_of[feature]
        main_values, coded[places] = matrix.take(rows[places], [main, feature])
        notes[places[np.isnan(main_values)]] = "missing"
        notes[places[are_unseen(schema.features[main], column, main_values)]] = "unseen"
    columns = {
        "feature": pd.Series(names, dtype=object),
        "value": pd.Series(values, dtype=object),
        "note": notes,
    }
    return columns, coded


def _repeated(name: Any, n_times: int) -> np.ndarray:
    """Return an array that repeats a column's name, and keeps whole a name that is a tuple."""
    return np.fromiter([name] * n_times, object, n_times)


def explanation(
    model: Model, table: Table, rows: Ints, classes: Ints, columns: dict[str, Any]
) -> pd.DataFrame:
    """Return the table of `explain`: each line's row label, `columns`, and any class shown."""
    labels = rows if table.index is None else table.index.to_flat_index()[rows]
    columns["note"] = columns.pop("note")  # which moves the note after the other columns
    columns |= model.leaves.shown_labels(classes[rows])
    return pd.DataFrame({"row": labels, **columns})


def with_exposure_lines(lines: pd.DataFrame, schema: Schema, table: Table) -> pd.DataFrame:
    """Return an explanation of rates with a line added to each row: rate times exposure."""
    exposures = schema.read_exposure(table)
    if schema.exposure is None or exposures is None or not len(lines):
        return lines
    n_rows = len(exposures)
    # Each added line starts as a copy of its row's last line.
    added = lines.iloc[_row_stops(lines, n_rows) - 1].copy()
    rates = added["prediction"].to_numpy()
    names = _repeated(schema.names[schema.exposure], n_rows)
    added["feature"] = pd.Series(names, added.index, object)
    added["value"] = pd.Series(exposures, added.index, object)
    added["note"] = ""
    added["contribution"] = rates * exposures - rates
    added["prediction"] = rates * exposures
    if "step" in added:
        added["step"] += 1
        added["condition"] = "times the exposure"
    if "probability" in added:
        added["probability"] = 1.0
    if "observed" in added:
        added["observed"] *= exposures
    # A copy has the index of its original, so a stable sort puts it just after the original.
    return pd.concat([lines, added]).sort_index(kind="stable").reset_index(drop=True)


def _row_stops(lines: pd.DataFrame, n_rows: int) -> Ints:
    """Return the position just past each row's lines in an explanation."""
    if "step" in lines:  # a tree starts each row at step 0
        starts = np.flatnonzero(lines["step"] == 0)
        return np.append(starts[1:], len(lines))
    lines_per_row = len(lines) // n_rows  # a forest has as many lines for every row
    return np.arange(1, n_rows + 1, dtype=np.int64) * lines_per_row
