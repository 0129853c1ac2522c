"""Estimators that are one tree, and so can be drawn."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treejit._docstrings import documented
from treejit.data import as_table
from treejit.data.messages import OneWarning, quote, suggestion
from treejit.data.table import one_row
from treejit.display.picture import Picture
from treejit.display.scene import Scene
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import NONE, checked, whole
from treejit.explain.by_node import at_nodes
from treejit.explain.given_rows import GivenRows, splits_meeting_new_gaps
from treejit.explain.rules import HeldOut
from treejit.methods.scoring import judging_functions
from treejit.model import Model, words


class Drawable(Estimator):
    """An estimator whose fitted tree is its display in a notebook."""

    _scene_type = Scene
    apply: Any
    _explain_rates: Any

    @documented()
    def plot(
        self,
        node: int = 0,
        max_leaves: int | None = 16,
        row: Any = None,
        layout: str = "auto",
        *,
        title: str | None = None,
        names: Mapping[Any, str] | None = None,
        held_out: tuple[Any, ...] | None = None,
    ) -> Picture:
        """A picture of the tree.

        Parameters
        ----------
        node : int
            Draw only what is under this node.
        max_leaves : int or None
            Fold the least important subtrees until this many ends are left.
        row : one-row table, Series, dict or list
            Highlight this row's path, and show its values.
        layout : {"auto", "diagram", "outline"}
            "auto" is a top-down diagram up to 8 ends, and above that one line for each node.
        title : str
            A line above the picture.
        names : dict
            Labels to show in place of the names of some columns, or of the target.
        held_out : (X, y)
            Show these rows' share and rate beside the training ones. A third item is their
            `sample_weight`. If they are rows that shaped the tree, the picture says so.

        Returns
        -------
        Picture
            It shows itself in a notebook, and has `.save(path)`.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
        >>> "Flipper" in tree.plot(names={"flipper_length_mm": "Flipper"}).to_svg()
        True
        """
        rows = None
        given = GivenRows()
        if held_out is not None:
            X, y, sample_weight = held_out_arguments(held_out)
            table = as_table(X)
            rows = self._held_out(table, y, sample_weight)
            given = self._given_rows(table, self._read_outcomes(table, y, sample_weight))
        one = self._with(self._model.for_output(0))
        if rows and self.n_outputs_ > 1:
            rows = rows._replace(targets=rows.targets[:, 0])
        return one._picture(node, max_leaves, row, layout, title, names, rows, given)

    def _held_out(self, X: Any, y: Any, sample_weight: Any) -> HeldOut:
        outcomes = self._read_outcomes(table := as_table(X), y, sample_weight)
        weights = np.ones(table.n_rows) if outcomes.weights is None else outcomes.weights
        functions = judging_functions(self._model, self._criterion)
        gap_splits = []
        with OneWarning():
            leaves = self.apply(table)
            if self._model.gates is None:
                gap_splits = splits_meeting_new_gaps(
                    self._model.tree, self._read_used(table), leaves
                )
        return HeldOut(leaves, outcomes.targets, weights, functions, gap_splits)

    def _picture(
        self,
        node: int = 0,
        max_leaves: int | None = 16,
        row: Any = None,
        layout: str = "auto",
        title: str | None = None,
        names: Any = None,
        held_out: HeldOut | None = None,
        given: GivenRows | None = None,
    ) -> Picture:
        model = renamed(self._model, names)
        if held_out is not None:
            model = model.showing_gaps_at(held_out.gap_splits)
        max_leaves = checked("max_leaves", max_leaves, [whole(1), NONE]) or model.tree.n_leaves
        scene = self._scene_type(
            model,
            model.tree.checked_node(node),
            max_leaves,
            title=words.label(title) if title else "",
            held_out=None if held_out is None else at_nodes(model, held_out),
            given=given or GivenRows(),
        )
        scene = scene if row is None else self._with_row(scene, one_row(row))
        return Picture(scene, layout)

    def _with_row(self, scene: Scene, row: Any) -> Scene:
        steps = self._explain_rates(row)
        nodes = steps["node"].tolist()
        values = [*self._shown_values(steps)[1:], ""]
        outcome = words.outcome(scene.model, nodes[-1])
        remark = f"This row ends in leaf {nodes[-1]}, which predicts {outcome}."
        return replace(scene, path=dict(zip(nodes, values, strict=True)), remark=remark)

    def _shown_values(self, steps: pd.DataFrame) -> list[str]:
        return list(map(words.cell, steps["value"], steps["note"]))

    def _display(self) -> Picture:
        return self.plot()


def held_out_arguments(held_out: Any) -> tuple[Any, Any, Any]:
    """The X, y and `sample_weight` that a `held_out` argument stands for."""
    if not isinstance(held_out, tuple | list) or len(held_out) not in (2, 3):
        raise ValueError("held_out must be (X, y) or (X, y, sample_weight).")
    X, y, sample_weight = [*held_out, None][:3]
    return X, y, sample_weight


def renamed(model: Model, names: Any) -> Model:
    """The model with any labels in place of the names of its columns and its target."""
    if names is None:
        return model
    if not isinstance(names, Mapping):
        raise ValueError(f"names must be a dict of columns and their labels, not {quote(names)}.")
    known = [*model.schema.names, model.target.name]
    for name in names:
        if name not in known:
            raise ValueError(
                f"names has {quote(name)}{suggestion(name, known)}, which is no column."
            )
    features = tuple(replace(x, name=names.get(x.name, x.name)) for x in model.schema.features)
    target = replace(model.target, name=names.get(model.target.name, model.target.name))
    return replace(model, schema=replace(model.schema, features=features), targets=(target,))
