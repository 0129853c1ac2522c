"""Summing up the rows of nodes, partition by partition."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from treejit.data.matrix import Matrix
from treejit.kernels import layout
from treejit.kernels.histogram import fill_histogram
from treejit.kernels.layout import ROWS, SQUARES, SUM, WEIGHT, Flags, Floats, Sample
from treejit.kernels.search import steps
from treejit.model.tree import Tree
from treejit.training import workspace
from treejit.training.cluster.coding import Coding


class Digest(NamedTuple):
    """Some rows of one node."""

    lines: Floats  # with targets less the centre; only the last line, if the node is not searched
    centre: float
    lows: Floats  # the least target, and the least value of the feature that its parent splits
    highs: Floats
    is_mixed: Flags


def digest_nodes(
    coding: Coding, tree: Tree, searched: set[int], matrix: Matrix, samples: dict[int, Sample]
) -> Iterator[tuple[int, Digest]]:
    """Each node's digest of one partition. Its lines last until the next is made."""
    rules, bins = coding.rules, coding.bins_of(matrix if searched else matrix.emptied())
    search = workspace.new_search(width := workspace.tally_width(rules.n_classes))
    node, codes = np.zeros(1, layout.NODE)[0], np.empty(coding.n_lines, np.int64)
    room = workspace.aligned(coding.n_lines * width).reshape(-1, width)
    for index, own in samples.items():
        lines = room if index in searched else room[-1:]
        room[len(bins.edges) :] = 0.0
        steps.measure(own, node, lines[-1], rules, search)
        lines[-1, ROWS], centre = len(own.rows), float(node["centre"])
        if index in searched:
            fill_histogram(bins, own, centre, rules.n_classes, 0, len(coding.numeric), lines)
            search.contest["centre"], search.contest["criterion"] = centre, rules.criterion
            for feature, span in coding.level_lines.items():
                levels = layout.Levels(lines[span], codes, np.empty(0, bool), np.empty(0, np.int32))
                steps.tally_levels(matrix.columns[feature], own, search, levels)
        values = matrix.take(own.rows, [tree.feature[tree.parent[index]] if index else 0])[0]
        both = np.array([own.targets, values])
        ends = np.fmin.reduce(both, axis=1), np.fmax.reduce(both, axis=1)
        yield index, Digest(lines, centre, *ends, bins.is_mixed)


def _recentre(lines: Floats, step: float) -> Floats:
    """Add a step to every target in some lines."""
    lines[:, SQUARES] += step * (2.0 * lines[:, SUM] + step * lines[:, WEIGHT])
    lines[:, SUM] += step * lines[:, WEIGHT]
    return lines


def add_to(sums: dict[int, Digest], more: Iterable[tuple[int, Digest]]) -> None:
    """Add digests to their nodes' sums, each of which stays centred on its mean."""
    for node, new in more:
        if (old := sums.get(node)) is None:
            sums[node] = new._replace(lines=new.lines.copy())
            continue
        lines, added, centre = old.lines, new.lines, old.centre
        if new.centre != centre:
            share = added[-1, WEIGHT] / (lines[-1, WEIGHT] + added[-1, WEIGHT])
            centre += (new.centre - centre) * share
            _recentre(lines, old.centre - centre)
            added = _recentre(added.copy(), new.centre - centre)
        lines += added
        ends = np.fmin(old.lows, new.lows), np.fmax(old.highs, new.highs)
        sums[node] = Digest(lines, centre, *ends, old.is_mixed | new.is_mixed)


def add_digests(results: Iterable[dict[int, Digest]]) -> dict[int, Digest]:
    """Several tasks' sums as one."""
    sums: dict[int, Digest] = {}
    for result in results:
        add_to(sums, result.items())
    return sums
