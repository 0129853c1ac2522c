"""The editor's words and numbers: on the tree's scores, a node, its columns and a tried split."""

from typing import Any, NamedTuple

import numpy as np

from treejit._jit import Floats, Threads
from treejit.data import Dataset
from treejit.data.messages import count
from treejit.data.thresholds import has_scale, levels_of
from treejit.display.editor.outcomes import Outcome
from treejit.display.scene import Scene
from treejit.explain.competitors import left_condition
from treejit.explain.held_out import RoutedRows
from treejit.methods.editing.node_rows import Competitor
from treejit.methods.editing.structure import n_by_hand_below
from treejit.model import Model, Tree, words
from treejit.model.conditions import Bound, Steps
from treejit.model.leaves import Score

_SHOWN_LEVELS = 6
_SHOWN_CLASSES = 3


class Version(NamedTuple):
    """A tree, with the rows sent down it and their scores."""

    model: Model
    shown: Model  # the same, with words for the gaps that only held-out rows have
    parts: list[RoutedRows]  # the training rows, and any held-out ones
    scores: list[list[Score]]  # for each of the parts

    @classmethod
    def of(
        cls, model: Model, training: Dataset, held_out: Dataset | None, threads: Threads
    ) -> "Version":
        """Send the rows down a model's tree, and score them."""
        parts = [RoutedRows.of(model, training, threads)]
        shown = model
        if held_out is not None:
            parts.append(RoutedRows.of(model, held_out, threads))
            shown = model.showing_gaps_at(parts[1].new_gap_splits)
        scores = [model.leaves.editor_scores(part.row_leaves, part.data) for part in parts]
        return cls(model, shown, parts, scores)

    def summaries(self, outcome: Outcome, node: int) -> list[dict[str, str]]:
        """Of the training rows at a node, and of any held-out ones."""
        return [outcome.summary(rows, node, bool(i)) for i, rows in enumerate(self.parts)]


def score_view(version: Version, before: Version) -> list[dict[str, Any]]:
    """Each score on the training and held-out rows, and its change."""
    lines = []
    for i, score in enumerate(version.scores[0]):
        parts = zip(version.scores, before.scores, strict=True)
        cells = [_score_cell(scores[i], earlier[i].value) for scores, earlier in parts]
        lines.append({"name": score.name, "cells": cells})
    return lines


def _score_cell(score: Score, earlier_value: float) -> dict[str, Any]:
    if not np.isfinite(score.value):
        return {"text": "–", "change": "", "is_worse": False}
    scale = 100.0 if score.is_percent else 1.0
    unit = "%" if score.is_percent else ""
    shown = round(scale * score.value, score.decimals) + 0.0  # which is never minus zero
    change = float(np.nan_to_num(shown - round(scale * earlier_value, score.decimals)))
    return {
        "text": f"{shown:.{score.decimals}f}{unit}",
        "change": f"{change:+.{score.decimals}f}" if change else "",
        "is_worse": change > 0 if score.is_loss else change < 0,
    }


def node_view(version: Version, scene: Scene, node: int) -> dict[str, Any]:
    """A node's rule, rows and rate."""
    outcome = Outcome(scene, node)
    return {
        "node": node,
        "is_leaf": bool(version.model.tree.left[node] < 0),
        "rule": scene.rule(node),
        "prediction": version.model.leaves.describe(node),
        "title": outcome.title,
        "summaries": version.summaries(outcome, node),
    }


def ranking_view(scene: Scene, node: int, ranking: list[Competitor]) -> list[dict[str, Any]]:
    """Every column, by the share of the node's impurity that its best split removes."""
    model = scene.model
    lines = {}
    outcome = Outcome(scene, node)
    steps = Steps(model.tree, model.schema)
    for competitor in ranking:
        condition = left_condition(model, steps, node, competitor)
        stump = competitor.stump
        gain, score = (outcome.gain_of(x, stump, 0) for x in (stump.gains[0], competitor.score))
        penalised = f"{outcome.gain_text(max(score, 0.0))} after the penalty for its levels"
        lines[competitor.position] = {
            "split": words.predicate(condition, _SHOWN_LEVELS)[1].replace(
                "<=", "≤", condition.codes is None
            ),
            "threshold": float(stump.threshold[0]) if np.isfinite(stump.threshold[0]) else None,
            "gain": max(score, 0.0),
            "gain_text": outcome.gain_text(gain),
            "note": penalised * (score < gain * (1 - 1e-6)),
        }
    none = {"split": "no split", "threshold": None, "gain": 0.0, "gain_text": "", "note": ""}
    lines |= {
        position: none for position in range(len(model.schema.names)) if position not in lines
    }
    return [
        x | {"position": i, "name": words.label(model.schema.names[i])} for i, x in lines.items()
    ]


def preview_view(
    tried: Version, current: Version, node: int, grid: Floats, is_same: bool
) -> dict[str, Any]:
    """The children of a split that is being tried, and where the controls are to stand.

    If it `is_same` as the node's own split, it would replace nothing.
    """
    tree = tried.model.tree
    scene = Scene(tried.shown.for_output(0), node, 2)
    split = tree.split_at(node)
    left = int(tree.left[node])
    outcome = Outcome(scene, node)
    feature = scene.model.schema.features[split.feature]
    cost = tree.cost
    gain = outcome.gain_of(cost[node] - cost[left] - cost[left + 1], tree, node)
    view: dict[str, Any] = {
        "children": [_child_view(tried, scene, child) for child in (left, left + 1)],
        "title": "Share of its own class" if scene.event is None else outcome.title,
        "gain": outcome.gain_text(gain),
        "missing": "left" if split.missing_left else "right",
        "scores": score_view(current if is_same else tried, current),
        "effect": "the node's own split" if is_same else _replaced(current.model.tree, node),
    }
    if has_scale(feature):
        view["text"] = words.bound_text(feature, Bound(split.threshold, int(tree.decimals[node])))
        view["place"] = (
            float(np.interp(split.threshold, grid, range(len(grid)))) if len(grid) else 0
        )
    else:
        codes = np.arange(len(levels_of(feature)), dtype=np.float64)
        view["codes"] = np.flatnonzero(split.goes_left(codes)).tolist()
    return view


def _child_view(tried: Version, scene: Scene, child: int) -> dict[str, Any]:
    view = {
        "condition": scene.described(child),
        "summaries": tried.summaries(Outcome(scene, child), child),
        "prediction": "",
        "classes": "",
    }
    if scene.event is None:
        labels = scene.model.target.labels
        shares = scene.values_at([child])[0]
        commonest = np.argsort(-shares, kind="stable")[:_SHOWN_CLASSES]
        named = [
            f"{words.label(labels[k])} {words.percent(shares[k])}" for k in commonest if shares[k]
        ]
        view |= {"prediction": scene.outcome(child)[0], "classes": ", ".join(named)}
    return view


def _replaced(tree: Tree, node: int) -> str:
    """What a new split at a node would remove."""
    if not (n_splits := len(tree.below(node)) // 2):
        return ""
    n_by_hand = n_by_hand_below(tree, node)
    return f"replaces {count(n_splits, 'split')}" + (
        f", {n_by_hand:,} by hand" if n_by_hand else ""
    )
