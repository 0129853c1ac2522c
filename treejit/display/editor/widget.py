"""The editor as a Jupyter widget: commands come from the page, and views go to it."""

from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

from treejit.display import markup
from treejit.display.canvas import style_within
from treejit.display.editor.controller import Controller

_FOLDER = Path(__file__).parent / "page"


def _view() -> Any:
    return traitlets.Any(read_only=True).tag(sync=True)


class Editor(anywidget.AnyWidget):
    """The widget that `treejit.editor` returns.

    As a cell's last line it shows itself.

    Attributes
    ----------
    tree : estimator
        The current tree: an ordinary fitted estimator.
    code : str
        Python that rebuilds it.

    Examples
    --------
    >>> import treejit as tj
    >>> X, y = tj.datasets.load_penguins()
    >>> tj.editor(tj.DecisionTreeClassifier(), X, y).tree.get_n_leaves()
    1
    """

    _esm = "\n".join(path.read_text("utf-8") for path in sorted(_FOLDER.glob("*.js")))
    _css = style_within(".treejit-editor") + (_FOLDER / "editor.css").read_text("utf-8")
    _picture, _status, _panel, _column, _preview, _code, _copy_class = (_view() for _ in range(7))

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, self._copies = controller, list[DisplayHandle]()
        self.set_trait("_copy_class", f"treejit-copy-{self.model_id}")
        self._send_views()
        self.on_msg(self._receive)

    @property
    def tree(self) -> Any:
        tree = self._controller.history.tree
        return tree._with(tree._model)  # a copy, so that fitting it changes no history

    @property
    def code(self) -> str:
        return self._controller.history.code

    def _receive(self, _: Any, command: Any, buffers: Any) -> None:
        picture = self._controller.picture
        self._controller.handle(command)
        self._send_views()
        for copy in self._copies if self._controller.picture is not picture else ():
            copy.update(self._copy(), raw=True)

    def _send_views(self) -> None:
        with self.hold_sync():
            for name, view in self._controller.views.items():
                self.set_trait(f"_{name}", view)

    def _copy(self) -> dict[str, str]:
        """The picture and the code, for a notebook that is read without a kernel."""
        parts = f"<p><i>{self!r}</i></p>", self._controller.picture._repr_html_()
        page = "".join(parts) + markup.collapsed("Code", markup.code(self.code))
        return {
            "text/html": f'<div class="{self._copy_class}">{page}</div>',
            "text/plain": self.code,
        }

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bundle, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return bundle | self._copy(), metadata

    def _ipython_display_(self) -> None:
        """JupyterLab has no fallback for a widget whose kernel is gone. So the copy is an output
        of its own, which follows each edit and which the live page hides."""
        bundle, metadata = super()._repr_mimebundle_() or ({}, {})
        display(bundle, raw=True, metadata=metadata)
        self._copies += filter(None, [display(self._copy(), raw=True, display_id=True)])

    def __repr__(self) -> str:
        return "The editor needs a live notebook. Until its cell is run, this is its last tree."
