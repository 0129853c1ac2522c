"""The steps that gave a tree its size, as `fit_info["size_steps"]` records them for the report."""

from collections.abc import Mapping
from typing import Any

from treejit.model.fitted import Model

#: Each way to change a tree, and the type of the detail that is recorded with it.
DETAILS: dict[str, Any] = {
    "grown": dict,  # the limits, by their parameters' names
    "searched": dict,  # the same, for an optimal tree
    "cross-validated": str,  # "cv" or "1se"
    "pruned at a price": float,
    "pruned on rows": int,  # their number
    "pruned at nodes": type(None),
    "pruned to size": type(None),
    "pruned of redundant splits": type(None),
    "edited": type(None),
    "rounded": type(None),
    "refitted": type(None),
    "unknown": type(None),  # the start of a forest's tree, or of one from an earlier format
}

Step = dict[str, Any]


def step(how: str, n_leaves: int, detail: Any = None) -> Step:
    """One step, and the number of leaves after it."""
    return {"how": how, "n_leaves": int(n_leaves), "detail": detail}


def followed_by(model: Model, *later: Step) -> list[Step]:
    """A tree's steps so far, and some more. A run of edits is one step."""
    steps = list(model.fit_info.get("size_steps", [step("unknown", model.tree.n_leaves)]))
    for new in later:
        if steps and steps[-1]["how"] == new["how"] == "edited":
            steps.pop()
        steps.append(new)
    return steps


def is_step(given: Any) -> bool:
    """Whether something that was restored from a file is a step."""
    if not isinstance(given, Mapping) or set(given) != {"how", "n_leaves", "detail"}:
        return False
    detail = given["detail"]
    if type(given["n_leaves"]) is not int or type(detail) is not DETAILS.get(given["how"]):
        return False
    return not isinstance(detail, dict) or all(type(x) in (int, float) for x in detail.values())
