"""The report's sections on a model's target, data and settings, and what to beware of."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from treejit.data.messages import count
from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.tested import Tested
from treejit.display.report.verdict import has_weighted_chances
from treejit.display.scene import TINY_ROWS, weight_suffix
from treejit.display.summary import mean_leaves, out_of_bag_caveat
from treejit.model import Model, words

_MOST_NAMES = 30
#: The parameters that a forest's report always lists, in a lay reader's words.
_SETTINGS = {
    "criterion": "What each split improves",
    "max_features": "Columns tried at each split",
    "max_depth": "Greatest depth",
    "max_leaf_nodes": "Most rules in a tree",
    "min_samples_split": "Fewest rows that are split",
    "min_samples_leaf": "Fewest rows for a rule",
    "bootstrap": "Each tree draws its own rows",
    "max_samples": "Rows that each tree draws",
    "class_weight": "Extra weight of classes",
    "random_state": "Seed",
}


class ColumnGaps(NamedTuple):
    """How many of the given rows have a gap in one column."""

    n_missing: int
    n_unseen: int  # rows with a level that training lacked


def subject(model: Model, is_forest: bool, tested: Tested | None) -> Section:
    """Write the section on what the model predicts, and from what data."""
    if model.fraction is not None:
        kind = f"It is a forest, which pools {count(len(model.trees), 'decision tree')}."
    elif is_forest:
        kind = f"It is a forest: the average of {count(len(model.trees), 'decision tree')}."
    else:
        rules = count(model.tree.n_leaves, "rule")
        kind = f"It is a decision tree of {rules}. Each row meets just one."
    body = markup.paragraph(_target_sentence(model), kind)

    sentences = [_training_sentence(model, is_forest)]
    if model.trees[0].class_counts is not None:
        sentences.append("Some classes were given extra weight.")
        sentences.append(_class_weight_sentence(model, is_forest))
    if model.target.is_weighted:
        sentences.append("The training rows had weights.")
    if tested is not None:
        rows = count(tested.n_rows, f"{tested.given.adjective} row")
        sentences.append(f"It is judged here on {rows}.")
    body += markup.paragraph(*sentences)

    if model.target.costs:
        body += _costs_table(model)
    return Section("What is predicted", body)


def _target_sentence(model: Model) -> str:
    target = model.target
    if target.task == "survival":
        time, event = map(words.label, target.columns)
        return f"The model predicts the time ({time}) until an event ({event}), and its risk."
    predicted = words.label(target.name)
    if target.is_rate:
        predicted += " per unit of exposure"
    labels = [words.label(label) for label in target.labels]
    if labels:
        predicted += f": one of {words.listed(labels, _MOST_NAMES)}"
    return f"The model predicts {predicted}."


def _training_sentence(model: Model, is_forest: bool) -> str:
    """Return a sentence on the size of the training table, and the columns in use."""
    if not is_forest:
        n_rows = int(model.tree.n_rows[0])
    elif model.forest.samplers:
        n_rows = model.forest.samplers[-1].n_rows
    else:
        n_rows = 0  # the forest has no record of its draws
    rows = count(n_rows, "training row") if n_rows else "training rows"
    names = model.schema.column_names
    used_columns = model.used_columns
    used_names = [words.label(names[column]) for column in used_columns]
    used = f"{len(used_names):,}"
    if used_names:
        used += f": {words.listed(used_names, _MOST_NAMES)}"
    return f"It learned from {rows} of {count(len(names), 'column')}, and uses {used}."


def _class_weight_sentence(model: Model, is_forest: bool) -> str:
    """Return a sentence on whether the report's figures include `class_weight`."""
    if not is_forest:
        return "The rates shown are those observed, without it."
    if has_weighted_chances(model):
        return "Its chances include that, so they are not the rates to expect."
    return "That is undone in its decisions, and in the chances that this report gives."


def _costs_table(model: Model) -> str:
    labels = [words.label(label) for label in model.target.labels]
    true_labels = [*labels, "any other class"]
    lines = []
    for true_class, predicted_class, cost in model.target.costs:
        lines.append((true_labels[true_class], labels[predicted_class], words.number(cost)))
    meaning = markup.paragraph(
        "It gives the answer of least expected cost. Mistakes that are not listed cost 1."
    )
    return meaning + markup.table(["Truth", "Answer", "Cost"], lines)


