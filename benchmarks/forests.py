"""Forests and SHAP values."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import sklearn.ensemble
from sklearn.base import clone

import treejit as tj
from benchmarks.harness import duration, geometric_mean, heading, line, require_close, timed, versus
from benchmarks.tables import as_codes, real_tables, split, synthetic


def forest_of(library, is_classes, kind="RandomForest", **parameters):
    task = "Classifier" if is_classes else "Regressor"
    return getattr(library, kind + task)(n_jobs=-1, random_state=0, **parameters)


def intelex():
    """Intel's forests, where they install."""
    try:
        import sklearnex.ensemble
    except ImportError:
        return None
    return sklearnex.ensemble


def race(libraries, train, test, is_classes, **parameters):
    """Each library's time, forest and held-out score."""
    results = []
    for library in libraries:
        forest = forest_of(library, is_classes, **parameters)
        clone(forest).set_params(n_estimators=4).fit(*train)  # may compile
        seconds, _ = timed(lambda forest=forest: forest.fit(*train))
        results.append((seconds, forest, forest.score(*test)))
        best = max(score for *_, score in results)
        require_close(1 + results[0][2], 1 + best, 0.01, f"{library.__name__}'s held-out score")
    return results


def bench_forest(options):
    n_rows, libraries = (
        100_000 // options.shrink,
        [tj, sklearn.ensemble, *filter(None, [intelex()])],
    )
    columns = "Trees", "treejit", "scikit-learn", "scikit-learn-intelex"
    heading(f"Fit a fully grown forest, {n_rows:,} x 28", "Forest", *columns)
    forests = {}
    for name, n_classes, kind, n_trees in (
        ("random, binary", 2, "RandomForest", 100),
        ("random, regression", 0, "RandomForest", 10),
        ("extra, binary", 2, "ExtraTrees", 40),
    ):
        X, y = synthetic(2 * n_rows, n_classes)
        train, test = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
        seconds, forests[name], _ = zip(
            *race(libraries, train, test, n_classes, kind=kind, n_estimators=n_trees), strict=True
        )
        ratios = [versus(peer, seconds[0]) for peer in seconds[1:]] + [""]
        line(name, str(n_trees), duration(seconds[0]), *ratios[:2])
    ours, theirs = forests["random, binary"][:2]
    heading("Using the random binary forest", "Work", "treejit", "scikit-learn")
    for rows in (X[n_rows:], X.iloc[[0]]):
        own, peer = (timed(lambda f=f, rows=rows: f.predict(rows))[0] for f in (ours, theirs))
        line(f"predict, {len(rows):,} x 28", duration(own), versus(peer, own))
    with tempfile.TemporaryDirectory() as folder:
        ours.save(path := Path(folder, "forest.tj"))
        on_disk, pickled = path.stat().st_size, len(pickle.dumps(theirs))
    in_memory = len(pickle.dumps(ours)) + 16 * sum(tree.tree_.node_count for tree in ours)
    line(
        "arrays, with those for prediction",
        f"{in_memory / 1e6:.0f} MB",
        f"{pickled / in_memory:.2f}x",
    )
    line("file, against its pickle", f"{on_disk / 1e6:.0f} MB", versus(pickled, on_disk))


def bench_forest_tables(options):
    columns = "treejit", "scikit-learn", "Held-out score", "scikit-learn's"
    heading("Forests of 20 trees on real tables", "Table", *columns)
    ratios = []
    for name, raw, y, is_classes in real_tables(options.data):
        parts = split(as_codes(raw)[:: options.shrink], y[:: options.shrink])
        ours, theirs = race([tj, sklearn.ensemble], *parts, is_classes, n_estimators=20)
        ratios.append(theirs[0] / ours[0])
        line(name, duration(ours[0]), f"{ratios[-1]:.1f}x", f"{ours[2]:.3f}", f"{theirs[2]:.3f}")
    line("geometric mean", "", geometric_mean(ratios), "", "")


def bench_shap(options):
    import shap

    heading("SHAP values of 20 regression trees", "Depth", "Rows", "treejit", "shap")
    X, y = synthetic(20_000 // options.shrink, 0)
    X = X.astype(np.float32).astype(np.float64)
    for depth, n_rows in ((6, 2_000), (None, 20)):
        forest = tj.RandomForestRegressor(20, max_depth=depth, random_state=0).fit(X, y)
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
        (ours, first), (theirs, second) = (
            timed(lambda model=model, n=n_rows: model.shap_values(X[:n]))
            for model in (forest, shap.TreeExplainer({"trees": trees}))
        )
        require_close(1 + first, 1 + second, 1e-6, "the SHAP values")
        line(str(depth or "full"), f"{n_rows:,}", duration(ours), versus(theirs, ours))
