"""One greedy tree: fitting, predicting and reading."""

import joblib
import numpy as np
import scipy.sparse
import sklearn.datasets
import sklearn.tree

import treejit as tj
from benchmarks.harness import duration, geometric_mean, heading, line, require_close, timed, versus
from benchmarks.tables import TASKS, as_codes, hard_shapes, real_tables, synthetic


def tree_of(library, is_classes, **parameters):
    kind = library.DecisionTreeClassifier if is_classes else library.DecisionTreeRegressor
    return kind(random_state=0, **parameters)


def training_loss(model, X, y):
    """What both libraries minimise, as a share of the root's: Gini impurity or squared error."""
    if not hasattr(model, "predict_proba") or np.ndim(y) > 1:
        return np.mean((model.predict(X) - y) ** 2) / np.var(y)
    truth = np.asarray(y)[:, None] == model.classes_
    return np.mean((model.predict_proba(X) - truth) ** 2) / truth.var(axis=0).mean()


def race(X, y, is_classes, **parameters):
    """Our time and scikit-learn's for one tree."""
    tree_of(tj, is_classes, **parameters).fit(X, y)  # may compile
    ours, our_tree = timed(lambda: tree_of(tj, is_classes, **parameters).fit(X, y))
    theirs, their_tree = timed(lambda: tree_of(sklearn.tree, is_classes, **parameters).fit(X, y))
    losses = (1 + training_loss(tree, X, y) for tree in (our_tree, their_tree))
    require_close(*losses, 2e-3, "the training loss")  # ties and float32 move a few splits
    return ours, theirs


def other_peers(X, y, our_loss):
    """The times of one LightGBM, XGBoost and YDF tree of depth 8, with nothing held back."""
    import lightgbm
    import xgboost
    import ydf

    shared = {"max_depth": 8, "learning_rate": 1.0, "reg_lambda": 0.0, "min_child_weight": 0.0}
    light = {"objective": "l2", "num_leaves": 256, "min_data_in_leaf": 1, "verbose": -1, **shared}
    light |= {"force_col_wise": True, "num_threads": joblib.cpu_count()}
    light_time, first = timed(lambda: lightgbm.train(light, lightgbm.Dataset(X, y), 1), 3)
    extreme = {"objective": "reg:squarederror", "tree_method": "hist", **shared}
    extreme_time, second = timed(
        lambda: xgboost.train(extreme, xgboost.QuantileDMatrix(X, y), 1), 3
    )
    cart = {"max_depth": 9, "min_examples": 1, "validation_ratio": 0.0}  # its root has depth 1
    learner = ydf.CartLearner("y", ydf.Task.REGRESSION, num_threads=joblib.cpu_count(), **cart)
    table = X.assign(y=y.astype(float))
    cart_time, third = timed(lambda: learner.train(table, verbose=0))
    for predicted in (first.predict(X), second.inplace_predict(X), third.predict(X)):
        require_close(our_loss, np.mean((predicted - y) ** 2) / np.var(y), 0.03, "a peer's loss")
    return light_time, extreme_time, cart_time


def copies(X, seconds):
    """A time as a multiple of that of copying the frame."""
    return f"{seconds / timed(X.copy, 0.3)[0]:.2g}"


def cases(options):
    """Every task in float64, and one in float32."""
    return [*((*task, "float64") for task in TASKS.items()), ("binary", 2, "float32")][
        : 4 - options.quick
    ]


def bench_fit(options):
    n_rows = 1_000_000 // options.shrink
    heading(
        f"Fit {n_rows:,} x 28, depth 8",
        "Target",
        "treejit",
        "Frame copies",
        "scikit-learn",
        "LightGBM",
        "XGBoost",
        "YDF",
    )
    for task, n_classes, dtype in cases(options):
        X, y = synthetic(n_rows, n_classes, dtype)
        ours, theirs = race(X, y, n_classes, max_depth=8)
        others = ["", "", ""]
        if n_classes <= 2:  # a booster needs a tree for each class
            loss = training_loss(tree_of(tj, n_classes, max_depth=8).fit(X, y), X, y)
            others = [versus(seconds, ours) for seconds in other_peers(X, y, loss)]
        line(f"{task}, {dtype}", duration(ours), copies(X, ours), versus(theirs, ours), *others)


