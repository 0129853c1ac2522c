"""What a model predicts, from what data, with what settings, and what to beware of."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from treejit.data.messages import count
from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.tested import Tested
from treejit.display.report.verdict import has_weighted_chances
from treejit.display.scene import TINY_ROWS
from treejit.display.summary import not_out_of_bag
from treejit.model import Model, words

_MOST_NAMES = 30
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
    """Of one column, in the given rows."""

    n_missing: int
    n_unseen: int  # rows with a level that training lacked


def subject(model: Model, is_forest: bool, tested: Tested | None) -> Section:
    """The target and the data."""
    target = model.target
    tree = model.trees[0]
    names = list(map(words.label, model.schema.names))
    name = words.label(target.name) + " per unit of exposure" * target.is_rate
    labels = list(map(words.label, target.labels))
    classes = f": one of {words.listed(labels, _MOST_NAMES)}" * bool(labels)
    if is_forest:
        kind = f"It is a forest: the average of {count(len(model.trees), 'decision tree')}."
        samplers = model.forest.samplers
        n_rows = samplers[-1].n_rows if samplers else 0
        weighing = "That is undone in its decisions, and in the chances that this report gives."
        if has_weighted_chances(model):
            weighing = "Its chances include that, so they are not the rates to expect."
    else:
        kind = f"It is a decision tree of {count(tree.n_leaves, 'rule')}. Each row meets just one."
        n_rows = int(tree.n_rows[0])
        weighing = "The rates shown are those observed, without it."
    used = [names[i] for i in model.used_features]
    parts = [markup.paragraph(f"The model predicts {name}{classes}.", kind)]
    parts += markup.paragraph(
        f"It learned from {count(n_rows, 'training row') if n_rows else 'training rows'} of "
        f"{count(len(names), 'column')}, and uses {len(used):,}{': ' * bool(used)}"
        f"{words.listed(used, _MOST_NAMES)}.",
        f"Some classes were given extra weight. {weighing}" * (tree.class_counts is not None),
        "The training rows had weights." if target.is_weighted else "",
        f"It is judged here on {count(tested.n_rows, f'{tested.given.adjective} row')}."
        if tested
        else "",
    )
    if target.costs:
        truths = [*labels, "any other class"]
        lines = [(truths[true], labels[said], words.number(x)) for true, said, x in target.costs]
        parts += markup.paragraph(
            "It gives the answer of least expected cost. Mistakes that are not listed cost 1."
        )
        parts += markup.table(["Truth", "Answer", "Cost"], lines)
    return Section("What is predicted", "".join(parts))


def warnings(
    model: Model, is_forest: bool, tested: Tested | None, remarks: list[str]
) -> Section | None:
    """The warnings of the fit and of the given rows, and what else weakens the results."""
    found = [f"In training: {remark}" for remark in model.origin.warnings]
    if tested is not None:
        found += [f"In {tested.rows}: {remark}" for remark in remarks]
    if not is_forest:
        sizes, what = model.leaves.support()
        if n_tiny := np.count_nonzero(sizes[model.tree.leaf_nodes] < TINY_ROWS):
            found.append(
                f"Rules that rest on fewer than {TINY_ROWS} {what}: {n_tiny:,} of "
                f"{model.tree.n_leaves:,}. Their predictions are uncertain."
            )
    return Section("Warnings", markup.bullets(found)) if found else None


def settings(model: Model, parameters: Mapping[str, Any], score_name: str) -> Section:
    """A forest's settings, and its out-of-bag score."""
    n_leaves = round(np.mean([tree.n_leaves for tree in model.trees]))
    lines: list[list[markup.Noted]] = [
        [("Trees", "n_estimators"), f"{len(model.trees):,}"],
        ["Rules in a tree, on average", f"{n_leaves:,}"],
    ]
    for name, value in parameters.items():
        shown = "not set" if value is None else str(value)
        lines.append([(_SETTINGS[name], name) if name in _SETTINGS else name, shown])
    meaning = (
        "An out-of-bag score judges each training row by the trees that did not learn from it."
    )
    out_of_bag = model.forest.out_of_bag
    if out_of_bag is not None:
        by_weight = ", by weight" if model.target.is_weighted else ""
        score = f"{out_of_bag.score:.3f}{by_weight}{not_out_of_bag(out_of_bag)}"
        result = f"This forest's out-of-bag {score_name} is {score}. Higher is better."
    else:
        result = "It was not measured for this forest. A fit with oob_score=True measures it."
    text = markup.table(["Setting", "Value"], lines) + markup.paragraph(meaning, result)
    return Section("How the forest was grown", text)


def is_always_shown(parameter: str) -> bool:
    """Whether `settings` is to have a parameter even at its default."""
    return parameter in _SETTINGS


def gaps(
    model: Model, is_forest: bool, tested: Tested | None, found: Mapping[int, ColumnGaps]
) -> Section:
    """How missing values are treated, and how many each column in use has."""
    meaning = markup.paragraph(
        "Every row gets an answer, whatever it lacks. Each split has one side for rows that lack "
        "its column. That is the side that suited such training rows best or, if the split met "
        "none, the side with more of the training rows.",
        "At a split set by hand, a person may have chosen the side."
        if any(tree.by_hand is not None for tree in model.trees)
        else "",
        "A level that training never had counts as a gap.",
        "" if is_forest else "The rules say which gaps they take.",
    )
    at_fit = model.schema.gaps
    lines = []
    for position in model.used_features:
        share = at_fit.shares[position] if at_fit else np.nan
        n_missing, n_unseen = found.get(position, (0, 0))
        if share > 0.0 or n_missing or n_unseen:
            in_training = "not known" if at_fit is None else words.percent(share)
            in_training = "none in the sample" if share == 0.0 else in_training
            counts = [f"{n_missing:,}", f"{n_unseen:,}"] if tested else []
            lines.append([words.label(model.schema.names[position]), in_training, *counts])
    if not lines:
        none = f"No column that it uses has a gap in {tested.rows}." if tested else ""
        return Section("Gaps", meaning + (none and markup.paragraph(none)))
    titles = ["Column", "Missing in a sample of the training rows"]
    if tested:
        rows = f"{tested.given.adjective.capitalize()} rows"
        titles += [f"{rows} that lack it", f"{rows} with a new level"]
    return Section("Gaps", meaning + markup.table(titles, lines))
