"""A node of a tree that is growing."""

from treejit._jit import record

NODE = record(
    start="i4",  # the node's rows lie at sample positions start to stop - 1
    stop="i4",
    depth="i4",
    left="i4",  # the left child's index, or NONE; the right child is the next node
    feature="i4",  # NONE until a split is found
    slot="i4",  # where the node's histogram is (see `slots.py`), or NONE
    level_start="i8",  # for a split of a category: where its levels begin in `Subtree.levels`
    n_levels="i4",  # and how many they are
    missing_left="?",  # missing values go left
    saw_missing="?",  # some of the node's rows lack the feature
    unlisted_left="?",  # for a split of a category: the levels that the node lacks go left
    is_sorted="?",  # the node's rows are in the sorted lists (see `splitters/presorted.py`)
    list_origin="i4",  # if so, the sample position at which those lists begin
    is_open="?",  # the node is impure, and the limits let it be split
    bin_below="i2",  # after a search by bins: the bin of `below`; else NONE
    bin_above="i2",  # and the bin of `above`
    row_below="u4",  # after a search by ranks: a row that holds `below`
    row_above="u4",  # and a row that holds `above`
    threshold="f8",
    below="f8",  # the greatest value that goes left, or NaN
    above="f8",  # the least value that goes right, or NaN
    weight="f8",
    cost="f8",  # weight times impurity
    centre="f8",  # the mean target, to rounding
    squared_range="f8",  # of the targets, which scales rounding; 1 if that is unknown, 0 if pure
    low="f8",  # the range that monotonic constraints leave for the node's value
    high="f8",
    priority="f8",  # in the frontier; once the node is searched, its split's score
    seed="u8",
)
