"""The pieces of HTML that notebooks and pages are given. All text passes through `text`.

They use no <svg>, <style> or script, which a notebook's sanitiser removes.
"""

import base64
from collections.abc import Iterable, Sequence
from html import escape

#: Some text; or a pair of the text and a note on it.
Noted = str | tuple[str, str]


def text(words: str) -> str:
    """Plain text. A notebook would read what lies between two dollar signs as maths."""
    return escape(words, quote=False).replace("$", "<span>$</span>")


def paragraph(*sentences: str) -> str:
    """Of those that are not empty."""
    return f"<p>{text(' '.join(filter(None, sentences)))}</p>"


def _noted(words: Noted) -> str:
    main, note = (words, "") if isinstance(words, str) else words
    return text(main) + (f' <span class="note">({text(note)})</span>' if note else "")


def lead(strong: str, *sentences: str) -> str:
    """A paragraph that opens with a sentence in bold."""
    return f"<p><b>{text(strong)}</b> {text(' '.join(filter(None, sentences)))}</p>"


def bullets(items: Iterable[Noted]) -> str:
    """A list, which wraps between words, as <pre> does not."""
    return f"<ul>{''.join(f'<li>{_noted(item)}</li>' for item in items)}</ul>"


def code(source: str) -> str:
    """Text whose lines and spaces matter."""
    return f'<pre tabindex="0">{text(source)}</pre>'


def collapsed(title: str, markup: str) -> str:
    """Some markup that unfolds from a title."""
    return f"<details><summary>{text(title)}</summary>{markup}</details>"


def scrolling(markup: str, width: float) -> str:
    """Something that keeps its width in a narrow window, so that its text is never shrunk."""
    inner = f'<div class="sheet" style="width:{width:.0f}px">{markup}</div>'
    return f'<div style="overflow-x:auto" tabindex="0">{inner}</div>'


def image(svg: str, width: float, description: str) -> str:
    """A picture."""
    data = base64.b64encode(svg.encode()).decode()
    tag = f'<img src="data:image/svg+xml;base64,{data}" alt="{escape(description)}">'
    return scrolling(tag, width)


def table(titles: Sequence[str], lines: Iterable[Sequence[Noted]], stacks: bool = True) -> str:
    """A table whose first cell names each line.

    If it `stacks` and has many columns, a phone shows that cell above the others.
    """
    head = "".join(f'<th scope="col">{text(title)}</th>' for title in titles)
    body = []
    for first, *rest in lines:
        pairs = zip(titles[1:], rest, strict=True)
        cells = "".join(f'<td data-title="{escape(title)}">{_noted(x)}</td>' for title, x in pairs)
        body.append(f'<tr><th scope="row" style="text-align:left">{_noted(first)}</th>{cells}</tr>')
    kind = ' class="wide"' if stacks and len(titles) > 3 else ""
    return f"<table{kind}><thead><tr>{head}</tr></thead><tbody>{''.join(body)}</tbody></table>"
