"""Drawing survival curves in a rectangle, for a tree's picture and for the report."""

from typing import NamedTuple

import numpy as np

from treejit._jit import Floats
from treejit.display.canvas import Canvas
from treejit.display.typography import width_of

#: A curve is drawn from its values at so many times, which are evenly spaced.
N_DRAWN_TIMES = 97


def drawn_times(last_time: float) -> Floats:
    """Return the times at which a curve is drawn."""
    return np.linspace(0.0, last_time, N_DRAWN_TIMES)


class CurveFrame(NamedTuple):
    """A rectangle with time from left to right, and the share that lasts from 0 up to 1.

    A curve's values are at the `drawn_times`. It ends at its first NaN.
    """

    canvas: Canvas
    left: float
    right: float
    base: float
    top: float

    def fill(self) -> None:
        """Draw the rectangle, as a background."""
        self.canvas.box(self.left, self.top, self.right - self.left, self.base - self.top, "faint")

    def label_times(self, last_label: str) -> None:
        """Write the first and the last time under the rectangle, as far as there is room."""
        room = self.right - self.left
        if width_of(last_label) + 40 <= room:
            self.canvas.text(self.left, self.base + 9, ("0", "muted"))
        if width_of(last_label) <= room:
            self.canvas.text(self.right, self.base + 9, (last_label, "muted"), anchor="end")

    def line(self, shares: Floats, colour: str, width: float = 1.5, dashed: bool = False) -> None:
        """Draw a curve."""
        path = "L".join(f"{x:.1f} {y:.1f}" for x, y in self._corners(shares))
        if path:
            self.canvas.stroke(f"M{path}", colour, width, dashed)

    def band(self, lows: Floats, highs: Floats, colour: str) -> None:
        """Tint the area between two curves."""
        self.canvas.tint([*self._corners(highs), *reversed(self._corners(lows))], colour)

    def height_of(self, share: float) -> float:
        """Return the y of a share."""
        return self.base + share * (self.top - self.base)

    def _corners(self, shares: Floats) -> list[tuple[float, float]]:
        """Return the corners of a curve's steps, which start from a share of 1."""
        xs = np.linspace(self.left, self.right, len(shares))
        n_known = int(np.logical_and.accumulate(~np.isnan(shares)).sum())
        if not n_known:
            return []
        corners = [(self.left, self.top)]
        before = 1.0
        for x, share in zip(xs[:n_known].tolist(), shares[:n_known].tolist(), strict=True):
            if share != before:
                corners += [(x, self.height_of(before)), (x, self.height_of(share))]
                before = share
        return [*corners, (float(xs[n_known - 1]), self.height_of(before))]
