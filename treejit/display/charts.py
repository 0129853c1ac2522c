"""Plots of impurity, gain, pruning and importance. Each takes and returns a matplotlib Axes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from treejit.data.messages import count, quote, suggestion
from treejit.display.axes import axes_or_new, label_axis, literal, marker_for
from treejit.display.canvas import ABOVE, BELOW, CLASS_COLOURS
from treejit.display.scene import share_unit
from treejit.explain.competitors import gain_curve, one_per_column
from treejit.methods.editing.node_rows import Competitor, NodeRows
from treejit.model import Model
from treejit.model.leaves import Loss
from treejit.model.records import CrossValidation

_MOST_COMPETITORS = 5
_MOST_BARS = 20


def draw_impurity(ax: Any) -> Any:
    """Draw the three impurities of two classes, against the share of one class."""
    ax = axes_or_new(ax)
    p = np.linspace(0.0, 1.0, 401)
    curves = [
        ("misclassification", np.minimum(p, 1 - p), ":"),
        ("Gini", 2 * p * (1 - p), "-"),
        ("entropy / 2", (entr(p) + entr(1 - p)) / np.log(4), "--"),
    ]
    for i, (name, impurities, dashes) in enumerate(curves):
        ax.plot(p, impurities, dashes, color=CLASS_COLOURS[i], label=name, linewidth=2)
    ax.set(xlabel="share of one class", ylabel="impurity", xlim=(0, 1), ylim=(0, None))
    ax.legend(loc="lower center", frameon=False)
    return ax


def draw_splits(
    model: Model, at_node: NodeRows, competitors: list[Competitor], node: int, feature: Any, ax: Any
) -> Any:
    """Draw the gain against the threshold of one column, and the best gains of the others."""
    features = model.schema.features
    main = _main_competitor(model, competitors, node, feature)
    ax = axes_or_new(ax)
    lines = []
    labels = []
    if main is not None:
        thresholds, gains = gain_curve(at_node, main)
        lines += ax.plot(thresholds, gains, color=BELOW, marker=marker_for(len(gains)), lw=2)
        drawn = features[main.position]
        labels.append(drawn.reading.title(literal(drawn.name, 150)))
        ax.plot(main.stump.threshold[0], main.gain, "o", color=BELOW)
        label_axis(ax.xaxis, drawn)
    best_of_columns = one_per_column(model.schema, competitors)
    others = [competitor for competitor in best_of_columns if competitor is not main]
    for competitor, colour in zip(others[:_MOST_COMPETITORS], CLASS_COLOURS[1:], strict=False):
        lines.append(ax.axhline(competitor.gain, color=colour, linestyle="--", linewidth=1))
        labels.append(f"best of {literal(features[competitor.position].name, 150)}")
    title = f"Splits of the {len(at_node.rows):,} rows at node {node}"
    ax.set(ylabel="gain", ylim=(0, None), title=title)
    ax.legend(lines, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _main_competitor(
    model: Model, competitors: list[Competitor], node: int, feature: Any
) -> Competitor | None:
    """Return the split whose curve is drawn: the named feature's, or the best with a threshold."""
    with_thresholds: dict[Any, Competitor] = {}
    for competitor in competitors:
        split_feature = model.schema.features[competitor.position]
        if len(competitor.stump.levels) == 0 and not split_feature.scores:
            with_thresholds.setdefault(split_feature.name, competitor)
    if feature is None:
        return next(iter(with_thresholds.values()), None)
    if feature not in with_thresholds:
        name = quote(feature) + suggestion(feature, with_thresholds)
        raise ValueError(f"{name} has no threshold that could split node {node}.")
    return with_thresholds[feature]


def draw_pruning(model: Model, validation: CrossValidation, ax: Any) -> Any:
    """Draw the cross-validated loss against the number of leaves."""
    curve = pd.DataFrame(validation.results)
    ax = axes_or_new(ax)
    tree = model.tree
    sizes = curve["n_leaves"]
    losses = curve["mean_loss"]
    if "paired_error" in curve:
        errors = curve["paired_error"]
        band_label = "± 1 standard error of the difference"
    else:  # a model of format 1 or 2
        errors = curve["std_error"]
        band_label = "± 1 standard error"
    lows = losses - errors
    highs = losses + errors
    ax.fill_between(sizes, lows, highs, color=BELOW, alpha=0.2, label=band_label, lw=0)
    marker = marker_for(len(curve), too_many=40)
    ax.plot(sizes, losses, color=BELOW, marker=marker, label="held out")
    ax.axhline(losses.min(), color="grey", ls=":", label="least loss")

    chosen_loss = losses[sizes == tree.n_leaves]
    chosen_label = f"chosen: {count(tree.n_leaves, 'leaf', 'leaves')}"
    ax.plot(tree.n_leaves, chosen_loss, "o", color=ABOVE, ms=8, label=chosen_label)

    ax.set(xscale="log", xlabel="leaves", ylabel=_loss_title(model, validation.loss_name))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    if sizes.max() < 100:  # a logarithmic axis would have only two ticks
        ax.set_xticks([size for size in (1, 2, 3, 5, 10, 20, 30, 50) if size <= sizes.max()])
        ax.set_xticks([], minor=True)
    ax.legend(frameon=False, loc="upper center")
    return ax


def _loss_title(model: Model, loss_name: str) -> str:
    loss = model.leaves.losses.get(loss_name, Loss())  # a custom criterion's loss has no name
    title = loss.title
    if model.tree.class_counts is not None and loss.uses_class_weight:
        title += ", weighted by class"
    return title


def draw_importances(model: Model, table: pd.DataFrame, ax: Any) -> Any:
    """Draw the table of `importances()` as bars."""
    top = table[:_MOST_BARS][::-1]  # matplotlib draws the first bar at the bottom
    ax = axes_or_new(ax)
    if "permutation_mean" in top:
        lengths = top["permutation_mean"]
        errors = top["permutation_std"]
        title = f"{model.leaves.importance_name} when shuffled"
    else:
        lengths = top["impurity"]
        errors = None
        title = "share of the impurity removed"
    names = [literal(name) for name in top.index]
    ax.barh(range(len(top)), lengths, xerr=errors, tick_label=names, color=BELOW)
    ax.set_xlabel(title)
    if len(top) < len(table):
        ax.set_title(f"The first {len(top)} of {len(table):,} columns")
    return ax


def draw_gains(model: Model, table: pd.DataFrame, label: str, is_weighted: bool, ax: Any) -> Any:
    """Draw the table of `gains()` as a curve, which the legend calls `label`."""
    if table["cum_capture"].isna().any():
        raise ValueError("plot_gains draws shares of the total outcome, so that must be positive.")
    table = table.drop_duplicates("prediction", keep="last")
    shares = np.append(0.0, table["cum_share"])
    captures = np.append(0.0, table["cum_capture"])

    ax = axes_or_new(ax)
    is_first_curve = not ax.lines
    n_earlier_curves = 0 if is_first_curve else len(ax.lines) - 1  # one line is the diagonal
    colour = CLASS_COLOURS[n_earlier_curves % len(CLASS_COLOURS)]
    ax.plot(shares, captures, color=colour, lw=2, marker=marker_for(len(table)), label=label)
    if is_first_curve:
        ax.plot([0, 1], [0, 1], ":", color="grey", label="at random")

    unit = share_unit(model.target, is_weighted)
    ax.set(xlabel=f"share of the {unit}, highest prediction first", xlim=(0, 1))
    ax.set(ylabel=f"share of {literal(model.leaves.outcome_name)} captured")
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.legend(frameon=False, loc="lower right")
    return ax
