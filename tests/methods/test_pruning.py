import itertools

import numpy as np
import pytest
import sklearn.tree
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit

import treejit as tj
from tests.problems import deep_problem, fit, frame, make_tree, random_problem
from tests.reference import assert_same_tree


def subtrees(tree, node=0):
    """The leaves of every subtree."""
    yield [node]
    if tree.left[node] >= 0:
        sides = (subtrees(tree, child) for child in (tree.left[node], tree.right[node]))
        yield from (left + right for left, right in itertools.product(*sides))


def row_losses(values, y, loss):
    """`values` holds each row's class shares, or its one mean."""
    if loss == "squared_error":
        return (values[:, 0] - y) ** 2
    truth = np.eye(values.shape[1])[y]
    return {
        "brier": ((values - truth) ** 2).sum(axis=1),
        "misclassification": values.argmax(axis=1) != y,
        "log_loss": -np.log(np.maximum((values * truth).sum(axis=1), 2.0**-52)),
    }[loss]


def values_of(model, X):
    return model.tree_.value[model.apply(X), 0]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("loss", ["brier", "misclassification", "log_loss", "squared_error"])
def test_validation_pruning_finds_the_best_of_all_subtrees(seed, loss):
    criterion = "squared_error" if loss == "squared_error" else "gini"
    X, y = random_problem(seed, criterion, n_rows=400)
    y = y if loss == "squared_error" else np.arange(400) % 3 * (y == 0)
    model = make_tree(criterion, max_leaf_nodes=12).fit(X[:300], y[:300])
    X, y, tree, weights = X[300:], y[300:], model.tree_, np.arange(100) % 3
    paths = model.decision_path(X).toarray()
    options = [
        (round(weights @ row_losses(paths[:, s] @ tree.value[s, 0], y, loss), 9), len(s))
        for s in subtrees(tree)
    ]
    pruned = model.prune(X, y, loss=loss, sample_weight=weights)
    found = round(weights @ row_losses(values_of(pruned, X), y, loss), 9)
    assert (found, pruned.get_n_leaves()) == min(options)
    assert model.tree_ is tree


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("criterion", ["gini", "misclassification", "squared_error"])
def test_each_alpha_gives_the_best_of_all_subtrees(seed, criterion):
    X, y = random_problem(seed, criterion)
    model = make_tree(criterion, max_leaf_nodes=12).fit(X, y)
    tree, path = model._model.tree, model.cost_complexity_pruning_path(X, y)
    assert (np.diff(path.ccp_alphas) > 0).all()
    assert (path.ccp_alphas[0], path.n_leaves[0], path.n_leaves[-1]) == (0, tree.n_leaves, 1)
    costs = tree.impurity * tree.weight / len(y)
    for alpha, impurity, n_leaves in list(zip(*path.values(), strict=True))[1:]:
        best = min((round(costs[s].sum() + alpha * len(s), 10), len(s)) for s in subtrees(tree))
        assert best == (pytest.approx(impurity + alpha * n_leaves), n_leaves)
        refitted = clone(model).set_params(ccp_alpha=alpha).fit(X, y)
        assert refitted.get_n_leaves() == n_leaves
        assert_same_tree(refitted, model.prune(ccp_alpha=alpha))
        assert_same_tree(refitted, model.prune(n_leaves=n_leaves))


def test_the_path_is_scikit_learns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2_000, 3)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + rng.normal(size=2_000)
    ours, theirs = (
        library.DecisionTreeRegressor(min_samples_leaf=8).cost_complexity_pruning_path(X, y)
        for library in (tj, sklearn.tree)
    )
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, rtol=1e-6)
    np.testing.assert_allclose(ours.impurities, theirs.impurities)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(
    "cv, groups",
    [(4, None), (TimeSeriesSplit(3), None), (GroupKFold(3), np.arange(200) // 20)],
    ids=["count", "time", "groups"],
)
@pytest.mark.parametrize("spread", [0.0, 1.5], ids=["even", "weighted"])
def test_the_cross_validated_curve_is_that_of_refitting(criterion, cv, groups, spread):
    X, y = random_problem(1, criterion, n_rows=200, categories=False)
    weights = np.random.default_rng(0).lognormal(0.0, spread, 200)
    given = weights if spread else None
    model = make_tree(criterion, ccp_alpha="cv", cv=cv, max_depth=4).fit(X, y, given, groups=groups)
    curve, loss = model.cv_results_, "brier" if criterion == "gini" else criterion
    if cv == 4:
        cv = (StratifiedKFold if criterion == "gini" else KFold)(4, shuffle=True, random_state=0)
    alphas = curve["ccp_alphas"].to_numpy()
    by_size = []
    for i, probe in enumerate([*(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:])), 1e300]):
        losses, w = [], []
        for train, test in cv.split(X, y, groups):
            part = make_tree(criterion, ccp_alpha=probe, max_depth=4)
            part.fit(X.iloc[train], y[train], weights[train])
            losses.extend(row_losses(values_of(part, X.iloc[test]), y[test], loss))
            w.extend(weights[test])
        by_size.append(losses)
        mean = np.average(losses, weights=w)
        assert curve["mean_loss"][i] == pytest.approx(mean)
        assert curve["std_error"][i] == pytest.approx(np.linalg.norm(w * (losses - mean)) / sum(w))
    best = curve.loc[curve["mean_loss"][::-1].idxmin()]
    assert (model.ccp_alpha_, model.get_n_leaves()) == (best["ccp_alphas"], best["n_leaves"])
    differences = np.array(by_size) - by_size[best.name]
    rises = np.average(differences, 1, w)
    errors = np.linalg.norm(w * (differences - rises[:, None]), axis=1) / sum(w)
    np.testing.assert_allclose(curve["paired_error"], errors, atol=1e-8)
    model.set_params(ccp_alpha="1se").fit(X, y, given, groups=groups)
    is_near = rises <= errors + 1e-12
    assert model.get_n_leaves() == curve["n_leaves"][is_near].min()
    assert_same_tree(model, clone(model).set_params(ccp_alpha=model.ccp_alpha_).fit(X, y, given))


