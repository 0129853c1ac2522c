"""Summing up the rows of nodes, partition by partition."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from treejit._jit import Flags, Floats
from treejit._jit.arrays import aligned
from treejit.data import Matrix
from treejit.engine import Sample
from treejit.engine.histograms import fill_histogram
from treejit.engine.node import NODE
from treejit.engine.statistics import ROWS, SQUARES, SUM, WEIGHT, stats_width
from treejit.engine.workspace import Levels
from treejit.methods.dask import steps
from treejit.methods.dask.coding import Coding
from treejit.model import Tree

_NO_SIDES = np.empty(0, np.bool_)
_NO_SUBSETS = np.empty(0, np.int32)


class PartialHistogram(NamedTuple):
    """The sums of one node's rows in some of the partitions."""

    histogram: Floats  # of targets less the centre; just the totals, if the node is not searched
    centre: float  # the mean target, which is subtracted to keep sums of squares accurate
    lows: Floats  # the least target, and the least value of the feature that the parent splits on
    highs: Floats  # the greatest of each
    is_mixed: Flags  # by bin: whether the bin may hold more than one value


def histograms_of(
    coding: Coding, tree: Tree, searched: set[int], matrix: Matrix, samples: dict[int, Sample]
) -> Iterator[tuple[int, PartialHistogram]]:
    """Yield each node with its histogram of one partition. The next histogram overwrites it."""
    n_classes = coding.params.n_classes
    bins = coding.bins_of(matrix if searched else matrix.emptied())
    search = coding.new_search()
    width = stats_width(n_classes)
    record = np.zeros(1, NODE)[0]
    codes = np.empty(coding.histogram_size, np.int64)
    scratch = aligned(coding.histogram_size * width).reshape(-1, width)
    for node, sample in samples.items():
        histogram = scratch if node in searched else scratch[-1:]
        scratch[len(bins.edges) :] = 0.0  # `fill_histogram` clears the numeric features' bins
        totals = histogram[-1]
        steps.summarise(search, sample, record, totals)
        totals[ROWS] = len(sample.rows)
        centre = float(record["centre"])
        if node in searched:
            fill_histogram(bins, sample, centre, n_classes, 0, len(coding.numeric), histogram)
            search.node["centre"] = centre
            for feature, span in coding.level_bins.items():
                levels = Levels(histogram[span], codes, _NO_SIDES, _NO_SUBSETS)
                values = matrix.take(sample.rows, [feature])[0]
                steps.sum_levels(values, sample, search, levels)
        lows, highs = _lows_and_highs(tree, node, matrix, sample)
        yield node, PartialHistogram(histogram, centre, lows, highs, bins.is_mixed)


def _lows_and_highs(tree: Tree, node: int, matrix: Matrix, sample: Sample) -> tuple[Floats, Floats]:
    """Return the `lows` and `highs` of a `PartialHistogram`. Missing values do not count."""
    feature = tree.feature[tree.parent[node]] if node else 0  # at the root, any will do
    values = matrix.take(sample.rows, [feature])[0]
    targets_and_values = np.array([sample.targets, values])
    return np.fmin.reduce(targets_and_values, axis=1), np.fmax.reduce(targets_and_values, axis=1)


def add_to(sums: dict[int, PartialHistogram], more: Iterable[tuple[int, PartialHistogram]]) -> None:
    """Add partial histograms to their nodes' sums."""
    for node, partial in more:
        if node in sums:
            sums[node] = _added(sums[node], partial)
        else:
            sums[node] = partial._replace(histogram=partial.histogram.copy())


def _added(total: PartialHistogram, new: PartialHistogram) -> PartialHistogram:
    """Return the sum of two histograms, centred on their joint mean, in the memory of `total`."""
    histogram = total.histogram
    addend = new.histogram
    centre = total.centre
    if new.centre != total.centre:
        new_share = addend[-1, WEIGHT] / (histogram[-1, WEIGHT] + addend[-1, WEIGHT])
        centre += (new.centre - total.centre) * new_share
        _shift_targets(histogram, total.centre - centre)
        addend = addend.copy()
        _shift_targets(addend, new.centre - centre)
    histogram += addend
    return PartialHistogram(
        histogram,
        centre,
        lows=np.fmin(total.lows, new.lows),
        highs=np.fmax(total.highs, new.highs),
        is_mixed=total.is_mixed | new.is_mixed,
    )


def _shift_targets(histogram: Floats, step: float) -> None:
    """Change the sums in a histogram as if a step were added to every target."""
    histogram[:, SQUARES] += step * (2.0 * histogram[:, SUM] + step * histogram[:, WEIGHT])
    histogram[:, SUM] += step * histogram[:, WEIGHT]


def add_partials(results: Iterable[dict[int, PartialHistogram]]) -> dict[int, PartialHistogram]:
    """Return each node's sum over the results of several tasks."""
    sums: dict[int, PartialHistogram] = {}
    for result in results:
        add_to(sums, result.items())
    return sums
