"""What "Grow from here" asks of `grow`, so that no split set by hand is lost."""

from collections.abc import Collection
from typing import Any

from treejit.methods.editing.arguments import column_argument
from treejit.model import Model


def growth_arguments(
    model: Model, starts: list[int], levels: int | None, excluded: Collection[int], has_budget: bool
) -> list[dict[str, Any]]:
    """Return the arguments of each call of `grow` that adds levels under the `starts`.

    Without `levels`, one call grows all the nodes to the estimator's limits. With `levels`, any
    budget of leaves is lifted, and the deepest nodes go first, since growth renumbers only deeper
    nodes.
    """
    exclusion: dict[str, Any] = {}
    if excluded:
        exclusion["exclude"] = [column_argument(model.schema, i) for i in sorted(excluded)]
    if levels is None:
        return [{"node": _one_or_list(starts), **exclusion}]
    if type(levels) is not int or levels < 1:
        raise ValueError("The levels to grow must be a whole number of at least 1.")
    depths = set(model.tree.depth[starts].tolist())
    calls = []
    for depth in sorted(depths, reverse=True):
        nodes = [node for node in starts if model.tree.depth[node] == depth]
        arguments = {"node": _one_or_list(nodes), **exclusion, "max_depth": depth + levels}
        if has_budget:
            arguments["max_leaf_nodes"] = None
        calls.append(arguments)
    return calls


def _one_or_list(nodes: list[int]) -> int | list[int]:
    """Return some nodes as a person would write them in the editor's code."""
    return nodes if len(nodes) > 1 else nodes[0]
