"""What greedy trees and their forests share: the parameters of growth."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pandas as pd

from treejit.data import Dataset, Schema, Target
from treejit.data.feature import refuse_exposure
from treejit.data.messages import count, plain, quote, suggestion
from treejit.engine import Settings
from treejit.estimators.base import Estimator
from treejit.methods.dask.partitions import Partitions
from treejit.methods.dask.summary import TableSummary, summarise
from treejit.model import Model


@dataclass(kw_only=True, eq=False, repr=False)
class Greedy(Estimator):
    """A model whose trees take the best split at each node.

    Parameters
    ----------
    max_depth : int or None
        The most splits on any path from the root. None is no limit.
    max_leaf_nodes : int or None
        The most leaves in a tree. Under this limit, the leaf with most to gain splits next.
    min_samples_split : int or float
        The fewest rows that a node needs to split. A float is a share of all the rows.
    min_impurity_decrease : float
        The least that a split must take off the whole tree's mean impurity.
    max_features : int, float, "sqrt", "log2" or None
        How many columns, drawn at random, each node tries. A float is a share, and None is all.
    monotonic_cst : list, or dict by column, of 1, 0 and -1
        Monotonic constraints: the prediction may only rise, or only fall, with a column. Of two
        classes, that is the probability of `pos_label` if it is given, and else of the second.
    category_penalty : float
        How much to discount splits on columns of many levels, which gain by chance. 0 is the
        textbook rule.
    max_bins : int from 2 to 256
        The size of the histograms. It affects the speed, never the splits.
    """

    criterion: Any
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: float | str | None = None
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    category_penalty: float = 2.0
    max_bins: int = 256
    n_jobs: int | None = None
    verbose: int | None = None
    random_state: Any = None

    _takes_anything: ClassVar = True

    @property
    def max_features_(self) -> int:
        """int: How many columns each node tries."""
        settings = Settings.of(self._parameters() | {"excluded": self._model.schema.excluded})
        return settings.n_drawn(self.n_features_in_)

    def _settings(
        self, parameters: dict[str, Any], schema: Schema, target: Target, data: Dataset
    ) -> Settings:
        """The parameters of growth, checked against the data."""
        monotonic = _monotonic_signs(parameters["monotonic_cst"], schema)
        if target.positive == 0:  # the engine constrains the second class
            monotonic = tuple(-sign for sign in monotonic)
        settings = Settings.of(parameters | {"monotonic": monotonic, "excluded": schema.excluded})
        is_many = data.n_classes > 2 or (data.targets.ndim > 1 and not self._is_custom)
        if monotonic and is_many:
            raise ValueError("monotonic_cst needs one output, of numbers or of two classes.")
        settings.criterion_for(data).check_targets(data.weighted_targets)
        return settings

    def _on_partitions(
        self, grow: Callable[[Partitions], Model], X: Any, y: Any, sample_weight: Any
    ) -> Model:
        """The model that `grow` makes of a Dask frame."""
        if self._is_custom:
            raise ValueError(
                f"criterion={self.criterion!r} cannot be used with a Dask X, as no criterion of "
                "your own can. Fit in memory on X.compute(), or on a sample."
            )
        model = grow(Partitions(X, y, sample_weight))
        targets = self._described(model.schema, model.targets, sample_weight is not None)
        return replace(model, targets=targets)

    def _summarise(self, parts: Partitions, **is_unsupported: Any) -> tuple[TableSummary, Settings]:
        """Read a Dask frame once, unless a parameter asks for what cannot be done on one."""
        for name in filter(is_unsupported.get, is_unsupported):
            raise ValueError(
                f"{name}={quote(getattr(self, name))} cannot be used with a Dask X. Leave it out, "
                "or fit in memory on X.compute() or a sample."
            )
        found = summarise(
            parts,
            self.categorical_features,
            self.exposure_column,
            self._regressor_name,
            self._class_weight,
        )
        schema = found.reader.schema
        (target,) = self._described(schema, (found.reader.target,), False)
        return found, self._settings(self._parameters(), schema, target, found.extremes)


def _monotonic_signs(given: Any, schema: Schema) -> tuple[int, ...]:
    if given is None:
        return ()
    if isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex):
        given = given.to_dict()
    if isinstance(given, Mapping):
        for name in given:
            if name not in schema.names:
                hint = suggestion(name, schema.names)
                raise ValueError(f"monotonic_cst names {quote(name)}{hint}, which X lacks.")
        given = [given.get(name, 0) for name in schema.names]
    signs = [plain(sign) for sign in given]
    if len(signs) != len(schema.names) or not all(sign in (-1, 0, 1) for sign in signs):
        width = count(len(schema.names), "column")
        raise ValueError(f"monotonic_cst needs -1, 0 or 1 for each of X's {width}: {quote(signs)}.")
    for sign, feature in zip(signs, schema.features, strict=True):
        if sign:
            refuse_exposure(feature)
        if sign and feature.kind == "category":
            raise ValueError(
                f"monotonic_cst constrains {quote(feature.name)}, whose levels have no order. Make "
                "it an ordered category."
            )
    return tuple(map(int, signs)) if any(signs) else ()
