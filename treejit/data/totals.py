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

_SUMMED_KINDS = "number", "integer"
_SAMPLE_ROWS = 1_024
_MOST_COLUMNS = 32
_LEAST_LEAD = 2.5  # of a total over the next largest value, in some column
_LEAST_TERMS = 8  # in all the columns that add up; fewer could be chance
_ROUNDING = 1e-3  # the terms may have been rounded after they were added
_LARGEST_TERM = 1e290  # a larger one could overflow a sum
#: The labels that mark a row as totals: if it is merely the largest, and if it dwarfs the others.
_CLEAR_LABEL = re.compile(r"\W*(grand )?totals?\W*")
_LIKELY_LABEL = re.compile(r"\W*(grand |sub-?)?(totals?|sum|all)\W*")


def on_totals(
    table: Table, schema: Schema, targets: tuple[Target, ...], data: Dataset
) -> list[str]:
    """Return a warning if a row holds the others' sums, or is large and is labelled as a total.

    In a table of more than `_SAMPLE_ROWS`, the row is sure to be found only if it is first or last.
    """
    if table.sparse is not None or table.n_rows < 4:
        return []
    found = _find_totals(table, schema, targets, data)
    if found is None:
        return []
    row, evidence = found
    if data.weights is not None and not data.weights[row]:
        return []
    label = row if table.index is None else table.index[row]
    return [
        f"Row {quote(label)} looks like a row of totals: {evidence}. It is fitted as if it were "
        "one more case; drop it."
    ]


def _find_totals(
    table: Table, schema: Schema, targets: tuple[Target, ...], data: Dataset
) -> tuple[int, str] | None:
    """Return a row that looks like totals, and the evidence in words; or None."""
    numeric = [i for i, feature in enumerate(schema.features) if feature.kind in _SUMMED_KINDS]
    numeric = numeric[:_MOST_COLUMNS]
    rows = spread_rows(table.n_rows, _SAMPLE_ROWS).copy()
    rows[-1] = table.n_rows - 1
    sizes = np.abs(_numbers(data, numeric, rows))
    largest_inside = sizes[:, 1:-1].max(axis=1)
    largest_but_last = np.maximum(largest_inside, sizes[:, 0])
    largest_but_first = np.maximum(largest_inside, sizes[:, -1])

    place = _dwarfing_row(sizes, np.maximum(largest_but_last, largest_but_first))
    if place is not None:
        row = int(rows[place])
        evidence = _label_evidence(row, table, schema, data, _LIKELY_LABEL)
        if not evidence:
            names = [schema.names[i] for i in numeric]
            names += targets[0].columns or [target.name for target in targets]
            all_rows = np.arange(table.n_rows, dtype=np.int64)
            evidence = _sum_evidence(row, _numbers(data, numeric, all_rows), names)
        if evidence:
            return row, evidence

    for end, largest_other in (-1, largest_but_last), (0, largest_but_first):
        if (sizes[:, end] > largest_other).any():
            row = int(rows[end])
            evidence = _label_evidence(row, table, schema, data, _CLEAR_LABEL)
            if evidence:
                return row, evidence
    return None


def _numbers(data: Dataset, features: list[int], rows: Ints) -> Floats:
    """Return some features and any numeric targets, shaped (columns, rows), with 0 for a gap."""
    n_outputs = 0 if data.n_classes else data.outputs.shape[1]
    values = data.matrix.take(rows, features, n_outputs)
    values[len(features) :] = data.outputs[rows, :n_outputs].T
    values[~(np.abs(values) < _LARGEST_TERM)] = 0.0
    return values


def _dwarfing_row(sizes: Floats, largest: Floats) -> int | None:
    """Return any row that rivals all the others together in half the columns that it fills.

    `sizes` is shaped (columns, rows), and `largest` has each column's maximum.
    """
    sums = sizes.sum(axis=1)
    dwarfed_columns = sizes[(3 * largest >= sums) & (largest < sums)]
    if not len(dwarfed_columns):
        return None
    largest_rows = dwarfed_columns.argmax(axis=1)
    row = int(np.bincount(largest_rows).argmax())
    led_columns = dwarfed_columns[largest_rows == row]
    second_largest = np.partition(led_columns, -2, axis=1)[:, -2]
    has_lead = (led_columns[:, row] >= _LEAST_LEAD * second_largest).any()
    if has_lead and 2 * len(led_columns) >= np.count_nonzero(sizes[:, row]):
        return row
    return None


def _label_evidence(
    row: int, table: Table, schema: Schema, data: Dataset, pattern: re.Pattern[str]
) -> str:
    """Say which of a row's levels, or its index, fits a pattern. Return "" if none does."""
    values = data.matrix.take(np.array([row], np.int64))[:, 0]
    labels = []
    for feature, code in zip(schema.features, values, strict=True):
        if feature.levels and code >= 0:
            labels.append(feature.levels[int(code)])
    if table.index is not None:
        labels.append(table.index[row])
    for label in labels:
        if pattern.fullmatch(folded(label)):
            return f"it is labelled {quote(label)}"
    return ""


def _sum_evidence(row: int, values: Floats, names: list[Hashable]) -> str:
    """Say in which columns a row holds the sum of the others. Return "" if they are too few."""
    totals = values[:, row]
    n_terms = np.count_nonzero(values, axis=1) - 1
    errors = np.abs(values.sum(axis=1) - 2 * totals)
    adds_up = (errors < _ROUNDING * np.abs(totals)) & (n_terms > 1)
    if 2 * adds_up.sum() < np.count_nonzero(totals) or n_terms[adds_up].sum() < _LEAST_TERMS:
        return ""
    columns = examples(names[i] for i in np.flatnonzero(adds_up))
    return f"it holds the others' sum in {count(int(adds_up.sum()), 'column')} ({columns})"