def bench_deep(options):
    n_rows = 200_000 // options.shrink
    heading(f"Fit {n_rows:,} x 28, fully grown", "Target", "treejit", "scikit-learn")
    for task, n_classes, dtype in cases(options):
        ours, theirs = race(*synthetic(n_rows, n_classes, dtype), n_classes)
        line(f"{task}, {dtype}", duration(ours), versus(theirs, ours))


def bench_tables(options):
    columns = "treejit", "scikit-learn", "treejit on raw text", "scikit-learn, with coding"
    heading("Real tables", "Table", "Depth", *columns)
    ratios = []
    for name, raw, y, is_classes in real_tables(options.data):
        coding, X = timed(lambda raw=raw: as_codes(raw), 0.2)
        for depth in (8, None):
            ours, theirs = race(X, y, is_classes, max_depth=depth)
            cells = [duration(ours), versus(theirs, ours), "", ""]
            if not raw.dtypes.equals(X.dtypes):
                model = tree_of(tj, is_classes, max_depth=depth)
                on_raw, _ = timed(lambda model=model, raw=raw, y=y: model.fit(raw, y))
                cells[2:] = duration(on_raw), versus(theirs + coding, on_raw)
            line(name, str(depth or "full"), *cells)
            ratios.append(theirs / ours)
    line("geometric mean", "", "", geometric_mean(ratios), "", "")
    ours, theirs = race(*sklearn.datasets.load_iris(return_X_y=True, as_frame=True), True)
    line("iris", "full", duration(ours), versus(theirs, ours), "", "")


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
    columns = "treejit", "Frame copies", "scikit-learn", "onnxruntime", "One row", "scikit-learn"
    heading(f"Predict {n_rows:,} x 28, depth 8", "Target", *columns)
    for task, n_classes, dtype in cases(options):
        X, y = synthetic(n_rows, n_classes, dtype)
        limits, cells = {"max_depth": 8, "min_samples_leaf": 50}, []
        trees = [
            tree_of(x, n_classes, **limits).fit(X[:50_000], y[:50_000]) for x in (tj, sklearn.tree)
        ]
        for rows in (X, X.iloc[[0]]):
            (ours, first), (theirs, second) = (
                timed(lambda t=t, r=rows: t.predict(r)) for t in trees
            )
            require_close(np.isclose(first, second).mean(), 1.0, 0.01, "the predictions")
            cells += [duration(ours), versus(theirs, ours)]
            if rows is X:
                runtime, third = timed(onnx_runner(trees[0], X))
                leaves = trees[0].tree_.leaves[third[:, 0].astype(int)]
                require_close(trees[0].apply(X), leaves, 0.0, "onnxruntime's leaves")
                cells[1:] = copies(X, ours), cells[1], versus(runtime, ours)
        line(f"{task}, {dtype}", *cells)


def bench_shapes(options):
    n_rows = 100_000 // options.shrink
    heading(f"Awkward shapes, from {n_rows:,} x 28, depth 8", "Shape", "treejit", "scikit-learn")
    for name, X, y, n_classes in hard_shapes(n_rows):
        ours, theirs = race(X, y, n_classes, max_depth=8)
        line(name, duration(ours), versus(theirs, ours))


def bench_variants(options):
    n_rows = 100_000 // options.shrink
    heading(
        f"Other criteria and inputs, {n_rows:,} rows, depth 8", "Fit", "treejit", "scikit-learn"
    )
    (X, y), rng = synthetic(n_rows, 0), np.random.default_rng(0)
    several = np.column_stack([y, X["x1"] * y, X["x5"] + rng.normal(size=n_rows)])
    sparse = scipy.sparse.random(n_rows, 20_000, 0.001, "csc", np.float32, rng)
    fits = {
        "absolute error": (X, y, 0, {"criterion": "absolute_error"}),
        "Poisson": (X, rng.poisson(np.exp(y.clip(-3, 3) / 2)), 0, {"criterion": "poisson"}),
        "three numeric outputs": (X, several, 0, {}),
        "three outputs of classes": (X, (several > 0).astype(int), 2, {}),
        "monotonic": (X, y, 0, {"monotonic_cst": [1, 0, 1, 0, -1] + [0] * 23}),
        "sparse, 20,000 columns at 0.1%": (sparse, sparse @ rng.normal(size=20_000), 0, {}),
    }
    for name, (*problem, parameters) in fits.items():
        ours, theirs = race(*problem, max_depth=8, **parameters)
        line(name, duration(ours), versus(theirs, ours))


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
