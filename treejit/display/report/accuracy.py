"""The report's section on how often a classifier is right, and which mistakes it makes."""

from collections.abc import Iterator

import numpy as np

from treejit.data.messages import count
from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.tested import Mask, Tested
from treejit.model import Model, words

_MOST_CLASSES = 8  # in a table of every kind of mistake


def accuracy(model: Model, tested: Tested) -> Section:
    """Write the section with the share of right predictions, and a table that bears it out."""
    labels = [words.label(label) for label in model.target.labels]
    is_right = tested.true_classes == tested.predicted_classes
    sentences = [f"It is right for {tested.percent(is_right)} of {tested.name}{tested.by_weight}."]
    if tested.given.is_weighted:
        sentences.append(f"By plain count that is {words.percent(is_right.mean())}.")

    commonest = int(tested.class_shares(len(labels))[:-1].argmax())
    commonest_share = tested.percent(tested.true_classes == commonest)
    sentences.append(
        f"Always answering {labels[commonest]} would be right for "
        f"{commonest_share}{tested.by_weight}."
    )
    if model.target.costs:
        sentences.append(
            "Accuracy counts all mistakes alike. The model was made to avoid the dear ones, so "
            "judge it by its cost."
        )

    if len(labels) <= _MOST_CLASSES:
        table = _confusion_matrix(labels, tested)
    else:
        table = _table_by_class(labels, tested)
    return Section("Accuracy", markup.paragraph(*sentences) + table)


def _rows_by_true_class(labels: list[str], tested: Tested) -> Iterator[tuple[str, Mask]]:
    """Yield each class's label and rows, and last any rows of classes that the model lacks."""
    true_classes = tested.true_classes
    for code, label in enumerate(labels):
        yield label, true_classes == code
    is_other = true_classes < 0
    if is_other.any():
        yield "another class", is_other


def _confusion_matrix(labels: list[str], tested: Tested) -> str:
    """Return a table of the rows by their true class and their predicted class."""
    predicted_classes = tested.predicted_classes
    lines = []
    for label, is_of_class in _rows_by_true_class(labels, tested):
        line = [f"Truly {label}"]
        for code in range(len(labels)):
            line.append(_count_cell(tested, is_of_class & (predicted_classes == code)))
        lines.append(line)
    titles = [f"Answered {label}" for label in labels]
    return markup.table(["Rows", *titles], lines)


def _table_by_class(labels: list[str], tested: Tested) -> str:
    """Return a table of how many rows each class has, and how many are predicted rightly."""
    is_right = tested.true_classes == tested.predicted_classes
    lines = []
    for label, is_of_class in _rows_by_true_class(labels, tested):
        if is_of_class.any():
            all_rows = _count_cell(tested, is_of_class)
            right_rows = _count_cell(tested, is_of_class & is_right)
            lines.append([label, all_rows, right_rows])
    return markup.table(["Class", "Rows", "Answered rightly"], lines)


def _count_cell(tested: Tested, is_counted: Mask) -> str:
    n_rows = int(np.count_nonzero(is_counted))
    if not tested.given.is_weighted:
        return f"{n_rows:,}"
    return f"{count(n_rows, 'row')}, {tested.percent(is_counted)} by weight"
