"""The result of `treejit.stability`, and its picture."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treejit._docstrings import documented
from treejit.data.thresholds import levels_of
from treejit.display import markup
from treejit.display.picture import Picture
from treejit.display.scene import Badge, Scene
from treejit.model import Model, words
from treejit.model.conditions import Bound

_MOST_BADGES = 1_000  # beyond those in view, for a page that unfolds
_LEAST_RIVAL_SHARE = 0.1  # of the refits, for a badge to name the column that they chose instead


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """How a model changes when its data does, as `treejit.stability` returns it.

    Attributes
    ----------
    summary : DataFrame
        Each measure of agreement with the model: its mean and 90% range over the refits.
    features : DataFrame
        How often each column is used, and the spread of its importance.
    splits : DataFrame
        For each split: how often it `recurs`, its threshold's 90% range, and its `rivals`. It is
        empty unless the model is one hard tree.
    rows : DataFrame
        The spread of each row's prediction.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> report = tj.stability(tj.DecisionTreeClassifier(max_depth=2), X, y, random_state=0)
    >>> report.summary.columns.tolist()
    ['mean', 'low', 'high']
    """

    summary: pd.DataFrame
    features: pd.DataFrame
    splits: pd.DataFrame
    rows: pd.DataFrame
    _model: Model
    _method: str  # the refits in words, for use in a sentence

    @documented()
    def plot(self, node: int = 0, max_leaves: int | None = 16, layout: str = "auto") -> Picture:
        """Draw the tree, with how often each split recurs.

        Parameters
        ----------
        node : int
            Draw only what is under this node.
        max_leaves : int or None
            Fold the least important subtrees until this many ends are left.
        layout : {"auto", "diagram", "outline"}
            As for the tree's own `plot`.

        Returns
        -------
        Picture
            It shows itself in a notebook, and has `.save(path)`.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> report = tj.stability(tj.DecisionTreeClassifier(max_depth=2), X, y, random_state=0)
        >>> "recurs" in report.plot().to_svg()
        True
        """
        if self.splits.columns.empty:
            raise ValueError("Only the stability of one hard tree can be drawn.")
        remark = (
            f"Recurs: how often {self._method} split those rows on that column. "
            "A range holds 90% of their thresholds."
        )
        badges = {split: self._badge(split) for split in self.splits.index[:_MOST_BADGES]}
        root = self._model.tree.checked_node(node)
        n_leaves = len(self.splits) + 1
        scene = Scene(self._model, root, max_leaves or n_leaves, remark=remark, badges=badges)
        for split in scene.opened:  # only the scene knows which splits are in view
            scene.badges[split] = self._badge(split)
        return Picture(scene, layout)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a file.

        Parameters
        ----------
        path : str or path
            Its ending says how: .svg, .png, .pdf or .html.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> report = tj.stability(tj.DecisionTreeClassifier(max_depth=2), X, y, random_state=0)
        >>> report.save("stability.svg")
        """
        self.plot().save(path)

    def _badge(self, node: int) -> Badge:
        """Return a split's badge: how often it recurs, at what thresholds, and its chief rival."""
        split = self.splits.loc[node]
        feature = self._model.schema.features[self._model.tree.feature[node]]
        parts = [f"recurs {split['recurs']:.0%}"]
        if np.isfinite(split["low"]) and not levels_of(feature):
            low = words.bound_text(feature, Bound(float(split["low"]), 0))
            high = words.bound_text(feature, Bound(float(split["high"]), 0))
            parts.append(f"at {low}" if low == high else f"at {low} to {high}")
        if split["rivals"]:
            rival, share = next(iter(split["rivals"].items()))
            if share >= _LEAST_RIVAL_SHARE:
                parts.append(f"else {words.label(rival)} {share:.0%}")
        return Badge(split["recurs"], ", ".join(parts))

    def __repr__(self) -> str:
        return f"Stability in {self._method}\n{self._rounded_summary()}"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        title = f"Stability of the model for {self._model.target_names}, in {self._method}"
        details = self._features_html() if self.splits.empty else self.plot()._repr_html_()
        page = f"<p><b>{markup.text(title)}</b></p>{details}{self._rounded_summary().to_html()}"
        return {"text/html": page, "text/plain": repr(self)}

    def _features_html(self) -> str:
        meaning = markup.paragraph("The share of refits that use each column, and its importance:")
        return meaning + self.features[:10].round(3)._repr_html_()

    def _rounded_summary(self) -> pd.DataFrame:
        return self.summary.map(lambda value: words.number(value, 3))
