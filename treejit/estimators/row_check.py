"""`check_rows`: the guard with which the editor's code begins."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from treejit.data import Table, as_table, cells
from treejit.data.fingerprint import hash_rows
from treejit.data.messages import CollectWarnings, count
from treejit.data.row_values import as_column, read_groups
from treejit.data.schema_learning import learn_schema
from treejit.data.targets import split_outputs
from treejit.data.weights import read_weights


def check_rows(
    X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, n_rows: int, checksum: str
) -> None:
    """Raise ValueError unless these are the rows that an editor was given, in the same order.

    The editor's code starts with this call, since on other rows it would build another tree.

    Parameters
    ----------
    X : table
        The features.
    y : array-like
        The targets.
    sample_weight : array-like
        The weights, if the editor was given any.
    groups : array-like
        The groups, if the editor was given any.
    n_rows : int
        How many rows the editor had.
    checksum : str
        Their checksum, as the editor wrote it.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> code = tj.editor(tj.DecisionTreeClassifier(), X, y).code
    >>> exec(code, {"X": X, "y": y})  # which would raise for X[:100], y[:100]
    """
    table = as_table(X)
    if table.n_rows != n_rows:
        difference = f"The editor had {count(n_rows, 'row')}, and X has {table.n_rows:,}"
    elif checksum_of(table, y, sample_weight, groups) != checksum:
        difference = "The columns, the values or the order of the rows differ from the editor's"
    else:
        return
    raise ValueError(
        f"{difference}, so this code would build another tree. Give the names X and y to the "
        "editor's training rows. To make the same edits on other rows, delete the check_rows line."
    )


def checksum_of(table: Table, y: Any, sample_weight: Any, groups: Any) -> str:
    """Return a short hash of some rows, with their targets, weights and groups.

    The values are hashed as a tree reads them, so a trip through a CSV file keeps the hash.
    """
    with CollectWarnings() as warnings:
        columns: list[Any] = [as_column(column, "y", table) for column in split_outputs(y)]
        columns.append(read_weights(sample_weight, table))
        columns.append(read_groups(groups, table))
        tables = [table]
        for column in columns:
            if column is not None:
                tables.append(as_table(pd.DataFrame({"": column})))
        names = [str(name) for name in table.names]
        digest = hashlib.sha256(repr(names).encode())
        for part in tables:
            digest.update(_row_hashes(part))
        warnings.clear()  # the fit gives the same warnings
    return digest.hexdigest()[:8]


def _row_hashes(table: Table) -> bytes:
    """Return a hash of each row of a table, as bytes that are the same on every machine."""
    is_text = []  # text is hashed as levels, since the estimator may have been told to read it so
    for name, column in zip(table.names, table.columns(range(table.n_columns)), strict=True):
        is_text.append(cells.kind_of(cells.unwrapped(column), name) == "category")
    with table.reading():
        schema, matrix = learn_schema(table, is_text, [])
    hashes = hash_rows(schema, matrix, np.arange(table.n_rows, dtype=np.int64))
    return hashes.astype("<u8").tobytes()
