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
_PARAMETERS = {
    "statistics": ("y",),
    "cost": ("weight", "sums"),
    "value": ("weight", "sums"),
    "loss": ("weight", "sums", "value"),
}
_OTHER_COLUMNS = "rule", "query", "n", "share", "observed_share", "low", "high"
_REMEDIES = {
    "cost": "To forbid such a node, return np.inf.",
    "value": "To forbid such a node, let cost return np.inf for it.",
    "loss": "If no leaf should predict that value, let cost return np.inf for such a leaf.",
}


@dataclass(frozen=True, eq=False, repr=False)
class CustomCriterion:
    """What `treejit.Criterion` holds."""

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
        for name, parameters in _PARAMETERS.items():
            if (function := getattr(self, name)) is not None or name != "loss":
                _check_signature(name, getattr(function, "py_func", function), parameters)
        if not isinstance(self.predicts, str) or self.predicts in ("", *_OTHER_COLUMNS):
            raise ValueError(
                f"predicts must be a word such as 'hazard', and no other column of rules(); not "
                f"{quote(self.predicts)}."
            )

    def _as_numbers(self, columns: list[Any], table: Table) -> list[Any]:
        """The columns of y as the user gave them, with any labels coded as numbers."""
        return columns

    def _predicts_y(self, n_columns: int) -> bool:
        """Whether its value can be compared with a y of so many columns."""
        return n_columns == 1 and self.predicts in ("value", "mean")

    def __repr__(self) -> str:
        return self.name or f"Criterion(predicts={self.predicts!r})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> Any:
        """Pickle alone cannot hold a lambda."""
        members = {field.name: getattr(self, field.name) for field in fields(self)}
        return _unpickled, (type(self), cloudpickle.dumps(members))


def _unpickled(kind: type, members: bytes) -> Any:
    return kind(**cloudpickle.loads(members))


def _check_signature(name: str, function: Any, parameters: tuple[str, ...]) -> None:
    wanted = f"{name} must be a function of ({', '.join(parameters)})"
    if not (callable if name == "statistics" else inspect.isfunction)(function):
        raise TypeError(f"{wanted}, written with def or lambda; not {quote(function)}.")
    if name != "statistics" and function.__code__.co_kwonlyargcount:
        raise TypeError(f"{wanted}. Numba takes no keyword-only parameters, so leave out the *.")
    if inspect.isfunction(function):
        try:
            keywords = {"sample_weight": None} if name == "statistics" else {}
            inspect.signature(function).bind(*parameters, **accepted(function, keywords))
        except TypeError:
            raise TypeError(f"{wanted}, but it takes {inspect.signature(function)}.") from None


