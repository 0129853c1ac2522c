"""The functions that make a user's criterion: checking them, calling them, and their mistakes."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, NoReturn, Self

import cloudpickle
import numpy as np

from treejit._jit import Floats, Ints
from treejit._jit.callbacks import CompileError, address_of_function, as_python, call_on_lines
from treejit.data import Table
from treejit.data.messages import count, quote

WITHOUT_FUNCTIONS = (
    "This needs the criterion's functions, which a saved model does not hold. Give them again, "
    "with set_params(criterion=...)."
)
#: The parameters of each function of a criterion.
_PARAMETERS = {
    "statistics": ("y",),
    "cost": ("weight", "sums"),
    "value": ("weight", "sums"),
    "loss": ("weight", "sums", "value"),
}
#: The columns of `rules()` beside the one that `predicts` names.
_OTHER_COLUMNS = "rule", "query", "n", "share", "observed_share", "low", "high"
#: What to advise when a function gives no usable number.
_REMEDIES = {
    "cost": "To forbid such a node, return np.inf.",
    "value": "To forbid such a node, let cost return np.inf for it.",
    "loss": "If no leaf should predict that value, let cost return np.inf for such a leaf.",
}


@dataclass(frozen=True, eq=False, repr=False)
class CustomCriterion:
    """A user's criterion, as functions of sums over rows. `treejit.Criterion` documents each."""

    statistics: Callable[..., Any]
    cost: Callable[..., Any]
    value: Callable[..., Any]
    loss: Callable[..., Any] | None = None
    _: KW_ONLY
    predicts: str = "value"
    name: str = ""

    #: Whether a value of zero is raised to a small positive one.
    _has_floor: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in _PARAMETERS:
            function = getattr(self, name)
            if name == "loss" and function is None:
                continue
            python_function = getattr(function, "py_func", function)  # if Numba has wrapped it
            _check_signature(name, python_function)
        if not isinstance(self.predicts, str) or self.predicts in ("", *_OTHER_COLUMNS):
            raise ValueError(
                f"predicts must be a word such as 'hazard', and no other column of rules(); not "
                f"{quote(self.predicts)}."
            )

    def _as_numbers(self, columns: list[Any], table: Table) -> list[Any]:
        """Return the columns of y as the user gave them, with any labels coded as numbers."""
        return columns

    def _predicts_y(self, n_columns: int) -> bool:
        """Return whether a leaf's value can be compared with a y of so many columns."""
        return n_columns == 1 and self.predicts in ("value", "mean")

    def __repr__(self) -> str:
        return self.name or f"Criterion(predicts={self.predicts!r})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> Any:
        """Pickle the functions with cloudpickle, because pickle alone cannot hold a lambda."""
        members = {field.name: getattr(self, field.name) for field in fields(self)}
        return _unpickled, (type(self), cloudpickle.dumps(members))


def _unpickled(kind: type, members: bytes) -> Any:
    """Return the criterion that `__reduce__` stored. Pickles hold this function's name."""
    return kind(**cloudpickle.loads(members))


def _check_signature(name: str, function: Any) -> None:
    """Raise TypeError unless a function can be called as the criterion's function of that name."""
    parameters = _PARAMETERS[name]
    requirement = f"{name} must be a function of ({', '.join(parameters)})"
    is_compiled = name != "statistics"  # `statistics` runs as Python, so any callable will do
    is_usable = inspect.isfunction(function) if is_compiled else callable(function)
    if not is_usable:
        raise TypeError(f"{requirement}, written with def or lambda; not {quote(function)}.")
    if is_compiled and function.__code__.co_kwonlyargcount:
        raise TypeError(
            f"{requirement}. Numba takes no keyword-only parameters, so leave out the *."
        )
    if not inspect.isfunction(function):
        return
    signature = inspect.signature(function)
    keywords = {} if is_compiled else accepted(function, {"sample_weight": None})
    try:
        signature.bind(*parameters, **keywords)
    except TypeError:
        raise TypeError(f"{requirement}, but it takes {signature}.") from None


