"""Drawing SVG. All text passes through here, and is escaped."""

import re
from html import escape
from typing import NamedTuple

from treejit.display.typography import FONT_SIZE, FONTS

WIDTH = 720
MARGIN = 12

#: Okabe and Ito's colours, then three of Paul Tol's; all stay distinct with colour blindness.
CLASS_COLOURS = (
    "#3A8FC7", "#D55E00", "#009E73", "#E6B800", "#CC79A7", "#8FD0F5",
    "#882255", "#5B4FC0", "#999933",
)  # fmt: skip
BELOW, ABOVE = CLASS_COLOURS[:2]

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
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]+(?: [\u0590-\u08ff]+)*")


def _rules(theme: int) -> str:
    colours = {role: pair[theme] for role, pair in _ROLES.items()}
    return "".join(f".{role}{{fill:{x}}}.{role}-s{{stroke:{x}}}" for role, x in colours.items())


_TYPE = (
    f"text{{font-family:{FONTS};font-size:{FONT_SIZE}px}}.b{{font-weight:bold}}path{{fill:none}}"
)
STYLE = f"{_TYPE}{_rules(0)}@media(prefers-color-scheme:dark){{{_rules(1)}}}"


def style_within(selector: str) -> str:
    """The same for pictures inside one element of a page, by that element's `color-scheme`."""
    colours = "".join(f"--tj-{role}:light-dark({x},{y});" for role, (x, y) in _ROLES.items())
    rules = "".join(f".{x}{{fill:var(--tj-{x})}}.{x}-s{{stroke:var(--tj-{x})}}" for x in _ROLES)
    return f"{selector}{{{colours}svg{{{_TYPE}{rules}}}}}"


#: A rectangle's left, top, width and height.
Area = tuple[float, float, float, float]

#: A piece of a line of text, and its style: a role, with " b" added for bold.
Span = tuple[str, str]


def _fill(colour: str) -> str:
    return f'fill="{colour}"' if colour.startswith("#") else f'class="{colour}"'


def _escaped(text: str) -> str:
    # A mark after each run of Arabic or Hebrew keeps it from turning a comparison around.
    return escape(_RIGHT_TO_LEFT.sub("\\g<0>\u200e", text), quote=False)


class Canvas:
    """Shapes in painting order. A colour is a role, or '#rrggbb' to be the same in both themes."""

    def __init__(self) -> None:
        self.shapes: list[str] = []

    def box(self, x: float, y: float, w: float, h: float, colour: str, radius: float = 0) -> None:
        """A filled rectangle."""
        size = f'x="{x:.1f}" y="{y:.1f}" width="{max(w, 0):.1f}" height="{max(h, 0):.1f}"'
        self.shapes.append(f'<rect {size} rx="{radius}" {_fill(colour)}/>')

    def stroke(self, path: str, role: str = "line", width: float = 1, dashed: bool = False) -> None:
        """A line, given as SVG path commands."""
        dashes = ' stroke-dasharray="3 3"' * dashed
        look = f'class="{role}-s" stroke-width="{width:.1f}"{dashes}'
        self.shapes.append(f'<path d="{path}" {look}/>')

    def text(self, x: float, y: float, *spans: Span, anchor: str = "start") -> None:
        """One line of text, centred on the height `y`."""
        inner = "".join(f'<tspan class="{style}">{_escaped(t)}</tspan>' for t, style in spans if t)
        place = f'x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}"'
        self.shapes.append(f'<text {place} xml:space="preserve">{inner}</text>')

    def svg(self, height: float, width: float = WIDTH, is_whole: bool = True) -> str:
        """The picture: whole, with its own paper and styles, or as a part of a page."""
        size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
        paper = f'<style>{STYLE}</style><rect class="paper" width="100%" height="100%" rx="6"/>'
        body = paper * is_whole + "".join(self.shapes)
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{body}</svg>'


class Track(NamedTuple):
    """Where one gauge lies: its axis runs from `start` to `stop`, and `middle` is across that."""

    canvas: Canvas
    start: float
    stop: float
    middle: float
    thickness: float
    is_upright: bool = False

    def at(self, share: float) -> float:
        """The coordinate that is this share of the way along."""
        return self.start + min(max(share, 0.0), 1.0) * (self.stop - self.start)

    def fill(
        self, low: float, high: float, colour: str, thickness: float = 0, pad: float = 0
    ) -> None:
        """Colour a stretch of the axis. With `pad`, it is longer and rounded."""
        first, last = sorted((self.at(low), self.at(high)))
        thickness = thickness or self.thickness
        along = first - pad, last - first + 2 * pad
        across = self.middle - thickness / 2, thickness
        (x, width), (y, height) = (across, along) if self.is_upright else (along, across)
        self.canvas.box(x, y, width, height, colour, pad)
