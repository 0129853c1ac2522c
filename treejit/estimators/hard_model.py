"""What single trees and forests of yes-or-no splits both offer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treejit.estimators.base import Estimator
from treejit.estimators.parameters import checked, one_of
from treejit.export import sql
from treejit.export.onnx import to_onnx
from treejit.export.python import to_python
from treejit.kernels.layout import Floats


class HardModel(Estimator):
    """A model whose prediction is the mean over its trees of one leaf each."""

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the impurity that the splits remove."""
        total = np.sum([tree.importances(self.n_features_in_) for tree in self._model.trees], 0)
        return total / total.sum() if total.any() else total

    def to_sql(
        self,
        output: str = "predict",
        dialect: str = "ansi",
        table: str | Sequence[str] | None = None,
    ) -> str:
        """A SQL expression that gives the same answers, gaps and unseen levels included.

        Parameters
        ----------
        output : {"predict", "proba", "node"}
            "proba" gives a named expression for each class, and "node" one for each tree, with
            commas between.
        dialect : {"ansi", "sqlite", "duckdb", "postgres"}
        table : str, or a (schema, table) pair, optional
            Gives a whole SELECT statement on this table.
        """
        checked("output", output, [one_of(*sql.OUTPUTS)])
        checked("dialect", dialect, [one_of(*sql.DIALECTS)])
        return sql.to_sql(self._model, output, dialect, table)

    def to_python(self) -> str:
        """The source of a module with `predict(row: dict)`, which needs no other package."""
        return to_python(self._model)

    def to_onnx(self) -> Any:
        """An ONNX model with one input for each column, shaped (rows, 1). Needs the `onnx` extra.

        Text levels are strings; all else is float64, with times in UTC microseconds since 1970.
        The outputs are "prediction" and, for classes, "probabilities".
        """
        return to_onnx(self._model)
