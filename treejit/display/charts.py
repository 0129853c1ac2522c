"""Plots of impurity, gain, pruning and importance. Each takes and returns a matplotlib Axes."""

from typing import Any

import numpy as np
from scipy.special import entr

from treejit._docstrings import HELD_OUT_ROWS, PLOT, documented
from treejit.data.messages import count, quote, suggestion
from treejit.display.axes import axes_or_new, label_axis, literal
from treejit.display.canvas import ABOVE, BELOW, CLASS_COLOURS
from treejit.engine import criterion_class
from treejit.explain.competitors import gain_curve
from treejit.model import words

_MOST_COMPETITORS = 5
_MOST_BARS = 20
_LOSS_NAMES = {"brier": "Brier score", "poisson": "mean Poisson deviance"}


@documented(PLOT)
def plot_impurity(ax: Any = None) -> Any:
    """Draw the three impurities of two classes, against the share of one class.

    Returns
    -------
    matplotlib.axes.Axes
        Entropy is halved, so that all three peak at one half.

    Examples
    --------
    >>> import treejit as tj
    >>> [line.get_label() for line in tj.plot_impurity().lines]
    ['misclassification', 'Gini', 'entropy / 2']
    """
    ax = axes_or_new(ax)
    p = np.linspace(0.0, 1.0, 401)
    curves = {
        "misclassification": np.minimum(p, 1 - p),
        "Gini": 2 * p * (1 - p),
        "entropy / 2": (entr(p) + entr(1 - p)) / np.log(4),
    }
    for name, colour, dashes in zip(curves, CLASS_COLOURS, (":", "-", "--"), strict=False):
        ax.plot(p, curves[name], dashes, color=colour, label=name, linewidth=2)
    ax.set(xlabel="share of one class", ylabel="impurity", xlim=(0, 1), ylim=(0, None))
    ax.legend(loc="lower center", frameon=False)
    return ax


