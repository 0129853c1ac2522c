"""The splits that competed at a node: the engine's best split on each column alone."""

from dataclasses import replace

import numpy as np
import pandas as pd

from treejit._jit import Floats, Threads
from treejit.data import Schema
from treejit.methods.editing.node_rows import Competitor, NodeRows
from treejit.model import Model, words
from treejit.model.conditions import Condition, Steps, condition_into

_CURVE_POINTS = 150


def competitors_at(here: NodeRows, threads: Threads) -> list[Competitor]:
    """Each column's best split of some rows, best first."""
    n_cells = len(here.rows) * len(here.data.matrix.columns) // 4
    with threads.pool(n_cells) as pool:
        return here.competitors(pool)


def gain_curve(here: NodeRows, competitor: Competitor) -> tuple[Floats, Floats]:
    """Some thresholds of an ordered column, its best among them, and the gain at each."""
    values = here.values(competitor.position)
    distinct = np.unique(values[np.isfinite(values)])
    middles = distinct[:-1] / 2 + distinct[1:] / 2
    best = competitor.stump.threshold[:1]
    best = best[(distinct[:1] <= best) & (best < distinct[-1:])] if len(middles) else middles
    chosen = np.union1d(middles[:: len(middles) // _CURVE_POINTS + 1], best)
    gains = here.curve(values, chosen) if len(chosen) else chosen
    return chosen, gains * (
        competitor.stump.impurity[0] if here.criterion.is_cost_positive else 1.0
    )


def left_condition(model: Model, steps: Steps, node: int, competitor: Competitor) -> Condition:
    """What would send a row from a node to its left child."""
    alone = Schema((model.schema.features[competitor.position],), True)
    left = condition_into(competitor.stump, alone, 1)
    return steps.at(node, replace(left, position=competitor.position))


def splits_table(model: Model, node: int, competitors: list[Competitor]) -> pd.DataFrame:
    """The competitors at a node, in words. A score is the gain less any category penalty."""
    lines = []
    steps = Steps(model.tree, model.schema)
    for competitor in competitors:
        name = model.schema.names[competitor.position]
        stump = competitor.stump
        gain = competitor.gain
        condition = words.describe(left_condition(model, steps, node, competitor))
        score = competitor.in_users_units(competitor.score) if len(stump.levels) else gain
        lines.append((name, condition, stump.threshold[0], gain, score, *stump.n_rows[1:]))
    names = ["feature", "condition", "threshold", "gain", "score", "n_left", "n_right"]
    return pd.DataFrame(lines, columns=names)
