"""Passes over a tree that decide which splits to keep. A child's id is above its parent's."""

import math

from treejit.kernels.compiler import helper, kernel
from treejit.kernels.layout import NONE, Flags, Floats, Ints

SQUARED_LOSS, ABSOLUTE_LOSS, BRIER_LOSS, ERROR_LOSS, LOG_LOSS = range(5)
_LEAST_SHARE = 2.0**-52  # keeps the log loss finite


@helper
def _merge(links: Ints, keys: Floats, a: int, b: int) -> int:
    """Join two skew heaps of nodes, highest key first. `links` holds each node's two branches."""
    root = last = NONE
    while a != NONE or b != NONE:
        if a == NONE or (b != NONE and (keys[b] > keys[a] or (keys[b] == keys[a] and b < a))):
            a, b = b, a
        if last == NONE:
            root = a
        else:
            links[last, 0] = a
        if b == NONE:
            break
        last, a = a, links[a, 1]
        links[last, 1] = links[last, 0]
    return root


@kernel
def rate_splits(left: Ints, gains: Floats, links: Ints, sizes: Floats, strengths: Floats) -> None:
    """Give each split its strength: the best gain per split of any subtree that starts there.

    A split absorbs the strongest groups below it for as long as they raise its mean, so the whole
    takes n log n. `gains` is overwritten, and `links` starts as NONE.
    """
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        if child < 0:
            continue
        first, second = (
            child if left[child] >= 0 else NONE,
            child + 1 if left[child + 1] >= 0 else NONE,
        )
        top, sizes[node] = _merge(links, strengths, first, second), 1.0
        while top != NONE and strengths[top] * sizes[node] >= gains[node]:
            gains[node] += gains[top]
            sizes[node] += sizes[top]
            top = _merge(links, strengths, links[top, 0], links[top, 1])
        strengths[node], links[node, 0] = gains[node] / sizes[node], top


@kernel
def order_splits(left: Ints, strengths: Floats, links: Ints, order: Ints) -> None:
    """List splits from `order[0]` on: always the strongest one whose parent is already listed."""
    top = order[0] if len(order) else NONE
    for i in range(len(order)):
        order[i] = node = top
        top = _merge(links, strengths, links[node, 0], links[node, 1])
        for child in range(left[node], left[node] + 2):
            if left[child] >= 0:
                top = _merge(links, strengths, top, child)


@helper
def _loss_of(value: Floats, summary: float, loss: int, target: float) -> float:
    if loss <= ABSOLUTE_LOSS:
        error = abs(value[0] - target)
        return error * error if loss == SQUARED_LOSS else error
    share = value[int(target)] if target >= 0.0 else 0.0
    if loss == BRIER_LOSS:
        return max(1.0 - 2.0 * share + summary, 0.0)
    return 1.0 * (summary != target) if loss == ERROR_LOSS else -math.log(max(share, _LEAST_SHARE))


@kernel
def add_losses(
    parent: Ints,
    values: Floats,
    summaries: Floats,
    loss: int,
    rows: tuple[Ints, Floats, Floats],
    sums: Floats,
) -> None:
    """Add each row's w x loss, w² x loss and w² x loss² to every node above its leaf.

    `rows` holds leaves, targets and weights. `summaries` holds each node's sum of squared shares
    for the Brier score, or its class for the error count.
    """
    leaves, targets, weights = rows
    for i in range(len(leaves)):
        node, n_outputs = leaves[i], targets.shape[1]
        while node >= 0:
            amount = 0.0
            for k in range(n_outputs):
                amount += (
                    _loss_of(values[node, k], summaries[node, k], loss, targets[i, k]) / n_outputs
                )
            sums[0, node] += weights[i] * amount
            sums[1, node] += weights[i] * weights[i] * amount
            sums[2, node] += weights[i] * weights[i] * amount * amount
            node = parent[node]


@kernel
def mark_useless(left: Ints, losses: Floats, is_useless: Flags) -> None:
    """Mark the nodes that do as well alone as with any splits below. `losses` is overwritten."""
    for node in range(len(left) - 1, -1, -1):
        if left[node] >= 0:
            below = losses[left[node]] + losses[left[node] + 1]
            is_useless[node] = losses[node] <= below * (1.0 + 1e-12)
            losses[node] = min(losses[node], below)
