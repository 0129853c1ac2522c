"""What a model predicts, from what data, how its size was chosen, and what to beware of."""

import numpy as np

from treejit.data.messages import count
from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.performance import Tested
from treejit.display.report.sketches import line_chart
from treejit.display.scene import TINY_ROWS
from treejit.model import Model, words

_MOST_NAMES = 30
_SIZINGS = {
    "sized by": "The training rows were divided into parts. Trees of every size were grown without "
    "each part, and tested on it.",
    "pruned": "A larger tree was grown, and then cut back.",
    "edited": "A person changed the tree, so no automatic rule accounts for its size.",
    "refitted": "The splits were chosen on other rows. The counts and values come from these.",
    "fully grown": "Nothing limited its growth, so it follows its training rows closely, noise and "
    "all. Trust only its held-out results.",
    "proved optimal": "A search proved that no tree within these limits fits its rows better.",
    "best": "A search looked for the tree that best fits the training rows within these limits.",
}


def subject(model: Model, is_forest: bool, tested: Tested | None) -> Section:
    """The target and the data."""
    target, tree, names = model.target, model.trees[0], list(map(words.label, model.schema.names))
    name = words.label(target.name) + " per unit of exposure" * target.is_rate
    labels = list(map(words.label, target.labels))
    classes = f": one of {words.listed(labels, _MOST_NAMES)}" * bool(labels)
    if is_forest:
        kind = f"It is a forest: the average of {count(len(model.trees), 'decision tree')}."
        n_rows = model.fit_info.get("batches", [{}])[-1].get("n_rows")
        weighing = "Its chances include that, so they are not the rates to expect."
    else:
        kind = f"It is a decision tree of {count(tree.n_leaves, 'rule')}. Each row meets just one."
        n_rows = int(tree.n_rows[0])
        weighing = "The rates shown are those observed, without it."
    n_tested = len(tested.truth) if tested else 0
    used = [names[i] for i in model.used_features]
    parts = [markup.paragraph(f"The model predicts {name}{classes}.", kind)]
    parts += markup.paragraph(
        f"It learned from {count(n_rows, 'training row') if n_rows else 'training rows'} of "
        f"{count(len(names), 'column')}, and uses {len(used):,}{': ' * bool(used)}"
        f"{words.listed(used, _MOST_NAMES)}.",
        f"Some classes were given extra weight. {weighing}" * (tree.class_counts is not None),
        f"It is tested on {count(n_tested, 'row')}, given as held out from its training."
        * bool(n_tested),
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
    """Those of the fit and of the held-out rows, and what else weakens the results."""
    found = [f"In training: {remark}" for remark in model.fit_info.get("warnings", ())]
    found += [f"In the held-out rows: {remark}" for remark in remarks]
    if tested is None:
        found.append(
            "No held-out rows were given. Results on training rows flatter a model, so this report "
            "cannot say how often it errs."
        )
    elif tested.is_training:
        found.append(
            "The held-out rows fall into the rules exactly as the training rows did. If they are "
            "the training rows, every result below is too good."
        )
    if not is_forest:
        counts = model.counts if model.target.is_rate else None  # a row may stand for many cases
        sizes = counts.events if counts else model.tree.n_rows
        what = "events in training" if counts else "training rows"
        if n_tiny := np.count_nonzero(sizes[model.tree.leaves] < TINY_ROWS):
            found.append(
                f"Rules that rest on fewer than {TINY_ROWS} {what}: {n_tiny:,} of "
                f"{model.tree.n_leaves:,}. Their predictions are uncertain."
            )
    return Section("Warnings", markup.bullets(found)) if found else None


def sizing(model: Model) -> Section:
    """In plain words, with any cross-validated curve."""
    how, n_leaves = str(model.fit_info.get("sizing", "")), model.tree.n_leaves
    usual = "It grew until it reached the limits that were set for it."
    meaning = next((text for start, text in _SIZINGS.items() if how.startswith(start)), usual)
    chart = choice = ""
    if curve := model.fit_info.get("cv_results"):
        choice = "The size with the least error was chosen."
        if "1-SE" in how:
            choice = "The smallest tree whose error was within chance of the least was chosen."
        loss = "Squared error of the chances" if model.n_classes else "Error"
        if model.fit_info.get("cv_loss") == "cost":
            loss, choice = "Cost of a row", choice.replace("error", "cost")
        sizes, losses = (np.asarray(curve[name])[::-1] for name in ("n_leaves", "mean_loss"))
        places = [0, int(np.abs(sizes - n_leaves).argmin()), len(sizes) - 1]
        ticks = {float(np.log(sizes[i])): f"{sizes[i]:,}" for i in places}
        title = f"{loss}, by the number of rules"
        chart = line_chart(title, np.log(sizes), losses, ticks, words.number, places[1])
    account = markup.paragraph(f"The tree has {count(n_leaves, 'rule')}.", meaning, choice)
    record = markup.paragraph(f"For the analyst: {how}.") * (how not in ("", *_SIZINGS))
    return Section("How the size was chosen", account + chart + record)
