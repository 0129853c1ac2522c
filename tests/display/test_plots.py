import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.neighbors import KNeighborsClassifier

import treejit as tj
from tests.problems import awkward_table, fit


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_partition_is_the_leaves_rectangles():
    X, y = make_moons(300, noise=0.3, random_state=0)
    tree = fit(X, y, max_leaf_nodes=12)
    boxes = [patch.get_bbox() for patch in tj.plot_partition(tree, X, y).patches]
    inside = np.array([[box.contains(*point) for box in boxes] for point in X])
    assert (inside.sum(axis=1) == 1).all()
    assert len(set(zip(inside.argmax(axis=1), tree.apply(X), strict=True))) == len(boxes) == 12


def test_other_models_are_drawn_on_a_grid():
    X, y = make_moons(100, noise=0.3, random_state=0)
    ax = tj.plot_partition(KNeighborsClassifier().fit(X, y), X, y)
    assert not ax.patches
    assert ax.collections[-1].get_array().shape[:2] == (250, 250)


@pytest.mark.parametrize(
    "features", [["R&D <5", "day"], ["select", "zoned"], ["span", "grade"], ["clock", "a b"]]
)
def test_any_columns_can_be_plotted_and_the_title_says_how_the_rest_are_held(features):
    X = awkward_table().rename(columns={"plain": r"$\bad$"})
    y = X["a_b"].rename(r"$\worse$")
    tree = tj.DecisionTreeRegressor(max_depth=3).fit(X, y)
    for ax in (tj.plot_partition(tree, X, y, features), tj.plot_surface(tree, X, features)):
        ax.figure.canvas.draw()  # raises if a name is read as maths
        assert ax.get_title().startswith("Others at their median or commonest")
        assert ax.get_xlabel() == features[0]


def test_impurities_peak_together():
    _, given = plt.subplots()
    assert tj.plot_impurity(given) is given
    np.testing.assert_allclose([line.get_ydata().max() for line in given.lines], [0.5] * 3)


def test_the_gain_curve_peaks_at_the_split(penguins):
    tree = fit(*penguins, max_depth=2)
    thresholds, gains = tj.plot_splits(tree, *penguins).lines[0].get_data()
    assert thresholds[gains.argmax()] == tree.tree_.threshold[0]
    assert gains.max() == pytest.approx(tree._model.tree.gains[0])


def test_the_pruning_curve_marks_the_size(penguins):
    tree = fit(*penguins, ccp_alpha="1se")
    assert tj.plot_pruning(tree).lines[-1].get_xdata() == [tree.get_n_leaves()]
    with pytest.raises(ValueError, match="ccp_alpha='cv'"):
        tj.plot_pruning(fit(*penguins))


def test_importances(penguins):
    tree = fit(*penguins, max_depth=2)
    widths = [bar.get_width() for bar in tj.plot_importances(tree).patches]
    assert widths == sorted(tree.feature_importances_)
    assert "shuffled" in tj.plot_importances(tree, *penguins, oob=False).get_xlabel()


def test_a_subclass_holds_a_coded_category_at_its_commonest_level():
    class Mine(tj.DecisionTreeRegressor):
        pass

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(200), "b": rng.random(200)})
    X["c"], y = np.repeat([1, 5, 9], [79, 39, 82]), np.append(X["a"][1:], 1e3)
    tree = Mine(categorical_features=["c"], max_depth=1, min_samples_leaf=90).fit(X, y)
    ax = tj.plot_partition(tree, X, y, ["a", "b"])
    assert ax.get_title().endswith("c\xa0=\xa09")
    assert ax.collections[0].get_clim()[1] < 20  # the outlier does not set the colours
    with pytest.raises(ValueError, match="not data such as y"):
        tj.plot_surface(tree, X, y)
