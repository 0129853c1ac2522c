"""Completing the Parameters and Attributes of a NumPy-style docstring."""

import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])

_HEADING = re.compile(r"\n\n(\w[\w ]*)\n-{3,}\n")
_ENTRY = re.compile(r"^\**(\w+) : (.+)((?:\n .+)+)", re.MULTILINE)


def documented(*shared: str) -> Callable[[Documented], Documented]:
    """Give a docstring an entry for each parameter of the signature, with its default.

    An entry is the docstring's own, or else the first in the `shared` texts, or else that of the
    nearest base class. A class also lists its properties, whose docstrings read "type: Text".
    """

    def complete(item: Documented) -> Documented:
        if sys.flags.optimize > 1:  # python -OO drops docstrings
            return item
        summary, *parts = _HEADING.split(inspect.cleandoc(item.__doc__ or ""))
        own = dict(zip(parts[::2], parts[1::2], strict=True))
        bases = item.__mro__[1:] if isinstance(item, type) else ()
        inherited = [inspect.cleandoc(base.__doc__ or "") for base in bases]
        sections = {
            "Parameters": "\n".join(
                _parameters(item, [own.pop("Parameters", ""), *shared, *inherited])
            ),
            "Attributes": "\n".join(_attributes(item)) if bases else "",
        } | own
        headed = [f"{name}\n{'-' * len(name)}\n{text}" for name, text in sections.items() if text]
        item.__doc__ = "\n\n".join([summary, *headed]) + "\n"
        return item

    return complete


def _parameters(item: Callable[..., Any], texts: list[str]) -> Iterator[str]:
    entries = {name: rest for text in reversed(texts) for name, *rest in _ENTRY.findall(text)}
    for name, parameter in inspect.signature(item).parameters.items():
        if name in entries:
            kind, description = entries[name]
            if parameter.default is None and "None" not in kind:
                kind += ", optional"
            elif parameter.default is not parameter.empty:
                kind += f", default={parameter.default!r}".replace("'", '"')
            yield f"{'**' * (parameter.kind is parameter.VAR_KEYWORD)}{name} : {kind}{description}"


def _attributes(owner: Any) -> Iterator[str]:
    for name in dir(owner):
        if not name.startswith("_") and isinstance(member := getattr(owner, name), property):
            kind, description = inspect.cleandoc(member.__doc__ or "").split(": ", 1)
            yield f"{name} : {kind}\n{textwrap.indent(description, '    ')}"
