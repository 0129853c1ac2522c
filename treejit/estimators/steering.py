"""Overruling a tree: forcing a split, growing again, refitting, and rounding thresholds."""

from collections.abc import Mapping
from typing import Any, Self

from treejit._docstrings import EDITED_ROWS, documented
from treejit.data.messages import OneWarning
from treejit.estimators.base import Estimator
from treejit.estimators.edits import Edits


class Steerable(Estimator):
    """An estimator of one tree, which can be edited."""

    @documented(EDITED_ROWS)
    def split_node(
        self,
        X: Any,
        y: Any,
        node: int = 0,
        on: Any = None,
        at: Any = None,
        *,
        missing: str | None = None,
        by_hand: bool | str = True,
        sample_weight: Any = None,
    ) -> Self:
        """Replace what is under a node by one split. An unfitted tree starts as one leaf.

        The split may break a size limit. An empty side or a broken `monotonic_cst` is an error.

        Parameters
        ----------
        node : int
            Its id, as in `to_text` and the picture.
        on : column name or position
            The column to split on. By default it is the one with the best split.
        at : number, time or ordered level; or a collection of unordered levels
            Values up to it go left, or those levels do. By default the column's best split.
        missing : {"left", "right"}
            The side for missing values and unseen levels. By default it is the one that gains
            more or, if no value is missing at the node, the heavier.
        by_hand : bool or "column"
            True marks the split, so that automatic pruning keeps it and `round_thresholds` leaves a
            given `at` alone. "column" lets that be rounded. False makes an ordinary split,
            whose values are clipped if they break `monotonic_cst`.

        Returns
        -------
        estimator
            A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier().split_node(X, y, on="island", at=["Biscoe"])
        >>> tree.rules()["rule"].tolist()
        ['island is Biscoe', 'island in {Dream, Torgersen}']
        """
        with OneWarning():
            edits = Edits.of(self, X, y, sample_weight)
            return edits.split_node(node, on, at, missing, by_hand)

    @documented(EDITED_ROWS)
    def grow(
        self,
        X: Any,
        y: Any,
        node: int | list[int] | None = None,
        *,
        exclude: Any = (),
        sample_weight: Any = None,
        groups: Any = None,
        **limits: Any,
    ) -> Self:
        """Grow greedily under a node, or under every leaf. From one leaf, that is what `fit` does.

        Parameters
        ----------
        node : int or list of int
            All that is under these nodes is grown afresh, splits set by hand included.
        exclude : list of column names or positions
            The new splits do not use these.
        **limits : dict
            In place of the estimator's, for this call: `max_depth` and `max_leaf_nodes`, which
            count the whole tree; `min_samples_split`, `min_samples_leaf`,
            `min_weight_fraction_leaf` and `min_impurity_decrease`; and `ccp_alpha`, which prunes
            only the new splits.

        Returns
        -------
        estimator
            A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier().split_node(X, y, on="island", at=["Biscoe"])
        >>> tree.grow(X, y, exclude=["sex"], max_leaf_nodes=4).get_n_leaves()
        4
        """
        with OneWarning():
            edits = Edits.of(self, X, y, sample_weight, groups)
            return edits.grow(node, exclude, **limits)

    @documented(EDITED_ROWS)
    def refit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """The same splits, with every count and value taken from other rows.

        On rows that did not choose the splits, the leaves' values are honest estimates.

        Parameters
        ----------
        X : table
            The other rows. A branch that none of them reaches is cut off, with a warning.

        Returns
        -------
        estimator
            A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X[::2], y[::2])
        >>> tree.refit(X[1::2], y[1::2]).rules()["n"].tolist()
        [53, 119]
        """
        with OneWarning():
            tree = self._model.tree
            return Edits.of(self, X, y, sample_weight).refit(tree, "refitted")

    @documented(EDITED_ROWS)
    def round_thresholds(
        self,
        X: Any,
        y: Any,
        to: Mapping[Any, Any] | None = None,
        tolerance: float = 0.01,
        *,
        sample_weight: Any = None,
    ) -> Self:
        """Move thresholds to round numbers and dates, from the root down.

        Those set by hand stay. A leaf that loses all its rows is cut off, with a warning.

        Parameters
        ----------
        to : dict by column
            A threshold on such a column moves to the multiple of this that gains most, or with
            `costs` saves most. For times it is a duration such as "15min"; or "month", "quarter" or
            "year". Days and months are kept whole, in the column's own time zone.
        tolerance : float from 0 to 1
            Any other is rounded, up or down, as far as loses at most this share of its gain and
            takes no leaf below `min_samples_leaf` or `min_weight_fraction_leaf`. 0 moves no row.
            With `costs`, it also loses at most this share of what the split's decisions save.

        Returns
        -------
        estimator
            A new fitted tree. This one is unchanged.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
        >>> tree.round_thresholds(X, y, to={"flipper_length_mm": 5}).rules()["rule"].iloc[1]
        'flipper_length_mm > 205'
        """
        with OneWarning():
            _ = self._model  # which refuses an unfitted tree
            return Edits.of(self, X, y, sample_weight).round_thresholds(to, tolerance)
