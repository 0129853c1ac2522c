"""The editor's views of the tree's scores, a node, its columns and a tried split.

A *view* is plain data that goes to the page as JSON. The scripts in `page/` read its keys.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from treejit._jit import Floats, Threads
from treejit.data import Dataset
from treejit.data.messages import count
from treejit.data.thresholds import has_scale, levels_of
from treejit.display.editor.outcomes import Outcome
from treejit.display.scene import Scene
from treejit.explain.competitors import left_condition, one_per_column
from treejit.explain.held_out import RoutedRows
from treejit.methods.editing.node_rows import Competitor
from treejit.methods.editing.structure import n_by_hand_below
from treejit.model import LEAF, Model, Tree, words
from treejit.model.conditions import Bound, Condition, Steps
from treejit.model.leaves import Score

_SHOWN_LEVELS = 6
_SHOWN_CLASSES = 3
_NO_SPLIT = {"split": "no split", "gain": 0.0, "gain_text": "", "note": ""}
_NO_USE = _NO_SPLIT | {"split": "tells nothing out of sample"}


class ScoredTree(NamedTuple):
    """A tree, with the editor's rows sent down it and scored."""

    model: Model
    #: The model as it is shown, whose rules also mention the gaps that only held-out rows have.
    shown_model: Model
    training: RoutedRows
    held_out: RoutedRows | None
    #: The scores of the training rows, and then those of any held-out rows.
    scores: list[list[Score]]

    @classmethod
    def of(
        cls, model: Model, training_data: Dataset, held_out_data: Dataset | None, threads: Threads
    ) -> Self:
        """Send the rows down a model's tree, and score them."""
        training = RoutedRows.of(model, training_data, threads)
        scores = [model.leaves.editor_scores(training.row_leaves, training.data)]
        if held_out_data is None:
            return cls(model, model, training, None, scores)
        held_out = RoutedRows.of(model, held_out_data, threads)
        scores.append(model.leaves.editor_scores(held_out.row_leaves, held_out.data))
        shown_model = model.showing_gaps_at(held_out.new_gap_splits)
        return cls(model, shown_model, training, held_out, scores)

    def summaries(self, outcome: Outcome, node: int) -> list[dict[str, str]]:
        """Return a summary of the training rows at a node, and one of any held-out rows."""
        summaries = [outcome.summary(self.training, node, is_held_out=False)]
        if self.held_out is not None:
            summaries.append(outcome.summary(self.held_out, node, is_held_out=True))
        return summaries


def score_view(scored: ScoredTree, earlier: ScoredTree) -> list[dict[str, Any]]:
    """Return each score on the training and held-out rows, and its change from an earlier tree."""
    lines = []
    for i, score in enumerate(scored.scores[0]):
        cells = []
        for scores, earlier_scores in zip(scored.scores, earlier.scores, strict=True):
            cells.append(_score_cell(scores[i], earlier_scores[i].value))
        lines.append({"name": score.name, "cells": cells})
    return lines


def _score_cell(score: Score, earlier_value: float) -> dict[str, Any]:
    if not np.isfinite(score.value):
        return {"text": "–", "change": "", "is_worse": False}
    scale = 100.0 if score.is_percent else 1.0
    unit = "%" if score.is_percent else ""
    rounded = round(scale * score.value, score.decimals) + 0.0  # adding zero turns -0.0 into 0.0
    earlier_rounded = round(scale * earlier_value, score.decimals)
    change = float(np.nan_to_num(rounded - earlier_rounded))
    return {
        "text": f"{rounded:.{score.decimals}f}{unit}",
        "change": f"{change:+.{score.decimals}f}" if change else "",
        "is_worse": change > 0 if score.is_loss else change < 0,
    }


def node_view(scored: ScoredTree, scene: Scene, node: int) -> dict[str, Any]:
    """Return a node's rule, prediction and rows."""
    outcome = Outcome(scene, node)
    return {
        "node": node,
        "is_leaf": bool(scored.model.tree.left[node] == LEAF),
        "rule": scene.rule(node),
        "prediction": scored.model.leaves.describe(node),
        "title": outcome.title,
        "summaries": scored.summaries(outcome, node),
    }


