"""The subtree of a given size whose decisions cost the least on its training rows."""

import numpy as np

from treejit._jit import Floats
from treejit.methods.pruning.cost_complexity import warn_if_too_few
from treejit.model import LEAF, Output, Tree

_TIE_BREAK = 1e-9  # of the root's cost: of equally cheap subtrees, the purest is kept


def cheapest_of_size(tree: Tree, output: Output, n_leaves: int) -> Tree:
    """The subtree of so many leaves with the least cost. Splits set by hand are kept."""
    warn_if_too_few(tree, n_leaves)
    n_needed = int(np.count_nonzero(tree.is_protected)) + 1
    n_leaves = min(max(n_leaves, n_needed), tree.n_leaves)
    costs = _training_costs(tree, output)
    costs += _TIE_BREAK * (costs[0] or 1.0) * tree.cost / (tree.cost[0] or 1.0)
    costs[tree.is_protected] = np.inf
    # By node: the least cost of its subtrees that have 1, 2, 3, ... leaves.
    least: dict[int, Floats] = {}
    for node in np.flatnonzero(tree.depth < n_leaves)[::-1].tolist():
        least[node] = costs[node : node + 1]
        left = int(tree.left[node])
        most_leaves = n_leaves - int(tree.depth[node])
        if left != LEAF and most_leaves > 1:
            split = _least_sums(least[left], least[left + 1])
            least[node] = np.append(least[node], split)[:most_leaves]
    ends = []
    stack = [(0, n_leaves)]
    while stack:
        node, size = stack.pop()
        if size == 1:
            ends.append(node)
            continue
        left = int(tree.left[node])
        sizes = range(max(size - len(least[left + 1]), 1), min(len(least[left]), size - 1) + 1)
        _, on_left = min((least[left][k - 1] + least[left + 1][size - k - 1], k) for k in sizes)
        stack += [(left, on_left), (left + 1, size - on_left)]
    return tree.collapsed(ends)


def _training_costs(tree: Tree, output: Output) -> Floats:
    """What each node's decisions cost its own training rows, above the least that any could."""
    codes = output.codes_at(output.deciding(tree), range(tree.node_count))
    costs = np.zeros(tree.node_count)
    for i, target in enumerate(output.targets):
        shares = tree.observed[:, i, : target.n_classes]
        costs += (shares * target.regrets.T[codes[:, i]]).sum(axis=1)
    return costs * tree.observed_weight / tree.observed_weight[0]


def _least_sums(first: Floats, second: Floats) -> Floats:
    """For each k, the least of first[i] + second[k - i]."""
    shorter, longer = sorted((first, second), key=len)
    sums = np.full(len(first) + len(second) - 1, np.inf)
    for i, cost in enumerate(shorter):
        window = sums[i : i + len(longer)]
        np.minimum(window, longer + cost, out=window)
    return sums
