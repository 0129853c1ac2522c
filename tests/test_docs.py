"""Every Python example in the manual runs, and prints the output shown after it."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", re.DOTALL)
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    for code, output in EXAMPLE.findall(text):
        exec(code, names)
        printed = capsys.readouterr().out
        assert not output or printed.split() == output.split()
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", EXAMPLE.sub("", text)):
        assert (page.parent / link).exists(), link


def test_the_demo(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["treejit"])
    runpy.run_module("treejit", run_name="__main__")
    output = capsys.readouterr().out
    assert "→ Gentoo" in output
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", output)[1]) > 90
