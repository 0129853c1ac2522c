"""Exact CART decision trees at histogram speed, on raw DataFrames."""

from treejit import _old_pickles, criteria, datasets
from treejit.criteria import Criterion
from treejit.data.messages import TreejitWarning
from treejit.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from treejit.estimators.dependence import dependence, plot_dependence
from treejit.estimators.editor import editor
from treejit.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from treejit.estimators.optimal_tree import OptimalTreeClassifier, OptimalTreeRegressor
from treejit.estimators.plots import (
    plot_gains,
    plot_importances,
    plot_impurity,
    plot_partition,
    plot_pruning,
    plot_splits,
    plot_surface,
)
from treejit.estimators.row_check import check_rows
from treejit.estimators.saving import load
from treejit.estimators.search import GridSearchCV
from treejit.estimators.soft_tree import SoftTreeClassifier, SoftTreeRegressor
from treejit.estimators.stability import stability
from treejit.estimators.survival import RandomSurvivalForest, SurvivalTree

__version__ = "0.3.0"

_old_pickles.enter_old_modules()

__all__ = [
    "Criterion",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GridSearchCV",
    "OptimalTreeClassifier",
    "OptimalTreeRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "SoftTreeClassifier",
    "SoftTreeRegressor",
    "SurvivalTree",
    "TreejitWarning",
    "check_rows",
    "criteria",
    "datasets",
    "dependence",
    "editor",
    "load",
    "plot_dependence",
    "plot_gains",
    "plot_importances",
    "plot_impurity",
    "plot_partition",
    "plot_pruning",
    "plot_splits",
    "plot_surface",
    "stability",
]
