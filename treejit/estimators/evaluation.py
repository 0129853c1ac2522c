"""Judging any model on held-out rows: its gains, and which columns it needs."""

from typing import Any

import numpy as np
import pandas as pd

from treejit._docstrings import HELD_OUT_ROWS, documented
from treejit._jit import Floats
from treejit.data import Table, as_table
from treejit.display.tables import WholeFrame
from treejit.estimators.base import Estimator
from treejit.estimators.parameters import FLAG, checked, draw_seed, has_held_out, whole
from treejit.explain.gains import gains_by_band
from treejit.explain.importances import out_of_bag_falls, permutation_falls
from treejit.methods.scoring import judging_functions


class Evaluable(Estimator):
    """An estimator that ranks rows, and columns."""

    @documented(HELD_OUT_ROWS)
    def gains(self, X: Any, y: Any, n_bins: int = 10, *, sample_weight: Any = None) -> pd.DataFrame:
        """How much of the outcome lies in the rows that are ranked highest.

        `class_weight` never applies.

        Parameters
        ----------
        n_bins : int
            The most bands, of about equal weight. Rows with equal predictions stay in one band.
            A hard tree has a line for each leaf instead.

        Returns
        -------
        DataFrame
            From the highest `prediction` down: `n` rows; their `mean`, or their `rate` of the
            event; `lift`, that over the overall one; and the shares so far of the weight,
            `cum_share`, and of the outcome, `cum_capture`. `lift` and `cum_capture` are NaN unless
            the outcomes' total is positive.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1, pos_label="Gentoo").fit(X, y)
        >>> tree.gains(X, y)["cum_capture"].round(2).tolist()
        [0.98, 1.0]
        """
        table = as_table(X)
        n_bins = checked("n_bins", n_bins, [whole(1)])
        _ = self._model.event  # which refuses a model that has none
        if self._model.target.columns:
            raise ValueError("gains needs a model that predicts y of one column. Use rules(X, y).")
        outcomes = self._read_outcomes(table, y, sample_weight)
        return self._gains(table, outcomes.targets, outcomes.relative_weights, n_bins)

    def _gains(self, table: Table, truth: Floats, weights: Floats, n_bins: int) -> pd.DataFrame:
        model = self._model
        blocks = self._model.output.blocks(self._read_used(table))
        ranked = np.concatenate(
            [self._answers(block)[:, model.event].copy() for _, block in blocks]
        )
        return gains_by_band(model, ranked, truth, weights, n_bins)

    @documented(HELD_OUT_ROWS)
    def importances(
        self,
        X: Any = None,
        y: Any = None,
        *,
        n_repeats: int = 5,
        random_state: Any = 0,
        sample_weight: Any = None,
        oob: bool = False,
    ) -> pd.DataFrame:
        """How much each column matters, most first.

        Parameters
        ----------
        n_repeats : int
            How many times each column is shuffled.
        random_state : int, RandomState or None
            The seed of the shuffles.
        sample_weight : array-like
            A row counts by its weight in the score, and gives its values to other rows in
            proportion to it. Any `class_weight` applies to the score too, as it did at fit.
        oob : bool
            For a forest, given its training rows: shuffle for each tree the rows that it did not
            draw, and average the trees' falls. That needs no held-out rows.

        Returns
        -------
        DataFrame
            `impurity` is `feature_importances_`, which favours columns of many values. With `X`
            and `y`, `permutation_mean` and `permutation_std` say how much R² falls when the column
            is shuffled. For classes that is the R² of the probabilities: the Brier skill score. If
            `score` is minus a criterion's mean loss, they say how much that falls.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=2).fit(X[::2], y[::2])
        >>> tree.importances(X[1::2], y[1::2]).index[:2].tolist()
        ['flipper_length_mm', 'bill_length_mm']
        """
        schema = self._model.schema
        features = [i for i in range(self.n_features_in_) if i not in schema.excluded]
        table = WholeFrame({"impurity": self.feature_importances_}, schema.index).iloc[features]
        if checked("oob", oob, [FLAG]) and (y is None or not hasattr(type(self), "oob_score_")):
            raise ValueError("oob=True is for a forest, and needs its training X and y.")
        if not has_held_out(X, y, sample_weight):
            return table.sort_values("impurity", ascending=False, kind="stable")
        data = self._read_labelled(X, y, sample_weight)
        n_repeats = checked("n_repeats", n_repeats, [whole(1)])
        seed = draw_seed(random_state)
        functions = judging_functions(self._model, self._criterion)
        if oob:
            with self._pool(data.matrix.n_rows // 2) as pool:
                falls = out_of_bag_falls(self._model, functions, data, n_repeats, seed, pool)
        else:
            falls = permutation_falls(self._model, functions, self._answers, data, n_repeats, seed)
        falls = falls[features]
        table = table.assign(permutation_mean=falls.mean(axis=1), permutation_std=falls.std(axis=1))
        return table.sort_values("permutation_mean", ascending=False, kind="stable")
