"""Targets and weights: checked against the table, and turned into floats."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from treejit._jit import Floats, Ints
from treejit.data import cells, diagnostics
from treejit.data.columnar import to_pandas
from treejit.data.dataset import Dataset
from treejit.data.messages import count, examples, plain, quote, suggestion, warn
from treejit.data.table import Table

MAX_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class Target:
    """What a model predicts: a number, or one of `classes`."""

    name: Hashable
    classes: NDArray[Any] | None = None
    positive: int | None = None  # the code of `pos_label`
    costs: tuple[tuple[int, int, float], ...] = ()  # the true and predicted codes, and the cost
    is_rate: bool = False  # whether it is per unit of exposure
    #: If it is not y itself, but what a user's criterion makes of y: the names of y's columns.
    columns: tuple[Hashable, ...] = ()

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    @cached_property
    def labels(self) -> list[Any]:
        """The classes as Python values."""
        return [] if self.classes is None else pd.Series(self.classes).tolist()

    @property
    def event(self) -> int | None:
        """The class that rates are about: `pos_label`, or else the second of two."""
        return 1 if self.positive is None and self.n_classes == 2 else self.positive

    @property
    def decides(self) -> bool:
        """Whether the user has said which class matters, or what mistakes cost."""
        return self.positive is not None or bool(self.costs)

    @cached_property
    def cost_matrix(self) -> Floats:
        """By true and predicted class."""
        costs = 1.0 - np.eye(self.n_classes)
        for true, predicted, cost in self.costs:
            costs[true, predicted] = cost
        return costs

    @cached_property
    def regrets(self) -> Floats:
        """The same, less the least for each true class."""
        return self.cost_matrix - self.cost_matrix.min(axis=1, keepdims=True)

    def read(self, y: Any, table: Table) -> Floats:
        """More targets, coded like those at fit. A class not seen at fit is -1."""
        if self.classes is None:
            return _numbers(_complete_column(y, table), "y", table)
        codes, labels = _complete_column(y, table).array.factorize()
        known = {label: code for code, label in enumerate(self.labels)}
        recoded = np.array([known.get(plain(label), -1) for label in labels], np.float64)
        if len(recoded) and recoded.max() < 0:
            raise ValueError(
                f"y holds {examples(labels)}, and none of the classes seen at fit: "
                f"{examples(self.labels)}."
            )
        return recoded[codes]


def split_outputs(y: Any) -> list[Any]:
    """The columns of a table of targets; or else `y` itself."""
    y = frame if isinstance(frame := to_pandas(y, "y"), pd.DataFrame) else y
    is_nested = isinstance(y, list | tuple) and len(y) and np.ndim(y[0])
    if is_nested or (hasattr(frame, "__array__") and not hasattr(frame, "shape")):
        y = np.asarray(y)
    if not isinstance(y, pd.DataFrame | np.ndarray) or y.ndim != 2 or not y.shape[1]:
        return [y]
    return [column for _, column in y.items()] if isinstance(y, pd.DataFrame) else list(y.T)


def stack_outputs(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """One column as it is, or several side by side."""
    if len({column.dtype.kind in "biuf" for column in columns}) > 1:
        columns = [column.astype(object) for column in columns]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def named_apart(targets: Sequence[Target]) -> tuple[Target, ...]:
    """The targets, numbered if their names do not tell them apart."""
    if len({str(target.name) for target in targets}) == len(targets):
        return tuple(targets)
    return tuple(replace(target, name=f"{target.name}{i}") for i, target in enumerate(targets))


def joined(targets: Sequence[Target], predicts: str) -> Target:
    """The one number that a user's criterion makes of y's columns."""
    names = tuple(target.name for target in targets)
    return Target(f"{predicts} ({', '.join(map(str, names))})", columns=names)


def read_outputs(targets: Sequence[Target], y: Any, table: Table) -> Floats:
    """More rows of all the targets, matched by name if `y` has the names seen at fit."""
    targets = [Target(name) for name in targets[0].columns] or targets
    names = [target.name for target in targets]
    if isinstance(frame := to_pandas(y, "y"), pd.DataFrame) and all(x in frame for x in names):
        y = frame[names]
    if len(columns := split_outputs(y)) != len(targets):
        raise ValueError(f"y has {count(len(columns), 'column')}, but had {len(targets)} at fit.")
    return stack_outputs([t.read(c, table) for t, c in zip(targets, columns, strict=True)])


def learn_target(y: Any, table: Table, regressor: str, remarks: list[str]) -> tuple[Target, Floats]:
    """Describe and read numbers; or, given a `regressor` to suggest for those, classes as codes."""
    column = _complete_column(y, table)
    if not regressor:
        return Target(_name_of(column)), _numbers(column, "y", table)
    kind = cells.kind_of(column, "y")
    if kind == "number":
        values = _numbers(column, "y", table)
        if (is_fraction := values != np.floor(values)).any():
            raise ValueError(
                f"Unknown label type: continuous. y has {_where(is_fraction, 'fraction', table)}, "
                f"such as {quote(values[is_fraction][0])}. Use {regressor} to predict numbers, or "
                "y.astype('category') if these are classes."
            )
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    codes, distinct = pd.factorize(column.values) if is_plain else column.array.factorize()
    if len(distinct) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(distinct):,} classes, and the limit is {MAX_CLASSES:,}. Merge rare "
            f"classes, or use {regressor} to predict numbers."
        )
    labels = np.asarray(distinct)
    if labels.dtype == object and kind in cells.NUMBER_KINDS:
        labels = pd.Series(labels).infer_objects().to_numpy()
    elif isinstance(y, np.ndarray | list | tuple) and all(isinstance(x, str) for x in labels):
        labels = labels.astype(y.dtype if isinstance(y, np.ndarray) else str)
    try:
        order = np.argsort(labels)
    except TypeError:
        one_of_each = {type(label): label for label in labels}.values()
        raise ValueError(
            f"y mixes labels of different types ({examples(one_of_each)}). Use y.astype(str)."
        ) from None
    remarks += diagnostics.on_spellings(labels, "y")
    return Target(_name_of(column), labels[order]), np.argsort(order).astype(np.float64)[codes]


def read_weights(
    sample_weight: Any, table: Table, is_part: bool = False, name: str = "sample_weight"
) -> Floats | None:
    """Row weights, or None if there are none. Those of a part of the rows may all be zero."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(table.n_rows, sample_weight)
    weights = _numbers(as_column(sample_weight, name, table), name, table)
    if (is_negative := weights < 0).any():
        raise ValueError(
            f"{name} has {_where(is_negative, 'negative value', table)}. Weights must be zero or "
            "more."
        )
    if not weights.any() and not is_part:
        raise ValueError(f"Every {name} is zero. At least one weight must be non-zero.")
    return weights


