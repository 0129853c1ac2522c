"""`plot`: the method by which hard trees and soft trees draw themselves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from treejit._docstrings import documented
from treejit.data import as_table
from treejit.data.messages import quote, suggestion
from treejit.data.table import one_row
from treejit.display.picture import Picture
from treejit.display.scene import Scene
from treejit.display.soft_scene import SoftScene
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import NONE, checked, whole
from treejit.explain.given_rows import GivenRows, recognise_table
from treejit.explain.held_out import RoutedRows
from treejit.model import Model, words


@documented()
def plot(
    self: Estimator,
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
    routed = None
    given = None
    if held_out is not None:
        X, y, sample_weight = held_out_arguments(held_out)
        table = as_table(X)
        data = self._read_held_out(table, y, sample_weight)
        routed = RoutedRows.of(self._judged_model, data, self._threads).for_output(0)
        given = recognise_table(self._model, table, data)
    model = self._model.for_output(0)
    scene = scene_of(renamed(model, names), node, max_leaves, title, routed, given)
    if row is not None:
        row_table = one_row(row)
        scene = scene.with_row(model, row_table, self._read_used(row_table))
    return Picture(scene, layout)


def scene_of(
    model: Model,
    node: int = 0,
    max_leaves: int | None = 16,
    title: str | None = None,
    held_out: RoutedRows | None = None,
    given: GivenRows | None = None,
) -> Scene:
    """What a picture of a one-output model shows, for the arguments of `plot`."""
    at_nodes = None
    if held_out is not None:
        model = model.showing_gaps_at(held_out.new_gap_splits)
        at_nodes = held_out.at_nodes()
    max_leaves = checked("max_leaves", max_leaves, [whole(1), NONE])
    scene_class = Scene if model.gates is None else SoftScene
    return scene_class(
        model,
        model.tree.checked_node(node),
        max_leaves or model.tree.n_leaves,
        title=words.label(title) if title else "",
        held_out=at_nodes,
        given=given or GivenRows(),
    )


def held_out_arguments(held_out: Any) -> tuple[Any, Any, Any]:
    """The X, y and `sample_weight` that a `held_out` argument stands for."""
    if not isinstance(held_out, tuple | list) or len(held_out) not in (2, 3):
        raise ValueError("held_out must be (X, y) or (X, y, sample_weight).")
    sample_weight = held_out[2] if len(held_out) == 3 else None
    return held_out[0], held_out[1], sample_weight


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
