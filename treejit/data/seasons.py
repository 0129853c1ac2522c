"""Whether a calendar part tells anything of y that the time's trend does not.

A deep tree splits on whatever it is offered. Beside a pure trend, its splits on weekdays would fit
only noise, and would send later dates to older leaves. So in a table that is small enough for such
noise to matter, a part that shows no effect is *idle*: the search passes over it.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from treejit._jit import Floats, Ints
from treejit.data.level_cells import standardised
from treejit.data.readings.calendar import CalendarPart
from treejit.data.schema import Schema

MOST_TESTED_ROWS = 100_000
_CHANCE_OF_NOISE = 0.01  # that a part without an effect is searched
_ROWS_PER_BLOCK = 50
_CLOCK_BINS = 24
_LEAST_SPARE_ROWS = 5  # beyond one for each bin; with fewer, nothing can be tested
_ROUNDING = 1e-12  # of the response's variance


def calendar_positions(schema: Schema) -> list[int]:
    """Return the positions of the features that are calendar parts."""
    derived = range(schema.n_columns, len(schema.features))
    return [i for i in derived if isinstance(schema.features[i].reading, CalendarPart)]


def with_idle_parts(
    schema: Schema, values: dict[int, Floats], responses: Floats, weights: Floats
) -> Schema:
    """Return a schema in which the parts that show no effect on any response are idle.

    `values` holds those of each part and of its main feature, by position.
    """
    features = list(schema.features)
    for position in calendar_positions(schema):
        part = features[position].reading
        assert isinstance(part, CalendarPart)
        rows = np.flatnonzero((weights > 0.0) & ~np.isnan(values[position]))
        cycles = values[schema.column_of[position]].take(rows) / part.cycle
        test = _EffectTest(cycles, values[position].take(rows), weights.take(rows))
        chances = (test.chance(response.take(rows)) for response in responses)
        is_idle = all(chance > _CHANCE_OF_NOISE / len(responses) for chance in chances)
        features[position] = replace(features[position], is_idle=is_idle)
    return replace(schema, features=tuple(features))


class _EffectTest:
    """An analysis of variance by one part, of what is left of a response without its trend."""

    def __init__(self, cycles: Floats, parts: Floats, weights: Floats) -> None:
        """Take each row's time in the part's cycles, its value of the part, and its weight."""
        self._weights = weights
        self._bins = _bins_of(parts)
        self._times = cycles - cycles.min() if len(cycles) else cycles

    def chance(self, response: Floats) -> float:
        """Return the chance of so large an effect if the part had none; 0 if that is unknown."""
        weights = self._weights
        squared_weights = np.bincount(self._bins, weights**2)
        is_met = squared_weights > 0.0
        n_bins = int(is_met.sum())
        n_spare = len(weights) - n_bins
        if n_bins < 2 or n_spare < _LEAST_SPARE_ROWS:
            return 0.0

        residuals = self._without_trend(standardised(response, weights))
        sums = np.bincount(self._bins, weights * residuals)
        between = (sums[is_met] ** 2 / squared_weights[is_met]).sum() / (n_bins - 1)
        means = sums / np.where(is_met, np.bincount(self._bins, weights), 1.0)
        errors = weights * (residuals - means.take(self._bins))
        within = (errors**2).sum() / squared_weights.sum() * len(weights) / n_spare
        return float(fdtrc(n_bins - 1, n_spare, between / (within + _ROUNDING)))

    def _without_trend(self, response: Floats) -> Floats:
        """Subtract a straight line, and then the line through the means of blocks of whole cycles.

        Within whole cycles the part's own effect averages out, so that effect is left.
        """
        times = self._times
        weights = self._weights
        scaled_times = standardised(times, weights)
        slope = (weights * scaled_times * response).sum() / weights.sum()
        residuals = response - slope * scaled_times

        span = times.max()
        block_length = max(math.ceil(span * _ROWS_PER_BLOCK / len(times)), 1)
        last_block = max(int(span / block_length) - 1, 0)  # which takes in any incomplete one
        blocks = np.minimum(times / block_length, last_block).astype(np.intp)
        block_weights = np.bincount(blocks, weights)
        is_met = block_weights > 0.0
        middles = np.bincount(blocks, weights * times)[is_met] / block_weights[is_met]
        levels = np.bincount(blocks, weights * residuals)[is_met] / block_weights[is_met]
        return residuals - np.interp(times, middles, levels)


def _bins_of(parts: Floats) -> Ints:
    """Return small whole numbers as they are, and cut times of day into equal ranges."""
    if not len(parts) or parts.max() <= 31:
        return parts.astype(np.intp)
    return ((parts - parts.min()) * (_CLOCK_BINS / (np.ptp(parts) + 1.0))).astype(np.intp)
