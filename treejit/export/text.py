"""A tree as an indented outline."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from treejit.data.messages import count
from treejit.model import LEAF, Model, words
from treejit.model.conditions import Steps

_Test = Callable[[int], Any]
_MOST_INDENTS = 40  # deeper lines state their depth, so that the text grows linearly


class Marks(NamedTuple):
    """What an outline is drawn with."""

    branch: str
    last_branch: str
    trunk: str
    arrow: str
    more: str


BOXES = Marks("├─ ", "└─ ", "│  ", " → ", " …")
ASCII = Marks("|- ", "`- ", "|  ", " -> ", " ...")


def to_text(model: Model, max_depth: int | None, is_ascii: bool) -> str:
    """The whole tree, or its first levels."""
    steps = Steps(model.tree, model.schema)
    n_levels = math.inf if max_depth is None else max_depth
    marks = ASCII if is_ascii else BOXES
    is_open = (model.tree.depth < n_levels).__getitem__
    lines = outline_text(model, lambda node: words.describe(steps.into(node)), 0, is_open, marks)
    return "\n".join(lines)


def outline_text(
    model: Model, describe: Callable[[int], str], root: int, is_open: _Test, marks: Marks
) -> list[str]:
    """One line for each node: its id, condition, rows and prediction."""
    tree = model.tree
    lines = []
    stack = [(root, "")]
    while stack:
        node, indent = stack.pop()
        depth = int(tree.depth[node] - tree.depth[root])
        left = int(tree.left[node])
        if node != root:
            is_last = node % 2 == 0
            branch = indent + (marks.last_branch if is_last else marks.branch)
            condition = describe(node) + f" ({words.BY_HAND})" * tree.is_by_hand(tree.parent[node])
            if depth <= _MOST_INDENTS:
                indent += "   " if is_last else marks.trunk
            else:
                branch += f"(depth {depth}) "
        else:
            branch = ""
            condition = model.target_names
        is_cut = left != LEAF and not is_open(node)
        rows = count(int(tree.n_rows[node]), "row")
        outcome = model.leaves.describe(node)
        arrow = marks.arrow if left == LEAF else ", "
        lines.append(f"{branch}[{node}] {condition}: {rows}{arrow}{outcome}{marks.more * is_cut}")
        if left != LEAF and not is_cut:
            stack += [(left + 1, indent), (left, indent)]
    return lines
