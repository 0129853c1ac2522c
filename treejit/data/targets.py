"""Targets: checked against the table, and turned into floats."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Floats
from treejit.data import cells, diagnostics
from treejit.data.columnar import to_pandas
from treejit.data.dataset import Dataset
from treejit.data.messages import count, examples, plain, quote
from treejit.data.row_values import as_numbers, complete_column, rows_with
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
            return as_numbers(complete_column(y, table), "y", table)
        codes, labels = complete_column(y, table).array.factorize()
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
        array = np.asarray(y)  # which would make text of the numbers and gaps beside any
        y = np.asarray(y, object) if is_nested and array.dtype.kind in "US" else array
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
    column = complete_column(y, table)
    if not regressor:
        return Target(_name_of(column)), as_numbers(column, "y", table)
    kind = cells.kind_of(column, "y")
    if kind == "number":
        values = as_numbers(column, "y", table)
        if (is_fraction := values != np.floor(values)).any():
            raise ValueError(
                "Unknown label type: continuous. "
                f"y has {rows_with(is_fraction, 'fraction', table)}, "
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


def refuse_new_classes(data: Dataset, rows: Any = slice(None)) -> None:
    """Raise ValueError unless a fitted tree's criterion can count all these rows."""
    if data.n_classes and data.targets[rows].min() < 0:
        raise ValueError("y holds classes that were not seen at fit. Drop those rows.")


def _name_of(column: pd.Series) -> Hashable:
    return "y" if column.name is None else plain(column.name)
