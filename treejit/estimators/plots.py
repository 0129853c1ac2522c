"""The matplotlib plots. Each function takes what it needs from an estimator; `display` draws."""

from typing import Any

import numpy as np

from treejit._docstrings import HELD_OUT_ROWS, NEW_ROWS, PLOT, documented
from treejit.display import charts, regions
from treejit.display.plane import PlottedModel
from treejit.estimators.base import Estimator
from treejit.estimators.base_tree import BaseTree
from treejit.explain.competitors import competitors_at

_PLANE = """
model : estimator
    A fitted model, which may be another library's.
X : table
    Rows with the columns of the fit. They give the two columns' ranges, and the others are held at
    their weighted medians or commonest levels.
features : list of two column names
    By default, the two that are most important.
"""


@documented(PLOT)
def plot_impurity(ax: Any = None) -> Any:
    """Draw the three impurities of two classes, against the share of one class.

    Returns
    -------
    matplotlib.axes.Axes
        Entropy is halved, so that all three peak at one half.

    Examples
    --------
    >>> import treejit as tj
    >>> [line.get_label() for line in tj.plot_impurity().lines]
    ['misclassification', 'Gini', 'entropy / 2']
    """
    return charts.draw_impurity(ax)


@documented(HELD_OUT_ROWS, PLOT)
def plot_splits(
    model: Any,
    X: Any,
    y: Any,
    node: int = 0,
    ax: Any = None,
    *,
    feature: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> Any:
    """Draw the gain against the threshold at a node.

    Parameters
    ----------
    model : estimator
        A fitted decision tree or optimal tree.
    X : table
        The training rows, or others. They count by any weights and `class_weight`, as at fit.
    node : int
        Its id, as in `to_text` and the picture.
    feature : column name
        The column to draw. By default it is the best of those that have thresholds.
    groups : array-like
        The `groups` of the fit, by which a column of many levels is judged out of sample.

    Returns
    -------
    matplotlib.axes.Axes
        The best gains of other columns are level lines.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tj.plot_splits(tj.DecisionTreeClassifier().fit(X, y), X, y).get_xlabel()
    'flipper_length_mm'
    """
    here = model._rows_at(X, y, node, sample_weight, groups)
    competitors = competitors_at(here, model._threads)
    return charts.draw_splits(model._model, here, competitors, node, feature, ax)


@documented(PLOT)
def plot_pruning(model: Any, ax: Any = None) -> Any:
    """Draw the cross-validated loss against the number of leaves.

    Parameters
    ----------
    model : estimator
        A decision tree that was fitted with `ccp_alpha` "cv" or "1se".

    Returns
    -------
    matplotlib.axes.Axes
        A band shows the standard error of the difference from the least loss, and a dot the size
        that was chosen. "1se" chooses the smallest tree whose band reaches the least loss.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tj.plot_pruning(tj.DecisionTreeClassifier(ccp_alpha="1se").fit(X, y)).get_ylabel()
    'Brier score'
    """
    if not hasattr(model, "cv_results_") or not isinstance(model, Estimator):
        raise ValueError("plot_pruning needs a tree fitted with ccp_alpha='cv' or '1se'.")
    assert model._model.cross_validation is not None
    return charts.draw_pruning(model._model, model._model.cross_validation, ax)


@documented(HELD_OUT_ROWS, PLOT)
def plot_importances(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
    oob: bool | None = None,
) -> Any:
    """Draw the model's `importances`: by impurity, or with held-out rows by permutation.

    Parameters
    ----------
    oob : bool or None
        Whether a forest shuffles each tree's out-of-bag rows. None does so on its training rows.

    Returns
    -------
    matplotlib.axes.Axes
        A bar for each of the first 20 columns. A whisker is the shuffles' standard deviation.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> forest = tj.RandomForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> tj.plot_importances(forest, X[1::2], y[1::2]).get_xlabel()
    'fall in R² when shuffled'
    """
    table = model.importances(X, y, sample_weight=sample_weight, oob=oob)
    return charts.draw_importances(model._model, table, ax)


@documented(HELD_OUT_ROWS, PLOT)
def plot_gains(model: Any, X: Any, y: Any, ax: Any = None, *, sample_weight: Any = None) -> Any:
    """Draw how much of the outcome lies in each share of the rows, highest prediction first.

    A model of more than two classes needs a `pos_label`. To compare models, give the same `ax`.

    Returns
    -------
    matplotlib.axes.Axes
        Rows with equal predictions are one straight stretch. The diagonal is a random choice.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(pos_label="Gentoo").fit(X, y)
    >>> tj.plot_gains(tree, X, y).get_ylabel()
    'share of species = Gentoo captured'
    """
    table = model.gains(X, y, 100, sample_weight=sample_weight)
    is_weighted = sample_weight is not None
    return charts.draw_gains(model._model, table, type(model).__name__, is_weighted, ax)


@documented(_PLANE, NEW_ROWS, PLOT)
def plot_partition(
    model: Any,
    X: Any,
    y: Any,
    features: Any = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
) -> Any:
    """Draw a model's regions over the data: exact rectangles for a hard tree, else a fine grid.

    Parameters
    ----------
    y : array-like
        The targets, which colour the dots. With an `exposure_column` the dots are rates. If a
        criterion of your own predicts something other than `y`, they are the rows' predictions.

    Returns
    -------
    matplotlib.axes.Axes
        For classes, a paler region is a less certain one. A dot's area follows its row's weight.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(max_leaf_nodes=3).fit(X, y)
    >>> tj.plot_partition(tree, X, y).get_xlabel()
    'bill_length_mm'
    """
    return regions.draw_partition(_plotted(model), X, y, features, sample_weight, ax)


@documented(_PLANE, NEW_ROWS, PLOT)
def plot_surface(
    model: Any,
    X: Any,
    features: Any = None,
    ax: Any = None,
    *,
    sample_weight: Any = None,
) -> Any:
    """Draw the prediction over two columns in perspective: for a hard tree, plateaus and cliffs.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw; by default, in a new figure. It must have `projection="3d"`.

    Returns
    -------
    matplotlib.axes.Axes
        The height is the predicted number, or the probability of the event, or else
        that of the predicted class, whose colour it then has.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tree = tj.DecisionTreeClassifier(max_leaf_nodes=3, pos_label="Gentoo").fit(X, y)
    >>> tj.plot_surface(tree, X).get_zlabel()
    'P(species = Gentoo)'
    """
    return regions.draw_surface(_plotted(model), X, features, sample_weight, ax)


def _plotted(estimator: Any) -> PlottedModel:
    """What a plot of regions needs of a fitted estimator, which may be another library's."""
    return PlottedModel(
        model=estimator._model if isinstance(estimator, Estimator) else None,
        predict=estimator.predict,
        predict_proba=getattr(estimator, "predict_proba", None),
        apply=estimator.apply if isinstance(estimator, BaseTree) else None,
        classes=getattr(estimator, "classes_", np.empty(0)),
        importances=getattr(estimator, "feature_importances_", None),
    )