def accepted(function: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Those of some keyword arguments for which a user's function has a parameter."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # as for one of NumPy's own functions
        return {}
    return {name: value for name, value in keywords.items() if name in parameters}


def address_of(functions: CustomCriterion, name: str) -> int:
    """That of "cost", "value" or "loss", compiled."""
    try:
        return address_of_function(getattr(functions, name), len(_PARAMETERS[name]))
    except CompileError as error:
        raise ValueError(
            f"Numba cannot compile the criterion's {name}:\n{error}\nIt is called with "
            f"({', '.join(_PARAMETERS[name])}), of which only sums is an array. It may use "
            "numbers, loops, math and most of NumPy. Do anything else in statistics."
        ) from None


def require_loss(functions: CustomCriterion, purpose: str) -> int:
    """The address of its loss, without which something cannot be done."""
    if functions.loss is None:
        raise ValueError(
            f"{purpose} needs the loss of held-out rows, and this criterion has none. Give it "
            "loss=lambda weight, sums, value: ..."
        )
    return address_of(functions, "loss")


def row_statistics(functions: CustomCriterion, targets: Floats, weights: Floats | None) -> Floats:
    """Each row's statistics, shaped (rows, statistics). A row without weight is left as zeros."""
    weights = np.ones(len(targets)) if weights is None else weights
    rows = np.flatnonzero(weights)
    found = _checked_statistics(functions, targets[rows], weights[rows], rows)
    if len(rows) == len(targets):
        return found
    table = np.zeros((len(targets), found.shape[1]))
    table[rows] = found
    return table


def _checked_statistics(
    functions: CustomCriterion, targets: Floats, weights: Floats, positions: Ints
) -> Floats:
    keywords = accepted(functions.statistics, {"sample_weight": weights})
    try:
        with np.errstate(all="ignore"):
            found = functions.statistics(targets.copy(), **keywords)
    except Exception as error:
        error.add_note(
            f"This arose in the criterion's statistics(y), with y of shape {targets.shape}."
        )
        raise
    try:
        table = np.asarray(found).astype(np.float64, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(
            f"The criterion's statistics(y) must give real numbers, not {quote(found)}."
        ) from None
    if table.ndim not in (1, 2) or len(table) != len(targets) or not table.size:
        raise ValueError(
            f"The criterion's statistics(y) must have a line for each of the {len(targets):,} "
            f"rows, but its shape is {table.shape}. Join statistics with np.column_stack."
        )
    table = table.reshape(len(targets), -1)
    if (is_odd := ~(np.abs(table) < 1e290)).any():  # whose sums are then finite too
        row, column = np.argwhere(is_odd)[0]
        raise ValueError(
            f"The criterion's statistics(y) is not finite, or is too large to sum, in "
            f"{count(int(is_odd.any(axis=1).sum()), 'row')}. The first is at position "
            f"{positions[row]:,}, where y is {targets[row].tolist()} and statistic {column} is "
            f"{table[row, column]}."
        )
    return table


def call_each(
    functions: CustomCriterion,
    name: str,
    weights: Floats,
    sums: Floats,
    values: Floats | None = None,
) -> Floats:
    """A function's results for several sets of rows; NaN where it raises."""
    table = np.zeros((len(sums), sums.shape[1] + 3))
    table[:, 1] = weights
    table[:, 2:-1] = sums
    table[:, -1] = 0.0 if values is None else values
    call_on_lines(address_of(functions, name), table, len(table), sums.shape[1])
    return table[:, 0]


def values_of(functions: CustomCriterion, weights: Floats, sums: Floats) -> Floats:
    """The value of each set of rows; NaN where there is none."""
    values = call_each(functions, "value", weights, sums)
    return np.where((weights > 0.0) & np.isfinite(values), values, np.nan)


def row_losses(
    functions: CustomCriterion, statistics: Floats, values: Floats, purpose: str
) -> Floats:
    """Each row's loss from its prediction, for one unit of weight."""
    require_loss(functions, purpose)
    losses = call_each(functions, "loss", np.ones(len(values)), statistics, values)
    for row in np.flatnonzero(~np.isfinite(losses))[:1]:
        explain_failure(functions, "loss", 1.0, statistics[row], values[row])
    return losses


def explain_failure(functions: CustomCriterion, name: str, *arguments: Any) -> NoReturn:
    """Raise for a call that gave no usable number. Run as Python, it shows what it raised."""
    pairs = zip(_PARAMETERS[name], arguments, strict=True)
    call = ", ".join(f"{key}={np.array2string(np.asarray(x), separator=', ')}" for key, x in pairs)
    subject = f"The criterion's {name}({call})"
    function = getattr(functions, name)
    try:
        with np.errstate(all="ignore"):
            result = as_python(function)(*(np.array(x)[()] for x in arguments))
    except IndexError as error:
        raise ValueError(
            f"{subject} reads past the end of an array ({error}). sums has an entry for each "
            f"column of statistics(y), which is {len(arguments[1]):,}, and they count from 0."
        ) from error
    except Exception as error:
        raise ValueError(f"{subject} raised {error!r}.") from error
    raise ValueError(f"{subject} gave {quote(result)}. {_REMEDIES[name]}")
