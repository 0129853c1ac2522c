"""A stand-alone web page, without scripts, for a saved picture or a report."""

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

_MOST_LEAVES = 1_000  # to which a page's outline can be unfolded
_MOST_LEVELS = 200  # browsers stop nesting elements at 512
_PHONE_WIDTH = 340


class Section(NamedTuple):
    """One part of a page or of a notebook's output: a heading, and the markup under it."""

    heading: str
    markup: str
    #: Richer markup, which a notebook could not show. A page has it in place of `markup`.
    on_page: str = ""


def to_fragment(title: str, sections: list[Section]) -> str:
    """Return some sections as HTML for a notebook."""
    body = ""
    for section in sections:
        body += f"<h3>{markup.text(section.heading)}</h3>{section.markup}"
    return f"<div><h2>{markup.text(title)}</h2>{body}</div>"


def to_page(title: str, sections: list[Section]) -> str:
    """Return some sections as a whole HTML document."""
    style = style_within("body") + Path(__file__).with_suffix(".css").read_text("utf-8")
    links = ""
    body = ""
    for i, section in enumerate(sections):
        heading = markup.text(section.heading)
        links += f'<a href="#part{i}">{heading}</a>'
        body += f'<h2 id="part{i}">{heading}</h2>{section.on_page or section.markup}'
    contents = f'<nav aria-label="Contents">{links}</nav>' if len(sections) > 2 else ""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style></head>"
        f"<body><main><h1>{markup.text(title)}</h1>{contents}{body}</main></body></html>"
    )


def for_both_widths(wide: str, scene: Scene) -> str:
    """Return a picture's markup with a narrow outline, which takes its place on a small screen."""
    narrow = folding_outline(replace(scene, width=_PHONE_WIDTH))
    return f'<div class="on-wide">{wide}</div><div class="on-narrow">{narrow}</div>'


def folding_outline(scene: Scene) -> str:
    """Return an outline that starts as the scene, and that a reader can unfold much further.

    A subtree is a <div> that follows its split's <details>. The subtree is not inside the
    <details>, so that a printer can be shown every subtree.
    """
    whole = replace(scene, max_leaves=max(scene.max_leaves, _MOST_LEAVES))
    too_deep = [node for node in whole.opened if whole.depth(node) >= _MOST_LEVELS]
    whole.opened.difference_update(too_deep)
    gauge = gauge_for(whole)
    outline = Outline(whole, gauge)

    header = Canvas()
    heading_bottom = draw_heading(header, whole, gauge)
    header_height = outline.draw_titles(header, heading_bottom)
    parts = [header.svg(header_height, scene.width, is_whole=False)]

    n_open_divs = 0
    for node in whole.nodes:
        depth = whole.depth(node)
        parts.append("</div>" * (n_open_divs - depth))  # the subtrees that have ended
        n_open_divs = depth
        parts.append(_entry(outline, node, starts_unfolded=node in scene.opened))
        if node in whole.opened:
            parts.append("<div>")
            n_open_divs += 1
    parts.append("</div>" * n_open_divs)

    footer = Canvas()
    footer_height = draw_footnotes(footer, whole, 0)
    parts.append(footer.svg(footer_height, scene.width, is_whole=False))
    return markup.scrolling("".join(parts), scene.width)


def _entry(outline: Outline, node: int, starts_unfolded: bool) -> str:
    """Return one node of a folding outline. A split's entry folds its subtree when clicked."""
    scene = outline.scene
    canvas = Canvas()
    height = outline.draw_entry(canvas, node, 0)
    svg = canvas.svg(height, scene.width, is_whole=False)
    tooltip = "" if node == 0 else f'title="{escape(scene.described(node))}"'
    if scene.is_end(node):
        return f"<div {tooltip}>{svg}</div>"
    state = " open" if starts_unfolded else ""
    indent = f"padding-left:{outline.text_start(node):.0f}px"
    subtree = markup.text(f"+ {', '.join(scene.subtree_texts(node))}, folded")
    when_folded = f'<span class="folded" style="{indent}">{subtree}</span>'
    return f"<details{state}><summary {tooltip}>{svg}{when_folded}</summary></details>"
