"""Text, pictures, the editor and the report, on ids, calendar parts and parsed text."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import treejit as tj
from tests.display.raw_table import sales
from tests.display.test_editor import assert_code_rebuilds, choose, click_about, send
from treejit.model import words
from treejit.model.conditions import Condition

X, y = sales()


@pytest.fixture(scope="module")
def tree():
    return tj.DecisionTreeRegressor(max_leaf_nodes=10, min_samples_leaf=30).fit(X, y)


def text_of(report):
    return html.unescape(re.sub(r"<[^>]+>", "|", report._repr_html_()))


def test_a_long_list_of_levels_starts_with_those_furthest_from_average(tree):
    lines = tree.to_text(max_depth=1).splitlines()
    assert max(map(len, lines)) < 160
    *shown, more = re.search("{(.*)}", lines[1])[1].split(", ")
    n_left = X["shop"][tree.prune(n_leaves=2).apply(X) == 1].nunique()
    assert len(shown) + int(more.split()[0]) in (n_left, 150 - n_left)
    distances = (y.groupby(X["shop"]).mean() - y.mean()).abs()
    assert distances[shown].min() > distances.quantile(0.75)


def test_a_picture_names_the_part_and_explains_cross_fitting(tree):
    assert "Cross-fitted: what the tree predicts." in tree.plot().to_svg()
    assert "time of day" in tree.split_node(X, y, on="opened", at="18:30").plot().to_svg()


def test_conditions_that_no_level_or_every_level_meets_are_in_words(tree):
    feature = tree._model.schema.features[-1]
    none = Condition(0, feature, False, False, codes=frozenset())
    every = Condition(0, feature, True, False, codes=frozenset(), takes_unseen=True)
    assert words.describe(none) == "shop matches no level"
    assert words.describe(every) == "shop is anything"


def test_the_shorter_list_of_months_is_given(tree):
    months = pd.date_range("2024", periods=12, freq="MS").month_name()
    rules = tree.split_node(X, y, on="opened", at=months[:10]).rules()["rule"].tolist()
    assert rules == ["opened is not in November or December", "opened is in November or December"]


def test_the_regions_of_an_id_are_the_trees_predictions_in_the_order_of_its_scores(tree):
    stump = tree.prune(n_leaves=2)
    ax = tj.plot_partition(stump, X, y, ["shop", "amount"], Figure().add_subplot())
    colours = ax.collections[-1].get_array()[0]
    assert len(colours) == 150
    assert np.diff(colours, axis=0).any(axis=1).sum() == 1


def test_the_regions_of_a_weekday_are_stripes(tree):
    weekend = tree.split_node(X, y, on="opened", at=["Saturday", "Sunday"])
    ax = tj.plot_partition(weekend, X, y, ["opened", "amount"], Figure().add_subplot())
    n_edges = np.diff(ax.collections[-1].get_array()[0], axis=0).any(axis=1).sum()
    assert n_edges == pytest.approx(2 * 1.08 * 800 / 7, abs=3)  # the axis has margins


def test_the_report_says_how_each_column_was_read(tree):
    X_new, y_new = sales(300, seed=1)
    X_new.loc[:6, "shop"] = ["new"] * 4 + [None] * 3
    with pytest.warns(tj.TreejitWarning):
        text = text_of(tree.report(X_new.assign(opened=pd.NaT), y_new))
    assert "of 4 columns, and uses 3: shop, opened, amount." in text
    assert "amount: Its text is read as numbers" in text
    assert "A split may also ask for its weekday" in text
    assert re.search(r"ticket: It has 200 levels[^|]*it is left unused", text)
    assert re.search(r"\|shop\|+none in the sample\|+3\|+4\|", text)
    assert re.search(r"\|opened\|+none in the sample\|+300\|+0\|", text)
    assert "counts as an average one" in text
    assert words.CROSS_FITTED in text


def test_a_forests_report_shows_the_highest_and_lowest_levels_of_an_id():
    X_text = X.assign(opened=X["opened"].astype(str))
    forest = tj.RandomForestRegressor(5, max_depth=4, random_state=0).fit(X_text, y)
    report = forest.report(X_text[:100], y[:100])
    shown = re.findall(r"Shop \d+", text_of(report).split("How they matter")[1])
    means = y.groupby(X["shop"]).mean()
    assert len(shown) == 12
    assert means[shown[:6]].min() > y.mean() > means[shown[6:]].max()
    assert "opened: from" in report._repr_html_()


def test_the_editor_lists_columns_and_repeats_a_pruned_tree_split_by_split(tree):
    pruned = tree.prune(n_leaves=6)
    editor = tj.editor(pruned, X, y)
    assert editor.tree.to_text() == pruned.to_text()
    assert_code_rebuilds(editor, X, y)
    assert editor._status["scores"][0]["cells"][0]["text"] == f"{pruned.score(X, y):.3f}"
    assert [line["name"] for line in editor._panel["columns"]] == [*X]

    send(editor, "select", node=1)
    choose(editor, "shop")
    assert sum(level["rows"] for level in editor._column["levels"]) == pruned.tree_.n_rows[1]
    choose(editor, "opened")
    for part in editor._column["parts"]:
        assert not send(editor, "choose", position=1, feature=part["feature"])
        assert not send(editor, "try", missing="left")
        send(editor, "split")
        assert editor.tree.tree_.by_hand[1]
    assert "part='time'" in editor.code
    assert_code_rebuilds(editor, X, y)


def test_the_editors_code_rebuilds_random_edits_with_groups_and_several_classes():
    classes = pd.qcut(y, 3, ["low", "middle", "high"])
    groups = np.arange(len(X)) // 3
    editor = tj.editor(tj.DecisionTreeClassifier(min_samples_leaf=20), X, classes, groups=groups)
    choose(editor, "shop")
    send(editor, "try", missing="left")
    send(editor, "split")
    send(editor, "grow", levels=2)
    assert "cross-fitted" in editor.tree.to_text()
    assert_code_rebuilds(editor, X, classes, groups=groups)
    click_about(editor, np.random.default_rng(0), 4)
    assert_code_rebuilds(editor, X, classes, groups=groups)


def test_on_other_rows_the_editor_keeps_each_levels_side(tree):
    X_new, y_new = sales(seed=1)
    with pytest.warns(tj.TreejitWarning, match="other rows"):
        editor = tj.editor(tree, X_new, y_new)
    assert np.array_equal(editor.tree.apply(X_new), tree.apply(X_new))
    assert_code_rebuilds(editor, X_new, y_new)
