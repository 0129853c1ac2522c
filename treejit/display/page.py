"""A stand-alone web page of the outline, in which subtrees fold and unfold. It has no scripts."""

from dataclasses import replace
from html import escape

from treejit.display.canvas import STYLE, WIDTH, Canvas
from treejit.display.frame import draw_footnotes, draw_heading
from treejit.display.gauges import gauge_for
from treejit.display.outline import ROW_HEIGHT, Outline
from treejit.display.scene import Scene

_MOST_LEAVES = 1_000
_MOST_LEVELS = 200  # browsers stop nesting elements at 512

_STYLE = (
    f":root{{color-scheme:light dark}}body{{width:{WIDTH}px;margin:1em auto;font:12px sans-serif}}"
    "svg{display:block}summary{display:block;position:relative;cursor:pointer}"
    "summary:hover{background:#8882}summary::before{content:'▸';position:absolute;left:-4px;top:2px}"
    "details[open]>summary::before{content:'▾'}"
)


def to_page(scene: Scene) -> str:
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
    parts += ["</details>" * n_open, bottom.svg(draw_footnotes(bottom, whole, 0), is_whole=False)]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(scene.heading[0])}'
        f"</title><style>{_STYLE}{STYLE}</style>{''.join(parts)}</html>"
    )
