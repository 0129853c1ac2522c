"""A forest's trees as estimators of their own, and a forest made from such trees."""

import weakref
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from treejit.data.messages import warn
from treejit.estimators.hard_tree import HardTree
from treejit.methods.forest.extending import member_infos, merge_trees
from treejit.model import Model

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
        template = make_template()
        _members[model] = [
            template._with(replace(model, trees=(tree,), fit_info=fit_info))
            for tree, fit_info in zip(model.trees, member_infos(model), strict=True)
        ]
    return _members[model]


def forest_of(members: Iterable[Any], before: Model | None, for_classes: bool) -> Model:
    """The model that averages some fitted trees, in place of the one `before`."""
    if not isinstance(members, Iterable) or not (members := list(members)):
        raise ValueError("estimators_ must be a list of at least one fitted tree.")
    for place, member in enumerate(members):
        if not isinstance(member, HardTree):
            raise TypeError(
                f"estimators_ takes treejit's decision trees and optimal trees, but item {place} "
                f"is a {type(member).__module__.split('.')[0]} {type(member).__name__}."
            )
    return merge_trees([member._model for member in members], before, for_classes)
