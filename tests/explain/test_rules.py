import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import treejit as tj
from tests.problems import awkward_table, fit, frame, trying_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*unseen level:treejit.TreejitWarning")
DAYS = pd.Series(pd.date_range("2020-01-01", periods=4))


def assert_queries_select_leaves(tree, X):
    leaves = tree.apply(X)
    for leaf, query in tree.rules()["query"].items():
        assert X.query(query).index.equals(X.index[leaves == leaf]), query


def test_queries_select_exactly_each_leafs_rows():
    X = awkward_table().set_axis(range(400))
    tree = fit(X, np.random.default_rng(0).integers(0, 3, len(X)))
    rows, rules = trying_rows(tree, X), tree.rules()
    for leaf, query in rules["query"].dropna().items():
        assert rows.query(query).index.equals(rows.index[tree.apply(rows) == leaf]), query
    names = [f"c{i}" if name != "a b" else name for i, name in enumerate(X)]
    X, rows = X.set_axis(names, axis=1), rows.set_axis(names, axis=1)
    assert_queries_select_leaves(fit(X, np.random.default_rng(0).integers(0, 3, len(X))), rows)


@pytest.mark.parametrize(
    "x",
    [
        [-np.inf, 0, np.inf, np.nan],
        np.float32(1) + np.arange(4, dtype=np.float32) * np.float32(2**-23),
        pd.cut([1, 2, 3, np.nan], 3),
        pd.Categorical(DAYS),
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS[0] + pd.to_timedelta([0, 600, 1_300, 2_100], "ns"),
        DAYS.astype("timestamp[us][pyarrow]"),
        pd.array([1, 2, 3, None], "int64[pyarrow]"),
        ["a\\", "'", "`", "@x and #"],
        [1, 1, 1, 1],
    ],
    ids=lambda x: str(pd.Series(x).dtype),
)
def test_queries_on_edge_columns(x):
    assert_queries_select_leaves(fit(frame(x), range(4)), frame(x))


def test_there_is_no_query_for_a_column_that_pandas_cannot_name():
    assert fit(pd.DataFrame({0: [0, 1]}), [0, 1]).rules()["query"].isna().all()


def test_conditions_merge_and_read_naturally():
    ages = pd.DataFrame({"age": pd.array([20, 30, 31, 45, 46, 60, None], "Int64")})
    assert fit(ages, [0, 0, 1, 1, 2, 2, 2]).rules()["rule"].tolist() == [
        "age <= 30",
        "30 < age <= 45",
        "age > 45 or missing",
    ]
    letters = frame(list("abcdef"))
    assert fit(letters, [0, 0, 0, 1, 1, 1]).rules()["rule"].tolist() == [
        "x in {a, b, c}",
        "x in {d, e, f}",
    ]


def test_rates_and_held_out_intervals(flights):
    X, late = flights[0][["carrier", "hour"]], flights[1] > 15
    tree = fit(X[::50], late[::50], max_leaf_nodes=6)
    rules = tree.rules(X[1::50], late[1::50])
    trained = late[::50].groupby(tree.apply(X[::50])).agg(["size", "mean"]).loc[rules.index]
    np.testing.assert_allclose(rules[["n", "rate"]], trained)
    assert rules["share"].sum() == pytest.approx(1.0)
    for leaf, outcomes in late[1::50].groupby(tree.apply(X[1::50])):
        interval = stats.binomtest(outcomes.sum(), len(outcomes)).proportion_ci(method="wilson")
        found = rules.loc[leaf].filter(like="held_out").tolist()
        assert found == pytest.approx([len(outcomes), outcomes.mean(), *interval])


def test_means_and_held_out_intervals(diamonds):
    X, y = diamonds
    tree = tj.DecisionTreeRegressor(max_depth=2).fit(X[::2], y[::2])
    rules = tree.rules(X[1::100], y[1::100])
    for leaf, prices in y[1::100].groupby(tree.apply(X[1::100])):
        interval = stats.ttest_1samp(prices, 0).confidence_interval()
        found = rules.loc[leaf].filter(like="held_out").tolist()
        assert found == pytest.approx([len(prices), prices.mean(), *interval])
    assert tree.rules(X[:1], y[:1])["held_out_mean"].isna().sum() == 3


def test_no_step_names_a_level_that_cannot_reach_it():
    X = frame(pd.Categorical(list("abcdef") * 20, ordered=True))
    for table in (X, X.astype(str)):
        tree = tj.DecisionTreeRegressor(category_penalty=0).fit(table, [0, 1, 3, 50, 51, 53] * 20)
        paths, steps = tree.decision_path(table).toarray(), tree.explain(table).query("step > 0")
        for node, condition in zip(steps["node"], steps["condition"], strict=True):
            assert set(re.findall(r"\b[a-f]\b", condition)) <= set(
                table["x"][paths[:, tree._model.tree.parent[node]] > 0]
            )
            assert f"[{node}] {condition}:" in tree.to_text()
            assert f'"{condition}"' in tree.to_dot()
        assert (
            tree.splits(table, [0, 1, 3, 50, 51, 53] * 20, node=2)["condition"].item()
            in tree.to_text()
        )


def test_text_in_ascii_leaves_the_users_own_names():
    tree = fit(pd.DataFrame({"größe": [1, 2, 3]}), [0, 1, 2])
    text = tree.to_text(max_depth=1, ascii=True)
    assert text.replace("größe", "").isascii() and "größe" in text
    assert re.findall(r"\w+", text) == re.findall(r"\w+", tree.to_text(max_depth=1))
