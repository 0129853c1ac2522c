"""One greedy tree: fitting, predicting and reading."""

import contextlib
from functools import partial
from unittest.mock import patch

import joblib
import numpy as np
import scipy.sparse
import sklearn.datasets
import sklearn.metrics
import sklearn.tree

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
from benchmarks.tables import (
    TASKS,
    as_classes,
    as_codes,
    hard_shapes,
    real_tables,
    small_tables,
    synthetic,
)
from treejit.engine import Grower, tasks
from treejit.estimators.base import Estimator
from treejit.model import row_reader
from treejit.model.row_reader import RowReader, TrainingRows

AGAINST = "treejit", "scikit-learn", "One thread each"
OTHER_PEERS = "LightGBM", "XGBoost", "YDF"


def tree_of(library, is_classes, **parameters):
    kind = library.DecisionTreeClassifier if is_classes else library.DecisionTreeRegressor
    return kind(random_state=0, **parameters)


def training_loss(model, X, y):
    """What both libraries minimise, as a share of the root's: Gini impurity or squared error."""
    if not hasattr(model, "predict_proba") or np.ndim(y) > 1:
        return np.mean((model.predict(X) - y) ** 2) / np.var(y)
    truth = np.asarray(y)[:, None] == model.classes_
    return np.mean((model.predict_proba(X) - truth) ** 2) / truth.var(axis=0).mean()


def race(X, y, is_classes, *others, **parameters):
    """For one tree: our time, ours on one thread, scikit-learn's, and those of any other fits."""
    variants = (tj, {}), (tj, {"n_jobs": 1}), (sklearn.tree, {})
    models = [tree_of(library, is_classes, **parameters, **own) for library, own in variants]
    fits = [*(partial(model.fit, X, y) for model in models), *others]
    fits[0]()  # may compile
    times, results = timed_in_turn(*fits)
    losses = (1 + training_loss(model, X, y) for model in models[::2])
    require_close(*losses, 2e-3, "the training loss")  # ties and float32 move a few splits
    require_close(models[0].tree_.value, models[1].tree_.value, 0.0, "the tree on one thread")
    return times, results


def against(times):
    """Our time, and scikit-learn's as a multiple of it and of ours on one thread."""
    return duration(times[0]), versus(times[2], times[0]), versus(times[2], times[1])


def other_peers(X, y):
    """Fits of one LightGBM, XGBoost and YDF tree of depth 8, with nothing held back."""
    import lightgbm
    import xgboost
    import ydf

    shared = {"max_depth": 8, "learning_rate": 1.0, "reg_lambda": 0.0, "min_child_weight": 0.0}
    light = {"objective": "l2", "num_leaves": 256, "min_data_in_leaf": 1, "verbose": -1, **shared}
    light |= {"force_col_wise": True, "num_threads": joblib.cpu_count()}
    extreme = {"objective": "reg:squarederror", "tree_method": "hist", **shared}
    cart = {"max_depth": 9, "min_examples": 1, "validation_ratio": 0.0}  # its root has depth 1
    learner = ydf.CartLearner("y", ydf.Task.REGRESSION, num_threads=joblib.cpu_count(), **cart)
    table = X.assign(y=y.astype(float))
    return (
        lambda: lightgbm.train(light, lightgbm.Dataset(X, y), 1).predict,
        lambda: xgboost.train(extreme, xgboost.QuantileDMatrix(X, y), 1).inplace_predict,
        lambda: learner.train(table, verbose=0).predict,
    )


def copies(X, seconds):
    """A time as a multiple of that of copying the frame."""
    return f"{seconds / timed(X.copy, 0.3)[0]:.2g}"


def cases(options):
    """Every task in float64, and one in float32."""
    return [*((*task, "float64") for task in TASKS.items()), ("binary", 2, "float32")][
        : 4 - options.quick
    ]


def race_peers(X, y, is_classes):
    """The times of `race` at depth 8, and then those of the other peers."""
    times, results = race(X, y, is_classes, *other_peers(X, y), max_depth=8)
    tolerance = 0.03 if len(y) >= 10_000 else 0.2  # in nodes of few rows, bins change the tree
    for predict in results[3:]:
        loss = np.mean((predict(X) - y) ** 2) / np.var(y)
        require_close(training_loss(results[0], X, y), loss, tolerance, "a peer's loss")
    return times


def bench_fit(options):
    n_rows = 1_000_000 // options.shrink
    heading(f"Fit {n_rows:,} x 28, depth 8", "Target", *AGAINST, *OTHER_PEERS)
    for task, n_classes, dtype in cases(options):
        X, y = synthetic(n_rows, n_classes, dtype)
        has_peers = n_classes <= 2  # a booster needs a tree for each class
        times = race_peers(X, y, n_classes) if has_peers else race(X, y, True, max_depth=8)[0]
        ratios = [versus(seconds, times[0]) for seconds in times[3:]] or [""] * 3
        line(f"{task}, {dtype}", *against(times), *ratios)


