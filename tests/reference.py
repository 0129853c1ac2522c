"""CART by its definition: each split is tried and costed afresh. The engine is held to this."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy

from treejit.model.node_arrays import NODE_ARRAYS

NUMBER_CRITERIA = "squared_error", "absolute_error", "poisson"


def median(y, w):
    """The middle of the values that have the least absolute error."""
    errors = np.abs(y[:, None] - y) @ w
    best = y[errors <= errors.min() * (1 + 1e-12)]
    return best.min() / 2 + best.max() / 2


def cost(y, w, criterion):
    """Return weight times impurity; of several outputs, the mean."""
    return float(_costs(y, w[None], criterion)[0])


def _costs(y, weightings, criterion):
    """Return the cost under each row of `weightings`, where a weight of 0 leaves a target out."""
    if y.ndim > 1:
        return np.mean([_costs(output, weightings, criterion) for output in y.T], axis=0)
    if criterion == "absolute_error":
        return (weightings @ np.abs(y[:, None] - y)).min(axis=1)
    if criterion == "poisson":
        return _poisson_costs(y, weightings)
    if criterion == "squared_error":
        # Measured from the heaviest row, so that its rounding does not swamp the light rows.
        shifted = y - y[weightings.argmax(axis=1), None]
        means = np.average(shifted, axis=1, weights=weightings, keepdims=True)
        return (weightings * (shifted - means) ** 2).sum(axis=1)
    return _class_costs(y, weightings, criterion)


def _poisson_costs(y, weightings):
    is_in = weightings > 0
    heaviest = y[weightings.argmax(axis=1), None]
    is_mixed = (is_in & (y != heaviest)).any(axis=1, keepdims=True)
    means = (weightings @ y / weightings.sum(axis=1))[:, None]
    ratios = np.divide(y, means, out=np.ones(weightings.shape), where=is_in & is_mixed)
    return (weightings * xlogy(y, ratios)).sum(axis=1)


def _class_costs(y, weightings, criterion):
    classes = np.unique(y)
    sizes = weightings @ (y[:, None] == classes)
    # Added up, since the total less a heavy class would lose the light ones.
    others = sizes @ (1 - np.eye(len(classes)))
    if criterion == "gini":
        return (sizes * others).sum(axis=1) / sizes.sum(axis=1)
    if criterion == "entropy":
        odds = np.divide(others, sizes, out=np.zeros(sizes.shape), where=sizes > 0)
        return (sizes * np.log1p(odds)).sum(axis=1) / np.log(2)
    return others.min(axis=1)


def gain(goes_left, y, w, criterion):
    """Return how much one split lowers the cost."""
    return float(gains(goes_left[None], y, w, criterion)[0])


def gains(masks, y, w, criterion):
    """Return the gain of each split, given as a row of `masks` that marks its left rows."""
    children = _costs(y, w * masks, criterion) + _costs(y, w * ~masks, criterion)
    return cost(y, w, criterion) - children


def is_unordered(column):
    if isinstance(column.dtype, pd.CategoricalDtype):
        return not column.dtype.ordered
    return not pd.api.types.is_numeric_dtype(column)


def as_numbers(column):
    """Values, or the codes of sorted or ordered levels, with NaN for missing."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float)
    codes = (
        pd.factorize(column.astype(object), sort=True)[0]
        if is_unordered(column)
        else column.cat.codes
    )
    return np.where(codes < 0, np.nan, codes)


def candidates(values, unordered):
    """Every way to split one column, as masks of the left rows, in the order that breaks ties."""
    missing = np.isnan(values)
    distinct = np.unique(values[~missing])
    if unordered:
        groups = [values == level for level in distinct] + [missing] * bool(missing.any())
        for sides in itertools.product([False, True], repeat=len(groups) - 1):
            if not all(sides):
                yield np.any([groups[0], *itertools.compress(groups[1:], sides)], axis=0)
        return
    for value in distinct[:-1]:
        yield values <= value
        if missing.any():
            yield (values <= value) | missing
    if missing.any() and len(distinct):
        yield ~missing


class Split(NamedTuple):
    gain: float
    feature: int
    goes_left: np.ndarray


def allowed_splits(columns, unordered, y, w, criterion, min_rows=1, min_weight=0.0):
    """Return every split whose two sides are large enough, in the order that breaks ties."""
    features = []
    masks = []
    for feature, values in enumerate(columns):
        for mask in candidates(values, unordered[feature]):
            features.append(feature)
            masks.append(mask)
    if not masks:
        return []
    masks = np.array(masks)
    is_allowed = np.ones(len(masks), bool)
    for side in masks, ~masks:
        is_allowed &= (side.sum(axis=1) >= min_rows) & (side @ w >= min_weight)
    splits = map(Split, gains(masks, y, w, criterion), features, masks)
    return list(itertools.compress(splits, is_allowed))


def goes_left(tree, node, values):
    """Where a node sends values, read from its public arrays."""
    if np.isnan(tree.threshold[node]):
        left, right = tree.level_sides(node)
        is_left = np.isin(values, left) | (~np.isin(values, right) & tree.unlisted_left[node])
        return np.where(np.isnan(values), tree.missing_left[node], is_left)
    return np.where(np.isnan(values), tree.missing_left[node], values <= tree.threshold[node])


