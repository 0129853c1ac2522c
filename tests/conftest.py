import gc
import os
import signal
import sys
import uuid

import pytest
from sklearn.base import clone

import treejit as tj
from tests.problems import deep_problem, every_estimator, fit, r_table


@pytest.fixture(params=every_estimator(), ids=lambda model: type(model).__name__)
def estimator(request):
    return clone(request.param)


@pytest.fixture(autouse=True)
def figures_are_closed():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True, scope="module")
def survivors_are_frozen():
    """Spare the garbage collector from scanning what lasts, which is mostly Numba's records."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def drafts_are_private(tmp_path_factory, monkeypatch):
    """No editor may offer another test's tree, or leave one for the user."""
    folder = tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))


@pytest.fixture(scope="session")
def loaded_penguins():
    return tj.datasets.load_penguins()


@pytest.fixture
def penguins(loaded_penguins):
    X, y = loaded_penguins
    return X.copy(), y.copy()


@pytest.fixture(scope="session")
def flights():
    """Raw flights that arrived, and their delays."""
    table = r_table("nycflights13", "flights").dropna(subset="arr_delay")
    table["time_hour"] = table["time_hour"].astype("datetime64[s, UTC]")
    return table.drop(columns="arr_delay"), table["arr_delay"]


@pytest.fixture(scope="session")
def diamonds():
    table = r_table("ggplot2", "diamonds")
    return table.drop(columns="price"), table["price"]


@pytest.fixture(scope="session")
def deep_tree():
    return fit(*deep_problem())


@pytest.fixture
def ctrl_c_raises():
    """A background job inherits a handler that ignores Ctrl-C."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def pytest_configure():
    os.environ.setdefault("TREEJIT_COMPILE", "always")
    os.environ.setdefault("MPLBACKEND", "agg")
    # There is a worker on every core, and BLAS's spare threads would spin while they wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # imports and compiles make many objects, and little garbage


def pytest_collection_modifyitems(items):
    """Put the slow tests first, and so with the first worker.

    That worker starts each server, and has other work while the second compiles the kernels.
    """
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


def pytest_runtest_setup(item):
    """Skip the `ci_only` tests from this one place, so that the summary counts them in one line."""
    if item.get_closest_marker("ci_only") and not os.environ.get("TREEJIT_TEST_ALL"):
        pytest.skip("left to .ci/run, which sets TREEJIT_TEST_ALL=1")


def pytest_collection_finish():
    """Scanning the imported modules for garbage would take a tenth of the run."""
    gc.freeze()