def accepted(function: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments for which a user's function has a parameter."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # as for one of NumPy's own functions
        return {}
    return {name: value for name, value in keywords.items() if name in parameters}


def address_of(criterion: CustomCriterion, name: str) -> int:
    """Compile a criterion's "cost", "value" or "loss", and return the code's address."""
    try:
        return address_of_function(getattr(criterion, name), len(_PARAMETERS[name]))
    except CompileError as error:
        raise ValueError(
            f"Numba cannot compile the criterion's {name}:\n{error}\nIt is called with "
            f"({', '.join(_PARAMETERS[name])}), of which only sums is an array. It may use "
            "numbers, loops, math and most of NumPy. Do anything else in statistics."
        ) from None


def require_loss(criterion: CustomCriterion, purpose: str) -> int:
    """Return the address of a criterion's loss, or raise an error that says `purpose` needs one."""
    if criterion.loss is None:
        raise ValueError(
            f"{purpose} needs the loss of held-out rows, and this criterion has none. Give it "
            "loss=lambda weight, sums, value: ..."
        )
    return address_of(criterion, "loss")


def row_statistics(criterion: CustomCriterion, targets: Floats, weights: Floats | None) -> Floats:
    """Return each row's statistics, shaped (rows, statistics); zeros for a row without weight."""
    if weights is None:
        weights = np.ones(len(targets))
    weighted_rows = np.flatnonzero(weights)
    weighted_targets = targets[weighted_rows]
    result = _call_statistics(criterion, weighted_targets, weights[weighted_rows])
    statistics = _as_statistics(result, len(weighted_rows))
    _check_summable(statistics, weighted_targets, weighted_rows)
    if len(weighted_rows) == len(targets):
        return statistics
    of_all_rows = np.zeros((len(targets), statistics.shape[1]))
    of_all_rows[weighted_rows] = statistics
    return of_all_rows


def _call_statistics(criterion: CustomCriterion, targets: Floats, weights: Floats) -> Any:
    """Return whatever the user's `statistics` gives. Any error of its own gets a note."""
    keywords = accepted(criterion.statistics, {"sample_weight": weights})
    try:
        with np.errstate(all="ignore"):
            return criterion.statistics(targets.copy(), **keywords)
    except Exception as error:
        error.add_note(
            f"This arose in the criterion's statistics(y), with y of shape {targets.shape}."
        )
        raise


def _as_statistics(result: Any, n_rows: int) -> Floats:
    """Return what `statistics` gave as floats shaped (rows, statistics), or raise ValueError."""
    try:
        statistics = np.asarray(result).astype(np.float64, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(
            f"The criterion's statistics(y) must give real numbers, not {quote(result)}."
        ) from None
    if statistics.ndim not in (1, 2) or len(statistics) != n_rows or not statistics.size:
        raise ValueError(
            f"The criterion's statistics(y) must have a line for each of the {n_rows:,} "
            f"rows, but its shape is {statistics.shape}. Join statistics with np.column_stack."
        )
    return statistics.reshape(n_rows, -1)


def _check_summable(statistics: Floats, targets: Floats, positions: Ints) -> None:
    """Raise ValueError unless all sums of statistics are finite. `positions` place rows in y."""
    is_unusable = ~(np.abs(statistics) < 1e290)  # true of NaN too
    if not is_unusable.any():
        return
    n_rows = int(is_unusable.any(axis=1).sum())
    row, column = np.argwhere(is_unusable)[0]
    raise ValueError(
        f"The criterion's statistics(y) is not finite, or is too large to sum, in "
        f"{count(n_rows, 'row')}. The first is at position {positions[row]:,}, where y is "
        f"{targets[row].tolist()} and statistic {column} is {statistics[row, column]}."
    )


def call_each(
    criterion: CustomCriterion,
    name: str,
    weights: Floats,
    sums: Floats,
    values: Floats | None = None,
) -> Floats:
    """Return a criterion's cost, value or loss for several sets of rows; NaN where it raises."""
    n_sets, n_sums = sums.shape
    # A line for each call: room for the result, then the weight, the sums and the value.
    lines = np.zeros((n_sets, n_sums + 3))
    lines[:, 1] = weights
    lines[:, 2:-1] = sums
    if values is not None:
        lines[:, -1] = values
    call_on_lines(address_of(criterion, name), lines, n_sets, n_sums)
    return lines[:, 0]


def values_of(criterion: CustomCriterion, weights: Floats, sums: Floats) -> Floats:
    """Return the value of each set of rows; NaN where there is none."""
    values = call_each(criterion, "value", weights, sums)
    return np.where((weights > 0.0) & np.isfinite(values), values, np.nan)


def row_losses(
    criterion: CustomCriterion, statistics: Floats, values: Floats, purpose: str
) -> Floats:
    """Return each row's loss from its prediction, for one unit of weight."""
    require_loss(criterion, purpose)
    losses = call_each(criterion, "loss", np.ones(len(values)), statistics, values)
    failed_rows = np.flatnonzero(~np.isfinite(losses))
    if len(failed_rows):
        row = failed_rows[0]
        explain_failure(criterion, "loss", 1.0, statistics[row], values[row])
    return losses


def explain_failure(criterion: CustomCriterion, name: str, *arguments: Any) -> NoReturn:
    """Raise a ValueError that says why a compiled call gave no usable number.

    The call is made again as Python, to see what the function raises or returns.
    """
    shown = []
    for parameter, argument in zip(_PARAMETERS[name], arguments, strict=True):
        text = np.array2string(np.asarray(argument), separator=", ")
        shown.append(f"{parameter}={text}")
    subject = f"The criterion's {name}({', '.join(shown)})"
    function = getattr(criterion, name)
    copies = [np.array(argument)[()] for argument in arguments]  # NumPy's scalars and arrays
    try:
        with np.errstate(all="ignore"):
            result = as_python(function)(*copies)
    except IndexError as error:
        raise ValueError(
            f"{subject} reads past the end of an array ({error}). sums has an entry for each "
            f"column of statistics(y), which is {len(arguments[1]):,}, and they count from 0."
        ) from error
    except Exception as error:
        raise ValueError(f"{subject} raised {error!r}.") from error
    raise ValueError(f"{subject} gave {quote(result)}. {_REMEDIES[name]}")
