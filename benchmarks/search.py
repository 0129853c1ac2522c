"""Grid searches."""

from functools import partial

import numpy as np
import sklearn.ensemble
import sklearn.model_selection
import sklearn.tree

import treejit as tj
from benchmarks.harness import (
    duration,
    geometric_mean,
    heading,
    line,
    require_close,
    timed_in_turn,
    versus,
)
from benchmarks.tables import as_codes, small_tables

TREE_GRID = {
    "max_depth": [*range(2, 20), None],
    "min_samples_split": [2, 10, 40],
    "min_samples_leaf": [1, 5],
}
FOREST_GRID = {"n_estimators": [25, 50, 100], "max_depth": [5, 10, None]}
#: By title: the kind of model, and the grid.
SEARCHES = {
    "A tree, 114 settings, with two of `min_samples_leaf`": ("DecisionTree", TREE_GRID),
    "A forest, 27 settings, which all nest": (
        "RandomForest",
        FOREST_GRID | {"min_samples_split": [2, 10, 40]},
    ),
    "A forest, 27 settings, with three of `min_samples_leaf`": (
        "RandomForest",
        FOREST_GRID | {"min_samples_leaf": [1, 3, 10], "min_samples_split": [2]},
    ),
}


def race(kind, grid, X, y, is_classes):
    """Our search's time and scikit-learn's, each over its own models on all cores."""
    name = kind + ("Classifier" if is_classes else "Regressor")
    peer = getattr(sklearn.tree if kind == "DecisionTree" else sklearn.ensemble, name)
    folds = sklearn.model_selection.KFold(5, shuffle=True, random_state=0)
    ours = tj.GridSearchCV(getattr(tj, name)(random_state=0), grid, cv=folds, n_jobs=-1)
    theirs = sklearn.model_selection.GridSearchCV(peer(random_state=0), grid, cv=folds, n_jobs=-1)
    # Compile our kernels, and start the peer's processes.
    ours.fit(X, y)
    sklearn.model_selection.cross_val_score(
        peer(max_depth=1), X[:200], y[:200], cv=folds, n_jobs=-1
    )
    seconds, _ = timed_in_turn(partial(ours.fit, X, y), partial(theirs.fit, X, y))
    require_close(1 + ours.best_score_, 1 + theirs.best_score_, 0.02, "the best score")
    return seconds, (ours.best_score_, theirs.best_score_)


def bench_search(options):
    tables = [table for table in small_tables() if len(table[1]) >= 2_000][:: options.shrink]
    for title, (kind, grid) in SEARCHES.items():
        heading(title, "Table", "treejit", "scikit-learn", "Best score", "scikit-learn's")
        ratios = []
        for name, raw, y, is_classes in tables:
            if kind != "DecisionTree" and raw.shape[1] > 50:  # the peer would take many minutes
                continue
            y = np.unique(y, return_inverse=True)[1] if is_classes else y
            (ours, theirs), scores = race(kind, grid, as_codes(raw), y, is_classes)
            ratios.append(theirs / ours)
            size = f"{name}, {len(raw):,} x {raw.shape[1]}"
            line(size, duration(ours), versus(theirs, ours), *(f"{x:.3f}" for x in scores))
        line("geometric mean", "", geometric_mean(ratios), "", "")
