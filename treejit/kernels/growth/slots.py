"""The few histograms kept alive, and which nodes may get theirs by subtraction."""

from treejit.kernels.compiler import helper, inlined
from treejit.kernels.layout import NONE, SQUARES, SUM, WEIGHT, Floats, Record, Records, Rules
from treejit.kernels.search.node import drowns

#: Always free: a node uses it when the others are taken, and gives it up before the next does.
PASSING_SLOT = 0


@inlined
def wants_histogram(node: Record, tally: Floats, rules: Rules) -> bool:
    """Whether a node is to be searched by bins."""
    is_large = node["stop"] - node["start"] > rules.small_rows
    return is_large and node["is_open"] and not drowns(tally[WEIGHT], node)


@helper
def take_slot(slots: Records, node: Record, tally: Floats, centre: float) -> None:
    """Give a node a slot, to be filled from its rows with targets less `centre`."""
    node["slot"] = slots[PASSING_SLOT]["next_free"]
    slot, offset = slots[node["slot"]], node["centre"] - centre
    slots[PASSING_SLOT]["next_free"] = slot["next_free"]
    slot["centre"], slot["weight"] = centre, tally[WEIGHT]
    slot["squares"] = tally[SQUARES] + offset * (2.0 * tally[SUM] + offset * tally[WEIGHT])


@inlined
def release_slot(slots: Records, node: Record) -> None:
    """Take a node's slot back, if it has one."""
    if node["slot"] > PASSING_SLOT:
        slots[node["slot"]]["next_free"] = slots[PASSING_SLOT]["next_free"]
        slots[PASSING_SLOT]["next_free"] = node["slot"]
    node["slot"] = NONE


@inlined
def is_sound(slot: Record, node: Record, rules: Rules, is_weighted: bool) -> bool:
    """Whether the slot's rounding noise is far below what the node must resolve."""
    if is_weighted and drowns(slot["weight"], node):
        return False
    return rules.n_classes > 0 or slot["squares"] <= 2.0**10 * node["cost"]
