"""A node of a tree that is growing."""

from treejit._jit import record

NODE = record(
    start="i4",
    stop="i4",
    depth="i4",
    left="i4",  # the right child follows it
    feature="i4",  # NONE until a split is found
    slot="i4",  # where its histogram is, or NONE
    level_start="i8",
    n_levels="i4",
    missing_left="?",
    saw_missing="?",
    is_sorted="?",  # its rows are in the sorted lists
    list_origin="i4",  # if so, the sample position at which those lists begin
    is_open="?",  # the limits let it be split
    near_bins=("i2", 2),  # those of the values on each side of the threshold, or NONE
    near_rows=("u4", 2),  # or, after a search by ranks, the rows that hold those values
    threshold="f8",
    below="f8",  # the values next to the threshold on each side, or NaN
    above="f8",
    weight="f8",
    cost="f8",  # weight times impurity
    centre="f8",  # its mean target, to rounding
    squared_range="f8",  # of its targets, which scales rounding; if that is unknown 1, if pure 0
    low="f8",  # the range that monotonic constraints leave for its value
    high="f8",
    priority="f8",
    seed="u8",
)
