"""Looking inside the bins that could hold a node's best split. Their rows meet on a worker."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treejit.data.matrix import Matrix
from treejit.data.partitions import Part
from treejit.kernels import layout
from treejit.kernels.layout import NONE, ROWS, Bins, Flags, Floats, Records, Sample, Search
from treejit.kernels.search import steps
from treejit.kernels.search.contest import TURN_SHIFT
from treejit.model.tree import Tree
from treejit.training import workspace
from treejit.training.cluster.coding import CHANGED, Coding
from treejit.training.cluster.tables import Parcel, joined, parcels_of, table_of


class Question(NamedTuple):
    """Does a cut inside some bins of one feature rival a node's best so far?"""

    feature: int
    lines: Floats  # the node's, for this feature
    edges: Floats
    is_asked: Flags
    contest: Records  # of one
    tallies: Floats  # the rest of the node's `Search`

    @property
    def n_rows(self) -> int:
        """How many values it takes to answer."""
        return int(self.lines[self.is_asked, ROWS].sum())


class Candidate(NamedTuple):
    """A cut that rivals the best."""

    merit: float
    order: int
    value: float  # the largest that goes left


#: By node: the number, the place among the numeric features, and the bins of each question.
Wants = dict[int, list[tuple[int, int, Flags]]]


def fetch(
    coding: Coding, tree: Tree, parts: Iterator[Part], wants: Wants, groups: list[list[int]]
) -> list[Parcel]:
    """For each group of questions, their rows in some partitions."""
    places, pieces = sorted({x for own in wants.values() for _, x, _ in own}), defaultdict(list)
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


def answer(questions: dict[int, Question], parcels: list[Parcel]) -> dict[int, list[Candidate]]:
    """Each question's candidates."""
    return {number: _search(own, joined(parcels, number)) for number, own in questions.items()}


def _search(question: Question, table: Floats) -> list[Candidate]:
    """Search the fetched bins as the in-memory engine would, in a node of just their rows."""
    (values, targets, *weights), lines = table, question.lines.copy()
    codes = np.searchsorted(question.edges, values)
    if not np.array_equal(
        np.bincount(codes, minlength=len(lines)), lines[:, ROWS] * question.is_asked
    ):
        raise ValueError(CHANGED)
    matrix, node = Matrix(len(values), 1), np.zeros(1, layout.NODE)[0]
    matrix.put([0], values[:, None])
    node["stop"], by_feature = len(values), codes.astype(np.uint8)[None]
    starts = np.array([0, len(lines)], np.uint32)
    bins = Bins(by_feature.T, by_feature, starts, question.edges, question.is_asked)
    sample = Sample(np.arange(len(values), dtype=np.uint32), targets, (*weights, np.empty(0))[0])
    search = Search(contest := question.contest.copy()[0], *question.tallies.copy())
    contest["cuts"], bounds = NONE, np.where(question.is_asked, np.inf, -np.inf)
    room = search, question.feature << TURN_SHIFT, bounds, workspace.new_sorter(len(values))
    steps.refine_bins(lines, bins, matrix.columns[0], node, sample, *room)
    return [
        Candidate(contest["merits"][i], contest["orders"][i], values[cut])
        for i, cut in enumerate(contest["cuts"][: contest["n_ties"]])
        if cut != NONE
    ]
