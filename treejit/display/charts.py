"""Plots of impurity, gain, pruning and importance. Each takes and returns a matplotlib Axes."""

from typing import Any

import numpy as np
from scipy.special import entr

from treejit.data.messages import count, quote, suggestion
from treejit.display.axes import axes_or_new, label_axis, literal
from treejit.display.canvas import ABOVE, BELOW, CLASS_COLOURS
from treejit.engine import criterion_class
from treejit.explain.competitors import gain_curve

_MOST_COMPETITORS = 5
_MOST_BARS = 20
_LOSS_NAMES = {"brier": "Brier score", "poisson": "mean Poisson deviance"}


def plot_impurity(ax: Any = None) -> Any:
    """The three impurities of two classes against one's share, with entropy scaled to match."""
    ax, p = axes_or_new(ax), np.linspace(0.0, 1.0, 401)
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


def plot_splits(
    model: Any,
    X: Any,
    y: Any,
    node: int = 0,
    ax: Any = None,
    *,
    feature: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
) -> Any:
    """Gain against threshold at a node, with the best gains of other columns as level lines.

    The curve is that of `feature`, or else of the best column that has thresholds. The rows count
    by `sample_weight`, `exposure` and any `class_weight`, as at fit.
    """
    at_node = model._rows_at(X, y, node, sample_weight, exposure)
    features = model._model.schema.features
    competitors = at_node.competitors()
    ordered = {features[x.position].name: x for x in competitors if not len(x.stump.levels)}
    if feature is not None and feature not in ordered:
        name = quote(feature) + suggestion(feature, ordered)
        raise ValueError(f"{name} has no threshold that could split node {node}.")
    main = next(iter(ordered.values()), None) if feature is None else ordered[feature]
    ax = axes_or_new(ax)
    lines, labels = [], []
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


def plot_pruning(model: Any, ax: Any = None) -> Any:
    """Cross-validated loss against leaves, with its standard error and the chosen size."""
    if not hasattr(model, "cv_results_"):
        raise ValueError("plot_pruning needs a tree fitted with ccp_alpha='cv' or '1se'.")
    curve, ax = model.cv_results_, axes_or_new(ax)
    leaves, loss, error = (curve[name] for name in ("n_leaves", "mean_loss", "std_error"))
    low, high = loss - error, loss + error
    ax.fill_between(leaves, low, high, color=BELOW, alpha=0.2, label="± 1 standard error", lw=0)
    ax.plot(leaves, loss, color=BELOW, marker="." * (len(curve) < 40), label="held out")
    ax.axhline(high[loss.idxmin()], color="grey", ls=":", label="least loss + 1 standard error")
    size = model.get_n_leaves()
    ax.plot(
        size,
        loss[leaves == size],
        "o",
        color=ABOVE,
        ms=8,
        label="chosen: " + count(size, "leaf", "leaves"),
    )
    kind = criterion_class(model._model.fit_info["criterion"]).held_out_loss
    name = _LOSS_NAMES.get(kind, "mean " + kind.replace("_", " "))
    name += ", weighted by class" * (model.tree_.class_counts is not None)
    ax.set(xscale="log", xlabel="leaves", ylabel=name)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    if leaves.max() < 100:
        ax.set_xticks([n for n in (1, 2, 3, 5, 10, 20, 30, 50) if n <= leaves.max()])
        ax.set_xticks([], minor=True)
    ax.legend(frameon=False, loc="upper center")
    return ax


def plot_importances(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    oob: bool = False,
) -> Any:
    """The columns that matter most: by impurity, or with held-out data by permutation.

    `X`, `y`, `sample_weight`, `exposure` and `oob` are as for the model's `importances`.
    """
    table = model.importances(X, y, sample_weight=sample_weight, exposure=exposure, oob=oob)
    top, ax = table[:_MOST_BARS][::-1], axes_or_new(ax)
    lengths, errors = top.get("permutation_mean", top["impurity"]), top.get("permutation_std")
    names = [literal(name) for name in top.index]
    ax.barh(range(len(top)), lengths, xerr=errors, tick_label=names, color=BELOW)
    change = "rise in mean loss" if model._model.targets[0].columns else "fall in R²"
    ax.set_xlabel("share of the impurity removed" if errors is None else f"{change} when shuffled")
    if len(top) < len(table):
        ax.set_title(f"The first {len(top)} of {len(table):,} columns")
    return ax


def plot_gains(
    model: Any, X: Any, y: Any, ax: Any = None, *, sample_weight: Any = None, exposure: Any = None
) -> Any:
    """How much of the outcome lies in each share of the rows, from the highest prediction down.

    Parameters
    ----------
    model : a fitted treejit estimator
    X, y, sample_weight, exposure
        Held-out rows, as for the model's `gains`.
    ax : matplotlib Axes, optional
        Give the same one again to compare models.

    Returns
    -------
    matplotlib Axes
        Rows with equal predictions are one straight stretch. The diagonal is a random choice.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(pos_label="Gentoo").fit(X, y)
    >>> tj.plot_gains(tree, X, y).get_ylabel()
    'share of Gentoo captured'
    """
    table = model.gains(X, y, 100, sample_weight=sample_weight, exposure=exposure)
    table, ax = table.drop_duplicates("prediction", keep="last"), axes_or_new(ax)
    is_first, target = not ax.lines, model._model.target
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
    subject = literal(target.labels[model._model.event] if target.n_classes else target.name)
    unit = "exposure" if exposure is not None else "rows" if sample_weight is None else "weight"
    ax.set(xlabel=f"share of the {unit}, highest prediction first", xlim=(0, 1))
    ax.set(ylabel=f"share of {subject} captured")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter("{x:.0%}")
    ax.legend(frameon=False, loc="lower right")
    return ax
