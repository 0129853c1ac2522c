"""What can be done with one fitted tree of yes-or-no splits, however it was found."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit.estimators.base import Classifier, Estimator, Regressor
from treejit.export.text import to_text
from treejit.kernels.layout import Floats, Ints
from treejit.model import prediction
from treejit.model.tree import Tree


class HardTree(Estimator):
    """Methods of a fitted tree. Node ids are the same in all of them."""

    @property
    def tree_(self) -> Tree:
        """The tree, as read-only parallel arrays."""
        return self._model.tree

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the impurity that the splits remove."""
        return self.tree_.importances(self.n_features_in_)

    def get_depth(self) -> int:
        """The number of splits on the longest path."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def apply(self, X: Any) -> Ints:
        """The id of each row's leaf."""
        return self._look_up(X, None)

    def decision_path(self, X: Any) -> Any:
        """A sparse matrix, shaped (rows, nodes), with 1 where a row passes through a node."""
        from scipy.sparse import csr_matrix

        nodes, starts = prediction.paths_to(self.tree_, self.apply(X))
        shape = len(starts) - 1, self.tree_.node_count
        return csr_matrix((np.ones(len(nodes), np.int64), nodes, starts), shape=shape)

    def to_text(self, max_depth: int | None = None) -> str:
        """The tree as an outline: each node's id, condition, rows and prediction."""
        return to_text(self._model, max_depth)

    def _look_up(self, X: Any, by_node: NDArray[Any] | None) -> NDArray[Any]:
        matrix = self._read(X)
        with self._team(matrix.n_rows // 2) as team:
            return prediction.look_up(self.tree_, matrix, by_node, team)

    def _check_restored(self) -> None:
        if len(self._model.trees) != 1:
            raise ValueError("it holds several trees")


class HardTreeClassifier(Classifier, HardTree):
    """Predictions of a classification tree."""

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's most likely class, as it was labelled at fit."""
        return self.classes_.take(self._look_up(X, self.tree_.majority))

    def predict_proba(self, X: Any) -> Floats:
        """The class shares in each row's leaf, in the order of `classes_`."""
        return self._look_up(X, self.tree_.value[:, 0])


class HardTreeRegressor(Regressor, HardTree):
    """Predictions of a regression tree."""

    def predict(self, X: Any) -> Floats:
        """The mean target in each row's leaf."""
        return self._look_up(X, self.tree_.value[:, 0, 0])
