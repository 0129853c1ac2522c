"""What each parameter may be. One name means one thing, in every estimator."""

import inspect
import math
import numbers
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit.data.messages import plain, quote, suggestion
from treejit.data.readings.calendar import PARTS
from treejit.engine import CRITERIA
from treejit.model.custom_criterion import CustomCriterion
from treejit.model.records import CUSTOM


class Allowed(NamedTuple):
    """One kind of value that a parameter may take."""

    words: str  # for an error message, such as "an integer of at least 1"
    test: Callable[[Any], bool]
    options: tuple[str, ...] = ()  # any allowed strings, from which to suggest one for a typo


def whole(low: int, high: float = math.inf) -> Allowed:
    """Allow the integers from `low` to `high`."""
    limits = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
    return Allowed(f"an integer {limits}", lambda x: type(x) is int and low <= x <= high)


def real(high: float = math.inf) -> Allowed:
    """Allow the finite numbers from 0 to `high`."""
    words = f"a number from 0 to {high}" if high < math.inf else "a finite number of at least 0"
    return Allowed(words, lambda x: type(x) in (int, float) and 0 <= x <= high and x < math.inf)


def one_of(*options: str) -> Allowed:
    """Allow each of some strings."""
    words = ", ".join(map(repr, options))
    return Allowed(words, lambda x: isinstance(x, str) and x in options, options)


def _are_weights(value: Any) -> bool:
    """Return whether a value is a dict of finite, non-negative numbers."""
    if not isinstance(value, Mapping):
        return False
    return all(
        isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf
        for weight in value.values()
    )


def _are_costs(value: Any) -> bool:
    """Return whether a value is a dict from pairs to numbers that are small enough to sum."""
    if not isinstance(value, Mapping):
        return False
    for pair, cost in value.items():
        is_pair = isinstance(pair, tuple) and len(pair) == 2
        if not (is_pair and isinstance(cost, numbers.Real) and abs(float(cost)) < 1e300):
            return False
    return True


def _are_parts(value: Any) -> bool:
    """Return whether a value is a list of the names of calendar parts."""
    is_list = isinstance(value, list | tuple | set)
    return is_list and all(isinstance(name, str) and name in PARTS for name in value)


NONE = Allowed("None", lambda x: x is None)
FLAG = Allowed("True, False", lambda x: isinstance(x, bool))
FRACTION = Allowed("a float above 0 and at most 1", lambda x: type(x) is float and 0 < x <= 1)
WEIGHTS = Allowed("a dict of classes and non-negative weights", _are_weights)
WEIGHTS_BY_OUTPUT = Allowed(
    "a list of such dicts", lambda x: isinstance(x, list) and all(map(_are_weights, x))
)
# A loaded model has the word CUSTOM in place of its criterion, which a file cannot hold.
_CUSTOM_CRITERION = Allowed(
    "a treejit.Criterion",
    lambda x: isinstance(x, CustomCriterion) or (isinstance(x, str) and x == CUSTOM),
)
POSITIVE = Allowed("a number above 0", lambda x: type(x) in (int, float) and 0 < x < math.inf)

