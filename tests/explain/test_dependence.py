import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import is_classifier

import treejit as tj
from tests.problems import answers, awkward_table, fit
from treejit.explain import dependence

pytestmark = pytest.mark.filterwarnings("ignore:.*is missing in:treejit.TreejitWarning")


def each_row_at_each_point(model, X, table, names):
    def at(i):
        changed = X.copy()
        for name in names:
            changed[name] = table[name].iloc[[i] * len(X)].set_axis(X.index)
        return answers(model, changed).reshape(len(X), -1)[:, -1]

    return np.array([at(i) for i in range(len(table))])


@pytest.mark.parametrize("names", [["plain"], ["R&D <5"], ["zoned"], ["grade", "a b"]])
def test_it_is_the_average_of_predictions(estimator, names):
    X = awkward_table(200)
    y = np.random.default_rng(0).random(200) + X["plain"].fillna(1) + X["R&D <5"].isin(["it's"])
    model = estimator.fit(X, y > 1 if is_classifier(estimator) else y)
    table = tj.dependence(model, X[X.columns[::-1]], names, n_points=6)
    curves = each_row_at_each_point(model, X, table, names)
    np.testing.assert_allclose(table["prediction"], curves.mean(axis=1), atol=1e-12)
    spread = table[["prediction_low", "prediction_high"]].T
    np.testing.assert_allclose(spread, np.quantile(curves, [0.1, 0.9], axis=1), atol=1e-12)
    assert table[names].dtypes.equals(X[names].dtypes) and table[names].iloc[-1].isna().all()


def test_weights_blocks_and_threads(diamonds, monkeypatch):
    monkeypatch.setattr(dependence, "_BLOCK_ROWS", 700)
    X, y = diamonds[0][::15], diamonds[1][::15]
    forest, weights = tj.RandomForestRegressor(11, random_state=0).fit(X, y), np.arange(len(X)) % 3
    one, two = (
        tj.dependence(forest.set_params(n_jobs=n), X, "carat", n_points=9, sample_weight=weights)
        for n in (1, 2)
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    curves = each_row_at_each_point(forest, X, one, ["carat"])
    np.testing.assert_allclose(one["prediction"], np.average(curves, 1, weights))
    assert (
        one["carat"].iloc[[0, -1]].tolist() == X["carat"][weights > 0].agg(["min", "max"]).tolist()
    )


@pytest.mark.parametrize("usual", [0.0, 50.0, 100.0])
def test_a_value_that_most_rows_share_takes_one_point(usual):
    X = pd.DataFrame({"x": np.append(np.full(20_000, usual), np.linspace(0, 100, 401))})
    curve = tj.dependence(tj.DecisionTreeRegressor().fit(X, X["x"] ** 2), X, "x")
    assert len(curve) >= 99 and curve["x"].diff().max() < 1.5
    np.testing.assert_allclose(curve["prediction"], curve["x"] ** 2)


@pytest.mark.parametrize("name", ["dest", "hour"])
def test_subsets_of_more_levels_than_a_word_has_bits(flights, name):
    X, y = flights[0][["dest", "carrier", "hour"]][::150], flights[1][::150]
    tree = tj.DecisionTreeRegressor(category_penalty=0).fit(X, y)
    table = tj.dependence(tree, X, name)
    assert X["dest"].nunique() > 64
    curves = each_row_at_each_point(tree, X, table, [name])
    np.testing.assert_allclose(table["prediction"], curves.mean(axis=1), atol=1e-9)


def test_arrays_and_sparse_tables():
    X = np.random.default_rng(0).integers(0, 3, (60, 3)).astype(float)
    tree = tj.DecisionTreeRegressor().fit(X, X @ [1, 10, 100])
    dense, sparse = (tj.dependence(tree, own, 2) for own in (X, csr_array(X)))
    np.testing.assert_allclose(dense, sparse)
    assert dense["x2"].tolist() == [0, 1, 2]


def test_mistakes(penguins):
    X, y = penguins
    with pytest.raises(ValueError, match="pos_label="):
        tj.dependence(fit(X, y), X, "sex")
    for features, message in ("Sex", "did you mean 'sex'"), (["sex", "sex"], "two different"):
        with pytest.raises(ValueError, match=message):
            tj.dependence(fit(X, y == "Gentoo"), X, features)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_every_kind_of_column_can_be_drawn():
    X = awkward_table(120).drop(columns='it\'s "x"')
    tree = tj.DecisionTreeRegressor(max_depth=4).fit(X, np.arange(120))
    for features in [*X, ["day", "grade"]]:
        ax = tj.plot_dependence(tree, X, features)
        ax.figure.canvas.draw()
        ticks = [tick.get_text() for own in (ax, *ax.child_axes) for tick in own.get_xticklabels()]
        assert ("missing" in ticks) == (features != "a_b")
        assert bool(ax.patches) == (features in ("R&D <5", "back\\slash\n", "grade", "select"))
        assert features != "day" or ticks[0].startswith("2020-01")
        plt.close("all")
