import numpy as np
import pytest
from scipy.special import expit, log_softmax
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import treejit as tj
from tests.problems import awkward_table, frame
from treejit.data.table import Table
from treejit.methods.soft.training import Learner


def naive_reach(weights, inputs):
    """Each node's probability for one row."""
    reach = [1.0]
    for node, own in enumerate(weights):
        reach += [reach[node] * expit(-own @ inputs), reach[node] * expit(own @ inputs)]
    return np.array(reach)


def naive_loss(learner, inputs, truth, shares, beta, penalty):
    reach = np.array([naive_reach(beta * learner.weights, row) for row in inputs.T])
    n_gates, usage = len(learner.weights), shares @ reach
    if learner.is_classes:
        losses = -truth @ log_softmax(learner.leaves, axis=1).T
    else:
        losses = (truth - learner.leaves.T) ** 2
    total = shares @ (reach[:, n_gates:] * losses).sum(axis=1)
    for node in range(n_gates):
        right, depth = usage[2 * node + 2] / usage[node], int(np.log2(node + 1))
        total -= penalty * 0.5**depth * (np.log(right) + np.log(1 - right)) / 2
    return total


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("penalty", [0.0, 0.7])
def test_slopes_are_finite_differences(n_classes, penalty):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.ones(3), 12) if n_classes else rng.normal(size=(12, 1))
    batch = rng.normal(size=(5, 12)), truth, rng.dirichlet(np.ones(12)), 2.5
    learner = Learner(3, 4, truth, n_classes > 0, rng)
    learner.leaves += rng.normal(size=learner.leaves.shape)
    loss, *gradients = learner.gradients(*batch, penalty, 1.0)
    assert loss == pytest.approx(naive_loss(learner, *batch, 0.0))
    for values, expected in zip((learner.weights, learner.leaves), gradients, strict=True):
        for place in np.ndindex(values.shape):
            values[place] += 1e-6
            above = naive_loss(learner, *batch, penalty)
            values[place] -= 2e-6
            below = naive_loss(learner, *batch, penalty)
            values[place] += 1e-6
            assert (above - below) / 2e-6 == pytest.approx(expected[place], abs=1e-7)


def test_both_routings_and_the_explanation_follow_the_gates():
    X = awkward_table(150)
    model = tj.SoftTreeRegressor(max_depth=3, max_iter=5, random_state=0).fit(X, np.arange(150))
    gates, values = model._model.gates, model.tree_.value[7:, 0, 0]
    inputs = gates.inputs.read(model._model.schema.read(Table(X)), np.arange(150))
    reach = np.array([naive_reach(gates.weights, row)[7:] for row in inputs.T])
    np.testing.assert_allclose(model.predict(X), reach @ values)
    steps = model.explain(X).query("condition != 'other paths'").groupby("row")
    np.testing.assert_allclose(steps["probability"].prod(), reach.max(axis=1))
    np.testing.assert_array_equal(steps["node"].last(), model.apply(X))
    model.set_params(routing="best_path")
    np.testing.assert_array_equal(model.predict(X), values[reach.argmax(axis=1)])


def test_raw_tables_do_as_well_as_in_a_hard_tree(penguins, diamonds):
    for task, (X, y) in {"Classifier": penguins, "Regressor": diamonds}.items():
        soft, hard = (
            getattr(tj, kind + task)(max_depth=4, random_state=0).fit(X[::2], y[::2])
            for kind in ("SoftTree", "DecisionTree")
        )
        assert soft.score(X[1::2], y[1::2]) >= hard.score(X[1::2], y[1::2])
        assert soft.loss_curve_[-1] < soft.loss_curve_[0] / 2


