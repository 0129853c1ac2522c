"""What every forest does."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import hstack

from treejit.data.dataset import Dataset
from treejit.data.matrix import Matrix
from treejit.data.messages import OneWarning, count, examples, quote, warn
from treejit.data.schema import Schema
from treejit.data.table import as_table, is_dask
from treejit.data.targets import Target, stack_outputs
from treejit.display.summary import Summary
from treejit.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from treejit.estimators.greedy import Greedy
from treejit.estimators.lazy import lazy_on_dask
from treejit.estimators.members import TreeList, forest_of, members_of
from treejit.estimators.parameters import ALLOWED, draw_seed, one_of, real
from treejit.estimators.tasks import Classifier, Regressor, Task
from treejit.explain.paths import explain_forest
from treejit.kernels.layout import Floats, Ints
from treejit.kernels.threads import Team
from treejit.model import prediction
from treejit.model.fitted import Model
from treejit.model.tree import Tree
from treejit.training import coverage, forest
from treejit.training.cluster import forest as cluster
from treejit.training.forest import Batch
from treejit.training.growth import Grower
from treejit.training.progress import Progress
from treejit.training.quantiles import keep_targets, quantiles_of
from treejit.training.settings import Settings

_WITH_OOB = "after a fit with oob_score=True, and until estimators_ is assigned"
_NO_DRAWS = "The draws are not kept by for_output, a weighted Dask fit, or assigning estimators_."


class Forest(Greedy, Task):
    """Trees whose answers are averaged."""

    _splitter: ClassVar = "best"
    _tree_type: ClassVar[Any]
    oob_score: Any
    verbose: int | None
    _explain = staticmethod(explain_forest)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. `X` and `y` are as for `DecisionTreeClassifier.fit`."""
        parameters = self._parameters()
        if not parameters["bootstrap"] and (parameters["oob_score"] or parameters["max_samples"]):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        with OneWarning():
            model = (self._grow_on_partitions if is_dask(X) else self._grow)(X, y, sample_weight)
        self._fitted = model
        return self

    def _grow(self, X: Any, y: Any, sample_weight: Any) -> Model:
        parameters = self._parameters()
        n_trees, alpha = parameters["n_estimators"], parameters["ccp_alpha"]
        if parameters["warm_start"] and self.__sklearn_is_fitted__():
            model, data = self._model, self._read_more(X, y, sample_weight, n_trees)
        else:
            schema, targets, data, _ = self._learn(X, y, sample_weight)
            model = Model(schema, targets, (), {"batches": []})
        settings = self._settings(model.schema, data)
        batch = self._new_batch(len(model.trees), data.matrix.n_rows, data.weights)
        notes = settings.notes(alpha)
        if n_assignments := model.notes.get("n_assignments"):
            notes |= {"assigned": model.notes["assigned"], "n_assignments": n_assignments}
            # Seeds go by place, so without a new one a tree could repeat one that has moved.
            batch = replace(batch, seed=batch.seed + (n_assignments << 64))
        if "batches" in model.notes:
            notes["batches"] = [*model.notes["batches"], asdict(batch)]
        elif parameters["oob_score"]:
            raise ValueError(f"oob_score with warm_start needs every tree's draw. {_NO_DRAWS}")
        keeps_targets = parameters.get("keep_targets") and (
            "kept" in model.notes or not model.trees
        )
        if parameters.get("keep_targets") and (not keeps_targets or data.targets.ndim > 1):
            raise ValueError(
                "keep_targets needs one output, and must be set from the first fit on."
            )
        n_cells = (batch.n_draws or batch.n_rows) * len(model.schema.features) * n_trees
        with (
            self._team(n_cells) as team,
            Progress(self.verbose, batch.stop - batch.start or 1) as bar,
        ):
            grower = Grower(data, settings, team, bar, batch.n_draws)
            trees = forest.grow_forest(grower, batch, alpha, self._balances_samples, team)
            trees = self._reviewed(trees, batch, int(np.count_nonzero(data.relative_weights)))
            model = replace(model, trees=(*model.trees, *trees))
            if keeps_targets:
                notes["kept"] = keep_targets(model, batch, data, team)
            model = replace(model, notes=notes)
            if parameters["oob_score"]:
                notes |= self._with(model)._out_of_bag(data, team)
        return model

    def _grow_on_partitions(self, X: Any, y: Any, sample_weight: Any) -> Model:
        given, is_balanced = self._parameters(), self._balances_samples
        unsupported = {
            name: given.get(name) for name in ("oob_score", "warm_start", "keep_targets")
        }
        class_weight = None if is_balanced else given.get("class_weight")
        parts, survey, settings = self._survey(X, y, sample_weight, class_weight, unsupported)
        batch = replace(self._new_batch(0, sum(survey.sizes), survey.weights), weights=None)
        alpha, reader = given["ccp_alpha"], survey.reader
        with Progress(self.verbose, batch.stop) as bar:
            trees = cluster.grow_forest(parts, survey, settings, batch, alpha, is_balanced, bar)
        trees = self._reviewed(trees, batch, survey.n_rows)
        notes = settings.notes(alpha) | ({"batches": [asdict(batch)]} if survey.is_even else {})
        return Model(reader.schema, (reader.target,), tuple(trees), notes)

    def _reviewed(self, trees: list[Tree], batch: Batch, n_rows: int) -> list[Tree]:
        """New trees, after a look at what they drew."""
        given = self._parameters()
        warn(coverage.on_draws(trees, n_rows, batch.n_draws, given["max_samples"]))
        rules = rules if isinstance(rules := given.get("class_weight"), list) else [rules]
        if batch.n_draws and any(isinstance(x, Mapping) and 0 in x.values() for x in rules):
            return [tree.with_unknown("class_counts") for tree in trees]  # a class was never drawn
        return trees

    def _settings(self, schema: Schema, data: Dataset) -> Settings:
        return replace(super()._settings(schema, data), splitter=self._splitter)

    def _read_more(self, X: Any, y: Any, sample_weight: Any, n_trees: int) -> Dataset:
        n_grown, table = len(self._model.trees), as_table(X)
        data = self._read_labelled(table, y, sample_weight)
        if ignored := self._model.schema.ignored_in(table):
            warn([
                f"With warm_start, the new trees ignore {count(len(ignored), 'column')} that the "
                f"first fit lacked or found empty: {examples(ignored)}. To use them, fit afresh."
            ])  # fmt: skip
        if n_trees < n_grown:
            raise ValueError(f"With warm_start, n_estimators must be at least {n_grown:,}.")
        if n_trees == n_grown:
            warn(["With warm_start, a fit adds no trees unless n_estimators has been raised."])
        if data.n_classes and data.targets.min() < 0:
            raise ValueError("With warm_start, y may hold only the classes of the first fit.")
        return data

    def _new_batch(self, n_grown: int, n_rows: int, weights: Floats | None) -> Batch:
        given = self._parameters()
        n_draws = given["bootstrap"] and forest.count_draws(given["max_samples"], n_rows, weights)
        chances = weights.copy() if n_draws and weights is not None else None
        seed = draw_seed(given["random_state"])
        return Batch(n_grown, given["n_estimators"], seed, n_rows, int(n_draws), chances)

    @property
    def _balances_samples(self) -> bool:
        given = self._parameters()
        return given["bootstrap"] and given.get("class_weight") == "balanced_subsample"

    @property
    def _batches(self) -> list[Batch]:
        if "batches" not in self._model.notes:
            raise AttributeError(_NO_DRAWS)
        return [Batch(**batch) for batch in self._model.notes["batches"]]

    def _out_of_bag(self, data: Dataset, team: Team) -> dict[str, Any]:
        answers = forest.out_of_bag(self._model, self._batches, data.matrix, team)
        is_left_out = np.isnan(answers[:, 0])  # a row without weight is never drawn
        is_scored = ~is_left_out & (data.relative_weights > 0.0)
        classes = coverage.classes_left_out(self._model.targets, data, is_left_out)
        warn(coverage.on_out_of_bag(data, is_left_out, classes))
        notes = {"oob_answers": answers, "oob_classes_left_out": classes}
        if not is_scored.any():
            return notes | {"oob_score": np.nan}
        if callable(self.oob_score):
            pairs = zip(self._model.targets, data.outputs[is_scored].T, strict=True)
            truth = [t.classes[c.astype(int)] if t.classes is not None else c for t, c in pairs]
            score = self.oob_score(stack_outputs(truth), self._predictions(answers[is_scored]))
        else:
            score = self._score(answers[is_scored], data.targets[is_scored], None)
        return notes | {"oob_score": float(score)}

    @property
    def oob_score_(self) -> float:
        """The unweighted score of the rows that some tree did not draw, as those trees predict."""
        return self._note("oob_score", _WITH_OOB)

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the trees take from the forest."""
        shared = self._tree_type().get_params().keys() & vars(self).keys()
        return tuple(sorted(shared - {"class_weight"}))

    @property
    def estimator(self) -> Any:
        """An unfitted tree like those of the forest."""
        shared = {name: getattr(self, name) for name in self.estimator_params}
        return self._tree_type(splitter=self._splitter, **shared)

    @property
    def estimator_(self) -> Any:
        """The same, once the forest is fitted."""
        return self._model and self.estimator

    @property
    def estimators_(self) -> list[Any]:
        """The trees, each an ordinary fitted estimator.

        The list is a copy. Assign a list of fitted trees to thin this forest or to merge it with
        another, as in `forest.estimators_ += other.estimators_`. They must have its columns,
        levels and classes. The out-of-bag results and `estimators_samples_` are then dropped.
        """
        return TreeList(members_of(self._model, lambda: self.estimator))

    @estimators_.setter
    def estimators_(self, trees: Iterable[Any]) -> None:
        self._fitted = forest_of(trees, vars(self).get("_fitted"), isinstance(self, Classifier))

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The positions of the rows that each tree drew, with repeats."""
        return [batch.draw(i)[0] for batch in self._batches for i in range(batch.start, batch.stop)]

    def __len__(self) -> int:
        return len(self._model.trees)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True  # or `__len__` would be asked, which needs a fit

    @lazy_on_dask
    def apply(self, X: Any) -> Ints:
        """The id of each row's leaf in each tree, shaped (rows, trees)."""
        matrix, model = self._read(X), self._model
        with self._team(matrix.n_rows // 2) as team:
            leaves = [
                prediction.look_up(model, matrix, None, team, index=i) for i in range(len(self))
            ]
        return np.column_stack(leaves)

    def decision_path(self, X: Any) -> tuple[Any, Ints]:
        """The trees' sparse path matrices side by side, and the column at which each starts."""
        paths = list(map(prediction.path_matrix, self._model.trees, self.apply(as_table(X)).T))
        return hstack(paths).tocsr(), np.cumsum([0, *(path.shape[1] for path in paths)])

    def _answers(self, matrix: Matrix) -> Floats:
        with self._team(matrix.n_rows * len(self) // 2) as team:
            return prediction.mean_votes(self._model, matrix, team)

    def _display(self) -> Summary:
        measure = "accuracy" if self._model.n_classes else "R²"
        return Summary(
            self._model, self.feature_importances_, "score" if callable(self.oob_score) else measure
        )


class ForestClassifier(Classifier, Forest):
    """A forest for classes."""

    _tree_type: ClassVar = DecisionTreeClassifier
    _allowed: ClassVar = Classifier._allowed | {
        "ccp_alpha": [real()],
        "class_weight": [one_of("balanced_subsample"), *ALLOWED["class_weight"]],
    }

    @property
    def oob_decision_function_(self) -> Floats:
        """Each row's probabilities from the trees that left it out; NaN if none did."""
        answers, n_outputs = self._note("oob_answers", _WITH_OOB).copy(), self.n_outputs_
        return answers if n_outputs == 1 else np.dstack(np.split(answers, n_outputs, axis=1))

    def _weigh(self, learned: tuple[Target, ...], data: Dataset) -> Dataset:
        return data if self._balances_samples else super()._weigh(learned, data)


class ForestRegressor(Regressor, Forest):
    """A forest for numbers."""

    _tree_type: ClassVar = DecisionTreeRegressor
    _allowed: ClassVar = Regressor._allowed | {"ccp_alpha": [real()]}

    @property
    def oob_prediction_(self) -> Floats:
        """Each row's prediction from the trees that left it out; NaN if none did."""
        return self._predictions(self._note("oob_answers", _WITH_OOB).copy())

    def predict_quantiles(self, X: Any, quantiles: Any) -> Floats:
        """Quantiles of each row's target, shaped (rows, quantiles). Needs `keep_targets=True`."""
        if "kept" not in self._model.notes:
            raise ValueError(
                "predict_quantiles needs a fit with keep_targets=True, and no trees from elsewhere."
            )
        levels = np.array(quantiles, np.float64, ndmin=1)
        if levels.ndim > 1 or not ((levels >= 0.0) & (levels <= 1.0)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quote(quantiles)}.")
        matrix = self._read(X)
        with self._team(matrix.n_rows * len(self)) as team:
            return quantiles_of(self._model, matrix, levels, team)
