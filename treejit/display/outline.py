"""The layout with one entry for each node. Each entry is drawn alone, so a page can fold them.

A condition wraps onto as many lines as it needs. Where the columns of figures would leave it too
little room, as on a phone, all but the prediction move to a line under it.
"""

from treejit.data.messages import count
from treejit.display.canvas import MARGIN, Area, Canvas, Span, Track
from treejit.display.gauges import Gauge
from treejit.display.scene import Scene
from treejit.display.typography import LINE_HEIGHT, shorten, width_of, wrap
from treejit.model import words

ROW_HEIGHT = 20
_WIDE_GAUGE = 118
_NARROW_GAUGE = 52
_SHARE_WIDTH = 56
# for the conditions and their indents
_AMPLE_ROOM = 280
_LEAST_ROOM = 145
_MOST_LINES = 12


class Outline:
    """The columns of a scene's entries: condition, rows, prediction, gauge and node id."""

    text_stop: float  # where the conditions must end

    def __init__(self, scene: Scene, gauge: Gauge) -> None:
        self.scene = scene
        self.gauge = gauge
        self.tree = scene.model.tree
        self.width = scene.width
        self.title = scene.basis.split(" ")[0] or scene.model.leaves.value_heading
        self._measure_columns()
        self._place_columns(_WIDE_GAUGE)
        if self.text_stop - MARGIN < _AMPLE_ROOM:
            self._place_columns(_NARROW_GAUGE)
        self.is_stacked = self.text_stop - MARGIN < _LEAST_ROOM
        if self.is_stacked:
            self._place_gauge(self.width - MARGIN, _NARROW_GAUGE)
            self.text_stop = self.label_stop
        most_indent = 0.36 * (self.text_stop - MARGIN)
        self.indent = min(14, most_indent / max(*map(scene.depth, scene.ends), 1))
        self.areas: dict[int, Area] = {}  # of the nodes, once they are drawn
        #: For each node, the depths of the guide lines that pass it on their way to a later node.
        self.guides: dict[int, list[int]] = {scene.root: []}
        for node in sorted(scene.opened):
            first, second = scene.children(node)
            self.guides[first] = [*self.guides[node], scene.depth(node)]
            self.guides[second] = self.guides[node]

    def _measure_columns(self) -> None:
        """Find the width of each column of figures. It is 0 if the scene has no such column."""
        scene = self.scene
        labels, amounts = zip(*map(scene.outcome, scene.nodes), strict=True)
        self.label_width = min(max(width_of(label, True) for label in labels), 90)
        self.amount_width = max(width_of(text, True) for text in (*amounts, self.title))
        self.adjusted_width = self.tested_width = 0.0
        if adjusted := [text for text in map(scene.adjusted, scene.nodes) if text]:
            self.adjusted_width = max(map(width_of, (*adjusted, scene.adjusted_title))) + 10
        if scene.held_out is not None:
            widths = (width_of(scene.tested(node)[1], True) for node in scene.nodes)
            self.tested_width = max(52.0, *widths) + 8

    def _place_columns(self, gauge_width: float) -> None:
        """Find where each column ends, from the right."""
        id_width = max(width_of(str(max(self.scene.nodes))), 28)
        self.tested_stop = self.adjusted_stop = self.width - MARGIN - id_width - 12
        if self.tested_width:
            self.adjusted_stop -= self.tested_width + _SHARE_WIDTH
        self._place_gauge(self.adjusted_stop - self.adjusted_width, gauge_width)
        self.bar_width = 22 if gauge_width == _WIDE_GAUGE else 0  # for the share of the rows
        self.rows_stop = self.label_stop - self.label_width - self.bar_width - 10
        rows_width = width_of(f"! {self.tree.n_rows[self.scene.root]:,}", True)
        self.text_stop = self.rows_stop - rows_width - 4

    def _place_gauge(self, stop: float, width: float) -> None:
        self.gauge_stop = stop
        self.gauge_start = stop - width
        self.amount_stop = self.gauge_start - 12
        self.label_stop = self.amount_stop - self.amount_width - 6

    def draw(self, canvas: Canvas, y: float) -> float:
        """Draw from `y` down, and return where it ends."""
        y = self.draw_titles(canvas, y)
        for node in self.scene.nodes:
            y = self.draw_entry(canvas, node, y)
        return y

    def draw_titles(self, canvas: Canvas, top: float) -> float:
        """Draw the line of column titles, and return where it ends."""
        y = top + 6
        ((_, low), (_, high)) = self.gauge.marks
        titles = [(self.amount_stop, self.title)]
        if not self.is_stacked:
            titles += [(self.rows_stop, "rows"), (self.width - MARGIN, "node")]
            if self.adjusted_width:
                titles += [(self.adjusted_stop, self.scene.adjusted_title)]
            if self.tested_width:
                titles += [(self.tested_stop - self.tested_width, self.scene.given.title)]
                titles += [(self.tested_stop, "outcome")]
        gauge_width = self.gauge_stop - self.gauge_start
        if width_of(f"{low} {high}") < gauge_width:
            canvas.text(self.gauge_start, y, (low, "muted"))
        if width_of(high) < gauge_width + 8:
            titles += [(self.gauge_stop, high)]
        for x, title in titles:
            canvas.text(x, y, (title, "muted"), anchor="end")
        return y + 10

    def text_start(self, node: int) -> float:
        """Where a node's condition begins."""
        return MARGIN + self.indent * self.scene.depth(node)

    def draw_entry(self, canvas: Canvas, node: int, top: float) -> float:
        """Draw one node, and return where it ends."""
        scene = self.scene
        y = top + ROW_HEIGHT / 2
        is_end = node not in self.scene.opened
        style = "ink b" if is_end else "ink" if node in scene.path else "muted"
        lines = self._lines(node, style)
        height = ROW_HEIGHT + (len(lines) - 1) * LINE_HEIGHT
        self.areas[node] = MARGIN - 6, top, self.width - 2 * MARGIN + 12, height
        if node in scene.path:
            canvas.box(*self.areas[node], "glow")
        self._draw_guides(canvas, node, top, height)
        for i, spans in enumerate(lines):
            canvas.text(self.text_start(node), y + i * LINE_HEIGHT, *spans)
        canvas.text(self.amount_stop, y, (scene.outcome(node)[1], style), anchor="end")
        if not self.is_stacked:
            self._draw_figures(canvas, node, y, style)
        track = Track(canvas, self.gauge_start, self.gauge_stop, y, 12 if is_end else 4)
        self.gauge.draw(node, track)
        if self.gauge.reference is not None:
            x = track.at(self.gauge.reference)
            canvas.stroke(f"M{x:.1f} {top + 2:.0f}v{ROW_HEIGHT - 4}", "muted", dashed=True)
        return top + height

    def _draw_figures(self, canvas: Canvas, node: int, y: float, style: str) -> None:
        scene = self.scene
        rows = f"{self.tree.n_rows[node]:,}"
        span = ("! " + rows, "warn b") if scene.is_tiny(node) else (rows, style)
        canvas.text(self.rows_stop, y, span, anchor="end")
        if self.bar_width:
            length = max(self.bar_width * scene.share(node), 0.7)
            canvas.box(self.rows_stop + 4, y - 3, length, 6, "line")
        label = shorten(scene.outcome(node)[0], self.label_width, True)
        canvas.text(self.label_stop, y, (label, style), anchor="end")
        if adjusted := scene.adjusted(node):
            canvas.text(self.adjusted_stop, y, (adjusted, style.removesuffix(" b")), anchor="end")
        if self.tested_width:
            share, tested = scene.tested(node)
            canvas.text(self.tested_stop - self.tested_width, y, (share, "muted"), anchor="end")
            canvas.text(self.tested_stop, y, (tested, style), anchor="end")
        canvas.text(self.width - MARGIN, y, (str(node), "muted"), anchor="end")

    def _draw_guides(self, canvas: Canvas, node: int, top: float, height: float) -> None:
        if node != self.scene.root:
            xs = (MARGIN + self.indent * depth + 3.5 for depth in self.guides[node])
            path = "".join(f"M{x:.0f} {top:.0f}v{height:.0f}" for x in xs)
            x = self.text_start(node) - self.indent + 3.5
            path += f"M{x:.0f} {top:.0f}v{ROW_HEIGHT // 2}h{max(self.indent - 6, 2):.0f}"
            canvas.stroke(path)

    def _lines(self, node: int, style: str) -> list[list[Span]]:
        """A node's condition and remarks, and when stacked its figures."""
        start = self.text_start(node)
        room = self.text_stop - start
        lines = _flowed([(self.scene.condition(node, room), style), *self._remarks(node)], room)
        if self.is_stacked:
            lines += _flowed(self._figures_in_words(node, style), self.width - MARGIN - start)
        return lines

    def _remarks(self, node: int) -> list[Span]:
        scene = self.scene
        parent = int(self.tree.parent[node])
        remarks = list[Span]()
        if node != scene.root and node in scene.path:
            remarks.append((f"row: {scene.path[parent]}", "path b"))
        if node not in scene.opened:
            remarks.append((scene.blend(node), "path"))
        if node != scene.root and (badge := scene.badges.get(parent)):
            remarks.append((badge.text.split(",")[0], "mark" if badge.share >= 0.5 else "warn"))
        if node != scene.root and self.tree.is_by_hand(parent):
            remarks.append((words.BY_HAND, "mark"))
        if folded := scene.folded(node):
            remarks.append((f"+ {', '.join(folded)}", "muted"))
        return remarks

    def _figures_in_words(self, node: int, style: str) -> list[Span]:
        scene = self.scene
        rows = count(int(self.tree.n_rows[node]), "row")
        spans = [(scene.outcome(node)[0], style), (f"#{node}", "muted")]
        spans.append(("! " + rows, "warn b") if scene.is_tiny(node) else (rows, "muted"))
        if adjusted := scene.adjusted(node):
            spans.append((f"{adjusted} {scene.adjusted_title}", "muted"))
        if scene.held_out is not None:
            share, tested = scene.tested(node)
            spans.append((f"{scene.given.title}: {tested} in {share} of {scene.unit}", "muted"))
        return spans


def _flowed(spans: list[Span], room: float) -> list[list[Span]]:
    """Spans in lines. A span that does not fit beside the one before starts a new line."""
    lines: list[list[Span]] = []
    for text, style in spans:
        if not text:
            continue
        beside = [*lines[-1], (f"  {text}", style)] if lines else []
        if beside and sum(width_of(x, " b" in kind) for x, kind in beside) <= room:
            lines[-1] = beside
        else:
            lines += [[(line, style)] for line in wrap(text, room, _MOST_LINES, " b" in style)]
    return lines
