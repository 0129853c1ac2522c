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
from treejit.model.records import CUSTOM, LOG_RANK
from treejit.model.state import FORMAT, check_format, restore, state_of

#: The classes that a file may name. Each estimator enters itself.
ESTIMATORS: dict[str, type] = {}

#: The method that makes the kind of file which each suffix suggests.
_METHOD_BY_SUFFIX = {
    **dict.fromkeys([".svg", ".png", ".html", ".htm", ".pdf", ".jpg", ".jpeg"], "plot"),
    **dict.fromkeys([".dot", ".gv"], "to_dot"),
    ".txt": "to_text",
    ".py": "to_python",
    ".sql": "to_sql",
    ".onnx": "to_onnx",
}

#: scikit-learn's cross-validation splitters that a file may name as `cv`.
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
    """Return the class name and the arguments of one of scikit-learn's splitters."""
    splitter_class = type(splitter)
    name = splitter_class.__name__
    if SPLITTERS.get(name) is not splitter_class:
        raise TypeError(f"Cannot save a {name}.")
    # A repeated splitter keeps some of its arguments in `cvargs`.
    attributes = vars(splitter) | getattr(splitter, "cvargs", {})
    arguments = {key: attributes[key] for key in inspect.signature(splitter_class).parameters}
    return [name, arguments]


def _splitter_from_parts(name: str, arguments: Mapping[str, Any]) -> Any:
    return SPLITTERS[name](**arguments)


def _random_state_parts(source: np.random.RandomState) -> list[Any]:
    return list(source.get_state())


def _random_state_from_parts(*parts: Any) -> np.random.RandomState:
    keys = parts[1]
    position = parts[2]
    if not 0 <= position <= len(keys):  # NumPy would read outside the keys
        raise ValueError("its random state is impossible")
    source = np.random.RandomState()
    source.set_state(parts)
    return source


#: How to store the objects that only parameters hold.
_PARAMETER_CODECS: dict[str, Codec] = {
    "splitter": (tuple(SPLITTERS.values()), splitter_parts, _splitter_from_parts),
    "random_state": (np.random.RandomState, _random_state_parts, _random_state_from_parts),
}


def pack(parameters: Mapping[str, Any], model: Model | None) -> dict[str, Any]:
    """Return the versioned state of an estimator, whose model is None until it is fitted."""
    model_state = None if model is None else state_of(model)
    return {"format": FORMAT, "parameters": parameters, "model": model_state}


def unpack(estimator_class: type, state: Mapping[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes from its state. A parameter it lacks gets the default."""
    check_format(state.get("format"))
    defaults = {}
    for name, parameter in inspect.signature(estimator_class).parameters.items():
        if parameter.default is not parameter.empty:
            defaults[name] = parameter.default
    if state["model"] is None:
        return {**defaults, **state["parameters"]}
    parameters, model = restored(state)
    return {**defaults, **parameters, "_fitted": model}


def restored(state: Mapping[str, Any]) -> tuple[Mapping[str, Any], Model]:
    """Return the parameters and the model of a fitted estimator's state, in the present format."""
    format_number = state["format"]
    parameters = state["parameters"]
    model = migrated(restore(state["model"]), format_number, parameters)
    for origin in (model.origin, *model.forest.member_origins):
        if origin.criterion not in ("", CUSTOM, LOG_RANK, *CRITERIA):
            raise ValueError("its criterion is unknown")
    return migrated_parameters(parameters, format_number, model), model


def class_name(estimator: Any) -> str:
    """Return the name of an estimator's class; for a user's subclass, of treejit's base class."""
    bases = type(estimator).__mro__
    return next(base.__name__ for base in bases if ESTIMATORS.get(base.__name__) is base)


def save(estimator: Any, model: Model, path: str | os.PathLike[str]) -> None:
    """Write an estimator to a file, and warn of any parameter that the file cannot hold."""
    name = class_name(estimator)
    warnings = _suffix_warnings(Path(path), estimator)
    parameters = {}
    for key in inspect.signature(ESTIMATORS[name]).parameters:
        value = getattr(estimator, key)
        if isinstance(value, CustomCriterion):
            parameters[key] = CUSTOM
        elif _can_be_saved(value):
            parameters[key] = value
        else:
            warnings.append(
                f"{key}={quote(value)} cannot be saved without pickle, so the loaded model has the "
                "default. It predicts the same; set the parameter again before a refit."
            )
    warn(warnings)
    write_archive(path, {"estimator": name, **pack(parameters, model)}, _PARAMETER_CODECS)


def _can_be_saved(value: Any) -> bool:
    """Return whether a file can hold a parameter's value."""
    # A file has its own way to hold arrays. Here only their entries need to be tried.
    array_codec: Codec = (np.ndarray, np.ndarray.tolist, list)
    try:
        encode(value, {"array": array_codec} | CODECS | _PARAMETER_CODECS)
    except TypeError:
        return False
    return True


def _suffix_warnings(path: Path, estimator: Any) -> list[str]:
    """Return a warning if a model's file is named like a picture or an export."""
    method = _METHOD_BY_SUFFIX.get(path.suffix.lower())
    if method is None:
        return []
    owner = "model" if hasattr(estimator, method) else "tree"
    call = f"{owner}.{method}()"
    if method == "plot":
        call += ".save(path)"
    return [
        f"{quote(path.name)} holds the model, which only treejit.load can open. For what its name "
        f"suggests, use {call}; for the model, end the name with .tj."
    ]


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
            is_explained = type(error) is ValueError  # as our own checks raise
            reason = str(error) if is_explained else f"it is damaged or no model ({error!r})"
            raise ValueError(f"Cannot load {os.fspath(path)!r}: {reason}.") from error
    return estimator
