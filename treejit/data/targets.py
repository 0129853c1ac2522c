"""Targets: checked against the table, and turned into floats."""

import numbers
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treejit._jit import Floats, Ints
from treejit.data import cells, diagnostics
from treejit.data.columnar import to_pandas
from treejit.data.dataset import Dataset
from treejit.data.follow_up import read_follow_up
from treejit.data.messages import count, examples, plain, quote
from treejit.data.row_values import (
    as_numbers,
    complete_column,
    refuse_missing_targets,
    rows_with,
    target_column,
)
from treejit.data.table import Table

MAX_CLASSES = 10_000
#: The code of a class that the fit never met.
UNSEEN = -1


@dataclass(frozen=True, eq=False)
class Target:
    """What a model predicts: a number, or one of `classes`."""

    name: Hashable
    classes: NDArray[Any] | None = None
    positive: int | None = None  # the code of `pos_label`
    #: The true and predicted codes, and the cost. A true class that the fit never met is UNSEEN.
    costs: tuple[tuple[int, int, float], ...] = ()
    is_rate: bool = False  # whether the number is per unit of exposure
    #: The names of y's columns, if one target is made of them all, as a risk is.
    columns: tuple[Hashable, ...] = ()
    #: Of two classes, the code of the event if there is no `pos_label`; None is the second.
    usual_event: int | None = None
    #: Whether `costs` apply to probabilities with `class_weight` undone. Not before format 3.
    undoes_class_weight: bool = False
    is_weighted: bool = False  # whether the training rows had an uneven `sample_weight`
    #: Of a survival model, whose `columns` are a time and an event: "number" or "duration".
    time_kind: str = ""

    @property
    def task(self) -> str:
        """What is predicted: "classes", "numbers" or "survival"."""
        if self.time_kind:
            return "survival"
        return "numbers" if self.classes is None else "classes"

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    @cached_property
    def labels(self) -> list[Any]:
        """The classes as Python values."""
        if self.classes is None:
            return []
        if self.classes.dtype.kind in "biufU" or all(type(x) is str for x in self.classes):
            return self.classes.tolist()
        return pd.Series(self.classes).tolist()  # which keeps times as times

    @property
    def event(self) -> int | None:
        """The class that rates are about: `pos_label`, or else the `usual_event` of two."""
        if self.positive is None and self.n_classes == 2:
            return 1 if self.usual_event is None else self.usual_event
        return self.positive

    @property
    def decides(self) -> bool:
        """Whether the user has said which class matters, or what mistakes cost."""
        return self.positive is not None or bool(self.costs)

    @cached_property
    def cost_matrix(self) -> Floats:
        """The costs by true and predicted class. The last row is for an UNSEEN true class."""
        costs = 1.0 - np.eye(self.n_classes + 1, self.n_classes)
        for true, predicted, cost in self.costs:
            costs[true, predicted] = cost
        return costs

    @cached_property
    def regrets(self) -> Floats:
        """The costs for the classes of the fit, less the least for each true class."""
        costs = self.cost_matrix[:UNSEEN]
        return costs - costs.min(axis=1, keepdims=True)

    def read(self, y: Any, table: Table) -> Floats:
        """Return more rows' targets, coded as at fit. A class not seen at fit is UNSEEN."""
        if self.classes is None:
            return as_numbers(complete_column(y, table), "y", table)
        codes, labels = complete_column(y, table).array.factorize()
        known = {label: code for code, label in enumerate(self.labels)}
        recoded = np.array([known.get(plain(label), UNSEEN) for label in labels], np.float64)
        if len(recoded) and recoded.max() < 0:
            raise ValueError(
                f"y holds {examples(labels)}, and none of the classes seen at fit: "
                f"{examples(self.labels)}."
            )
        return recoded[codes]


def _as_pandas(y: Any) -> Any:
    """Return y as pandas holds it, if y is some library's column or table."""
    if not isinstance(y, np.ndarray) or not y.dtype.names or y.ndim != 1:
        return to_pandas(y, "y")
    frame = pd.DataFrame({name: y[name] for name in y.dtype.names})
    is_event_first = len(y.dtype) == 2 and y.dtype[0].kind == "b"  # as scikit-survival has it
    return frame.iloc[:, ::-1] if is_event_first else frame


def split_outputs(y: Any) -> list[Any]:
    """Return the columns of a table of targets, or else a list of `y` alone."""
    converted = _as_pandas(y)
    if isinstance(converted, pd.DataFrame):
        y = converted
    elif isinstance(y, list | tuple) and len(y) and np.ndim(y[0]):
        array = np.asarray(y)
        has_text = array.dtype.kind in "US"  # NumPy makes text of the numbers and gaps beside any
        y = np.asarray(y, object) if has_text else array
    elif hasattr(converted, "__array__") and not hasattr(converted, "shape"):
        y = np.asarray(y)
    if not isinstance(y, pd.DataFrame | np.ndarray) or y.ndim != 2 or not y.shape[1]:
        return [y]
    if isinstance(y, pd.DataFrame):
        return [column for _, column in y.items()]
    return list(y.T)