#: The kinds of value that each parameter may take, unless an estimator has a rule of its own.
ALLOWED: dict[str, list[Allowed]] = {
    "splitter": [one_of("best", "random")],
    "max_depth": [whole(1), NONE],
    "max_leaf_nodes": [whole(2), NONE],
    "min_samples_split": [whole(2), FRACTION],
    "min_samples_leaf": [
        whole(1),
        Allowed("a float between 0 and 1", lambda x: type(x) is float and 0 < x < 1),
    ],
    "min_weight_fraction_leaf": [real(0.5)],
    "min_impurity_decrease": [real()],
    "max_features": [whole(1), FRACTION, one_of("sqrt", "log2"), NONE],
    "class_weight": [WEIGHTS, WEIGHTS_BY_OUTPUT, one_of("balanced"), NONE],
    "pos_label": [Allowed("a class", lambda x: isinstance(x, Hashable)), NONE],
    "exposure_column": [Allowed("a column's name or position", pd.api.types.is_hashable), NONE],
    "costs": [
        Allowed("a dict of {(true class, predicted class): a finite cost}", _are_costs),
        NONE,
    ],
    "monotonic_cst": [Allowed("a list or dict of -1, 0 and 1", pd.api.types.is_list_like), NONE],
    "n_estimators": [whole(1)],
    "bootstrap": [FLAG],
    "max_samples": [whole(1), POSITIVE, NONE],
    "oob_score": [FLAG, Allowed("a function of true and predicted values", callable)],
    "warm_start": [FLAG],
    "keep_targets": [FLAG],
    "ccp_alpha": [real(), one_of("cv", "1se")],
    "cv": [
        whole(2),
        Allowed("a splitter", lambda x: hasattr(x, "get_n_splits")),
        Allowed("a list of (train, test) positions", lambda x: isinstance(x, list | tuple)),
    ],
    "max_iter": [whole(1), NONE],
    "learning_rate": [POSITIVE],
    "batch_size": [whole(1)],
    "weight_decay": [real()],
    "balance_penalty": [real()],
    "inverse_temperature": [POSITIVE],
    "routing": [one_of("average", "best_path")],
    "teacher_weight": [real(1)],
    "early_stopping": [FLAG],
    "validation_fraction": [FRACTION],
    "n_iter_no_change": [whole(1)],
    "time_limit": [POSITIVE, NONE],
    "category_penalty": [one_of("auto"), real()],
    "calendar": [FLAG, Allowed(f"a list of some of {', '.join(map(repr, PARTS))}", _are_parts)],
    "max_bins": [whole(2, 256)],
    "n_jobs": [Allowed("a non-zero integer", lambda x: type(x) is int and x != 0), NONE],
    "verbose": [whole(0), FLAG, NONE],
    "random_state": [
        whole(0, 2**32 - 1),
        Allowed(
            "a RandomState or Generator",
            lambda x: isinstance(x, np.random.RandomState | np.random.Generator),
        ),
        NONE,
    ],
}


def checked(name: str, value: Any, allowed: list[Allowed]) -> Any:
    """Return a parameter as a Python value, or raise a ValueError that says what it may be."""
    value = plain(value)
    for kind in allowed:
        if kind.test(value):
            return value
    options = [option for kind in allowed for option in kind.options]
    raise ValueError(
        f"{name} must be {_in_words(allowed)}, not {quote(value)}{suggestion(value, options)}."
    )


def _in_words(allowed: list[Allowed]) -> str:
    """Return some kinds of value as a phrase, such as 'an integer of at least 1 or None'."""
    *others, last = [kind.words for kind in allowed]
    if others:
        return f"{', '.join(others)} or {last}"
    if "," in last:
        return f"one of {last}"
    return last


def checked_all(
    given: Mapping[str, Any], for_classes: bool, overrides: Mapping[str, list[Allowed]]
) -> dict[str, Any]:
    """Check each of an estimator's parameters that has a rule, and return them as Python values.

    `overrides` holds the estimator's own rules, which replace or add to `ALLOWED`.
    """
    criterion = given.get("criterion")
    if for_classes and isinstance(criterion, CustomCriterion):
        raise ValueError("A criterion of your own is for regressors. Classes can be coded in y.")
    if inspect.isfunction(criterion):
        raise ValueError(
            f"criterion is the function {criterion.__name__}. Call it if it is one of "
            "treejit.criteria, or else build a treejit.Criterion."
        )
    rules = {**ALLOWED, "criterion": _allowed_criteria(for_classes), **overrides}
    return {name: checked(name, given[name], rules[name]) for name in given if name in rules}


def _allowed_criteria(for_classes: bool) -> list[Allowed]:
    names = [name for name, kind in CRITERIA.items() if kind.for_classes == for_classes]
    if for_classes:
        return [one_of(*names)]
    return [one_of(*names), _CUSTOM_CRITERION]


def calendar_parts(calendar: Any) -> tuple[str, ...]:
    """Return the names of the parts that the `calendar` parameter asks for."""
    calendar = checked("calendar", calendar, ALLOWED["calendar"])
    if isinstance(calendar, bool):
        return tuple(PARTS) if calendar else ()
    return tuple(calendar)


def has_held_out(X: Any, y: Any, sample_weight: Any) -> bool:
    """Return whether a method whose held-out rows are optional was given some."""
    if X is None and y is None and sample_weight is not None:
        raise ValueError("sample_weight weighs held-out rows, so it needs X and y.")
    return X is not None or y is not None


def draw_seed(random_state: Any) -> int:
    """Return the one seed from which all of a fit's randomness follows."""
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    source = np.random if random_state is None else random_state
    return int(source.random() * 2**53)
