"""The open nodes, as a heap: highest priority first, and the oldest among equals.

With equal priorities that is a queue, so growth is breadth-first; with gains it is best-first.
"""

from treejit._jit import Indices, Record, Records, helper, inlined


@inlined
def _precedes(nodes: Records, a: int, b: int) -> bool:
    first = nodes[a]["priority"]
    second = nodes[b]["priority"]
    return first > second or (first == second and a < b)


@helper
def push(heap: Indices, progress: Record, nodes: Records, node: int) -> None:
    """Add a node."""
    place = progress["n_open"]
    progress["n_open"] += 1
    while place and _precedes(nodes, node, heap[(place - 1) >> 1]):
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = node


@helper
def pop(heap: Indices, progress: Record, nodes: Records) -> None:
    """Remove the node at `heap[0]`."""
    n_open = progress["n_open"] = progress["n_open"] - 1
    place = 0
    node = heap[n_open]
    while 2 * place + 1 < n_open:
        child = 2 * place + 1
        child += child + 1 < n_open and _precedes(nodes, heap[child + 1], heap[child])
        if not _precedes(nodes, heap[child], node):
            break
        heap[place] = heap[child]
        place = child
    heap[place] = node


@inlined
def priority_of(score: float, tolerance: float) -> float:
    """A score rounded to 30 bits, so that leaves which tie but for rounding go by age."""
    scaled = score * (2.0**23 + 1.0)
    return 0.0 if abs(score) <= tolerance else scaled - (scaled - score)
