"""Completing the Parameters and Attributes of a NumPy-style docstring."""

import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])

_HEADING = re.compile(r"\n\n(\w[\w ]*)\n-{3,}\n")
#: A parameter's name, its type, and the indented lines that describe it.
_ENTRY = re.compile(r"^\**(\w+) : (.+)((?:\n .+)+)", re.MULTILINE)


def documented(*shared: str) -> Callable[[Documented], Documented]:
    """Give a docstring an entry for each parameter of the signature, with its default.

    An entry is the docstring's own, or else the first in the `shared` texts, or else that of the
    nearest base class. A class also lists its properties, whose docstrings read "type: Text".
    """

    def complete(item: Documented) -> Documented:
        if sys.flags.optimize > 1:  # python -OO drops docstrings
            return item
        summary, written = _split_sections(item.__doc__ or "")
        sources = [written.pop("Parameters", ""), *shared]
        attributes = ""
        if isinstance(item, type):
            sources += [inspect.cleandoc(base.__doc__ or "") for base in item.__mro__[1:]]
            attributes = "\n".join(_attribute_entries(item))
        parameters = "\n".join(_parameter_entries(item, sources))
        sections = {"Parameters": parameters, "Attributes": attributes} | written
        item.__doc__ = _join_sections(summary, sections)
        return item

    return complete


def _split_sections(docstring: str) -> tuple[str, dict[str, str]]:
    """Return the text before the first heading, and the text under each heading."""
    summary, *parts = _HEADING.split(inspect.cleandoc(docstring))
    headings = parts[::2]
    texts = parts[1::2]
    return summary, dict(zip(headings, texts, strict=True))


def _join_sections(summary: str, sections: dict[str, str]) -> str:
    """Return a docstring of the summary and the sections that are not empty."""
    blocks = [summary]
    for heading, text in sections.items():
        if text:
            underline = "-" * len(heading)
            blocks.append(f"{heading}\n{underline}\n{text}")
    return "\n\n".join(blocks) + "\n"


def _parameter_entries(item: Callable[..., Any], sources: list[str]) -> Iterator[str]:
    """Yield an entry for each parameter, from the first of the sources that describes it."""
    entries: dict[str, tuple[str, str]] = {}
    for source in reversed(sources):
        for name, type_text, description in _ENTRY.findall(source):
            entries[name] = (type_text, description)
    for name, parameter in inspect.signature(item).parameters.items():
        if name not in entries:
            continue
        type_text, description = entries[name]
        if parameter.default is None and "None" not in type_text:
            type_text += ", optional"
        elif parameter.default is not parameter.empty:
            type_text += f", default={parameter.default!r}".replace("'", '"')
        stars = "**" if parameter.kind is parameter.VAR_KEYWORD else ""
        yield f"{stars}{name} : {type_text}{description}"


def _attribute_entries(owner: Any) -> Iterator[str]:
    """Yield an entry for each public property of a class."""
    for name in dir(owner):
        if name.startswith("_"):
            continue
        member = getattr(owner, name)
        if isinstance(member, property):
            type_text, description = inspect.cleandoc(member.__doc__ or "").split(": ", 1)
            yield f"{name} : {type_text}\n{textwrap.indent(description, '    ')}"
