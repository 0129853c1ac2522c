"""No split inside a bin gains more than the bin's bound."""

import itertools

import numpy as np
import pytest

from tests import reference
from tests.problems import CRITERIA
from treejit._jit import kernel
from treejit.engine import criteria
from treejit.engine.node import NODE
from treejit.engine.node_search import start_search
from treejit.engine.sample import Sample
from treejit.engine.search import Search
from treejit.engine.settings import GrowthParams
from treejit.engine.splitters.parts import bound_inside
from treejit.engine.statistics import stats_width


@kernel
def _bound(search, sample, node, total, before, inside, params, to_beat):
    start_search(search, sample, node, total, 0.0, params)
    for k in range(len(before)):
        search.left[k] = before[k]
    return bound_inside(search, inside, to_beat)


def stats(y, w, n_classes):
    rest = np.bincount(y, w, n_classes) if n_classes else [w @ y**2, w @ y]
    return np.array([len(y), w.sum(), *rest], float)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_a_bins_rows_beats_its_bound(criterion, seed):
    rng, n_tight = np.random.default_rng(seed), 0
    for _ in range(50):
        n_classes = 0 if criterion == "squared_error" else int(rng.choice([2, 3, 5]))
        n_before, n_inside, n_after = (
            rng.choice([0, 1, 9]),
            rng.integers(2, 7),
            rng.choice([0, 1, 9]),
        )
        n_rows, stop = n_before + n_inside + n_after, n_before + n_inside
        y = rng.integers(0, n_classes, n_rows) if n_classes else rng.standard_t(2, n_rows)
        w = np.exp(rng.choice([0, 2]) * rng.normal(size=n_rows))
        if len(set(y)) == 1:
            continue
        masks = [
            [True] * n_before + list(sides) + [False] * n_after
            for sides in itertools.product([False, True], repeat=n_inside)
            if 0 < sum(sides) < n_inside
        ]
        best = reference.gains(np.array(masks), y, w, criterion).max()
        node = np.zeros(1, NODE)[0]
        node["stop"], node["cost"], node["squared_range"] = (
            n_rows,
            reference.cost(y, w, criterion),
            1.0,
        )
        limits = 1, -1, 2, 1, 0.0, 0.0, 1, False, 0.0, 0, 0, 0
        params = GrowthParams(n_classes, *limits)
        search = Search.empty(kind := criteria.CRITERIA[criterion], stats_width(n_classes))
        vars(search)["_numba_type_"] = search._numba_type_.narrowed(Search, kind)  # as scans see it
        no_rows = Sample(np.empty(0, np.uint32), np.empty(0), np.empty(0))
        parts = [
            stats(y[s], w[s], n_classes)
            for s in (slice(None), slice(n_before), slice(n_before, stop))
        ]
        for to_beat in (np.inf, -np.inf):  # the quick bound, then the tightened one
            bound = _bound(search, no_rows, node, *parts, params, to_beat)
            assert bound >= best - 1e-12 * node["cost"]
        n_tight += bound < node["cost"]
    assert n_tight > 10  # bounds that exclude nothing would pass too
