"""Ways to find one feature's best split at a node. `choice.py` picks among them.

A splitter is a module with `search_feature(space, sample, node, column, order)`, which passes that
feature's promising splits to `ties.consider`. `order` is the feature's place in the line that
settles ties, and a splitter adds each cut's place within the feature to it. A splitter knows the
criterion only by the functions in `criteria/criterion.py`, and by `search.traits`.
"""
