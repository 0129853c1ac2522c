"""Add saved models of this format: `python -m tests.saved.make`. Existing ones are never redone."""

import datetime
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import treejit as tj
from tests.problems import answers, every_estimator
from treejit.model.state import FORMAT

WAYS_TO_LOAD = "file", "pickle", "saved again"


def load_sample(folder, way, scratch, name):
    if way == "pickle":
        return pickle.loads((folder / f"{name}.pkl").read_bytes())
    model = tj.load(folder / f"{name}.tj")
    if way == "saved again":
        model.save(scratch / "again.tj")
        return tj.load(scratch / "again.tj")
    return model


def saved_problem():
    X, species = tj.datasets.load_penguins()
    X["size"] = pd.cut(X.pop("body_mass_g"), [0, 3_500, 4_500, 9_000])
    X["season"] = pd.to_datetime(X.pop("year").astype(str), utc=True)
    hours = (X["flipper_length_mm"].fillna(170) - 170) // 3
    X.insert(0, "clock", [datetime.time(int(hour), 30) for hour in hours])
    return X, species, X.pop("bill_length_mm").fillna(44.0)


def with_raw_columns(X):
    """The table with an id in two spellings, and with dates and numbers as text."""
    rows = np.arange(len(X))
    nests = [f"Nest {row // 4}" if row % 7 else f"nest {row // 4} " for row in rows]
    days = pd.Timestamp("2007-11-05") + pd.to_timedelta(7 * (rows % 150) + (rows > 150), "D")
    depths = X["bill_depth_mm"].astype(str)
    return X.assign(nest=nests, laid=days.strftime("%d/%m/%Y"), depth=depths)


def saved_models():
    """Every estimator, and the options that add to what is saved."""
    drawn = {"n_estimators": 3, "random_state": 0}
    return {type(model).__name__: model for model in every_estimator()} | {
        "weighted_tree": tj.DecisionTreeClassifier(class_weight={"Chinstrap": 9}),
        "weighted_forest": tj.RandomForestClassifier(
            class_weight="balanced", oob_score=True, **drawn
        ),
        "monotonic_tree": tj.DecisionTreeRegressor(monotonic_cst={"flipper_length_mm": 1}),
        "clock_tree": tj.DecisionTreeRegressor(category_penalty=0),
        "median_tree": tj.DecisionTreeRegressor(criterion="absolute_error"),
        "poisson_tree": tj.DecisionTreeRegressor(criterion="poisson"),
        "costed_tree": tj.DecisionTreeClassifier(
            pos_label="Gentoo", costs={("Gentoo", "Adelie"): 9}
        ),
        "weighted_costed_forest": tj.RandomForestClassifier(
            class_weight={"Chinstrap": 30}, costs={("Gentoo", "Adelie"): 9}, **drawn
        ),
        "floored_tree": tj.DecisionTreeRegressor(criterion="poisson", exposure_column="years"),
        "raw_tree": tj.DecisionTreeRegressor(),
        "edited_tree": tj.DecisionTreeClassifier(),
        "quantile_forest": tj.RandomForestRegressor(keep_targets=True, **drawn),
        "survival_tree": tj.SurvivalTree(),
        "survival_forest": tj.RandomSurvivalForest(oob_score=True, **drawn),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", tj.TreejitWarning)  # three trees leave rows out of the score
    folder = Path(__file__).parent / f"format{FORMAT}"
    folder.mkdir(exist_ok=True)
    listing = folder / "answers.json"
    known = json.loads(listing.read_text()) if listing.exists() else {}
    X, species, length = saved_problem()
    for name, model in saved_models().items():
        if name not in known:
            model.set_params(max_depth=min(model.max_depth or 4, 4))
            y = species if is_classifier(model) else length
            if name == "floored_tree":
                model.fit(X.assign(years=2.0), (length > 45) * length.round())
            elif name.startswith("survival"):
                model.fit(X, pd.concat([length, species != "Adelie"], axis=1))
            elif name == "raw_tree":
                model.fit(with_raw_columns(X)[["nest", "laid", "depth"]], y)
            elif name == "edited_tree":
                model = model.split_node(X, y, on="island", at=["Dream"]).grow(X, y)
                model = model.split_node(X, y, 1, "bill_depth_mm").round_thresholds(X, y, None, 0)
            else:
                model.fit(X, y)
            model.save(folder / f"{name}.tj")
            (folder / f"{name}.pkl").write_bytes(pickle.dumps(model))
            known[name] = answers(model, with_raw_columns(X)[::12].assign(years=2.0)).tolist()
    listing.write_text(json.dumps(known) + "\n")
    if not (results := folder / "results.pickle").exists():
        tree = tj.DecisionTreeClassifier(max_depth=2).fit(X, species)
        report = tj.stability(tree, X[::8], species[::8], n_repeats=3, random_state=0)
        results.write_bytes(pickle.dumps((tree.tree_, tree.plot(), report)))