def test_one_standard_error_keeps_a_rare_events_split_and_none_of_noise():
    """The mean loss has an error far above what the split gains, but the gain itself is sure."""
    rng, tree = np.random.default_rng(0), tj.DecisionTreeClassifier(ccp_alpha="1se")
    X = rng.random((4_000, 3))
    tree.fit(X, rng.random(4_000) < np.where(X[:, 0] > 0.7, 0.06, 0.002))
    root, least = tree.cv_results_.iloc[-1], tree.cv_results_["mean_loss"].min()
    assert tree.get_n_leaves() == 2 and root["mean_loss"] < least + root["std_error"]
    sizes = [tree.fit(X[:400], rng.random(400) < 0.2).get_n_leaves() for _ in range(20)]
    assert sizes.count(1) >= 18


def test_the_paired_error_of_a_users_loss_is_that_of_the_built_in_one():
    X, y = random_problem(1, "squared_error", n_rows=200, categories=False)
    built_in, own = (
        tj.DecisionTreeRegressor(criterion=x, ccp_alpha="1se", min_samples_leaf=9).fit(X, y)
        for x in ("squared_error", tj.criteria.tweedie(0))
    )
    np.testing.assert_allclose(
        2 * own.cv_results_["paired_error"], built_in.cv_results_["paired_error"], atol=1e-7
    )


def test_testing_the_same_rows_again_does_not_narrow_the_error():
    X, y = random_problem(1, "squared_error", n_rows=200)
    folds, weights = list(KFold(4).split(X)), np.arange(200) % 7 + 0.1
    once, thrice = (
        tj.DecisionTreeRegressor(ccp_alpha="cv", cv=folds * n).fit(X, y, weights).cv_results_
        for n in (1, 3)
    )
    np.testing.assert_allclose(once, thrice)


def test_light_rows_with_wild_targets_do_not_prune_a_real_effect():
    """Claims per year of cover, where some policies ran for a day."""
    rng = np.random.default_rng(0)
    is_urban, years = rng.random(30_000) < 0.5, rng.choice([1 / 365, 1.0], 30_000, p=[0.1, 0.9])
    claims = rng.poisson(years * np.where(is_urban, 1.5, 0.1))
    model = tj.DecisionTreeRegressor(ccp_alpha="1se").fit(frame(is_urban), claims / years, years)
    assert model.get_n_leaves() == 2


@pytest.mark.parametrize("factor", [1e200, 1e-200])
def test_the_chosen_size_has_no_units(factor):
    X, y = random_problem(0, "squared_error", n_rows=400)
    model = tj.DecisionTreeRegressor(ccp_alpha="cv")
    n_leaves = model.fit(X, y).get_n_leaves()
    assert 1 < n_leaves == model.fit(X, y * factor, np.full(400, factor)).get_n_leaves()


def test_noise_is_pruned_to_the_root_and_tiny_tables_work():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2_000, 3)), rng.integers(0, 2, 2_000)
    assert fit(*noise, ccp_alpha="1se").get_n_leaves() == 1
    assert fit(frame([1, 2, 3]), [0, 1, 2], ccp_alpha="cv").get_n_leaves() == 1


def test_the_curve_is_saved(penguins, tmp_path):
    tree = fit(*penguins, ccp_alpha="1se", cv=KFold(3, shuffle=True, random_state=1))
    tree.save(tmp_path / "tree.tj")
    loaded = tj.load(tmp_path / "tree.tj")
    assert loaded.cv_results_.equals(tree.cv_results_)
    assert repr(loaded.cv) == repr(tree.cv)
    assert not hasattr(fit(*penguins), "cv_results_")


def test_chosen_sizes_and_nodes(penguins):
    X, y = penguins
    tree = fit(X, y)
    for n_leaves in range(1, tree.get_n_leaves() + 2):
        assert tree.prune(n_leaves=n_leaves).get_n_leaves() == min(n_leaves, tree.get_n_leaves())
    cut, is_under = tree.prune(nodes=[2]), tree.decision_path(X).toarray()[:, 2] == 1
    assert (cut.apply(X)[is_under] == 2).all()
    assert (cut.predict_proba(X)[~is_under] == tree.predict_proba(X)[~is_under]).all()


@pytest.mark.parametrize("seed", range(6))
def test_redundant_splits_go_and_predictions_stay(seed):
    X, y = random_problem(seed, "gini", n_rows=600)
    model = fit(X, y, min_samples_leaf=15)
    pruned = model.prune(redundant=True)
    assert pruned.get_n_leaves() < model.get_n_leaves()
    assert (pruned.predict(X) == model.predict(X)).all()
    tree = pruned._model.tree
    for left, right in zip(tree.left[tree.split_nodes], tree.right[tree.split_nodes], strict=True):
        assert (
            max(tree.left[[left, right]]) > 0
            or len(set(tree.value[[left, right], 0].argmax(1))) > 1
        )


def test_a_very_deep_tree(deep_tree):
    assert deep_tree.prune(*deep_problem()).get_depth() == 5_000
    assert deep_tree.prune(n_leaves=4_000).get_depth() == 3_999


@pytest.mark.parametrize(
    "arguments, message",
    [({}, "Say how"), ({"nodes": [99]}, "99 is not one"), ({"loss": "brier"}, "validation data")],
)
def test_bad_requests(penguins, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(*penguins).prune(**arguments)
