"""Every notebook runs, and is stored with its outputs and no warnings."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        assert cell.execution_count and "stderr" not in [x.get("name") for x in cell.outputs]
    monkeypatch.delenv("MPLBACKEND")
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