def warnings(
    model: Model, is_forest: bool, tested: Tested | None, row_warnings: list[str]
) -> Section | None:
    """Write the section on the warnings of the fit and of the given rows, and on tiny rules."""
    items = [f"In training: {warning}" for warning in model.origin.warnings]
    if tested is not None:
        items += [f"In {tested.name}: {warning}" for warning in row_warnings]
    if not is_forest:
        support, unit = model.leaves.support()
        n_tiny = np.count_nonzero(support[model.tree.leaf_nodes] < TINY_ROWS)
        if n_tiny:
            items.append(
                f"Rules that rest on fewer than {TINY_ROWS} {unit}: {n_tiny:,} of "
                f"{model.tree.n_leaves:,}. Their predictions are uncertain."
            )
    if not items:
        return None
    return Section("Warnings", markup.bullets(items))


def settings(model: Model, parameters: Mapping[str, Any], score_name: str) -> Section:
    """Write the section on a forest's settings and its out-of-bag score."""
    lines: list[list[markup.Noted]] = [
        [("Trees", "n_estimators"), f"{len(model.trees):,}"],
        ["Rules in a tree, on average", f"{mean_leaves(model):,}"],
    ]
    for name, value in parameters.items():
        title: markup.Noted = (_SETTINGS[name], name) if name in _SETTINGS else name
        lines.append([title, "not set" if value is None else str(value)])

    meaning = (
        "An out-of-bag score judges each training row by the trees that did not learn from it."
    )
    out_of_bag = model.forest.out_of_bag
    if out_of_bag is None:
        result = "It was not measured for this forest. A fit with oob_score=True measures it."
    else:
        by_weight = weight_suffix(model.target.is_weighted)
        score = f"{out_of_bag.score:.3f}{by_weight}{out_of_bag_caveat(out_of_bag)}"
        result = f"This forest's out-of-bag {score_name} is {score}. Higher is better."
    body = markup.table(["Setting", "Value"], lines) + markup.paragraph(meaning, result)
    return Section("How the forest was grown", body)


def is_always_shown(parameter: str) -> bool:
    """Whether a forest's report lists a parameter even at its default."""
    return parameter in _SETTINGS


def gaps(
    model: Model, is_forest: bool, tested: Tested | None, given_gaps: Mapping[int, ColumnGaps]
) -> Section:
    """Write the section on how missing values are treated, and how many each column has."""
    body = _how_gaps_are_treated(model, is_forest)
    lines = _gap_lines(model, tested, given_gaps)
    if lines:
        titles = ["Column", "Missing in a sample of the training rows"]
        if tested is not None:
            rows = f"{tested.given.adjective.capitalize()} rows"
            titles += [f"{rows} that lack it", f"{rows} with a new level"]
        body += markup.table(titles, lines)
    elif tested is not None:
        body += markup.paragraph(f"No column that it uses has a gap in {tested.name}.")
    return Section("Gaps", body)


def _how_gaps_are_treated(model: Model, is_forest: bool) -> str:
    unmet_side = "the side with more of the training rows"
    if is_forest and model.origin.min_samples_split is not None:  # formats 1 and 2 lack both
        unmet_side = "a side that was drawn by the shares of the training rows"
    sentences = [
        "Every row gets an answer, whatever it lacks. Each split has one side for rows that lack "
        "its column. That is the side that suited such training rows best or, if the split met "
        f"none, {unmet_side}."
    ]
    if any(tree.by_hand is not None for tree in model.trees):
        sentences.append("At a split set by hand, a person may have chosen the side.")
    features = model.schema.features
    if any(feature.levels and feature.unseen_value is None for feature in features):
        sentences.append("A level that training never had counts as a gap.")  # formats 1 and 2
    else:
        sentences.append("A level that training never had is no gap: it counts as an average one.")
    if not is_forest:
        sentences.append("The rules say which gaps they take.")
    return markup.paragraph(*sentences)


def _gap_lines(
    model: Model, tested: Tested | None, given_gaps: Mapping[int, ColumnGaps]
) -> list[list[str]]:
    """Return a table's line for each column in use that has gaps, in training or since."""
    training_gaps = model.schema.gaps
    lines = []
    for position in model.used_columns:
        share = np.nan if training_gaps is None else training_gaps.shares[position]
        n_missing, n_unseen = given_gaps.get(position, ColumnGaps(0, 0))
        has_gaps = share > 0.0 or n_missing > 0 or n_unseen > 0
        if not has_gaps:
            continue
        if training_gaps is None:
            in_training = "not known"
        elif share == 0.0:
            in_training = "none in the sample"
        else:
            in_training = words.percent(share)
        line = [words.label(model.schema.names[position]), in_training]
        if tested is not None:
            line += [f"{n_missing:,}", f"{n_unseen:,}"]
        lines.append(line)
    return lines
