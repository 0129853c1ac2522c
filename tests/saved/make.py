"""Add saved models of this format: `python -m tests.saved.make`. Existing ones are never redone."""

import json
import pickle
from pathlib import Path

import pandas as pd
from sklearn.base import is_classifier

import treejit as tj
from tests.problems import answers, every_estimator
from treejit.model.state import FORMAT


def saved_problem():
    X, species = tj.datasets.load_penguins()
    X["size"] = pd.cut(X.pop("body_mass_g"), [0, 3_500, 4_500, 9_000])
    X["season"] = pd.to_datetime(X.pop("year").astype(str), utc=True)
    return X, species, X.pop("bill_length_mm").fillna(44.0)


if __name__ == "__main__":
    folder = Path(__file__).parent / f"format{FORMAT}"
    folder.mkdir(exist_ok=True)
    listing = folder / "answers.json"
    known = json.loads(listing.read_text()) if listing.exists() else {}
    X, species, length = saved_problem()
    for model in every_estimator():
        if (name := type(model).__name__) not in known:
            model.set_params(max_depth=min(model.max_depth or 4, 4))
            model.fit(X, species if is_classifier(model) else length).save(folder / f"{name}.tj")
            (folder / f"{name}.pkl").write_bytes(pickle.dumps(model))
            known[name] = answers(model, X[::12]).tolist()
    listing.write_text(json.dumps(known) + "\n")
