"""Which of a tree's nodes the editor shows, and its picture of those nodes."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from treejit.display.picture import Picture
from treejit.display.scene import Scene
from treejit.model import LEAF, Tree

#: The way from the root to a node: 0 for each step left, and 1 for each step right. An edit may
#: change a node's id, but not its route.
Route = tuple[int, ...]


def route_to(tree: Tree, node: int) -> Route:
    """Return the route from the root to a node."""
    steps = tree.path_to(node)[1:]
    return tuple(0 if step % 2 == 1 else 1 for step in steps)  # a left child's id is odd


def follow(tree: Tree, route: Route) -> int:
    """Return the node at the end of a route, or the leaf at which the tree stops short of that."""
    node = 0
    for side in route:
        if tree.left[node] == LEAF:
            break
        node = int(tree.left[node]) + side
    return node


@dataclass(frozen=True, eq=False)
class FoldedScene(Scene):
    """A scene in which the user has folded or unfolded some nodes."""

    #: The user's choices. Any other split is opened if an ordinary scene would open it.
    is_unfolded: Mapping[Route, bool] = field(default_factory=dict)

    @cached_property
    def opened(self) -> set[int]:
        tree = self.model.tree
        usually_opened = super().opened
        opened = set()
        waiting: deque[tuple[int, Route]] = deque([(0, ())])
        while waiting:
            node, route = waiting.popleft()
            left = int(tree.left[node])
            if left != LEAF and self.is_unfolded.get(route, node in usually_opened):
                opened.add(node)
                waiting.append((left, (*route, 0)))
                waiting.append((left + 1, (*route, 1)))
        return opened

    def _how_to_unfold(self, node: int) -> str:
        return "In the editor, choose it to unfold it."


def picture_view(picture: Picture) -> dict[str, Any]:
    """Return a picture's SVG, and the place and name of each of its nodes in reading order."""
    scene = picture._scene
    tree = scene.model.tree
    drawing = picture._drawing
    nodes = []
    for node in scene.nodes:
        condition = "all rows" if node == 0 else scene.described(node)
        prediction = scene.model.leaves.describe(node)
        entry = {
            "id": node,
            "parent": int(tree.parent[node]),
            "depth": scene.depth(node),
            "is_open": None if tree.left[node] == LEAF else node in scene.opened,
            "area": [round(float(pixels), 1) for pixels in drawing.areas[node]],
            "label": f"Node {node}, {condition}: {scene.rows_text(node)}, {prediction}",
        }
        nodes.append(entry)
    return {"svg": drawing.svg(is_whole=False), "nodes": nodes}
