"""What greedy trees and their forests share: the parameters of growth."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import pandas as pd

from treejit.data.dataset import Dataset
from treejit.data.messages import count, plain, quote, suggestion
from treejit.data.partitions import Partitions
from treejit.data.schema import Schema
from treejit.data.survey import Survey, survey
from treejit.estimators.hard_model import HardModel
from treejit.training.settings import Settings


class Greedy(HardModel):
    """A model whose trees take the best split at each node."""

    _takes_anything: ClassVar = True

    @property
    def max_features_(self) -> int:
        """How many columns each node tries."""
        return Settings.of(self._parameters()).n_drawn(self.n_features_in_)

    def _settings(self, schema: Schema, data: Dataset) -> Settings:
        """The parameters of growth, checked against the data."""
        parameters = self._parameters()
        directions = _directions(parameters["monotonic_cst"], schema)
        settings = replace(Settings.of(parameters), directions=directions)
        if directions and (data.targets.ndim > 1 or data.n_classes > 2):
            raise ValueError("monotonic_cst needs one output, of numbers or of two classes.")
        if settings.criterion == "misclassification" and settings.is_wide(data):
            raise ValueError("criterion='misclassification' takes one output and no monotonic_cst.")
        if settings.criterion == "poisson" and (data.targets.min() < 0 or not data.targets.any()):
            raise ValueError(
                "criterion='poisson' needs y that is never negative, and not all zero."
            )
        return settings

    def _survey(
        self, X: Any, y: Any, sample_weight: Any, class_weight: Any, unsupported: Mapping[str, Any]
    ) -> tuple[Partitions, Survey, Settings]:
        """Read a Dask frame once, unless one of the `unsupported` options is set."""
        for name, is_set in unsupported.items():
            if is_set:
                raise ValueError(
                    f"{name}={quote(getattr(self, name))} cannot be used with a Dask X. Leave it "
                    "out, or fit in memory on X.compute() or a sample."
                )
        parts = Partitions(X, y, *[sample_weight] * (sample_weight is not None))
        regressor = getattr(self, "_regressor_name", "")
        found = survey(parts, self.categorical_features, regressor, class_weight)
        return parts, found, self._settings(found.reader.schema, found.extremes)


def _directions(given: Any, schema: Schema) -> tuple[int, ...]:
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
        if sign and feature.kind == "category":
            raise ValueError(
                f"monotonic_cst constrains {quote(feature.name)}, whose levels have no order. Make "
                "it an ordered category."
            )
    return tuple(map(int, signs)) if any(signs) else ()
