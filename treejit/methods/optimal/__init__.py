"""Optimal trees: of all the trees up to some depth, the one with the least cost.

A tree's *cost* is its training loss plus a *price* for each leaf. The files, from the top down:

- `improve.py` grows the greedy tree, and replaces ever taller subtrees of it with the best.
- `candidates.py` holds the tree that is being improved, and turns it into a `Tree` at the end.
- `search.py` finds the best subtree of one node, by branch and bound over the node's cuts.
- `cuts.py` holds the lower bounds that rule most cuts out unsolved.
- `depth_two.py` and `sweeps.py` solve nodes of depth two, where nearly all the time goes.
- `problem.py` holds the objective and the sorted lists of rows, and solves nodes of depth one.
- `orderings.py` turns features into orders of the rows, so that every split is a cut of one.

`docs/architecture.md` explains the search, and `docs/optimal.md` says what is proved.
"""
