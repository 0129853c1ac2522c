"""Forests and SHAP values."""

import contextlib
import copy
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np
import sklearn.ensemble
from sklearn.base import clone

import treejit as tj
from benchmarks.harness import (
    ROOT,
    cpu_features,
    duration,
    geometric_mean,
    heading,
    left_out,
    line,
    require_close,
    timed_in_turn,
    versus,
)
from benchmarks.tables import as_codes, real_tables, small_tables, split, synthetic
from treejit.model.raw_predictions import raw_predictions
from treejit.model.rows import read_features

#: What Numba is told, to compile as for a processor that has AVX2 and nothing wider.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+cmov,+f16c,+fma,+lzcnt,+popcnt,+sse4.2",
}


def forest_of(library, is_classes, kind="RandomForest", **parameters):
    """A forest that grows fully, so that every library does the same work."""
    task = "Classifier" if is_classes else "Regressor"
    shared = {"n_jobs": -1, "random_state": 0, "min_samples_split": 2}
    return getattr(library, kind + task)(**shared | parameters)


def intelex():
    """Intel's forests, where they install."""
    try:
        import sklearnex.ensemble
    except ImportError:
        left_out("scikit-learn-intelex", "it is not installed")
        return []
    return [sklearnex.ensemble]


def serve():
    """Be the process of `on_avx2`: keep each call that arrives, and make it whenever asked."""
    warnings.simplefilter("ignore", tj.TreejitWarning)
    work = None
    while (message := pickle.load(sys.stdin.buffer)) is not False:
        work = message or work
        work()
        print(flush=True)


@contextlib.contextmanager
def on_avx2():
    """Gives a function that moves a call to a process which compiles for AVX2 alone.

    If this one does already, or the processor lacks it, the call stays here.
    """
    if "+avx512f" not in cpu_features():
        yield lambda work: work
        return
    command = sys.executable, "-c", "from benchmarks.forests import serve; serve()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | AVX2, cwd=ROOT, **pipes) as child:

        def send(message):
            pickle.dump(message, child.stdin)
            child.stdin.flush()
            if message is not False and not child.stdout.readline():
                sys.exit("The process for AVX2 has failed.")

        yield lambda work: send(work) or partial(send, None)
        send(False)


def race(libraries, moved, train, test, is_classes, **parameters):
    """Each library's time, then ours on AVX2 if `moved`; and their forests and held-out scores."""
    forests = [forest_of(library, is_classes, **parameters) for library in libraries]
    clone(forests[0]).set_params(n_estimators=8).fit(*train)  # may compile
    narrow = [moved(partial(clone(forests[0]).fit, *train))] if moved else []
    times, _ = timed_in_turn(*(partial(forest.fit, *train) for forest in forests), *narrow)
    scores = [forest.score(*test) for forest in forests]
    tolerance = 0.015 if len(test[1]) > 3_000 else 0.05  # on few rows, chance moves a score more
    require_close(1 + scores[0], 1 + max(scores), tolerance, "the held-out score")
    return times, forests, scores


def against(times, train, test, is_classes, **parameters):
    """scikit-learn's time as a multiple of ours: on all cores, on AVX2, and on one thread each."""
    alone, *_ = race([tj, sklearn.ensemble], None, train, test, is_classes, n_jobs=1, **parameters)
    return (times[1], times[0]), (times[1], times[-1]), (alone[1], alone[0])


AGAINST = "treejit", "scikit-learn", "On AVX2 alone", "One thread each"


