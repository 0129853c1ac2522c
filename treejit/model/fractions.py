"""From the two outputs of a `Model.fraction` to the prediction, and to its explanations."""

from treejit._jit import Floats


def quotient(parts: Floats) -> Floats:
    """Return the first of two outputs over the second. The outputs are along the last axis."""
    return parts[..., :1] / parts[..., 1:]


def contributions_to_quotient(base: Floats, contributions: Floats) -> Floats:
    """Return what each column adds to a quotient, given what it adds to each of the two outputs.

    `contributions` is shaped (rows, columns, 2), and they add to a `base` that is shaped (2,) or
    (rows, 1, 2). A column is charged for raising the numerator by more than the base's quotient
    would. The results then sum exactly to the row's quotient less the base's.
    """
    totals = base + contributions.sum(axis=1, keepdims=True)
    excess = contributions[..., :1] - quotient(base) * contributions[..., 1:]
    return excess / totals[..., 1:]
