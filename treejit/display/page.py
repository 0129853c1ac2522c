"""A stand-alone web page of some sections: a saved picture, or a report. It has no scripts."""

from dataclasses import replace
from html import escape
from pathlib import Path
from typing import NamedTuple

from treejit.display import markup
from treejit.display.canvas import WIDTH, Canvas, style_within
from treejit.display.frame import draw_footnotes, draw_heading
from treejit.display.gauges import gauge_for
from treejit.display.outline import ROW_HEIGHT, Outline
from treejit.display.scene import Scene

_MOST_LEAVES = 1_000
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
    links, parts = [], []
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


def folding_outline(scene: Scene) -> str:
    """The scene's nodes, unfolded, and under them many more."""
    whole = replace(scene, max_leaves=max(scene.max_leaves, _MOST_LEAVES))
    whole.opened.difference_update([n for n in whole.opened if whole.depth(n) >= _MOST_LEVELS])
    gauge, top, bottom = gauge_for(whole), Canvas(), Canvas()
    outline = Outline(whole, gauge)
    parts = [top.svg(outline.draw_titles(top, draw_heading(top, whole, gauge)), is_whole=False)]
    n_open = 0
    for node in whole.nodes:
        parts.append("</details>" * (n_open - whole.depth(node)))
        outline.draw_line(canvas := Canvas(), node, 0)
        line, n_open = canvas.svg(ROW_HEIGHT, is_whole=False), whole.depth(node)
        tip = f'title="{escape(whole.described(node))}"' if node else ""
        if node in whole.opened:
            state, n_open = " open" * (node in scene.opened), n_open + 1
            parts.append(f"<details{state}><summary {tip}>{line}</summary>")
        else:
            parts.append(f"<div {tip}>{line}</div>")
    height = draw_footnotes(bottom, whole, outline.draw_long_values(bottom, 0))
    parts += ["</details>" * n_open, bottom.svg(height, is_whole=False)]
    return markup.scrolling("".join(parts), WIDTH)