def bench_forest(options):
    n_rows, libraries = 100_000 // options.shrink, [tj, sklearn.ensemble, *intelex()]
    columns = "Trees", *AGAINST, "scikit-learn-intelex"
    heading(f"Fit a fully grown forest, {n_rows:,} x 28", "Forest", *columns)
    forests = {}
    with on_avx2() as moved:
        for name, n_classes, kind, n_trees in (
            ("random, binary", 2, "RandomForest", 100),
            ("random, regression", 0, "RandomForest", 10),
            ("extra, binary", 2, "ExtraTrees", 40),
        ):
            X, y = synthetic(2 * n_rows, n_classes)
            problem = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:]), n_classes
            times, forests[name], _ = race(
                libraries, moved, *problem, kind=kind, n_estimators=n_trees
            )
            pairs = against(times, *problem, kind=kind, n_estimators=max(n_trees // 5, 4))
            intel = versus(times[2], times[0]) if len(libraries) > 2 else ""
            line(name, str(n_trees), duration(times[0]), *starmap(versus, pairs), intel)
        ours, theirs = forests["random, binary"][:2]
        heading("Using the random binary forest", "Work", *AGAINST)
        for rows in (X[n_rows:], X.iloc[[0]]):
            alone = [copy.copy(forest).set_params(n_jobs=1) for forest in (ours, theirs)]
            works = [partial(forest.predict, rows) for forest in (ours, theirs, *alone)]
            times, (first, second, *_) = timed_in_turn(*works, moved(works[0]))
            require_close(np.mean(first == second), 1.0, 0.1, "the predictions")
            pairs = (times[1], times[0]), (times[1], times[4]), (times[3], times[2])
            line(f"predict, {len(rows):,} x 28", duration(times[0]), *starmap(versus, pairs))
    with tempfile.TemporaryDirectory() as folder:
        ours.save(path := Path(folder, "forest.tj"))
        on_disk, pickled = path.stat().st_size, len(pickle.dumps(theirs))
    in_memory = len(pickle.dumps(ours)) + 24 * sum(tree.tree_.node_count for tree in ours)
    for name, size in {"arrays, with those for prediction": in_memory, "file": on_disk}.items():
        line(name, f"{size / 1e6:.0f} MB", f"{pickled / size:.2f}x", "", "")


def bench_forest_tables(options):
    race_on_tables("Forests of 20 trees on real tables", real_tables(options.data), 20, options)


def bench_forest_small(options):
    race_on_tables("Forests of 100 trees on everyday tables", small_tables(), 100, options)


def race_on_tables(title, tables, n_trees, options):
    heading(title, "Table", *AGAINST, "Held-out score", "scikit-learn's", "Extra trees")
    ratios = []
    with on_avx2() as moved:
        for name, raw, y, is_classes in tables:
            step = options.shrink if len(y) > 10_000 else 1
            problem = *split(as_codes(raw)[::step], y[::step]), is_classes
            times, _, scores = race([tj, sklearn.ensemble], moved, *problem, n_estimators=n_trees)
            pairs = against(times, *problem, n_estimators=n_trees)
            extra, *_ = race(
                [tj, sklearn.ensemble], None, *problem, kind="ExtraTrees", n_estimators=n_trees
            )
            ratios.append([theirs / ours for theirs, ours in (*pairs, extra[::-1])])
            cells = *starmap(versus, pairs), *(f"{x:.3f}" for x in scores), versus(*extra[::-1])
            line(name, duration(times[0]), *cells)
    means = list(map(geometric_mean, np.transpose(ratios)))
    line("geometric mean", "", *means[:3], "", "", means[3])


def bench_forest_predict(options):
    """One thread each. The peer always gets codes, and the time to make those is not counted."""
    columns = "Raw frame", "scikit-learn", "On codes", "One raw row", "scikit-learn"
    heading("Predicting with fully grown forests of 50 trees", "Table", "Rows", *columns)
    ratios = []
    for name, raw, y, is_classes in *small_tables(), *real_tables(options.data):
        rows = np.random.default_rng(0).permutation(len(raw))[: 30_000 // options.shrink]
        training_rows, new_rows = np.split(rows, [min(len(rows) // 2, 10_000)])
        forests, tables = [], []
        for library, X in (tj, raw), (tj, as_codes(raw)), (sklearn.ensemble, as_codes(raw)):
            forest = forest_of(library, is_classes, n_estimators=50)
            forest.fit(X.iloc[training_rows], y.iloc[training_rows])
            forests.append(forest.set_params(n_jobs=1))
            tables.append(X.iloc[new_rows])
        pairs = list(zip(forests, tables, strict=True))
        scores = [forest.score(X, y.iloc[new_rows]) for forest, X in pairs]
        require_close(1 + scores[1], 1 + scores[2], 0.03, "the held-out score")
        times, _ = timed_in_turn(*(partial(forest.predict, X) for forest, X in pairs), budget=1)
        one_row = [partial(forest.predict, X[:1]) for forest, X in pairs[::2]]
        row_times, _ = timed_in_turn(*one_row, budget=0.5)
        ratios.append([times[2] / times[0], times[2] / times[1], row_times[1] / row_times[0]])
        on_raw, on_codes, on_row = (f"{ratio:.1f}x" for ratio in ratios[-1])
        cells = duration(times[0]), on_raw, on_codes, duration(row_times[0]), on_row
        line(name, f"{len(new_rows):,}", *cells)
    on_raw, on_codes, on_row = map(geometric_mean, np.transpose(ratios))
    line("geometric mean", "", "", on_raw, on_codes, "", on_row)


def bench_decisions(options):
    heading("Dependence, gains and drift", "Work", "Time", "Against")
    for name, X, y, is_classes in real_tables(None):
        X, y = X[:: len(X) // 20_000], y[:: len(X) // 20_000]
        kind = tj.RandomForestClassifier if is_classes else tj.RandomForestRegressor
        forest = kind(50, min_samples_split=2, random_state=0).fit(X[::2], y[::2])
        ranked = forest.importances().index
        for feature in ranked[0], ranked[3]:
            _compare_dependence(name, forest, X[1::2], feature)
    X, y = synthetic(1_000_000 // options.shrink, 2)
    tree = tj.DecisionTreeClassifier(max_depth=8).fit(X[:100_000], y[:100_000])
    forest = tj.RandomForestClassifier(20, min_samples_split=2, random_state=0).fit(
        X[:20_000], y[:20_000]
    )
    for label, model, work in (
        ("`gains` of a tree", tree, lambda: tree.gains(X, y)),
        ("`drift` of a tree", tree, lambda: tree.drift(X)),
        ("`drift` of a tree, with `y`", tree, lambda: tree.drift(X, y)),
        ("`gains` of 20 trees", forest, lambda: forest.gains(X, y)),
    ):
        (ours, usual), _ = timed_in_turn(work, lambda model=model: model.predict(X))
        line(f"{label}, {len(X):,} rows", duration(ours), f"{ours / usual:.1f} of a `predict`")


def _compare_dependence(name, forest, X, feature):
    """The peer is our own prediction for each value, on a table that has been converted once."""
    values, matrix = tj.dependence(forest, X, feature)[feature], read_features(forest._model, X)
    position = X.columns.get_loc(feature)
    codes = forest._model.schema.features[position].read(values, [])

    def by_brute_force():
        means = []
        for code in codes:
            with matrix.swapped(position, np.full(len(X), code)):
                means.append(raw_predictions(forest._model, matrix, forest._threads)[:, -1].mean())
        return means

    (ours, theirs), (table, means) = timed_in_turn(
        lambda: tj.dependence(forest, X, feature), by_brute_force
    )
    require_close(table["prediction"], means, 1e-9, f"the dependence on {feature}")
    label = f"`dependence` of 50 trees on {len(X):,} {name}, {len(values)} values of {feature}"
    line(label, duration(ours), f"{versus(theirs, ours)} as fast as brute force")


def bench_shap(options):
    import shap

    heading("SHAP values of 20 regression trees", "Depth", "Rows", "treejit", "shap")
    X, y = synthetic(20_000 // options.shrink, 0)
    X = X.astype(np.float32).astype(np.float64)
    for depth, n_rows in ((6, 2_000), (None, 20)):
        forest = tj.RandomForestRegressor(
            20, max_depth=depth, min_samples_split=2, random_state=0
        ).fit(X, y)
        trees = [
            {
                "children_left": tree.left,
                "children_right": tree.right,
                "children_default": tree.right,
                "features": tree.feature,
                "thresholds": tree.threshold,
                "values": tree.value[:, 0] / len(forest),
                "node_sample_weight": tree.weight,
            }
            for tree in (member.tree_ for member in forest)
        ]
        explainers = forest, shap.TreeExplainer({"trees": trees})
        (ours, theirs), (first, second) = timed_in_turn(
            *(partial(x.shap_values, X[:n_rows]) for x in explainers)
        )
        require_close(1 + first, 1 + second, 1e-6, "the SHAP values")
        line(str(depth or "full"), f"{n_rows:,}", duration(ours), versus(theirs, ours))
