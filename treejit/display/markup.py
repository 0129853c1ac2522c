"""The pieces of HTML that notebooks and pages are given. All text passes through `text`.

No piece uses <svg>, <style> or a script, which a notebook's sanitiser removes.
"""

import base64
from collections.abc import Iterable, Sequence
from html import escape

#: Some text; or a pair of the text and a note, which is shown after it in brackets.
Noted = str | tuple[str, str]


def text(words: str) -> str:
    """Escape plain text, so that a notebook does not read it as HTML or, between $, as maths."""
    return escape(words, quote=False).replace("$", "<span>$</span>")


def _joined(sentences: Iterable[str]) -> str:
    return text(" ".join(sentence for sentence in sentences if sentence))


def _noted(words: Noted) -> str:
    if isinstance(words, str):
        return text(words)
    main, note = words
    if not note:
        return text(main)
    return f'{text(main)} <span class="note">({text(note)})</span>'


def paragraph(*sentences: str) -> str:
    """Return a paragraph of some sentences. Empty ones are left out."""
    return f"<p>{_joined(sentences)}</p>"


def lead(opening: str, *sentences: str) -> str:
    """Return a paragraph that opens with a sentence in bold."""
    return f"<p><b>{text(opening)}</b> {_joined(sentences)}</p>"


def bullets(items: Iterable[Noted]) -> str:
    """Return a bulleted list, which wraps between words, as <pre> does not."""
    content = "".join(f"<li>{_noted(item)}</li>" for item in items)
    return f"<ul>{content}</ul>"


def code(source: str) -> str:
    """Return a block of text whose lines and spaces matter."""
    return f'<pre tabindex="0">{text(source)}</pre>'


def collapsed(title: str, markup: str) -> str:
    """Hide some markup under a title, from which it unfolds."""
    return f"<details><summary>{text(title)}</summary>{markup}</details>"


def scrolling(markup: str, width: float) -> str:
    """Make some markup scroll in a narrow window, so that its text is never shrunk."""
    sheet = f'<div class="sheet" style="width:{width:.0f}px">{markup}</div>'
    return f'<div style="overflow-x:auto" tabindex="0">{sheet}</div>'


def image(svg: str, width: float, description: str) -> str:
    """Return an <img> that holds an SVG document, with a description for screen readers."""
    data = base64.b64encode(svg.encode()).decode()
    tag = f'<img src="data:image/svg+xml;base64,{data}" alt="{escape(description)}">'
    return scrolling(tag, width)


def table(titles: Sequence[str], lines: Iterable[Sequence[Noted]], stacks: bool = True) -> str:
    """Return a table in which the first cell of each line names that line.

    If the table `stacks` and has many columns, a phone shows that cell above the others.
    """
    head = "".join(f'<th scope="col">{text(title)}</th>' for title in titles)
    body = "".join(_table_line(titles, line) for line in lines)
    attributes = ' class="wide"' if stacks and len(titles) > 3 else ""
    return f"<table{attributes}><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def table_of_columns(columns: dict[str, list[Noted]]) -> str:
    """Return a `table`, given the cells of each column under its title."""
    return table(list(columns), zip(*columns.values(), strict=True))


def _table_line(titles: Sequence[str], cells: Sequence[Noted]) -> str:
    content = f'<th scope="row" style="text-align:left">{_noted(cells[0])}</th>'
    for title, cell in zip(titles[1:], cells[1:], strict=True):
        content += f'<td data-title="{escape(title)}">{_noted(cell)}</td>'
    return f"<tr>{content}</tr>"
