"""The Pipeline of `to_sklearn()`, for a model whose predictions are not its last step's own."""

from typing import Any, Self

from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from treejit.data import as_table
from treejit.data.exposure import as_totals
from treejit.data.targets import output_columns, read_outputs
from treejit.data.weights import read_weights
from treejit.model import Model
from treejit.model.fractions import quotient


class DecidingPipeline(Pipeline):
    """A Pipeline with what scikit-learn's trees lack: costs, an exposure, or survival.

    The last step finds the leaves, and keeps the model's own probabilities or rates. A slice or a
    clone of the Pipeline, and one that has been fitted again, behave as an ordinary Pipeline does.
    """

    #: The model whose leaves decide; None once this is an ordinary Pipeline.
    _deciding: Model | None = None

    @classmethod
    def of(cls, steps: list[tuple[str, Any]], model: Model) -> Self:
        """Return the Pipeline of these steps, which were converted from this model."""
        pipeline = cls(steps)
        pipeline._deciding = model.deciding
        return pipeline

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit the last step afresh, without costs or an exposure."""
        self._deciding = None
        return super().fit(X, y, **params)

    def predict(self, X: Any, **params: Any) -> NDArray[Any]:
        """Return each row's least costly class, its rate times its exposure, or its risk."""
        if self._deciding is None:
            return super().predict(X, **params)
        return self._deciding.leaves.decode(self._codes(self._deciding, X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """Return minus the mean cost of the decisions, the R² of the totals, or concordance."""
        model = self._deciding
        if model is None:
            return super().score(X, y, sample_weight, **params)
        table = as_table(X)
        truth = read_outputs(model.targets, output_columns(model.targets, y), table)
        weights = read_weights(sample_weight, table)
        return model.leaves.score_codes(self._codes(model, X), truth, weights)

    def _codes(self, model: Model, X: Any) -> NDArray[Any]:
        """Return each row's class codes or totals, from the leaves that the last step finds."""
        table = as_table(X)
        numeric_columns = self[0].transform(table)
        leaves_by_tree = self[-1].apply(numeric_columns).reshape(table.n_rows, -1).T
        averaged = model.fraction or model
        total: Any = 0.0
        for tree, row_leaves in zip(averaged.trees, leaves_by_tree, strict=True):
            total = total + averaged.leaves.votes(tree, row_leaves)
        means = total / len(model.trees)
        codes = model.leaves.codes(means if model.fraction is None else quotient(means))
        return as_totals(codes, model.schema.read_exposure(table))
