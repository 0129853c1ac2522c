"""The arguments that many methods take. An estimator's parameters are in its base classes."""

_CHECK_INPUT = """
check_input : bool
    Accepted as in scikit-learn. Input is always checked.
"""

TRAINING_ROWS = f"""
X : DataFrame, array, Polars frame, Arrow table or list of rows
    The training rows. Numbers, text, categories, times and gaps need no preparation. Decision trees
    and forests also fit on a sparse matrix, or on a Dask DataFrame with Series of the same frame.
y : array-like
    One target for each row. For decision trees and forests it may be a table of several.
sample_weight : array-like
    One non-negative weight for each row. A weight of 0 drops the row.
groups : array-like
    One group for each row, for `cv`. With a number of folds, each group stays within one fold.
{_CHECK_INPUT}"""

EDITED_ROWS = f"""
X : table
    The training rows, in memory. Every node's counts and values are taken from them.
y : array-like
    The targets of the training rows.
groups : array-like
    The `groups` of the fit. Each stays within one fold of `cv`, and of the folds by which a column
    of many levels is judged.
{TRAINING_ROWS}"""

NEW_ROWS = f"""
X : table
    Rows with the columns of the fit. Columns are found by name, so their order does not matter, and
    other columns are ignored.
sample_weight : array-like
    One non-negative weight for each row.
{_CHECK_INPUT}"""

HELD_OUT_ROWS = f"""
X : table
    Held-out rows, with the columns of the fit.
y : array-like
    The targets of the held-out rows.
{NEW_ROWS}"""

PLOT = """
model : estimator
    A fitted treejit model.
ax : matplotlib.axes.Axes
    Where to draw; by default, in a new figure. Plots need the `plot` extra.
"""
