"""What surrounds a tree in either layout: heading, legend and footnotes."""

from treejit.display.canvas import MARGIN, Canvas, wrap_span
from treejit.display.gauges import Gauge
from treejit.display.scene import Scene
from treejit.display.typography import LINE_HEIGHT, shorten, width_of, wrap

_MOST_LINES = 24
_WIDEST_FONT = 1.12  # DejaVu Sans, which stands in where there is no Helvetica


def draw_heading(canvas: Canvas, scene: Scene, gauge: Gauge) -> float:
    """Draw all that lies above the tree, and return its bottom."""
    room = scene.width - 2 * MARGIN
    y: float = MARGIN + 8
    if scene.title:
        for line in wrap_span(scene.title, "ink b", room, most_lines=6):
            canvas.text(MARGIN, y, line)
            y += LINE_HEIGHT + 5
    y = _draw_facts(canvas, scene, y, room)
    y = _draw_legend(canvas, gauge, y + LINE_HEIGHT + 4, room)
    return y + 18


def _draw_facts(canvas: Canvas, scene: Scene, y: float, room: float) -> float:
    """Draw the target's name and the facts on the tree, and return the last line's y."""
    target, facts = scene.heading
    target = shorten(target, min(220, room / 2), bold=True)
    first_line, *more_lines = wrap(f" · {facts}", room - width_of(target, bold=True), _MOST_LINES)
    canvas.text(MARGIN, y, (target, "ink b"), (first_line, "ink"))
    if scene.root != 0:
        more_lines += wrap(f"Under node {scene.root}: {scene.rule(scene.root)}", room, _MOST_LINES)
    for line in more_lines:
        y += LINE_HEIGHT + 2
        canvas.text(MARGIN, y, (line, "ink"))
    return y


def _draw_legend(canvas: Canvas, gauge: Gauge, y: float, room: float) -> float:
    """Draw the gauge's colours and their meanings, and return the last line's y."""
    x = 0.0
    for colour, meaning in gauge.legend:
        swatch_width = 14 if colour else 0
        text = shorten(meaning, 240 if colour else min(400, room))
        if x + swatch_width + width_of(text) > room:
            x = 0.0
            y += LINE_HEIGHT + 2
        if colour:
            canvas.box(MARGIN + x, y - 5, 10, 10, colour, radius=2)
        canvas.text(MARGIN + x + swatch_width, y, (text, "muted"))
        x += swatch_width + width_of(text) * _WIDEST_FONT + 4
    return y


def draw_footnotes(canvas: Canvas, scene: Scene, y: float) -> float:
    """Draw the footnotes from `y` down, and return the picture's height."""
    room = scene.width - 2 * MARGIN
    for text, style in scene.footnotes:
        for line in wrap_span(text, style, room, _MOST_LINES):
            y = y + LINE_HEIGHT + 1
            canvas.text(MARGIN, y, line)
    return y + MARGIN + 2
