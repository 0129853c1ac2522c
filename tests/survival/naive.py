"""The statistics of censored times, straight from their definitions; and tables to try them on."""

import numpy as np
import pandas as pd

from tests.problems import mixed_table, noisy_target


def hazards(y, w):
    """The times of the events, and the hazard at each."""
    times, events = y.T
    steps = np.unique(times[(events == 1) & (w > 0)])
    return steps, np.array([w @ (events * (times == t)) / (w @ (times >= t)) for t in steps])


def expected_events(y, w, times):
    steps, rates = hazards(y, w)
    return np.array([rates[steps <= time].sum() for time in times])


def kaplan_meier(y, w, times):
    """The curve, carried on past the last row."""
    steps, rates = hazards(y, w)
    return np.array([np.prod(1 - rates[steps <= time]) for time in times])


def median(y, w):
    steps, rates = hazards(y, w)
    return min(steps[np.cumprod(1 - rates) <= 0.5 + 1e-9], default=np.inf)


def pairs(y, w, risks):
    """The weight of each pair that can be compared, and the share of it that is in order."""
    times, events = y.T
    is_tied = (times[:, None] == times) & (events == 0)
    weights = np.outer(w * events, w) * ((times[:, None] < times) | is_tied)
    return weights, (np.sign(risks[:, None] - risks) + 1) / 2


def concordance(y, w, risks):
    weights, in_order = pairs(y, w, risks)
    return (weights * in_order).sum() / weights.sum()


def random_follow_up(seed, n_rows=120):
    """A mixed table, outcomes that have many ties for odd seeds, and weights of some kind."""
    rng = np.random.default_rng(seed)
    X = mixed_table(rng, n_rows)
    lives = rng.exponential(np.exp(noisy_target(rng, X) / 2))
    watched = rng.exponential(2, n_rows)
    if seed % 2:
        lives, watched = np.floor(4 * lives), np.floor(4 * watched)
    weights = [np.ones(n_rows), rng.integers(0, 4, n_rows) * 1.0, rng.uniform(0.1, 300, n_rows)]
    return X, np.c_[np.minimum(lives, watched), lives <= watched], weights[seed % 3]


def two_groups(seed, n_rows, shapes, scales, n_noise=3):
    """Weibull lives whose law follows the column "group". Some rows leave early."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_noise))).add_prefix("noise ")
    X["group"] = np.arange(n_rows) % 2
    lives = np.take(scales, X["group"]) * rng.weibull(np.take(shapes, X["group"]))
    watched = rng.uniform(0, 4, n_rows)
    return X, pd.DataFrame({"years": np.minimum(lives, watched), "died": lives <= watched})
