"""A forest in a notebook: what it is, how it scores, and the columns that matter most."""

import numpy as np

from treejit.data.messages import count
from treejit.display import markup
from treejit.display.canvas import BELOW, MARGIN, WIDTH, Canvas
from treejit.display.outline import ROW_HEIGHT
from treejit.display.typography import shorten, width_of, wrap
from treejit.explain.importances import impurity_importances
from treejit.model import Model, words
from treejit.model.records import OutOfBag

_MOST_BARS = 10


def not_out_of_bag(out_of_bag: OutOfBag) -> str:
    """What the out-of-bag score does not cover."""
    is_left_out = np.isnan(out_of_bag.raw_predictions[:, 0])
    if not is_left_out.any():
        return ""
    return f", without {is_left_out.sum():,} of {len(is_left_out):,} rows, which every tree drew"


class Summary:
    """A few lines of facts above bars of importance."""

    def __init__(self, model: Model, score_name: str) -> None:
        importances = impurity_importances(model)
        self.target = model.target_names
        n_leaves = [t.n_leaves for t in model.trees]
        size = f"about {count(round(np.mean(n_leaves)), 'leaf', 'leaves')} each"
        self.facts = f" · {count(len(n_leaves), 'tree')} · {size}"
        self.score = "Fit with oob_score=True for a score on rows that the trees did not see."
        out_of_bag = model.forest.out_of_bag
        if out_of_bag is not None:
            score = f"{out_of_bag.score:.3f}{not_out_of_bag(out_of_bag)}"
            self.score = f"Out-of-bag {score_name}: {score}"
        top = np.argsort(-importances, kind="stable")[:_MOST_BARS]
        self.bars = [(words.label(model.schema.names[i]), float(importances[i])) for i in top]
        rest = f" (the first {len(top)} of {len(importances):,})" * (len(top) < len(importances))
        self.title = f"Columns by their share of the impurity removed{rest}"

    def to_svg(self) -> str:
        """The summary as an SVG document."""
        canvas = Canvas()
        y = MARGIN + 8
        canvas.text(MARGIN, y, (shorten(self.target, 300, True), "ink b"), (self.facts, "ink"))
        for line in wrap(self.score, WIDTH - 2 * MARGIN, 3):
            canvas.text(MARGIN, y := y + 17, (line, "ink"))
        canvas.text(MARGIN, y := y + 26, (self.title, "muted"))
        start = MARGIN + min(max(width_of(name) for name, _ in self.bars), 260) + 8
        scale = (WIDTH - start - 60) / (self.bars[0][1] or 1.0)
        for name, share in self.bars:
            canvas.text(start - 8, y := y + ROW_HEIGHT, (shorten(name, 260), "ink"), anchor="end")
            canvas.box(start, y - 6, share * scale, 12, BELOW)
            canvas.text(start + share * scale + 6, y, (words.percent(share), "muted"))
        return canvas.svg(y + MARGIN + 8)

    def __repr__(self) -> str:
        bars = [f"{words.percent(share):>6}  {name}" for name, share in self.bars]
        return "\n".join([self.target + self.facts, self.score, self.title, *bars])

    def _repr_html_(self) -> str:
        return f"<div>{markup.image(self.to_svg(), WIDTH, repr(self))}</div>"
