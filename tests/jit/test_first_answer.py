"""On an empty cache, small jobs are interpreted and give what compiled code gives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import is_classifier

import treejit as tj
from tests.problems import answers, every_estimator, make_tree, random_problem
from tests.processes import run_python
from treejit._jit import CompileCost, jobs
from treejit.data import Dataset, Matrix
from treejit.engine import CRITERIA, Settings, effort

pytestmark = pytest.mark.slow


def run_cold(script, folder):
    """Run a script with this cache folder. Return its output, and the kernels in the cache."""
    done = run_python(script, NUMBA_CACHE_DIR=str(folder), TREEJIT_COMPILE="")
    return done, {file.name.rpartition("_")[0] for file in folder.rglob("*.nbc")}


def cases():
    for model in every_estimator():
        short = {
            "time_limit": None,
            "max_iter": 3,
            "max_depth": 3 if hasattr(model, "time_limit") else 4,
        }
        model.set_params(**{k: v for k, v in short.items() if hasattr(model, k)})
        problem = random_problem(0, "gini" if is_classifier(model) else "squared_error", 40)
        yield type(model).__name__, model, *problem
    for name in {kind: name for name, kind in reversed(CRITERIA.items())}.values():
        yield name, make_tree(name, max_bins=8, max_depth=4), *random_problem(1, name)
    X, y = random_problem(2, "squared_error", 80, categories=False)
    tree = tj.DecisionTreeRegressor
    yield "pruned", tree(ccp_alpha="1se", cv=3, random_state=0), X, y
    yield "best first", tree(max_leaf_nodes=9), X, y
    own = tree(criterion=tj.criteria.tweedie(0), max_depth=3)
    yield "a user's criterion", own, *random_problem(2, "poisson", 60)
    yield "monotonic", tree(monotonic_cst={"tied": 1}), X, y
    yield "several outputs", tree(max_depth=4), X, np.column_stack([y, y**2])
    yield "sparse", tree(max_depth=4), csr_array(X.fillna(0.0).to_numpy()), y


def results_of(model, X, y):
    trees = model.fit(X, y)._model.trees
    results = {"answers": answers(model, X)}
    for name in "feature", "threshold", "children_left", "value", "impurity":
        results[name] = np.concatenate([getattr(tree, name) for tree in trees])
    if hasattr(model, "shap_values"):
        results["shap"] = model.shap_values(X[:5])
    if hasattr(model, "plot") and len(trees) == 1:
        results["picture"] = model.plot()._repr_html_()
    if hasattr(model, "grow"):
        edited = model.split_node(X, y, 1).grow(X, y, max_depth=3, ccp_alpha=0.0)
        results["edited"] = edited.round_thresholds(X, y, tolerance=0.0).to_text()
    return results | {"explanation": model.explain(X[:5])}


FIRST_STEPS = """
import pandas as pd, treejit as tj
from numba.core import event
with event.install_recorder("numba:compile") as compiles:
    X, y = tj.datasets.load_penguins()
    tree = tj.DecisionTreeClassifier(ccp_alpha="1se", random_state=0).fit(X, y)
    tree.prune(n_leaves=3).rules(), tree.explain(X[:3]), tree.plot()._repr_html_()
    print(tree.score(X, y))
    print(tj.load({forest!r}).predict(pd.read_pickle({rows!r})).tolist())
print(compiles.buffer)
"""


@pytest.mark.ci_only
def test_a_first_tree_and_a_saved_forest_compile_nothing(penguins, diamonds, tmp_path):
    tree = tj.DecisionTreeClassifier(ccp_alpha="1se", random_state=0).fit(*penguins)
    X = diamonds[0][::10]
    y = diamonds[1][::10]
    forest = tj.RandomForestRegressor(random_state=0).fit(X, y)
    forest.save(tmp_path / "forest")
    X[:3].to_pickle(tmp_path / "rows")

    script = FIRST_STEPS.format(forest=str(tmp_path / "forest"), rows=str(tmp_path / "rows"))
    done, compiled = run_cold(script, tmp_path)
    score, predictions, compiles = done.stdout.splitlines()
    assert (compiles, compiled, done.stderr) == ("[]", set(), "")
    assert float(score) == tree.score(*penguins) > 0.9
    assert predictions == str(forest.predict(X[:3]).tolist())


def interpreted_results(folder):
    script = f"""
