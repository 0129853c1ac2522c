"""The top-down layout of a picture, for a few leaves.

Each end has a column, and each split owns the columns of the ends under it. Text stays within its
node's columns, so nothing can overlap. All lengths are in pixels, and y grows downwards.
"""

from typing import NamedTuple

from treejit.display.canvas import MARGIN, Area, Canvas, Span, Track, is_bold, wrap_span
from treejit.display.gauges import Gauge
from treejit.display.scene import Scene
from treejit.display.typography import LINE_HEIGHT, widest_number, width_of
from treejit.model import words

#: The width of the narrowest column.
LEAST_COLUMN = 80
_WIDEST_TEXT = 320
_BEND_HEIGHT = 26  # the height in which an edge moves across
_GAUGE_HEIGHT = 84
_METER_SPACE = (" " * 20, "ink")  # a blank line, over which a badge's meter is drawn


class _Edge(NamedTuple):
    """The heights of an edge whose lower end is not yet known."""

    top: float  # where the edge leaves the parent's box
    bend_bottom: float  # where the edge has come to lie above the child


class Diagram:
    """The top-down layout: a box for each split, and a row of upright gauges for the ends."""

    def __init__(self, scene: Scene, gauge: Gauge) -> None:
        self.scene = scene
        self.gauge = gauge
        self.tree = scene.model.tree
        n_columns = len(scene.ends)
        #: Where the first column starts. The labels of the gauges' axis lie to its left.
        self.left = MARGIN + max(width_of(label) for _, label in gauge.upright_marks)
        even_width = (scene.width - MARGIN - self.left) / n_columns
        self.column_width = max(even_width, self._least_column_width())
        self.width = max(self.left + self.column_width * n_columns + MARGIN, scene.width)
        #: The middle of each node.
        self.x: dict[int, float] = {}
        #: The width that each node's text may take.
        self.room: dict[int, float] = {}
        #: Where each node lies, once it is drawn.
        self.areas: dict[int, Area] = {}
        self._place_nodes()

    def _least_column_width(self) -> float:
        """Return a width in which every threshold above an end is whole."""
        scene = self.scene
        predicates = [scene.predicate(node, 0) for node in scene.ends if node != scene.root]
        return max(LEAST_COLUMN, widest_number(" ".join(predicates)) + 6)

    def _place_nodes(self) -> None:
        """Put each end in the middle of its column, and each split between its children."""
        scene = self.scene
        starts = {}  # of the columns that each node owns
        stops = {}
        for i, node in enumerate(scene.ends):
            self.x[node] = self.left + (i + 0.5) * self.column_width
            starts[node] = self.x[node] - self.column_width / 2
            stops[node] = self.x[node] + self.column_width / 2
        for node in sorted(scene.opened, reverse=True):  # children come before their parents
            left_child, right_child = scene.children(node)
            self.x[node] = (self.x[left_child] + self.x[right_child]) / 2
            starts[node] = starts[left_child]
            stops[node] = stops[right_child]
        for node, x in self.x.items():
            half_width = min(x - starts[node], stops[node] - x)
            self.room[node] = min(2 * half_width - 6, _WIDEST_TEXT)

    def draw(self, canvas: Canvas, y: float) -> float:
        """Draw the tree from `y` down, a level at a time, and return its bottom."""
        scene = self.scene
        front = Canvas()  # for the boxes and words, which must lie over the edges
        unfinished_edges: dict[int, _Edge] = {}  # by child
        splits = [] if scene.is_end(scene.root) else [scene.root]
        while splits:
            bottoms = {node: self._draw_split(front, node, y) for node in splits}
            for node in set(splits) & set(unfinished_edges):
                self._draw_edge(canvas, node, unfinished_edges.pop(node), y)

            bend_bottom = max(bottoms.values()) + _BEND_HEIGHT
            children = []
            for node in splits:
                for child in scene.children(node):
                    children.append(child)
                    unfinished_edges[child] = _Edge(bottoms[node], bend_bottom)
            y = max(self._draw_predicate(front, child, bend_bottom) for child in children) + 8
            splits = [child for child in children if child in scene.opened]

        for node, edge in unfinished_edges.items():  # these lead to the ends
            self._draw_edge(canvas, node, edge, y + 4)
        canvas.shapes += front.shapes
        return self._draw_ends(canvas, y + 10)

    def _draw_edge(self, canvas: Canvas, node: int, edge: _Edge, bottom: float) -> None:
        """Draw the edge into a node, as thick as the node's share of the rows."""
        thickness = 1 + 13 * self.scene.share(node)
        is_left_child = node % 2 == 1
        offset = -thickness / 2 if is_left_child else thickness / 2
        start_x = self.x[int(self.tree.parent[node])] + offset
        end_x = self.x[node]
        bend_top = edge.bend_bottom - _BEND_HEIGHT
        bend_middle = edge.bend_bottom - _BEND_HEIGHT / 2
        path = (
            f"M{start_x:.1f} {edge.top - 2:.1f}V{bend_top:.1f}"
            f"C{start_x:.1f} {bend_middle + 6:.1f} {end_x:.1f} {bend_middle - 8:.1f} "
            f"{end_x:.1f} {edge.bend_bottom:.1f}V{bottom:.1f}"
        )
        canvas.stroke(path, "path" if node in self.scene.path else "line", thickness)

    def _area_of(self, node: int, top: float, lines: list[Span], padding: int) -> Area:
        """Return the rectangle that holds some lines of text, centred on a node."""
        width = max(width_of(text, is_bold(style)) for text, style in lines) + 3 * padding
        height = len(lines) * LINE_HEIGHT + 2 * padding
        return self.x[node] - width / 2, top, width, height

    def _draw_lines(
        self, canvas: Canvas, node: int, top: float, lines: list[Span], padding: int = 0
    ) -> float:
        """Draw lines of text centred on a node, and return the bottom of their padding."""
        for i, line in enumerate(lines):
            y = top + padding + (i + 0.5) * LINE_HEIGHT
            canvas.text(self.x[node], y, line, anchor="middle")
        return top + (len(lines) * LINE_HEIGHT + 2 * padding)

    def _draw_predicate(self, canvas: Canvas, node: int, top: float) -> float:
        """Draw the words on the edge into a node, and return their bottom."""
        room = self.room[node]
        text = self.scene.predicate(node, 2.2 * room)
        if width_of(text) > room:  # keep these two words on one line
            text = text.replace(" or missing", " or\xa0missing")
        style = "path" if node in self.scene.path else "ink"
        lines = wrap_span(text, style, room, most_lines=9)
        canvas.box(*self._area_of(node, top, lines, padding=1), "paper", radius=5)
        return self._draw_lines(canvas, node, top, lines, padding=1)

    def _draw_split(self, canvas: Canvas, node: int, top: float) -> float:
        """Draw a split's box, and return its bottom."""
        lines = self._split_lines(node)
        self.areas[node] = self._area_of(node, top, lines, padding=4)
        canvas.box(*self.areas[node], "glow" if node in self.scene.path else "faint", radius=5)
        bottom = self._draw_lines(canvas, node, top, lines, padding=4)
        badge = self.scene.badges.get(node)
        if badge is not None:
            x = self.x[node]
            badge.draw(Track(canvas, x - 36, x + 36, middle=bottom - 11, thickness=6))
        return bottom

    def _split_lines(self, node: int) -> list[Span]:
        """Return the lines of text in a split's box."""
        scene = self.scene
        room = self.room[node] - 12
        lines = []
        for subject in scene.subjects(node):
            lines += wrap_span(subject, "ink b", room, most_lines=2)

        facts = [f"#{node}", self._rows_text(node)]
        adjusted = ""
        if not scene.caption(node):  # a value that needs a caption is left out of the box
            facts.append(scene.value_text(node))
            adjusted = self._adjusted_text(node)
        lines += wrap_span(" · ".join(facts), "muted", room, most_lines=4)
        if adjusted:
            lines += wrap_span(adjusted, "muted", room, most_lines=2)

        if scene.held_out is not None:
            lines += wrap_span(self._held_out_text(node), "muted", room, most_lines=3)
        if self.tree.is_by_hand(node):
            lines += wrap_span(words.BY_HAND, "mark b", room, most_lines=2)
        if node in scene.path:
            lines += wrap_span(f"this row: {scene.path[node]}", "path b", room, most_lines=4)
        badge = scene.badges.get(node)
        if badge is not None:
            style = "warn" if badge.is_warning else "ink"
            lines += wrap_span(badge.text, style, room, most_lines=3)
            lines.append(_METER_SPACE)
        return lines

    def _rows_text(self, node: int) -> str:
        """Return a node's training rows, with their share if held-out shares are shown too."""
        scene = self.scene
        if scene.held_out is None:
            return scene.rows_text(node)
        share = words.percent(scene.share(node))
        if scene.training_unit != "rows":
            share += f" of {scene.training_unit}"
        return f"{scene.rows_text(node)} ({share})"

    def _adjusted_text(self, node: int) -> str:
        value = self.scene.adjusted_text(node)
        return f"{value} {self.scene.adjusted_title}" if value else ""

    def _held_out_text(self, node: int) -> str:
        scene = self.scene
        share, value = scene.tested(node)
        text = f"{scene.given.title}: {share}\xa0of\xa0{scene.unit}"
        if scene.has_common_column:
            text += f" · {value}"
        return text

    def _draw_ends(self, canvas: Canvas, top: float) -> float:
        """Draw each end's gauge with its text underneath, and return the lowest text's bottom."""
        base = top + _GAUGE_HEIGHT
        thickness = min(self.column_width * self.gauge.upright_share, self.gauge.upright_thickness)
        bottom = top
        for node in self.scene.ends:
            track = Track(canvas, base, top, self.x[node], thickness, is_upright=True)
            self.gauge.draw(node, track)
            text_bottom = self._draw_lines(canvas, node, base + 8, self._end_lines(node))
            bottom = max(bottom, text_bottom)
        self._draw_axis(canvas, track)  # all the tracks have the same heights

        width = min(self.column_width - 4, 140)
        for node in self.scene.ends:
            self.areas[node] = (self.x[node] - width / 2, top - 6, width, bottom - top + 10)
        return bottom

    def _end_lines(self, node: int) -> list[Span]:
        """Return the lines of text under an end's gauge."""
        scene = self.scene
        value_style = "path b" if node in scene.path else "ink b"
        spans = [
            (scene.caption(node), value_style),
            (scene.value_text(node), value_style),
            (self._adjusted_text(node), "ink"),
        ]
        spans += [(detail, "ink") for detail in scene.model.leaves.details(node)]
        if scene.is_tiny(node):
            spans.append((f"! {self._rows_text(node)}", "warn"))
        else:
            spans.append((self._rows_text(node), "muted"))
        if scene.held_out is not None:
            share, value = scene.tested(node)
            spans.append((f"{scene.given.title}: {value}", "ink"))
            spans.append((f"{share} of {scene.unit}", "muted"))
        spans.append((scene.blend_text(node), "path"))
        spans.append((f"#{node}", "muted"))
        if scene.is_folded(node):
            size, value_range = scene.subtree_texts(node)
            spans.append((f"+ {size}", "muted"))
            spans.append((value_range, "muted"))

        lines = []
        for text, style in spans:
            if text:
                lines += wrap_span(text, style, self.room[node], most_lines=3)
        return lines

    def _draw_axis(self, canvas: Canvas, track: Track) -> None:
        """Draw the labels of the gauges' axis, and a dashed line at the overall value."""
        for place, label in self.gauge.upright_marks:
            canvas.text(self.left, track.at(place), (label, "muted"), anchor="end")
        if self.gauge.reference is not None:
            y = track.at(self.gauge.reference)
            right = self.width - MARGIN
            canvas.stroke(f"M{self.left + 4:.1f} {y:.1f}H{right:.0f}", "muted", dashed=True)
