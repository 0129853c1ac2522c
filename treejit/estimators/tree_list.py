"""The list that a forest's `estimators_` gives."""

from typing import Any

from treejit.data.messages import warn


def _warning_first(method: Any) -> Any:
    """A method of `list`, which first warns that the forest will not change."""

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

    append = _warning_first(list.append)
    extend = _warning_first(list.extend)
    insert = _warning_first(list.insert)
    pop = _warning_first(list.pop)
    remove = _warning_first(list.remove)
    clear = _warning_first(list.clear)
    sort = _warning_first(list.sort)
    reverse = _warning_first(list.reverse)
    __setitem__ = _warning_first(list.__setitem__)
    __delitem__ = _warning_first(list.__delitem__)

    def __reduce__(self) -> Any:
        return list, (list(self),)
