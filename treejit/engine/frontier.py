"""The open nodes, as a heap: highest priority first, and the oldest among equals.

With equal priorities the heap is a queue, so growth is breadth-first. With gains as priorities,
growth is best-first. `progress["n_open"]` is the size of the heap.
"""

from treejit._jit import Indices, Record, Records, helper, inlined


@inlined
def _precedes(nodes: Records, a: int, b: int) -> bool:
    """Whether node `a` leaves the heap before node `b`."""
    first = nodes[a]["priority"]
    second = nodes[b]["priority"]
    return first > second or (first == second and a < b)


@helper
def push(heap: Indices, progress: Record, nodes: Records, node: int) -> None:
    """Add a node to the heap."""
    place = progress["n_open"]
    progress["n_open"] += 1
    while place:
        parent = (place - 1) >> 1
        if not _precedes(nodes, node, heap[parent]):
            break
        heap[place] = heap[parent]
        place = parent
    heap[place] = node


@helper
def pop(heap: Indices, progress: Record, nodes: Records) -> None:
    """Remove the node at `heap[0]`."""
    n_open = progress["n_open"] - 1
    progress["n_open"] = n_open
    last = heap[n_open]
    place = 0
    while 2 * place + 1 < n_open:
        child = 2 * place + 1
        if child + 1 < n_open and _precedes(nodes, heap[child + 1], heap[child]):
            child += 1
        if not _precedes(nodes, heap[child], last):
            break
        heap[place] = heap[child]
        place = child
    heap[place] = last


@inlined
def priority_of(score: float, tolerance: float) -> float:
    """Return a score rounded to 30 bits, so that leaves which tie but for rounding go by age."""
    if abs(score) <= tolerance:
        return 0.0
    scaled = score * (2.0**23 + 1.0)  # Veltkamp's splitting drops the 23 lowest bits
    return scaled - (scaled - score)
