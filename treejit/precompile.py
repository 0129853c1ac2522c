"""Filling the compile cache, by using every feature once on a small table.

Run as a module, this file is the child that `_jit/background.py` starts.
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

_MAX_WORKERS = 8


def _table(n_rows: int = 2_000) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Return features, classes and counts. The default number of rows is enough for histograms."""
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
    for forest_class in tj.RandomForestClassifier, tj.ExtraTreesClassifier:
        forest_class(4, bootstrap=True, max_depth=4).fit(X, classes).predict(X)
    for columns in X, X[["a", "b"]]:
        forest = tj.RandomForestRegressor(4, keep_targets=True).fit(columns, counts)
        forest.predict(X)
        forest.predict_quantiles(X[:9], [0.5])


def _ids() -> None:
    X, _, counts = _table()
    X["id"] = pd.Categorical(X["a"].rank() // 10)
    tj.DecisionTreeRegressor().fit(X, counts)


def _pruning_and_explaining(is_sparse: bool = False) -> None:
    X, _, counts = _table(300)
    if is_sparse:
        X = csr_array(X[["a", "b"]].to_numpy())
    for tree_class in tj.DecisionTreeClassifier, tj.DecisionTreeRegressor:
        tree = tree_class(ccp_alpha="cv").fit(X, counts)
        tree.predict(X)
        tree.shap_values(X)
        tree.explain(X)
        tree.splits(X, counts)
        tree.prune(X, counts, n_leaves=3, redundant=True).rules()
        edited = tree.split_node(X, counts, on=0).round_thresholds(X, counts)
        edited.prune(n_leaves=2)
    tj.dependence(tree, X, 0)
    tj.RandomForestRegressor(4).fit(X, counts).predict(X)
    if not is_sparse:
        tj.stability(tree, X, counts, n_repeats=2)


def _criterion(name: str) -> None:
    X, classes, counts = _table()
    criterion = CRITERIA[name]
    tree: Any
    if criterion.for_classes:
        tree = tj.DecisionTreeClassifier(criterion=name, max_depth=2)
        y = classes
    else:
        tree = tj.DecisionTreeRegressor(criterion=name, max_depth=2)
        y = counts
    tree.fit(X, y)
    if criterion.multi_output:  # the form for several outputs also serves monotonic constraints
        tree.set_params(monotonic_cst={"a": 1}).fit(X, y)


def _custom_criterion() -> None:
    X, _, counts = _table()
    tj.DecisionTreeRegressor(criterion=tj.criteria.tweedie(0), max_depth=2).fit(X, counts)


def _survival() -> None:
    X, classes, counts = _table(300)
    y = np.column_stack([counts, classes])
    forest = tj.RandomSurvivalForest(4).fit(X, y)
    forest.score(X, y)
    forest.predict_median(X)


def _search() -> None:
    X, classes, _ = _table(300)
    tj.GridSearchCV(tj.DecisionTreeClassifier(), {"max_leaf_nodes": [2, 3]}).fit(X, classes)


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
    tree = tj.DecisionTreeClassifier(
        criterion="misclassification", max_leaf_nodes=4, categorical_features=["id"]
    )
    with mock.patch.object(Partitions, "task_rows", return_value=500):  # as for a huge table
        tree.fit(frame.drop(columns="y"), frame["y"])


#: A use of each feature, by its name in the progress bar. The commonest are compiled first.
_FEATURES: dict[str, Callable[[], None]] = {
    "trees": _trees,
    "forests": _forests,
    "columns of ids": _ids,
    "pruning, editing and explanations": _pruning_and_explaining,
    **{name: partial(_criterion, name) for name in CRITERIA},
    "criteria of your own": _custom_criterion,
    "grid searches": _search,
    "survival": _survival,
    "optimal trees": _optimal_trees,
    "soft trees": _soft_trees,
    "sparse tables": partial(_pruning_and_explaining, is_sparse=True),
}
if importlib.util.find_spec("dask"):
    _FEATURES["Dask frames"] = _dask


def _compile(name: str) -> str:
    """Compile one feature by using it, and return its name."""
    os.environ["TREEJIT_COMPILE"] = "always"
    warnings.simplefilter("ignore", tj.TreejitWarning)
    _FEATURES[name]()
    return name


def compile_all() -> None:
    """Compile every feature, on all cores, with a progress bar."""
    folders = cache_folders()
    if folders.writable is None:
        main = folders.readable[0]
        sys.exit(f"Cannot write to {main}. Set NUMBA_CACHE_DIR to a folder that can be.")
    layout = "{desc} {n}/{total}|{bar}| {elapsed}{postfix}"
    n_workers = min(default_thread_count(), _MAX_WORKERS)
    context = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(n_workers, context, initializer=_silence_worker) as workers,
        tqdm(desc="Compiling", total=len(_FEATURES), bar_format=layout) as bar,
    ):
        try:
            tasks = [workers.submit(_compile, name) for name in _FEATURES]
            for task in as_completed(tasks):
                bar.set_postfix_str(f"{task.result()} ready", refresh=False)
                bar.update()
        finally:
            workers.shutdown(cancel_futures=True)
    print(f"Every feature is compiled, in {folders.writable}.")


def _silence_worker() -> None:
    sys.stderr = None  # so that fits show no progress of their own


if __name__ == "__main__":
    with as_the_child():
        for feature in _FEATURES:
            _compile(feature)