def per_unit(y: Any, sample_weight: Any, exposure: Any, table: Table) -> tuple[Any, Floats]:
    """Totals `y`, if given, as rates per unit of exposure; and the weights that go with those."""
    if np.ndim(exposure) and as_column(exposure, "exposure", table).dtype.kind == "m":
        raise ValueError(
            "exposure holds durations. Choose a unit: exposure / pd.Timedelta(days=1)."
        )
    units = np.asarray(read_weights(exposure, table, name="exposure"))
    weights = units if (own := read_weights(sample_weight, table)) is None else units * own
    if y is None:
        return None, weights
    rates = []
    for column in (_complete_column(part, table) for part in split_outputs(y)):
        totals = _numbers(column, "y", table)
        if (is_impossible := (units == 0.0) & (totals != 0.0)).any():
            raise ValueError(
                f"exposure is zero where y is not, in {_where(is_impossible, 'row', table)}. "
                "Events need some exposure: correct those rows, or drop them."
            )
        rates.append(pd.Series(totals / np.where(units, units, 1.0), table.index, name=column.name))
    return rates[0] if len(rates) == 1 else pd.concat(rates, axis=1), weights


def read_groups(groups: Any, table: Table) -> Ints | None:
    """Each row's group as a number from 0 up, in the order of their labels."""
    if groups is None:
        return None
    codes = pd.factorize(as_column(groups, "groups", table), sort=True)[0]
    if n_missing := np.count_nonzero(codes < 0):
        raise ValueError(f"groups has {n_missing:,} missing values. Fill them in.")
    return codes


def weigh_classes(
    class_weight: Any, targets: Sequence[Target], codes: Floats, weights: Floats | None
) -> Floats:
    """Row weights multiplied by their classes' weights, in every output."""
    each = [class_weight] * len(targets) if isinstance(class_weight, str) else class_weight
    each = [each] if isinstance(each, Mapping) else each
    if len(each) != len(targets):
        raise ValueError(
            f"class_weight must be a list of {len(targets)} dicts, one for each output."
        )
    product = np.ones(len(codes)) if weights is None else weights
    for rule, target, column in zip(each, targets, codes.reshape(len(codes), -1).T, strict=True):
        with np.errstate(over="ignore"):
            product = product * class_factors(rule, target, column, weights)
    if not 0 < product.max() < np.inf:
        raise ValueError("class_weight makes every row's weight zero, or some weight infinite.")
    return product


