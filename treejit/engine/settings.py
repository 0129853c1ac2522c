"""The parameters of growth, and their translation into the units that kernels work in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from treejit._jit import NONE
from treejit.data import Dataset
from treejit.engine.criteria import criterion_class
from treejit.engine.criteria.criterion import Criterion
from treejit.engine.criteria.multi_output import MultiOutput
from treejit.engine.sample import ScaledSample
from treejit.model.custom_criterion import WITHOUT_FUNCTIONS, CustomCriterion
from treejit.model.records import CUSTOM


class GrowthParams(NamedTuple):
    """What to grow, in rows and in the units of `Sample`."""

    n_classes: int  # 0 for regression
    max_depth: int
    max_leaves: int  # NONE: no budget, so breadth-first
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    max_features: int
    is_random: bool  # each feature has one split, drawn at random
    category_penalty: float
    small_rows: int = 0  # nodes up to this size skip histograms
    shared_rows: int = 0  # histograms from this size are filled by Python, on threads
    fork_rows: int = 0  # children from this size are grown as tasks of their own
    has_whole_weights: bool = False
    subtracts: bool = True  # a child's histogram can be found from its parent's and its sibling's


@dataclass(frozen=True)
class Settings:
    """The estimators' growth parameters, already checked, in the user's units."""

    criterion: str | CustomCriterion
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
    monotonic: tuple[int, ...] = ()  # `monotonic_cst` by position, unless it is all 0
    excluded: frozenset[int] = frozenset()  # the positions of features that no split may use
    #: For a part of a larger tree: the least weight of a leaf and the least gain of a split.
    part_limits: tuple[float, float] | None = None

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        """Those of an estimator's parameters that concern growth."""
        return cls(**{f.name: parameters[f.name] for f in fields(cls) if f.name in parameters})

    @property
    def is_random(self) -> bool:
        """Whether the tree depends on a seed."""
        return self.max_features is not None or self.splitter == "random"

    def criterion_for(self, data: Dataset) -> type[Criterion]:
        """The criterion, in the form that takes these outputs and constraints."""
        if self.criterion == CUSTOM:
            raise ValueError(WITHOUT_FUNCTIONS)
        if isinstance(self.criterion, CustomCriterion) and self.monotonic:
            raise ValueError("monotonic_cst cannot be used with a criterion of your own.")
        kind = criterion_class(self.criterion)
        if issubclass(kind, MultiOutput) or not (data.targets.ndim > 1 or self.monotonic):
            return kind
        if kind.multi_output is None:
            raise ValueError(f"criterion={self.criterion!r} takes one output and no monotonic_cst.")
        return kind.multi_output

    def make_criterion(self, data: Dataset) -> Criterion:
        """The criterion, bound to these rows."""
        kind: Any = self.criterion_for(data)
        return (
            kind(data, self.criterion)
            if isinstance(self.criterion, CustomCriterion)
            else kind(data)
        )

    def size_limits(self, ccp_alpha: float | str = 0.0) -> dict[str, Any]:
        """The parameters that limit the tree's size, unless they have their defaults."""
        given = vars(self) | {"ccp_alpha": ccp_alpha}
        defaults = vars(Settings("")) | {"ccp_alpha": 0}
        names = [name for name in given if name.startswith(("max_d", "max_l", "min_", "ccp_"))]
        return {name: given[name] for name in names if given[name] != defaults[name]}

    def in_words(self, ccp_alpha: float | str = 0.0) -> str:
        """What limits the tree's size."""
        limits = [
            f"{name}={x!r}" if isinstance(x, str) else f"{name}={x:g}"
            for name, x in self.size_limits(ccp_alpha).items()
        ]
        return ", ".join(limits) or "fully grown"

    def fit_info(self, ccp_alpha: float) -> dict[str, Any]:
        """What a model records of how it was grown."""
        kind = criterion_class(self.criterion)
        sizing = {"sizing": self.in_words(ccp_alpha)}
        if isinstance(self.criterion, CustomCriterion):
            return {
                "criterion": CUSTOM,
                "statistic": self.criterion.predicts,
                "spread": None,
            } | sizing
        leaves = {} if kind.for_classes else {"statistic": kind.statistic, "spread": kind.spread}
        return {"criterion": self.criterion, **leaves} | sizing

    def counted(self, n_rows: int) -> Self:
        """These settings with fractions of the rows turned into numbers of rows."""

        def rows(limit: float) -> int:
            return min(limit, n_rows + 1) if isinstance(limit, int) else math.ceil(limit * n_rows)

        to_split = max(rows(self.min_samples_split), 2)
        in_leaf = max(rows(self.min_samples_leaf), 1)
        return replace(self, min_samples_split=to_split, min_samples_leaf=in_leaf)

    def min_weight_and_gain(
        self, weight: float, exponent: int, is_rounded: bool
    ) -> tuple[float, float]:
        """What a leaf must weigh and a split must gain, in a tree of this total `weight`.

        Its impurity is in units of 2 ** `exponent`. The weight has slack if its sums are rounded.
        """
        fraction = max(self.min_weight_fraction_leaf - 2.0**-40 * is_rounded, 0.0)
        with np.errstate(over="ignore"):
            gain = float(np.ldexp(self.min_impurity_decrease * weight, -exponent))
        return fraction * weight, gain

    def min_weight_and_gain_in(self, scaled: ScaledSample) -> tuple[float, float]:
        """The same in the units of a sample, which may be a part of a larger tree."""
        if self.part_limits:
            weight, gain = (x / scaled.weight_unit for x in self.part_limits)
            with np.errstate(over="ignore"):
                return weight, float(np.ldexp(gain, -scaled.impurity_exponent))
        return self.min_weight_and_gain(
            scaled.weight, scaled.impurity_exponent, not scaled.is_whole
        )

    def params(self, criterion: Criterion, n_rows: int, least: tuple[float, float]) -> GrowthParams:
        """These settings as kernels read them, apart from the sizes that choose between methods."""
        counted = self.counted(n_rows)
        data = criterion.data
        return GrowthParams(
            n_classes=data.n_classes,
            max_depth=min(self.max_depth or n_rows, n_rows),
            max_leaves=min(self.max_leaf_nodes, n_rows) if self.max_leaf_nodes else NONE,
            min_split_rows=int(counted.min_samples_split),
            min_leaf_rows=int(counted.min_samples_leaf),
            min_leaf_weight=least[0],
            min_gain=least[1],
            max_features=self.n_drawn(len(data.matrix.columns)),
            is_random=self.splitter == "random",
            category_penalty=float(self.category_penalty),
            subtracts=criterion.adds_histograms(),
        )

    def n_drawn(self, n_features: int) -> int:
        """How many features each node tries."""
        wanted = self.max_features
        n_features = n_features - len(self.excluded)
        if wanted is None:
            return n_features
        if isinstance(wanted, str):
            wanted = int(math.sqrt(n_features) if wanted == "sqrt" else math.log2(n_features))
        elif isinstance(wanted, float):
            wanted = int(wanted * n_features)
        return min(max(wanted, 1), n_features)
