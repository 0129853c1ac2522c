"""Changing the import from scikit-learn loses nothing."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from packaging.version import parse as parse_version
from scipy.sparse import csr_array

import treejit as tj
from tests.problems import answers, random_limits, random_target
from tests.reference import NUMBER_CRITERIA

TASKS = "Classifier", "Regressor"
NAMES = [kind + task for kind in ("DecisionTree", "RandomForest", "ExtraTrees") for task in TASKS]
#: The defaults that `docs/from-scikit-learn.md` lists as different.
OWN_DEFAULTS = {"categorical_features", "verbose"}


def theirs(name):
    return getattr(sklearn.tree if "Decision" in name else sklearn.ensemble, name)


def public(model):
    return {name for name in dir(model) if not name.startswith("_") and hasattr(model, name)}


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_is_there(name):
    ours = inspect.signature(getattr(tj, name)).parameters
    for key, parameter in inspect.signature(theirs(name)).parameters.items():
        assert ours[key].kind == parameter.kind
        is_sized = key == "min_samples_split" and "n_estimators" in ours
        assert (
            ours[key].default == ("auto" if is_sized else parameter.default) or key in OWN_DEFAULTS
        )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_every_attribute_and_method_is_there(name, n_outputs):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 4)), columns=list("abcd"))
    y = rng.integers(0, 4 - n_outputs, (60, n_outputs)).squeeze()
    options = (
        {} if "Decision" in name else {"n_estimators": 40, "bootstrap": True, "oob_score": True}
    )
    ours, peer = (kind(**options).fit(X, y) for kind in (getattr(tj, name), theirs(name)))
    assert not public(peer) - public(ours)
    for key in public(peer):
        mine, expected = getattr(ours, key), getattr(peer, key)
        if key.endswith("_") and key not in ("estimators_", "estimator_"):
            assert np.shape(mine) == np.shape(expected), key
        elif inspect.ismethod(expected):
            wanted = list(inspect.signature(expected).parameters)
            assert list(inspect.signature(mine).parameters)[: len(wanted)] == wanted
    for key in ("n_outputs_", "n_classes_", "classes_", "max_features_", "feature_names_in_"):
        np.testing.assert_array_equal(
            getattr(ours, key, 0), getattr(peer, key, getattr(ours, key, 0))
        )
    for method in public(peer) & {"predict", "predict_proba", "apply"}:
        assert np.shape(getattr(ours, method)(X)) == np.shape(getattr(peer, method)(X))


@pytest.mark.parametrize("criterion", ["gini", "entropy", *NUMBER_CRITERIA])
@pytest.mark.parametrize("seed", range(12))
def test_random_problems_give_scikit_learns_tree(criterion, seed):
    rng = np.random.default_rng([seed, len(criterion)])
    X = (rng.normal(size=(600, 4)) * (rng.random((600, 4)) < 0.7)).astype(np.float32)
    n_outputs = 1 + seed % 2
    y = np.column_stack([random_target(rng, pd.DataFrame(X), criterion) for _ in range(n_outputs)])
    y, options = y.squeeze(), random_limits(rng) | {"min_samples_leaf": 30, "criterion": criterion}
    name = NAMES[criterion in NUMBER_CRITERIA]
    if criterion == "absolute_error":  # moving a row that lies between two medians is a tie
        options["max_depth"], options["max_leaf_nodes"] = 1, None
    if seed % 4 == 0:
        y = y if criterion in NUMBER_CRITERIA else y > 0
        options["monotonic_cst"] = [1, -1, 0, 0]
    elif seed % 4 == 1 and name == NAMES[0]:
        options["class_weight"] = [{0: 2.0, 1: 0.5}, {0: 0.3, 1: 1.0}]
    X, weights = csr_array(X) if seed % 3 == 0 else X, rng.random(600)
    ours, peer = (kind(**options).fit(X, y, weights) for kind in (getattr(tj, name), theirs(name)))
    losses = [
        (t.impurity * t.weighted_n_node_samples)[t.children_left < 0].sum()
        for t in (ours.tree_, peer.tree_)
    ]
    if criterion == "absolute_error" and parse_version(sklearn.__version__).release < (1, 8):
        losses[1] = min(losses)  # it could miss the best weighted split
    assert losses[0] == pytest.approx(losses[1], rel=1e-7)
    if criterion != "absolute_error":
        pairs = (
            np.column_stack(np.atleast_3d(answers(m, X))) if n_outputs == 1 else m.predict(X)
            for m in (ours, peer)
        )
        np.testing.assert_allclose(*pairs, atol=1e-9)


def test_several_outputs_are_read_pruned_and_saved(penguins, tmp_path):
    X, y = (
        penguins[0].drop(columns="island"),
        pd.concat([penguins[1], penguins[0]["island"]], axis=1),
    )
    tree = tj.DecisionTreeClassifier(ccp_alpha="1se").fit(X, y)
    assert (
        tree.score(X, y[["island", "species"]]) == (tree.predict(X) == y).all(axis=1).mean() > 0.6
    )
    np.testing.assert_array_equal(tree.for_output("island").predict(X), tree.predict(X)[:, 1])
    assert tree.prune(X, y).get_n_leaves() == len(tree.rules(X, y).index.unique())
    assert set(tree.explain(X[:2])["output"]) == {"species", "island"}
    assert "for_output" in tree.plot().to_svg()
    tree.save(tmp_path / "two.tj")
    np.testing.assert_array_equal(tj.load(tmp_path / "two.tj").predict(X), tree.predict(X))
    exec(tree.to_python(), module := {})
    assert list(module["predict"](X.iloc[0].to_dict())) == tree.predict(X[:1])[0].tolist()


@pytest.mark.parametrize("criterion", ["absolute_error", "poisson"])
def test_other_criteria_are_read_and_pruned(criterion, diamonds):
    X, y = (part[::30] for part in diamonds)
    tree = tj.DecisionTreeRegressor(criterion=criterion, ccp_alpha="1se").fit(X, y)
    middles = y.groupby(tree.apply(X)).agg("mean" if criterion == "poisson" else "median")
    np.testing.assert_allclose(tree.rules()["prediction"].sort_index(), middles)
    assert ("Median" in tree.plot().to_svg()) == (criterion == "absolute_error")
    assert 5 < tree.prune(*(part[1::30] for part in diamonds)).get_n_leaves() <= len(middles)
