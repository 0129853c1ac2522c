"""Plots of impurity, gain, pruning and importance. Each takes and returns a matplotlib Axes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from treejit.data.messages import count, quote, suggestion
from treejit.display.axes import axes_or_new, label_axis, literal
from treejit.display.canvas import ABOVE, BELOW, CLASS_COLOURS
from treejit.explain.competitors import gain_curve
from treejit.methods.editing.node_rows import Competitor, NodeRows
from treejit.model import Model, Tree
from treejit.model.records import CrossValidation

_MOST_COMPETITORS = 5
_MOST_BARS = 20
_LOSS_NAMES = {"brier": "Brier score", "poisson": "mean Poisson deviance"}


def draw_impurity(ax: Any) -> Any:
    """Draw the three impurities of two classes, against the share of one class."""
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


def draw_splits(
    model: Model, at_node: NodeRows, competitors: list[Competitor], node: int, feature: Any, ax: Any
) -> Any:
    """Draw the gain against the threshold of one column, and the best gains of the others."""
    features = model.schema.features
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


def draw_pruning(tree: Tree, validation: CrossValidation, ax: Any) -> Any:
    """Draw the cross-validated loss against the number of leaves."""
    curve = pd.DataFrame(validation.results)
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
    size = tree.n_leaves
    ax.plot(
        size,
        loss[leaves == size],
        "o",
        color=ABOVE,
        ms=8,
        label="chosen: " + count(size, "leaf", "leaves"),
    )
    kind = validation.loss_name
    name = _LOSS_NAMES.get(kind, "mean " + kind.replace("_", " "))
    if tree.class_counts is not None and kind != "cost":
        name += ", weighted by class"
    ax.set(xscale="log", xlabel="leaves", ylabel=name)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    if leaves.max() < 100:
        ax.set_xticks([n for n in (1, 2, 3, 5, 10, 20, 30, 50) if n <= leaves.max()])
        ax.set_xticks([], minor=True)
    ax.legend(frameon=False, loc="upper center")
    return ax


def draw_importances(model: Model, table: pd.DataFrame, ax: Any) -> Any:
    """Draw the table of `importances()` as bars."""
    top = table[:_MOST_BARS][::-1]
    ax = axes_or_new(ax)
    lengths = top.get("permutation_mean", top["impurity"])
    errors = top.get("permutation_std")
    names = [literal(name) for name in top.index]
    ax.barh(range(len(top)), lengths, xerr=errors, tick_label=names, color=BELOW)
    change = model.leaves.importance_name
    ax.set_xlabel("share of the impurity removed" if errors is None else f"{change} when shuffled")
    if len(top) < len(table):
        ax.set_title(f"The first {len(top)} of {len(table):,} columns")
    return ax


def draw_gains(model: Model, table: pd.DataFrame, label: str, is_weighted: bool, ax: Any) -> Any:
    """Draw the table of `gains()` as a curve, which the legend calls `label`."""
    if table["cum_capture"].isna().any():
        raise ValueError("plot_gains draws shares of the total outcome, so that must be positive.")
    table = table.drop_duplicates("prediction", keep="last")
    ax = axes_or_new(ax)
    is_first = not ax.lines
    target = model.target
    shares, captures = (np.append(0.0, table[name]) for name in ("cum_share", "cum_capture"))
    colour = CLASS_COLOURS[max(len(ax.lines) - 1, 0) % len(CLASS_COLOURS)]
    ax.plot(
        shares,
        captures,
        color=colour,
        lw=2,
        marker="." * (len(table) < 30),
        label=label,
    )
    if is_first:
        ax.plot([0, 1], [0, 1], ":", color="grey", label="at random")
    subject = literal(model.leaves.outcome_name)
    unit = "exposure" if target.is_rate else "weight" if is_weighted else "rows"
    ax.set(xlabel=f"share of the {unit}, highest prediction first", xlim=(0, 1))
    ax.set(ylabel=f"share of {subject} captured")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter("{x:.0%}")
    ax.legend(frameon=False, loc="lower right")
    return ax
