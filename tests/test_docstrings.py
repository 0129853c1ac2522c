"""Every public name has a full docstring, and a place in the reference."""

import doctest
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import treejit as tj
from tests.processes import run_python
from treejit._docstrings import documented
from treejit.display.editor.widget import Editor
from treejit.display.picture import Picture
from treejit.display.report.document import Report
from treejit.display.stability import Stability
from treejit.model.public_tree import PublicTree, TreeArrays

#: Not asked for: an extended summary, See Also, and a summary that starts with a verb.
WAIVED = {"ES01", "SA01", "SS05"}
#: What users are given and never construct.
RESULTS = {
    f"{x.__module__}.{x.__name__}": x
    for x in (Picture, Report, Stability, Editor, TreeArrays, PublicTree)
}


def exported(module):
    for name in module.__all__:
        item = getattr(module, name)
        yield from (
            exported(item) if inspect.ismodule(item) else [(f"{module.__name__}.{name}", item)]
        )


def methods_of(path, owner):
    for name, member in inspect.getmembers(owner, inspect.isfunction):
        if member.__module__.startswith("treejit") and not name.startswith("_"):
            yield member, f"{path}.{name}"


NAMES = dict(exported(tj)) | RESULTS
CLASSES = {path: item for path, item in NAMES.items() if inspect.isclass(item)}
METHODS = dict(pair for path, owner in CLASSES.items() for pair in methods_of(path, owner))
PUBLIC = {item: path for path, item in NAMES.items()} | METHODS


@pytest.mark.parametrize("path", PUBLIC.values())
def test_numpydoc_finds_nothing_missing(path):
    waived = WAIVED | ({"PR01"} if path in RESULTS else set())
    assert [error for error in validate(path)["errors"] if error[0] not in waived] == []


@pytest.mark.parametrize("item", PUBLIC, ids=PUBLIC.get)
def test_the_example_runs_by_itself(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(item.__doc__, {}, PUBLIC[item], None, None)
    failed, attempted = doctest.DocTestRunner(False, optionflags=doctest.NORMALIZE_WHITESPACE).run(
        example
    )
    plt.close("all")
    assert attempted and not failed


def test_an_estimator_lists_the_attributes_that_a_fit_gives_it(estimator, penguins):
    X, y = penguins
    before = set(vars(estimator))
    estimator.fit(X, y.factorize()[0])
    listed = {entry.name for entry in NumpyDocString(type(estimator).__doc__)["Attributes"]}
    assert {name for name in dir(estimator) if re.fullmatch(r"[a-z]\w*_", name)} - before <= listed


def test_the_reference_lists_just_the_public_names():
    page = (Path(__file__).parents[1] / "docs/reference.md").read_text("utf-8")
    listed = re.findall(r"^   ~(\S+)$", page, re.MULTILINE)
    assert set(listed) == set(NAMES) - {"treejit.criteria.Criterion"}


def test_the_nearest_entry_is_taken_and_given_its_default():
    @documented("a : int\n    Shared.\nb : str\n    Shared.\nunused : int\n    Shared.")
    def work(a=None, b="x", c=0):
        """Work.

        Parameters
        ----------
        b : str
            Its own.
        """

    entries = [tuple(entry) for entry in NumpyDocString(work.__doc__)["Parameters"]]
    assert entries == [("a", "int, optional", ["Shared."]), ("b", 'str, default="x"', ["Its own."])]


@pytest.mark.ci_only  # every dependency is compiled to bytecode again
def test_the_package_imports_without_docstrings():
    assert (
        run_python("import treejit; print(treejit.load.__doc__)", PYTHONOPTIMIZE="2").stdout
        == "None\n"
    )
