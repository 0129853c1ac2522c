"""Which of a tree's nodes the editor shows, and its picture of those."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from treejit.data.messages import count
from treejit.display.picture import Picture
from treejit.display.scene import Scene
from treejit.model import LEAF, Tree

#: A node's turns from the root, 0 for left and 1 for right. Unlike its id, that outlasts an edit.
Turns = tuple[int, ...]


def turns_to(tree: Tree, node: int) -> Turns:
    """The way to a node."""
    return tuple(1 - step % 2 for step in tree.path_to(node)[1:])


def follow(tree: Tree, turns: Turns) -> int:
    """The node at the end of a way, or the leaf at which the tree now stops short of that."""
    node = 0
    for turn in turns:
        node = node if tree.left[node] == LEAF else int(tree.left[node]) + turn
    return node


@dataclass(frozen=True, eq=False)
class FoldedScene(Scene):
    """A scene in which the user has folded or unfolded some nodes."""

    is_unfolded: Mapping[Turns, bool] = field(default_factory=dict)

    @cached_property
    def opened(self) -> set[int]:
        tree = self.model.tree
        usual = super().opened
        opened = set()
        waiting: list[tuple[int, Turns]] = [(0, ())]
        for node, turns in waiting:
            if tree.left[node] != LEAF and self.is_unfolded.get(turns, node in usual):
                opened.add(node)
                waiting += [(int(tree.left[node]) + turn, (*turns, turn)) for turn in (0, 1)]
        return opened

    def _how_to_unfold(self, node: int) -> str:
        return "In the editor, choose it to unfold it."


def picture_view(picture: Picture) -> dict[str, Any]:
    """The picture, and the place and name of each node in it, in reading order."""
    scene = picture._scene
    tree = scene.model.tree
    drawing = picture._drawing
    nodes = []
    for node in scene.nodes:
        condition = scene.described(node) if node else "all rows"
        facts = f"{count(int(tree.n_rows[node]), 'row')}, {scene.model.leaves.describe(node)}"
        nodes.append({
            "id": node,
            "parent": int(tree.parent[node]),
            "depth": scene.depth(node),
            "is_open": None if tree.left[node] == LEAF else node in scene.opened,
            "area": [round(float(x), 1) for x in drawing.areas[node]],
            "label": f"Node {node}, {condition}: {facts}",
        })  # fmt: skip
    return {"svg": drawing.svg(is_whole=False), "nodes": nodes}
