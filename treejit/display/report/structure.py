"""The report's sections on a model's rules, the columns that matter, and its SQL."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from treejit.data import Feature
from treejit.data.thresholds import has_scale
from treejit.display import markup
from treejit.display.axes import round_ticks
from treejit.display.page import Section
from treejit.display.report.sketches import line_chart
from treejit.display.report.tested import Tested
from treejit.display.report.verdict import has_weighted_chances
from treejit.display.scene import Scene, weight_suffix
from treejit.explain.held_out import RoutedRows
from treejit.model import Model, words
from treejit.model.conditions import Rule, leaf_rules
from treejit.model.leaves import Estimate, Leaves

_MOST_COLUMNS = 15
_MOST_CURVES = 4
_MOST_LEVELS = 12
_MOST_SQL_LEAVES = 2_000  # of a forest


def rules(model: Model, held_out: RoutedRows | None, tested: Tested | None) -> Section:
    """Write the section that lists every rule, with its results on the training and given rows."""
    leaves = model.leaves
    rules_by_leaf = dict(leaf_rules(model.tree, model.schema))
    nodes = np.array(list(rules_by_leaf), np.int64)
    value_name = "rate" if model.target.is_rate else leaves.value_name

    rule_cells: list[markup.Noted] = []
    for node, rule in rules_by_leaf.items():
        rule_cells.append((f"{node}. {words.describe_rule(rule)}", words.unstated_gaps(rule)))
    columns = {"Rule": rule_cells}
    columns["Prediction"] = [leaves.format_code(code) for code in leaves.predicted_at(nodes)[:, 0]]
    is_cross_fitted = bool(model.tree.is_cross_fitted[nodes].any())
    if is_cross_fitted and model.n_classes:  # for numbers, the prediction is there already
        chances = leaves.deciding_trees[0].value_of(nodes, leaves.shown_at(nodes))
        title = "Weighted chance" if has_weighted_chances(model) else "Predicted chance"
        columns[title] = [leaves.format(chance) for chance in chances]
    columns["Training rows"] = [f"{n_rows:,}" for n_rows in model.tree.n_rows[nodes]]
    for title, cells in leaves.report_columns(nodes).items():
        columns[title] = list(cells)
    training_title = f"Training {value_name}{weight_suffix(model.target.is_weighted)}"
    columns[training_title] = _estimate_cells(leaves, leaves.training_estimate(nodes))

    if held_out is not None and tested is not None:
        adjective = tested.given.adjective.capitalize()
        values, lows, highs = held_out.estimate_by_leaf()
        estimate = Estimate(values[nodes], lows[nodes], highs[nodes])
        columns[f"{adjective} rows"] = [f"{n_rows:,}" for n_rows in held_out.n_by_leaf[nodes]]
        columns[f"{adjective} {value_name}{tested.by_weight}"] = _estimate_cells(leaves, estimate)
    body = _how_to_read_rules(model)
    if is_cross_fitted:
        body += markup.paragraph(
            f"A prediction may differ from the training {value_name}, because it is cross-fitted.",
            words.CROSS_FITTED,
        )
    if any(_has_long_list(rule) for rule in rules_by_leaf.values()):
        body += markup.paragraph(
            "A long list of levels is cut short. The model's rules() and its SQL have them all."
        )
    return Section("The rules", body + markup.table_of_columns(columns))


def _has_long_list(rule: Rule) -> bool:
    return any(len(each.codes or ()) > words.LONGEST_FULL_LIST for each in rule.values())


def _estimate_cells(leaves: Leaves, estimate: Estimate) -> list[markup.Noted]:
    """Return a table's cell for each value of an estimate, with any interval as its note."""
    cells: list[markup.Noted] = []
    for value, low, high in zip(*estimate, strict=True):
        has_interval = low <= high  # which is false for NaN
        interval = f"{leaves.format(low)} to {leaves.format(high)}" if has_interval else ""
        cells.append((leaves.format(value), interval))
    return cells


def _how_to_read_rules(model: Model) -> str:
    is_refitted = any(step.how == "refitted" for step in model.origin.size_steps or ())
    conjunction = "If" if is_refitted else "Since"  # a refit may have been on other rows
    return markup.paragraph(
        "Each has its number in the tree.",
        model.leaves.value_meaning,
        "Brackets hold a 95% interval.",
        f"{conjunction} the training rows chose the rules, their figures are more extreme than "
        "new rows will bear out.",
    )


