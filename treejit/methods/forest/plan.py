"""A forest's parameters, as the functions that grow a forest take them."""

from dataclasses import dataclass, replace
from typing import Any, Self

from treejit._jit import Threads
from treejit.data import Target
from treejit.engine import Settings
from treejit.methods.forest.sizing import N_PILOTS
from treejit.methods.origin import origin_of
from treejit.model.records import Origin


@dataclass(frozen=True, kw_only=True)
class ForestPlan:
    """An estimator's parameters for growing a forest, already checked."""

    settings: Settings
    chooses_size: bool  # whether pilot trees are still to choose `settings.min_samples_split`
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

    def with_size(self, min_samples_split: float) -> Self:
        """Return the plan once the size of its trees is known."""
        settings = replace(self.settings, min_samples_split=min_samples_split)
        return replace(self, settings=settings, chooses_size=False)

    def for_pilots(self) -> Self:
        """Return the plan of the trees that choose the size, which must leave some rows out."""
        return replace(self, n_trees=N_PILOTS, bootstrap=True)

    @property
    def n_with_pilots(self) -> int:
        """How many trees are grown in all, if pilots choose the size."""
        return max(self.n_trees, N_PILOTS) if self.bootstrap else self.n_trees + N_PILOTS

    def origin(self, target: Target) -> Origin:
        """Return the origin of the plan's trees."""
        origin = origin_of(self.settings, target, self.ccp_alpha)
        return replace(origin, min_samples_split=self.settings.min_samples_split)
