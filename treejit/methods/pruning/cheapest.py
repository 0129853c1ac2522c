"""The subtree of a given size whose decisions cost the least on its training rows."""

import numpy as np

from treejit._jit import Floats
from treejit.methods.pruning.cost_complexity import warn_if_too_few
from treejit.model import LEAF, Model, Tree

_TIE_BREAK = 1e-9  # of the root's cost: of equally cheap subtrees, the purest is kept


def cheapest_of_size(model: Model, n_leaves: int) -> Tree:
    """The subtree of so many leaves that has the least cost. Splits set by hand are kept."""
    tree = model.tree
    warn_if_too_few(tree, n_leaves)
    fewest_leaves = int(np.count_nonzero(tree.is_protected)) + 1
    n_leaves = min(max(n_leaves, fewest_leaves), tree.n_leaves)
    costs = _training_costs(model)
    costs += _TIE_BREAK * (costs[0] or 1.0) * tree.cost / (tree.cost[0] or 1.0)
    costs[tree.is_protected] = np.inf
    least_costs = _least_costs_by_size(tree, costs, n_leaves)

    # From the root down, share each node's leaves between its children as the least cost does.
    new_leaves = []
    stack = [(0, n_leaves)]
    while stack:
        node, size = stack.pop()
        if size == 1:
            new_leaves.append(node)
            continue
        left = int(tree.left[node])
        left_size = _best_left_size(least_costs[left], least_costs[left + 1], size)
        stack.append((left, left_size))
        stack.append((left + 1, size - left_size))
    return tree.collapsed(new_leaves)


def _training_costs(model: Model) -> Floats:
    """What each node's decisions cost its own training rows, above the least that any could."""
    tree = model.tree
    decisions = model.leaves.predicted_at(range(tree.node_count))
    costs = np.zeros(tree.node_count)
    for output, target in enumerate(model.targets):
        shares = tree.observed[:, output, : target.n_classes]
        costs += (shares * target.regrets.T[decisions[:, output]]).sum(axis=1)
    return costs * tree.observed_weight / tree.observed_weight[0]


def _least_costs_by_size(tree: Tree, costs: Floats, n_leaves: int) -> dict[int, Floats]:
    """For each node, the least cost of its subtrees that have 1, 2, 3, ... leaves."""
    least_costs: dict[int, Floats] = {}
    for node in np.flatnonzero(tree.depth < n_leaves)[::-1].tolist():
        least_costs[node] = costs[node : node + 1]
        left = int(tree.left[node])
        most_leaves = n_leaves - int(tree.depth[node])
        if left != LEAF and most_leaves > 1:
            when_split = _least_sums(least_costs[left], least_costs[left + 1])
            least_costs[node] = np.append(least_costs[node], when_split)[:most_leaves]
    return least_costs


def _least_sums(first: Floats, second: Floats) -> Floats:
    """For each k, the least of first[i] + second[k - i]."""
    shorter, longer = sorted((first, second), key=len)
    sums = np.full(len(first) + len(second) - 1, np.inf)
    for i, cost in enumerate(shorter):
        window = sums[i : i + len(longer)]
        np.minimum(window, longer + cost, out=window)
    return sums


def _best_left_size(left_costs: Floats, right_costs: Floats, size: int) -> int:
    """How many of a node's `size` leaves lie under its left child, at the least cost."""
    fewest = max(size - len(right_costs), 1)
    most = min(len(left_costs), size - 1)
    return min(range(fewest, most + 1), key=lambda k: left_costs[k - 1] + right_costs[size - k - 1])
