"""Every Python example in the manual runs, and prints exactly the output shown after it."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
#: A block of Python, and the block of text after it, if there is one.
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", re.DOTALL)
#: The path in a Markdown link to another file, without any anchor.
LINKED_FILE = re.compile(r"\]\((?!http|#)([^)#]+)")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def lines_of(text):
    """Return the lines of a text, without the trailing spaces that editors remove."""
    return [line.rstrip() for line in text.rstrip().splitlines()]


@each_page
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    """A page's examples share one namespace. An example with no output shown must print nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")  # pandas folds a table to the terminal's width
    namespace = {}
    for code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        exec(code, namespace)
        printed = capsys.readouterr().out
        assert lines_of(printed) == lines_of(shown), code


@each_page
def test_links_lead_to_files(page):
    prose = EXAMPLE.sub("", page.read_text("utf-8"))
    for path in LINKED_FILE.findall(prose):
        assert (page.parent / path).exists(), path


def test_the_demo(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["treejit"])
    runpy.run_module("treejit", run_name="__main__")
    output = capsys.readouterr().out
    assert "→ Gentoo" in output
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", output)[1]) > 90