def bench_weak(options):
    n_rows = 1_000_000 // options.shrink
    columns = "AUC of the signal", "treejit", "On one thread", "LightGBM", "XGBoost"
    heading(f"Weak signals, {n_rows:,} x 28, two classes, depth 8", "Signal", *columns)
    X, signal = synthetic(n_rows, 0)
    signal = (signal - signal.mean()) / signal.std()
    noise = np.random.default_rng(1).normal(size=n_rows)
    for name, strength in ("weak", 0.3), ("weaker", 0.15), ("none", 0.0):
        y = (strength * signal + noise > 0).astype(int)
        ours = [tree_of(tj, True, max_depth=8, n_jobs=n_jobs) for n_jobs in (None, 1)]
        fits = [partial(tree.fit, X, y) for tree in ours]
        times, results = timed_in_turn(*fits, *other_peers(X, y)[:2])
        for predict in results[2:]:
            loss = np.mean((predict(X) - y) ** 2) / np.var(y)
            require_close(training_loss(ours[0], X, y), loss, 0.03, "a peer's loss")
        auc = f"{sklearn.metrics.roc_auc_score(y, signal):.2f}"
        line(name, auc, *map(duration, times[:2]), *(versus(x, times[0]) for x in times[2:]))


def bench_deep(options):
    n_rows = 200_000 // options.shrink
    heading(f"Fit {n_rows:,} x 28, fully grown", "Target", *AGAINST)
    for task, n_classes, dtype in cases(options):
        line(f"{task}, {dtype}", *against(race(*synthetic(n_rows, n_classes, dtype), n_classes)[0]))


def race_on_tables(title, tables):
    heading(title, "Table", "Depth", *AGAINST, "treejit on raw text", "scikit-learn, with coding")
    ratios = []
    for name, raw, y, is_classes in tables:
        X = as_codes(raw)
        for depth in (8, None):
            on_raw = (
                partial(tree_of(tj, is_classes, max_depth=depth).fit, raw, y),
                partial(as_codes, raw),
            )
            has_text = not raw.dtypes.equals(X.dtypes)
            times, _ = race(X, y, is_classes, *on_raw * has_text, max_depth=depth)
            cells = (
                (duration(times[3]), versus(times[2] + times[4], times[3]))
                if has_text
                else ("", "")
            )
            line(
                f"{name}, {len(X):,} x {X.shape[1]}", str(depth or "full"), *against(times), *cells
            )
            ratios.append(times[2] / np.array(times[:2]))
    line("geometric mean", "", "", *map(geometric_mean, np.transpose(ratios)), "", "")


def bench_tables(options):
    race_on_tables("Real tables", real_tables(options.data))


def bench_small(options):
    race_on_tables("Everyday tables", small_tables())
    iris = sklearn.datasets.load_iris(return_X_y=True, as_frame=True)
    line("iris, 150 x 4", "full", *against(race(*iris, True)[0]), "", "")


def bench_peers(options):
    heading("Every peer on real tables, depth 8", "Table", *AGAINST, *OTHER_PEERS)
    ratios = []
    for name, raw, y, is_classes in (*real_tables(options.data), *small_tables()):
        if is_classes and len(np.unique(y)) > 2:
            continue
        y = np.unique(y, return_inverse=True)[1] if is_classes else np.asarray(y)
        ours, alone, theirs, *others = race_peers(as_codes(raw), y, is_classes)
        pairs = [(theirs, ours), (theirs, alone), *((other, ours) for other in others)]
        ratios.append([peer / own for peer, own in pairs])
        line(f"{name}, {len(y):,} rows", duration(ours), *(versus(*pair) for pair in pairs))
    line("geometric mean", "", *map(geometric_mean, np.transpose(ratios)))


def onnx_runner(tree, X):
    """onnxruntime on the tree's ensemble operator alone: from one ready array to leaves."""
    import onnx.utils
    import onnxruntime

    model = tree.to_onnx()
    (node,) = (node for node in model.graph.node if node.op_type == "TreeEnsemble")
    ends = [
        onnx.helper.make_tensor_value_info(x[0], onnx.TensorProto.DOUBLE, None)
        for x in (node.input, node.output)
    ]
    graph = onnx.helper.make_graph([node], "tree", ends[:1], ends[1:])
    model = onnx.helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=model.ir_version
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feed = {node.input[0]: np.ascontiguousarray(X, np.float64)}
    return lambda: session.run(None, feed)[0]


