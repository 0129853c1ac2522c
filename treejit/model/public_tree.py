"""`tree_`: a tree with the members of scikit-learn's that need to know its columns and classes."""

import weakref
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit._docstrings import NEW_ROWS, documented
from treejit._jit import SERIAL, Floats, Ints
from treejit.data import Schema, as_table
from treejit.model.fitted import Model
from treejit.model.prediction import apply, path_matrix
from treejit.model.topology import LEAF
from treejit.model.tree import Tree


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PublicTree(Tree):
    """A hard tree's `tree_`: the arrays of `Tree`, and the other members of scikit-learn's.

    Its methods take the tables that the model's do, or an array with no names.

    Attributes
    ----------
    n_features : int
        The number of columns at fit.
    n_classes : ndarray
        The number of classes of each output; 1 for numbers.
    capacity : int
        The number of nodes.
    split_kind : ndarray
        For each node: -1 at a leaf, 0 at a threshold, and 1 at a split on a set of levels.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> nodes = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).tree_
    >>> nodes.split_kind.tolist()
    [0, -1, -1]
    """

    schema: Schema
    n_classes: Ints  # of each output; 1 for numbers

    n_features = property(lambda self: len(self.schema.features))
    capacity = property(lambda self: self.node_count)

    @property
    def split_kind(self) -> NDArray[np.int8]:
        return np.where(self.left == LEAF, -1, np.isnan(self.threshold)).astype(np.int8)

    @documented(NEW_ROWS)
    def apply(self, X: Any) -> Ints:
        """The id of each row's leaf.

        Returns
        -------
        ndarray
            Node ids.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> nodes = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).tree_
        >>> nodes.apply(X.iloc[[0, 200]]).tolist()
        [1, 2]
        """
        table = as_table(X)
        schema = replace(self.schema, has_labels=False) if table.labels is None else self.schema
        with table.reading():
            matrix = schema.read(table, "the tree", self.used_features, reads_all=False)
        return apply(self, matrix, None, SERIAL)

    @documented(NEW_ROWS)
    def predict(self, X: Any) -> Floats:
        """The `value` of each row's leaf.

        Returns
        -------
        ndarray
            Shaped (rows, outputs, classes), without the middle axis if there is one output.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> nodes = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).tree_
        >>> nodes.predict(X).shape
        (344, 3)
        """
        values = self.value_at(self.apply(X))
        return values[:, 0] if self.n_outputs == 1 else values

    @documented(NEW_ROWS)
    def decision_path(self, X: Any) -> Any:
        """The nodes that each row passes through.

        Returns
        -------
        scipy.sparse.csr_matrix
            Shaped (rows, nodes), with 1 at each node of a row's path.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> nodes = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).tree_
        >>> nodes.decision_path(X[:1]).toarray().tolist()
        [[1, 1, 0]]
        """
        return path_matrix(self, self.apply(X))

    def compute_node_depths(self) -> Ints:
        """Each node's depth.

        Returns
        -------
        ndarray
            The root's is 1.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> nodes = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).tree_
        >>> nodes.compute_node_depths().tolist()
        [1, 2, 2]
        """
        return self.depth + 1

    @documented()
    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """The impurity that each column's splits remove.

        Parameters
        ----------
        normalize : bool
            Whether to give shares of the total.

        Returns
        -------
        ndarray
            One number for each column.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> nodes = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).tree_
        >>> nodes.compute_feature_importances().tolist()
        [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]
        """
        shares = self.importances(self.n_features)
        return shares if normalize else shares * np.ldexp(self.gains.sum(), self.impurity_exponent)

    def compute_partial_dependence(self, X: Any, target_features: Any, out: Floats) -> None:
        """Add to `out` the mean first value at each point of a grid over some columns.

        At a split on any other column, the rows divide as the training rows did.

        Parameters
        ----------
        X : array of shape (points, columns)
            The grid. Levels are their codes.
        target_features : list of int
            The positions of those columns.
        out : ndarray
            One float for each point.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> nodes = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).tree_
        >>> import numpy as np
        >>> nodes.compute_partial_dependence([[190], [220]], [3], out := np.zeros(2))
        >>> out.round(2).tolist()
        [0.7, 0.02]
        """
        grid = dict(zip(list(target_features), np.asarray(X, np.float64).T, strict=True))
        shares = {0: np.ones(len(out))}
        for node in self.split_nodes.tolist():
            share = shares.pop(node)
            values = grid.get(self.feature[node])
            left = self.left[node]
            usual = self.weight[left] / self.weight[node]
            to_left = usual if values is None else self.split_at(node).goes_left(values)
            shares[left] = share * to_left
            shares[left + 1] = share * (1 - to_left)
        out += sum(share * self.value[leaf, 0, 0] for leaf, share in shares.items())


_public: weakref.WeakKeyDictionary[Model, PublicTree] = weakref.WeakKeyDictionary()


def public_tree(model: Model) -> PublicTree:
    """That of a one-tree model, which shares its arrays."""
    if model not in _public:
        arrays = {field.name: getattr(model.tree, field.name) for field in fields(Tree)}
        n_classes = np.array([target.n_classes or 1 for target in model.targets], np.intp)
        _public[model] = PublicTree(**arrays, schema=model.schema, n_classes=n_classes)
    return _public[model]
