"""`tree_`: the part of a tree that users see, which is its arrays and scikit-learn's members."""

import weakref
from dataclasses import fields, replace
from operator import attrgetter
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

_SHOWN = (
    "feature", "threshold", "left", "right", "value", "missing_left", "saw_missing", "decimals",
    "neighbours", "n_rows", "weight", "impurity", "scaled_impurity", "impurity_exponent",
    "level_starts", "levels", "unlisted_left", "unclipped", "lacks_events", "class_counts",
    "observed", "observed_weight", "by_hand", "node_count", "n_leaves", "max_depth",
    # scikit-learn's names
    "children_left", "children_right", "n_node_samples", "weighted_n_node_samples",
    "missing_go_to_left", "n_outputs", "max_n_classes",
)  # fmt: skip


class TreeArrays:
    """Read-only arrays with one entry for each node. The root is 0, and ids go breadth-first.

    scikit-learn's names for the arrays work too, such as `children_left` and `n_node_samples`.

    Attributes
    ----------
    feature : ndarray
        The position of the column that the node splits on; -2 at a leaf. A number past the last
        column is a calendar part of a time, or the scores of a column's levels.
    threshold : ndarray
        Values up to it go left. Infinity sends only the missing values right; NaN marks a split
        on a set of levels.
    left, right : ndarray
        The children; -1 at a leaf. `right` is always `left + 1`.
    value : ndarray
        Class fractions, means or medians, shaped (nodes, outputs, classes). Of many classes, a
        tree stores just those in each leaf, and makes this array when it is first asked for.
    missing_left, saw_missing : ndarray
        Where missing values go, and whether rows or a person decided that.
    decimals : ndarray
        The threshold, rounded to this many places, still splits the training rows alike.
    neighbours : ndarray or None
        The node's training values next to its threshold, below and above; NaN if there is none.
        A model of format 1 or 2 lacks them.
    n_rows, weight, impurity : ndarray
        The number, the total weight and the impurity of the training rows at the node.
    scaled_impurity, impurity_exponent : ndarray, int
        The impurity as it is stored, since a variance can be too large or small for a float.
        `impurity` is `scaled_impurity` times 2 ** `impurity_exponent`.
    level_starts, levels : ndarray
        `levels[level_starts[node] : level_starts[node + 1]]` holds 2 * code + (1 if it goes left)
        for each level that the node saw, in order.
    unlisted_left : ndarray
        Whether a split on a set of levels sends left the levels that the node did not see.
    unclipped : ndarray or None
        If a monotonic constraint, a floor or cross-fitting changed some `value`: all the values
        that the nodes' own rows give.
    lacks_events : ndarray or None
        Under a Poisson or Tweedie criterion: the nodes whose mean of zero was raised to a floor.
    class_counts : ndarray or None
        If class weights applied: each class's rows, by `sample_weight` alone.
    observed, observed_weight : ndarray
        `value` and `weight` without any of those, and without class weights. NaN means not known.
    by_hand : ndarray or None
        If `split_node` made some split: 1 where it was given at most the column, 2 where it was
        given the threshold or levels too, and elsewhere 0.
    node_count, n_leaves, max_depth : int
        The tree's size.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> nodes = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).tree_
    >>> nodes.left.tolist(), nodes.n_rows.tolist()
    ([1, -1, -1], [344, 215, 129])
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def __repr__(self) -> str:
        return repr(self._tree)


for _name in _SHOWN:
    setattr(TreeArrays, _name, property(attrgetter(f"_tree.{_name}"), doc=""))


class PublicTree(TreeArrays):
    """A hard tree's `tree_`: the arrays of `TreeArrays`, and the other members of scikit-learn's.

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

    def __init__(self, tree: Tree, schema: Schema, n_classes: Ints) -> None:
        super().__init__(tree)
        self._schema = schema
        self._n_classes = n_classes

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickled `tree_`. One of format 2 holds the arrays as its own attributes."""
        if "_tree" not in state:
            arrays = {
                field.name: state[field.name] for field in fields(Tree) if field.name in state
            }
            state = {
                "_tree": Tree(**arrays, unlisted_left=arrays["missing_left"]),
                "_schema": state["schema"],
                "_n_classes": state["n_classes"],
            }
        vars(self).update(state)

    n_features = property(lambda self: self._schema.n_columns)
    n_classes = property(lambda self: self._n_classes)
    capacity = property(lambda self: self._tree.node_count)

    @property
    def split_kind(self) -> NDArray[np.int8]:
        return np.where(self._tree.left == LEAF, -1, np.isnan(self._tree.threshold)).astype(np.int8)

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
        schema = self._schema
        if table.labels is None:
            schema = replace(schema, has_labels=False)
        with table.reading():
            matrix = schema.read(table, "the tree", self._tree.used_features, reads_all=False)
        return apply(self._tree, matrix, None, SERIAL)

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
        values = self._tree.value_at(self.apply(X))
        return values[:, 0] if self._tree.n_outputs == 1 else values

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
        return path_matrix(self._tree, self.apply(X))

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
        return self._tree.depth + 1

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
        tree = self._tree
        by_feature = tree.importances(len(self._schema.features))
        shares = np.bincount(self._schema.column_of, by_feature).astype(np.float64)
        if normalize:
            return shares
        return shares * np.ldexp(tree.gains.sum(), tree.impurity_exponent)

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
        tree = self._tree
        grid = dict(zip(list(target_features), np.asarray(X, np.float64).T, strict=True))
        for column, column_values in list(grid.items()):
            grid |= self._schema.derive(column, column_values)
        shares = {0: np.ones(len(out))}  # by node, the share of each point that reaches the node
        for node in tree.split_nodes.tolist():
            share = shares.pop(node)
            left = tree.left[node]
            values = grid.get(tree.feature[node])
            if values is None:
                to_left = tree.weight[left] / tree.weight[node]
            else:
                to_left = tree.split_at(node).goes_left(values)
            shares[left] = share * to_left
            shares[left + 1] = share * (1 - to_left)
        out += sum(share * tree.value[leaf, 0, 0] for leaf, share in shares.items())


_public_trees: weakref.WeakKeyDictionary[Model, PublicTree] = weakref.WeakKeyDictionary()


def public_tree(model: Model) -> PublicTree:
    """The `tree_` of a one-tree model: the same object for as long as the model lives."""
    if model not in _public_trees:
        n_classes = np.array([target.n_classes or 1 for target in model.targets], np.intp)
        _public_trees[model] = PublicTree(model.tree, model.schema, n_classes)
    return _public_trees[model]
