"""What surrounds a tree in either layout: heading, legend and footnotes."""

from treejit.display.canvas import MARGIN, Canvas
from treejit.display.gauges import Gauge
from treejit.display.scene import Scene
from treejit.display.typography import LINE_HEIGHT, shorten, width_of, wrap

_MOST_LINES = 24
_WIDEST_FONT = 1.12  # DejaVu Sans, which stands in where there is no Helvetica


def draw_heading(canvas: Canvas, scene: Scene, gauge: Gauge) -> float:
    """Draw the top of the picture, and return where it ends."""
    target, facts = scene.heading
    room = scene.width - 2 * MARGIN
    y = MARGIN + 8
    target = shorten(target, min(220, room / 2), True)
    for line in wrap(scene.title, room, 6, True) if scene.title else ():
        canvas.text(MARGIN, y, (line, "ink b"))
        y += LINE_HEIGHT + 5
    first, *rest = wrap(" · " + facts, room - width_of(target, True), _MOST_LINES)
    canvas.text(MARGIN, y, (target, "ink b"), (first, "ink"))
    if scene.root:
        rest += wrap(f"Under node {scene.root}: {scene.rule(scene.root)}", room, _MOST_LINES)
    for line in rest:
        canvas.text(MARGIN, y := y + LINE_HEIGHT + 2, (line, "ink"))
    x = 0.0
    y = y + LINE_HEIGHT + 4
    for colour, meaning in gauge.legend:
        meaning = shorten(meaning, 240 if colour else min(400, room))
        indent = 14 * bool(colour)
        if x + indent + width_of(meaning) > room:
            x = 0.0
            y = y + LINE_HEIGHT + 2
        if colour:
            canvas.box(MARGIN + x, y - 5, 10, 10, colour, 2)
        canvas.text(MARGIN + x + indent, y, (meaning, "muted"))
        x += indent + width_of(meaning) * _WIDEST_FONT + 4
    return y + 18


def draw_footnotes(canvas: Canvas, scene: Scene, y: float) -> float:
    """Draw the bottom of the picture from `y` on, and return the picture's height."""
    for text, style in scene.footnotes:
        for line in wrap(text, scene.width - 2 * MARGIN, _MOST_LINES, " b" in style):
            canvas.text(MARGIN, y := y + LINE_HEIGHT + 1, (line, style))
    return y + MARGIN + 2
