"""Soft and optimal trees."""

from functools import partial

import numpy as np
import pandas as pd
import sklearn.datasets

import treejit as tj
from benchmarks.harness import (
    duration,
    geometric_mean,
    heading,
    line,
    require_close,
    timed,
    timed_in_turn,
    versus,
)
from benchmarks.tables import real_tables, split
from benchmarks.trees import tree_of

#: Each table's depth, and the paper's plain and distilled accuracy, on splits that we do not know.
SOFT = {
    "letter": (9, "0.780, 0.810"),
    "connect4": (8, "0.786, 0.806"),
    "mnist_5k": (6, ""),
    "diamonds": (4, ""),
    "california_housing": (4, ""),
    "titanic": (4, ""),
    "penguins": (4, ""),
}


def soft_tables(folder):
    yield from (table for table in real_tables(folder) if table[0] in SOFT)
    if folder:
        table = pd.read_parquet(folder / "titanic.parquet")
        yield "titanic", table.drop(columns="Survived"), table["Survived"], True
    yield "penguins", *tj.datasets.load_penguins(), True


def bench_soft(options):
    seeds = range(1 if options.quick else 3)
    columns = "Depth", "Fit", "Soft", "Distilled from a forest", "Hard", "Paper: plain, distilled"
    heading(f"Soft trees: held-out accuracy or R², mean of {len(seeds)} seeds", "Table", *columns)
    for name, X, y, is_classes in soft_tables(options.data):
        (depth, paper), task, runs = SOFT[name], "Classifier" if is_classes else "Regressor", []
        for seed in seeds:
            train, test = split(X, y, None if name == "letter" else seed)
            soft = getattr(tj, "SoftTree" + task)(max_depth=depth, random_state=seed)
            seconds, _ = timed(lambda soft=soft, train=train: soft.fit(*train), 1e-9)
            runs.append([seconds, soft.score(*test)])
            soft.set_params(teacher=getattr(tj, "RandomForest" + task)(random_state=seed))
            hard = tree_of(tj, is_classes, max_depth=depth)
            runs[-1] += [model.fit(*train).score(*test) for model in (soft, hard)]
        seconds, *scores = np.mean(runs, axis=0)
        line(name, str(depth), duration(seconds), *(f"{x:.3f}" for x in scores), paper)


def optimal_tables(folder):
    """Each table's name, its columns as ranks (pycontree merges close values), and its classes."""
    names = "iris", "breast_cancer", "digits"
    tables = {name: getattr(sklearn.datasets, f"load_{name}")(return_X_y=True) for name in names}
    for path in sorted(folder.glob("optimal/*.parquet")) if folder else ():
        table = pd.read_parquet(path)
        tables[path.stem] = table.drop(columns="label"), table["label"]
    for name, (X, y) in tables.items():
        yield name, pd.DataFrame(X).rank(method="dense").to_numpy(), pd.factorize(y, sort=True)[0]


def bench_optimal(options):
    from pycontree import ConTree

    columns = "Greedy errors", "Optimal errors", "treejit", "pycontree"
    heading(
        "Optimal trees of depth 3; and depth 4 in 5 s",
        "Table",
        *columns,
        "Depth 4: errors",
        "Bound",
        "Time",
    )
    ratios = []
    for name, X, y in optimal_tables(options.data):
        if name == "fault" or (options.quick and name == "digits"):
            line(name, "left out: pycontree is very slow there", *[""] * 6)
            continue
        models = tj.OptimalTreeClassifier(max_depth=3), ConTree(max_depth=3)
        (ours, theirs), _ = timed_in_turn(*(partial(m.fit, X, y) for m in models), budget=1.0)
        greedy = tj.DecisionTreeClassifier(max_depth=3).fit(X, y)
        errors = [int((model.predict(X) != y).sum()) for model in (greedy, *models)]
        require_close(*errors[1:], 0.0, f"the optimum of {name}")
        deeper = tj.OptimalTreeClassifier(max_depth=4, time_limit=5)
        seconds, _ = timed(lambda m=deeper, X=X, y=y: m.fit(X, y), 1e-9)
        ends = (f"{len(X) * x:.0f}" for x in (deeper.objective_, deeper.lower_bound_))
        line(
            name,
            *map(str, errors[:2]),
            duration(ours),
            versus(theirs, ours),
            *ends,
            duration(seconds),
        )
        ratios.append(theirs / ours)
    line("geometric mean", "", "", "", geometric_mean(ratios), "", "", "")
    heading(
        "Optimal regression trees on diabetes", "Depth", "Greedy R²", "Optimal R²", "Proved", "Time"
    )
    X, y = sklearn.datasets.load_diabetes(return_X_y=True)
    for depth in (2, 3, 4):
        model = tj.OptimalTreeRegressor(max_depth=depth, time_limit=10)
        seconds, _ = timed(lambda model=model: model.fit(X, y), 0.5)
        scores = (m.score(X, y) for m in (tree_of(tj, False, max_depth=depth).fit(X, y), model))
        line(str(depth), *(f"{x:.3f}" for x in scores), str(model.is_optimal_), duration(seconds))
