"""The top-down layout, for a few leaves.

Each end has a column, and each split owns the columns of the ends under it. Text stays within its
node's columns, so nothing can overlap.
"""

from treejit.data.messages import count
from treejit.display.canvas import MARGIN, Area, Canvas, Span, Track
from treejit.display.gauges import Gauge
from treejit.display.scene import Scene
from treejit.display.typography import LINE_HEIGHT, widest_number, width_of, wrap
from treejit.model import words

LEAST_COLUMN = 80
_BEND = 26  # the height in which an edge moves across
_GAUGE_HEIGHT = 84


class Diagram:
    """The places of a scene's nodes."""

    def __init__(self, scene: Scene, gauge: Gauge) -> None:
        self.scene = scene
        self.gauge = gauge
        self.tree = scene.model.tree
        self.left = MARGIN + max(width_of(label) for _, label in gauge.marks)
        self.column = max(
            (scene.width - MARGIN - self.left) / len(scene.ends), self._least_column()
        )
        self.width = max(self.left + self.column * len(scene.ends) + MARGIN, scene.width)
        self.x = {node: self.left + (i + 0.5) * self.column for i, node in enumerate(scene.ends)}
        spans = {node: (x - self.column / 2, x + self.column / 2) for node, x in self.x.items()}
        for node in sorted(scene.opened, reverse=True):
            first, second = scene.children(node)
            self.x[node] = (self.x[first] + self.x[second]) / 2
            spans[node] = spans[first][0], spans[second][1]
        reach = {node: min(x - spans[node][0], spans[node][1] - x) for node, x in self.x.items()}
        self.room = {node: min(2 * half - 6, 320) for node, half in reach.items()}
        self.areas: dict[int, Area] = {}  # of the nodes, once they are drawn

    def _least_column(self) -> float:
        """A width in which every threshold above an end is whole."""
        texts = [self.scene.predicate(x, 0) for x in self.scene.ends if x != self.scene.root]
        return max(LEAST_COLUMN, widest_number(" ".join(texts)) + 6)

    def draw(self, canvas: Canvas, y: float) -> float:
        """Draw from `y` down, and return where it ends."""
        scene = self.scene
        front = Canvas()
        level = [scene.root]
        starts = dict[int, tuple[float, float]]()
        while True:
            splits = [node for node in level if node in scene.opened]
            if not splits:
                break
            bottoms = {node: self._draw_split(front, node, y) for node in splits}
            for node in set(splits) & set(starts):
                self._draw_edge(canvas, node, starts.pop(node), y)
            level = [child for node in splits for child in scene.children(node)]
            top = max(bottoms.values()) + _BEND
            for child in level:
                starts[child] = bottoms[int(self.tree.parent[child])], top
            y = max(self._draw_predicate(front, child, top) for child in level) + 8
        for node, start in starts.items():
            self._draw_edge(canvas, node, start, y + 4)
        canvas.shapes += front.shapes
        return self._draw_ends(canvas, y + 10)

    def _draw_edge(self, canvas: Canvas, node: int, start: tuple[float, float], end: float) -> None:
        (top, bent) = start
        x = self.x[node]
        width = 1 + 13 * self.scene.share(node)
        middle = bent - _BEND / 2
        origin = self.x[int(self.tree.parent[node])] + (-width if node % 2 else width) / 2
        path = f"M{origin:.1f} {top - 2:.1f}V{bent - _BEND:.1f}"
        path += f"C{origin:.1f} {middle + 6:.1f} {x:.1f} {middle - 8:.1f} {x:.1f} {bent:.1f}"
        path += f"V{end:.1f}"
        canvas.stroke(path, "path" if node in self.scene.path else "line", width)

    def _draw_lines(
        self, canvas: Canvas, node: int, y: float, lines: list[Span], paper: str = ""
    ) -> float:
        """Centre lines of text under `y`, on a patch of `paper` if given; return their bottom."""
        x = self.x[node]
        pad = {"": 0, "paper": 1}.get(paper, 4)
        width = max(width_of(text, " b" in style) for text, style in lines) + 3 * pad
        height = len(lines) * LINE_HEIGHT + 2 * pad
        if pad > 1:
            self.areas[node] = x - width / 2, y, width, height
        if paper:
            canvas.box(x - width / 2, y, width, height, paper, 5)
        for i, line in enumerate(lines):
            canvas.text(x, y + pad + (i + 0.5) * LINE_HEIGHT, line, anchor="middle")
        return y + height

    def _draw_predicate(self, canvas: Canvas, node: int, y: float) -> float:
        room = self.room[node]
        style = "path" if node in self.scene.path else "ink"
        text = self.scene.predicate(node, 2.2 * room)
        if width_of(text) > room:
            text = text.replace(" or missing", " or\xa0missing")
        return self._draw_lines(canvas, node, y, [(t, style) for t in wrap(text, room, 9)], "paper")

    def _rows(self, node: int) -> str:
        scene = self.scene
        rows = count(int(self.tree.n_rows[node]), "row")
        share = words.percent(scene.share(node))
        if scene.training_unit != "rows":
            share += f" of {scene.training_unit}"
        return rows + f" ({share})" * (scene.held_out is not None)

    def _adjusted(self, node: int) -> str:
        amount = self.scene.adjusted(node)
        return amount and f"{amount} {self.scene.adjusted_title}"

    def _tested(self, node: int) -> str:
        share, amount = self.scene.tested(node)
        outcome = f" · {amount}" * (self.scene.event is not None)
        return f"{self.scene.given.title}: {share}\xa0of\xa0{self.scene.unit}{outcome}"

    def _draw_split(self, canvas: Canvas, node: int, y: float) -> float:
        scene = self.scene
        room = self.room[node] - 12
        lines = [(t, "ink b") for name in scene.subjects(node) for t in wrap(name, room, 2, True)]
        label, amount = scene.outcome(node)
        facts = [f"#{node}", self._rows(node), *[amount] * (not label)]
        lines += [(text, "muted") for text in wrap(" · ".join(facts), room, 4)]
        if not label and (adjusted := self._adjusted(node)):
            lines += [(text, "muted") for text in wrap(adjusted, room, 2)]
        if scene.held_out is not None:
            lines += [(text, "muted") for text in wrap(self._tested(node), room, 3)]
        if self.tree.is_by_hand(node):
            lines += [(text, "mark b") for text in wrap(words.BY_HAND, room, 2, True)]
        if node in scene.path:
            lines += [
                (text, "path b") for text in wrap(f"this row: {scene.path[node]}", room, 4, True)
            ]
        if badge := scene.badges.get(node):
            style = "ink" if badge.share >= 0.5 else "warn"
            lines += [(text, style) for text in wrap(badge.text, room, 3)] + [(" " * 20, "ink")]
        bottom = self._draw_lines(canvas, node, y, lines, "glow" if node in scene.path else "faint")
        if badge:
            badge.draw(Track(canvas, self.x[node] - 36, self.x[node] + 36, bottom - 11, 6))
        return bottom

    def _draw_ends(self, canvas: Canvas, top: float) -> float:
        scene = self.scene
        base = top + _GAUGE_HEIGHT
        bottom = top
        for node in scene.ends:
            track = Track(canvas, base, top, self.x[node], min(self.column / 2, 44), True)
            self.gauge.draw(node, track)
            room = self.room[node]
            (label, amount) = scene.outcome(node)
            rows = self._rows(node)
            is_tiny = scene.is_tiny(node)
            style = "path b" if node in scene.path else "ink b"
            folded = [f"{'+ ' * (not i)}{text}" for i, text in enumerate(scene.folded(node))]
            texts = [
                (label, style),
                (amount, style),
                (self._adjusted(node), "ink"),
                ("! " + rows, "warn") if is_tiny else (rows, "muted"),
            ]
            share, tested = scene.tested(node)
            texts += [
                (share and f"{scene.given.title}: {tested}", "ink"),
                (share and f"{share} of {scene.unit}", "muted"),
            ]
            texts += [
                (scene.blend(node), "path"),
                *((text, "muted") for text in (f"#{node}", *folded)),
            ]
            lines = [(t, s) for text, s in texts if text for t in wrap(text, room, 3, " b" in s)]
            bottom = max(bottom, self._draw_lines(canvas, node, base + 8, lines))
        for node in scene.ends:
            width = min(self.column - 4, 140)
            self.areas[node] = self.x[node] - width / 2, top - 6, width, bottom - top + 10
        for place, label in self.gauge.marks:
            canvas.text(self.left, track.at(place), (label, "muted"), anchor="end")
        if self.gauge.reference is not None:
            y = track.at(self.gauge.reference)
            end = self.width - MARGIN
            canvas.stroke(f"M{self.left + 4:.1f} {y:.1f}H{end:.0f}", "muted", dashed=True)
        return bottom
