"""A tree in Graphviz's DOT language."""

from treejit.data.messages import count
from treejit.model import LEAF, Model, words
from treejit.model.conditions import Steps

_MOST_LEVELS = 12  # that an edge lists
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_STYLES = 'node [shape=box, style=rounded, fontname="Helvetica"]', 'edge [fontname="Helvetica"]'
_LEAF_STYLE = 'style="rounded,filled", fillcolor="#e3eef7"'


def to_dot(model: Model) -> str:
    """Return a graph with a box for each node's rows and prediction, and each edge's condition."""
    tree = model.tree
    steps = Steps(tree, model.schema)
    statements = list(_STYLES)
    for node in range(tree.node_count):
        statements.append(_box(model, node))
        if node != 0:
            condition = words.describe(steps.into(node), _MOST_LEVELS)
            statements.append(f"{tree.parent[node]} -> {node} [{_label([condition])}]")
    body = "".join(f"  {statement};\n" for statement in statements)
    return f"digraph tree {{\n{body}}}\n"


def _box(model: Model, node: int) -> str:
    tree = model.tree
    lines = [model.leaves.describe(node), f"[{node}] {count(int(tree.n_rows[node]), 'row')}"]
    if tree.is_by_hand(node):
        lines.append(f"split {words.BY_HAND}")
    if tree.left[node] == LEAF:
        return f"{node} [{_label(lines)}, {_LEAF_STYLE}]"
    return f"{node} [{_label(lines)}]"


def _label(lines: list[str]) -> str:
    text = "\\n".join(line.translate(_ESCAPES) for line in lines)
    return f'label="{text}"'