def stack_outputs(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return one column as it is, or several side by side."""
    if len(columns) == 1:
        return columns[0]
    is_number = [column.dtype.kind in "biuf" for column in columns]
    if any(is_number) and not all(is_number):  # NumPy would make text of the numbers
        columns = [column.astype(object) for column in columns]
    return np.column_stack(columns)


def named_apart(targets: Sequence[Target]) -> tuple[Target, ...]:
    """Return the targets, numbered if their names do not tell them apart."""
    if len({str(target.name) for target in targets}) == len(targets):
        return tuple(targets)
    return tuple(replace(target, name=f"{target.name}{i}") for i, target in enumerate(targets))


def joined(targets: Sequence[Target], predicts: str) -> Target:
    """Return the one target that is made of y's columns, and is called `predicts`."""
    names = tuple(target.name for target in targets)
    name = f"{predicts} ({', '.join(map(str, names))})"
    return Target(name, columns=names, is_weighted=targets[0].is_weighted)


def output_columns(targets: Sequence[Target], y: Any) -> list[Any]:
    """Return the columns of a later `y`, matched by name if it has the names seen at fit."""
    names = list(targets[0].columns) or [target.name for target in targets]
    frame = _as_pandas(y)
    if isinstance(frame, pd.DataFrame) and all(name in frame for name in names):
        y = frame[names]
    columns = split_outputs(y)
    if len(columns) != len(names):
        raise ValueError(f"y has {count(len(columns), 'column')}, but had {len(names)} at fit.")
    return columns


def read_outputs(targets: Sequence[Target], columns: Sequence[Any], table: Table) -> Floats:
    """Return the `output_columns` of more rows, coded as at fit."""
    if targets[0].time_kind:
        return _read_more_follow_up(targets[0], columns, table)
    if targets[0].columns:
        targets = [Target(name) for name in targets[0].columns]
    pairs = zip(targets, columns, strict=True)
    return stack_outputs([target.read(column, table) for target, column in pairs])


def _read_more_follow_up(target: Target, columns: Sequence[Any], table: Table) -> Floats:
    outcomes, time_kind = read_follow_up(columns, table)
    if time_kind != target.time_kind:
        raise ValueError(
            f"The times in y are {time_kind}s, but were {target.time_kind}s at fit. Convert them."
        )
    return outcomes


def learn_follow_up(y: Any, table: Table) -> tuple[Target, Floats]:
    """Describe and read the times and the events on which a survival model is trained."""
    columns = split_outputs(y)
    outcomes, time_kind = read_follow_up(columns, table)
    names = [getattr(column, "name", None) for column in columns]
    if None in names or str(names[0]) == str(names[1]):
        names = ["time", "event"]
    target = joined([Target(plain(name)) for name in names], "risk")
    return replace(target, time_kind=time_kind), outcomes


def learn_target(
    y: Any, table: Table, regressor: str, warnings: list[str]
) -> tuple[Target, Floats]:
    """Describe and read one column of training targets.

    A classifier passes the name of the `regressor` that an error should suggest, and gets the codes
    of classes. A regressor passes "", and gets numbers.
    """
    if not regressor:
        column = complete_column(y, table)
        return Target(_name_of(column)), as_numbers(column, "y", table)
    column = target_column(y, table)
    codes, labels = _factorize_classes(column, table, regressor)
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. Merge rare "
            f"classes, or use {regressor} to predict numbers."
        )
    if isinstance(y, np.ndarray | list | tuple) and all(isinstance(x, str) for x in labels):
        labels = labels.astype(y.dtype if isinstance(y, np.ndarray) else str)
    try:
        order = np.argsort(labels)
    except TypeError:
        one_of_each = {type(label): label for label in labels}.values()
        raise ValueError(
            f"y mixes labels of different types ({examples(one_of_each)}). Use y.astype(str)."
        ) from None
    warnings += diagnostics.on_spellings(labels, "y")
    target = with_higher_class(Target(_name_of(column), labels[order]), column.dtype)
    sorted_codes = np.argsort(order).astype(np.float64)
    return target, sorted_codes.take(codes)


def _factorize_classes(
    column: pd.Series, table: Table, regressor: str
) -> tuple[Ints, NDArray[Any]]:
    """Return each row's index among the distinct labels of a column of y, and those labels."""
    factorized = cells.factorize_text(column)
    if factorized is not None:
        codes, texts = factorized
        refuse_missing_targets(codes < 0, table)
        return codes, np.array(texts, object)

    refuse_missing_targets(pd.isna(column.values), table)
    kind = cells.kind_of(column, "y")
    if kind == "number":
        _refuse_fractions(as_numbers(column, "y", table), table, regressor)
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    codes, distinct = pd.factorize(column.values) if is_plain else column.array.factorize()
    labels = np.asarray(distinct)
    if labels.dtype == object and kind in cells.NUMBER_KINDS:
        labels = pd.Series(labels).infer_objects().to_numpy()
    return codes, labels


def _refuse_fractions(values: Floats, table: Table, regressor: str) -> None:
    is_fraction = values != np.floor(values)
    if is_fraction.any():
        raise ValueError(
            f"Unknown label type: continuous. y has {rows_with(is_fraction, 'fraction', table)}, "
            f"such as {quote(values[is_fraction][0])}. Use {regressor} to predict numbers, or "
            "y.astype('category') if these are classes."
        )


def with_higher_class(target: Target, dtype: Any) -> Target:
    """Return a target whose `usual_event` is the higher of two classes, if they have an order.

    Numbers and booleans have one, and so do the levels of y's `dtype` if that is ordered.
    """
    if target.n_classes != 2:
        return target
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        ranks = dtype.categories.get_indexer(target.labels)
        return replace(target, usual_event=int(ranks.argmax()))
    if all(isinstance(label, numbers.Number) for label in target.labels):
        return replace(target, usual_event=1)
    return target


def refuse_new_classes(data: Dataset, rows: Any = slice(None)) -> None:
    """Raise ValueError unless a fitted tree's criterion can count all these rows."""
    if data.n_classes and data.targets[rows].min() < 0:
        raise ValueError("y holds classes that were not seen at fit. Drop those rows.")


def _name_of(column: pd.Series) -> Hashable:
    return "y" if column.name is None else plain(column.name)
