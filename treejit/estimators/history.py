"""An editor's history: its trees, their code, and the drafts that outlast the editor."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from treejit._jit import Threads
from treejit.data import Dataset, as_table
from treejit.data.messages import CollectWarnings, count, warn
from treejit.engine import Settings
from treejit.estimators.decision_tree import BaseDecisionTree
from treejit.estimators.drafts import Draft, Drafts
from treejit.estimators.editable_tree import EditableTree
from treejit.estimators.edits import Edits
from treejit.estimators.parameters import draw_seed
from treejit.estimators.recipe import Call, Recipe, spelled_out
from treejit.estimators.row_check import checksum_of
from treejit.methods.editing.node_rows import NodeRows
from treejit.methods.editing.structure import has_same_splits
from treejit.model import Model
from treejit.model.records import SizeStep

_MOST_OFFERS = 8
_ONE_LEAF = Call("grow", {"max_leaf_nodes": 1})


class _Version(NamedTuple):
    """One tree of the history."""

    model: Model
    calls: list[Call]  # all that lead to the tree


class History:
    """The trees that a series of edits made, on rows that are read once."""

    def __init__(self, tree: EditableTree, X: Any, y: Any, row_values: dict[str, Any]) -> None:
        """Start from an estimator. `row_values` holds its `sample_weight` and `groups`."""
        template = _repeatable(tree)
        table = as_table(X)
        columns = None
        refitted = None
        if tree.__sklearn_is_fitted__():
            refitted = Edits.read(tree, X, y, **row_values).refit(tree._model.tree)
            # The program will learn its columns and levels from X alone, so the same is done here.
            positions = refitted.schema.locate_columns(table, "the tree", [])
            if positions != list(range(table.n_columns)):
                X = pd.concat(table.columns(positions), axis=1)
                columns = refitted.schema.column_names
        start = Edits.read(template, X, y, **row_values)
        self._start = replace(start, rows=replace(start.rows, data=start.rows.data.copied()))

        given_names = [name for name, value in row_values.items() if value is not None]
        checksum = checksum_of(as_table(X), y, **row_values)
        self._recipe = Recipe(template, given_names, table.n_rows, checksum, columns)
        first = self._one_leaf() if refitted is None else self._like(tree._model, refitted)
        self._versions = [first]
        self._place = 0
        self._drafts = Drafts(self.model)
        self._offers = self._worth_offering(self._drafts.earlier())

    def _one_leaf(self) -> _Version:
        model = self._start.refit(self._start.model.tree)
        return _Version(replace(model, origin=replace(model.origin, sizing="", size_steps=())), [])

    def _like(self, original: Model, refitted: Model) -> _Version:
        """A tree with the splits of the user's: by `fit` if that gives them, or else one by one."""
        is_greedy = isinstance(self._start.estimator, BaseDecisionTree)
        if not np.array_equal(refitted.tree.n_rows, original.tree.n_rows):
            warn(["The tree was fitted on other rows. Its counts and values are now those of X."])
        elif is_greedy and original.tree.by_hand is None:
            with CollectWarnings(), warnings.catch_warnings(action="ignore"):
                fitted = self._start.grow()
            is_read_alike = fitted.schema.features == refitted.schema.features
            if is_read_alike and has_same_splits(fitted.tree, original.tree):
                return _Version(fitted, [Call("fit", {})])
        return self._split_by_split(refitted, original)

    def _split_by_split(self, model: Model, original: Model) -> _Version:
        """A model's splits on these rows. What is known of how `original` was made is kept."""
        schema = self._start.model.schema
        # On these rows a branch may be empty, or the other side of a split may be the heavier.
        root = self.all_rows()
        tree, _ = spelled_out(model, schema, root)
        tree, calls = spelled_out(self._start.refit(tree), schema, root)
        rebuilt = self._start.refit(tree)
        size_steps = original.steps_after(SizeStep("refitted", tree.n_leaves))
        rebuilt = replace(rebuilt, origin=replace(rebuilt.origin, size_steps=size_steps))
        return _Version(rebuilt.with_fingerprints(*original.fingerprints), calls)

    def _worth_offering(self, drafts: list[Draft]) -> list[Draft]:
        """The distinct drafts, other than this tree or one leaf. This estimator's come first."""
        offers: list[Draft] = []
        for draft in drafts:
            known = [self.model.tree, *(offer.model.tree for offer in offers)]
            is_known = any(has_same_splits(draft.model.tree, tree) for tree in known)
            if draft.model.tree.n_leaves > 1 and not is_known:
                offers.append(draft)
        offers.sort(key=lambda draft: draft.start != self._recipe.start)
        return offers[:_MOST_OFFERS]

    def _is_on_these_rows(self, draft: Draft) -> bool:
        return draft.checksum == self._recipe.checksum

    @property
    def offers(self) -> list[str]:
        """The earlier editors' trees that can be taken up, in words."""
        texts = []
        for draft in self._offers:
            size = count(draft.model.tree.n_leaves, "leaf", "leaves")
            text = f"{size}, {draft.saved:%d %b %H:%M}"
            texts.append(text if self._is_on_these_rows(draft) else f"{text}, on other rows")
        return texts

    @property
    def earlier_code(self) -> str:
        """The code of the first tree on offer, if that was made on these very rows."""
        if self._offers and self._is_on_these_rows(self._offers[0]):
            return self._offers[0].code
        return ""

    def take_up(self, place: int) -> None:
        """Make one of the `offers` the current tree, as an edit that can be undone."""
        draft = self._offers[place]
        is_read_alike = draft.model.schema.features == self.model.schema.features
        if draft.start == self._recipe.start and self._is_on_these_rows(draft) and is_read_alike:
            model = draft.model.judged_by(self._start.rows.custom_criterion)
            version = _Version(model, draft.calls)
        else:
            version = self._split_by_split(draft.model, draft.model)
        if not self._is_on_these_rows(draft):
            warn(["That tree was made on other rows. Its counts and values are now those of X."])
        self._add(version)
        self.decline_offers()

    def decline_offers(self) -> None:
        """Stop offering earlier trees. Their files stay."""
        self._offers = []

    @property
    def model(self) -> Model:
        """The current tree's model."""
        return self._versions[self._place].model

    def estimator(self) -> EditableTree:
        """The current tree as a new estimator, so that fitting it changes no history."""
        return self._start.estimator._with(self.model)

    @property
    def code(self) -> str:
        """The program that rebuilds the current tree."""
        return self._recipe.program(self._versions[self._place].calls or [_ONE_LEAF])

    @property
    def threads(self) -> Threads:
        """The threads that the estimator's `n_jobs` allows."""
        return self._start.estimator._threads

    @property
    def has_leaf_budget(self) -> bool:
        """Whether the estimator has `max_leaf_nodes`."""
        return self._start.settings.max_leaf_nodes is not None

    @property
    def data(self) -> Dataset:
        """The training rows, with the values by which `predict` sends them."""
        return self._start.rows.data

    def all_rows(self) -> NodeRows:
        """The rows at the root, with the limits on leaves."""
        return NodeRows.at_root(self._start.rows.data, self._start.settings)

    def limits_in_words(self, options: dict[str, Any]) -> str:
        """What limits growth with these arguments of `grow`."""
        parameters = self._start.estimator._parameters() | options
        settings = Settings.of({"criterion": ""} | parameters, self.model.schema)
        return settings.in_words(parameters["ccp_alpha"])

    def tried(self, method: str, **options: Any) -> Model:
        """The model that an edit of the current tree would give."""
        return self._edited(self.model, Call(method, options))

    def _edited(self, model: Model, call: Call) -> Model:
        edits = replace(self._start, model=model)
        return getattr(edits, call.method)(**call.options)

    def edit(self, calls: list[tuple[str, dict[str, Any]]]) -> bool:
        """Call some methods in turn as one edit, and return whether they changed the tree."""
        model = self.model
        all_calls = list(self._versions[self._place].calls)
        for method, options in calls:
            call = Call(method, options)
            edited = self._edited(model, call)
            if not has_same_splits(edited.tree, model.tree):
                model = edited
                all_calls.append(call)
        if model is self.model:
            return False
        self._add(_Version(model, all_calls))
        return True

    def _add(self, version: _Version) -> None:
        """Make a version the current one, which ends all that could be redone."""
        self._place += 1
        self._versions[self._place :] = [version]
        self._keep_draft()

    def _keep_draft(self) -> None:
        if not self._place:
            self._drafts.discard()
            return
        calls = self._versions[self._place].calls
        recipe = self._recipe
        self._drafts.keep(self.model, calls, recipe.start, recipe.checksum, self.code)

    def can_move(self, n_steps: int) -> bool:
        """Whether there is an edit to undo, for -1, or to redo, for 1."""
        return 0 <= self._place + n_steps < len(self._versions)

    def move(self, n_steps: int) -> None:
        """Undo or redo an edit, if there is one."""
        if self.can_move(n_steps):
            self._place += n_steps
            self._keep_draft()


def _repeatable(tree: EditableTree) -> EditableTree:
    """An unfitted copy of a tree, with fixed seeds if its growth or its folds are random."""
    template = clone(tree)
    if not isinstance(template, BaseDecisionTree):
        return template
    random_state = template.random_state
    is_generator = isinstance(random_state, np.random.RandomState | np.random.Generator)
    grows_at_random = template.splitter == "random" or template.max_features
    if is_generator or (grows_at_random and random_state is None):
        template.set_params(random_state=draw_seed(random_state) % 2**32)
    splitter = template.cv  # which is a copy too
    has_fixed_seed = isinstance(getattr(splitter, "random_state", 0), Integral)
    if getattr(splitter, "shuffle", True) and not has_fixed_seed:
        splitter.random_state = draw_seed(splitter.random_state) % 2**32
    return template
