"""Every notebook runs, and is stored with its outputs and no warnings."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_a_notebook_is_stored_with_its_outputs_and_no_warnings(path):
    notebook = nbformat.read(path, 4)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        assert cell.execution_count and "stderr" not in [x.get("name") for x in cell.outputs]


@each_notebook
@pytest.mark.ci_only
@pytest.mark.slow
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    monkeypatch.delenv("MPLBACKEND")
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
