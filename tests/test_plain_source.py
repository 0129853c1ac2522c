"""The parts of our style that ruff cannot check. CONTRIBUTING.md gives the rest."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import treejit as tj

PACKAGE = Path(tj.__file__).parent
MODULES = {path: ast.parse(path.read_text("utf-8")) for path in sorted(PACKAGE.rglob("*.py"))}
PRONOUN = re.compile(r"(It|Its|They|Their|These|Those|That|This|The same)\b")


def packs_assignments(node):
    """Whether a statement is `a = b = c` or `a, b = x, y`, other than a swap."""
    if not isinstance(node, ast.Assign):
        return False
    first, *others = node.targets
    if not (isinstance(first, ast.Tuple) and isinstance(node.value, ast.Tuple)):
        return bool(others)
    return sorted(map(ast.unparse, first.elts)) != sorted(map(ast.unparse, node.value.elts))


def opens_with_a_pronoun(node):
    if not isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
        return False
    return bool(PRONOUN.match(ast.get_docstring(node) or ""))


@pytest.mark.parametrize(
    ("is_faulty", "example"),
    [(packs_assignments, "a, b = 1, 2"), (opens_with_a_pronoun, "def f(): 'Its size.'")],
)
def test_no_statement_has_the_fault(is_faulty, example):
    assert is_faulty(ast.parse(example).body[0])
    places = [
        f"{path.relative_to(PACKAGE)}:{getattr(node, 'lineno', 1)}"
        for path, module in MODULES.items()
        for node in ast.walk(module)
        if is_faulty(node)
    ]
    assert places == []


def test_no_two_classes_share_a_name():
    nodes = [node for module in MODULES.values() for node in module.body]
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    # `treejit.Criterion` is public, and the engine's base class has scikit-learn's name for it.
    assert {name for name, n in names.items() if n > 1} == {"Criterion"}
