"""What each row counts for: its own weight, and the weight of its class."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from treejit._jit import Floats
from treejit.data.messages import examples, quote, suggestion
from treejit.data.row_values import as_column, as_numbers, refuse_negative
from treejit.data.table import Table
from treejit.data.targets import Target


def read_weights(sample_weight: Any, table: Table, is_part: bool = False) -> Floats | None:
    """Return each row's `sample_weight`, or None if there is none.

    With `is_part` the rows are one partition of a table, and their weights may all be zero.
    """
    name = "sample_weight"
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(table.n_rows, sample_weight)
    weights = as_numbers(as_column(sample_weight, name, table), name, table)
    refuse_negative(weights, name, "negative value", "Weights must be zero or more.", table)
    if not weights.any() and not is_part:
        raise ValueError(f"Every {name} is zero. At least one weight must be non-zero.")
    return weights


def are_uneven(weights: Floats | None) -> bool:
    """Return whether some rows that have weight count for more than others."""
    if weights is None:
        return False
    is_lighter = (weights > 0.0) & (weights < weights.max())
    return bool(is_lighter.any())


def weight_cap(
    split_at: Callable[[float], tuple[float, int]], heaviest: float, most_share: float
) -> float:
    """Return the highest cap on some weights that leaves none with more than a share of their sum.

    `split_at(cap)` gives the sum of the weights below a cap, and the number of the others. The
    share must be at least one over the number of positive weights.
    """
    cap = heaviest
    while True:  # by Newton's method, which ends since the capped sum is piecewise linear
        light_sum, n_heavy = split_at(cap)
        if not light_sum or cap <= most_share * (light_sum + n_heavy * cap):
            return cap
        lower = most_share * light_sum / (1.0 - most_share * n_heavy)
        if lower >= cap * (1.0 - 1e-12):
            return cap
        cap = lower


def split_weights(weights: Floats, cap: float) -> tuple[float, int]:
    """Return the sum of the weights below a cap, and the number of the others."""
    is_light = weights < cap
    return float(weights[is_light].sum()), int(np.count_nonzero(~is_light))


def weigh_classes(
    class_weight: Any, targets: Sequence[Target], codes: Floats, weights: Floats | None
) -> Floats:
    """Return each row's weight, multiplied by the weight of its class in every output."""
    if isinstance(class_weight, str):
        rules: Sequence[Any] = [class_weight] * len(targets)
    elif isinstance(class_weight, Mapping):
        rules = [class_weight]
    else:
        rules = class_weight
    if len(rules) != len(targets):
        raise ValueError(
            f"class_weight must be a list of {len(targets)} dicts, one for each output."
        )
    product = np.ones(len(codes)) if weights is None else weights
    codes_by_output = codes.reshape(len(codes), -1).T
    for rule, target, column in zip(rules, targets, codes_by_output, strict=True):
        with np.errstate(over="ignore"):
            product = product * class_factors(rule, target, column, weights)
    if not 0 < product.max() < np.inf:
        raise ValueError("class_weight makes every row's weight zero, or some weight infinite.")
    return product


def class_factors(
    class_weight: Any, target: Target, codes: Floats, weights: Floats | None
) -> Floats:
    """Return the weight of each row's class, from a dict or else so as to balance the classes."""
    labels = codes.astype(np.intp)
    is_known = labels >= 0  # held-out rows may have new classes
    if isinstance(class_weight, Mapping):
        _refuse_misspelled_classes(class_weight, target)
        factors = np.array([class_weight.get(label, 1.0) for label in target.labels], np.float64)
    else:
        sizes = np.bincount(labels + 1, weights, target.n_classes + 1)[1:]  # without UNSEEN
        mean_size = sizes.sum() / np.count_nonzero(sizes)
        factors = mean_size / np.where(sizes > 0, sizes, np.inf)
    return np.where(is_known, factors[labels], 1.0)


def _refuse_misspelled_classes(class_weight: Mapping[Any, float], target: Target) -> None:
    """Raise ValueError if some key is no class, while some class has no key.

    A spare key alone is harmless, since a fold may lack a rare class.
    """
    known = set(target.labels)
    unknown = [label for label in class_weight if label not in known]
    unweighted = [label for label in target.labels if label not in class_weight]
    if unknown and unweighted:
        raise ValueError(
            f"class_weight has the key {quote(unknown[0])}{suggestion(unknown[0], unweighted)}, "
            f"which is not a class of y, and none for {examples(unweighted, 10)}. Correct the key; "
            "or, if these rows just lack that class, give every class a weight."
        )


def refuse_weightless_classes(class_weight: Any, targets: Sequence[Target]) -> None:
    """Raise ValueError if costs need the probability of a class whose weight hides it."""
    if not any(target.costs for target in targets):
        return
    for rule in class_weight if isinstance(class_weight, list) else [class_weight]:
        if isinstance(rule, Mapping) and 0 in rule.values():
            raise ValueError(
                "Beside costs, class_weight is undone in the decisions, and a weight of 0 cannot "
                "be. Drop the rows of that class, or give it some weight."
            )
