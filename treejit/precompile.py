"""Filling the compile cache, by using every feature once on a small table.

Run as a module, it is the child that `_jit/background.py` starts.
"""

import importlib.util
import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from tqdm import tqdm

import treejit as tj
from treejit._jit.background import as_the_child
from treejit._jit.cache import cache_folders
from treejit._jit.compiler import default_thread_count
from treejit.engine import CRITERIA


def _table(n_rows: int = 2_000) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Columns, classes and counts. It has enough rows for histograms."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((n_rows, 2)), columns=["a", "b"])
    X["text"] = pd.Series(rng.choice(["one", "two", "three"], n_rows), dtype=object)
    counts = (10 * X["a"] + 2 * rng.random(n_rows)).astype(np.int64)
    return X, counts % 2, counts


def _trees() -> None:
    X, classes, counts = _table()
    for y in classes, counts:
        tj.DecisionTreeClassifier(class_weight="balanced").fit(X, y).predict_proba(X)
    X, classes, _ = _table(400_000)  # whose first histogram is shared among threads
    tj.DecisionTreeClassifier(max_depth=1).fit(X, classes).predict(X)


def _forests() -> None:
    X, classes, counts = _table()
    for n_distinct in 2, 2_000, 70_000:  # ranks take one, two or four bytes
        column = np.arange(n_distinct, dtype=np.int64)
        tj.RandomForestClassifier(8, max_depth=1).fit(np.c_[column, column], column % 2)
    for kind in tj.RandomForestClassifier, tj.ExtraTreesClassifier:
        kind(4, bootstrap=True, max_depth=4).fit(X, classes).predict(X)
    for columns in X, X[["a", "b"]]:
        forest = tj.RandomForestRegressor(4, keep_targets=True).fit(columns, counts)
        forest.predict(X), forest.predict_quantiles(X[:9], [0.5])


def _reading(is_sparse: bool = False) -> None:
    X, _, counts = _table(300)
    X = csr_array(X[["a", "b"]].to_numpy()) if is_sparse else X
    for kind in tj.DecisionTreeClassifier, tj.DecisionTreeRegressor:
        tree = kind(ccp_alpha="cv").fit(X, counts)
        tree.predict(X), tree.shap_values(X), tree.explain(X), tree.splits(X, counts)
        tree.prune(X, counts, n_leaves=3, redundant=True).rules()
        tree.split_node(X, counts, on=0).round_thresholds(X, counts).prune(n_leaves=2)
    tj.dependence(tree, X, 0)
    tj.RandomForestRegressor(4).fit(X, counts).predict(X)
    if not is_sparse:
        tj.stability(tree, X, counts, n_repeats=2)


def _criterion(name: str) -> None:
    X, classes, counts = _table()
    criterion = CRITERIA[name]
    kind: Any = tj.DecisionTreeClassifier if criterion.for_classes else tj.DecisionTreeRegressor
    y = classes if criterion.for_classes else counts
    kind(criterion=name, max_depth=2).fit(X, y)
    if criterion.multi_output:
        kind(criterion=name, max_depth=2, monotonic_cst={"a": 1}).fit(X, y)


def _custom() -> None:
    X, _, counts = _table()
    tj.DecisionTreeRegressor(criterion=tj.criteria.tweedie(0), max_depth=2).fit(X, counts)


def _optimal_trees() -> None:
    X, classes, counts = _table(60)
    for depth in 1, 3:
        tj.OptimalTreeClassifier(max_depth=depth).fit(X, classes)
        tj.OptimalTreeRegressor(max_depth=depth).fit(X, counts)


def _soft_trees() -> None:
    X, classes, _ = _table(60)
    tj.SoftTreeClassifier(max_iter=1).fit(X, classes).predict(X)


def _dask() -> None:
    import dask.dataframe

    from treejit.methods.dask.partitions import Partitions

    X, classes, _ = _table()
    frame = dask.dataframe.from_pandas(X.assign(y=classes, id=X.index % 300), 2)
    tree = tj.DecisionTreeClassifier(max_leaf_nodes=4, categorical_features=["id"])
    with mock.patch.object(Partitions, "task_rows", return_value=500):  # as for a huge table
        tree.set_params(criterion="misclassification").fit(frame.drop(columns="y"), frame["y"])


#: The commonest first.
_FEATURES: dict[str, Callable[[], None]] = {
    "trees": _trees,
    "forests": _forests,
    "pruning, editing and explanations": _reading,
    **{name: partial(_criterion, name) for name in CRITERIA},
    "criteria of your own": _custom,
    "optimal trees": _optimal_trees,
    "soft trees": _soft_trees,
    "sparse tables": partial(_reading, is_sparse=True),
    **({"Dask frames": _dask} if importlib.util.find_spec("dask") else {}),
}


def _compile(name: str) -> str:
    os.environ["TREEJIT_COMPILE"] = "always"
    warnings.simplefilter("ignore", tj.TreejitWarning)
    _FEATURES[name]()
    return name


def compile_all() -> None:
    """Compile every feature, on all cores, with a progress bar."""
    folders, folder = cache_folders()
    if folder is None:
        sys.exit(f"Cannot write to {folders[0]}. Set NUMBA_CACHE_DIR to a folder that can be.")
    layout = "{desc} {n}/{total}|{bar}| {elapsed}{postfix}"
    n_workers = min(default_thread_count(), 8)
    context = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(n_workers, context, _quieten) as workers,
        tqdm(desc="Compiling", total=len(_FEATURES), bar_format=layout) as bar,
    ):
        try:
            for done in as_completed(workers.submit(_compile, name) for name in _FEATURES):
                bar.set_postfix_str(f"{done.result()} ready", refresh=False)
                bar.update()
        finally:
            workers.shutdown(cancel_futures=True)
    print(f"Every feature is compiled, in {folder}.")


def _quieten() -> None:
    sys.stderr = None  # so that fits show no progress of their own


if __name__ == "__main__":
    with as_the_child():
        for feature in _FEATURES:
            _compile(feature)
