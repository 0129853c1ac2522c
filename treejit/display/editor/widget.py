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


def _synced_trait() -> Any:
    """Return an attribute whose value is sent to the page, and which the page cannot change."""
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

    # One trait for each of the controller's views
    _picture = _synced_trait()
    _status = _synced_trait()
    _panel = _synced_trait()
    _column = _synced_trait()
    _preview = _synced_trait()
    # The static copy, and the id by which the live page finds and hides that copy
    _saved = _synced_trait()
    _id = _synced_trait()

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self._sent_views: dict[str, Any] = {}  # each view, as the controller gave it
        self._serials: dict[str, int | None] = {}  # of those views
        self._next_serial = itertools.count()
        self._copied_picture = controller.picture
        self._static_copy = self._new_static_copy()
        self._copy_outputs: list[DisplayHandle] = []  # where the notebook shows the static copy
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
        """Carry out a command from the page, and send back what has changed."""
        self._controller.handle(command)
        if self._controller.picture is not self._copied_picture:
            self._copied_picture = self._controller.picture
            self._static_copy = self._new_static_copy()
            for output in self._copy_outputs:
                output.update(self._static_copy, raw=True)
        self._send_views()

    def _send_views(self) -> None:
        """Send the views that have changed.

        Some notebooks deliver the views one by one. So each has a serial number, and the status
        lists the numbers that the page must wait for.
        """
        views = self._controller.views | {"saved": self._static_copy}
        status = views.pop("status")
        with self.hold_sync():
            for name, view in views.items():
                if name not in self._sent_views or view is not self._sent_views[name]:
                    self._send_view(name, view)
            self.set_trait("_status", status | {"serials": dict(self._serials)})

    def _send_view(self, name: str, view: dict[str, Any] | None) -> None:
        self._sent_views[name] = view
        if view is None:
            self._serials[name] = None
            self.set_trait(f"_{name}", None)
        else:
            self._serials[name] = next(self._next_serial)
            self.set_trait(f"_{name}", view | {"serial": self._serials[name]})

    def _new_static_copy(self) -> dict[str, str]:
        """Return the picture and the code, for a notebook that is read without a kernel."""
        page = f"<p><i>{self!r}</i></p>{self._controller.picture._repr_html_()}"
        page += markup.collapsed("Code", markup.code(self.code))
        earlier_code = self._controller.history.earlier_code
        if earlier_code:
            title = "Code of the tree that was edited before"
            page += markup.collapsed(title, markup.code(earlier_code))
        return {
            "text/html": f'<div class="treejit-copy-{self.model_id}">{page}</div>',
            "text/plain": self.code,
        }

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bundle, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return bundle | self._static_copy, metadata

    def _ipython_display_(self) -> None:
        """Show the widget, and then the static copy as an output of its own.

        JupyterLab has no fallback for a widget whose kernel is gone. So the copy follows each edit,
        and the live page hides the copy.
        """
        bundle, metadata = super()._repr_mimebundle_() or ({}, {})
        display(bundle, raw=True, metadata=metadata)
        output = display(self._static_copy, raw=True, display_id=True)
        if output is not None:
            self._copy_outputs.append(output)

    def __repr__(self) -> str:
        return "This is the editor's last tree. To go on, run its cell and press Take it up."
