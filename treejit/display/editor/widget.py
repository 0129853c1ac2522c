"""The editor as a Jupyter widget: commands come from the page, and views go to it."""

import itertools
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
    _picture, _status, _panel, _column, _preview, _saved, _id = (_view() for _ in range(7))

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self._copies = list[DisplayHandle]()
        self._sent: dict[str, Any] = {}  # each view, as the controller gave it
        self._serials: dict[str, int | None] = {}
        self._next_serial = itertools.count()
        self._copied = controller.picture
        self._copy = self._new_copy()
        self.set_trait("_id", self.model_id)
        self._send_views()
        self.on_msg(self._receive)

    @property
    def tree(self) -> Any:
        return self._controller.history.estimator()

    @property
    def code(self) -> str:
        return self._controller.history.code

    def _receive(self, _: Any, command: Any, buffers: Any) -> None:
        self._controller.handle(command)
        if self._controller.picture is not self._copied:
            self._copied = self._controller.picture
            self._copy = self._new_copy()
            for copy in self._copies:
                copy.update(self._copy, raw=True)
        self._send_views()

    def _send_views(self) -> None:
        """Send the views that have changed.

        Some notebooks deliver them one by one. So each has a serial number, and the status lists
        those that the page must wait for.
        """
        views = self._controller.views | {"saved": self._copy}
        status = views.pop("status")
        with self.hold_sync():
            for name, view in views.items():
                if name not in self._sent or view is not self._sent[name]:
                    serial = None if view is None else next(self._next_serial)
                    self._sent[name] = view
                    self._serials[name] = serial
                    self.set_trait(f"_{name}", view and view | {"serial": serial})
            self.set_trait("_status", status | {"serials": dict(self._serials)})

    def _new_copy(self) -> dict[str, str]:
        """The picture and the code, for a notebook that is read without a kernel."""
        page = f"<p><i>{self!r}</i></p>{self._controller.picture._repr_html_()}"
        page += markup.collapsed("Code", markup.code(self.code))
        if earlier := self._controller.history.earlier_code:
            page += markup.collapsed(
                "Code of the tree that was edited before", markup.code(earlier)
            )
        return {
            "text/html": f'<div class="treejit-copy-{self.model_id}">{page}</div>',
            "text/plain": self.code,
        }

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bundle, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return bundle | self._copy, metadata

    def _ipython_display_(self) -> None:
        """JupyterLab has no fallback for a widget whose kernel is gone. So the copy is an output
        of its own, which follows each edit and which the live page hides."""
        bundle, metadata = super()._repr_mimebundle_() or ({}, {})
        display(bundle, raw=True, metadata=metadata)
        self._copies += filter(None, [display(self._copy, raw=True, display_id=True)])

    def __repr__(self) -> str:
        return "This is the editor's last tree. To go on, run its cell and press Take it up."