def splits_by_hand(model: Model) -> Section | None:
    """Write the section that lists the splits that a person set, if there are any."""
    tree = model.tree
    items = []
    for node in tree.split_nodes.tolist():
        if tree.is_by_hand(node):
            scene = Scene(model, root=node, max_leaves=2)
            left_condition = scene.described(int(tree.left[node]))
            items.append(f"For {scene.rule(node)}: whether {left_condition}.")
    if not items:
        return None
    meaning = markup.paragraph("A person chose these questions, and the data did not.")
    return Section("Splits set by hand", meaning + markup.bullets(items))


def importances(model: Model, table: pd.DataFrame, tested: Tested | None) -> Section:
    """Write the section on which columns matter, from the table of `importances()`."""
    top = table[:_MOST_COLUMNS]
    columns: dict[str, list[markup.Noted]] = {}
    columns["Column"] = [words.label(model.schema.names[position]) for position in top.index]
    gain_title = f"Share of the splits' gain{weight_suffix(model.target.is_weighted)}"
    columns[gain_title] = [words.percent(share) for share in top["impurity"]]
    sentences = ["The share of the gain says how much the model leaned on a column in training."]

    if tested is not None and "permutation_mean" in top:
        means = top["permutation_mean"].round(3) + 0.0  # adding zero turns -0.0 into 0.0
        columns[f"Fall when shuffled{tested.by_weight}"] = [f"{mean:.3f}" for mean in means]
        sentences.append(
            f"The fall is what the score of its {model.leaves.raw_name} on {tested.name} loses "
            "when that column is shuffled."
        )
        if model.leaves.predicts_y:
            sentences.append(
                "That score is 1 if they are perfect, and 0 for giving every row the average."
            )
        sentences.append("With a fall near zero, the model does as well without the column.")

    sentences.append("None of this shows that a column is a cause.")
    body = markup.paragraph(*sentences) + markup.table_of_columns(columns)
    return Section("Which columns matter", body)


def dependence(
    model: Model,
    importances: pd.DataFrame,
    dependence_on: Callable[[int], pd.DataFrame],
    tested: Tested,
) -> Section:
    """Write the section on the partial dependence on each of the columns that matter most."""
    prediction_name = model.leaves.prediction_name
    if model.trees[0].class_counts is not None:
        prediction_name = f"weighted {prediction_name}"
    body = markup.paragraph(
        f"The average {prediction_name}{tested.by_weight}, if all {tested.name} had each value."
    )
    for position in importances.index[:_MOST_CURVES].tolist():
        feature = model.schema.features[position]
        body += _one_dependence(model.leaves, feature, dependence_on(position), prediction_name)
    return Section("How they matter", body)


def _one_dependence(
    leaves: Leaves, feature: Feature, table: pd.DataFrame, prediction_name: str
) -> str:
    """Return one column's dependence: a chart if its values lie on a scale, and else a table."""
    name = words.label(feature.name)
    column = table.iloc[:, 0]
    predictions = table["prediction"].to_numpy()
    values = feature.read(column, [])
    is_finite = np.isfinite(values)
    if has_scale(feature) and is_finite.sum() > 1:
        values = values[is_finite]
        ticks = round_ticks(feature, values.min(), values.max(), width=280)
        return line_chart(name, values, predictions[is_finite], ticks, leaves.format)

    lines = []
    for level, prediction in zip(column, predictions, strict=True):
        level_text = "missing" if pd.isna(level) else words.cell(level)
        lines.append((level_text, leaves.format(prediction)))
    n_left_out = len(lines) - _MOST_LEVELS
    if n_left_out > 0 and feature.reading.splits_by_subset:  # the highest and the lowest tell most
        lines = [lines[place] for place in np.argsort(-predictions, kind="stable")]
        n_at_each_end = _MOST_LEVELS // 2
        lines[n_at_each_end:-n_at_each_end] = [(f"and {n_left_out:,} more", "")]
    elif n_left_out > 0:
        lines[_MOST_LEVELS:] = [(f"and {n_left_out:,} more", "")]
    prediction_title = prediction_name[0].upper() + prediction_name[1:]
    return markup.table([name, prediction_title], lines)


def sql(model: Model, to_sql: Callable[[], str]) -> Section:
    """Write the section with the model's SQL, or with the reason why that is not printed."""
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
