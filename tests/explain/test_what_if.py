import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import awkward_table, fit, frame


def applied(row, changes):
    """In the row's own dtypes."""
    row = row.copy()
    for name, value in zip(changes["feature"], changes["suggestion"], strict=True):
        row[name] = pd.Series([None if pd.isna(value) else value], row.index).astype(
            row[name].dtype
        )
    return row


@pytest.mark.parametrize("seed", range(6))
def test_no_option_is_missed(seed):
    rng = np.random.default_rng(seed)
    values = {
        "whole": pd.array([0, 1, 2, 5, None], "Int64"),
        "text": pd.array(["a", "b", "c", None], "string"),
        "grade": pd.Categorical([*"lmh", None], list("lmh"), ordered=True),
        "day": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-09", None]),
        "flag": pd.array([True, False, None], "boolean"),
    }
    places = np.array(list(itertools.product(*(range(len(own)) for own in values.values()))))
    every = pd.DataFrame(
        {x: own[at] for (x, own), at in zip(values.items(), places.T, strict=True)}
    )
    tree = fit(every.sample(90, random_state=seed), rng.integers(0, 3, 90), splitter="best")
    leaves, predictions = tree.apply(every), tree.predict(every)
    for i in rng.integers(0, len(every), 6):
        row, to, fixed = every[i : i + 1], (predictions[i] + 1) % 3, list(values)[seed:][:1]
        is_changed = places != places[i]
        is_open = (predictions == to) & ~is_changed[:, seed : seed + 1].any(axis=1)
        fewest = pd.Series(is_changed.sum(axis=1)[is_open]).groupby(leaves[is_open]).min()
        table = tree.what_if(row, to, fixed, n=1_000)
        assert table.groupby("node").size().to_dict() == fewest.to_dict()
        assert table.groupby("option").size().is_monotonic_increasing
        pd.testing.assert_frame_equal(tree.what_if(row, to, fixed), table[table["option"] <= 3])
        for leaf, changes in table.groupby("node"):
            assert tree.apply(applied(row, changes)) == leaf and set(changes["prediction"]) == {to}
            for name in changes["feature"][changes["suggestion"].isna()]:
                assert every[name][leaves == leaf].isna().all()


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_every_kind_of_column_gets_a_value_that_works(splitter):
    X = awkward_table(250)
    X["month"] = X["day"].dt.to_period("W")
    y = np.random.default_rng(0).random(len(X))
    tree, changed = tj.DecisionTreeRegressor(splitter=splitter, random_state=0).fit(X, y), set()
    for i in range(3):
        table = tree.what_if(row := X[i : i + 1], (y[i] + 0.001, None), n=250)
        changed |= set(table["feature"])
        for leaf, changes in table.groupby("node"):
            assert tree.apply(applied(row, changes)) == leaf
    assert changed == set(X.columns[tree.feature_importances_ > 0]) and len(changed) > 10


EVERY_WAY_TO_A_SPLIT = {
    "greedy": lambda X, y: fit(X, y),
    "random": lambda X, y: fit(X, y, splitter="random", random_state=0),
    "optimal": lambda X, y: tj.OptimalTreeClassifier().fit(X, y),
    "in a forest": lambda X, y: tj.RandomForestClassifier(1, random_state=0).fit(X, y)[0],
    "by hand": lambda X, y: tj.DecisionTreeClassifier().split_node(X, y, on="x", at=-900),
    "rounded": lambda X, y: fit(X, y).round_thresholds(X, y),
    "pruned": lambda X, y: fit(X, y).prune(n_leaves=2),
    "restored": lambda X, y: pickle.loads(pickle.dumps(fit(X, y))),
}


@pytest.mark.parametrize("way", EVERY_WAY_TO_A_SPLIT)
def test_a_suggestion_is_the_nearest_value_that_a_training_row_had(way):
    X = frame([-999, 20.25, 40, 60, 80] * 20)
    tree = EVERY_WAY_TO_A_SPLIT[way](X, X["x"] < 0)
    assert tree.what_if({"x": -999}, False)["suggestion"][0] == 20.25
    assert tree.what_if({"x": 80}, True)["suggestion"][0] == -999


@pytest.mark.parametrize(
    "values", [[520, 640, 805], pd.to_datetime(["2031-01-01", "2031-02-01", "2031-03-01"])], ids=str
)
def test_a_gap_is_filled_with_a_value_of_the_column(values):
    X = frame([None, *values])
    assert fit(X, X["x"].isna()).what_if(X[:1], False)["suggestion"][0] in values


def test_an_ordered_level_that_no_row_had_is_not_suggested():
    X = frame(pd.Categorical(["low", "top"], ["low", "mid", "high", "top"], ordered=True))
    assert fit(X, [0, 1]).what_if(X[:1], 1)["suggestion"][0] == "top"


@pytest.mark.parametrize(
    "x, up, down",
    [
        ([10, 20], 16, 15),
        ([10.0, 21.0], 16.0, 15.0),
        ([14.65, 14.66], 14.656, 14.655),
        ([1.0, 1.0 + 2**-52], 1.0 + 2**-52, 1.0),
        (
            pd.to_datetime(["2020-01-01", "2020-01-04"]),
            pd.Timestamp("2020-01-03"),
            pd.Timestamp("2020-01-02"),
        ),
        ([31.02, 31.03], 31.026, 31.025),
        ([0.5, 1.0], 0.7501, 0.75),
        ([False, True], True, False),
    ],
)
def test_a_tree_of_format_2_suggests_the_nearest_round_values(x, up, down):
    tree = fit(X := frame(x), [0, 1])
    state = tree.__getstate__() | {"format": 2}
    del state["model"]["trees"][0]["neighbours"]
    tree.__setstate__(state)
    found = [tree.what_if(X[i : i + 1], 1 - i)["suggestion"][0] for i in range(2)]
    assert found == [up, down] and type(found[0]) is type(up)


def test_no_way_no_need_and_mistakes(penguins):
    X, y = penguins
    tree = fit(X, y, max_depth=1)
    assert tree.what_if(X.iloc[0], "Gentoo", fixed="flipper_length_mm").empty
    assert tree.what_if(X.iloc[0], "Adelie").empty
    with pytest.raises(ValueError, match="did you mean 'Gentoo'"):
        tree.what_if(X.iloc[0], "gentoo")
    with pytest.raises(ValueError, match="did you mean 'sex'"):
        tree.what_if(X.iloc[0], "Gentoo", fixed=["Sex"])
    with pytest.raises(ValueError, match=r"a range \(low, high\), not 3"):
        tj.DecisionTreeRegressor().fit([[0]], [0]).what_if([0], 3)


def test_it_follows_costs():
    tree = fit(frame([0] * 4 + [1] * 4), [0] * 7 + [1], costs={(1, 0): 9})
    assert tree.what_if({"x": 0}, 1)["suggestion"].tolist() == [1]
