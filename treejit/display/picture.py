"""A picture of a tree, which shows itself in a notebook and can be saved."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from treejit.data.files import atomic_write
from treejit.data.messages import count, examples, import_extra, quote
from treejit.display import markup
from treejit.display.canvas import Area, Canvas
from treejit.display.diagram import LEAST_COLUMN, Diagram
from treejit.display.frame import draw_footnotes, draw_heading
from treejit.display.gauges import gauge_for
from treejit.display.outline import Outline
from treejit.display.page import Section, folding_outline, for_both_widths, to_page
from treejit.display.scene import Scene
from treejit.export.text import ASCII, outline_text

_LAYOUTS = "auto", "diagram", "outline"
_MOST_IN_DIAGRAM = 8
_LONGEST_LINE = 1_000
_MOST_RULES_IN_NOTEBOOK = 250
_MOST_RULES_ON_PAGE = 10_000


def _lines(lines: list[str]) -> str:
    return "\n".join(x if len(x) <= _LONGEST_LINE else x[:_LONGEST_LINE] + "..." for x in lines)


class Drawing(NamedTuple):
    """A picture's shapes and size, and where each node lies."""

    canvas: Canvas
    height: float
    width: float
    areas: dict[int, Area]

    def svg(self, is_whole: bool) -> str:
        """As a document, or as a part of a page."""
        return self.canvas.svg(self.height, self.width, is_whole)


class Picture:
    """A picture of a tree, as `plot` returns it.

    As a cell's last line it draws itself, with no scripts. Where there is only text, it prints as
    an outline.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> picture = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).plot()
    >>> print(picture)
    species: 344 rows, 2 leaves, max_depth=1
    [0] species: 344 rows, Adelie (44%)
    |- [1] flipper_length_mm <= 206.5 or missing: 215 rows -> Adelie (70%)
    `- [2] flipper_length_mm > 206.5: 129 rows -> Gentoo (95%)
    """

    def __init__(self, scene: Scene, layout: str = "auto") -> None:
        if layout not in _LAYOUTS:
            raise ValueError(f"layout must be one of {examples(_LAYOUTS)}, not {quote(layout)}.")
        is_small = len(scene.ends) <= min(_MOST_IN_DIAGRAM, scene.width // LEAST_COLUMN - 1)
        self._scene = scene
        self._is_diagram = is_small if layout == "auto" else layout == "diagram"

    @cached_property
    def _drawing(self) -> Drawing:
        """Its shapes."""
        scene = self._scene
        gauge = gauge_for(self._scene)
        canvas = Canvas()
        layout = Diagram(scene, gauge) if self._is_diagram else Outline(scene, gauge)
        bottom = layout.draw(canvas, draw_heading(canvas, scene, gauge))
        return Drawing(canvas, draw_footnotes(canvas, scene, bottom), layout.width, layout.areas)

    def to_svg(self) -> str:
        """The picture as an SVG document.

        Returns
        -------
        str
            Markup that needs no other file.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> picture = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).plot()
        >>> picture.to_svg().startswith("<svg")
        True
        """
        return self._drawing.svg(is_whole=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a file.

        Parameters
        ----------
        path : str or path
            Its ending says how: .svg; .png or .pdf, which need the `plot` extra; or .html, a page
            that lists every rule too, and in which an outline's subtrees fold and unfold.

        Examples
        --------
        >>> import treejit as tj
        >>> X, y = tj.datasets.load_penguins()
        >>> picture = tj.DecisionTreeClassifier(max_depth=1).fit(X, y).plot()
        >>> picture.save("tree.svg")
        """
        suffix = Path(path).suffix.lower()
        if suffix == ".html":
            rules = _rules(replace(self._scene, max_leaves=_MOST_RULES_ON_PAGE))
            sections = [self._section(), Section("The rules", rules)]
            content = to_page(self._scene.title or self._description, sections).encode()
        elif suffix == ".pdf":
            content = import_extra("vl_convert", "plot").svg_to_pdf(self.to_svg())
        elif suffix in (".svg", ".png"):
            content = _rasterised(self.to_svg()) if suffix == ".png" else self.to_svg().encode()
        else:
            raise ValueError(
                f"A picture is saved as .svg, .png, .pdf or .html, not {os.fspath(path)!r}."
            )
        with atomic_write(path) as file:
            file.write(content)

    def _section(self) -> Section:
        """The picture as a part of a page."""
        if self._is_diagram:
            wide = markup.scrolling(self._drawing.svg(is_whole=False), self._drawing.width)
        else:
            wide = folding_outline(self._scene)
        return Section("The tree", self._image(), for_both_widths(wide, self._scene))

    @property
    def _description(self) -> str:
        return _lines([f"A tree for {self._scene.heading[0]}"])

    def _image(self) -> str:
        description = f"{self._description} · {self._scene.heading[1]}"
        return markup.image(self.to_svg(), self._drawing.width, description)

    def __repr__(self) -> str:
        scene = self._scene
        is_open = scene.opened.__contains__
        (target, facts) = scene.heading
        lines = outline_text(scene.model, scene.described, scene.root, is_open, ASCII)
        return _lines([f"{target}: {facts.replace(' · ', ', ')}", *lines])  # for any console

    def _repr_html_(self) -> str:
        listed = self._scene
        tree = self._scene.model.tree
        if len(tree.below(listed.root)) < 2 * _MOST_RULES_IN_NOTEBOOK:
            listed = replace(listed, max_leaves=_MOST_RULES_IN_NOTEBOOK)
        return f"<div>{self._image()}{markup.collapsed('Rules', _rules(listed))}</div>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/html": self._repr_html_(), "text/plain": repr(self)}


def _rules(scene: Scene) -> str:
    """The rule of each leaf in a scene. A folded subtree is listed with no prediction."""
    tree = scene.model.tree
    items = []
    n_folded = 0
    for node, rule, gaps in scene.rules_of_ends():
        rows = count(int(tree.n_rows[node]), "row")
        if folded := scene.folded(node):
            items.append((f"[{node}] + {folded[0]}, folded, {rows}: {rule}", gaps))
            n_folded += 1
        else:
            items.append((f"[{node}] {scene.model.leaves.describe(node)}, {rows}: {rule}", gaps))
    if not n_folded:
        return markup.bullets(items)
    remark = markup.paragraph(
        "There are too many rules to list. A line with + stands for a folded subtree, whose leaves "
        "have predictions of their own. The tree's rules() has them all."
    )
    return remark + markup.bullets(items)


def _rasterised(svg: str) -> bytes:
    # matplotlib's fonts stand in on a machine that has none.
    fonts = Path(import_extra("matplotlib", "plot").get_data_path(), "fonts", "ttf")
    options = {"font_dirs": [str(fonts)], "sans_serif_family": "DejaVu Sans", "zoom": 2}
    return bytes(import_extra("resvg_py", "plot").svg_to_bytes(svg_string=svg, **options))
