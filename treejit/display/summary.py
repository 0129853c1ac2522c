"""A forest in a notebook: its size, its score, and the columns that matter most."""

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
_WIDEST_NAME = 260


def out_of_bag_caveat(out_of_bag: OutOfBag) -> str:
    """Return a clause on the rows that the out-of-bag score does not cover, if there are any."""
    is_left_out = np.isnan(out_of_bag.raw_predictions[:, 0])
    if not is_left_out.any():
        return ""
    return f", without {is_left_out.sum():,} of {len(is_left_out):,} rows, which every tree drew"


def mean_leaves(model: Model) -> int:
    """Return the number of leaves that a model's trees have on average."""
    return round(np.mean([tree.n_leaves for tree in model.trees]))


class Summary:
    """What a forest shows of itself: a few lines of facts above bars of importance."""

    def __init__(self, model: Model, score_name: str) -> None:
        self.target = model.target_names
        tree_size = count(mean_leaves(model), "leaf", "leaves")
        self.facts = f" · {count(len(model.trees), 'tree')} · about {tree_size} each"

        out_of_bag = model.forest.out_of_bag
        if out_of_bag is None:
            self.score = "Fit with oob_score=True for a score on rows that the trees did not see."
        else:
            caveat = out_of_bag_caveat(out_of_bag)
            self.score = f"Out-of-bag {score_name}: {out_of_bag.score:.3f}{caveat}"

        importances = impurity_importances(model)
        top = np.argsort(-importances, kind="stable")[:_MOST_BARS]
        #: Each column's name and importance, the most important first.
        self.bars = [(words.label(model.schema.names[i]), float(importances[i])) for i in top]
        self.title = "Columns by their share of the impurity removed"
        if len(top) < len(importances):
            self.title += f" (the first {len(top)} of {len(importances):,})"

    def to_svg(self) -> str:
        """Return the summary as an SVG document."""
        canvas = Canvas()
        y = MARGIN + 8
        target = shorten(self.target, 300, bold=True)
        canvas.text(MARGIN, y, (target, "ink b"), (self.facts, "ink"))
        for line in wrap(self.score, WIDTH - 2 * MARGIN, most_lines=3):
            y += 17
            canvas.text(MARGIN, y, (line, "ink"))
        y += 26
        canvas.text(MARGIN, y, (self.title, "muted"))

        names_width = min(max(width_of(name) for name, _ in self.bars), _WIDEST_NAME)
        bars_start = MARGIN + names_width + 8
        _, largest_share = self.bars[0]
        scale = (WIDTH - bars_start - 60) / (largest_share or 1.0)
        for name, share in self.bars:
            y += ROW_HEIGHT
            length = share * scale
            canvas.text(bars_start - 8, y, (shorten(name, _WIDEST_NAME), "ink"), anchor="end")
            canvas.box(bars_start, y - 6, length, 12, BELOW)
            canvas.text(bars_start + length + 6, y, (words.percent(share), "muted"))
        return canvas.svg(y + MARGIN + 8)

    def __repr__(self) -> str:
        bars = [f"{words.percent(share):>6}  {name}" for name, share in self.bars]
        return "\n".join([self.target + self.facts, self.score, self.title, *bars])

    def _repr_html_(self) -> str:
        return f"<div>{markup.image(self.to_svg(), WIDTH, repr(self))}</div>"
