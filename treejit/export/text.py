"""A tree as an indented outline."""

from collections.abc import Callable
from typing import Any, NamedTuple

from treejit.data.messages import count
from treejit.model import LEAF, Model, words
from treejit.model.conditions import Steps

_MOST_INDENTS = 40  # deeper lines state their depth, so that the text grows linearly


class Marks(NamedTuple):
    """The characters with which an outline is drawn."""

    branch: str
    last_branch: str
    trunk: str
    arrow: str  # before a leaf's prediction
    more: str  # after a node whose children are not shown


BOXES = Marks("├─ ", "└─ ", "│  ", " → ", " …")
ASCII = Marks("|- ", "`- ", "|  ", " -> ", " ...")


def to_text(model: Model, max_depth: int | None, is_ascii: bool) -> str:
    """Return the outline of the whole tree, or of its first levels."""
    tree = model.tree
    steps = Steps(tree, model.schema)

    def describe(node: int) -> str:
        return words.describe(steps.into(node))

    def is_open(node: int) -> bool:
        return max_depth is None or tree.depth[node] < max_depth

    return "\n".join(outline_text(model, describe, 0, is_open, ASCII if is_ascii else BOXES))


def outline_text(
    model: Model,
    describe: Callable[[int], str],
    root: int,
    is_open: Callable[[int], Any],
    marks: Marks,
) -> list[str]:
    """Return a line for each node from `root` down, with its id, condition, rows and prediction.

    `describe(node)` gives the condition that leads to a node, and `is_open(node)` says whether to
    show the node's children.
    """
    tree = model.tree
    lines = []
    stack = [(root, "")]
    while stack:
        node, indent = stack.pop()
        if node == root:
            line = f"[{node}] {model.target_names}"
        else:
            depth = int(tree.depth[node] - tree.depth[root])
            is_right_child = node % 2 == 0
            line = indent + (marks.last_branch if is_right_child else marks.branch)
            if depth <= _MOST_INDENTS:
                indent += "   " if is_right_child else marks.trunk
            else:
                line += f"(depth {depth}) "
            line += f"[{node}] {describe(node)}"
            if tree.is_by_hand(tree.parent[node]):
                line += f" ({words.BY_HAND})"

        line += f": {count(int(tree.n_rows[node]), 'row')}"
        prediction = model.leaves.describe(node)
        left = int(tree.left[node])
        if left == LEAF:
            lines.append(f"{line}{marks.arrow}{prediction}")
        elif is_open(node):
            lines.append(f"{line}, {prediction}")
            stack.append((left + 1, indent))
            stack.append((left, indent))
        else:
            lines.append(f"{line}, {prediction}{marks.more}")
    return lines
