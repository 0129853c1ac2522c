"""The report's section on how a tree came by its size, step by step."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from treejit.data.messages import count
from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.sketches import line_chart
from treejit.model import Model, words
from treejit.model.records import CrossValidation, SizeStep

#: Each parameter that limits growth, in a lay reader's words.
_LIMITS = {
    "max_depth": "a depth of at most {}",
    "max_leaf_nodes": "at most {} rules",
    "min_samples_split": "at least {} rows in a group that is split",
    "min_samples_leaf": "at least {} rows for each rule",
    "min_weight_fraction_leaf": "at least {} weight for each rule",
    "min_impurity_decrease": "a gain of at least {} from each split",
    "ccp_alpha": "a price of {} for each rule",
}
_LOSS_TITLES = {"brier": "Squared error of the chances", "cost": "Cost of a row"}
#: The limits for which a float is a share of the whole.
_SHARE_LIMITS = ("min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf")
#: The subject of a sentence on each kind of pruning, by `SizeStep.how`.
_PRUNINGS = {
    "pruned at a price": "Pruning at a price of {:g} for each rule",
    "pruned on rows": "Pruning by the results on {:,} rows",
    "pruned at nodes": "Pruning at places that a person chose",
    "pruned to size": "Pruning to a chosen size",
    "pruned of redundant splits": "Merging neighbours that answer alike",
}


def sizing(model: Model) -> Section:
    """Write the section that tells each step in plain words, with any cross-validated curve."""
    sentences = [f"The tree has {count(model.tree.n_leaves, 'rule')}."]
    steps = model.origin.size_steps or ()
    n_before = 1
    for step in steps:
        sentences.append(_step_in_words(model, step, n_before))
        n_before = step.n_leaves
    is_unlimited = bool(steps) and steps[0].how == "grown" and not steps[0].detail
    is_validated = any(step.how == "cross-validated" for step in steps)
    if is_unlimited and not is_validated and steps[0].n_leaves <= model.tree.n_leaves:
        sentences.append("So it follows its training rows closely, noise and all.")
        sentences.append("Trust only its results on new rows.")
    body = markup.paragraph(*sentences)
    if model.cross_validation is not None:
        body += _loss_chart(model, model.cross_validation)
    if model.origin.sizing:
        body += markup.paragraph(f"For the analyst: {model.origin.sizing}.")
    return Section("How the size was chosen", body)


def _step_in_words(model: Model, step: SizeStep, n_before: int) -> str:
    """Return what one step did to a tree that had `n_before` leaves."""
    how = step.how
    detail = step.detail
    size = count(step.n_leaves, "rule")
    if how == "grown" and detail:
        return f"It was grown to {size}, within these limits: {_limits_in_words(detail)}."
    if how == "grown":
        return f"It was grown to {size}, with no limit on its size."
    if how == "searched":
        return _search_in_words(model, detail, size)
    if how == "cross-validated":
        return _validation_in_words(model, detail, step.n_leaves, n_before)
    if how in _PRUNINGS:
        effect = f"cut it back to {size}" if step.n_leaves < n_before else "removed nothing"
        return f"{_PRUNINGS[how].format(detail)} {effect}."
    if how == "edited":
        return f"A person's edits gave it {size}."
    if how == "unknown":
        return f"How it first came to have {size} was not recorded."
    if how == "refitted":
        change = "Its counts and values were taken afresh, with the same splits"
    else:
        change = "Its thresholds were rounded"
    if step.n_leaves < n_before:
        return f"{change}. Some rules were left without rows, and {size} remained."
    return f"{change}."


def _limits_in_words(limits: Mapping[str, Any]) -> str:
    parts = []
    for name, limit in limits.items():
        is_share = name in _SHARE_LIMITS and isinstance(limit, float)
        limit_text = f"{100 * limit:g}% of the" if is_share else words.number(limit)
        parts.append(_LIMITS.get(name, "{}").format(limit_text))
    return "; ".join(parts)


def _search_in_words(model: Model, limits: Mapping[str, Any], size: str) -> str:
    """Return what the search for an optimal tree did."""
    aim = "costs least on" if model.target.costs else "best fits"
    text = (
        f"A search looked for the tree that {aim} the training rows, and found one of {size}, "
        f"within these limits: {_limits_in_words(limits)}."
    )
    if model.proof is not None and model.proof.is_optimal:
        text += " The search proved that none is better."
    return text


def _validation_in_words(model: Model, rule: str, n_chosen: int, n_grown: int) -> str:
    """Return what cross-validation chose, by the `rule` "cv" or "1se"."""
    if n_grown == 1:
        return "So cross-validation had no sizes to choose among."
    if model.cross_validation is None:  # a later pruning or edit drops the record
        loss = "loss"
    elif model.cross_validation.loss_name == "cost":
        loss = "cost"
    else:
        loss = "error"
    if rule == "1se":
        choice = f"the smallest size whose {loss} was within chance of the least"
    else:
        choice = f"the size with the least {loss}"
    outcome = count(n_chosen, "rule")
    if n_chosen == n_grown:
        outcome += ", which is the largest that was tried"
    return (
        f"Cross-validation compared sizes from 1 to {n_grown:,}: the training rows were divided "
        "into parts, and trees that were grown without each part were tested on it. It chose "
        f"{choice}: {outcome}."
    )


def _loss_chart(model: Model, validation: CrossValidation) -> str:
    """Return a chart of the cross-validated loss by size, on a logarithmic axis."""
    sizes = np.asarray(validation.results["n_leaves"])[::-1]  # the smallest first
    losses = np.asarray(validation.results["mean_loss"])[::-1]
    if len(sizes) < 2:
        return ""
    chosen = int(np.abs(sizes - model.tree.n_leaves).argmin())
    ticks = {float(np.log(size)): f"{size:,}" for size in (sizes[0], sizes[chosen], sizes[-1])}
    title = f"{_LOSS_TITLES.get(validation.loss_name, 'Error')}, by the number of rules"
    return line_chart(title, np.log(sizes), losses, ticks, words.number, marked=chosen)
