"""Memory and start-up."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import treejit as tj
from benchmarks.harness import (
    duration,
    heading,
    line,
    resident_bytes,
    restart_peak,
    run_python,
    timed,
)
from benchmarks.tables import TASKS, real_tables, synthetic
from benchmarks.trees import tree_of


def measure_fit(n_rows, n_classes):
    """Print the time and extra peak memory of a depth-8 fit. This needs a process of its own."""
    model = tree_of(tj, n_classes, max_depth=8).fit(*synthetic(40_000, n_classes))
    X, y = synthetic(n_rows, n_classes)
    before = restart_peak()
    model.fit(X, y)
    extra = resident_bytes("VmHWM") - before
    print(timed(lambda: model.fit(X, y), 3)[0], extra)


def bench_scale(options):
    if sys.platform != "linux":
        return
    n_rows = 1_000_000 // options.shrink
    columns = "Extra memory / frame", "Time at 10x the rows", "Memory at 10x the rows"
    heading(f"Growth from {n_rows:,} x 28, depth 8", "Target", *columns)
    for task, n_classes in TASKS.items():
        calls = (
            f"from benchmarks.resources import *; measure_fit({n}, {n_classes})"
            for n in (n_rows, 10 * n_rows)
        )
        # Have freed memory returned at once, so that reusing it cannot hide a peak.
        runs = (run_python("-c", call, MALLOC_MMAP_THRESHOLD_="131072") for call in calls)
        small, large = (np.array(output.split(), float) for output in runs)
        line(task, f"{small[1] / (n_rows * 28 * 8):.2f}", *(f"{x:.1f}x" for x in large / small))


def bench_start(options):
    """Whole processes, as a user runs them. Each cold one has the best of three new caches."""
    heading("Start-up", "Whole process", "Time", "Multiple of importing pandas and sklearn.tree")
    name, X, y, _ = next(
        table
        for table in real_tables(options.data)
        if table[0] == ("adult" if options.data else "diamonds")
    )
    y = pd.factorize(y > y.median() if y.nunique() > 2 else y)[0]
    number = X.select_dtypes("number").columns[0]
    with tempfile.TemporaryDirectory() as folder:
        data, row, forest, warm = (Path(folder, x) for x in ("data", "row", "forest", "warm"))
        pd.to_pickle((X, y), data)
        X[:1].to_pickle(row)
        tj.RandomForestClassifier(min_samples_split=2, random_state=0).fit(
            X[:5_000], y[:5_000]
        ).save(forest)
        opening = "import pandas as pd, treejit as tj; "
        score = f"{opening}tj.load({str(forest)!r}).predict(pd.read_pickle({str(row)!r}))"

        def fit(kind, arguments=""):
            model = f"tj.DecisionTree{kind}({arguments})"
            return (
                "-c",
                f"{opening}X, y = pd.read_pickle({str(data)!r}); {model}.fit(X, y).predict(X)",
            )

        def show(label, arguments, cache=None):
            ours, imports = [], []
            for _ in range(3):
                imports.append(timed(lambda: run_python("-c", "import pandas, sklearn.tree"), 2)[0])
                with tempfile.TemporaryDirectory() as new:
                    if cache:
                        shutil.copytree(cache, new, dirs_exist_ok=True)
                    ours.append(timed(lambda: run_as_user(arguments, new), 1e-9)[0])
            line(label, duration(min(ours)), f"{min(ours) / min(imports):.1f}x")

        show("`python -m treejit`, on an empty cache", ("-m", "treejit"))
        show("Load a forest of 100 trees and score a row, on an empty cache", ("-c", score))
        show(f"First fit and predict on raw {name}", fit("Classifier"))
        run_as_user(fit("Classifier"), warm)
        further = {
            "entropy": fit("Classifier", "criterion='entropy'"),
            "misclassification": fit("Classifier", "criterion='misclassification'"),
            "a monotonic constraint": fit("Classifier", f"monotonic_cst={{{number!r}: 1}}"),
            "squared error": fit("Regressor"),
            "Poisson": fit("Regressor", "criterion='poisson'"),
            "absolute error, depth 8": fit("Regressor", "criterion='absolute_error', max_depth=8"),
        }
        for label, arguments in further.items():
            show(f"Then {label}", arguments, warm)
        seconds, _ = timed(
            lambda: run_as_user(("-m", "treejit", "compile"), warm.with_stem("all")), 1e-9
        )
        show("`python -m treejit`, on a full cache", ("-m", "treejit"), warm.with_stem("all"))
        line("`python -m treejit compile`", duration(seconds), "")


def run_as_user(arguments, cache):
    run_python(
        *arguments,
        NUMBA_CACHE_DIR=str(cache),
        TREEJIT_COMPILE="",
        PYTHONWARNINGS="ignore",
        TQDM_DISABLE="1",
    )
