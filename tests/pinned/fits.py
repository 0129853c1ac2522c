"""The pinned fits, and the record that is kept of each.

`python -m tests.pinned.fits` records the fits that have no record. To change a record, delete its
line first. Only a corrected wrong result may do that, and its commit must say why.
"""

import hashlib
import itertools
import json
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import treejit as tj
from tests.pinned.tables import table_named, weights_named

RECORDS = Path(__file__).with_name("records.jsonl")
N_SAMPLED_LEAVES = 5
RELEASED_DEFAULTS = {"category_penalty": 2, "calendar": False, "min_samples_split": 2}


class Fit(NamedTuple):
    estimator: str
    table: str
    weights: str | None
    parameters: dict[str, Any]
    #: Whether the fit has the first release's defaults, and not those of today.
    is_as_released: bool = True

    @property
    def name(self):
        given = {"weights": self.weights} if self.weights else {}
        arguments = (f"{key}={value!r}" for key, value in (given | self.parameters).items())
        suffix = "" if self.is_as_released else " with today's defaults"
        return f"{self.estimator}({', '.join([self.table, *arguments])}){suffix}"

    def run(self):
        table = table_named(self.table)
        with warnings.catch_warnings(action="ignore", category=tj.TreejitWarning):
            model = getattr(tj, self.estimator)()
            if self.is_as_released:
                known = model.get_params().keys() & RELEASED_DEFAULTS.keys()
                model.set_params(**{name: RELEASED_DEFAULTS[name] for name in known})
            model.set_params(**self.parameters)
            return model.fit(table.X, table.y, weights_named(self.weights, table))


LIMITS = [
    {},
    {"max_depth": 6},
    {"max_leaf_nodes": 40},
    {"min_samples_leaf": 25},
    {"min_samples_split": 0.02, "max_bins": 16},
    {"min_weight_fraction_leaf": 0.01},
    {"min_impurity_decrease": 0.0005, "max_depth": 12},
]
WEIGHTS = [None, "whole", None, "fractions", "lopsided"]
CLASS_TABLES = ["penguins", "credit", "loans", "jobs", "digits", "sparse_digits", "cancer"]
NUMBER_TABLES = ["houses", "diabetes", "sparse_diabetes", "visits"]
CLASS_CRITERIA = ["gini", "entropy", "misclassification"]
NUMBER_CRITERIA = ["squared_error", "absolute_error", "poisson"]
CONSTRAINTS = {
    "credit": {"Seniority": 1, "Amount": -1},
    "loans": {"sub_grade": -1},
    "houses": {"area": 1, "Year.Built": 1},
    "sparse_diabetes": [0, 0, 1, 1, 0, 0, -1, 0, 0, 0],
}


def _crossed(estimator, tables, choices, n_each=1, **fixed):
    """Every table with every choice, taking the limits and the weights in turn."""
    cases = itertools.product(tables, choices, range(n_each))
    turns = zip(cases, itertools.cycle(LIMITS), itertools.cycle(WEIGHTS), strict=False)
    for (table, choice, _), limits, weights in turns:
        yield Fit(estimator, table, weights, limits | choice | fixed)


def _each(name, values):
    return [{name: value} for value in values]


def _tree_fits():
    classifier, regressor = "DecisionTreeClassifier", "DecisionTreeRegressor"
    classes, numbers = _each("criterion", CLASS_CRITERIA), _each("criterion", NUMBER_CRITERIA)
    yield from _crossed(classifier, CLASS_TABLES, classes, 3)
    yield from _crossed(regressor, NUMBER_TABLES, numbers, 3)
    yield from _crossed(classifier, ["late_flights"], classes[:2], 3)
    yield from _crossed(regressor, ["diamonds"], numbers, 2)
    yield from _crossed(classifier, ["two_labels"], classes[:2], 2)
    yield from _crossed(regressor, ["two_counts"], numbers, 2)
    yield from _crossed(classifier, ["loans", "jobs", "two_labels"], [{}], class_weight="balanced")
    yield from _crossed(classifier, ["credit"], classes, class_weight={"bad": 5})
    yield from _crossed(classifier, ["loans", "jobs"], _each("category_penalty", [0, 10]))
    yield Fit(regressor, "diabetes", None, {"categorical_features": ["age", "sex"]})
    for table, signs in CONSTRAINTS.items():
        kind, criteria = (
            (classifier, classes[:2]) if table in CLASS_TABLES else (regressor, numbers)
        )
        yield from _crossed(kind, [table], criteria, monotonic_cst=signs)
    drawn = [{"splitter": "random"}, {"max_features": "sqrt"}]
    yield from _crossed(classifier, ["credit", "sparse_digits"], drawn, random_state=1)
    yield from _crossed(regressor, ["houses"], drawn, random_state=2)
    for alpha in (0.002, "cv", "1se"):
        yield Fit(classifier, "credit", None, {"ccp_alpha": alpha})
        yield Fit(classifier, "jobs", None, {"ccp_alpha": alpha, "class_weight": "balanced"})
        yield Fit(regressor, "visits", None, {"ccp_alpha": alpha, "min_samples_leaf": 20})
        yield Fit(regressor, "death_rates", None, {"ccp_alpha": alpha, "min_samples_leaf": 100})
    yield Fit(regressor, "death_rates", None, {"criterion": "poisson", "max_leaf_nodes": 12})
    for alpha in ("cv", "1se"):
        yield Fit(regressor, "death_rates", None, {"criterion": "poisson", "ccp_alpha": alpha})


