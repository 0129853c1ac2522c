"""Whether cost follows the job: some that could grow faster than it, at ten times their size."""

import tracemalloc
from functools import partial

import numpy as np

import treejit as tj
from benchmarks.harness import duration, heading, line, timed


def normal(n_rows, n_columns):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns + 1))
    return np.asfortranarray(X[:, 1:]), X[:, 0] + X[:, 1]


def many_classes(n):
    return partial(tj.DecisionTreeClassifier().fit, normal(20_000, 3)[0], np.arange(20_000) % n)


def scoring(n):
    X, y = normal(100_000, 3)[0], np.arange(100_000) % n
    return partial(tj.RandomForestClassifier(4, max_depth=6).fit(X, y).score, X, y)


def row_numbers(n, criterion="gini"):
    return partial(
        tj.DecisionTreeClassifier(criterion=criterion).fit, normal(n, 3)[0], np.arange(n)
    )


def importances(n):
    X, y = normal(1_000, n)
    return partial(
        tj.RandomForestClassifier(20, min_samples_split=2).fit(X, y > 0).importances,
        X,
        y > 0,
        oob=False,
    )


def stability(n):
    X, y = np.arange(float(n))[:, None], np.arange(n) % 2
    return partial(
        tj.stability, tj.DecisionTreeClassifier(), X, y, perturb="noise", amount=0, n_repeats=3
    )


def quantiles(n):
    X, y = normal(n, 5)
    forest = tj.RandomForestRegressor(
        10, min_samples_split=2, min_samples_leaf=5, keep_targets=True
    ).fit(X, y)
    return partial(forest.predict_quantiles, X[:100], [0.1, 0.9])


def optimal(n):
    X, y = normal(n, 20)
    return partial(tj.OptimalTreeClassifier(max_depth=3, time_limit=2).fit, X, y > 0)


JOBS = {
    "Fit 20,000 rows of {:,} classes": (many_classes, 200),
    "Score 100,000 rows of {:,} classes": (scoring, 200),
    "Fit {:,} rows, each of its own class": (row_numbers, 1_000),
    "The same {:,} by entropy": (partial(row_numbers, criterion="entropy"), 1_000),
    "`importances(X, y)` of a forest on {:,} columns": (importances, 200),
    "`stability` of a chain of {:,} leaves": (stability, 500),
    "100 rows' quantiles from {:,} kept targets": (quantiles, 20_000),
    "An optimal tree of {:,} x 20, `time_limit=2`": (optimal, 100_000),
}


def time_and_peak(work):
    work()  # may compile
    seconds, _ = timed(work, 0.5)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return duration(seconds), f"{peak / 1e6:.0f} MB"


def bench_costs(options):
    heading("Ten times the size", "Job", "Time", "Peak", "At a tenth: time", "Peak")
    for name, (job, size) in JOBS.items():
        size //= options.shrink
        line(name.format(10 * size), *time_and_peak(job(10 * size)), *time_and_peak(job(size)))
