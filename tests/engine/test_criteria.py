"""Every criterion in `CRITERIA`, a new one too, is held to a naive search by its own definition."""

from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests import reference
from tests.processes import run_python
from tests.test_docs import EXAMPLE
from treejit.engine.criteria import CRITERIA
from treejit.engine.criteria.gini import Gini


def own_cost(kind, y, w):
    """Weight times impurity, from the criterion's `cost` or `loss` run as plain Python."""
    if kind.for_classes:
        return kind.cost(None, np.r_[len(y), w.sum(), np.bincount(y, w, 3)])
    if kind.adds_histograms():  # it has no `loss`, but sums of squares
        return kind.cost(None, np.array([len(y), w.sum(), w @ y**2, w @ y]))
    value = reference.median(y, w) if kind.leaf_kind == "median" else np.average(y, weights=w)
    return w @ [kind.loss(None, target, value) for target in y]


@pytest.mark.parametrize("name", CRITERIA)
@pytest.mark.parametrize("max_bins", [4, 256])
@pytest.mark.parametrize("seed", range(3))
def test_every_node_has_the_best_split_by_the_criterions_own_cost(name, max_bins, seed):
    kind, rng = CRITERIA[name], np.random.default_rng(seed)
    X = pd.DataFrame({"smooth": rng.normal(size=80), "tied": rng.integers(0, 6, 80) * 1.0})
    signal = X["smooth"].to_numpy() + np.sin(X["tied"].to_numpy()) + rng.normal(size=80)
    X["smooth"] = X["smooth"].mask(rng.random(80) < 0.1)
    X["text"] = rng.choice(list("abcd"), 80)
    y = np.digitize(signal, [-0.5, 1.0]) if kind.for_classes else 1 / (1 + np.exp(-signal))
    w = rng.random(80) + 0.1
    model = tj.DecisionTreeClassifier() if kind.for_classes else tj.DecisionTreeRegressor()
    model.set_params(criterion=name, max_depth=3, max_bins=max_bins, category_penalty=0)
    tree = model.fit(X, y, w)._model.tree
    columns = np.array([reference.as_numbers(X[column]) for column in X])
    reached = reference.rows_by_node(tree, columns, np.arange(80))

    def cost(*parts):
        return sum(own_cost(kind, y[rows], w[rows]) for rows in parts)

    assert tree.n_leaves > 3
    for node in tree.split_nodes:
        rows = reached[node]
        assert tree.impurity[node] * tree.weight[node] == pytest.approx(cost(rows))
        least = min(
            cost(rows[left], rows[~left])
            for values, column in zip(columns, X, strict=True)
            for left in reference.candidates(values[rows], column == "text")
        )
        assert cost(reached[tree.left[node]], reached[tree.right[node]]) <= least + 1e-9


def test_a_new_impurity_cannot_inherit_anothers_gain():
    with pytest.raises(TypeError, match="Subclass ClassCounts or MeanLoss, not Gini"):
        type("Hellinger", (Gini,), {"cost": staticmethod(lambda search, stats: 0.0)})


def test_the_manuals_criterion_grows_its_own_tree():
    manual = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
    script = EXAMPLE.findall(manual)[1][0] + dedent("""
        import treejit as tj
        tj.engine.CRITERIA["hellinger"] = Hellinger
        tree = tj.DecisionTreeClassifier(criterion="hellinger").fit([[1], [2], [3]], [0, 1, 1])
        print(*tree.tree_.impurity)
    """)
    impurities = run_python(script, NUMBA_DISABLE_JIT="1").stdout.split()
    assert list(map(float, impurities)) == pytest.approx([(1 + 2**0.5) / 3**0.5 - 1, 0, 0])


def test_a_loss_that_is_not_rescaled_orders_levels_at_any_scale():
    script = dedent("""
        import math, numpy as np, pandas as pd, treejit as tj
        from treejit.engine.criteria.multi_output import MeanLoss
        class Gamma(MeanLoss):
            loss = staticmethod(lambda search, y, mean: y / mean - 1 - math.log(y / mean))
        tj.engine.CRITERIA["gamma"] = Gamma
        tree = tj.DecisionTreeRegressor(criterion="gamma", max_depth=1, category_penalty=0)
        for scale in 1e-13, 1.0, 1e300:
            tree.fit(pd.DataFrame({"t": list("abcd")}), np.array([1, 9, 1, 9]) * scale)
            print(tree.rules()["rule"].iloc[0])
    """)
    rules = run_python(script, NUMBA_DISABLE_JIT="1").stdout.splitlines()
    assert rules == ["t in {a, c}"] * 3
