"""Cutting a fitted tree back."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from sklearn.base import clone
from sklearn.utils import Bunch

from treejit._docstrings import HELD_OUT_ROWS, TRAINING_ROWS, documented
from treejit.data.fingerprint import PRUNING
from treejit.data.messages import count
from treejit.engine import criterion_class
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import FLAG, checked, has_held_out, one_of, real, whole
from treejit.methods.pruning import cost_complexity, held_out
from treejit.methods.pruning.cheapest import cheapest_of_size
from treejit.methods.pruning.losses import CLASS_LOSSES, NUMBER_LOSSES, Loss
from treejit.methods.scoring import functions_of
from treejit.model import Model
from treejit.model.size_steps import Step, followed_by, step


class Prunable(Estimator):
    """An estimator of one tree, which can be made smaller."""

    @documented(HELD_OUT_ROWS)
    def prune(
        self,
        X: Any = None,
        y: Any = None,
        *,
        loss: str | None = None,
        n_leaves: int | None = None,
        ccp_alpha: float | None = None,
        nodes: Iterable[int] | int | None = None,
        redundant: bool = False,
        sample_weight: Any = None,
    ) -> Self:
        """Cut the tree back.

        Several ways apply in this order: `nodes`, held-out rows, `ccp_alpha`, `n_leaves` and
        `redundant`. Only `nodes` removes a split that was set by hand.

        Parameters
        ----------
        X : table
            Held-out rows. Keep the subtree with the least `loss` on them; of equals, the smallest.
        loss : str
            For classes "brier", "misclassification", "log_loss" or "cost". The default is "cost" if
            there are `costs`, and else "brier". For numbers "squared_error", "absolute_error" or
            "poisson" (the deviance); by default, that of the criterion.
        n_leaves : int
            Keep this many leaves, from the splits that cost-complexity pruning keeps longest. With
            `costs`, keep those whose decisions cost the least on the training rows.
        ccp_alpha : float
            Cost-complexity pruning at this price of a leaf.
        nodes : int or list of int
            Make these nodes leaves.
        redundant : bool
            Merge siblings that predict the same.

        Returns
        -------
        estimator
            A new fitted tree, with its own node ids. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> full = tj.DecisionTreeClassifier().fit(X[::3], y[::3])
        >>> full.get_n_leaves(), full.prune(X[1::3], y[1::3]).get_n_leaves()
        (9, 6)
        """
        model = self._as_now_described(self._model)
        tree = model.tree
        output = model.output
        ways = list[str]()
        steps = list[Step]()

        def record(way: str, how: str, detail: Any = None) -> None:
            ways.append(way)
            steps.append(step(how, tree.n_leaves, detail))

        if nodes is not None:
            ids = nodes if isinstance(nodes, Iterable) else [nodes]
            tree = tree.collapsed([tree.checked_node(node) for node in ids])
            record("at chosen nodes", "pruned at nodes")
        if has_held_out(X, y, sample_weight):
            judge = self._held_out_loss(model, loss)
            data = self._read_labelled(X, y, sample_weight)
            with self._pool(data.matrix.n_rows // 2) as pool:
                tree = held_out.least_loss(tree, output, data, judge, pool)
            model = model.shaped_by(data, PRUNING)
            record(f"on {count(data.matrix.n_rows, 'row')}", "pruned on rows", data.matrix.n_rows)
        elif loss is not None:
            raise ValueError("loss needs validation data: prune(X, y).")
        if ccp_alpha is not None:
            tree = cost_complexity.at_alpha(tree, checked("ccp_alpha", ccp_alpha, [real()]))
            record(f"at ccp_alpha={ccp_alpha:.3g}", "pruned at a price", float(ccp_alpha))
        if n_leaves is not None:
            n_leaves = checked("n_leaves", n_leaves, [whole(1)])
            if output.has_costs:
                tree = cheapest_of_size(tree, output, n_leaves)
            else:
                tree = cost_complexity.to_size(tree, n_leaves)
            record("to size", "pruned to size")
        if checked("redundant", redundant, [FLAG]):
            tree = held_out.without_redundant(tree, output)
            record("of redundant splits", "pruned of redundant splits")
        if not ways:
            raise ValueError("Say how to prune: X and y, n_leaves, ccp_alpha, nodes or redundant.")
        fit_info = model.lasting_info | {"is_edited": True}
        fit_info["size_steps"] = followed_by(model, *steps)
        if tree.n_leaves < model.tree.n_leaves:
            fit_info["sizing"] = "pruned " + " and ".join(ways)
        if ccp_alpha is not None and len(ways) == 1 and "ccp_alpha" in self._model.fit_info:
            fit_info["ccp_alpha"] = max(float(ccp_alpha), self._model.fit_info["ccp_alpha"])
        return self._with(replace(model, trees=(tree,), fit_info=fit_info))

    @documented(TRAINING_ROWS)
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The prices of a leaf at which the unpruned tree of these rows shrinks.

        This estimator is unchanged, and need not be fitted.

        Returns
        -------
        Bunch
            The strictly rising `ccp_alphas`, and beside them the `impurities` and `n_leaves`.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> path = tj.DecisionTreeClassifier(max_depth=2).cost_complexity_pruning_path(X, y)
        >>> path.n_leaves.tolist()
        [4, 3, 2, 1]
        """
        tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_
        return Bunch(**cost_complexity.path_of(tree, cost_complexity.collapse_alphas(tree)))

    def _held_out_loss(self, model: Model, given: str | None) -> Loss:
        if model.is_custom and given is None:
            return functions_of(self._criterion)
        if model.targets[0].columns:
            raise ValueError(f"loss={given!r} needs a model that predicts y. Leave it out.")
        losses = CLASS_LOSSES if model.n_classes else NUMBER_LOSSES
        criterion = criterion_class(model.fit_info["criterion"])
        usual = "cost" if model.output.has_costs else criterion.held_out_loss
        return checked("loss", given or usual, [one_of(*losses)])
