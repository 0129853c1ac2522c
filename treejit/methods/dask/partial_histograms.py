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


class PartialHistogram(NamedTuple):
    """Some rows of one node."""

    histogram: Floats  # of targets less the centre; just the totals, if the node is not searched
    centre: float
    lows: Floats  # the least target, and the least value of the feature that its parent splits
    highs: Floats
    is_mixed: Flags


def histograms_of(
    coding: Coding, tree: Tree, searched: set[int], matrix: Matrix, samples: dict[int, Sample]
) -> Iterator[tuple[int, PartialHistogram]]:
    """Each node's partial histogram of one partition. Each is overwritten by the next."""
    params = coding.params
    bins = coding.bins_of(matrix if searched else matrix.emptied())
    search = coding.new_search()
    width = stats_width(params.n_classes)
    node = np.zeros(1, NODE)[0]
    codes = np.empty(coding.histogram_size, np.int64)
    scratch = aligned(coding.histogram_size * width).reshape(-1, width)
    for index, own in samples.items():
        histogram = scratch if index in searched else scratch[-1:]
        scratch[len(bins.edges) :] = 0.0
        steps.measure(search, own, node, histogram[-1])
        histogram[-1, ROWS], centre = len(own.rows), float(node["centre"])
        if index in searched:
            fill_histogram(bins, own, centre, params.n_classes, 0, len(coding.numeric), histogram)
            search.node["centre"] = centre
            for feature, span in coding.level_bins.items():
                levels = Levels(histogram[span], codes, np.empty(0, bool), np.empty(0, np.int32))
                values = matrix.take(own.rows, [feature])[0]
                steps.sum_levels(values, own, search, levels)
        values = matrix.take(own.rows, [tree.feature[tree.parent[index]] if index else 0])[0]
        both = np.array([own.targets, values])
        ends = np.fmin.reduce(both, axis=1), np.fmax.reduce(both, axis=1)
        yield index, PartialHistogram(histogram, centre, *ends, bins.is_mixed)


def _recentre(histogram: Floats, step: float) -> Floats:
    """Add a step to every target in some bins."""
    histogram[:, SQUARES] += step * (2.0 * histogram[:, SUM] + step * histogram[:, WEIGHT])
    histogram[:, SUM] += step * histogram[:, WEIGHT]
    return histogram


def add_to(sums: dict[int, PartialHistogram], more: Iterable[tuple[int, PartialHistogram]]) -> None:
    """Add partial histograms to their nodes' sums, each of which stays centred on its mean."""
    for node, new in more:
        if (old := sums.get(node)) is None:
            sums[node] = new._replace(histogram=new.histogram.copy())
            continue
        histogram = old.histogram
        added = new.histogram
        centre = old.centre
        if new.centre != centre:
            share = added[-1, WEIGHT] / (histogram[-1, WEIGHT] + added[-1, WEIGHT])
            centre += (new.centre - centre) * share
            _recentre(histogram, old.centre - centre)
            added = _recentre(added.copy(), new.centre - centre)
        histogram += added
        ends = np.fmin(old.lows, new.lows), np.fmax(old.highs, new.highs)
        sums[node] = PartialHistogram(histogram, centre, *ends, old.is_mixed | new.is_mixed)


def add_partials(results: Iterable[dict[int, PartialHistogram]]) -> dict[int, PartialHistogram]:
    """Several tasks' sums as one."""
    sums: dict[int, PartialHistogram] = {}
    for result in results:
        add_to(sums, result.items())
    return sums
