"""A picture of a tree, which shows itself in a notebook and can be saved."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from treejit.data.files import atomic_write
from treejit.data.messages import examples, import_extra, quote
from treejit.display import markup
from treejit.display.canvas import Area, Canvas
from treejit.display.diagram import LEAST_COLUMN, Diagram
from treejit.display.frame import draw_footnotes, draw_heading
from treejit.display.gauges import gauge_for
from treejit.display.outline import Outline
from treejit.display.page import Section, folding_outline, for_both_widths, to_page
from treejit.display.scene import Scene
from treejit.export.text import ASCII, outline_text

_LAYOUTS = ("auto", "diagram", "outline")
_MOST_ENDS_IN_DIAGRAM = 8
_LONGEST_LINE = 1_000  # in characters, of a picture that is printed as text
_MOST_RULES_IN_NOTEBOOK = 250
_MOST_RULES_ON_PAGE = 10_000


class Drawing(NamedTuple):
    """A picture's shapes and size, and where each node lies."""

    canvas: Canvas
    height: float
    width: float
    areas: dict[int, Area]

    def svg(self, is_whole: bool) -> str:
        """Return the SVG, as a whole document or as a part of a page."""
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
        self._scene = scene
        if layout == "auto":
            n_columns = scene.width // LEAST_COLUMN - 1
            self._is_diagram = len(scene.ends) <= min(_MOST_ENDS_IN_DIAGRAM, n_columns)
        else:
            self._is_diagram = layout == "diagram"

    @cached_property
    def _drawing(self) -> Drawing:
        """The picture's shapes, which are drawn when they are first needed."""
        scene = self._scene
        gauge = gauge_for(scene)
        layout = Diagram(scene, gauge) if self._is_diagram else Outline(scene, gauge)
        canvas = Canvas()
        heading_bottom = draw_heading(canvas, scene, gauge)
        tree_bottom = layout.draw(canvas, heading_bottom)
        height = draw_footnotes(canvas, scene, tree_bottom)
        return Drawing(canvas, height, layout.width, layout.areas)

    def to_svg(self) -> str:
        """Return the picture as an SVG document.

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
            content = self._to_page().encode()
        elif suffix == ".pdf":
            content = import_extra("vl_convert", "plot").svg_to_pdf(self.to_svg())
        elif suffix == ".png":
            content = _svg_to_png(self.to_svg())
        elif suffix == ".svg":
            content = self.to_svg().encode()
        else:
            raise ValueError(
                f"A picture is saved as .svg, .png, .pdf or .html, not {os.fspath(path)!r}."
            )
        with atomic_write(path) as file:
            file.write(content)

    def _to_page(self) -> str:
        """Return an HTML document of the picture and the tree's rules."""
        rules = _list_of_rules(replace(self._scene, max_leaves=_MOST_RULES_ON_PAGE))
        sections = [self._section(), Section("The rules", rules)]
        return to_page(self._scene.title or self._description, sections)

    def _section(self) -> Section:
        """Return the picture as a section of a page or a report."""
        if self._is_diagram:
            wide = markup.scrolling(self._drawing.svg(is_whole=False), self._drawing.width)
        else:
            wide = folding_outline(self._scene)
        return Section("The tree", self._image(), for_both_widths(wide, self._scene))

    @property
    def _description(self) -> str:
        target, _ = self._scene.heading
        return _cut_short(f"A tree for {target}")

    def _image(self) -> str:
        _, facts = self._scene.heading
        return markup.image(self.to_svg(), self._drawing.width, f"{self._description} · {facts}")

    def __repr__(self) -> str:
        scene = self._scene
        target, facts = scene.heading
        heading = f"{target}: {facts.replace(' · ', ', ')}"  # in ASCII, for any console
        outline = outline_text(
            scene.model, scene.described, scene.root, lambda node: node in scene.opened, ASCII
        )
        return "\n".join(_cut_short(line) for line in [heading, *outline])

    def _repr_html_(self) -> str:
        scene = self._scene
        n_nodes = len(scene.model.tree.below(scene.root))
        if n_nodes < 2 * _MOST_RULES_IN_NOTEBOOK:  # so every leaf's rule can be listed
            scene = replace(scene, max_leaves=_MOST_RULES_IN_NOTEBOOK)
        rules = markup.collapsed("Rules", _list_of_rules(scene))
        return f"<div>{self._image()}{rules}</div>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/html": self._repr_html_(), "text/plain": repr(self)}


def _cut_short(line: str) -> str:
    if len(line) <= _LONGEST_LINE:
        return line
    return line[:_LONGEST_LINE] + "..."


def _list_of_rules(scene: Scene) -> str:
    """Return the rule of each end as HTML. A folded subtree is listed with no prediction."""
    items = []
    for node, rule, gaps in scene.rules_of_ends():
        if scene.is_folded(node):
            size, _ = scene.subtree_texts(node)
            content = f"+ {size}, folded"
        else:
            content = scene.model.leaves.describe(node)
        items.append((f"[{node}] {content}, {scene.rows_text(node)}: {rule}", gaps))
    if not any(scene.is_folded(node) for node in scene.ends):
        return markup.bullets(items)
    explanation = markup.paragraph(
        "There are too many rules to list. A line with + stands for a folded subtree, whose leaves "
        "have predictions of their own. The tree's rules() has them all."
    )
    return explanation + markup.bullets(items)


def _svg_to_png(svg: str) -> bytes:
    # matplotlib's fonts stand in on a machine that has none.
    fonts = Path(import_extra("matplotlib", "plot").get_data_path(), "fonts", "ttf")
    options = {"font_dirs": [str(fonts)], "sans_serif_family": "DejaVu Sans", "zoom": 2}
    return bytes(import_extra("resvg_py", "plot").svg_to_bytes(svg_string=svg, **options))
