"""The layout of a picture with one entry for each node.

Each entry is drawn alone, so a page can fold the entries. A condition wraps onto as many lines as
it needs. Where the columns of figures would leave the condition too little room, as on a phone, the
outline is *stacked*: all figures but the prediction move to a line under the condition.

From left to right the columns are these. Those in brackets are not in every outline.

    condition, rows, [bar of rows], [caption], value, gauge, [adjusted value], [held out], node id

Figures are aligned to the right, so a column's place is its `stop`. All lengths are in pixels.
"""

from treejit.display.canvas import MARGIN, Area, Canvas, Span, Track, is_bold, wrap_span
from treejit.display.gauges import Gauge
from treejit.display.scene import Scene
from treejit.display.typography import LINE_HEIGHT, shorten, width_of
from treejit.model import words

ROW_HEIGHT = 20
_WIDE_GAUGE = 118
_NARROW_GAUGE = 52
_THIN_TRACK = 4  # of a split
_HELD_OUT_SHARE_WIDTH = 56
_AMPLE_ROOM = 280  # with less for the conditions and their indents, the gauge is narrow
_LEAST_ROOM = 145  # with less, the outline is stacked
_MOST_LINES = 12


class Outline:
    """The layout with an indented entry for each node, and columns of figures beside it."""

    #: Where the conditions must end.
    text_stop: float

    def __init__(self, scene: Scene, gauge: Gauge) -> None:
        self.scene = scene
        self.gauge = gauge
        self.tree = scene.model.tree
        self.width = scene.width
        self.value_title = scene.value_qualifier.split(" ")[0] or scene.model.leaves.value_heading
        #: Where each node lies, once it is drawn.
        self.areas: dict[int, Area] = {}

        self._measure_columns()
        self._place_columns(_WIDE_GAUGE)
        if self.text_stop - MARGIN < _AMPLE_ROOM:
            self._place_columns(_NARROW_GAUGE)
        self.is_stacked = self.text_stop - MARGIN < _LEAST_ROOM
        if self.is_stacked:
            self._place_gauge(self.width - MARGIN, _NARROW_GAUGE)
            self.text_stop = self.caption_stop

        deepest = max(scene.depth(node) for node in scene.ends)
        room_for_indents = 0.36 * (self.text_stop - MARGIN)
        self.indent = min(14, room_for_indents / max(deepest, 1))
        self.guides = _guides(scene)

    def _measure_columns(self) -> None:
        """Find the width of each column of figures, which is 0 if the scene has no such column."""
        scene = self.scene
        captions = [scene.caption(node) for node in scene.nodes]
        self.caption_width = min(_widest(captions, bold=True), 90)

        values = [scene.value_text(node) for node in scene.nodes]
        self.value_width = _widest([*values, self.value_title], bold=True)

        self.adjusted_width = 0.0
        adjusted_values = [scene.adjusted_text(node) for node in scene.nodes]
        if any(adjusted_values):
            self.adjusted_width = _widest([*adjusted_values, scene.adjusted_title], bold=False) + 10

        self.held_out_width = 0.0
        if scene.held_out is not None:
            held_out_values = [value for _, value in map(scene.tested, scene.nodes)]
            self.held_out_width = max(52.0, _widest(held_out_values, bold=True)) + 8

    def _place_columns(self, gauge_width: float) -> None:
        """Find where each column ends, working from the right."""
        id_width = max(width_of(str(max(self.scene.nodes))), 28)
        self.held_out_stop = self.width - MARGIN - id_width - 12
        self.held_out_share_stop = self.held_out_stop - self.held_out_width
        self.adjusted_stop = self.held_out_stop
        if self.held_out_width:
            self.adjusted_stop -= self.held_out_width + _HELD_OUT_SHARE_WIDTH
        self._place_gauge(self.adjusted_stop - self.adjusted_width, gauge_width)
        self.bar_width = 22 if gauge_width == _WIDE_GAUGE else 0
        self.rows_stop = self.caption_stop - self.caption_width - self.bar_width - 10
        rows_width = width_of(f"! {self.tree.n_rows[self.scene.root]:,}", bold=True)
        self.text_stop = self.rows_stop - rows_width - 4

    def _place_gauge(self, stop: float, width: float) -> None:
        """Place the gauge, and the value and caption to its left."""
        self.gauge_stop = stop
        self.gauge_start = stop - width
        self.value_stop = self.gauge_start - 12
        self.caption_stop = self.value_stop - self.value_width - 6

    def text_start(self, node: int) -> float:
        """Return where a node's condition begins."""
        return MARGIN + self.indent * self.scene.depth(node)

    def draw(self, canvas: Canvas, y: float) -> float:
        """Draw the titles and all entries from `y` down, and return their bottom."""
        y = self.draw_titles(canvas, y)
        for node in self.scene.nodes:
            y = self.draw_entry(canvas, node, y)
        return y

    def draw_titles(self, canvas: Canvas, top: float) -> float:
        """Draw the line of column titles, and return its bottom."""
        y = top + 6
        titles = [(self.value_stop, self.value_title)]
        if not self.is_stacked:
            titles.append((self.rows_stop, "rows"))
            titles.append((self.width - MARGIN, "node"))
            if self.adjusted_width:
                titles.append((self.adjusted_stop, self.scene.adjusted_title))
            if self.held_out_width:
                titles.append((self.held_out_share_stop, self.scene.given.title))
                titles.append((self.held_out_stop, "outcome"))

        low_label, high_label = (label for _, label in self.gauge.marks)
        gauge_width = self.gauge_stop - self.gauge_start
        if width_of(f"{low_label} {high_label}") < gauge_width:
            canvas.text(self.gauge_start, y, (low_label, "muted"))
        if width_of(high_label) < gauge_width + 8:
            titles.append((self.gauge_stop, high_label))

        for stop, title in titles:
            canvas.text(stop, y, (title, "muted"), anchor="end")
        return y + 10

    def draw_entry(self, canvas: Canvas, node: int, top: float) -> float:
        """Draw one node's entry, and return its bottom."""
        scene = self.scene
        y = top + ROW_HEIGHT / 2
        style = self._style(node)
        lines = self._lines(node, style)
        thickness = self.gauge.level_thickness if scene.is_end(node) else _THIN_TRACK
        gauge_height = max(ROW_HEIGHT, thickness + 6)
        height = max(ROW_HEIGHT + (len(lines) - 1) * LINE_HEIGHT, gauge_height)
        self.areas[node] = (MARGIN - 6, top, self.width - 2 * MARGIN + 12, height)
        if node in scene.path:
            canvas.box(*self.areas[node], "glow")
        if node != scene.root:
            self._draw_guides(canvas, node, top, height)
        for i, spans in enumerate(lines):
            canvas.text(self.text_start(node), y + i * LINE_HEIGHT, *spans)
        canvas.text(self.value_stop, y, (scene.value_text(node), style), anchor="end")
        if not self.is_stacked:
            self._draw_figures(canvas, node, y, style)
        track = Track(canvas, self.gauge_start, self.gauge_stop, top + gauge_height / 2, thickness)
        self._draw_gauge(track, node, top)
        return top + height

    def _style(self, node: int) -> str:
        if self.scene.is_end(node):
            return "ink b"
        return "ink" if node in self.scene.path else "muted"

    def _draw_gauge(self, track: Track, node: int, top: float) -> None:
        self.gauge.draw(node, track)
        if self.gauge.reference is not None:
            x = track.at(self.gauge.reference)
            track.canvas.stroke(f"M{x:.1f} {top + 2:.0f}v{ROW_HEIGHT - 4}", "muted", dashed=True)

    def _draw_figures(self, canvas: Canvas, node: int, y: float, style: str) -> None:
        """Draw the columns that a stacked outline lacks."""
        scene = self.scene
        rows = f"{self.tree.n_rows[node]:,}"
        rows_span = (f"! {rows}", "warn b") if scene.is_tiny(node) else (rows, style)
        canvas.text(self.rows_stop, y, rows_span, anchor="end")
        if self.bar_width:
            length = max(self.bar_width * scene.share(node), 0.7)
            canvas.box(self.rows_stop + 4, y - 3, length, 6, "line")
        caption = shorten(scene.caption(node), self.caption_width, bold=True)
        canvas.text(self.caption_stop, y, (caption, style), anchor="end")
        adjusted = scene.adjusted_text(node)
        if adjusted:
            canvas.text(self.adjusted_stop, y, (adjusted, style.removesuffix(" b")), anchor="end")
        if self.held_out_width:
            share, value = scene.tested(node)
            canvas.text(self.held_out_share_stop, y, (share, "muted"), anchor="end")
            canvas.text(self.held_out_stop, y, (value, style), anchor="end")
        canvas.text(self.width - MARGIN, y, (str(node), "muted"), anchor="end")

    def _draw_guides(self, canvas: Canvas, node: int, top: float, height: float) -> None:
        """Draw the lines that pass an entry, and the elbow that leads into the entry."""
        path = ""
        for depth in self.guides[node]:
            x = MARGIN + self.indent * depth + 3.5
            path += f"M{x:.0f} {top:.0f}v{height:.0f}"
        elbow_x = self.text_start(node) - self.indent + 3.5
        path += f"M{elbow_x:.0f} {top:.0f}v{ROW_HEIGHT // 2}h{max(self.indent - 6, 2):.0f}"
        canvas.stroke(path)

    def _lines(self, node: int, style: str) -> list[list[Span]]:
        """Return the lines of a node's condition and notes, and when stacked of its figures."""
        start = self.text_start(node)
        room = self.text_stop - start
        condition = (self.scene.condition(node, room), style)
        lines = _flowed([condition, *self._notes(node)], room)
        if self.is_stacked:
            lines += _flowed(self._figures_in_words(node, style), self.width - MARGIN - start)
        return lines

    def _notes(self, node: int) -> list[Span]:
        """Return what follows a node's condition. That condition is of the parent's split."""
        scene = self.scene
        parent = int(self.tree.parent[node])
        has_condition = node != scene.root
        notes = []
        if has_condition and node in scene.path:
            notes.append((f"row: {scene.path[parent]}", "path b"))
        if scene.is_end(node):
            notes.append((scene.blend_text(node), "path"))
            notes.append((", ".join(scene.model.leaves.details(node)), "muted"))
        if has_condition and parent in scene.badges:
            badge = scene.badges[parent]
            notes.append((badge.text.split(",")[0], "warn" if badge.is_warning else "mark"))
        if has_condition and self.tree.is_by_hand(parent):
            notes.append((words.BY_HAND, "mark"))
        if scene.is_folded(node):
            notes.append((f"+ {', '.join(scene.subtree_texts(node))}", "muted"))
        return notes

    def _figures_in_words(self, node: int, style: str) -> list[Span]:
        """Return the figures of a stacked entry, with the words that column titles would give."""
        scene = self.scene
        spans = [(scene.caption(node), style), (f"#{node}", "muted")]
        if scene.is_tiny(node):
            spans.append((f"! {scene.rows_text(node)}", "warn b"))
        else:
            spans.append((scene.rows_text(node), "muted"))
        adjusted = scene.adjusted_text(node)
        if adjusted:
            spans.append((f"{adjusted} {scene.adjusted_title}", "muted"))
        if scene.held_out is not None:
            share, value = scene.tested(node)
            spans.append((f"{scene.given.title}: {value} in {share} of {scene.unit}", "muted"))
        return spans


def _widest(texts: list[str], bold: bool) -> float:
    return max(width_of(text, bold) for text in texts)


def _guides(scene: Scene) -> dict[int, list[int]]:
    """Return for each node the depths of the lines that pass it on their way to a later node."""
    guides: dict[int, list[int]] = {scene.root: []}
    for node in sorted(scene.opened):
        left_child, right_child = scene.children(node)
        guides[left_child] = [*guides[node], scene.depth(node)]
        guides[right_child] = guides[node]
    return guides


def _flowed(spans: list[Span], room: float) -> list[list[Span]]:
    """Arrange spans in lines. A span that does not fit beside the one before starts a new line."""
    lines: list[list[Span]] = []
    for text, style in spans:
        if not text:
            continue
        if lines:
            longer_line = [*lines[-1], (f"  {text}", style)]
            if _line_width(longer_line) <= room:
                lines[-1] = longer_line
                continue
        for span in wrap_span(text, style, room, _MOST_LINES):
            lines.append([span])
    return lines


def _line_width(spans: list[Span]) -> float:
    return sum(width_of(text, is_bold(style)) for text, style in spans)
