"""Finding the cells whose levels `fit` did not see."""

import numpy as np
import pandas as pd

from treejit._jit import Flags, Floats
from treejit.data import Feature, cells


def are_unseen(feature: Feature, column: pd.Series, values: Floats) -> Flags:
    """Flag a column's unseen levels, given the `values` that its main feature read.

    The values alone cannot tell, since an ordered column reads an unseen level as its middle one.
    """
    is_unseen = np.zeros(len(values), np.bool_)
    if not feature.levels:
        return is_unseen
    if feature.unseen_value is None:
        suspects = np.flatnonzero(np.isnan(values))
    else:
        suspects = np.flatnonzero(values == feature.unseen_value)
    if len(suspects):
        indices, distinct = cells.factorize(cells.unwrapped(column.iloc[suspects]))
        is_unknown = [feature.level_keys.code_of(cell) is None for cell in distinct]
        is_unseen[suspects] = np.array([*is_unknown, False]).take(indices)  # a gap's index is -1
    return is_unseen


def expected_unseen(feature: Feature, n_training: int) -> float:
    """Return the share of new rows, from the training population, that may have an unseen level.

    By Good and Turing, that is the share of the training rows whose level was met just once.
    """
    if feature.lone_share is not None:
        return feature.lone_share
    return min(len(feature.levels) / n_training, 1.0)  # a bound, for formats 1 and 2
