import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import treejit as tj
from tests.export.engines import ENGINES, assert_agrees
from tests.problems import awkward_table, deep_problem, fit, frame, trying_rows
from tests.programs import find_program, skipped_if_not_installed
from tests.survival.naive import random_follow_up

pytestmark = pytest.mark.filterwarnings("ignore:.*unseen level:treejit.TreejitWarning")
each_engine = pytest.mark.parametrize("engine", ENGINES)

WITHOUT_DURATIONS = "sqlite", "mariadb", "bigquery", "snowflake", "sqlserver"


def storable(X, engine):
    """MariaDB has no infinities, and no names that end in white space. ONNX has no level "nan"."""
    if "onnx" in engine and "R&D <5" in X:
        return X.assign(**{"R&D <5": X["R&D <5"].replace("nan", "not a gap")})
    X = X.drop(columns="span", errors="ignore") if engine in WITHOUT_DURATIONS else X
    if engine == "mariadb":
        X = X.assign(**{x: X[x].clip(-1e305, 1e305) for x in X if X[x].dtype == float})
        return X.rename(columns=str.strip)
    return X


def affordable(X, engine):
    """ZetaSQL is an interpreter, and takes a millisecond or so for a row."""
    return X[:: len(X) // 150] if engine == "bigquery" else X


@each_engine
def test_exports_equal_predict_on_awkward_rows(engine, exportable):
    X, rng = awkward_table(), np.random.default_rng(0)
    X = X.drop(columns="span") if engine in WITHOUT_DURATIONS else X
    if "n_estimators" in exportable.get_params():
        exportable.set_params(n_estimators=3, max_leaf_nodes=80)
    y = (
        rng.choice(["it's", 'a"\\', "c\n"], len(X))
        if is_classifier(exportable)
        else rng.random(len(X))
    )
    model = exportable.fit(storable(X, engine), y)
    assert_agrees(engine, model, storable(affordable(trying_rows(model, X), engine), engine))


@each_engine
@pytest.mark.parametrize("model", [tj.SurvivalTree(), tj.RandomSurvivalForest(3, random_state=0)])
def test_exports_give_a_survival_models_risk(engine, model):
    X, y, weights = random_follow_up(1)
    assert_agrees(engine, model.set_params(max_depth=3).fit(X, y, weights), X)


@each_engine
@pytest.mark.parametrize(
    "x",
    [
        [-np.inf, -1.7e308, 0.0, np.inf, np.nan],
        1.0 + np.arange(5) * 2.0**-52,
        [5.0, 5.0, 5.0, np.nan, np.nan],
        [1.0] * 5,
        ["a", "a", "a", None, None],
        pd.cut([1, 2, 3, 4, np.nan], 4),
        pd.cut([1, 2, 3, 4, np.nan], range(5)),
        pd.cut([1, 2, 3, 4, 5], range(6)),
        pd.Categorical([0.5, 1.5, 2.5, None, 0.1]),
        pd.Categorical([True, False, True, None, False]),
    ],
    ids=[
        "infinite", "close", "missing", "constant", "one level", "cut", "whole cut with a gap",
        "whole cut", "floats", "booleans",
    ],
)  # fmt: skip
def test_edge_columns(engine, x):
    X = storable(frame(x), engine)
    assert_agrees(engine, fit(X, range(5)), X)


def left_to_ci_if_translated(engine):
    """Mark the engines that go through sqlglot, which takes seconds to parse a large query."""
    if engine in ("snowflake", "sqlserver"):
        return pytest.param(engine, marks=[pytest.mark.ci_only, pytest.mark.slow])
    return engine


@pytest.mark.parametrize("engine", [left_to_ci_if_translated(engine) for engine in ENGINES])
def test_a_very_deep_tree(engine, deep_tree):
    if engine == "bigquery":  # ZetaSQL is slow to read the whole tree
        X, y = deep_problem(450)
        assert_agrees(engine, fit(X, y), X[::21])
    else:
        assert_agrees(engine, deep_tree, deep_problem()[0][::7])


@each_engine
def test_many_subset_splits(engine, flights):
    X, delay = flights[0][["carrier", "dest", "origin", "hour", "time_hour"]], flights[1]
    assert_agrees(
        engine, fit(X[::20], delay[::20] > 15, max_depth=9), affordable(X[1::200], engine)
    )


@each_engine
@pytest.mark.filterwarnings("ignore:.*several ways:treejit.TreejitWarning")
def test_text_is_compared_exactly(engine):
    levels = [
        "a",
        "A",
        "a ",
        "á",
        "",
        " ",
        "\\",
        "\\n",
        "\n",
        "\\\n",
        "'",
        "%",
        "${x}",
        "a|",
        "🌳",
        "🌲",
    ]
    X = frame([*levels, None, "a  ", "ä"])
    assert_agrees(engine, fit(X[:-2], [*levels, "none"]), X)


@each_engine
@pytest.mark.parametrize("n_classes", [1, 2, 4])
def test_forests_of_lone_leaves_small_trees_and_tied_votes(engine, n_classes):
    X = frame([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, np.nan])
    forest = tj.RandomForestClassifier(12, max_samples=3, random_state=1)
    assert_agrees(engine, forest.fit(X, np.arange(8) % n_classes), X)


@each_engine
@pytest.mark.parametrize("n_classes, n_trees", [(2, 1), (2, 10), (3, 10)])
def test_exports_follow_costs(engine, n_classes, n_trees):
    rng, costs = np.random.default_rng(0), {(1, 0): 4, (0, 0): 0.0}
    X, y = pd.DataFrame(rng.random((90, 2)), columns=["a", "b"]), rng.integers(0, n_classes, 90)
    limits = {"max_depth": 3} if n_trees == 1 else {}  # whole votes often tie in cost
    model = tj.RandomForestClassifier(n_trees, costs=costs, random_state=0, **limits).fit(X, y)
    assert (model.predict(X) != model.predict_proba(X).argmax(axis=1)).any()
    assert_agrees(engine, model, X)


@each_engine
@pytest.mark.parametrize("n_classes, n_trees", [(2, 1), (3, 3)])
def test_exports_undo_class_weights_in_the_decisions_alone(engine, n_classes, n_trees):
    rng, given = np.random.default_rng(0), {"costs": {(1, 0): 2}, "class_weight": {0: 9}}
    X, y = pd.DataFrame(rng.random((90, 2)), columns=["a", "b"]), rng.integers(0, n_classes, 90)
    model = tj.RandomForestClassifier(n_trees, max_depth=2, random_state=0, **given).fit(X, y)
    costs = 1 - np.eye(n_classes)
    costs[1, 0] = 2
    expected_costs = model.predict_proba(X) @ costs
    assert (model.predict(X) != expected_costs.argmin(axis=1)).mean() > 0.2
    assert_agrees(engine, model, X)


@each_engine
@pytest.mark.parametrize("n_trees", [1, 2])
def test_exports_give_totals_over_an_exposure(engine, n_trees):
    """The forest has enough ordered levels to rank them in a subquery."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"exposure": pd.cut(rng.random(300), 40), "years": rng.integers(0, 9, 300)})
    limits = {"max_depth": 2} if n_trees == 1 else {}
    model = tj.RandomForestRegressor(n_trees, exposure_column="years", random_state=0, **limits)
    assert_agrees(engine, model.fit(X, rng.poisson(3 * X["years"])), X)


def test_sql_needs_a_dialect():
    with pytest.raises(ValueError, match="dialect must be one of 'ansi', 'sqlite'"):
        fit(frame([0, 1]), [0, 1]).to_sql()


@each_engine
def test_many_ordered_levels(engine):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"band": pd.cut(rng.random(400), 50), "x": rng.random(400)})
    X = X.mask(rng.random(X.shape) < 0.1)
    assert_agrees(engine, fit(X, rng.integers(0, 3, 400)), X)


def test_ordered_levels_take_space_in_step_with_the_nodes():
    def sizes(n_levels):
        X = frame(pd.cut(np.arange(n_levels) + 10_000.5, np.arange(n_levels + 1) + 10_000))
        tree = tj.DecisionTreeRegressor().fit(X, np.arange(n_levels, dtype=float))
        texts = [
            tree.to_python(),
            tree.to_onnx().SerializeToString(),
            tree.to_sql(dialect="ansi", table="t"),
            tree.to_sql(dialect="ansi", raw_cuts=["x"]),
            tree.to_sql(dialect="duckdb"),
        ]
        return np.array([len(text) for text in texts])

    assert (sizes(2_048) / sizes(256) < [9.5, 9.5, 9.5, 9.5, 12]).all()  # the last is n log n


def test_python_takes_any_plain_name():
    X = pd.DataFrame({("a", 1): [0, 0, 1, 1], 7: [0, 1, 0, 1]})
    assert_agrees("python", fit(X, range(4)), X)


def test_what_cannot_be_expressed_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="column 'x': SQLite has no type for the durations"):
        fit(frame(pd.to_timedelta([1, 2], "h")), [0, 1]).to_sql(dialect="sqlite")
    with pytest.raises(ValueError, match="cannot tell column 'a'"):
        fit(pd.DataFrame({"a": [0, 1], "A": [0, 0]}), [0, 1]).to_sql(dialect="duckdb")
    with pytest.raises(ValueError, match="column 'x': .* NUL"):
        fit(frame(["a\0", "b\0"]), [0, 1]).to_sql(dialect="ansi")
    with pytest.raises(ValueError, match="needs a classifier"):
        tj.DecisionTreeRegressor().fit([[0]], [0]).to_sql("proba", dialect="ansi")
    with pytest.raises(ValueError, match="did you mean 'postgres'"):
        fit([[0]], [0]).to_sql(dialect="PostgreSQL")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"\[onnx\]"):
        fit([[0]], [0]).to_onnx()


def test_graphviz_shows_names_as_they_are():
    with skipped_if_not_installed():
        find_program("dot")
    name = 'a "b" \\N &lt; <i>'
    source = fit(pd.DataFrame({name: [0, 1]}), ["x\\", '"']).to_dot()
    picture = subprocess.run(
        ["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True
    )
    texts = {item.text for item in ElementTree.fromstring(picture.stdout).findall(".//{*}text")}
    assert {f"{name} <= 0", "x\\ (100% with y = x\\)", '" (0% with y = x\\)'} <= texts


def test_dot_has_every_edge(deep_tree):
    assert deep_tree.to_dot().count(" -> ") == 10_000
