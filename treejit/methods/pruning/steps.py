"""Pruning a fitted tree in one or more ways, and recording those ways in its model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from treejit._jit import Threads
from treejit.data import Dataset
from treejit.data.fingerprint import PRUNING
from treejit.data.messages import count
from treejit.methods.pruning import cost_complexity, held_out
from treejit.methods.pruning.cheapest import cheapest_of_size
from treejit.model import Model, Tree
from treejit.model.leaves import Loss
from treejit.model.records import SizeStep


class Pruning:
    """One call of `prune`. Each method cuts the tree back further, and `result` ends the call."""

    def __init__(self, model: Model) -> None:
        self.model = model  # with the tree as it is so far
        self.steps: list[SizeStep] = []
        self._unpruned = model
        self._ways: list[str] = []  # the steps in words

    def at_nodes(self, nodes: Iterable[Any]) -> None:
        """Make some nodes leaves."""
        tree = self.model.tree
        pruned = tree.collapsed([tree.checked_node(node) for node in nodes])
        self._record(pruned, "at chosen nodes", "pruned at nodes")

    def on_rows(self, data: Dataset, loss: Loss, threads: Threads) -> None:
        """Keep the subtree that has the least loss on some held-out rows."""
        n_rows = data.matrix.n_rows
        with threads.pool(n_rows // 2) as pool:
            pruned = held_out.least_loss(self.model, data, loss, pool)
        self.model = self.model.shaped_by(data, PRUNING)
        self._record(pruned, f"on {count(n_rows, 'row')}", "pruned on rows", n_rows)

    def at_price(self, ccp_alpha: float) -> None:
        """Apply cost-complexity pruning at this price of a leaf."""
        pruned = cost_complexity.at_alpha(self.model.tree, ccp_alpha)
        self._record(pruned, f"at ccp_alpha={ccp_alpha:.3g}", "pruned at a price", float(ccp_alpha))

    def to_size(self, n_leaves: int) -> None:
        """Keep so many leaves: the cheapest if there are costs, or else the strongest splits."""
        if self.model.leaves.has_costs:
            pruned = cheapest_of_size(self.model, n_leaves)
        else:
            pruned = cost_complexity.to_size(self.model.tree, n_leaves)
        self._record(pruned, "to size", "pruned to size")

    def of_redundant_splits(self) -> None:
        """Merge siblings that predict the same."""
        pruned = held_out.without_redundant(self.model)
        self._record(pruned, "of redundant splits", "pruned of redundant splits")

    def _record(self, pruned: Tree, way: str, how: str, detail: Any = None) -> None:
        self.model = self.model.with_tree(pruned)
        self.steps.append(SizeStep(how, pruned.n_leaves, detail))
        self._ways.append(way)

    def result(self) -> Model:
        """The pruned model."""
        unpruned = self._unpruned
        tree = self.model.tree
        size_steps = unpruned.steps_after(*self.steps)
        origin = replace(unpruned.origin, is_edited=True, size_steps=size_steps)
        if tree.n_leaves < unpruned.tree.n_leaves:
            origin = replace(origin, sizing="pruned " + " and ".join(self._ways))
        model = self.model.with_trees([tree], origin)
        is_by_price_alone = [step.how for step in self.steps] == ["pruned at a price"]
        if is_by_price_alone and unpruned.ccp_alpha is not None:  # so a fit would give this tree
            model = replace(model, ccp_alpha=max(self.steps[0].detail, unpruned.ccp_alpha))
        return model
