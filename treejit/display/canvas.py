"""Drawing SVG. All text passes through here, and is escaped."""

import re
from collections.abc import Iterable
from html import escape
from typing import NamedTuple

from treejit.display.typography import FONT_SIZE, FONTS, wrap

#: The usual width of a picture, and the space around its content, in pixels.
WIDTH = 720
MARGIN = 12

#: Okabe and Ito's colours, then three of Paul Tol's; all stay distinct with colour blindness.
CLASS_COLOURS = (
    "#3A8FC7", "#D55E00", "#009E73", "#E6B800", "#CC79A7", "#8FD0F5",
    "#882255", "#5B4FC0", "#999933",
)  # fmt: skip
#: The colours of a value that is below the overall value, and of one that is above.
BELOW = CLASS_COLOURS[0]
ABOVE = CLASS_COLOURS[1]

#: Colours by role, on a light and on a dark page.
_ROLES = {
    "paper": ("#ffffff", "#1b1f24"),
    "ink": ("#1f2328", "#eceff2"),
    "muted": ("#59636e", "#a5aeb8"),
    "line": ("#b4bcc5", "#59636e"),
    "faint": ("#eef1f4", "#2b3138"),
    "path": ("#6f35c9", "#c6a4ff"),
    "glow": ("#f1eafc", "#352a4d"),
    "mark": ("#00735a", "#5fd4b1"),
    "warn": ("#9a5b00", "#f0b849"),
}
_BASE_CSS = (
    f"text{{font-family:{FONTS};font-size:{FONT_SIZE}px}}.b{{font-weight:bold}}path{{fill:none}}"
)
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]+(?: [\u0590-\u08ff]+)*")

#: A rectangle's left, top, width and height.
Area = tuple[float, float, float, float]

#: A piece of a line of text, and its style: a role, with " b" added for bold.
Span = tuple[str, str]


def is_bold(style: str) -> bool:
    """Whether a span's style is a bold one."""
    return style.endswith(" b")


def wrap_span(text: str, style: str, width: float, most_lines: int) -> list[Span]:
    """Wrap text of one style in a width, and return a span for each line."""
    return [(line, style) for line in wrap(text, width, most_lines, is_bold(style))]


def _role_css(role: str, colour: str) -> str:
    """Return the two CSS classes of a role: one that fills, and one that strokes."""
    return f".{role}{{fill:{colour}}}.{role}-s{{stroke:{colour}}}"


def _document_style() -> str:
    """Return the CSS of an SVG document, which follows the reader's light or dark theme."""
    light_css = ""
    dark_css = ""
    for role, (light, dark) in _ROLES.items():
        light_css += _role_css(role, light)
        dark_css += _role_css(role, dark)
    return f"{_BASE_CSS}{light_css}@media(prefers-color-scheme:dark){{{dark_css}}}"


_DOCUMENT_STYLE = _document_style()


def style_within(selector: str) -> str:
    """Return the CSS for pictures inside one element of a page, by its `color-scheme`."""
    variables = ""
    classes = ""
    for role, (light, dark) in _ROLES.items():
        variables += f"--tj-{role}:light-dark({light},{dark});"
        classes += _role_css(role, f"var(--tj-{role})")
    return f"{selector}{{{variables}svg{{{_BASE_CSS}{classes}}}}}"


def _escaped(text: str) -> str:
    # A mark after each run of Arabic or Hebrew keeps that run from turning a comparison around.
    return escape(_RIGHT_TO_LEFT.sub("\\g<0>\u200e", text), quote=False)


class Canvas:
    """Shapes in painting order. A colour is a role, or '#rrggbb' to be the same in both themes."""

    def __init__(self) -> None:
        self.shapes: list[str] = []

    def box(
        self, x: float, y: float, width: float, height: float, colour: str, radius: float = 0
    ) -> None:
        """Draw a filled rectangle, given its top left corner."""
        place = f'x="{x:.1f}" y="{y:.1f}"'
        size = f'width="{max(width, 0):.1f}" height="{max(height, 0):.1f}"'
        fill = f'fill="{colour}"' if colour.startswith("#") else f'class="{colour}"'
        self.shapes.append(f'<rect {place} {size} rx="{radius}" {fill}/>')

    def stroke(
        self, path: str, colour: str = "line", width: float = 1, dashed: bool = False
    ) -> None:
        """Draw a line, given as SVG path commands."""
        attributes = f'stroke="{colour}"' if colour.startswith("#") else f'class="{colour}-s"'
        attributes += f' stroke-width="{width:.1f}"'
        if dashed:
            attributes += ' stroke-dasharray="3 3"'
        self.shapes.append(f'<path d="{path}" {attributes}/>')

    def tint(self, points: Iterable[tuple[float, float]], colour: str) -> None:
        """Draw a polygon in a '#rrggbb' colour, through which the shapes below can be seen."""
        corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.shapes.append(f'<polygon points="{corners}" fill="{colour}" fill-opacity="0.22"/>')

    def text(self, x: float, y: float, *spans: Span, anchor: str = "start") -> None:
        """Draw one line of text, centred on the height `y`."""
        content = ""
        for text, style in spans:
            if text:
                content += f'<tspan class="{style}">{_escaped(text)}</tspan>'
        place = f'x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}"'
        self.shapes.append(f'<text {place} xml:space="preserve">{content}</text>')

    def svg(self, height: float, width: float = WIDTH, is_whole: bool = True) -> str:
        """Return the SVG: whole, with its own background and styles, or as a part of a page."""
        size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
        body = "".join(self.shapes)
        if is_whole:
            background = '<rect class="paper" width="100%" height="100%" rx="6"/>'
            body = f"<style>{_DOCUMENT_STYLE}</style>{background}{body}"
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{body}</svg>'


class Track(NamedTuple):
    """The strip of a canvas in which one gauge is drawn."""

    canvas: Canvas
    #: The ends of the axis: values of x, or of y if the track is upright.
    start: float
    stop: float
    #: The other coordinate of the axis.
    middle: float
    thickness: float
    is_upright: bool = False

    def at(self, share: float) -> float:
        """Return the coordinate that is a share of the way along the axis."""
        share = min(max(share, 0.0), 1.0)
        return self.start + share * (self.stop - self.start)

    def fill(
        self, low: float, high: float, colour: str, thickness: float = 0, pad: float = 0
    ) -> None:
        """Colour the axis between two shares of its length.

        The stretch is as thick as the track unless `thickness` is given. With `pad`, the stretch is
        longer at both ends, and rounded.
        """
        first, last = sorted((self.at(low), self.at(high)))
        start = first - pad
        length = last - first + 2 * pad
        thickness = thickness or self.thickness
        side = self.middle - thickness / 2
        if self.is_upright:
            self.canvas.box(side, start, thickness, length, colour, radius=pad)
        else:
            self.canvas.box(start, side, length, thickness, colour, radius=pad)
