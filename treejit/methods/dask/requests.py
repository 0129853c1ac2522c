"""Looking inside the bins that could hold a node's best split. Their rows meet on a worker."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treejit._jit import NONE, Flags, Floats, Record
from treejit.data import Matrix
from treejit.data.bins import Bins
from treejit.engine import Sample
from treejit.engine.node import NODE
from treejit.engine.search import Search, SearchState
from treejit.engine.sorting import new_sorter
from treejit.engine.splitters.parts import new_parts
from treejit.engine.statistics import ROWS
from treejit.engine.ties import FEATURE_SHIFT
from treejit.methods.dask import steps
from treejit.methods.dask.coding import CHANGED, Coding
from treejit.methods.dask.partitions import Partition
from treejit.methods.dask.tables import Parcel, joined, parcels_of, table_of
from treejit.model import Tree


class Request(NamedTuple):
    """A node's request for the cuts inside some bins of one feature that match its best so far."""

    feature: int
    histogram: Floats  # the node's bins of this feature
    edges: Floats  # by bin: the largest value that the bin may hold
    is_asked: Flags  # by bin: whether to look inside it
    search: SearchState

    @property
    def n_rows(self) -> int:
        """The number of values that must be fetched to answer the request."""
        return int(self.histogram[self.is_asked, ROWS].sum())


class WantedBins(NamedTuple):
    """The part of a `Request` that a worker needs to fetch its rows."""

    number: int  # of the request
    place: int  # of its feature, among the numeric features
    is_asked: Flags


class Candidate(NamedTuple):
    """A cut that matches or beats a node's best. `engine/ties.py` explains scores and orders."""

    score: float
    order: int
    value: float  # the largest that goes left


def fetch(
    coding: Coding,
    tree: Tree,
    parts: Iterator[Partition],
    wanted: dict[int, list[WantedBins]],
    groups: list[list[int]],
) -> list[Parcel]:
    """Return a parcel for each group of requests, with their rows in some partitions.

    `wanted` holds each node's requests, and a group is the numbers of some requests.
    """
    places = sorted({bins.place for of_node in wanted.values() for bins in of_node})
    pieces = defaultdict(list)
    for part in parts:
        data = coding.reader.read(part)
        codes = coding.bins_of(data.matrix, places).by_feature
        codes_by_place = dict(zip(places, codes, strict=True))
        for node, sample in coding.samples_at(data, tree, list(wanted)):
            for number, place, is_asked in wanted[node]:
                row_bins = codes_by_place[place].take(sample.rows)
                positions = np.flatnonzero(is_asked.take(row_bins))
                if len(positions):
                    asked = _part_of(sample, positions)
                    pieces[number].append(table_of(data.matrix, asked, [coding.numeric[place]]))
    for tables in pieces.values():
        tables[:] = [np.hstack(tables)]  # small arrays are slow to send
    return parcels_of(pieces, groups)


def _part_of(sample: Sample, positions: np.ndarray) -> Sample:
    weights = sample.weights[positions] if len(sample.weights) else sample.weights
    return Sample(sample.rows[positions], sample.targets[positions], weights)


def search_fetched(
    requests: dict[int, Request], parcels: list[Parcel]
) -> dict[int, list[Candidate]]:
    """Return each request's candidates, given the parcels that hold the requests' rows."""
    return {
        number: _search_bins(request, joined(parcels, number))
        for number, request in requests.items()
    }


def _search_bins(request: Request, table: Floats) -> list[Candidate]:
    """Search the fetched bins as the in-memory engine would, in a node of just their rows."""
    values = table[0]
    targets = table[1]
    weights = table[2] if len(table) > 2 else np.empty(0)
    n_rows = len(values)
    bins = _bins_of(request, values)
    matrix = Matrix(n_rows, 1)
    matrix.put([0], values[:, None])
    sample = Sample(np.arange(n_rows, dtype=np.uint32), targets, weights)
    node = np.zeros(1, NODE)[0]
    node["stop"] = n_rows

    search = Search.resumed(request.search)
    search.best["cuts"] = NONE  # which tells the ties so far from any that are found here
    bounds = np.where(request.is_asked, np.inf, -np.inf)
    order = request.feature << FEATURE_SHIFT
    histogram = request.histogram.copy()
    sorter = new_sorter(n_rows)
    parts = new_parts(n_rows, search)
    column = matrix.columns[0]
    steps.refine_bins(histogram, bins, column, node, sample, search, order, bounds, sorter, parts)
    return _new_candidates(search.best, values)


def _bins_of(request: Request, values: Floats) -> Bins:
    """Return the bins of a request's fetched values, which must be those that were counted."""
    n_bins = len(request.histogram)
    codes = np.searchsorted(request.edges, values)
    expected_sizes = np.where(request.is_asked, request.histogram[:, ROWS], 0.0)
    if not np.array_equal(np.bincount(codes, minlength=n_bins), expected_sizes):
        raise ValueError(CHANGED)
    by_feature = codes.astype(np.uint8)[None]
    starts = np.array([0, n_bins], np.uint32)
    return Bins(by_feature.T, by_feature, starts, request.edges, request.is_asked)


def _new_candidates(best: Record, values: Floats) -> list[Candidate]:
    """Return the tied splits that were found among some fetched values."""
    candidates = []
    for i in range(best["n_ties"]):
        cut = best["cuts"][i]
        if cut != NONE:
            candidates.append(Candidate(best["scores"][i], best["orders"][i], values[cut]))
    return candidates
