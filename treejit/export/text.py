"""A tree as an indented outline."""

from collections.abc import Callable

from treejit.data.messages import count
from treejit.model import words
from treejit.model.conditions import condition_into
from treejit.model.fitted import Model
from treejit.model.tree import LEAF

_MOST_INDENTS = 40  # deeper lines state their depth, so that the text grows linearly


def to_text(model: Model, max_depth: int | None = None) -> str:
    """The whole tree, or its first levels."""
    lines = outline_text(
        model,
        lambda node: words.describe(condition_into(model.tree, model.schema, node)),
        0,
        lambda node: max_depth is None or model.tree.depth[node] < max_depth,
    )
    return "\n".join(lines)


def outline_text(
    model: Model, describe: Callable[[int], str], root: int, is_open: Callable[[int], bool]
) -> list[str]:
    """One line for each node: its id, condition, rows and prediction."""
    tree, lines = model.tree, []
    stack = [(root, "")]
    while stack:
        node, indent = stack.pop()
        depth, left = int(tree.depth[node] - tree.depth[root]), int(tree.left[node])
        if node != root:
            is_last = node % 2 == 0
            branch = indent + ("└─ " if is_last else "├─ ")
            condition = describe(node)
            if depth <= _MOST_INDENTS:
                indent += "   " if is_last else "│  "
            else:
                branch += f"(depth {depth}) "
        else:
            branch, condition = "", words.target_names(model)
        is_cut = left != LEAF and not is_open(node)
        rows, outcome = count(int(tree.n_rows[node]), "row"), words.outcome(model, node)
        arrow = " → " if left == LEAF else ", "
        lines.append(f"{branch}[{node}] {condition}: {rows}{arrow}{outcome}{' …' * is_cut}")
        if left != LEAF and not is_cut:
            stack += [(left + 1, indent), (left, indent)]
    return lines
