"""The parameters of growth, and their translation into the units that kernels work in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from treejit.data.dataset import Dataset
from treejit.kernels import layout
from treejit.kernels.layout import Floats, Indices, Sample

CRITERIA = {
    "gini": layout.GINI,
    "entropy": layout.ENTROPY,
    "log_loss": layout.ENTROPY,
    "misclassification": layout.MISCLASSIFICATION,
    "squared_error": layout.SQUARED_ERROR,
    "friedman_mse": layout.SQUARED_ERROR,
    "poisson": layout.POISSON,
    "absolute_error": layout.ABSOLUTE_ERROR,
}

#: Targets are scaled to about 2**400, so that neither their squares overflow nor those of tiny
#: differences underflow. Scaling by a power of two loses nothing.
_TARGET_EXPONENT = 400


@dataclass(frozen=True)
class Settings:
    """The estimators' growth parameters, already checked."""

    criterion: str
    splitter: str = "best"
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: float | str | None = None
    category_penalty: float = 2.0
    max_bins: int = 256
    directions: tuple[int, ...] = ()  # `monotonic_cst` by position, unless it is all 0
    #: For a part of a larger tree: the least weight of a leaf and the least gain of a split.
    least: tuple[float, float] | None = None

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        """Those of an estimator's parameters that concern growth."""
        return cls(**{f.name: parameters[f.name] for f in fields(cls) if f.name in parameters})

    @property
    def is_random(self) -> bool:
        """Whether the tree depends on a seed."""
        return self.max_features is not None or self.splitter == "random"

    @property
    def power(self) -> int:
        """Impurity grows as this power of the targets' scale."""
        return 1 if self.criterion in ("poisson", "absolute_error") else 2

    def is_wide(self, data: Dataset) -> bool:
        """Whether growth needs the search of `kernels/variants/wide.py`."""
        return self.power == 1 or data.targets.ndim > 1 or bool(self.directions)

    def in_words(self, ccp_alpha: float = 0.0) -> str:
        """What limits the tree's size."""
        given, defaults = (
            vars(self) | {"ccp_alpha": ccp_alpha},
            vars(Settings("")) | {"ccp_alpha": 0},
        )
        names = [name for name in given if name.startswith(("max_d", "max_l", "min_", "ccp_"))]
        limits = [f"{name}={given[name]:g}" for name in names if given[name] != defaults[name]]
        return ", ".join(limits) or "fully grown"

    def notes(self, ccp_alpha: float) -> dict[str, Any]:
        """What a model records of how it was grown."""
        return {"criterion": self.criterion, "sizing": self.in_words(ccp_alpha)}

    def counted(self, n_rows: int) -> Self:
        """These settings with fractions of the rows turned into numbers of rows."""

        def rows(limit: float) -> int:
            return min(limit, n_rows + 1) if isinstance(limit, int) else math.ceil(limit * n_rows)

        return replace(
            self,
            min_samples_split=max(rows(self.min_samples_split), 2),
            min_samples_leaf=max(rows(self.min_samples_leaf), 1),
        )

    def least_of(self, weight: float, exponent: int, is_rounded: bool) -> tuple[float, float]:
        """The least leaf weight and gain in a whole tree, whose impurity is scaled by `exponent`.

        The weight has some slack if sums of weights are rounded.
        """
        fraction = max(self.min_weight_fraction_leaf - 2.0**-40 * is_rounded, 0.0)
        with np.errstate(over="ignore"):
            return fraction * weight, float(
                np.ldexp(self.min_impurity_decrease * weight, -exponent)
            )

    def rules(
        self, n_rows: int, n_features: int, n_classes: int, least: tuple[float, float]
    ) -> layout.Rules:
        """These settings as kernels read them, apart from the sizes that choose between methods."""
        counted = self.counted(n_rows)
        return layout.Rules(
            criterion=CRITERIA[self.criterion],
            n_classes=n_classes,
            max_depth=min(self.max_depth or n_rows, n_rows),
            max_leaves=min(self.max_leaf_nodes, n_rows) if self.max_leaf_nodes else layout.NONE,
            min_split_rows=int(counted.min_samples_split),
            min_leaf_rows=int(counted.min_samples_leaf),
            min_leaf_weight=least[0],
            min_gain=least[1],
            max_features=self.n_drawn(n_features),
            is_random=self.splitter == "random",
            category_penalty=float(self.category_penalty),
        )

    def n_drawn(self, n_features: int) -> int:
        """How many features each node tries."""
        wanted = self.max_features
        if wanted is None:
            return n_features
        if isinstance(wanted, str):
            wanted = int(math.sqrt(n_features) if wanted == "sqrt" else math.log2(n_features))
        elif isinstance(wanted, float):
            wanted = int(wanted * n_features)
        return min(max(wanted, 1), n_features)


def scale_targets(targets: Floats, n_classes: int, size: int = _TARGET_EXPONENT) -> int:
    """Bring regression targets to about 2 ** `size`, in place; return the exponent taken out."""
    if n_classes:
        return 0
    exponent = math.frexp(max(targets.max(), -targets.min()))[1] - size
    for half in (exponent // 2, exponent - exponent // 2):  # the whole might overflow
        targets *= 2.0**-half
    return exponent


@dataclass(frozen=True, eq=False)
class ScaledSample:
    """One tree's rows in the kernels' units, and the way back to the user's."""

    sample: Sample
    target_exponent: int  # a target is the sample's times 2 to this power
    impurity_exponent: int
    weight_unit: float  # a weight is the sample's times this
    weight: float  # the sample's total

    @classmethod
    def of(
        cls, rows: Indices, weights: Floats | None, targets: Floats, exponent: int, power: int
    ) -> Self:
        """Take `rows`, which are in order and have these positive `weights` and scaled targets."""
        unit, scaled = 1.0, np.empty(0)
        if weights is not None:
            unit = float(weights.max())
            if weights.min() < unit:
                size = math.frexp(unit)[1] - 1
                unit = 1.0 if abs(size) <= 20 else 2.0**size
                scaled = np.maximum(weights / unit, 2.0**-200)  # so that products cannot vanish
        total = float(scaled.sum()) if len(scaled) else float(len(rows))
        return cls(Sample(rows.copy(), targets, scaled), exponent, power * exponent, unit, total)

    def least(self, settings: Settings) -> tuple[float, float]:
        """The least weight of a leaf and the least gain of a split."""
        if settings.least:
            weight, gain = (x / self.weight_unit for x in settings.least)
            with np.errstate(over="ignore"):
                return weight, float(np.ldexp(gain, -self.impurity_exponent))
        is_rounded = settings.min_weight_fraction_leaf > 0.0 and (self.sample.weights % 1.0).any()
        return settings.least_of(self.weight, self.impurity_exponent, bool(is_rounded))
