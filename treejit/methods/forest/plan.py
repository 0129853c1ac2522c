"""A forest's parameters, as the functions that grow a forest take them."""

from dataclasses import dataclass
from typing import Any

from treejit._jit import Threads
from treejit.engine import Settings


@dataclass(frozen=True, kw_only=True)
class ForestPlan:
    """An estimator's parameters for growing a forest, already checked."""

    settings: Settings
    n_trees: int  # in the whole forest, with any that an earlier fit grew
    bootstrap: bool
    max_samples: float | None  # an int is a number of rows, and a float a share
    balances_classes: bool  # within each tree's draw
    has_weightless_class: bool  # whether `class_weight` gives some class a weight of 0
    ccp_alpha: float
    oob_score: Any  # False, True, or the user's scoring function
    keeps_targets: bool
    seed: int
    threads: Threads
    verbose: int | None
