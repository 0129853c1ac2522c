"""Memory and start-up."""

import sys
import tempfile

import numpy as np

import treejit as tj
from benchmarks.harness import (
    duration,
    heading,
    line,
    resident_bytes,
    restart_peak,
    run_python,
    timed,
    versus,
)
from benchmarks.tables import TASKS, synthetic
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
    heading(
        "Start-up", "python -m treejit", "Time", "Multiple of importing pandas and sklearn.tree"
    )
    imports, _ = timed(lambda: run_python("-c", "import pandas, sklearn.tree"), 6)
    with tempfile.TemporaryDirectory() as cache:
        for name, budget in (("first run, compiling", 0.001), ("later runs", 6)):
            seconds, _ = timed(lambda: run_python("-m", "treejit", NUMBA_CACHE_DIR=cache), budget)
            line(name, duration(seconds), versus(seconds, imports))
