"""A tree as an indented outline."""

from treejit.data.messages import count
from treejit.model import words
from treejit.model.conditions import condition_into
from treejit.model.fitted import Model
from treejit.model.tree import LEAF

_MOST_INDENTS = 40  # deeper lines state their depth, so that the text grows linearly


def to_text(model: Model, max_depth: int | None = None) -> str:
    """One line for each node: its id, condition, rows and prediction."""
    tree, lines = model.tree, []
    stack = [(0, "")]
    while stack:
        node, indent = stack.pop()
        depth, left = int(tree.depth[node]), int(tree.left[node])
        if node:
            is_last = node % 2 == 0
            branch = indent + ("└─ " if is_last else "├─ ")
            condition = words.describe(condition_into(tree, model.schema, node))
            if depth <= _MOST_INDENTS:
                indent += "   " if is_last else "│  "
            else:
                branch += f"(depth {depth}) "
        else:
            branch, condition = "", words.label(model.target.name)
        is_cut = left != LEAF and max_depth is not None and depth >= max_depth
        rows, outcome = (
            count(int(tree.n_rows[node]), "row"),
            words.outcome(tree, model.target, node),
        )
        arrow = " → " if left == LEAF else ", "
        lines.append(f"{branch}[{node}] {condition}: {rows}{arrow}{outcome}{' …' * is_cut}")
        if left != LEAF and not is_cut:
            stack += [(left + 1, indent), (left, indent)]
    return "\n".join(lines)
