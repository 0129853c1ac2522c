"""Ways to find one feature's best split at a node. `choice.py` picks among them.

A splitter is a module with `search_feature(space, sample, node, column, order)`, which passes that
feature's promising splits to `ties.consider`. It knows the criterion only by its interface.
"""
