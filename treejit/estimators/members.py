"""A forest's trees as estimators of their own, and a forest made from such trees."""

import weakref
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from treejit.data.feature import merge_features
from treejit.data.messages import examples, quote, warn
from treejit.estimators.hard_tree import HardTree
from treejit.model.fitted import Model
from treejit.training.quantiles import kept_of

_members: weakref.WeakKeyDictionary[Model, list[Any]] = weakref.WeakKeyDictionary()


def _warning_first(method: Any) -> Any:
    def edit(trees: "TreeList", *arguments: Any, **options: Any) -> Any:
        if not trees.is_edited:
            warn([
                "estimators_ gives a copy, so this edit does not change the forest. To change it, "
                "assign: forest.estimators_ = trees."
            ])  # fmt: skip
            trees.is_edited = True
        return method(trees, *arguments, **options)

    return edit


class TreeList(list[Any]):
    """A copy of a forest's list of trees, which warns when it is first edited in place.

    `+=` is quiet, as it is the first half of `forest.estimators_ += trees`.
    """

    is_edited = False

    append, extend, insert = map(_warning_first, (list.append, list.extend, list.insert))
    pop, remove, clear = map(_warning_first, (list.pop, list.remove, list.clear))
    sort, reverse = map(_warning_first, (list.sort, list.reverse))
    __setitem__, __delitem__ = map(_warning_first, (list.__setitem__, list.__delitem__))

    def __reduce__(self) -> Any:
        return list, (list(self),)


def members_of(model: Model, make_template: Callable[[], Any]) -> list[Any]:
    """Each tree as a fitted estimator: the same objects, for as long as the model lives."""
    if model not in _members:
        template, own = make_template(), model.notes.get("assigned", [])
        each = [*own, *[model.lasting_notes] * (len(model.trees) - len(own))]
        _members[model] = [
            template._with(replace(model, trees=(tree,), notes=notes))
            for tree, notes in zip(model.trees, each, strict=True)
        ]
    return _members[model]


def forest_of(members: Iterable[Any], before: Model | None, is_classifier: bool) -> Model:
    """The model that averages some fitted trees, in place of the one `before`."""
    if not isinstance(members, Iterable) or not (members := list(members)):
        raise ValueError("estimators_ must be a list of at least one fitted tree.")
    for place, member in enumerate(members):
        if not isinstance(member, HardTree):
            raise TypeError(
                f"estimators_ takes treejit's decision trees and optimal trees, but item {place} "
                f"is a {type(member).__module__.split('.')[0]} {type(member).__name__}."
            )
    parts = [member._model for member in members]
    trees, before = tuple(part.tree for part in parts), before or replace(parts[0], trees=())
    if trees == before.trees:
        return before
    for place, part in enumerate(parts):
        if difference := _difference(part, before, is_classifier):
            raise ValueError(
                f"Tree {place} cannot join this forest: {difference}. The trees of a forest must "
                "be fitted on the same columns, levels and classes."
            )
    schemas = {id(model.schema): model.schema for model in (before, *parts)}.values()
    features = map(merge_features, zip(*(schema.features for schema in schemas), strict=True))
    notes = parts[0].lasting_notes | {"assigned": [part.lasting_notes for part in parts]}
    notes["n_assignments"] = before.notes.get("n_assignments", 0) + 1
    if "kept" in before.notes and set(trees) <= set(before.trees):
        notes["kept"] = kept_of(before, trees)
    return Model(replace(before.schema, features=tuple(features)), before.targets, trees, notes)


def _difference(tree: Model, forest: Model, is_classifier: bool) -> str:
    """In words, the first thing that would make the forest misread a tree."""
    if bool(tree.n_classes) != is_classifier:
        return f"it predicts {'classes' if tree.n_classes else 'numbers'}"
    if tree.schema is not forest.schema:
        if (names := tree.schema.names) != forest.schema.names:
            return f"its columns are {examples(names, 8)}, not {examples(forest.schema.names, 8)}"
        for own, other in zip(tree.schema.features, forest.schema.features, strict=True):
            if not own.reads_like(other):
                what = "other levels" if own.kind == other.kind else f"the kind {own.kind!r}"
                return f"its column {quote(own.name)} has {what}"
    if len(tree.targets) != len(forest.targets):
        return "it has another number of outputs"
    for mine, theirs in zip(tree.targets, forest.targets, strict=True):
        if mine.labels != theirs.labels:
            return f"its classes are {examples(mine.labels, 8)}, not {examples(theirs.labels, 8)}"
        if mine.name != theirs.name and "y" not in (mine.name, theirs.name):  # "y" is no name
            return f"it predicts {quote(mine.name)}, not {quote(theirs.name)}"
    return ""