def ranking_view(scene: Scene, node: int, competitors: list[Competitor]) -> list[dict[str, Any]]:
    """Return every column's best split at a node. Columns that have none come last."""
    model = scene.model
    outcome = Outcome(scene, node)
    steps = Steps(model.tree, model.schema)
    schema = model.schema
    splits = {}  # by column
    for competitor in one_per_column(schema, competitors):
        condition = left_condition(model, steps, node, competitor)
        column = schema.column_of[competitor.position]
        splits[column] = _competitor_view(competitor, condition, outcome)
    for column in range(schema.n_columns):
        is_of_no_use = schema.features[column].is_judged and column not in schema.derived
        splits.setdefault(column, _NO_USE if is_of_no_use else _NO_SPLIT)

    lines = []
    for column, split in splits.items():
        lines.append(split | {"position": column, "name": words.label(schema.names[column])})
    return lines


def _competitor_view(
    competitor: Competitor, condition: Condition, outcome: Outcome
) -> dict[str, Any]:
    """Return one column's best split, given the condition into its left child."""
    _, predicate = words.predicate(condition, _SHOWN_LEVELS)
    if condition.codes is None:  # the name of a level must stay as it is
        predicate = predicate.replace("<=", "≤", 1)
    if words.subject(condition) != words.label(condition.feature.name):
        predicate = f"{words.part(condition.feature)} {predicate}"
    stump = competitor.stump
    gain = outcome.gain_of(stump.gains[0], stump, 0)
    penalised_gain = outcome.gain_of(competitor.score, stump, 0)
    shown_gain = max(penalised_gain, 0.0)
    note = ""
    if penalised_gain < gain * (1 - 1e-6):
        note = f"{outcome.format_gain(shown_gain)} after the penalty for its levels"
    return {
        "split": predicate,
        "gain": shown_gain,
        "gain_text": outcome.format_gain(gain),
        "note": note,
    }


def preview_view(
    tried: ScoredTree, current: ScoredTree, node: int, grid: Floats, is_same: bool
) -> dict[str, Any]:
    """Return the children of a split that is being tried, and where the controls are to stand.

    A split that `is_same` as the node's present split would replace nothing.
    """
    tree = tried.model.tree
    scene = Scene(tried.shown_model.for_output(0), root=node, max_leaves=2)
    split = tree.split_at(node)
    left = int(tree.left[node])
    right = left + 1
    outcome = Outcome(scene, node)
    costs = tree.cost
    gain = outcome.gain_of(costs[node] - costs[left] - costs[right], tree, node)
    view: dict[str, Any] = {
        "children": [_child_view(tried, scene, left), _child_view(tried, scene, right)],
        "title": outcome.title if scene.has_common_column else "Share of its own class",
        "gain": outcome.format_gain(gain),
        "missing": "left" if split.missing_left else "right",
        "scores": score_view(current if is_same else tried, current),
        "effect": "the node's own split" if is_same else _replaced_splits(current.model.tree, node),
    }

    feature = scene.model.schema.features[split.feature]
    if has_scale(feature):
        view["text"] = words.bound_text(feature, Bound(split.threshold, int(tree.decimals[node])))
        view["place"] = 0  # the slider's, as a position in the grid
        if len(grid):
            view["place"] = float(np.interp(split.threshold, grid, range(len(grid))))
    else:
        level_values = np.array(feature.scores or range(len(levels_of(feature))), np.float64)
        view["codes"] = np.flatnonzero(split.goes_left(level_values)).tolist()
    return view


def _child_view(tried: ScoredTree, scene: Scene, child: int) -> dict[str, Any]:
    condition = Steps(scene.model.tree, scene.model.schema).into(child)
    is_long = len(condition.codes or ()) > 2 * _SHOWN_LEVELS
    view = {
        "condition": words.describe(condition, _SHOWN_LEVELS // 2 if is_long else None),
        "summaries": tried.summaries(Outcome(scene, child), child),
        "prediction": "",
        "classes": "",
    }
    if not scene.has_common_column:
        view["prediction"] = scene.caption(child)
        view["classes"] = _commonest_classes(scene, child)
    return view


def _commonest_classes(scene: Scene, node: int) -> str:
    """Return a node's commonest classes and their shares, as text."""
    labels = scene.model.target.labels
    shares = scene.values_at([node])[0]
    texts = []
    for code in np.argsort(-shares, kind="stable")[:_SHOWN_CLASSES]:
        if shares[code]:
            texts.append(f"{words.label(labels[code])} {words.percent(shares[code])}")
    return ", ".join(texts)


def _replaced_splits(tree: Tree, node: int) -> str:
    """Return in words what a new split at a node would remove."""
    n_splits = len(tree.below(node)) // 2
    if n_splits == 0:
        return ""
    text = f"replaces {count(n_splits, 'split')}"
    n_by_hand = n_by_hand_below(tree, node)
    if n_by_hand:
        text += f", {n_by_hand:,} by hand"
    return text