@documented(HELD_OUT_ROWS, PLOT)
def plot_splits(
    model: Any,
    X: Any,
    y: Any,
    node: int = 0,
    ax: Any = None,
    *,
    feature: Any = None,
    sample_weight: Any = None,
) -> Any:
    """Draw the gain against the threshold at a node.

    Parameters
    ----------
    model : estimator
        A fitted decision tree or optimal tree.
    X : table
        The training rows, or others. They count by any weights and `class_weight`, as at fit.
    node : int
        Its id, as in `to_text` and the picture.
    feature : column name
        The column to draw. By default it is the best of those that have thresholds.

    Returns
    -------
    matplotlib.axes.Axes
        The best gains of other columns are level lines.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tj.plot_splits(tj.DecisionTreeClassifier().fit(X, y), X, y).get_xlabel()
    'flipper_length_mm'
    """
    at_node = model._rows_at(X, y, node, sample_weight)
    features = model._model.schema.features
    competitors = model._competitors(at_node)
    ordered = {features[x.position].name: x for x in competitors if not len(x.stump.levels)}
    if feature is not None and feature not in ordered:
        name = quote(feature) + suggestion(feature, ordered)
        raise ValueError(f"{name} has no threshold that could split node {node}.")
    main = next(iter(ordered.values()), None) if feature is None else ordered[feature]
    ax = axes_or_new(ax)
    lines = []
    labels = []
    if main:
        thresholds, gains = gain_curve(at_node, main)
        lines += ax.plot(thresholds, gains, color=BELOW, marker="." * (len(gains) < 30), lw=2)
        labels.append(literal(features[main.position].name, 150))
        ax.plot(main.stump.threshold[0], main.gain, "o", color=BELOW)
        label_axis(ax.xaxis, features[main.position])
    others = [other for other in competitors if other is not main][:_MOST_COMPETITORS]
    for competitor, colour in zip(others, CLASS_COLOURS[1:], strict=False):
        lines.append(ax.axhline(competitor.gain, color=colour, linestyle="--", linewidth=1))
        labels.append(f"best of {literal(features[competitor.position].name, 150)}")
    title = f"Splits of the {len(at_node.rows):,} rows at node {node}"
    ax.set(ylabel="gain", ylim=(0, None), title=title)
    ax.legend(lines, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


@documented(PLOT)
def plot_pruning(model: Any, ax: Any = None) -> Any:
    """Draw the cross-validated loss against the number of leaves.

    Parameters
    ----------
    model : estimator
        A decision tree that was fitted with `ccp_alpha` "cv" or "1se".

    Returns
    -------
    matplotlib.axes.Axes
        A band shows the standard error of the difference from the least loss, and a dot the size
        that was chosen. "1se" chooses the smallest tree whose band reaches the least loss.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tj.plot_pruning(tj.DecisionTreeClassifier(ccp_alpha="1se").fit(X, y)).get_ylabel()
    'Brier score'
    """
    if not hasattr(model, "cv_results_"):
        raise ValueError("plot_pruning needs a tree fitted with ccp_alpha='cv' or '1se'.")
    curve = model.cv_results_
    ax = axes_or_new(ax)
    leaves = curve["n_leaves"]
    loss = curve["mean_loss"]
    error = curve["std_error"]
    meaning = "± 1 standard error"
    if "paired_error" in curve:  # which a model of format 1 or 2 lacks
        error = curve["paired_error"]
        meaning = "± 1 standard error of the difference"
    ax.fill_between(leaves, loss - error, loss + error, color=BELOW, alpha=0.2, label=meaning, lw=0)
    ax.plot(leaves, loss, color=BELOW, marker="." * (len(curve) < 40), label="held out")
    ax.axhline(loss.min(), color="grey", ls=":", label="least loss")
    size = model.get_n_leaves()
    ax.plot(
        size,
        loss[leaves == size],
        "o",
        color=ABOVE,
        ms=8,
        label="chosen: " + count(size, "leaf", "leaves"),
    )
    fit_info = model._model.fit_info
    kind = fit_info.get("cv_loss") or criterion_class(fit_info["criterion"]).held_out_loss
    name = _LOSS_NAMES.get(kind, "mean " + kind.replace("_", " "))
    if model.tree_.class_counts is not None and kind != "cost":
        name += ", weighted by class"
    ax.set(xscale="log", xlabel="leaves", ylabel=name)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    if leaves.max() < 100:
        ax.set_xticks([n for n in (1, 2, 3, 5, 10, 20, 30, 50) if n <= leaves.max()])
        ax.set_xticks([], minor=True)
    ax.legend(frameon=False, loc="upper center")
    return ax


@documented(HELD_OUT_ROWS, PLOT)
def plot_importances(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
    oob: bool = False,
) -> Any:
    """Draw the model's `importances`: by impurity, or with held-out rows by permutation.

    Parameters
    ----------
    oob : bool
        For a forest, given its training rows: shuffle each tree's out-of-bag rows.

    Returns
    -------
    matplotlib.axes.Axes
        A bar for each of the first 20 columns. A whisker is the shuffles' standard deviation.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> forest = tj.RandomForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> tj.plot_importances(forest, X[1::2], y[1::2]).get_xlabel()
    'fall in R² when shuffled'
    """
    table = model.importances(X, y, sample_weight=sample_weight, oob=oob)
    top = table[:_MOST_BARS][::-1]
    ax = axes_or_new(ax)
    lengths = top.get("permutation_mean", top["impurity"])
    errors = top.get("permutation_std")
    names = [literal(name) for name in top.index]
    ax.barh(range(len(top)), lengths, xerr=errors, tick_label=names, color=BELOW)
    change = "rise in mean loss" if model._model.targets[0].columns else "fall in R²"
    ax.set_xlabel("share of the impurity removed" if errors is None else f"{change} when shuffled")
    if len(top) < len(table):
        ax.set_title(f"The first {len(top)} of {len(table):,} columns")
    return ax


@documented(HELD_OUT_ROWS, PLOT)
def plot_gains(model: Any, X: Any, y: Any, ax: Any = None, *, sample_weight: Any = None) -> Any:
    """Draw how much of the outcome lies in each share of the rows, highest prediction first.

    A model of more than two classes needs a `pos_label`. To compare models, give the same `ax`.

    Returns
    -------
    matplotlib.axes.Axes
        Rows with equal predictions are one straight stretch. The diagonal is a random choice.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(pos_label="Gentoo").fit(X, y)
    >>> tj.plot_gains(tree, X, y).get_ylabel()
    'share of species = Gentoo captured'
    """
    table = model.gains(X, y, 100, sample_weight=sample_weight)
    if table["cum_capture"].isna().any():
        raise ValueError("plot_gains draws shares of the total outcome, so that must be positive.")
    table = table.drop_duplicates("prediction", keep="last")
    ax = axes_or_new(ax)
    is_first = not ax.lines
    target = model._model.target
    shares, captures = (np.append(0.0, table[name]) for name in ("cum_share", "cum_capture"))
    colour = CLASS_COLOURS[max(len(ax.lines) - 1, 0) % len(CLASS_COLOURS)]
    ax.plot(
        shares,
        captures,
        color=colour,
        lw=2,
        marker="." * (len(table) < 30),
        label=type(model).__name__,
    )
    if is_first:
        ax.plot([0, 1], [0, 1], ":", color="grey", label="at random")
    subject = literal(words.event(target) if target.n_classes else target.name)
    unit = "exposure" if target.is_rate else "rows" if sample_weight is None else "weight"
    ax.set(xlabel=f"share of the {unit}, highest prediction first", xlim=(0, 1))
    ax.set(ylabel=f"share of {subject} captured")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter("{x:.0%}")
    ax.legend(frameon=False, loc="lower right")
    return ax
