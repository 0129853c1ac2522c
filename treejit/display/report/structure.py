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
from treejit.explain.held_out import RoutedRows
from treejit.model import Model, words
from treejit.model.conditions import leaf_rules
from treejit.model.leaves import Estimate

_MOST_COLUMNS = 15
_MOST_CURVES = 4
_MOST_LEVELS = 12
_MOST_SQL_LEAVES = 2_000  # of a forest


def rules(model: Model, held_out: RoutedRows | None, tested: Tested | None) -> Section:
    """Every rule, with what its training rows gave and what any given rows give."""
    leaves = model.leaves
    rules_by_leaf = dict(leaf_rules(model.tree, model.schema))
    nodes = np.array(list(rules_by_leaf), np.int64)
    value_name = "rate" if model.target.is_rate else leaves.value_name

    def with_intervals(estimate: Estimate) -> list[markup.Noted]:
        cells: list[markup.Noted] = []
        for value, low, high in zip(*estimate, strict=True):
            interval = f"{leaves.format(low)} to {leaves.format(high)}" if low <= high else ""
            cells.append((leaves.format(value), interval))
        return cells

    columns: dict[str, list[Any]] = {
        "Rule": [
            (f"{node}. {words.describe_rule(rule)}", words.unstated_gaps(rule))
            for node, rule in rules_by_leaf.items()
        ],
        "Prediction": [leaves.format_code(code) for code in leaves.predicted_at(nodes)[:, 0]],
        "Training rows": [f"{n:,}" for n in model.tree.n_rows[nodes]],
    }
    columns |= leaves.report_columns(nodes)
    by_weight = ", by weight" if model.target.is_weighted else ""
    columns[f"Training {value_name}{by_weight}"] = with_intervals(leaves.training_estimate(nodes))
    if held_out is not None and tested is not None:
        adjective = tested.given.adjective.capitalize()
        estimate = Estimate(*(by_node[nodes] for by_node in held_out.estimate_by_leaf()))
        columns[f"{adjective} rows"] = [f"{n:,}" for n in held_out.n_by_leaf[nodes]]
        columns[f"{adjective} {value_name}{tested.by_weight}"] = with_intervals(estimate)

    is_refitted = any(step.how == "refitted" for step in model.origin.size_steps or ())
    caution = "the rules, their figures are more extreme than new rows will bear out."
    meaning = markup.paragraph(
        "Each has its number in the tree.",
        leaves.value_meaning,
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
        what = model.leaves.raw_name
        scale = "That score is 1 if they are perfect, and 0 for giving every row the average."
        meaning += [
            f"The fall is what the score of its {what} on {tested.rows} loses when that "
            "column is shuffled.",
            scale if model.leaves.predicts_y else "",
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
    what = model.leaves.prediction_name
    write = model.leaves.format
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