def _forest_fits():
    seeded = {"n_estimators": 4, "random_state": 7}
    for family in ("RandomForest", "ExtraTrees"):
        classifier, regressor = family + "Classifier", family + "Regressor"
        yield from _crossed(classifier, [*CLASS_TABLES, "two_labels"], [{}], **seeded)
        yield from _crossed(regressor, ["diamonds", *NUMBER_TABLES, "two_counts"], [{}], **seeded)
        yield from _crossed(
            regressor, ["visits"], _each("criterion", NUMBER_CRITERIA[1:]), **seeded
        )
        choices = [
            {"class_weight": "balanced"},
            {"class_weight": "balanced_subsample", "bootstrap": True},
            {"max_samples": 0.1, "bootstrap": True, "criterion": "entropy"},
            {"monotonic_cst": CONSTRAINTS["credit"]},
            {"ccp_alpha": 0.001, "max_features": 0.5},
        ]
        yield from _crossed(classifier, ["credit"], choices, **seeded)
        yield Fit(classifier, "late_flights", None, seeded | {"n_estimators": 2})


def _optimal_fits():
    for table, weights in [("penguins", None), ("credit", "whole"), ("cancer", "fractions")]:
        yield Fit("OptimalTreeClassifier", table, weights, {"time_limit": None})
    deeper = {"max_depth": 3, "time_limit": None}
    yield Fit("OptimalTreeClassifier", "penguins", None, deeper | {"class_weight": "balanced"})
    yield Fit("OptimalTreeRegressor", "diabetes", None, deeper)
    yield Fit(
        "OptimalTreeRegressor", "visits", "whole", {"min_samples_leaf": 50, "time_limit": None}
    )


def _raw_fits():
    """Today's defaults, on tables with ids and times."""
    seeded = {"n_estimators": 2, "random_state": 7}
    for table, task in [
        ("raw_flights", "Regressor"),
        ("air_fares", "Regressor"),
        ("stops", "Classifier"),
    ]:
        yield Fit(f"DecisionTree{task}", table, None, {}, is_as_released=False)
        yield Fit(f"DecisionTree{task}", table, "whole", {"ccp_alpha": "cv"}, is_as_released=False)
        yield Fit(f"RandomForest{task}", table, None, seeded, is_as_released=False)
    yield Fit("ExtraTreesClassifier", "credit", "whole", seeded, is_as_released=False)
    yield Fit("ExtraTreesRegressor", "visits", None, seeded, is_as_released=False)


FITS = {fit.name: fit for fit in (*_tree_fits(), *_forest_fits(), *_optimal_fits(), *_raw_fits())}


def _released_gap_sides(tree):
    """The first release sent to the heavier child the gaps whose side a forest now draws."""
    sides = tree.missing_left.copy()
    is_heavier = tree.weight[1::2] > tree.weight[2::2] * (1.0 + 2.0**-40)
    splits = tree.split_nodes
    sides[splits] = np.where(tree.saw_missing[splits], sides[splits], is_heavier)
    return sides


def record_of(fit):
    """A hash of every split and node size, and the values of a few evenly spaced leaves."""
    model = fit.run()
    is_forest = hasattr(model, "estimators_")
    trees = [member._model.tree for member in getattr(model, "estimators_", [model])]
    digest = hashlib.sha256()
    for tree in trees:
        sides = _released_gap_sides(tree) if is_forest and fit.is_as_released else tree.missing_left
        arrays = [tree.left, tree.feature, tree.threshold, sides, tree.n_node_samples]
        for node in np.flatnonzero(np.isnan(tree.threshold)):
            left, right = tree.level_sides(node)
            arrays.append(np.concatenate([left, [-1], right, [-1]]))
        numbers = np.concatenate(arrays, dtype="<f8") + 0.0  # -0.0 is 0.0
        digest.update(np.where(np.isnan(numbers), np.nan, numbers).astype("<f8").tobytes())
    values = np.concatenate([tree.value[tree.left < 0] for tree in trees])
    sampled = np.unique(np.arange(N_SAMPLED_LEAVES) * (len(values) - 1) // (N_SAMPLED_LEAVES - 1))
    return {
        "n_leaves": len(values),
        "splits": digest.hexdigest()[:16],
        "values": [int(x) if x.is_integer() else x for x in values[sampled].ravel().tolist()],
    }


def read_records():
    return dict(map(json.loads, RECORDS.read_text().splitlines()))


if __name__ == "__main__":
    known = read_records()
    records = [(name, known.get(name) or record_of(fit)) for name, fit in FITS.items()]
    RECORDS.write_text("".join(json.dumps(x, separators=(",", ":")) + "\n" for x in records))
