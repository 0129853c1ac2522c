"""Saving and restoring estimators: their parameters, around the model's state."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import model_selection

from treejit.data.messages import quote, warn
from treejit.engine import CRITERIA
from treejit.model import Model
from treejit.model.archive import read_archive, write_archive
from treejit.model.custom_criterion import CustomCriterion
from treejit.model.literals import CODECS, Codec, encode
from treejit.model.migrations import migrated, migrated_parameters
from treejit.model.records import CUSTOM
from treejit.model.state import FORMAT, check_format, restore, state_of

#: The classes that a file may name. Each estimator enters itself.
ESTIMATORS: dict[str, type] = {}

_METHOD_BY_SUFFIX = {
    **dict.fromkeys([".svg", ".png", ".html", ".htm", ".pdf", ".jpg", ".jpeg"], "plot"),
    **dict.fromkeys([".dot", ".gv"], "to_dot"),
    ".txt": "to_text",
    ".py": "to_python",
    ".sql": "to_sql",
    ".onnx": "to_onnx",
}

SPLITTERS = {
    name: getattr(model_selection, name)
    for name in (
        "GroupKFold", "GroupShuffleSplit", "KFold", "LeaveOneGroupOut", "LeaveOneOut",
        "LeavePGroupsOut", "LeavePOut", "PredefinedSplit", "RepeatedKFold",
        "RepeatedStratifiedKFold", "ShuffleSplit", "StratifiedGroupKFold", "StratifiedKFold",
        "StratifiedShuffleSplit", "TimeSeriesSplit",
    )
}  # fmt: skip


def splitter_parts(splitter: Any) -> list[Any]:
    """The name and the arguments of one of scikit-learn's splitters."""
    name = type(splitter).__name__
    known = vars(splitter) | getattr(splitter, "cvargs", {})
    if SPLITTERS.get(name) is not type(splitter):
        raise TypeError(f"Cannot save a {name}.")
    return [name, {key: known[key] for key in inspect.signature(type(splitter)).parameters}]


def _random_state(*state: Any) -> np.random.RandomState:
    source = np.random.RandomState()
    if not 0 <= state[2] <= len(state[1]):
        raise ValueError("its random state is impossible")
    source.set_state(state)
    return source


_PARAMETER_CODECS: dict[str, Codec] = {
    "splitter": (
        tuple(SPLITTERS.values()),
        splitter_parts,
        lambda name, arguments: SPLITTERS[name](**arguments),
    ),
    "random_state": (np.random.RandomState, lambda x: list(x.get_state()), _random_state),
}


def pack(parameters: Mapping[str, Any], model: Model | None) -> dict[str, Any]:
    """An estimator's versioned state."""
    return {"format": FORMAT, "parameters": parameters, "model": model and state_of(model)}


def unpack(estimator_class: type, state: Mapping[str, Any]) -> dict[str, Any]:
    """An estimator's attributes. Parameters added since the state was made get their defaults."""
    check_format(state.get("format"))
    signature = inspect.signature(estimator_class).parameters.values()
    attributes = {p.name: p.default for p in signature if p.default is not p.empty}
    if state["model"] is None:
        return attributes | dict(state["parameters"])
    parameters, model = restored(state)
    return attributes | dict(parameters) | {"_fitted": model}


def restored(state: Mapping[str, Any]) -> tuple[Mapping[str, Any], Model]:
    """The parameters and the model of a fitted estimator's state, in the present format."""
    number = state["format"]
    parameters = state["parameters"]
    model = migrated(restore(state["model"]), number, parameters)
    for origin in model.origin, *model.forest.member_origins:
        if origin.criterion not in ("", CUSTOM, *CRITERIA):
            raise ValueError("its criterion is unknown")
    return migrated_parameters(parameters, number, model), model


def _on_suffix(path: Path, estimator: Any) -> list[str]:
    """A remark if the name is that of a picture or an export, which no other program could open."""
    if (method := _METHOD_BY_SUFFIX.get(path.suffix.lower())) is None:
        return []
    owner = "model" if hasattr(estimator, method) else "tree"
    call = f"{owner}.{method}()" + ".save(path)" * (method == "plot")
    return [
        f"{quote(path.name)} holds the model, which only treejit.load can open. For what its name "
        f"suggests, use {call}; for the model, end the name with .tj."
    ]


def class_name(estimator: Any) -> str:
    """That of treejit's own class, from which a user's may derive."""
    return next(c.__name__ for c in type(estimator).__mro__ if ESTIMATORS.get(c.__name__) is c)


def save(estimator: Any, model: Model, path: str | os.PathLike[str]) -> None:
    """Write an estimator to a file."""
    name = class_name(estimator)
    parameters = {}
    remarks = _on_suffix(Path(path), estimator)
    codecs: dict[str, Codec] = {"array": (np.ndarray, np.ndarray.tolist, list)}
    codecs |= CODECS | _PARAMETER_CODECS
    for key in inspect.signature(ESTIMATORS[name]).parameters:
        value = CUSTOM if isinstance(value := getattr(estimator, key), CustomCriterion) else value
        try:
            encode(value, codecs)
            parameters[key] = value
        except TypeError:
            remarks.append(
                f"{key}={quote(value)} cannot be saved without pickle, so the loaded model has the "
                "default. It predicts the same; set the parameter again before a refit."
            )
    warn(remarks)
    write_archive(path, {"estimator": name, **pack(parameters, model)}, _PARAMETER_CODECS)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, with this version of treejit or an earlier one.

    Nothing in the file is run, and a damaged or altered file raises ValueError.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    estimator
        A fitted model of the class that was saved.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tj.DecisionTreeClassifier(max_depth=2).fit(X, y).save("penguins.tj")
    >>> tj.load("penguins.tj")
    DecisionTreeClassifier(max_depth=2)
    """
    with Path(path).open("rb") as file:
        try:
            state = read_archive(file, _PARAMETER_CODECS)
            parameters, model = restored(state)
            estimator = ESTIMATORS[state["estimator"]](**parameters)
            estimator._restore(model)
        except Exception as error:  # damaged bytes can make a parser raise anything
            is_ours = type(error) is ValueError
            reason = str(error) if is_ours else f"it is damaged or no model ({error!r})"
            raise ValueError(f"Cannot load {os.fspath(path)!r}: {reason}.") from error
    return estimator