def rows_by_node(tree, columns, rows):
    reached = {0: rows}
    for node in tree.split_nodes:
        left = goes_left(tree, node, columns[tree.feature[node]][reached[node]])
        reached[tree.left[node]], reached[tree.right[node]] = (
            reached[node][left],
            reached[node][~left],
        )
    return reached


def assert_is_cart(model, X, y, weights=None, given=()):
    """Check every node's statistics, and that it has the best split or may have none.

    Of the `given` nodes, only the statistics are checked.
    """
    tree, criterion = model._model.tree, model.criterion
    columns = np.array([as_numbers(X[name]) for name in X])
    unordered = [is_unordered(X[name]) for name in X]
    y = np.asarray(y, float)
    if criterion not in NUMBER_CRITERIA:
        y = np.apply_along_axis(lambda labels: np.unique(labels, return_inverse=True)[1], 0, y)
    w = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    min_weight, min_gain = (
        model.min_weight_fraction_leaf * w.sum(),
        model.min_impurity_decrease * w.sum(),
    )
    for node, rows in rows_by_node(tree, columns, np.flatnonzero(w)).items():
        _assert_statistics(tree, node, y[rows], w[rows], criterion)
        if node in given:
            continue
        is_open = (
            np.ptp(y[rows], axis=0).any()
            and len(rows) >= model.min_samples_split
            and tree.depth[node] < (model.max_depth or np.inf)
        )
        here = columns[:, rows], unordered, y[rows], w[rows], criterion
        splits = allowed_splits(*here, model.min_samples_leaf, min_weight) if is_open else []
        best = max((split.gain for split in splits), default=-np.inf)
        tolerance = 1e-9 * cost(y[rows], w[rows], criterion)
        if tree.left[node] < 0:
            is_spent = tree.n_leaves == model.max_leaf_nodes
            assert is_spent or not splits or (0 < min_gain > best - tolerance), f"{node} can split"
            continue
        values = columns[tree.feature[node], rows]
        left = goes_left(tree, node, values)
        assert best >= min_gain - tolerance
        tied = [split for split in splits if split.gain >= best - tolerance]
        assert any(np.array_equal(split.goes_left, left) for split in tied), f"{node} is not best"
        _assert_threshold(tree, node, values, left, w[rows])
        if weights is None and not (criterion == "misclassification" and any(unordered)):
            _assert_tie_rule(tree.feature[node], left, tied, *here[1:])


def _assert_statistics(tree, node, y, w, criterion):
    assert tree.n_rows[node] == len(y)
    np.testing.assert_allclose(tree.weight[node], w.sum(), rtol=1e-12)
    np.testing.assert_allclose(tree.impurity[node], cost(y, w, criterion) / w.sum(), rtol=1e-9)
    for value, output in zip(tree.observed[node], y.reshape(len(y), -1).T, strict=True):
        if criterion in NUMBER_CRITERIA:
            is_median = criterion == "absolute_error"
            middle = median(output, w) if is_median else np.average(output, weights=w)
            assert abs(value[0] - middle) <= 1e-13 * np.abs(y).max()
        else:
            np.testing.assert_allclose(value, np.bincount(output, w, len(value)) / w.sum(), 1e-12)


def _assert_threshold(tree, node, values, left, w):
    present = ~np.isnan(values)
    if present.all():
        assert tree.missing_left[node] == (w[left].sum() > w[~left].sum() * (1 + 1e-12))
    if np.isfinite(tree.threshold[node]):
        low, high = values[left & present].max(), values[~left & present].min()
        assert tree.threshold[node] in (low / 2 + high / 2, low)
        assert low <= tree.threshold[node] < high
        assert tree.neighbours[node].tolist() == [low, high]


def _assert_tie_rule(feature, left, tied, unordered, y, w, criterion):
    if criterion == "misclassification":
        gini_gains = gains(np.array([split.goes_left for split in tied]), y, w, "gini")
        tied = list(itertools.compress(tied, gini_gains >= gini_gains.max() - 1e-9))
    assert feature == tied[0].feature
    assert unordered[feature] or np.array_equal(left, tied[0].goes_left)


def assert_same_tree(first, second, rtol=0.0, draws_gap_sides=False):
    """The same splits, and statistics that are equal (to the bit, by default).

    With `draws_gap_sides`, the trees may send different ways the gaps that a split never met.
    """
    first, second = getattr(first, "tree_", first), getattr(second, "tree_", second)
    is_compared = first.saw_missing | (not draws_gap_sides)
    for name in ("left", "feature", "threshold", "level_starts", "levels"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), name)
    np.testing.assert_array_equal(first.missing_left[is_compared], second.missing_left[is_compared])
    if rtol:
        np.testing.assert_allclose(first.value, second.value, rtol=rtol, atol=rtol)
        return
    for name in NODE_ARRAYS.keys() - {"missing_left"}:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), name)
