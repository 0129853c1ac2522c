"""The layout with one line for each node. Each line is drawn alone, so a page can fold them."""

from treejit.display.canvas import MARGIN, WIDTH, Area, Canvas, Span, Track
from treejit.display.gauges import Gauge
from treejit.display.scene import Scene
from treejit.display.typography import LINE_HEIGHT, shorten, width_of, wrap
from treejit.model import words

ROW_HEIGHT = 20
_GAUGE_WIDTH, _SHARE_WIDTH = 118, 56


class Outline:
    """The columns of a scene's lines: condition, rows, prediction, gauge and node id."""

    width = WIDTH

    def __init__(self, scene: Scene, gauge: Gauge) -> None:
        self.scene, self.gauge, self.tree = scene, gauge, scene.model.tree
        labels, amounts = zip(*map(scene.outcome, scene.nodes), strict=True)
        self.title = scene.model.statistic if scene.model.target.classes is None else "rate"
        self.title = scene.basis.split(" ")[0] or ("rate" if scene.model.counts else self.title)
        adjusted = [text for text in map(scene.adjusted, scene.nodes) if text]
        self.adjusted_title = scene.adjusted_title * bool(adjusted)
        self.gauge_stop = WIDTH - MARGIN - max(width_of(str(max(scene.nodes))), 28) - 12
        self.tested_stop, self.tested_width = self.gauge_stop, 0.0
        if scene.held_out is not None:
            self.tested_width = (
                max(52.0, *(width_of(scene.tested(x)[1], True) for x in scene.nodes)) + 8
            )
            self.gauge_stop -= self.tested_width + _SHARE_WIDTH
        self.adjusted_stop = self.gauge_stop
        if adjusted:
            self.gauge_stop -= max(map(width_of, (*adjusted, self.adjusted_title))) + 10
        self.gauge_start = self.gauge_stop - _GAUGE_WIDTH
        self.amount_stop = self.gauge_start - 12
        amount_width = max(width_of(text, True) for text in (*amounts, self.title))
        self.label_stop = self.amount_stop - amount_width - 6
        self.label_width = min(max(width_of(label, True) for label in labels), 90)
        self.rows_stop = self.label_stop - self.label_width - 32
        self.text_stop = self.rows_stop - width_of(f"! {self.tree.n_rows[scene.root]:,}", True) - 4
        self.indent = min(14, 130 / max(*map(scene.depth, scene.ends), 1))
        self.areas: dict[int, Area] = {}  # of the nodes, once they are drawn
        self.long_values: dict[str, str] = {}  # of the row, which did not fit on their lines
        #: For each node, the depths of the guide lines that pass it on their way to a later node.
        self.guides: dict[int, list[int]] = {scene.root: []}
        for node in sorted(scene.opened):
            first, second = scene.children(node)
            self.guides[first] = [*self.guides[node], scene.depth(node)]
            self.guides[second] = self.guides[node]

    def draw(self, canvas: Canvas, y: float) -> float:
        """Draw from `y` down, and return where it ends."""
        y = self.draw_titles(canvas, y)
        for i, node in enumerate(self.scene.nodes):
            self.draw_line(canvas, node, y + i * ROW_HEIGHT)
        return self.draw_long_values(canvas, y + len(self.scene.nodes) * ROW_HEIGHT)

    def draw_long_values(self, canvas: Canvas, y: float) -> float:
        """Draw them under the lines, and return where they end."""
        for name, value in self.long_values.items():
            for line in wrap(f"This row's {name}: {value}", WIDTH - 2 * MARGIN, 2):
                canvas.text(MARGIN, y := y + LINE_HEIGHT + 1, (line, "path"))
        return y

    def draw_titles(self, canvas: Canvas, top: float) -> float:
        """Draw the line of column titles, and return where it ends."""
        y, ((_, low), (_, high)) = top + 6, self.gauge.marks
        titles = [(self.rows_stop, "rows"), (self.amount_stop, self.title)]
        titles += [(self.adjusted_stop, self.adjusted_title)] * bool(self.adjusted_title)
        if self.tested_width:
            titles += [(self.tested_stop - self.tested_width, "held out")]
            titles += [(self.tested_stop, "outcome")]
        titles += [(WIDTH - MARGIN, "node")]
        if width_of(low + high) < _GAUGE_WIDTH:
            canvas.text(self.gauge_start, y, (low, "muted"))
        for x, title in [*titles, (self.gauge_stop, shorten(high, _GAUGE_WIDTH))]:
            canvas.text(x, y, (title, "muted"), anchor="end")
        return y + 10

    def text_start(self, node: int) -> float:
        """Where a node's condition begins."""
        return MARGIN + self.indent * self.scene.depth(node)

    def draw_line(self, canvas: Canvas, node: int, top: float) -> None:
        """Draw one node."""
        scene, y, is_end = self.scene, top + ROW_HEIGHT / 2, node not in self.scene.opened
        self.areas[node] = MARGIN - 6, top, WIDTH - 2 * MARGIN + 12, ROW_HEIGHT
        if node in scene.path:
            canvas.box(*self.areas[node], "glow")
        self._draw_guides(canvas, node, top)
        style = "ink b" if is_end else "ink" if node in scene.path else "muted"
        self._draw_condition(canvas, node, y, style)
        rows = f"{self.tree.n_rows[node]:,}"
        span = ("! " + rows, "warn b") if scene.is_tiny(node) else (rows, style)
        canvas.text(self.rows_stop, y, span, anchor="end")
        canvas.box(self.rows_stop + 4, y - 3, max(22 * scene.share(node), 0.7), 6, "line")
        label, amount = scene.outcome(node)
        label = shorten(label, self.label_width, True)
        canvas.text(self.label_stop, y, (label, style), anchor="end")
        canvas.text(self.amount_stop, y, (amount, style), anchor="end")
        if adjusted := scene.adjusted(node):
            canvas.text(self.adjusted_stop, y, (adjusted, style.removesuffix(" b")), anchor="end")
        if self.tested_width:
            share, tested = scene.tested(node)
            canvas.text(self.tested_stop - self.tested_width, y, (share, "muted"), anchor="end")
            canvas.text(self.tested_stop, y, (tested, style), anchor="end")
        canvas.text(WIDTH - MARGIN, y, (str(node), "muted"), anchor="end")
        track = Track(canvas, self.gauge_start, self.gauge_stop, y, 12 if is_end else 4)
        self.gauge.draw(node, track)
        if self.gauge.reference is not None:
            x = track.at(self.gauge.reference)
            canvas.stroke(f"M{x:.1f} {top + 2:.0f}v{ROW_HEIGHT - 4}", "muted", dashed=True)

    def _draw_guides(self, canvas: Canvas, node: int, top: float) -> None:
        if node != self.scene.root:
            xs = (MARGIN + self.indent * depth + 3.5 for depth in self.guides[node])
            path = "".join(f"M{x:.0f} {top:.0f}v{ROW_HEIGHT}" for x in xs)
            x = self.text_start(node) - self.indent + 3.5
            path += f"M{x:.0f} {top:.0f}v{ROW_HEIGHT // 2}h{max(self.indent - 6, 2):.0f}"
            canvas.stroke(path)

    def _draw_condition(self, canvas: Canvas, node: int, y: float, style: str) -> None:
        scene, x, bold = self.scene, self.text_start(node), " b" in style
        room, extras = self.text_stop - x, list[Span]()
        if node in scene.path and node != scene.root:
            value = scene.path[parent := int(self.tree.parent[node])]
            needed = width_of(scene.condition(node, room, bold), bold)
            fits = width_of(f"  row: {value}", True) <= max(room - needed, 0.3 * room)
            if fits or scene.model.gates is not None:  # a gate's value is of no one column
                extras.append((f"  row: {value}", "path b"))
            else:
                self.long_values[scene.subjects(parent)[0]] = value
        if blend := scene.blend(node) * (node not in scene.opened):
            extras.append((f"  {blend}", "path"))
        if node != scene.root and (badge := scene.badges.get(int(self.tree.parent[node]))):
            extras.append(
                (f"  {badge.text.split(',')[0]}", "mark" if badge.share >= 0.5 else "warn")
            )
        if node != scene.root and self.tree.is_by_hand(self.tree.parent[node]):
            extras.append((f"  {words.BY_HAND}", "mark"))
        if folded := scene.folded(node):
            needed = min(width_of(scene.condition(node, room, bold), bold), 0.6 * room)
            has_room = not extras and width_of(f"  + {', '.join(folded)}") + needed <= room
            extras.append((f"  + {', '.join(folded[: 1 + has_room])}", "muted"))
        room -= sum(width_of(text, " b" in kind) for text, kind in extras)
        canvas.text(x, y, (scene.condition(node, room, bold), style), *extras)
