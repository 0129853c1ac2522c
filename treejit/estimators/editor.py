"""`editor`: where a tree's editing starts, and the history of its edits."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from treejit._docstrings import EDITED_ROWS, documented
from treejit.data import Dataset, as_table
from treejit.data.messages import OneWarning, import_extra, warn
from treejit.display.editor.controller import Controller
from treejit.engine import Settings
from treejit.estimators.drawing import held_out_arguments
from treejit.estimators.edits import Edits, Rows
from treejit.estimators.greedy import Greedy
from treejit.estimators.parameters import draw_seed
from treejit.estimators.recipe import Call, Recipe, spelled_out
from treejit.estimators.steering import Steerable
from treejit.methods.editing.node_rows import Competitor, NodeRows
from treejit.methods.editing.structure import has_same_splits
from treejit.model import Model, Tree

_ONE_LEAF = Call("grow", {"max_leaf_nodes": 1})


@documented(EDITED_ROWS)
def editor(
    tree: Any,
    X: Any,
    y: Any,
    held_out: tuple[Any, ...] | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
) -> Any:
    """A notebook widget in which to split, grow, prune and round a tree by hand.

    It needs the `editor` extra. It keeps its own copy of the rows, and never changes `tree`.

    Parameters
    ----------
    tree : estimator
        A decision tree or an optimal tree. If it is not fitted, editing starts from one leaf. Its
        parameters limit what is grown.
    held_out : (X, y)
        Rows that the tree never learns from, whose rates and scores are shown beside the training
        ones. A third item is their `sample_weight`.

    Returns
    -------
    Editor
        Its `tree` is the current tree. Its `code` is Python that rebuilds that, as `tree`, from the
        variables `X` and `y`, and from `sample_weight` and `groups` if you give those.
        It calls a criterion that you wrote `criterion`.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> editor = tj.editor(tj.DecisionTreeClassifier(max_depth=2).fit(X, y), X, y)
    >>> print(editor.code)
    import treejit as tj
    <BLANKLINE>
    # X, y: the 344 training rows that the editor was given
    tree = tj.DecisionTreeClassifier(max_depth=2)
    tree = tree.fit(X, y)
    <BLANKLINE>
    """
    if not isinstance(tree, Steerable):
        raise TypeError(
            f"editor needs a treejit decision tree or optimal tree, not a {type(tree).__name__}."
        )
    import_extra("anywidget", "editor")
    from treejit.display.editor.widget import Editor  # whose imports are slow

    given = {"sample_weight": sample_weight, "groups": groups}
    with OneWarning():
        history = History(tree, X, y, given)
        tested = None if held_out is None else _read_held_out(history.tree, held_out)
    return Editor(Controller(history, tested))


def _read_held_out(tree: Steerable, held_out: Any) -> Dataset:
    arguments = held_out_arguments(held_out)
    try:
        return tree._read_labelled(*arguments).copied()
    except ValueError as error:
        raise ValueError(f"In held_out: {error}") from None


class _Version(NamedTuple):
    tree: Any
    calls: list[Call]  # all that lead to it


class History:
    """The trees that a series of edits made, on rows that are read once."""

    def __init__(self, tree: Any, X: Any, y: Any, given: dict[str, Any]) -> None:
        template, table, columns = _repeatable(tree), as_table(X), None
        if is_fitted := tree.__sklearn_is_fitted__():
            # The program will learn its columns and levels from X alone, so the same is done here.
            schema, before = tree._model.schema, tree._model.tree
            tree = Edits.of(tree, X, y, **given).refit(before)
            if (positions := schema.locate(table, "the tree", [])) != list(range(table.n_columns)):
                X, columns = pd.concat(table.columns(positions), axis=1), schema.names
        start = Edits.of(template, X, y, **given)
        self._rows = Rows(start.rows.data.copied(), start.rows.groups)
        names = [name for name in given if given[name] is not None]
        self._recipe, self._place = Recipe(template, names, table.n_rows, columns), 0
        if is_fitted:
            self._versions = [self._like(start, tree, before)]
        else:
            self._versions = [_Version(start.refit(start.model.tree, sizing=""), [])]

    @staticmethod
    def _like(start: Edits, refitted: Any, before: Tree) -> _Version:
        """A tree with the splits of the user's: by `fit` if that gives them, or else one by one."""
        if not np.array_equal(refitted._model.tree.n_rows, before.n_rows):
            warn(["The tree was fitted on other rows. Its counts and values are now those of X."])
        elif isinstance(start.estimator, Greedy) and before.by_hand is None:
            with OneWarning(), warnings.catch_warnings(action="ignore"):
                fitted = start.grow()
            is_read_alike = fitted._model.schema.features == refitted._model.schema.features
            if is_read_alike and has_same_splits(fitted._model.tree, before):
                return _Version(fitted, [Call("fit", {})])
        tree, calls = spelled_out(refitted._model, start.model.schema)
        return _Version(start.refit(tree), calls)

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

    def edit(self, method: str, **options: Any) -> bool:
        """Make an edit, which ends all that could be redone, unless it would change nothing."""
        tree, calls = self.tried(method, **options), self._versions[self._place].calls
        if has_same_splits(tree._model.tree, self.model.tree):
            return False
        self._place += 1
        self._versions[self._place :] = [_Version(tree, [*calls, Call(method, options)])]
        return True

    def can_move(self, n_steps: int) -> bool:
        """Whether there is an edit to undo, for -1, or to redo, for 1."""
        return 0 <= self._place + n_steps < len(self._versions)

    def move(self, n_steps: int) -> None:
        """Undo or redo it, if there is."""
        self._place += n_steps * self.can_move(n_steps)


def _repeatable(tree: Any) -> Any:
    """An unfitted copy, with seeds if its growth or its folds are random."""
    template, source = clone(tree), getattr(tree, "random_state", 0)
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