import pickle
from tests.jit.test_first_answer import cases, jobs, results_of
jobs._IMPATIENCE = 0.0
with open({str(folder / "results")!r}, "wb") as file:
    pickle.dump({{name: results_of(*case) for name, *case in cases()}}, file)
"""
    done, compiled = run_cold(script, folder)
    assert (compiled, done.stderr) == (set(), "")
    return pickle.loads((folder / "results").read_bytes())


@pytest.mark.ci_only  # interpreting every kind of model takes longer than compiling the engine
def test_interpreted_and_compiled_results_are_the_same(tmp_path, subtests):
    interpreted = interpreted_results(tmp_path)
    for name, *case in cases():
        with subtests.test(name):
            expected = results_of(*case)
            found = interpreted[name]
            pd.testing.assert_frame_equal(expected.pop("explanation"), found.pop("explanation"))
            np.testing.assert_equal(found, expected)


def test_the_editor_starts_interpreted_and_carries_on_compiled():
    """The cache is hidden at first, and then used, which spares compiling the grower again."""
    script = """
import os, treejit as tj
from unittest import mock
from treejit._jit import kernels
def in_use(): return [each.__name__ for each in kernels.all_kernels if each.signatures]
with mock.patch.object(kernels._CodeProvider, "_load", return_value=None):
    editor = tj.editor(tj.DecisionTreeClassifier(), *tj.datasets.load_penguins())
    editor._controller.handle({"do": "grow", "levels": 1})
print(in_use())
os.environ["TREEJIT_COMPILE"] = "always"
editor._controller.handle({"do": "select", "node": 1})
print(editor._controller.views["panel"]["columns"][0]["name"], "grow" in in_use())
"""
    assert run_python(script, TREEJIT_COMPILE="").stdout == "[]\nbill_length_mm True\n"


@pytest.mark.ci_only
def test_a_large_job_says_once_that_it_compiles_and_compiles_only_what_it_uses(tmp_path, penguins):
    file = tmp_path / "tree"
    tj.DecisionTreeClassifier().fit(*penguins).save(file)
    script = f"""
import sys, pandas as pd, treejit as tj
sys.stderr.isatty = lambda: True
tj.load({str(file)!r}).shap_values(pd.concat([tj.datasets.load_penguins()[0]] * 100))
"""
    done, compiled = run_cold(script, tmp_path)
    assert done.stderr == (
        "treejit is compiling SHAP values, once for this machine. "
        "That takes up to about 3 seconds.\n"
    )
    assert any(name.startswith("shap.") for name in compiled) and "loop.grow" not in compiled
    assert run_cold(script, tmp_path)[0].stderr == ""


@pytest.mark.parametrize(
    "criterion, n_classes, n_levels, is_small",
    [
        ("absolute_error", 0, 3, True),
        ("absolute_error", 0, 12, False),
        ("squared_error", 0, 12, True),
        ("gini", 2, 12, True),
        ("gini", 8, 12, False),
    ],
)
def test_a_search_of_all_subsets_counts_in_a_jobs_size(
    monkeypatch, criterion, n_classes, n_levels, is_small
):
    monkeypatch.setenv("TREEJIT_COMPILE", "")
    monkeypatch.setattr(effort._GROWTH, "interpreted_seconds", 0.0)
    matrix = Matrix(600, 3)
    matrix.columns["n_levels"] = n_levels
    with effort.growth_job(Dataset(matrix, np.zeros(600), None, n_classes), Settings(criterion)):
        assert jobs.current_job().is_small == is_small


def test_time_spent_interpreting_adds_up(monkeypatch):
    monkeypatch.setenv("TREEJIT_COMPILE", "")
    clock = iter(range(100))
    monkeypatch.setattr(jobs, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    cost = CompileCost("", compile_seconds=6.0, step_seconds=1.0)
    decisions = []
    for _ in range(5):
        with cost.job(1):
            job = jobs.current_job()
            decisions.append(job.is_small)
            if job.is_small:
                job.interpreted.add("a kernel")
    assert decisions == [True, True, True, False, False]


@pytest.mark.parametrize("setting, n_steps", [("", 100), ("always", 1)])
def test_every_part_of_a_compiled_job_is_compiled(monkeypatch, setting, n_steps):
    monkeypatch.setenv("TREEJIT_COMPILE", setting)
    cost = CompileCost("", compile_seconds=6.0, step_seconds=1.0)
    with cost.job(n_steps), cost.job(1):
        assert not jobs.current_job().is_small
