"""What greedy trees and their forests share: the parameters of growth."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from treejit.data import Dataset, Schema, Target
from treejit.data.messages import quote
from treejit.data.monotonic import read_monotonic
from treejit.engine import Settings
from treejit.estimators.axis_aligned import AxisAlignedEstimator
from treejit.methods.dask.partitions import Partitions
from treejit.methods.dask.summary import TableSummary, summarise
from treejit.model import Model
from treejit.model.custom_criterion import CustomCriterion
from treejit.model.records import CUSTOM
from treejit.model.row_reader import RowReader


@dataclass(kw_only=True, eq=False, repr=False)
class GreedyEstimator(AxisAlignedEstimator):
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
    category_penalty : "auto" or float
        How to treat categories, which gain by chance if they have many levels. "auto" judges a
        column of many levels out of sample, so that a useful id is used and a useless one is not.
        A number discounts the gain of each level of every category instead. 0 is CART's rule.
    max_bins : int from 2 to 256
        The size of the histograms. It affects the speed, never the splits.
    """

    criterion: Any
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: float | str = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: float | str | None = None
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    category_penalty: float | str = "auto"
    max_bins: int = 256
    n_jobs: int | None = None
    verbose: int | None = None
    random_state: Any = None
    calendar: Any = True

    _takes_sparse_and_outputs: ClassVar = True

    @property
    def max_features_(self) -> int:
        """int: How many columns each node tries."""
        settings = Settings.of(self._parameters(), self._model.schema)
        return settings.n_drawn(len(self._model.schema.features))

    @property
    def _row_reader(self) -> RowReader:
        return super()._row_reader._replace(
            criterion_name=self.criterion if isinstance(self.criterion, str) else "",
            tests_parts=not isinstance(self.calendar, list | tuple | set),
            monotonic_cst=self.monotonic_cst,
        )

    @property
    def _custom_criterion(self) -> CustomCriterion | None:
        return self.criterion if isinstance(self.criterion, CustomCriterion) else None

    @property
    def _has_custom_criterion(self) -> bool:
        """Whether the criterion is the user's own, or was before the model was saved."""
        return self._custom_criterion is not None or self.criterion == CUSTOM

    def _settings(
        self, parameters: dict[str, Any], schema: Schema, target: Target, data: Dataset
    ) -> Settings:
        signs = read_monotonic(parameters.get("monotonic_cst"), schema)
        if target.positive == 0:  # the engine constrains the second class
            signs = tuple(-sign for sign in signs)
        settings = Settings.of(parameters | {"monotonic": signs}, schema)
        has_several_outputs = data.targets.ndim > 1 and not self._has_custom_criterion
        if signs and (data.n_classes > 2 or has_several_outputs):
            raise ValueError("monotonic_cst needs one output, of numbers or of two classes.")
        settings.criterion_for(data).check_targets(data.weighted_targets)
        return settings

    def _fit_on_dask(self, X: Any, y: Any, sample_weight: Any) -> Model:
        """Read a Dask frame once for its summary, and then grow a model from its partitions."""
        if self._has_custom_criterion:
            raise ValueError(
                f"criterion={self.criterion!r} cannot be used with a Dask X, as no criterion of "
                "your own can. Fit in memory on X.compute(), or on a sample."
            )
        parts = Partitions(X, y, sample_weight)
        parameters = self._parameters()
        for name, is_unsupported in self._unsupported_on_dask(parameters).items():
            if is_unsupported:
                raise ValueError(
                    f"{name}={quote(getattr(self, name))} cannot be used with a Dask X. Leave it "
                    "out, or fit in memory on X.compute() or a sample."
                )
        summary = summarise(parts, self._row_reader)
        schema = summary.reader.schema
        targets = self._row_reader.describe(
            schema, (summary.reader.target,), sample_weight is not None
        )
        settings = self._settings(parameters, schema, targets[0], summary.extremes)
        model = self._grow_on_dask(parts, summary, parameters, settings)
        return replace(model, targets=targets)

    def _unsupported_on_dask(self, parameters: dict[str, Any]) -> dict[str, bool]:
        """For some parameters, whether their values ask for what cannot be done on Dask."""
        raise NotImplementedError

    def _grow_on_dask(
        self,
        parts: Partitions,
        summary: TableSummary,
        parameters: dict[str, Any],
        settings: Settings,
    ) -> Model:
        """Grow the tree or the forest from a Dask frame's partitions."""
        raise NotImplementedError
