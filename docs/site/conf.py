"""Sphinx builds the site from the README, the manual, the notebooks and the docstrings."""

import inspect
import re
from pathlib import Path

import treejit

project, release = "treejit", treejit.__version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autosummary"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/reference/*", "notebooks/*.ipynb"]
templates_path = [str(Path(__file__).with_name("templates"))]
smartquotes = False  # quoted values are pasted into code

myst_heading_anchors = 3
nb_execution_mode = "off"  # the tests run them

default_role = "py:obj"
autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"treejit {release}"
html_show_copyright = html_copy_source = False
html_additional_pages = {"index": "index.html"}
html_static_path, html_css_files = ["static"], ["site.css"]


def add_contents(app, name, source):
    """The README's tables of pages are the site's menu."""
    if name == root_doc:
        for caption, folder in (("Manual", "docs"), ("Notebooks", "notebooks")):
            pages = re.findall(rf"^\| \[(.+)\]\(({folder}/.+)\.\w+\) \|", source[0], re.MULTILINE)
            entries = "".join(f"{title} <{path}>\n" for title, path in pages)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{entries}```\n"
        source[0] += "\n```{toctree}\n:hidden:\n:caption: Project\nCHANGELOG\nCONTRIBUTING\n```\n"


def skip_member(app, kind, name, member, skip, options):
    """A class's page has our methods. Its attributes are in its docstring."""
    if kind == "class":
        is_ours = inspect.isfunction(member) and member.__module__.startswith("treejit")
        return name.startswith("_") or not is_ours
    return None


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", skip_member)
