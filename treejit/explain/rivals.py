"""The splits that competed at a node: the engine's best split on each column alone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from treejit.data.dataset import Dataset
from treejit.data.schema import Schema
from treejit.kernels.layout import Ints
from treejit.kernels.threads import Team
from treejit.model import words
from treejit.model.conditions import condition_into
from treejit.model.fitted import Model
from treejit.model.prediction import look_up
from treejit.model.tree import Tree
from treejit.training.growth import Grower
from treejit.training.progress import Progress
from treejit.training.settings import Settings


class Rival(NamedTuple):
    """One column's best split, as a tree of two leaves on that column alone."""

    position: int
    stump: Tree
    merit: float


def rows_at(tree: Tree, data: Dataset, node: int, team: Team) -> Ints:
    """The rows that reach a node and have weight."""
    is_below = np.zeros(tree.node_count, np.bool_)
    is_below[tree.below(node)] = True
    rows = np.flatnonzero(look_up(tree, data.matrix, is_below, team) & (data.relative_weights > 0))
    if not len(rows):
        raise ValueError(f"No row of X reaches node {node}.")
    if data.n_classes and data.targets[rows].min() < 0:
        raise ValueError("y holds classes that were not seen at fit. Drop those rows.")
    return rows


def rivals_of(data: Dataset, rows: Ints, settings: Settings, team: Team) -> list[Rival]:
    """Each column's best split of some rows that the leaf limits allow, best first."""
    weights = data.relative_weights
    limits = Settings(
        settings.criterion,
        max_depth=1,
        min_samples_leaf=settings.counted(int(np.count_nonzero(weights))).min_samples_leaf,
        min_weight_fraction_leaf=settings.min_weight_fraction_leaf
        * weights.sum()
        / weights[rows].sum(),
        category_penalty=settings.category_penalty,
    )
    sample, rivals = data.sample_of(rows), []
    for position in range(len(data.matrix.columns)):
        alone = replace(data, matrix=data.matrix.select([position]))
        stump, merit = Grower(alone, limits, team, Progress(0)).grow_with_merit(*sample, 0, team)
        if stump.n_leaves == 2:
            rivals.append(Rival(position, stump, merit))
    return sorted(rivals, key=lambda rival: -rival.merit)


def splits_table(model: Model, rivals: list[Rival]) -> pd.DataFrame:
    """The rivals in words. A score is the gain less any category charge."""
    lines = []
    for position, stump, merit in rivals:
        feature, gain = model.schema.features[position], stump.gains[0]
        condition = words.describe(condition_into(stump, Schema((feature,), True), 1))
        with np.errstate(over="ignore"):
            merits = np.ldexp(
                [gain, merit if feature.kind == "category" else gain], stump.impurity_exponent
            )
        lines.append((feature.name, condition, stump.threshold[0], *merits, *stump.n_rows[1:]))
    names = ["feature", "condition", "threshold", "gain", "score", "n_left", "n_right"]
    return pd.DataFrame(lines, columns=names)
