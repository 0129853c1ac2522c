"""Noticing a spreadsheet's row of totals among the training rows."""

import re
from collections.abc import Hashable

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data.dataset import Dataset
from treejit.data.matrix import spread_rows
from treejit.data.messages import count, examples, folded, quote
from treejit.data.schema import Schema
from treejit.data.table import Table
from treejit.data.targets import Target

_SAMPLE_ROWS = 1_024
_MOST_COLUMNS = 32
_LEAST_LEAD = 2.5  # of a total over the next largest value, in some column
_LEAST_TERMS = 8  # in all the columns that add up; fewer could be chance
_ROUNDING = 1e-3  # the terms may have been rounded after they were added
_TOTAL = re.compile(r"\W*(grand )?totals?\W*")
_LABEL = re.compile(r"\W*(grand |sub-?)?(totals?|sum|all)\W*")


def on_totals(
    table: Table, schema: Schema, targets: tuple[Target, ...], data: Dataset
) -> list[str]:
    """A row that holds the sums of the others, or that is large and is labelled as a total.

    In a table of more than `_SAMPLE_ROWS`, it is found only as the first or last row.
    """
    numeric = [i for i, x in enumerate(schema.features) if x.kind in ("number", "integer")]
    numeric = numeric[:_MOST_COLUMNS]
    n_outputs = len(targets) * (not data.n_classes)
    if table.sparse is not None or table.n_rows < 4:
        return []

    def numbers(rows: Ints) -> Floats:
        values = data.matrix.take(rows, numeric, n_outputs)
        values[len(numeric) :] = data.outputs[rows, :n_outputs].T
        values[~(np.abs(values) < 1e290)] = 0.0  # gaps, and what could overflow a sum
        return values

    rows = spread_rows(table.n_rows, _SAMPLE_ROWS).copy()
    rows[-1] = table.n_rows - 1
    sizes = np.abs(numbers(rows))
    evidence = ""
    inner = sizes[:, 1:-1].max(axis=1)
    largest = np.maximum(inner, np.maximum(sizes[:, 0], sizes[:, -1]))
    if (place := _dwarfing_row(sizes, largest)) is not None:
        row = int(rows[place])
        names = [schema.names[i] for i in numeric]
        evidence = _label_of(row, table, schema, data, _LABEL) or _sums_of(
            row,
            numbers(np.arange(table.n_rows, dtype=np.int64)),
            names + [target.name for target in targets],
        )
    for end, other in ((-1, 0), (0, -1)):
        if not evidence and (sizes[:, end] > np.maximum(inner, sizes[:, other])).any():
            evidence = _label_of(row := int(rows[end]), table, schema, data, _TOTAL)
    if not evidence or (data.weights is not None and not data.weights[row]):
        return []
    return [
        f"Row {quote(row if table.index is None else table.index[row])} looks like a row of "
        f"totals: {evidence}. It is fitted as if it were one more case; drop it."
    ]


def _dwarfing_row(sizes: Floats, largest: Floats) -> int | None:
    """The row, if any, that rivals all the others together in half the columns that it fills."""
    sums = sizes.sum(axis=1)
    dwarfed = sizes[(3 * largest >= sums) & (largest < sums)]
    if not len(dwarfed):
        return None
    row = int(np.bincount(dwarfed.argmax(axis=1)).argmax())
    own = dwarfed[dwarfed.argmax(axis=1) == row]
    has_lead = (own[:, row] >= _LEAST_LEAD * np.partition(own, -2, axis=1)[:, -2]).any()
    return row if has_lead and 2 * len(own) >= np.count_nonzero(sizes[:, row]) else None


def _label_of(
    row: int, table: Table, schema: Schema, data: Dataset, pattern: re.Pattern[str]
) -> str:
    codes = zip(schema.features, data.matrix.take(np.array([row], np.int64))[:, 0], strict=True)
    labels = [feature.levels[int(code)] for feature, code in codes if feature.levels and code >= 0]
    labels += [] if table.index is None else [table.index[row]]
    found = [label for label in labels if pattern.fullmatch(folded(label))]
    return f"it is labelled {quote(found[0])}" if found else ""


def _sums_of(row: int, values: Floats, names: list[Hashable]) -> str:
    own = values[:, row]
    n_terms = np.count_nonzero(values, axis=1) - 1
    adds_up = (np.abs(values.sum(axis=1) - 2 * own) < _ROUNDING * np.abs(own)) & (n_terms > 1)
    if 2 * adds_up.sum() < np.count_nonzero(own) or n_terms[adds_up].sum() < _LEAST_TERMS:
        return ""
    columns = examples(names[i] for i in np.flatnonzero(adds_up))
    return f"it holds the others' sum in {count(int(adds_up.sum()), 'column')} ({columns})"
