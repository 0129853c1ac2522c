"""Slots: the few places in which a thread keeps the histograms of its open nodes.

A slot passes from a parent to its larger child, whose histogram is found by subtraction. The
rounding noise of the first rows stays in the sums, so the slot remembers how large those sums were.
"""

import numpy as np

from treejit._jit import NONE, Floats, Record, Records, helper, inlined, record
from treejit.engine.settings import GrowthParams
from treejit.engine.statistics import SQUARES, SUM, WEIGHT, loses_precision

SLOT = record(
    next_free="i8",  # the free slots form a linked list, which starts and ends at SCRATCH_SLOT
    centre="f8",  # what the histogram subtracts from each target
    weight="f8",  # of the rows that the histogram was filled from
    squares="f8",  # those rows' weighted sum of (target - centre) ** 2
)

#: Always free. A node uses this slot when the others are taken, and releases it straight after.
SCRATCH_SLOT = 0


@helper
def take_slot(slots: Records, node: Record, stats: Floats, centre: float) -> None:
    """Give a node a slot, to be filled from its rows with targets less `centre`."""
    node["slot"] = slots[SCRATCH_SLOT]["next_free"]
    slot = slots[node["slot"]]
    slots[SCRATCH_SLOT]["next_free"] = slot["next_free"]
    slot["centre"] = centre
    slot["weight"] = node["weight"]
    offset = node["centre"] - centre  # the node's statistics have a centre of their own
    slot["squares"] = stats[SQUARES] + offset * (2.0 * stats[SUM] + offset * stats[WEIGHT])


@inlined
def release_slot(slots: Records, node: Record) -> None:
    """Take a node's slot back, if it has one."""
    if node["slot"] > SCRATCH_SLOT:
        slots[node["slot"]]["next_free"] = slots[SCRATCH_SLOT]["next_free"]
        slots[SCRATCH_SLOT]["next_free"] = node["slot"]
    node["slot"] = NONE


@inlined
def is_precise(slot: Record, node: Record, params: GrowthParams, is_weighted: bool) -> bool:
    """Whether the slot's rounding noise is far below what the node must resolve."""
    if is_weighted and loses_precision(slot["weight"], node):
        return False
    return params.n_classes > 0 or slot["squares"] <= 2.0**10 * node["cost"]


def free_all(slots: Records) -> None:
    """Put every slot on the free list."""
    slots["next_free"][:-1] = np.arange(1, len(slots), dtype=np.int64)
    slots["next_free"][-1] = SCRATCH_SLOT