def test_seeds_units_and_dropped_rows():
    X, y = make_moons(200, noise=0.3, random_state=0)
    model = tj.SoftTreeClassifier(max_iter=10, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), expected)
    for moved in (X * 1e300, X * 1e-300, X + 1e6):
        np.testing.assert_allclose(model.fit(moved, y).predict_proba(moved), expected, atol=1e-6)
    model.fit(np.vstack([X, 9 * X]), np.tile(y, 2), np.repeat([1, 0], 200))
    np.testing.assert_allclose(model.predict_proba(X), expected)
    assert not np.allclose(model.set_params(random_state=1).fit(X, y).predict_proba(X), expected)


def test_weights_move_the_answer():
    model = tj.SoftTreeRegressor(random_state=0).fit(frame([0] * 40), [0, 1] * 20, [1, 3] * 20)
    assert model.predict(frame([0])) == pytest.approx(0.75, abs=0.02)


def test_the_penalty_keeps_both_children_in_use():
    X, y = make_moons(400, noise=0.3, random_state=0)
    free, held = (
        tj.SoftTreeClassifier(balance_penalty=x, random_state=0).fit(X, y)._model.tree
        for x in (0, 1)
    )
    assert held.weight[held.leaf_nodes].min() > 10 > free.weight[free.leaf_nodes].min()


def test_early_stopping_keeps_the_best_epoch():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 20)), rng.integers(0, 2, 300)
    model = tj.SoftTreeClassifier(early_stopping=True, n_iter_no_change=3, random_state=0)
    assert model.fit(X, y).n_iter_ == np.argmin(model.validation_curve_) + 4 < 30
    assert model.score(X, y) < clone(model).set_params(early_stopping=False).fit(X, y).score(X, y)


def test_a_teacher_fitted_or_not():
    X, y = make_moons(300, noise=0.2, random_state=0)
    contrary = LogisticRegression().fit(X, 1 - y)
    model = tj.SoftTreeClassifier(teacher=contrary, teacher_weight=1.0, random_state=0)
    assert model.fit(X, y).score(X, y) < 0.2
    twin = clone(model).fit(X, y)  # the clone's teacher is unfitted, and learns from y
    assert twin.score(X, y) > 0.8 and not hasattr(twin.teacher, "coef_")
    assert clone(model.set_params(teacher=FrozenEstimator(contrary))).fit(X, y).score(X, y) < 0.2
    with pytest.raises(ValueError, match="teacher's classes are 0, 1"):
        model.fit(X, y + 1)
    teacher = tj.DecisionTreeRegressor().fit(X, y + 10)
    mixed = tj.SoftTreeRegressor(teacher=teacher, random_state=0).fit(X, y)
    assert mixed.predict(X).mean() == pytest.approx(5.5, abs=0.1)


def test_a_teacher_may_know_a_class_that_these_rows_lack(penguins):
    X, y = penguins
    teacher, rows = tj.DecisionTreeClassifier().fit(X, y), y != "Chinstrap"
    model = tj.SoftTreeClassifier(max_depth=1, teacher=teacher, random_state=0)
    assert model.fit(X[rows], y[rows]).score(X[rows], y[rows]) > 0.98
    assert model.classes_.tolist() == ["Adelie", "Gentoo"]


def test_the_picture_names_the_strongest_columns(penguins):
    X, y = penguins
    model = tj.SoftTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    strongest = model.gates_.loc[0].abs().idxmax()
    for layout in ("diagram", "outline"):
        svg = model.plot(row=X.iloc[[0]], layout=layout).to_svg()
        assert strongest in svg and "Gentoo" in svg and "a blend of all the leaves" in svg


def test_an_outlier_and_many_levels():
    x = np.append(np.random.default_rng(0).normal(size=299), 999_999)
    assert tj.SoftTreeClassifier(random_state=0).fit(frame(x), x > 0).score(frame(x), x > 0) > 0.97
    X, y = frame([f"level {i}" for i in range(300)] * 5), np.arange(1_500) % 2
    assert tj.SoftTreeClassifier(max_depth=1, random_state=0).fit(X, y).score(X, y) == 1.0
