"""What workers do for a growing tree: sum up, fetch or hand over the rows of some nodes."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treejit.data.bins import code_bins
from treejit.data.dataset import Dataset
from treejit.data.matrix import Matrix
from treejit.data.partitions import Part
from treejit.data.schema import Schema
from treejit.data.survey import Reader
from treejit.kernels import layout
from treejit.kernels.histogram import fill_histogram
from treejit.kernels.layout import SQUARES, SUM, WEIGHT, Bins, Flags, Floats, Records, Rules, Sample
from treejit.kernels.search import steps
from treejit.kernels.threads import ALONE, Team
from treejit.model.prediction import look_up
from treejit.model.tree import Tree
from treejit.training import workspace
from treejit.training.growth import Grower
from treejit.training.progress import Progress
from treejit.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Coding:
    """How every partition is binned and scaled.

    A node's *lines* are the histogram of its numeric features, then a tally for each level of each
    other feature, then the node's own tally.
    """

    reader: Reader
    rules: Rules
    numeric: list[int]
    rulers: Records
    level_lines: dict[int, slice]
    n_lines: int
    target_exponent: int
    weight_unit: float

    def bins_of(self, matrix: Matrix) -> Bins:
        """The numeric features as bytes."""
        return code_bins(matrix.select(self.numeric), self.rulers.copy(), ALONE)

    def parts_at(self, data: Dataset, tree: Tree, nodes: Sequence[int]) -> Iterator[Sample]:
        """The scaled rows at each of some leaves."""
        rows, weights = data.sample()
        turns = np.full(tree.node_count, len(nodes), np.min_scalar_type(len(nodes)))
        turns[list(nodes)] = np.arange(len(nodes))
        keys = look_up(tree, data.matrix, turns, ALONE)[rows]
        order, stops = np.argsort(keys, kind="stable"), np.bincount(keys, minlength=len(nodes))
        for chosen in np.split(order, stops.cumsum())[: len(nodes)]:
            own = np.empty(0) if weights is None else weights[chosen] / self.weight_unit
            targets = np.ldexp(data.targets[rows[chosen]], -self.target_exponent)
            yield Sample(rows[chosen], targets, np.maximum(own, 2.0**-200))


class Digest(NamedTuple):
    """Some rows of one node."""

    lines: Floats  # with targets less the centre; only the last line, if the node is not searched
    centre: float
    lows: Floats  # the least target, and the least value of the feature that its parent splits
    highs: Floats
    is_mixed: Flags

    def centred(self, centre: float) -> Floats:
        """The lines about another centre."""
        lines, step = self.lines.copy(), self.centre - centre
        if step:
            lines[:, SQUARES] += step * (2.0 * lines[:, SUM] + step * lines[:, WEIGHT])
            lines[:, SUM] += step * lines[:, WEIGHT]
        return lines


def digest_nodes(
    coding: Coding, tree: Tree, is_searched: dict[int, bool], part: Part
) -> dict[int, Digest]:
    """A digest of each of some leaves that has rows in this partition."""
    data, rules, digests = coding.reader.read(part), coding.rules, {}
    bins = coding.bins_of(data.matrix if any(is_searched.values()) else data.matrix.emptied())
    search = workspace.new_search(width := workspace.tally_width(rules.n_classes))
    node, codes = np.zeros(1, layout.NODE)[0], np.empty(coding.n_lines, np.int64)
    for index, own in zip(is_searched, coding.parts_at(data, tree, [*is_searched]), strict=True):
        if not len(own.rows):
            continue
        lines = np.zeros((coding.n_lines if is_searched[index] else 1, width))
        steps.measure(own, node, lines[-1], rules, search)
        lines[-1, layout.ROWS], centre = len(own.rows), float(node["centre"])
        if is_searched[index]:
            fill_histogram(bins, own, centre, rules.n_classes, 0, len(coding.numeric), lines)
            search.contest["centre"], search.contest["criterion"] = centre, rules.criterion
            for feature, span in coding.level_lines.items():
                levels = layout.Levels(lines[span], codes, np.empty(0, bool), np.empty(0, np.int32))
                steps.tally_levels(data.matrix.columns[feature], own, search, levels)
        values = data.matrix.take(own.rows, [tree.feature[tree.parent[index]] if index else 0])[0]
        both = np.array([own.targets, values])
        ends = np.fmin.reduce(both, axis=1), np.fmax.reduce(both, axis=1)
        digests[index] = Digest(lines, centre, *ends, bins.is_mixed)
    return digests


def _add(a: Digest, b: Digest) -> Digest:
    share = b.lines[-1, WEIGHT] / (a.lines[-1, WEIGHT] + b.lines[-1, WEIGHT])
    centre = a.centre + (b.centre - a.centre) * share
    ends = np.fmin(a.lows, b.lows), np.fmax(a.highs, b.highs)
    return Digest(a.centred(centre) + b.centred(centre), centre, *ends, a.is_mixed | b.is_mixed)


def add_digests(results: list[dict[int, Digest]]) -> dict[int, Digest]:
    """The digests of several partitions as one."""
    return {node: functools.reduce(_add, own) for node, own in _by_key(results).items()}


def _by_key(results: list[dict]) -> dict:
    keys = {key for result in results for key in result}
    return {key: [result[key] for result in results if key in result] for key in keys}


#: By node and place among the numeric features: which bins' rows to fetch.
Requests = dict[int, dict[int, Flags]]


def fetch(coding: Coding, tree: Tree, requests: Requests, part: Part) -> dict[tuple, Floats]:
    """By node and place, the requested rows' bins, values, targets and any weights."""
    data, found = coding.reader.read(part), {}
    places = sorted({place for own in requests.values() for place in own})
    matrix = data.matrix.select([coding.numeric[place] for place in places])
    bins = code_bins(matrix, coding.rulers[places], ALONE)
    for node, own in zip(requests, coding.parts_at(data, tree, [*requests]), strict=True):
        for place, is_wanted in requests[node].items():
            codes = bins.by_feature[column := places.index(place)][own.rows]
            if len(at := np.flatnonzero(is_wanted[codes])):
                values = matrix.take(own.rows[at], [column])[0]
                found[node, place] = np.array([codes[at], values, *_targets_at(own, at)])
    return found


