"""The history of an editor's edits: its trees, their code, and the drafts that outlast it."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from treejit.data import as_table
from treejit.data.messages import OneWarning, count, warn
from treejit.engine import Settings
from treejit.estimators.drafts import Draft, Drafts
from treejit.estimators.edits import Edits, Rows
from treejit.estimators.greedy import Greedy
from treejit.estimators.parameters import draw_seed
from treejit.estimators.recipe import Call, Recipe, spelled_out
from treejit.estimators.row_check import checksum_of
from treejit.methods.editing.node_rows import Competitor, NodeRows
from treejit.methods.editing.structure import has_same_splits
from treejit.model import Model
from treejit.model.size_steps import followed_by, step

_MOST_OFFERS = 8
_ONE_LEAF = Call("grow", {"max_leaf_nodes": 1})


class _Version(NamedTuple):
    tree: Any
    calls: list[Call]  # all that lead to it


class History:
    """The trees that a series of edits made, on rows that are read once."""

    def __init__(self, tree: Any, X: Any, y: Any, given: dict[str, Any]) -> None:
        template = _repeatable(tree)
        table = as_table(X)
        columns = None
        if is_fitted := tree.__sklearn_is_fitted__():
            # The program will learn its columns and levels from X alone, so the same is done here.
            schema = tree._model.schema
            before = tree._model
            tree = Edits.of(tree, X, y, **given).refit(before.tree)
            if (positions := schema.locate(table, "the tree", [])) != list(range(table.n_columns)):
                X = pd.concat(table.columns(positions), axis=1)
                columns = schema.names
        start = Edits.of(template, X, y, **given)
        self._rows = Rows(start.rows.data.copied(), start.rows.groups)
        self._unfitted = Edits(start.estimator, self._rows)
        names = [name for name in given if given[name] is not None]
        checksum = checksum_of(as_table(X), y, **given)
        self._recipe = Recipe(template, names, table.n_rows, checksum, columns)
        self._versions = [self._like(tree, before) if is_fitted else self._one_leaf()]
        self._place = 0
        self._drafts = Drafts(self.model)
        self._offers = self._worth_offering(self._drafts.earlier())

    def _one_leaf(self) -> _Version:
        tree = self._unfitted.refit(self._unfitted.model.tree)
        fit_info = {**tree._model.fit_info, "sizing": "", "size_steps": []}
        return _Version(tree._with(replace(tree._model, fit_info=fit_info)), [])

    def _like(self, refitted: Any, before: Model) -> _Version:
        """A tree with the splits of the user's: by `fit` if that gives them, or else one by one."""
        start = self._unfitted
        if not np.array_equal(refitted._model.tree.n_rows, before.tree.n_rows):
            warn(["The tree was fitted on other rows. Its counts and values are now those of X."])
        elif isinstance(start.estimator, Greedy) and before.tree.by_hand is None:
            with OneWarning(), warnings.catch_warnings(action="ignore"):
                fitted = start.grow()
            is_read_alike = fitted._model.schema.features == refitted._model.schema.features
            if is_read_alike and has_same_splits(fitted._model.tree, before.tree):
                return _Version(fitted, [Call("fit", {})])
        return self._split_by_split(refitted._model, before)

    def _split_by_split(self, model: Model, origin: Model) -> _Version:
        """A model's splits on these rows. What is known of how `origin` was made is kept."""
        schema = self._unfitted.model.schema
        # On these rows a branch may be empty, or the other side of a split may be the heavier.
        refitted = self._unfitted.refit(spelled_out(model, schema)[0])
        tree, calls = spelled_out(refitted._model, schema)
        estimator = self._unfitted.refit(tree)
        steps = followed_by(origin, step("refitted", tree.n_leaves))
        own = replace(estimator._model, fit_info={**estimator._model.fit_info, "size_steps": steps})
        own = own.with_fingerprints(*origin.fingerprints)
        return _Version(estimator._with(own), calls)

    def _worth_offering(self, drafts: list[Draft]) -> list[Draft]:
        """The distinct drafts, other than this tree or one leaf. This estimator's come first."""
        offers: list[Draft] = []
        for draft in drafts:
            known = [self.model.tree, *(offer.model.tree for offer in offers)]
            is_known = any(has_same_splits(draft.model.tree, tree) for tree in known)
            if draft.model.tree.n_leaves > 1 and not is_known:
                offers.append(draft)
        return sorted(offers, key=lambda draft: draft.start != self._recipe.start)[:_MOST_OFFERS]

    @property
    def offers(self) -> list[str]:
        """The earlier editors' trees that can be taken up, in words."""
        return [
            f"{count(draft.model.tree.n_leaves, 'leaf', 'leaves')}, {draft.saved:%d %b %H:%M}"
            + ("" if draft.checksum == self._recipe.checksum else ", on other rows")
            for draft in self._offers
        ]

    @property
    def earlier_code(self) -> str:
        """The code of the first of those trees, if it was made on these very rows."""
        is_on_these_rows = self._offers and self._offers[0].checksum == self._recipe.checksum
        return self._offers[0].code if is_on_these_rows else ""

    def take_up(self, place: int) -> None:
        """Make one of the `offers` the current tree, as an edit that can be undone."""
        draft = self._offers[place]
        if (draft.start, draft.checksum) == (self._recipe.start, self._recipe.checksum):
            version = _Version(self.tree._with(draft.model), draft.calls)
        else:
            version = self._split_by_split(draft.model, draft.model)
        if draft.checksum != self._recipe.checksum:
            warn(["That tree was made on other rows. Its counts and values are now those of X."])
        self._add(version)
        self.decline_offers()

    def decline_offers(self) -> None:
        """Stop offering earlier trees. Their files stay."""
        self._offers = []

    @property
    def tree(self) -> Any:
        """The current estimator."""
        return self._versions[self._place].tree

    @property
    def model(self) -> Model:
        """Its model."""
        return self.tree._model

    @property
    def code(self) -> str:
        """The program that rebuilds it."""
        return self._recipe.program(self._versions[self._place].calls or [_ONE_LEAF])

    def all_rows(self) -> NodeRows:
        """The rows at the root, with the limits on leaves."""
        return NodeRows.at_root(self._rows.data, Edits(self.tree, self._rows).settings)

    def competitors(self, here: NodeRows) -> list[Competitor]:
        """Each column's best split of some of them."""
        return self.tree._competitors(here)

    def limits_in_words(self, options: dict[str, Any]) -> str:
        """What limits growth with these arguments of `grow`."""
        parameters = self.tree._parameters() | options
        return Settings.of({"criterion": ""} | parameters).in_words(parameters["ccp_alpha"])

    def tried(self, method: str, **options: Any) -> Any:
        """The estimator that an edit would give."""
        return getattr(Edits(self.tree, self._rows), method)(**options)

    def edit(self, calls: list[tuple[str, dict[str, Any]]]) -> bool:
        """Call some methods in turn as one edit, unless they would change nothing."""
        tree = self.tree
        all_calls = list(self._versions[self._place].calls)
        for method, options in calls:
            edited = getattr(Edits(tree, self._rows), method)(**options)
            if not has_same_splits(edited._model.tree, tree._model.tree):
                tree = edited
                all_calls.append(Call(method, options))
        if tree is self.tree:
            return False
        self._add(_Version(tree, all_calls))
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


def _repeatable(tree: Any) -> Any:
    """An unfitted copy, with seeds if its growth or its folds are random."""
    template = clone(tree)
    source = getattr(tree, "random_state", 0)
    is_random = getattr(tree, "splitter", "") == "random" or getattr(tree, "max_features", None)
    if isinstance(source, np.random.RandomState | np.random.Generator) or (
        is_random and source is None
    ):
        template.set_params(random_state=draw_seed(template.random_state) % 2**32)
    folds = getattr(template, "cv", None)  # which is a copy too
    if getattr(folds, "shuffle", True) and not isinstance(
        getattr(folds, "random_state", 0), Integral
    ):
        template.cv.random_state = draw_seed(template.cv.random_state) % 2**32
    return template
