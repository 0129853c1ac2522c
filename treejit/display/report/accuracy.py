"""How often a classifier is right, and which mistakes it makes."""

import numpy as np

from treejit.data.messages import count
from treejit.display import markup
from treejit.display.page import Section
from treejit.display.report.tested import Tested
from treejit.model import Model, words

_MOST_CLASSES = 8  # in a table of every kind of mistake


def accuracy(model: Model, tested: Tested) -> Section:
    """The share of right answers, and a table from which it can be worked out."""
    labels = [*map(words.label, model.target.labels), "another class"]
    n_classes = model.n_classes
    shares = tested.shares
    answers = tested.answers
    truth = tested.truth % (n_classes + 1)
    class_shares = np.bincount(truth, shares, n_classes)[:n_classes]
    commonest = int(class_shares.argmax())
    is_right = truth == answers
    text = markup.paragraph(
        f"It is right for {words.percent(np.average(is_right, weights=shares))} of {tested.rows}"
        f"{tested.by_weight}.",
        f"By plain count that is {words.percent(is_right.mean())}." if tested.by_weight else "",
        f"Always answering {labels[commonest]} would be right for "
        f"{words.percent(np.average(truth == commonest, weights=shares))}{tested.by_weight}.",
        "Accuracy counts all mistakes alike. The model was made to avoid the dear ones, so judge "
        "it by its cost."
        if model.target.costs
        else "",
    )

    def cell(is_counted: np.ndarray) -> str:
        n_rows = int(np.count_nonzero(is_counted))
        if not tested.given.is_weighted:
            return f"{n_rows:,}"
        share = words.percent(np.average(is_counted, weights=shares))
        return f"{count(n_rows, 'row')}, {share} by weight"

    present = np.unique(truth).tolist()
    if n_classes <= _MOST_CLASSES:
        titles = ["Rows", *(f"Answered {label}" for label in labels[:-1])]
        lines = [
            [
                f"Truly {labels[k]}",
                *(cell((truth == k) & (answers == said)) for said in range(n_classes)),
            ]
            for k in sorted({*range(n_classes), *present})
        ]
    else:
        titles = ["Class", "Rows", "Answered rightly"]
        lines = [[labels[k], cell(truth == k), cell((truth == k) & is_right)] for k in present]
    return Section("Accuracy", text + markup.table(titles, lines))
