"""Looking inside the bins that could hold a node's best split. Their rows meet on a worker."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treejit._jit import NONE, Flags, Floats
from treejit.data import Matrix
from treejit.data.bins import Bins
from treejit.engine import Sample
from treejit.engine.node import NODE
from treejit.engine.search import Search, SearchState
from treejit.engine.sorting import new_sorter
from treejit.engine.statistics import ROWS
from treejit.engine.ties import FEATURE_SHIFT
from treejit.methods.dask import steps
from treejit.methods.dask.coding import CHANGED, Coding
from treejit.methods.dask.partitions import Partition
from treejit.methods.dask.tables import Parcel, joined, parcels_of, table_of
from treejit.model import Tree


class Request(NamedTuple):
    """Does a cut inside some bins of one feature match a node's best so far?"""

    feature: int
    histogram: Floats  # the node's, for this feature
    edges: Floats
    is_asked: Flags
    search: SearchState

    @property
    def n_rows(self) -> int:
        """How many values it takes to answer."""
        return int(self.histogram[self.is_asked, ROWS].sum())


class Candidate(NamedTuple):
    """A cut that matches or beats the best."""

    score: float
    order: int
    value: float  # the largest that goes left


#: By node: the number, the place among the numeric features, and the bins of each request.
Wants = dict[int, list[tuple[int, int, Flags]]]


def fetch(
    coding: Coding, tree: Tree, parts: Iterator[Partition], wants: Wants, groups: list[list[int]]
) -> list[Parcel]:
    """For each group of requests, their rows in some partitions."""
    places = sorted({x for own in wants.values() for _, x, _ in own})
    pieces = defaultdict(list)
    for data in map(coding.reader.read, parts):
        codes = dict(zip(places, coding.bins_of(data.matrix, places).by_feature, strict=True))
        for node, own in coding.samples_at(data, tree, [*wants]):
            for number, place, is_asked in wants[node]:
                if len(at := np.flatnonzero(is_asked.take(codes[place].take(own.rows)))):
                    rows = Sample._make(array[at] if len(array) else array for array in own)
                    pieces[number].append(table_of(data.matrix, rows, [coding.numeric[place]]))
    for tables in pieces.values():
        tables[:] = [np.hstack(tables)]  # small arrays are slow to send
    return parcels_of(pieces, groups)


def answer(requests: dict[int, Request], parcels: list[Parcel]) -> dict[int, list[Candidate]]:
    """Each request's candidates."""
    return {number: _search(own, joined(parcels, number)) for number, own in requests.items()}


def _search(request: Request, table: Floats) -> list[Candidate]:
    """Search the fetched bins as the in-memory engine would, in a node of just their rows."""
    (values, targets, *weights), histogram = table, request.histogram.copy()
    codes = np.searchsorted(request.edges, values)
    sizes = np.bincount(codes, minlength=len(histogram))
    if not np.array_equal(sizes, histogram[:, ROWS] * request.is_asked):
        raise ValueError(CHANGED)
    matrix = Matrix(len(values), 1)
    node = np.zeros(1, NODE)[0]
    matrix.put([0], values[:, None])
    node["stop"], by_feature = len(values), codes.astype(np.uint8)[None]
    starts = np.array([0, len(histogram)], np.uint32)
    bins = Bins(by_feature.T, by_feature, starts, request.edges, request.is_asked)
    sample = Sample(np.arange(len(values), dtype=np.uint32), targets, (*weights, np.empty(0))[0])
    best = (search := Search.resumed(request.search)).best
    best["cuts"], bounds = NONE, np.where(request.is_asked, np.inf, -np.inf)
    scratch = search, request.feature << FEATURE_SHIFT, bounds, new_sorter(len(values))
    steps.refine_bins(histogram, bins, matrix.columns[0], node, sample, *scratch)
    tied = [(i, cut) for i, cut in enumerate(best["cuts"][: best["n_ties"]]) if cut != NONE]
    return [Candidate(best["scores"][i], best["orders"][i], values[cut]) for i, cut in tied]
