"""What each row counts for: its own weight, its exposure, and the weight of its class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from treejit._jit import Floats
from treejit.data.messages import examples, quote, suggestion
from treejit.data.row_values import as_column, as_numbers, complete_column, rows_with
from treejit.data.table import Table
from treejit.data.targets import Target, split_outputs


def read_weights(
    sample_weight: Any, table: Table, is_part: bool = False, name: str = "sample_weight"
) -> Floats | None:
    """Row weights, or None if there are none. Those of a part of the rows may all be zero."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(table.n_rows, sample_weight)
    weights = as_numbers(as_column(sample_weight, name, table), name, table)
    if (is_negative := weights < 0).any():
        raise ValueError(
            f"{name} has {rows_with(is_negative, 'negative value', table)}. Weights must be zero "
            "or more."
        )
    if not weights.any() and not is_part:
        raise ValueError(f"Every {name} is zero. At least one weight must be non-zero.")
    return weights


def per_unit(y: Any, sample_weight: Any, exposure: Any, table: Table) -> tuple[Any, Floats]:
    """Totals `y`, if given, as rates per unit of exposure; and the weights that go with those."""
    if np.ndim(exposure) and as_column(exposure, "exposure", table).dtype.kind == "m":
        raise ValueError(
            "exposure holds durations. Choose a unit: exposure / pd.Timedelta(days=1)."
        )
    units = np.asarray(read_weights(exposure, table, name="exposure"))
    weights = units if (own := read_weights(sample_weight, table)) is None else units * own
    if y is None:
        return None, weights
    rates = []
    for column in (complete_column(part, table) for part in split_outputs(y)):
        totals = as_numbers(column, "y", table)
        if (is_impossible := (units == 0.0) & (totals != 0.0)).any():
            raise ValueError(
                f"exposure is zero where y is not, in {rows_with(is_impossible, 'row', table)}. "
                "Events need some exposure: correct those rows, or drop them."
            )
        rates.append(pd.Series(totals / np.where(units, units, 1.0), table.index, name=column.name))
    return rates[0] if len(rates) == 1 else pd.concat(rates, axis=1), weights


def weigh_classes(
    class_weight: Any, targets: Sequence[Target], codes: Floats, weights: Floats | None
) -> Floats:
    """Row weights multiplied by their classes' weights, in every output."""
    each = [class_weight] * len(targets) if isinstance(class_weight, str) else class_weight
    each = [each] if isinstance(each, Mapping) else each
    if len(each) != len(targets):
        raise ValueError(
            f"class_weight must be a list of {len(targets)} dicts, one for each output."
        )
    product = np.ones(len(codes)) if weights is None else weights
    for rule, target, column in zip(each, targets, codes.reshape(len(codes), -1).T, strict=True):
        with np.errstate(over="ignore"):
            product = product * class_factors(rule, target, column, weights)
    if not 0 < product.max() < np.inf:
        raise ValueError("class_weight makes every row's weight zero, or some weight infinite.")
    return product


def class_factors(
    class_weight: Any, target: Target, codes: Floats, weights: Floats | None
) -> Floats:
    """The weight of each row's class."""
    labels = codes.astype(np.intp)
    is_known = labels >= 0  # held-out rows may have new classes
    if isinstance(class_weight, Mapping):
        _refuse_misspelled_classes(class_weight, target)
        factors = np.array([class_weight.get(label, 1.0) for label in target.labels], np.float64)
    else:
        sizes = np.bincount(labels + 1, weights, target.n_classes + 1)[1:]
        factors = sizes.sum() / np.count_nonzero(sizes) / np.where(sizes > 0, sizes, np.inf)
    return np.where(is_known, factors[labels], 1.0)


def _refuse_misspelled_classes(class_weight: Mapping[Any, float], target: Target) -> None:
    """A key that is no class is harmless if every class has one: a fold may lack a rare class."""
    known = set(target.labels)
    unknown = [label for label in class_weight if label not in known]
    unweighted = [label for label in target.labels if label not in class_weight]
    if unknown and unweighted:
        raise ValueError(
            f"class_weight has the key {quote(unknown[0])}{suggestion(unknown[0], unweighted)}, "
            f"which is not a class of y, and none for {examples(unweighted, 10)}. Correct the key; "
            "or, if these rows just lack that class, give every class a weight."
        )
