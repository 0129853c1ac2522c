import os
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treejit as tj
from tests.problems import deep_problem, fit
from tests.processes import run_python
from treejit.engine import progress


def test_a_failed_refit_leaves_the_model(estimator, penguins):
    X, y = penguins[0], penguins[1].factorize()[0]
    before = estimator.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="missing"):
        estimator.fit(X[["year"]], np.full(len(X), np.nan))
    np.testing.assert_array_equal(estimator.predict(X), before)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.usefixtures("ctrl_c_raises")
def test_ctrl_c_stops_a_fit_and_leaves_the_model(penguins, n_jobs, monkeypatch):
    tree, calls = fit(*penguins, n_jobs=n_jobs, verbose=1), []  # so that it reports progress
    before = tree.predict(penguins[0])

    def advance(_, amount):
        calls.append(amount)
        if len(calls) == 3:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(progress.Progress, "advance", advance)
    with pytest.raises(KeyboardInterrupt):
        tree.fit(*deep_problem(300_000))  # would take many minutes
    assert len(calls) < 50
    np.testing.assert_array_equal(tree.predict(penguins[0]), before)


def test_the_progress_bar(penguins, capsys, monkeypatch):
    fit(*penguins, verbose=1)
    assert "Fitting" in capsys.readouterr().err
    monkeypatch.setattr(progress, "_has_audience", lambda: True)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 1e9)
    fit(*penguins)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0.0)
    fit(*penguins, verbose=0)
    assert not capsys.readouterr().err
    fit(*penguins)
    assert "Fitting" in capsys.readouterr().err


def test_a_very_deep_tree(deep_tree, tmp_path):
    X, y = deep_problem()
    assert deep_tree.get_depth() == 5_000
    deep_tree.save(tmp_path / "deep.tj")
    for tree in (deep_tree, tj.load(tmp_path / "deep.tj"), pickle.loads(pickle.dumps(deep_tree))):
        assert (tree.predict(X) == y).all()
    assert len(deep_tree.to_text().splitlines()) == 10_001


def test_many_threads_predict_at_once(diamonds):
    X, y = diamonds
    tree = tj.DecisionTreeRegressor().fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        for answer in pool.map(tree.predict, [X] * 16):
            np.testing.assert_array_equal(answer, tree.predict(X))


FORK = """
import multiprocessing, numpy as np, treejit as tj
X = np.random.default_rng(0).normal(size=(30_000, 5))
def answers():
    return tj.DecisionTreeRegressor(n_jobs=2, max_depth=9).fit(X, X.sum(axis=1)).predict(X)
first = answers()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print((pool.apply(answers) == first).all())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_fits_the_same_tree():
    assert run_python(FORK).stdout == "True\n"


def test_an_estimator_has_at_most_seven_bases_of_ours(estimator):
    bases = [base for base in type(estimator).__mro__[1:] if base.__module__.startswith("treejit")]
    assert len(bases) <= 7
