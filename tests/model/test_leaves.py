"""Each kind of leaf is one class, and a new kind reaches every feature from one file."""

import re
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import HAZARD
from tests.processes import run_python
from tests.test_docs import EXAMPLE
from treejit.model.leaves import LEAF_KINDS, Leaves

PACKAGE = Path(tj.__file__).parent
MANUAL = Path(__file__).parents[2] / "docs/architecture.md"

USES_OF_THE_NEW_LEAF = dedent("""
    import numpy as np, pandas as pd, treejit as tj

    tj.engine.CRITERIA["gamma"] = Gamma
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(["small", "large"], 160)})
    X["noise"] = rng.integers(0, 4, 160)
    y = pd.Series(rng.gamma(2.0, np.where(X["kind"] == "large", 500.0, 5.0)), name="claim")
    X_new, y_new = X[100:], y[100:]
    tree = tj.DecisionTreeRegressor(criterion="gamma", max_depth=2, ccp_alpha="1se", cv=2)
    tree.fit(X[:100], y[:100]).save(path)
    tree = tj.load(path)
    assert tj.plot_pruning(tree).get_ylabel() == "mean gamma deviance"
    assert tree.get_n_leaves() == 2

    rules = tree.rules(X_new, y_new)
    means = y_new.groupby(tree.apply(X_new)).mean()[rules.index]
    np.testing.assert_allclose(rules["held_out_amount"], means)
    np.testing.assert_allclose(rules["held_out_low"] * rules["held_out_high"], means**2)
    np.testing.assert_allclose(tree.drift(X_new, y_new)["low"], rules["held_out_low"])
    assert "Amount:" in tree.plot(held_out=(X_new, y_new)).to_svg()
    assert tree.prune(X_new, y_new, loss="gamma").get_n_leaves() == 2

    from sklearn.metrics import mean_gamma_deviance

    deviance = mean_gamma_deviance(y_new, tree.predict(X_new))
    assert f"its mean gamma deviance is {deviance:.3g}" in tree.report(X_new, y_new)._repr_html_()
    editor = tj.editor(tree, X[:100], y[:100], held_out=(X_new, y_new))
    assert editor._controller.views["panel"]["title"] == "Amount"

    # The members that have defaults can be replaced one at a time.
    r_squared = f"accounts for, is {tree.score(X_new, y_new):.0%}"
    Amount.score = lambda self, predicted, y, weights: -np.mean(np.abs(predicted - y))
    Amount.value_text = lambda self, value, digits: f"€{value:.0f}"
    assert np.isclose(tree.score(X_new, y_new), -np.mean(np.abs(tree.predict(X_new) - y_new)))
    assert r_squared in tree.report(X_new, y_new)._repr_html_()
    assert "€" in tree.to_text() and "€" in tree.plot().to_svg()

    Gamma.leaf_kind = "amuont"
    try:
        tree.fit(X, y)
    except ValueError as error:
        print("'amuont'" in str(error) and "done")
""")


def test_the_manuals_kind_of_leaf_reaches_every_feature(tmp_path):
    leaf, criteria = (code for code, _ in EXAMPLE.findall(MANUAL.read_text("utf-8")))
    script = f"{leaf}\n{criteria}\npath = {str(tmp_path / 'tree.tj')!r}\n{USES_OF_THE_NEW_LEAF}"
    assert run_python(script, NUMBA_DISABLE_JIT="1").stdout.split() == ["done"]


def one_tree_of_each_kind(X, species):
    mass = X["body_mass_g"].fillna(4_000.0)
    survival = pd.DataFrame({"time": mass, "event": species != "Adelie"})
    X = X.drop(columns="body_mass_g")
    regressor = tj.DecisionTreeRegressor
    return X, {
        "class shares": (tj.DecisionTreeClassifier(), species),
        "mean": (regressor(), mass),
        "rate": (regressor(criterion="poisson"), mass),
        "custom mean": (regressor(criterion=tj.criteria.tweedie(1.5)), mass),
        "custom value": (regressor(criterion=HAZARD), survival),
        "survival": (tj.SurvivalTree(), survival),
    }


@pytest.mark.parametrize(
    "kind", ["class shares", "mean", "rate", "custom mean", "custom value", "survival"]
)
def test_values_from_sums_equal_those_from_each_nodes_rows(kind, penguins):
    X, trees = one_tree_of_each_kind(*penguins)
    tree, y = trees[kind]
    tree.set_params(max_depth=3).fit(X[::2], y[::2])
    weights = np.random.default_rng(0).uniform(0.5, 2.0, 60)
    data = tree._read_held_out(X[1:240:4], y[1:240:4], weights)
    leaves = tree._model.leaves
    rows = tree.apply(X[1:240:4]), data.targets, weights
    assert leaves.name == kind and type(leaves).values_at_nodes is not Leaves.values_at_nodes
    expected = Leaves.values_at_nodes(leaves, *rows)
    assert np.isfinite(expected).sum() > 3
    np.testing.assert_allclose(leaves.values_at_nodes(*rows), expected, rtol=1e-12)


def test_nothing_above_the_model_names_a_kind_of_leaf_in_a_condition():
    classes = "|".join(kind.__name__ for kind in LEAF_KINDS.values())
    asks = re.compile(rf"isinstance\(.*\b({classes})\b|leaf_kind (==|!=|in)|leaves\.name\b")
    assert asks.search("if isinstance(model.leaves, Median):")
    folders = "estimators", "display", "explain", "export", "methods"
    files = [path for folder in folders for path in (PACKAGE / folder).rglob("*.py")]
    assert [path.name for path in files if asks.search(path.read_text("utf-8"))] == []
