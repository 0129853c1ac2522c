"""Finding a table's columns, which parameters and models give by label or by position."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from treejit.data import diagnostics
from treejit.data.messages import count, examples, plain, quote, suggestion
from treejit.data.table import Table

_LABELS_IN_AN_ERROR = 5


def find_exposure(names: Sequence[Hashable], exposure_column: Any) -> int | None:
    """Return the position of the column that `exposure_column` gives by its name or position."""
    if exposure_column is None:
        return None
    if exposure_column in names:
        return names.index(exposure_column)
    if type(exposure_column) is int and -len(names) <= exposure_column < len(names):
        return exposure_column % len(names)
    raise ValueError(
        f"exposure_column is {quote(exposure_column)}{suggestion(exposure_column, names)}, which X "
        f"lacks. Its columns are {examples(names, 8)}."
    )


def find_categorical(categorical: Any, table: Table) -> set[int]:
    """Return the positions that `categorical_features` gives by label, position or mask."""
    if categorical is None or (isinstance(categorical, str) and categorical == "from_dtype"):
        return set()
    if not pd.api.types.is_list_like(categorical):
        raise ValueError(
            "categorical_features must be 'from_dtype', or a list of column names, positions or "
            f"booleans, not {quote(categorical)}."
        )
    items = [plain(item) for item in categorical]
    width = count(table.n_columns, "column")
    if items and all(isinstance(item, bool) for item in items):
        if len(items) != table.n_columns:
            raise ValueError(f"categorical_features is a mask of {len(items)}, but X has {width}.")
        return {position for position, is_set in enumerate(items) if is_set}
    are_integers = all(isinstance(item, int) for item in items)
    if are_integers and not set(items).issubset(table.labels or []):
        if not all(-table.n_columns <= item < table.n_columns for item in items):
            raise ValueError(f"categorical_features has positions {items}, but X has {width}.")
        return {item % table.n_columns for item in items}
    return set(find_by_label(items, table, "categorical_features names {} that X lacks"))


def find_by_label(wanted: list[Hashable], table: Table, complaint: str) -> list[int]:
    """Return the positions of some labels in a table.

    If any are absent, the error starts with `complaint`, which has {} for their number.
    """
    wanted_labels = set(wanted)
    table.refuse_duplicates(among=wanted_labels)
    position_by_label = {label: position for position, label in enumerate(table.labels or [])}
    absent = [label for label in wanted if label not in position_by_label]
    if not absent:
        return [position_by_label[label] for label in wanted]
    spare = [label for label in position_by_label if label not in wanted_labels]
    shown = [quote(label) + suggestion(label, spare) for label in absent[:_LABELS_IN_AN_ERROR]]
    if len(absent) > len(shown):
        shown.append("...")
    problem = complaint.format(count(len(absent), "column"))
    remedies = diagnostics.on_header(list(position_by_label)) or ["Add or rename them."]
    raise ValueError(f"{problem}: {', '.join(shown)}. {remedies[0]}")
