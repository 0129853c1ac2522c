"""What a model is made of: its rules, the columns that matter, and its SQL."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data.thresholds import has_scale
from treejit.display import markup
from treejit.display.axes import round_ticks
from treejit.display.page import Section
from treejit.display.report.sketches import line_chart
from treejit.display.report.tested import Tested
from treejit.display.scene import Scene
from treejit.explain import intervals
from treejit.explain.rules import comparable_columns
from treejit.model import Model, words
from treejit.model.conditions import leaf_rules

_MOST_COLUMNS = 15
_MOST_CURVES = 4
_MOST_LEVELS = 12
_MOST_SQL_LEAVES = 2_000  # of a forest


def _training_intervals(model: Model, table: pd.DataFrame) -> tuple[Any, Any]:
    """They need the rows themselves if those had weights."""
    tree = model.tree
    nodes = table.index.to_numpy()
    unknown = np.full(len(table), np.nan)
    if model.counts:
        return table["low"], table["high"]
    if not np.allclose(tree.observed_weight[nodes], sizes := table["n"].to_numpy(float)):
        return unknown, unknown
    if model.n_classes:
        return intervals.wilson(table["observed_rate"].to_numpy(), sizes)
    if "std" not in table:
        return unknown, unknown
    return intervals.student(table["mean"].to_numpy(), table["std"].to_numpy() / sizes**0.5, sizes)


def rules(model: Model, table: pd.DataFrame, tested: Tested | None) -> Section:
    """Every rule, from `rules()`."""
    scene = Scene(model)
    name = "rate" if model.n_classes else model.statistic

    def with_intervals(amounts: Any, lows: Any, highs: Any) -> list[markup.Noted]:
        each = zip(amounts, lows, highs, strict=True)
        return [
            (scene.amount(x), f"{scene.amount(low)} to {scene.amount(high)}" if low <= high else "")
            for x, low, high in each
        ]

    own = table["observed_rate" if model.n_classes else name]
    name = "rate" if model.target.is_rate else name
    predictions = table["prediction"].map(words.label if model.n_classes else scene.amount)
    gaps = {node: words.unstated_gaps(rule) for node, rule in leaf_rules(model.tree, model.schema)}
    columns: dict[str, list[Any]] = {
        "Rule": [(f"{node}. {rule}", gaps[node]) for node, rule in table["rule"].items()],
        "Prediction": predictions.tolist(),
        "Training rows": [f"{n:,}" for n in table["n"]],
    }
    if model.counts and model.target.is_rate:
        counts = (words.events_over_exposure(model.counts, node, "in") for node in table.index)
        columns["Events in exposure"] = list(counts)
    title = f"Training {name}, by weight" if model.target.is_weighted else f"Training {name}"
    columns[title] = with_intervals(own, *_training_intervals(model, table))
    if tested is not None:
        adjective = tested.given.adjective.capitalize()
        columns[f"{adjective} rows"] = [f"{n:,}" for n in table["held_out_n"]]
        found = (table[f"held_out_{x}"] for x in comparable_columns(model))
        columns[f"{adjective} {name}{tested.by_weight}"] = with_intervals(*found)
    rate = "A rate is the share of the rule's rows that are of its predicted class."
    if model.target.event is not None:
        rate = f"A rate is the share of the rule's rows with {words.event(model.target)}."
    is_refitted = any(x["how"] == "refitted" for x in model.fit_info.get("size_steps", ()))
    caution = "the rules, their figures are more extreme than new rows will bear out."
    meaning = markup.paragraph(
        "Each has its number in the tree.",
        rate * bool(model.n_classes),
        "Brackets hold a 95% interval.",
        f"{'If' if is_refitted else 'Since'} the training rows chose {caution}",
    )
    lines = zip(*columns.values(), strict=True)
    return Section("The rules", meaning + markup.table(list(columns), lines))


def splits_by_hand(model: Model) -> Section | None:
    """None if there are none."""
    tree = model.tree
    lines = []
    for node in filter(tree.is_by_hand, tree.split_nodes.tolist()):
        scene = Scene(model, node, 2)
        lines.append(f"For {scene.rule(node)}: whether {scene.described(int(tree.left[node]))}.")
    meaning = markup.paragraph("A person chose these questions, and the data did not.")
    return Section("Splits set by hand", meaning + markup.bullets(lines)) if lines else None


def importances(model: Model, table: pd.DataFrame, tested: Tested | None) -> Section:
    """From `importances()`."""
    top = table[:_MOST_COLUMNS]
    columns = {"Column": [words.label(model.schema.names[i]) for i in top.index]}
    by_weight = ", by weight" if model.target.is_weighted else ""
    columns[f"Share of the splits' gain{by_weight}"] = list(map(words.percent, top["impurity"]))
    meaning = ["The share of the gain says how much the model leaned on a column in training."]
    if tested is not None and "permutation_mean" in top:
        falls = top["permutation_mean"].round(3) + 0.0
        columns[f"Fall when shuffled{tested.by_weight}"] = [f"{x:.3f}" for x in falls]
        what = "chances (not of its answers)" if model.n_classes else "predictions"
        scale = "That score is 1 if they are perfect, and 0 for giving every row the average."
        meaning += [
            f"The fall is what the score of its {what} on {tested.rows} loses when that "
            "column is shuffled.",
            scale * (not model.target.columns),
            "With a fall near zero, the model does as well without the column.",
        ]
    meaning.append("None of this shows that a column is a cause.")
    lines = zip(*columns.values(), strict=True)
    return Section(
        "Which columns matter", markup.paragraph(*meaning) + markup.table(list(columns), lines)
    )


def dependence(
    model: Model,
    importances: pd.DataFrame,
    dependence_on: Callable[[int], pd.DataFrame],
    tested: Tested,
) -> Section:
    """On each of the columns that matter most."""
    what = f"chance of {words.event(model.target)}" if model.n_classes else "prediction"
    write: Any = words.percent if model.n_classes else lambda x: words.number(x, 3)
    if model.trees[0].class_counts is not None:
        what = f"weighted {what}"
    meaning = f"The average {what}{tested.by_weight}, if all {tested.rows} had each value."
    parts = [markup.paragraph(meaning)]
    for position in importances.index[:_MOST_CURVES].tolist():
        feature = model.schema.features[position]
        table = dependence_on(position)
        name = feature.name
        column = table.iloc[:, 0]
        predictions = table["prediction"].to_numpy()
        values: Floats = feature.read(column, [])
        if has_scale(feature) and (is_drawn := np.isfinite(values)).sum() > 1:
            values = values[is_drawn]
            predictions = predictions[is_drawn]
            ticks = round_ticks(feature, values.min(), values.max(), 280)
            parts.append(line_chart(words.label(name), values, predictions, ticks, write))
            continue
        texts = ["missing" if pd.isna(x) else words.cell(x) for x in column]
        lines = list(zip(texts, map(write, predictions), strict=True))[:_MOST_LEVELS]
        rest = [(f"and {len(texts) - len(lines):,} more", "")] * (len(texts) > len(lines))
        parts.append(markup.table([words.label(name), what[0].upper() + what[1:]], lines + rest))
    return Section("How they matter", "".join(parts))


def sql(model: Model, to_sql: Callable[[], str]) -> Section:
    """The model's SQL, unless it would be far too long to read."""
    n_leaves = sum(tree.n_leaves for tree in model.trees)
    if len(model.trees) > 1 and n_leaves > _MOST_SQL_LEAVES:
        reason = f"The forest has {n_leaves:,} rules: too many to print, but not to export."
        return Section("SQL", markup.paragraph(reason))
    try:
        source = to_sql()
    except ValueError as error:
        return Section("SQL", markup.paragraph(str(error)))
    meaning = markup.paragraph("This SQL gives each row the model's prediction.")
    return Section("SQL", meaning + markup.code(source))
