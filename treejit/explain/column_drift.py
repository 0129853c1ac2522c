"""Drift by column: how the new rows' values spread over the bands of the training values."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from treejit._jit import Flags, Floats
from treejit.data import Feature, Matrix, Table, relative
from treejit.data.dataset import effective_size
from treejit.data.messages import warn
from treejit.data.profiles import Bands, Profile
from treejit.explain import psi
from treejit.explain.unseen import are_unseen, expected_unseen
from treejit.model import Model, words

_NO_PROFILES = (
    "This model keeps no summary of its columns, as one saved before treejit 0.3 does not, so "
    "`psi` is NaN. Fit it again."
)
#: Values are called higher or lower if their moves, net, are this share of all their moves.
_CLEAR_SHIFT = 0.6


class _ColumnChange(NamedTuple):
    """One column's line of the table."""

    psi: float
    change: str
    expected_missing: float
    missing: float
    unseen: float


class _NewColumn(NamedTuple):
    """One column of the new rows."""

    feature: Feature
    values: Floats
    is_unseen: Flags
    weights: Floats  # which add up to 1

    def share(self, flags: Flags) -> float:
        """Return the flagged rows' share of the weight."""
        return min(float(self.weights[flags].sum()), 1.0)


def column_drift(
    model: Model, table: Table, matrix: Matrix, weights: Floats | None
) -> pd.DataFrame:
    """One line for each column in use, from the greatest PSI down. `weights` are as given."""
    schema = model.schema
    columns = model.used_columns
    if not model.profiles.keys() >= set(columns):
        warn([_NO_PROFILES])
    shares = relative(weights, table.n_rows)
    shares /= shares.sum()
    positions = schema.locate(table, "the model", [])
    parts = set(model.profiled_features).difference(columns)
    lines = []
    for column in columns:
        feature = schema.features[column]
        (values,) = matrix.take(None, [column])
        is_unseen = np.zeros(table.n_rows, np.bool_)
        if feature.levels:
            is_unseen = are_unseen(feature, table.column(positions[column]), values)
        new = _NewColumn(feature, values, is_unseen, shares)
        line = _line_of(new, model.profiles.get(column), weights is not None)
        # A time may lose its time of day, or move to other weekdays, and keep its range.
        for part in sorted(parts.intersection(schema.features_of(column))):
            (part_values,) = matrix.take(None, [part])
            new = _NewColumn(schema.features[part], part_values, is_unseen, shares)
            of_part = _line_of(new, model.profiles.get(part), weights is not None)
            if of_part.psi > line.psi:
                line = line._replace(psi=of_part.psi, change=of_part.change)
        lines.append(line)
    frame = pd.DataFrame(lines, schema.index[columns], list(_ColumnChange._fields))
    return frame.sort_values("psi", ascending=False, kind="stable")


def _line_of(new: _NewColumn, profile: Profile | None, has_weights: bool) -> _ColumnChange:
    missing = new.share(np.isnan(new.values) & ~new.is_unseen)
    unseen = new.share(new.is_unseen)
    if profile is None:
        return _ColumnChange(np.nan, "", np.nan, missing, unseen)
    bands = profile.by_weight if has_weights and profile.by_weight else profile.by_rows
    expected_missing = float(bands.shares[-1])

    # Some new levels are to be expected, but none are found in the training rows. So they are kept
    # out of the bands, and count only if there are more than expected.
    sizes = psi.Sizes(bands.n_rows, effective_size(new.weights))
    most_unseen = expected_unseen(new.feature, int(bands.n_rows))
    parts = {"new levels": psi.of_rise(most_unseen, unseen, sizes)}
    weights = np.where(new.is_unseen, 0.0, new.weights)
    if weights.any():
        parts |= _psi_by_cause(new, bands, weights / weights.sum())
    total = sum(parts.values())
    change = max(parts, key=parts.__getitem__) if total >= psi.STEADY else ""
    return _ColumnChange(total, change, expected_missing, missing, unseen)


def _psi_by_cause(new: _NewColumn, bands: Bands, weights: Floats) -> dict[str, float]:
    """Return the PSI of the bands in two parts: that of the gaps, and that of the values."""
    expected = bands.shares
    shares = np.bincount(bands.bands_of(new.values), weights, len(expected)).astype(np.float64)
    sizes = psi.Sizes(bands.n_rows, effective_size(weights))
    total = psi.of_bands(expected, shares, sizes)
    of_gaps = psi.of_bands(_present_and_missing(expected), _present_and_missing(shares), sizes)
    if not shares[:-1].any() or not expected[:-1].any():
        of_gaps = total
    of_gaps = min(of_gaps, total)
    gap_cause = "more missing" if shares[-1] > expected[-1] else "fewer missing"
    value_cause = _value_cause(new.feature, expected[:-1], shares[:-1])
    return {gap_cause: of_gaps, value_cause: total - of_gaps}


def _present_and_missing(shares: Floats) -> Floats:
    return np.array([shares[:-1].sum(), shares[-1]])


def _value_cause(feature: Feature, expected: Floats, shares: Floats) -> str:
    """Say how the values that are present have changed, given the shares of their bands."""
    if feature.main is not None:
        return f"other {words.part(feature)}"
    if feature.n_unordered_levels:
        return "other mix of levels"
    # The share of the rows that has crossed each edge upwards.
    moves = (expected / (expected.sum() or 1.0) - shares / (shares.sum() or 1.0)).cumsum()
    if abs(moves.sum()) <= _CLEAR_SHIFT * np.abs(moves).sum():
        return "other spread"
    return "higher values" if moves.sum() > 0.0 else "lower values"
