"""Fitting and scoring a search's candidates on its folds, with all the work that they can share."""

import copy
import threading
import time
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from treejit._jit import Ints, ThreadPool, Threads
from treejit.data import Matrix, as_table
from treejit.data.messages import CollectWarnings
from treejit.engine import Progress, Settings
from treejit.estimators.base_forest import BaseForest, check_draws
from treejit.estimators.decision_tree import BaseDecisionTree
from treejit.estimators.parameters import draw_seed
from treejit.methods.fitting import TreePlan
from treejit.methods.forest.plan import ForestPlan
from treejit.methods.search.cuts import NESTING
from treejit.methods.search.families import Family, Setting, forest_families, tree_families
from treejit.methods.search.metrics import METRICS, ScoredRows
from treejit.methods.search.votes import can_share_votes, votes_of
from treejit.model import Model
from treejit.model.row_reader import TrainingRows

_WORK_TO_SCORE = 0.25  # for the progress bar, where a setting's growth on one fold counts as 1

Candidate = BaseDecisionTree | BaseForest
#: One score, or one for each of several named scorers.
Scores = float | dict[str, float]


class Scoring(NamedTuple):
    """How a search scores a model."""

    scorer: Any  # scikit-learn's callable, which gives `Scores`
    parameters: Mapping[str, Any]  # for the scorer
    #: The key in `METRICS` of the one scorer, or those of several by name. Empty if one has none.
    metrics: dict[str | None, str | None]
    scores_training_rows: bool


@dataclass
class FoldResult:
    """What one candidate gives on one fold. Times are the candidate's share of its family's."""

    test_scores: Scores = 0.0
    train_scores: Scores = 0.0
    fit_time: float = 0.0
    score_time: float = 0.0
    n_leaves: int = 0


def can_share(estimator: Any) -> bool:
    """Whether an estimator is one of treejit's own greedy trees or forests, and no subclass."""
    return isinstance(estimator, Candidate) and type(estimator).__module__.startswith("treejit.")


@contextmanager
def _gathered_warnings() -> Iterator[list[str]]:
    """Gather treejit's warnings, and do not give them."""
    with CollectWarnings() as messages:
        try:
            yield messages
        finally:
            messages.clear()


def _identity(value: Any) -> Any:
    """Return what two values of a parameter share only if they mean the same."""
    if isinstance(value, tuple):
        return tuple(map(_identity, value))
    is_scalar = value is None or isinstance(value, str | Number)
    return (type(value), value) if is_scalar else id(value)


def _group(candidates: Sequence[Candidate]) -> list[list[list[int]]]:
    """Group the candidates' positions by the way they read a table, and within that by family."""
    families: dict[Hashable, list[int]] = {}
    for position, candidate in enumerate(candidates):
        shared = tuple(value for name, value in vars(candidate).items() if name not in NESTING)
        families.setdefault(_identity(shared), []).append(position)
    readings: dict[Hashable, list[list[int]]] = {}
    for family in families.values():
        reader = candidates[family[0]]._row_reader
        if reader.regressor_name:  # classes are read alike under every criterion
            reader = reader._replace(criterion_name="")
        readings.setdefault(_identity(reader), []).append(family)
    return list(readings.values())


