"""The parameters of growth, and their translation into the units that kernels work in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from treejit._jit import NONE, Ints
from treejit.data import Dataset, Schema
from treejit.data.table import MAX_ROWS
from treejit.engine.criteria import criterion_class
from treejit.engine.criteria.criterion import Criterion
from treejit.engine.criteria.multi_output import MultiOutput
from treejit.engine.sample import ScaledSample
from treejit.model.custom_criterion import WITHOUT_FUNCTIONS, CustomCriterion
from treejit.model.records import CUSTOM

_USUAL_PENALTY = 2.0  # of the categories that "auto" leaves to the search among subsets
_SIZE_LIMITS = (
    "max_depth",
    "max_leaf_nodes",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "min_impurity_decrease",
)


def _is_left_open(name: str, value: Any) -> bool:
    """Whether a parameter is "auto", so that growth starts from the default of `Settings`."""
    return name in ("category_penalty", "min_samples_split") and value == "auto"


def in_rows(limit: float, n_rows: int) -> int:
    """Return a limit as a number of a tree's rows. An int is such a number, and a float a share."""
    return min(limit, n_rows + 1) if isinstance(limit, int) else math.ceil(limit * n_rows)


class GrowthParams(NamedTuple):
    """The parameters of growth as kernels read them: in rows, and in the units of a `Sample`."""

    n_classes: int  # 0 for regression
    max_depth: int
    max_leaves: int  # NONE: no budget, so breadth-first
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    max_features: int  # the number of columns that a node draws
    is_random: bool  # each feature has one split, drawn at random
    category_penalty: float
    small_rows: int = 0  # nodes up to this size skip histograms
    shared_rows: int = 0  # histograms from this size are filled by Python, on threads
    fork_rows: int = 0  # children from this size are grown as tasks of their own
    draws_gap_sides: bool = False  # see `loop._draw_gap_side`
    has_whole_weights: bool = False  # so sums of weights are exact in any order
    #: Whether a child's histogram can be found from its parent's and its sibling's.
    subtracts_histograms: bool = True
    is_single_output: bool = True  # so `Sample.targets` holds the rows' targets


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
    category_penalty: float = _USUAL_PENALTY
    max_bins: int = 256
    monotonic: tuple[int, ...] = ()  # `monotonic_cst` by position, unless it is all 0
    excluded: frozenset[int] = frozenset()  # the positions of features that no split may use
    column_of: tuple[int, ...] = ()  # by feature, if some column has several
    #: For a part of a larger tree: the least weight of a leaf and the least gain of a split.
    part_limits: tuple[float, float] | None = None

    @classmethod
    def of(cls, parameters: Mapping[str, Any], schema: Schema) -> Self:
        """Return the settings that are among an estimator's parameters, for some features."""
        names = [field.name for field in fields(cls) if field.name in parameters]
        given = {name: parameters[name] for name in names}
        given = {name: value for name, value in given.items() if not _is_left_open(name, value)}
        column_of = tuple(schema.column_of) if schema.derived else ()
        return cls(**given, excluded=schema.unsearched, column_of=column_of)

    def with_size_limits(self, parameters: Mapping[str, Any]) -> Self:
        """Return the settings with the depth, the leaves and the rows of some other parameters."""
        limits = {
            name: parameters[name] for name in ("max_depth", "max_leaf_nodes", "min_samples_split")
        }
        if _is_left_open("min_samples_split", limits["min_samples_split"]):
            limits["min_samples_split"] = Settings.min_samples_split
        return replace(self, **limits)

    @property
    def is_random(self) -> bool:
        """Whether the tree depends on a seed."""
        return self.max_features is not None or self.splitter == "random"

    def criterion_for(self, data: Dataset) -> type[Criterion]:
        """Return the class of the criterion that takes these outputs and constraints."""
        if self.criterion == CUSTOM:
            raise ValueError(WITHOUT_FUNCTIONS)
        if isinstance(self.criterion, CustomCriterion) and self.monotonic:
            raise ValueError("monotonic_cst cannot be used with a criterion of your own.")
        chosen = criterion_class(self.criterion)
        has_several_outputs = data.targets.ndim > 1 and not chosen.joins_outputs
        needs_multi_output = has_several_outputs or self.monotonic
        if issubclass(chosen, MultiOutput) or not needs_multi_output:
            return chosen
        if chosen.multi_output is None:
            raise ValueError(f"criterion={self.criterion!r} takes one output and no monotonic_cst.")
        return chosen.multi_output

    def make_criterion(self, data: Dataset) -> Criterion:
        """Return the criterion, bound to these rows."""
        chosen: Any = self.criterion_for(data)
        if isinstance(self.criterion, CustomCriterion):
            return chosen(data, self.criterion)
        return chosen(data)

    def size_limits(self, ccp_alpha: float | str = 0.0) -> dict[str, Any]:
        """Return the parameters that limit the tree's size, leaving out any at its default."""
        limits = {}
        for name in _SIZE_LIMITS:
            default = getattr(Settings, name)
            if getattr(self, name) != default:
                limits[name] = getattr(self, name)
        if ccp_alpha != 0:
            limits["ccp_alpha"] = ccp_alpha
        return limits

    def in_words(self, ccp_alpha: float | str = 0.0) -> str:
        """Describe what limits the tree's size, as in "max_depth=3" or "fully grown"."""
        limits = [
            f"{name}={value!r}" if isinstance(value, str) else f"{name}={value:g}"
            for name, value in self.size_limits(ccp_alpha).items()
        ]
        return ", ".join(limits) or "fully grown"

    def counted(self, n_rows: int) -> Self:
        """Return the settings with fractions of the rows turned into numbers of rows."""
        split_rows = max(in_rows(self.min_samples_split, n_rows), 2)
        leaf_rows = max(in_rows(self.min_samples_leaf, n_rows), 1)
        given = self.min_samples_split, self.min_samples_leaf
        if given == (split_rows, leaf_rows) and all(isinstance(limit, int) for limit in given):
            return self  # which saves a copy for each tree of a forest
        return replace(self, min_samples_split=split_rows, min_samples_leaf=leaf_rows)

    def min_weight_and_gain(
        self, weight: float, exponent: int, is_rounded: bool
    ) -> tuple[float, float]:
        """Return what a leaf must weigh and a split must gain, in a tree of this total `weight`.

        Impurity is in units of 2 ** `exponent`. `is_rounded` says that sums of weights are inexact.
        """
        slack = 2.0**-40 if is_rounded else 0.0
        fraction = max(self.min_weight_fraction_leaf - slack, 0.0)
        if not self.min_impurity_decrease:
            return fraction * weight, 0.0
        with np.errstate(over="ignore"):
            gain = float(np.ldexp(self.min_impurity_decrease * weight, -exponent))
        return fraction * weight, gain

    def min_weight_and_gain_in(self, scaled: ScaledSample) -> tuple[float, float]:
        """Return what a leaf must weigh and a split must gain, in the units of a sample."""
        exponent = scaled.impurity_exponent
        if not self.part_limits:
            return self.min_weight_and_gain(scaled.weight, exponent, not scaled.is_whole)
        weight, gain = self.part_limits
        with np.errstate(over="ignore"):
            scaled_gain = float(np.ldexp(gain / scaled.weight_unit, -exponent))
        return weight / scaled.weight_unit, scaled_gain

    def params(
        self, criterion: Criterion, n_rows: int, minimums: tuple[float, float]
    ) -> GrowthParams:
        """Return the settings as kernels read them, without the sizes that choose among methods.

        `minimums` holds what a leaf must weigh and what a split must gain.
        """
        counted = self.counted(n_rows)
        data = criterion.data
        min_leaf_weight, min_gain = minimums
        return GrowthParams(
            n_classes=data.n_classes,
            max_depth=min(self.max_depth or MAX_ROWS, MAX_ROWS),
            max_leaves=min(self.max_leaf_nodes, n_rows) if self.max_leaf_nodes else NONE,
            min_split_rows=int(counted.min_samples_split),
            min_leaf_rows=int(counted.min_samples_leaf),
            min_leaf_weight=min_leaf_weight,
            min_gain=min_gain,
            max_features=self.n_drawn(len(data.matrix.columns)),
            is_random=self.splitter == "random",
            category_penalty=float(self.category_penalty),
            subtracts_histograms=criterion.adds_histograms(),
            is_single_output=criterion.is_single_output(),
        )

    def searched_features(self, n_features: int) -> tuple[Ints, Ints, Ints]:
        """Return the usable features, the same by column, and where each column starts."""
        is_usable = np.ones(n_features, np.bool_)
        is_usable[list(self.excluded)] = False
        features = np.flatnonzero(is_usable)
        if not self.column_of:
            return features, features.copy(), np.arange(len(features) + 1, dtype=np.int64)
        columns = np.array(self.column_of)[features]
        sizes = np.bincount(columns)
        by_column = features[np.argsort(columns, kind="stable")]
        return features, by_column, np.append(0, sizes[sizes > 0].cumsum(dtype=np.int64))

    def _n_usable(self, n_features: int) -> int:
        """Return how many columns have a feature that a split may use."""
        if not self.column_of:
            return n_features - len(self.excluded)
        return len({self.column_of[i] for i in range(n_features) if i not in self.excluded})

    def columns_per_draw(self, n_features: int) -> float:
        """Return the number of usable columns for each one that a node tries."""
        return max(self._n_usable(n_features), 1) / max(self.n_drawn(n_features), 1)

    def n_drawn(self, n_features: int) -> int:
        """Return how many columns each node tries, in a table that has `n_features`."""
        n_usable = self._n_usable(n_features)
        wanted = self.max_features
        if wanted is None or not n_usable:
            return n_usable
        if isinstance(wanted, str):
            wanted = int(math.sqrt(n_usable) if wanted == "sqrt" else math.log2(n_usable))
        elif isinstance(wanted, float):
            wanted = int(wanted * n_usable)
        return min(max(wanted, 1), n_usable)
