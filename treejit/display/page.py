"""A stand-alone web page of some sections: a saved picture, or a report. It has no scripts."""

from dataclasses import replace
from html import escape
from pathlib import Path
from typing import NamedTuple

from treejit.display import markup
from treejit.display.canvas import Canvas, style_within
from treejit.display.frame import draw_footnotes, draw_heading
from treejit.display.gauges import gauge_for
from treejit.display.outline import Outline
from treejit.display.scene import Scene

_MOST_LEAVES = 1_000
_PHONE_WIDTH = 340
_MOST_LEVELS = 200  # browsers stop nesting elements at 512


class Section(NamedTuple):
    """A heading, and the markup under it."""

    heading: str
    markup: str
    on_page: str = ""  # markup in its place that a notebook could not show


def to_fragment(title: str, sections: list[Section]) -> str:
    """The sections for a notebook."""
    parts = [f"<h3>{markup.text(x.heading)}</h3>{x.markup}" for x in sections]
    return f"<div><h2>{markup.text(title)}</h2>{''.join(parts)}</div>"


def to_page(title: str, sections: list[Section]) -> str:
    """The same as a document."""
    style = style_within("body") + Path(__file__).with_suffix(".css").read_text("utf-8")
    links = []
    parts = []
    for i, section in enumerate(sections):
        heading = markup.text(section.heading)
        links.append(f'<a href="#part{i}">{heading}</a>')
        parts.append(f'<h2 id="part{i}">{heading}</h2>{section.on_page or section.markup}')
    contents = f'<nav aria-label="Contents">{"".join(links)}</nav>' * (len(links) > 2)
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style></head>"
        f"<body><main><h1>{markup.text(title)}</h1>{contents}{''.join(parts)}</main></body></html>"
    )


def for_both_widths(wide: str, scene: Scene) -> str:
    """A picture's markup, and a narrow outline that takes its place on a small screen."""
    narrow = folding_outline(replace(scene, width=_PHONE_WIDTH))
    return f'<div class="on-wide">{wide}</div><div class="on-narrow">{narrow}</div>'


def folding_outline(scene: Scene) -> str:
    """The scene's nodes, unfolded, and under them many more.

    A subtree follows its <details>, and is not inside it, so that a printer can be shown them all.
    """
    whole = replace(scene, max_leaves=max(scene.max_leaves, _MOST_LEAVES))
    whole.opened.difference_update([n for n in whole.opened if whole.depth(n) >= _MOST_LEVELS])
    gauge = gauge_for(whole)
    top = Canvas()
    bottom = Canvas()
    outline = Outline(whole, gauge)

    def as_svg(canvas: Canvas, height: float) -> str:
        return canvas.svg(height, scene.width, is_whole=False)

    parts = [as_svg(top, outline.draw_titles(top, draw_heading(top, whole, gauge)))]
    n_open = 0
    for node in whole.nodes:
        parts.append("</div>" * (n_open - whole.depth(node)))
        n_open = whole.depth(node)
        canvas = Canvas()
        entry = as_svg(canvas, outline.draw_entry(canvas, node, 0))
        tip = f'title="{escape(whole.described(node))}"' if node else ""
        if node in whole.opened:
            state = " open" if node in scene.opened else ""
            indent = f"padding-left:{outline.text_start(node):.0f}px"
            hidden = markup.text(f"+ {', '.join(whole.below(node))}, folded")
            mark = f'<span class="folded" style="{indent}">{hidden}</span>'
            parts.append(f"<details{state}><summary {tip}>{entry}{mark}</summary></details><div>")
            n_open += 1
        else:
            parts.append(f"<div {tip}>{entry}</div>")
    parts += ["</div>" * n_open, as_svg(bottom, draw_footnotes(bottom, whole, 0))]
    return markup.scrolling("".join(parts), scene.width)
