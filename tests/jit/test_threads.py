"""No thread outlives the call that owns the memory it reads."""

import _thread
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import treejit as tj
from tests.jit.small_install import run_in, start_in
from tests.processes import start_python
from treejit._jit.threads import ThreadPool

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("treejit")]


def test_every_item_is_done_once():
    done = []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPool(8) as pool:
            pool.share(done.append, range(50_000))
    finally:
        sys.setswitchinterval(interval)
    assert sorted(done) == list(range(50_000))


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize("method", ["share", "complete"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_work_that_has_begun_ends_before_an_error_leaves(method, error):
    begun = []
    ended = []
    all_busy = threading.Barrier(3)

    def work(item, add=None):
        if item is None:
            return [add(each) for each in range(100)]
        begun.append(item)
        try:
            if item < 3 and all_busy.wait(60) == 0:
                return _thread.interrupt_main() if error is KeyboardInterrupt else 1 / 0
            return time.sleep(0.3)
        finally:
            ended.append(item)

    with pytest.raises(error), ThreadPool(3) as pool:
        try:
            getattr(pool, method)(work, range(100) if method == "share" else None)
        finally:
            running = set(begun) - set(ended)
    assert not running and 3 <= len(begun) < 100
    assert not our_threads()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize(
    "model, method",
    [
        (tj.DecisionTreeRegressor(), "fit"),
        (tj.DecisionTreeRegressor(ccp_alpha="cv", max_depth=6), "fit"),
        (tj.RandomForestRegressor(4, max_depth=8), "fit"),
        (tj.OptimalTreeRegressor(max_depth=3, time_limit=1), "fit"),
        (tj.RandomForestRegressor(4, min_samples_split=2, max_depth=8), "predict"),
        (tj.RandomForestRegressor(4, min_samples_split=2, max_depth=5), "shap_values"),
    ],
    ids=str,
)
def test_ctrl_c_at_any_moment_leaves_no_thread(model, method):
    X = np.random.default_rng(0).random((60_000, 6))
    y = X[:, 0] * X[:, 1]
    model.set_params(n_jobs=2, verbose=0)
    if method == "fit":
        arguments = (X, y)
    else:
        model.fit(X, y)
        arguments = (X,)
    call = getattr(model, method)
    call(*arguments)  # compiles
    for delay in np.geomspace(0.001, 0.1, 12):
        timer = threading.Timer(delay, _thread.interrupt_main)
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            while True:
                call(*arguments)
        assert not our_threads()


#: Presses Ctrl-C as Numba starts on the n-th function, counting the shortcuts' trial or not.
CTRL_C_WHILE_COMPILING = """
import os, signal, time, numpy as np
from numba.core import event
signal.signal(signal.SIGINT, signal.default_int_handler)
class Interrupter(event.RecordingListener):
    n_functions = 0
    def on_start(self, event):
        if "shortcuts" not in event.data["dispatcher"].py_func.__module__ or {in_trial}:
            self.n_functions += 1
            if self.n_functions == {n}:
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.3)  # for the main thread to take the signal
event.register("numba:compile", Interrupter())
"""
SMALL_COMPILE = """
from treejit import sample
from treejit._jit import ThreadPool
with ThreadPool({n_threads}) as pool:
    pool.complete(lambda *_: sample.use(), None)
print("finished")
"""
FIRST_FIT = """
import treejit as tj
X = np.random.default_rng(0).random((100_000, 6))
tj.RandomForestRegressor(4, n_jobs=2).fit(X, X[:, 0])
print("finished")
"""


def assert_ends_by_ctrl_c(process):
    output, errors = process.communicate(timeout=600)
    assert (process.returncode, output) == (-signal.SIGINT, ""), errors
    assert errors.endswith("KeyboardInterrupt\n") and "ignored" not in errors


@posix_only
@pytest.mark.parametrize(
    "in_trial, n_threads",
    [(True, 1), (False, 1), (False, 2)],
    ids=["in the trial", "in a helper", "on another thread"],
)
def test_ctrl_c_during_a_compile_ends_a_script(install, in_trial, n_threads):
    script = CTRL_C_WHILE_COMPILING.format(n=2, in_trial=in_trial)
    assert_ends_by_ctrl_c(start_in(install, script + SMALL_COMPILE.format(n_threads=n_threads)))
    assert not any(install.rglob("*.nbc"))  # the compile stopped, and did not run to its end


@posix_only
@pytest.mark.ci_only
def test_ctrl_c_during_the_first_fit_ends_a_script(tmp_path):
    script = CTRL_C_WHILE_COMPILING.format(n=25, in_trial=False) + FIRST_FIT
    assert_ends_by_ctrl_c(start_python(script, NUMBA_CACHE_DIR=str(tmp_path)))


@pytest.mark.parametrize("fill", [0.5, np.nan, np.inf])
def test_a_table_edited_during_a_fit(estimator, fill):
    """Any model or a clear error will do; a hang, a crash or an empty leaf will not."""
    rng = np.random.default_rng(0)
    stop = threading.Event()
    X = rng.random((4_000, 3))
    y = rng.integers(0, 2, 4_000)
    if hasattr(estimator, "time_limit"):
        estimator.set_params(max_depth=2)

    def scribble():
        while not stop.is_set():
            rng.random(out=X)
            X[X < 0.3] = fill

    editor = threading.Thread(target=scribble)
    editor.start()
    try:
        estimator.fit(X, y)
    except RuntimeError as error:
        assert "X changed while" in str(error)
    else:
        assert all((tree.weight > 0).all() for tree in estimator._model.trees)
    finally:
        stop.set()
        editor.join()


ONE_CORE = """
import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from treejit._jit import Threads
print(*(Threads(n_jobs).n_threads for n_jobs in [None, -1, -2, 3]))
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="sets the CPU affinity")
def test_all_cores_are_those_that_the_process_may_use(install):
    assert run_in(install, ONE_CORE) == "1 1 1 3"
