"""The result of `treejit.stability`, and its picture."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.cells import LEVEL_KINDS
from treejit.display import markup
from treejit.display.picture import Picture
from treejit.display.scene import Badge, Scene
from treejit.display.tables import WholeFrame
from treejit.model import Model, words
from treejit.model.conditions import Bound

_MOST_BADGES = 1_000  # beyond those in view, for a page that unfolds


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """How a model changes when its data does. `docs/stability.md` explains each table.

    Attributes
    ----------
    summary, features, splits, rows : DataFrame
        `splits` is empty unless the model is one hard tree.
    """

    summary: pd.DataFrame
    features: pd.DataFrame
    splits: pd.DataFrame
    rows: pd.DataFrame
    _model: Model
    _method: str

    def plot(self, node: int = 0, max_leaves: int = 16, layout: str = "auto") -> Picture:
        """The tree, with how often each split recurs drawn on it."""
        if len(self._model.trees) > 1 or self.splits.columns.empty:
            raise ValueError("Only the stability of one hard tree can be drawn.")
        remark = f"Recurs: how often {self._method} split those rows on that column."
        remark += " A range holds 90% of their thresholds."
        badges = {split: self._badge(split) for split in self.splits.index[:_MOST_BADGES]}
        root = self._model.tree.checked_node(node)
        scene = Scene(self._model, root, max_leaves, {}, remark, badges)
        badges |= {split: self._badge(split) for split in scene.opened}
        return Picture(scene, layout)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture as .svg, .png or .html."""
        self.plot().save(path)

    def _badge(self, node: int) -> Badge:
        tree, split = self._model.tree, self.splits.loc[node]
        feature = self._model.schema.features[tree.feature[node]]
        parts = [f"recurs {split['recurs']:.0%}"]
        if np.isfinite(split["low"]) and feature.kind not in (*LEVEL_KINDS, "bool"):
            ends = [words.bound_text(feature, Bound(float(split[x]), 0)) for x in ("low", "high")]
            parts.append("at " + " to ".join(dict.fromkeys(ends)))
        for name, share in list(split["rivals"].items())[:1]:
            parts += [f"else {words.label(name)} {share:.0%}"] * (share >= 0.1)
        return Badge(split["recurs"], ", ".join(parts))

    def __repr__(self) -> str:
        return f"Stability in {self._method}\n{self._summary()}"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        is_drawn = not self.splits.empty
        first = self.plot()._repr_html_() if is_drawn else self._columns()
        title = f"Stability of the model for {words.target_names(self._model)}, in {self._method}"
        page = f"<p><b>{markup.text(title)}</b></p>{first}{self._summary().to_html()}"
        return {"text/html": page, "text/plain": repr(self)}

    def _columns(self) -> str:
        meaning = markup.paragraph("The share of refits that use each column, and its importance:")
        return meaning + WholeFrame(self.features[:10].round(3))._repr_html_()

    def _summary(self) -> pd.DataFrame:
        return self.summary.map(lambda value: words.number(value, 3))
