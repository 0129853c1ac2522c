"""One fitted tree of yes-or-no splits, however it was found, and its answers."""

from typing import Any

import pandas as pd
from numpy.typing import NDArray

from treejit._docstrings import NEW_ROWS, documented
from treejit._jit import Floats, Ints
from treejit.data import Matrix, Table
from treejit.estimators.base import Estimator
from treejit.estimators.lazy import lazy_on_dask
from treejit.explain.gains import gains_by_leaf
from treejit.explain.paths import explain_tree
from treejit.model import prediction
from treejit.model.public_tree import PublicTree, public_tree


class HardTree(Estimator):
    """An estimator that sends each row to one leaf of one tree."""

    _explain = staticmethod(explain_tree)

    @property
    def tree_(self) -> PublicTree:
        """PublicTree: The nodes as read-only parallel arrays, with scikit-learn's members."""
        return public_tree(self._model)

    def get_depth(self) -> int:
        """The number of splits on the longest path.

        Returns
        -------
        int
            The depth of the deepest leaf; 0 for a tree that is one leaf.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier(max_leaf_nodes=3).fit(X, y).get_depth()
        2
        """
        return self._model.tree.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves.

        Returns
        -------
        int
            One more than the number of splits.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier(max_leaf_nodes=3).fit(X, y).get_n_leaves()
        3
        """
        return self._model.tree.n_leaves

    @lazy_on_dask
    @documented(NEW_ROWS)
    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """Each row's likeliest class, or with `costs` its least costly; or its predicted number.

        Returns
        -------
        ndarray
            One answer for each row, with a column for each output if there are several. Classes are
            as they were given. With an `exposure_column`, a number is the row's expected total. A
            Dask `X` gives a lazy Series.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier().fit(X, y).predict(X.iloc[[0, 200]]).tolist()
        ['Adelie', 'Gentoo']
        """
        model = self._model
        if len(model.targets) > 1 or not model.n_classes:
            return super().predict(X)
        return self._apply(X, model.leaf_predictions, model.target.classes)

    @lazy_on_dask
    @documented(NEW_ROWS)
    def apply(self, X: Any, check_input: bool = True) -> Ints:
        """The id of each row's leaf.

        Returns
        -------
        ndarray
            Node ids, which are the same in `rules`, the text and the picture.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tj.DecisionTreeClassifier(max_depth=1).fit(X, y).apply(X.iloc[[0, 200]]).tolist()
        [1, 2]
        """
        return self._apply(X, None)

    @documented(NEW_ROWS)
    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """The nodes that each row passes through.

        Returns
        -------
        scipy.sparse.csr_matrix
            Shaped (rows, nodes), with 1 at each node of a row's path.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> tree = tj.DecisionTreeClassifier(max_depth=1).fit(X, y)
        >>> tree.decision_path(X.iloc[[0, 200]]).toarray().tolist()
        [[1, 1, 0], [1, 0, 1]]
        """
        return prediction.path_matrix(self._model.tree, self._apply(X, None))

    def _gains(self, table: Table, truth: Floats, weights: Floats, n_bins: int) -> pd.DataFrame:
        return gains_by_leaf(self._model, self.apply(table), truth, weights)

    def _apply(self, X: Any, by_node: NDArray[Any] | None, labels: Any = None) -> NDArray[Any]:
        matrix = self._read_used(X)
        with self._pool(matrix.n_rows // 2) as pool:
            return prediction.apply(self._model.tree, matrix, by_node, pool, labels)

    def _answers(self, matrix: Matrix) -> Floats:
        with self._pool(matrix.n_rows // 2) as pool:
            if self._model.tree.leaf_classes:
                return prediction.mean_votes(self._model, matrix, pool)
            values = self._model.tree.value.reshape(self._model.tree.node_count, -1)
            return prediction.apply(self._model.tree, matrix, values, pool)

    def _check_restored(self) -> None:
        if len(self._model.trees) != 1:
            raise ValueError("it holds several trees")