def _targets_at(own: Sample, at: np.ndarray | slice) -> list[Floats]:
    return [own.targets[at], own.weights[at]] if len(own.weights) else [own.targets[at]]


def join_rows(results: list[dict]) -> dict:
    """Several partitions' tables of rows, side by side under each key."""
    return {key: np.hstack(own) for key, own in _by_key(results).items()}


def collect(coding: Coding, tree: Tree, groups: list[list[int]], part: Part) -> list[dict]:
    """For each group of leaves, each leaf's features, targets and any weights."""
    data, nodes = coding.reader.read(part), [node for group in groups for node in group]
    tables = {
        node: np.vstack([data.matrix.take(own.rows), *_targets_at(own, slice(None))])
        for node, own in zip(nodes, coding.parts_at(data, tree, nodes), strict=True)
        if len(own.rows)
    }
    return [{node: tables[node] for node in group if node in tables} for group in groups]


def dataset_of(table: Floats, schema: Schema, n_classes: int) -> Dataset:
    """The dataset whose features, targets and any weights are the lines of a table."""
    width = len(schema.features)
    weights = table[width + 1] if len(table) > width + 1 else None
    return Dataset(schema.matrix_of(table[:width]), table[width], weights, n_classes)


def grow_subtrees(
    reader: Reader, settings: dict[int, Settings], n_threads: int, pieces: list[dict]
) -> dict[int, tuple[Tree, Floats]]:
    """Each leaf's subtree by the in-memory engine, and the merits of its splits."""
    grown = {}
    with Team(n_threads) as team:
        for node, own in _by_key(pieces).items():
            data = dataset_of(np.hstack(own), reader.schema, reader.target.n_classes)
            grower = Grower(data, settings[node], team, Progress(0))
            tree, merits = grower.grow_with_merits(*data.sample(), 0, team)
            grown[node] = tree, np.ldexp(merits * tree.weight[0], tree.impurity_exponent)
    return grown
