"""A tree in Graphviz's DOT language."""

from treejit.data.messages import count
from treejit.model import LEAF, Model, words
from treejit.model.conditions import Steps

_MOST_LEVELS = 12
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def _label(*lines: str) -> str:
    return 'label="' + "\\n".join(line.translate(_ESCAPES) for line in lines) + '"'


def to_dot(model: Model) -> str:
    """A box for each node, with its rows and prediction, and each edge's condition."""
    tree = model.tree
    steps = Steps(model.tree, model.schema)
    lines = ['node [shape=box, style=rounded, fontname="Helvetica"]', 'edge [fontname="Helvetica"]']
    for node in range(tree.node_count):
        rows = f"[{node}] {count(int(tree.n_rows[node]), 'row')}"
        fill = ', style="rounded,filled", fillcolor="#e3eef7"' * bool(tree.left[node] == LEAF)
        mark = [f"split {words.BY_HAND}"] * tree.is_by_hand(node)
        lines.append(f"{node} [{_label(model.leaves.describe(node), rows, *mark)}{fill}]")
        if node:
            condition = words.describe(steps.into(node), _MOST_LEVELS)
            lines.append(f"{tree.parent[node]} -> {node} [{_label(condition)}]")
    return "digraph tree {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"
