"""The few histograms kept alive, and which nodes may get theirs by subtraction."""

import numpy as np

from treejit._jit import NONE, Floats, Record, Records, helper, inlined, record
from treejit.engine.settings import GrowthParams
from treejit.engine.statistics import SQUARES, SUM, WEIGHT, loses_precision

#: A place for one histogram, and the rows it was first built from, which set its rounding noise.
SLOT = record(
    next_free="i8",  # free slots form a list that starts at slot 0
    centre="f8",
    weight="f8",
    squares="f8",
)


#: Always free: a node uses it when the others are taken, and gives it up before the next does.
SCRATCH_SLOT = 0


@helper
def take_slot(slots: Records, node: Record, stats: Floats, centre: float) -> None:
    """Give a node a slot, to be filled from its rows with targets less `centre`."""
    node["slot"] = slots[SCRATCH_SLOT]["next_free"]
    slot = slots[node["slot"]]
    offset = node["centre"] - centre
    slots[SCRATCH_SLOT]["next_free"] = slot["next_free"]
    slot["centre"], slot["weight"] = centre, node["weight"]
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
    slots["next_free"][-1] = 0