def class_factors(
    class_weight: Any, target: Target, codes: Floats, weights: Floats | None
) -> Floats:
    """The weight of each row's class."""
    labels = codes.astype(np.intp)
    is_known = labels >= 0  # held-out rows may have new classes
    if isinstance(class_weight, Mapping):
        _refuse_misspelled_classes(class_weight, target)
        factors = np.array([class_weight.get(label, 1.0) for label in target.labels], np.float64)
    else:
        sizes = np.bincount(labels + 1, weights, target.n_classes + 1)[1:]
        factors = sizes.sum() / np.count_nonzero(sizes) / np.where(sizes > 0, sizes, np.inf)
    return np.where(is_known, factors[labels], 1.0)


def refuse_new_classes(data: Dataset, rows: Any = slice(None)) -> None:
    """Raise ValueError unless a fitted tree's criterion can count all these rows."""
    if data.n_classes and data.targets[rows].min() < 0:
        raise ValueError("y holds classes that were not seen at fit. Drop those rows.")


def _refuse_misspelled_classes(class_weight: Mapping[Any, float], target: Target) -> None:
    """A key that is no class is harmless if every class has one: a fold may lack a rare class."""
    known = set(target.labels)
    unknown = [label for label in class_weight if label not in known]
    unweighted = [label for label in target.labels if label not in class_weight]
    if unknown and unweighted:
        raise ValueError(
            f"class_weight has the key {quote(unknown[0])}{suggestion(unknown[0], unweighted)}, "
            f"which is not a class of y, and none for {examples(unweighted, 10)}. Correct the key; "
            "or, if these rows just lack that class, give every class a weight."
        )


def as_column(values: Any, name: str, table: Table) -> pd.Series:
    """One value for each row of the table, in the table's order."""
    index = values.index if isinstance(values, pd.Series | pd.DataFrame) else None
    values = to_pandas(values, name)
    if isinstance(values, pd.api.extensions.ExtensionArray | pd.Index) or np.ma.is_masked(values):
        values = pd.Series(values)
    elif not isinstance(values, pd.Series | pd.DataFrame):
        is_list = isinstance(values, list | tuple)  # NumPy would turn a NaN beside text into 'nan'
        values = np.asarray(values, dtype=object if is_list else None)
    if values.ndim == 2 and values.shape[1] == 1 and name == "y":
        advice = "A column-vector y was passed when a 1d array was expected. Pass y.squeeze()."
        warn([advice], DataConversionWarning)
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else values[:, 0]
    if values.shape != (table.n_rows,):
        raise ValueError(
            f"{name} must be 1d, with one value for each of X's {count(table.n_rows, 'row')}, but "
            f"its shape is {values.shape}."
        )
    if index is not None and table.index is not None and _is_reordered(index, table.index):
        raise ValueError(
            f"{name} has X's row labels in another order. Pass {name}.loc[X.index] to match rows "
            f"by label, or {name}.to_numpy() to match them by position."
        )
    is_series = isinstance(values, pd.Series)
    return cells.unwrapped(values if is_series else pd.Series(values, copy=False))


def _is_reordered(first: pd.Index, second: pd.Index) -> bool:
    if first.equals(second) or first.nlevels != second.nlevels:
        return False
    return bool(first.isin(second).all() and second.isin(first).all())


def _name_of(column: pd.Series) -> Hashable:
    return "y" if column.name is None else plain(column.name)


def _where(is_odd: NDArray[np.bool_], noun: str, table: Table) -> str:
    first = int(is_odd.argmax())
    label = first if table.index is None else table.index[first]
    return f"{count(int(is_odd.sum()), noun)} (the first in row {quote(label)})"


def _complete_column(y: Any, table: Table) -> pd.Series:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    column = as_column(y, "y", table)
    if (is_missing := pd.isna(column.values)).any():
        raise ValueError(
            f"y has {_where(is_missing, 'missing value', table)}: NaN is not a target. Drop "
            "those rows, which may be empty lines of a file, with X[y.notna()] and y.dropna(). "
            "If y is a table, write y.notna().all(axis=1)."
        )
    return column


def _numbers(column: pd.Series, name: str, table: Table) -> Floats:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    kind = cells.kind_of(column, name)
    if kind not in (*cells.NUMBER_KINDS, "empty"):
        odd = column[pd.to_numeric(column.astype(object), errors="coerce").isna()]
        raise ValueError(
            f"{name} must hold numbers, but holds values such as "
            f"{quote((odd if len(odd) else column).iloc[0])}. Convert it with pd.to_numeric"
            + (", or use a classifier to predict labels." if name == "y" else ".")
        )
    values = cells.as_floats(column, "number").copy()  # or an edit could follow the checks
    if (is_odd := ~np.isfinite(values)).any():
        raise ValueError(
            f"{name} has {_where(is_odd, 'NaN or infinite value', table)}. Drop or correct those "
            "rows."
        )
    return values
