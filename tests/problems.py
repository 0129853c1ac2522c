"""Seeded random problems."""

import numpy as np
import pandas as pd

import treejit as tj

CRITERIA = ["gini", "entropy", "misclassification", "squared_error"]


def make_tree(criterion, **parameters):
    kind = tj.DecisionTreeRegressor if criterion == "squared_error" else tj.DecisionTreeClassifier
    return kind(criterion=criterion, **parameters)


def mixed_table(rng, n_rows, categories=True):
    """Smooth, heavy-tailed, tied, lumpy and categorical columns, some with gaps."""
    X = pd.DataFrame(
        {
            "smooth": rng.normal(size=n_rows),
            "tailed": np.exp(4 * rng.normal(size=n_rows)),
            "tied": rng.integers(0, 9, n_rows).astype(float),
            "lumpy": np.where(rng.random(n_rows) < 0.7, 0.0, rng.normal(size=n_rows)),
        }
    )
    if categories:
        X["text"] = rng.choice(list("abcde"), n_rows, p=[0.4, 0.3, 0.15, 0.1, 0.05])
        X["grade"] = pd.Categorical(rng.choice(list("lmh"), n_rows), list("lmh"), ordered=True)
    for name in X:
        if rng.random() < 0.4:
            X[name] = X[name].mask(rng.random(n_rows) < rng.choice([0.02, 0.3]))
    return X


def noisy_target(rng, X, n_classes=0):
    signal = rng.normal(size=len(X)) * rng.choice([0.3, 2.0])
    for name in X:
        ranks = pd.factorize(X[name], sort=True)[0]
        signal += (
            rng.normal() * np.sin(4 * ranks / max(ranks.max(), 1)) + (ranks < 0) * rng.normal()
        )
    if not n_classes:
        return signal
    return np.searchsorted(np.quantile(signal, np.sort(rng.random(n_classes - 1))), signal)


def random_problem(seed, criterion, n_rows=150, categories=True):
    rng = np.random.default_rng(seed)
    X = mixed_table(rng, n_rows, categories)
    return X, noisy_target(rng, X, 0 if criterion == "squared_error" else rng.choice([2, 2, 3, 6]))


def random_weights(rng, n_rows):
    return [
        None,
        None,
        rng.integers(0, 4, n_rows).astype(float),
        rng.random(n_rows),
        np.exp(3 * rng.normal(size=n_rows)),
    ][rng.integers(5)]


def random_limits(rng):
    choices = {
        "max_depth": [2, 4, 6],
        "max_leaf_nodes": [3, 12],
        "min_samples_leaf": [2, 7, 25],
        "min_samples_split": [5, 30],
        "min_weight_fraction_leaf": [0.013, 0.11],
        "min_impurity_decrease": [0.0013, 0.011],
    }
    return {
        name: rng.choice(values).item() for name, values in choices.items() if rng.random() < 0.3
    }
