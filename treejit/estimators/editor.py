"""`editor`: where a tree's editing starts."""

from typing import Any

from treejit._docstrings import EDITED_ROWS, documented
from treejit.data import Dataset
from treejit.data.messages import CollectWarnings, import_extra
from treejit.display.editor.controller import Controller
from treejit.estimators.drawing import held_out_arguments
from treejit.estimators.editable_tree import EditableTree
from treejit.estimators.history import History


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
    After each edit it keeps the tree in a file of your own, and the next editor on the same
    columns offers to take that tree up again.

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
        On other rows that code raises. It calls a criterion that you wrote `criterion`.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> editor = tj.editor(tj.DecisionTreeClassifier(max_depth=2).fit(X, y), X, y)
    >>> print(editor.code)
    import treejit as tj
    <BLANKLINE>
    # X, y: the 344 training rows that the editor was given
    tj.check_rows(X, y, n_rows=344, checksum='d37ea588')
    tree = tj.DecisionTreeClassifier(max_depth=2)
    tree = tree.fit(X, y)
    <BLANKLINE>
    """
    if not isinstance(tree, EditableTree):
        raise TypeError(
            f"editor needs a treejit decision tree or optimal tree, not a {type(tree).__name__}."
        )
    import_extra("anywidget", "editor")
    from treejit.display.editor.widget import Editor  # whose imports are slow

    with CollectWarnings():
        history = History(tree, X, y, {"sample_weight": sample_weight, "groups": groups})
        tested = None if held_out is None else _read_held_out(history.estimator(), held_out)
    return Editor(Controller(history, tested))


def _read_held_out(tree: EditableTree, held_out: Any) -> Dataset:
    arguments = held_out_arguments(held_out)
    try:
        return tree._read_like_training(*arguments).copied()
    except ValueError as error:
        raise ValueError(f"In held_out: {error}") from None
