"""Models that version 0.2 saved answer as they did, where the defaults have changed since.

They were fitted on `saved_problem`, to the rounded lengths or to Chinstrap against the others.
"""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import treejit as tj
from tests.display.test_picture import words_of
from tests.problems import HAZARD
from tests.saved.make import WAYS_TO_LOAD, load_sample, saved_problem

FOLDER = Path(__file__).parents[1] / "saved/format2"


@pytest.fixture(params=WAYS_TO_LOAD)
def load(request, tmp_path):
    return partial(load_sample, FOLDER, request.param, tmp_path)


def test_a_model_that_was_given_exposure_predicts_rates(load):
    tree, (X, _, length) = load("rate_tree"), saved_problem()
    counts, years = length.round(), 1 + np.arange(344) % 3
    assert tree.predict(X) @ years == pytest.approx(counts.sum())
    assert tree.drift(X)["psi"].sum() == 0
    refitted = tree.refit(X, counts / years, sample_weight=years)
    np.testing.assert_allclose(refitted.predict(X), tree.predict(X))
    with pytest.raises(ValueError, match="Pass y / exposure with sample_weight=exposure"):
        tree.score(X, counts)


def test_a_forest_keeps_its_decisions_its_draws_and_its_event(load):
    forest, X = load("twice_weighted_forest"), saved_problem()[0]
    is_flagged = 3 * forest.predict_proba(X)[:, 0] >= forest.predict_proba(X)[:, 1]
    np.testing.assert_array_equal(forest.predict(X) == "chinstrap", is_flagged)
    assert is_flagged.sum() == 236
    assert [rows.sum() for rows in forest.estimators_samples_] == [100_369, 98_714, 97_977]
    assert set(forest.explain(X[:1])["class"]) == {"other"}


@pytest.mark.parametrize(
    ("name", "hazards", "score"),
    [
        ("tree", [2.7434842249657064e-05, 0.0001520912547528517], -6.60006048718417),
        ("forest", [6.533586558299295e-05, 0.0001595042155352789], -6.602829472874311),
    ],
)
def test_a_model_of_the_survival_criterion_predicts_its_hazards(name, hazards, score, penguins):
    X = penguins[0].dropna(subset="body_mass_g")
    y = np.c_[X.pop("body_mass_g"), X.pop("year") > 2007]
    model = tj.load(FOLDER / f"hazard/{name}.tj")
    assert model.predict(X.iloc[[0, 200]]) == pytest.approx(hazards, rel=1e-14)
    assert model.set_params(criterion=HAZARD).score(X, y) == pytest.approx(score, rel=1e-12)


def test_a_constraint_beside_pos_label_keeps_its_meaning(load):
    tree, (X, species, _) = load("falling_tree"), saved_problem()
    y = np.where(species == "Chinstrap", "chinstrap", "other")
    assert tree.monotonic_cst == {"flipper_length_mm": -1}
    assert clone(tree).fit(X, y).to_text() == tree.to_text()


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 2 pickled it.")
def test_a_pickled_picture_keeps_its_held_out_rates():
    X, species, _ = saved_problem()
    tree = tj.DecisionTreeClassifier(max_depth=2).fit(X[::2], species[::2])
    picture = pickle.loads((FOLDER / "held_out_picture.pickle").read_bytes())
    assert words_of(picture) == words_of(tree.plot(held_out=(X[1::2], species[1::2])))


def test_pickled_arrays_and_pictures_of_each_kind_of_leaf_open(penguins):
    results = pickle.loads((FOLDER / "pictures_of_each_kind.pickle").read_bytes())
    assert results["tree_"].apply(penguins[0].iloc[[0, 200]]).tolist() == [1, 3]
    assert results["soft_tree_"].left.tolist() == [1, -1, -1]
    pictures = results["pictures"]
    for kind in "median", "tweedie", "soft":
        assert repr(pictures[kind]) == results["texts"][kind]
    assert "Median ± mean absolute deviation" in pictures["median"].to_svg()
    assert "3,905 (335,825 events in 86" in repr(pictures["poisson"])
