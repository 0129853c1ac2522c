"""How much work growing trees will be, which decides whether the grower is worth compiling."""

import math
from contextlib import AbstractContextManager

import numpy as np

from treejit._jit import CompileCost
from treejit.data import Dataset
from treejit.engine.settings import Settings
from treejit.engine.splitters.subset import MAX_ENUMERATED_LEVELS

_GROWTH = CompileCost("the growth of trees", compile_seconds=12.0, step_seconds=1.5e-5)


def growth_job(data: Dataset, settings: Settings, n_trees: int = 1) -> AbstractContextManager[None]:
    """Return the job within which some trees are grown. A step is one value at one depth."""
    n_rows = data.matrix.n_rows
    n_features = settings.n_drawn(len(data.matrix.columns))
    depth_limit = settings.max_depth or settings.max_leaf_nodes or n_rows
    # Regression gives a leaf for each row. Many classes do too, and may give a chain.
    full_depth = math.log2(n_rows + 1) + data.n_classes**2 / n_rows / 4
    depth = min(depth_limit, full_depth)
    effort_per_output = 1.0 + data.n_classes / 16 if data.n_classes else 2.5
    effort = data.outputs.shape[1] * effort_per_output
    n_steps = n_rows * (n_features + 1) * depth + _subset_steps(data, settings, depth)
    return _GROWTH.job(n_trees * n_steps * effort)


def _subset_steps(data: Dataset, settings: Settings, depth: float) -> float:
    """Return the steps of trying subsets of levels, where no ordering is sure to hold the best."""
    n_levels = data.matrix.columns["n_levels"]
    if settings.splitter == "random" or not n_levels.any():
        return 0.0
    moves_rows = settings.criterion == "absolute_error"  # which moves a level one row at a time
    has_leaf_limit = settings.min_samples_leaf != 1 or settings.min_weight_fraction_leaf > 0.0
    has_one_mean = data.n_classes <= 2 and data.targets.ndim == 1
    if has_one_mean and not moves_rows and not has_leaf_limit:
        return 0.0

    share_drawn = 1.0 / settings.columns_per_draw(len(n_levels))
    n_enumerated = np.minimum(n_levels[n_levels > 0], MAX_ENUMERATED_LEVELS)
    n_subsets = 2.0 ** (n_enumerated - 1)
    rows_per_level = data.matrix.n_rows / n_enumerated
    if moves_rows:
        steps_per_subset = rows_per_level * depth
    else:  # one step in each node that is large enough to hold all the levels
        steps_per_subset = np.minimum(rows_per_level, 2.0**depth)
    return share_drawn * float(n_subsets @ steps_per_subset)