class SharedFits:
    """The fits of all a search's candidates."""

    def __init__(
        self,
        estimator: Candidate,
        settings: Sequence[Mapping[str, Any]],
        X: Any,
        y: Any,
        fit_parameters: Mapping[str, Any],
        scoring: Scoring,
    ) -> None:
        self._X = X
        self._y = y
        self._fit_parameters = fit_parameters
        self._scoring = scoring
        base = clone(estimator)
        for name in {name for setting in settings for name in setting}:
            if name not in vars(base):
                raise ValueError(f"{type(base).__name__} has no parameter {name!r}.")
        # Without a seed, scikit-learn's search would draw one for each fit. One for all is as good.
        self._seed = draw_seed(None) % 2**32
        self._candidates: list[Candidate] = []
        for setting in settings:
            candidate = object.__new__(type(base))
            vars(candidate).update(vars(base), **setting)
            self._candidates.append(candidate)
        self._parameters = [candidate._parameters() for candidate in self._candidates]
        self._plans: dict[tuple[int, Settings], list[Any]] = {}  # by a family's first position
        #: Held to read a table or to call a scorer, which need not be safe to do on two threads.
        self._turn = threading.Lock()
        #: What the fits on the first fold warned of. The other folds would say much the same.
        self.warnings: list[str] = []

    def run(
        self, folds: Sequence[tuple[Ints, Ints]], threads: Threads, verbose: int | None
    ) -> list[list[FoldResult]]:
        """Return each candidate's outcome on each fold, given the folds' training and test rows."""
        outcomes = [[FoldResult() for _ in folds] for _ in self._candidates]
        groups = _group(self._candidates)
        tasks = [(fold, families) for fold in range(len(folds)) for families in groups]
        n_fits = len(folds) * len(self._candidates)
        with (
            warnings.catch_warnings(),  # which restores any filters that threads have mixed
            ThreadPool(threads.n_threads) as pool,
            Progress(verbose, n_fits * (1.0 + _WORK_TO_SCORE)) as bar,
        ):
            # Each task has one thread, except those of a last round that would leave threads idle.
            n_in_whole_rounds = len(tasks) - len(tasks) % pool.n_threads

            def run_task(index: int) -> None:
                fold, families = tasks[index]
                fit_pool = pool.one_thread() if index < n_in_whole_rounds else pool
                with _gathered_warnings() as messages:
                    for position, outcome in self._run_fold(*folds[fold], families, fit_pool, bar):
                        outcomes[position][fold] = outcome
                        bar.advance(_WORK_TO_SCORE)
                    if fold == 0:
                        self.warnings += messages

            pool.share(run_task, range(len(tasks)))
        return outcomes

    def _run_fold(
        self, train: Ints, test: Ints, families: list[list[int]], pool: ThreadPool, bar: Progress
    ) -> Iterator[tuple[int, FoldResult]]:
        """Yield the position and the outcome of each candidate of some families that read alike."""
        with self._turn:
            started = time.perf_counter()
            training = _Part(self._X, self._y, train, self._scoring, self._turn)
            parts = {"test_scores": _Part(self._X, self._y, test, self._scoring, self._turn)}
            if self._scoring.scores_training_rows:
                parts["train_scores"] = training
            given = training.of(self._fit_parameters)
            reader = self._candidates[families[0][0]]._row_reader
            rows = reader.read_training_rows(
                training.table, training.y, given.get("sample_weight"), given.get("groups")
            )
        for positions in families:
            for family in self._grow(rows, positions, pool, bar):
                grown_at = time.perf_counter()
                outcomes = {setting.place: FoldResult() for setting in family.settings}
                candidates = {place: self._candidates[positions[place]] for place in outcomes}
                for name, part in parts.items():
                    for place, scores, n_leaves in part.scores_of(family, candidates):
                        setattr(outcomes[place], name, scores)
                        outcomes[place].n_leaves = n_leaves
                scored_at = time.perf_counter()
                for place, outcome in outcomes.items():
                    outcome.fit_time = (grown_at - started) / len(outcomes)
                    outcome.score_time = (scored_at - grown_at) / len(outcomes)
                    yield positions[place], outcome
                started = time.perf_counter()

    def _grow(
        self, rows: TrainingRows, positions: list[int], pool: ThreadPool, bar: Progress
    ) -> Iterator[Family]:
        """Yield families that hold some candidates, which differ only in parameters that nest."""
        first = self._candidates[positions[0]]
        settings = first._settings(
            self._parameters[positions[0]], rows.schema, rows.targets[0], rows.data
        )
        key = positions[0], settings  # most folds have the same settings
        if key not in self._plans:
            self._plans[key] = [self._plan(position, settings) for position in positions]
        if not isinstance(first, BaseForest):
            return tree_families(rows, self._plans[key], pool, bar)
        check_draws(self._parameters[positions[0]], rows.groups)
        return forest_families(rows, self._plans[key], pool, bar)

    def _plan(self, position: int, family_settings: Settings) -> TreePlan | ForestPlan:
        """Return how a candidate would be fitted."""
        candidate = self._candidates[position]
        parameters = self._seeded(self._parameters[position])
        settings = family_settings.with_size_limits(parameters)
        if isinstance(candidate, BaseForest):
            return candidate._forest_plan(parameters, settings)
        return candidate._tree_plan(parameters, settings)

    def _seeded(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Return some parameters with a source of seeds that no other fit draws from."""
        random_state = parameters["random_state"]
        if isinstance(random_state, int):
            return parameters
        if random_state is not None:
            return parameters | {"random_state": copy.deepcopy(random_state)}  # as `clone` does
        has_folds = isinstance(parameters["ccp_alpha"], str)  # whose seed is then 0
        return parameters if has_folds else parameters | {"random_state": self._seed}


class _Part:
    """The training rows or the test rows of one fold, read once for all the models."""

    def __init__(self, X: Any, y: Any, rows: Ints, scoring: Scoring, turn: threading.Lock) -> None:
        self._turn = turn
        self._n_all_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        self._rows = rows
        self._scoring = scoring
        self.X = _safe_indexing(X, rows)
        self.y = _safe_indexing(y, rows)
        self.table = as_table(self.X)
        self._read: tuple[Matrix, ScoredRows] | None = None

    def of(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Return some parameters, with just this part of any that has a value for each row."""
        own = dict(parameters)
        for name, value in parameters.items():
            if np.ndim(value) and np.shape(value)[0] == self._n_all_rows:
                own[name] = _safe_indexing(value, self._rows)
        return own

    @cached_property
    def _score_parameters(self) -> dict[str, Any]:
        return self.of(self._scoring.parameters)

    def scores_of(
        self, family: Family, candidates: Mapping[int, Candidate]
    ) -> Iterator[tuple[int, Scores, int]]:
        """Yield the place, the scores and the number of leaves of each of a family's settings."""
        with self._turn, _gathered_warnings():  # it is no fault that a test fold has new levels
            read = self._read_for_votes(family.largest)
        if read is None:
            for setting in family.settings:
                yield setting.place, *self._scores_by_scorer(setting, candidates[setting.place])
            return
        matrix, scored_rows = read
        for votes in votes_of(family, matrix):
            by_name = {
                name: METRICS[key].score(scored_rows, votes).tolist()
                for name, key in self._scoring.metrics.items()
            }
            for i, setting in enumerate(votes.settings):
                scores: Any = {name: values[i] for name, values in by_name.items()}
                yield setting.place, scores.get(None, scores), int(votes.n_leaves[i])

    def _read_for_votes(self, model: Model) -> tuple[Matrix, ScoredRows] | None:
        """Return the rows as votes are scored on them; None if the scorer itself must be asked."""
        if not self._scoring.metrics or not can_share_votes(model):
            return None
        if self._read is None:
            with self.table.reading():
                matrix = model.schema.read(self.table)
            weights = self._score_parameters.get("sample_weight")
            self._read = matrix, ScoredRows(model, self.table, self.y, weights)
        matrix, scored_rows = self._read
        if not all(METRICS[key].applies(scored_rows) for key in self._scoring.metrics.values()):
            return None
        gaps = model.schema.gaps
        has_emptier_column = gaps is not None and gaps.suspects(matrix, model.used_columns)
        return None if has_emptier_column else self._read  # of which `predict` may complain

    def _scores_by_scorer(self, setting: Setting, candidate: Candidate) -> tuple[Scores, int]:
        """Return what scikit-learn's scorer says of a setting's model, and the model's leaves."""
        model = setting.model()
        estimator = candidate._with(model)
        with self._turn, _gathered_warnings():
            scores = self._scoring.scorer(estimator, self.X, self.y, **self._score_parameters)
        n_leaves = sum(tree.n_leaves for tree in model.trees)
        if isinstance(scores, dict):
            return {name: _as_number(score) for name, score in scores.items()}, n_leaves
        return _as_number(scores), n_leaves


def _as_number(score: Any) -> float:
    """Return a score as a float. A scorer of several gives an error's text in its place."""
    if isinstance(score, str):
        raise ValueError(score)
    return float(score)