def bench_predict(options):
    n_rows = 1_000_000 // options.shrink
    columns = *AGAINST, "onnxruntime", "Frame copies", "One row", "scikit-learn"
    heading(f"Predict {n_rows:,} x 28, depth 8", "Target", *columns)
    for task, n_classes, dtype in cases(options):
        X, y = synthetic(n_rows, n_classes, dtype)
        limits = {"max_depth": 8, "min_samples_leaf": 50}
        variants = (tj, {}), (tj, {"n_jobs": 1}), (sklearn.tree, {})
        trees = [tree_of(library, n_classes, **limits, **own) for library, own in variants]
        for tree in trees:
            tree.fit(X[:50_000], y[:50_000])
        times, results = timed_in_turn(*(partial(tree.predict, X) for tree in trees))
        require_close(np.isclose(results[0], results[2]).mean(), 1.0, 0.01, "the predictions")
        runtime, places = timed(onnx_runner(trees[0], X))
        leaves = trees[0]._model.tree.leaf_nodes[places[:, 0].astype(int)]
        require_close(trees[0].apply(X), leaves, 0.0, "onnxruntime's leaves")
        cells = *against(times), versus(runtime, times[0]), copies(X, times[0])

        row = X.iloc[[0]]
        (ours, theirs), answers = timed_in_turn(*(partial(x.predict, row) for x in trees[::2]))
        require_close(*answers, 1e-5, "one row's prediction")
        line(f"{task}, {dtype}", *cells, duration(ours), versus(theirs, ours))


def bench_shapes(options):
    n_rows = 100_000 // options.shrink
    heading(f"Awkward shapes, from {n_rows:,} x 28, depth 8", "Shape", *AGAINST)
    for name, X, y, n_classes in hard_shapes(n_rows):
        line(name, *against(race(X, y, n_classes, max_depth=8)[0]))


def bench_variants(options):
    n_rows = 100_000 // options.shrink
    heading(f"Other criteria and inputs, {n_rows:,} rows, depth 8", "Fit", *AGAINST)
    (X, y), rng = synthetic(n_rows, 0), np.random.default_rng(0)
    several = np.column_stack([y, X["x1"] * y, X["x5"] + rng.normal(size=n_rows)])
    fits = {
        "absolute error": (X, y, 0, {"criterion": "absolute_error"}),
        "Poisson": (X, rng.poisson(np.exp(y.clip(-3, 3) / 2)), 0, {"criterion": "poisson"}),
        "three numeric outputs": (X, several, 0, {}),
        "three outputs of classes": (X, (several > 0).astype(int), 2, {}),
        "monotonic": (X, y, 0, {"monotonic_cst": [1, 0, 1, 0, -1] + [0] * 23}),
    }
    for name, (*problem, parameters) in fits.items():
        line(name, *against(race(*problem, max_depth=8, **parameters)[0]))


def bench_sparse(options):
    n_rows = 100_000 // options.shrink
    heading(f"Sparse matrices of {n_rows:,} rows, depth 8", "Columns", "Filled", "Target", *AGAINST)
    rng = np.random.default_rng(0)
    for n_columns, share in (2_000, 0.01), (20_000, 0.001):
        X = scipy.sparse.random(n_rows, n_columns, share, "csc", np.float32, rng)
        signal = X @ rng.normal(size=n_columns)
        for task, n_classes in TASKS.items():
            y = as_classes(signal, n_classes) if n_classes else signal
            times, _ = race(X, y, n_classes, max_depth=8)
            line(f"{n_columns:,}", f"{share:.1%}", task, *against(times))


#: The stages of a fit: the function that is each, and the share of a tiny fit that each may take.
STAGES = {
    "Check the parameters": (Estimator, "_parameters", 0.05),
    "Read X": (row_reader, "learn_schema", 0.10),
    "Read y": (RowReader, "_learn_targets", 0.12),
    "Look for a row of totals": (row_reader, "on_totals", 0.05),
    "Prepare the features": (Grower, "__init__", 0.08),
    "Make the workspace": (Grower, "workspace", 0.15),
    "Grow": (tasks, "grow", 0.10),
    "Build the arrays": (Grower, "_join", 0.08),
    "Record the rows, for drift": (TrainingRows, "recorded_in", 0.15),
}


