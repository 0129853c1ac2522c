"""The splits that competed at a node: the engine's best split on each feature alone."""

from dataclasses import replace

import numpy as np
import pandas as pd

from treejit._jit import Floats, Threads
from treejit.data import Schema
from treejit.methods.editing.node_rows import Competitor, NodeRows
from treejit.model import Model, words
from treejit.model.conditions import Condition, Steps, condition_into

_CURVE_POINTS = 150  # about the most thresholds on a curve of gains
_COLUMNS = "feature", "condition", "threshold", "gain", "score", "n_left", "n_right"


def competitors_at(node_rows: NodeRows, threads: Threads) -> list[Competitor]:
    """Return each feature's best split of a node's rows, best first."""
    n_cells = len(node_rows.rows) * len(node_rows.data.matrix.columns)
    with threads.pool(n_cells // 4) as pool:
        return node_rows.competitors(pool)


def one_per_column(schema: Schema, competitors: list[Competitor]) -> list[Competitor]:
    """Return, of some competitors in order, the first of each column."""
    by_column: dict[int, Competitor] = {}
    for competitor in competitors:
        by_column.setdefault(schema.column_of[competitor.position], competitor)
    return list(by_column.values())


def gain_curve(node_rows: NodeRows, competitor: Competitor) -> tuple[Floats, Floats]:
    """Return some thresholds of an ordered column, with its best one, and the gain at each."""
    values = node_rows.values(competitor.position)
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < 2:
        return np.empty(0), np.empty(0)
    midpoints = distinct[:-1] / 2 + distinct[1:] / 2
    stride = len(midpoints) // _CURVE_POINTS + 1
    best = competitor.stump.threshold[0]
    # The best threshold may part only the missing or infinite values from the rest.
    best_on_curve = [best] if distinct[0] <= best < distinct[-1] else []
    thresholds = np.union1d(midpoints[::stride], best_on_curve)
    gains = node_rows.curve(values, thresholds)
    if node_rows.criterion.is_cost_positive:  # then the curve holds shares of the node's impurity
        gains = gains * competitor.stump.impurity[0]
    return thresholds, gains


def left_condition(model: Model, steps: Steps, node: int, competitor: Competitor) -> Condition:
    """Return the condition by which a competitor would send a row from a node to the left."""
    feature = model.schema.features[competitor.position]
    stump_schema = Schema((feature,), has_labels=True)
    condition = condition_into(competitor.stump, stump_schema, 1)
    return steps.at(node, replace(condition, position=competitor.position))


def splits_table(model: Model, node: int, competitors: list[Competitor]) -> pd.DataFrame:
    """Return a table of each column's best competitor. A score is a gain less any penalty."""
    lines = []
    steps = Steps(model.tree, model.schema)
    for competitor in one_per_column(model.schema, competitors):
        feature = model.schema.features[competitor.position]
        stump = competitor.stump
        gain = competitor.gain
        condition = words.describe(left_condition(model, steps, node, competitor))
        score = competitor.in_users_units(competitor.score) if len(stump.levels) else gain
        threshold = np.nan if feature.scores else stump.threshold[0]
        lines.append((feature.name, condition, threshold, gain, score, *competitor.sizes))
    return pd.DataFrame(lines, columns=list(_COLUMNS))