def bench_stages(options):
    heading("The stages of a fit on 200 x 9", "Stage", "Time", "Share", "Budget")
    X, y = synthetic(200, 2)
    tree = tree_of(tj, True).fit(X := X.iloc[:, :9], y)
    seconds = {name: [] for name in STAGES}

    def clocked(name, function):
        def call(*arguments):
            elapsed, result = timed(lambda: function(*arguments), 1e-9)
            seconds[name].append(elapsed)
            return result

        return call

    with contextlib.ExitStack() as patches:
        for name, (owner, attribute, _) in STAGES.items():
            patches.enter_context(
                patch.object(owner, attribute, clocked(name, vars(owner)[attribute]))
            )
        whole = np.median([timed(lambda: tree.fit(X, y), 1e-9)[0] for _ in range(300)])
    medians = {name: np.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        line(name, duration(median), f"{median / whole:.0%}", f"{STAGES[name][2]:.0%}")
    rest = whole - sum(medians.values())
    line("All else", duration(rest), f"{rest / whole:.0%}", "")
    line("The whole fit", duration(whole), "", "")


def bench_custom(options):
    n_rows = 100_000 // options.shrink
    X, y = synthetic(n_rows, 0)
    heading(
        f"Criteria of your own, {n_rows:,} x 28, depth 8, against built-in squared error",
        "Criterion", *AGAINST, "Compiling its functions",
    )  # fmt: skip
    rng, means = np.random.default_rng(0), np.exp(y / 4)
    squared_error = tj.Criterion(
        lambda y: y,
        lambda weight, sums: -(sums[0] ** 2) / weight,
        lambda weight, sums: sums[0] / weight,
    )
    gamma = tj.Criterion(
        lambda y: np.column_stack([y, np.log(y)]),
        lambda weight, sums: weight * np.log(sums[0] / weight) - sums[1],
        lambda weight, sums: sums[0] / weight,
    )
    is_treated = rng.random(n_rows) < 0.5
    fits = {
        "squared error": (squared_error, y),
        "Gamma, as in the manual": (gamma, means),
        "`tweedie(2)`": (tj.criteria.tweedie(2), means),
        "`tweedie(1.5)`": (tj.criteria.tweedie(1.5), means),
        "`uplift()`": (tj.criteria.uplift(), np.c_[y * is_treated, is_treated]),
    }
    tree_of(tj, False, criterion=tj.criteria.tweedie(0)).fit(X[:99], y[:99])  # may compile the rest
    for name, (criterion, target) in fits.items():
        models = [tree_of(tj, False, criterion=criterion, max_depth=8, n_jobs=n) for n in (None, 1)]
        compiling, _ = timed(partial(models[0].fit, X[:99], target[:99]), 1e-9)
        peer = partial(tree_of(sklearn.tree, False, max_depth=8).fit, X, y)
        seconds, results = timed_in_turn(*(partial(x.fit, X, target) for x in models), peer)
        require_close(models[0].tree_.value, models[1].tree_.value, 0.0, "the tree on one thread")
        if criterion is squared_error:
            losses = (1 + training_loss(model, X, y) for model in results[::2])
            require_close(*losses, 2e-3, "the training loss")
        line(name, *against(seconds), duration(compiling))


def bench_reading(options):
    heading("Pruning and reading", "Work", "Time", "Against")
    _, X, y, _ = next(real_tables(None))
    rows = np.random.default_rng(0).permutation(len(X))[: 100_000 // options.shrink]
    X, y = X.iloc[rows].drop(columns=["dep_delay", "dep_time"]), y.iloc[rows]
    plain, _ = timed(lambda: tj.DecisionTreeClassifier().fit(X, y))
    sized, _ = timed(lambda: tj.DecisionTreeClassifier(ccp_alpha="1se").fit(X, y))
    line(f'`ccp_alpha="1se"`, {len(X):,} flights', duration(sized), f"{sized / plain:.1f} fits")
    X, y = synthetic(200_000 // options.shrink, 0)
    growing, tree = timed(lambda: tj.DecisionTreeRegressor().fit(X, y))
    for name, way in {"ccp_alpha": 1e-5, "n_leaves": len(X) // 2, "X, y": None}.items():
        arguments = {name: way} if way else {"X": X, "y": y[::-1]}
        seconds, _ = timed(lambda arguments=arguments: tree.prune(**arguments))
        share = f"{seconds / growing:.2f} of growing it"
        line(f"`prune({name})`, {tree.get_n_leaves():,} leaves", duration(seconds), share)
    small, large = (tree.prune(n_leaves=n // options.shrink) for n in (1_000, 10_000))
    works = {
        "`rules()`, {:,} leaves": (small.rules, large.rules),
        "`explain`, {:,} rows": [
            lambda n=n: small.explain(X[: n // options.shrink]) for n in (1_000, 10_000)
        ],
    }
    for name, pair in works.items():
        tenth, whole = (timed(work)[0] for work in pair)
        line(
            name.format(10_000 // options.shrink), duration(whole), f"{whole / tenth:.1f}x a tenth"
        )
