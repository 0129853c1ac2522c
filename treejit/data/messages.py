"""The pieces of errors and warnings about data."""

import contextvars
import difflib
import importlib
import inspect
import itertools
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

_MOST_LINES = 8  # of one warning
_PLAIN_MARKS = str.maketrans("‘’“”‐–—", "''\"\"---")
#: The messages that the innermost `CollectWarnings` has gathered; None outside any.
_gathered = contextvars.ContextVar[list[str] | None]("warnings", default=None)


class TreejitWarning(UserWarning):
    """The data was used, but perhaps not as you meant.

    A call gives at most one, which holds all its remarks. The manual's page on data explains each.

    Examples
    --------
    >>> import warnings
    >>> import treejit as tj
    >>> with warnings.catch_warnings(action="ignore", category=tj.TreejitWarning):
    ...     tree = tj.DecisionTreeClassifier().fit([["No"], ["no"], ["Yes"]], [0, 0, 1])
    """


def warn(messages: Sequence[str], category: type[Warning] = TreejitWarning) -> None:
    """Give a call's messages, if it has any, as one warning that points at the user's code."""
    if not messages:
        return
    gathered = _gathered.get()
    if category is TreejitWarning and gathered is not None:
        gathered.extend(messages)
        return
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("treejit."):
        frame = frame.f_back
        level += 1
    lines = list(messages[:_MOST_LINES])
    if len(messages) > len(lines):
        lines.append(f"There are {len(messages) - len(lines):,} more remarks like these.")
    warnings.warn("\n".join(lines), category, stacklevel=level)


class CollectWarnings:
    """Gathers the warnings of a call that has several steps into one warning, at its end."""

    def __enter__(self) -> list[str]:
        self._messages: list[str] = []
        self._token = _gathered.set(self._messages)
        return self._messages

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        _gathered.reset(self._token)
        if error_type is None or issubclass(error_type, Exception):  # a warning may explain it
            warn(list(dict.fromkeys(self._messages)))


def plain(value: Any) -> Any:
    """Return a NumPy number or string as Python's own; anything else unchanged."""
    is_scalar = isinstance(value, np.generic) and value.dtype.kind in "biufUS"
    return value.item() if is_scalar else value


def quote(value: Any) -> str:
    """Return a value as it would be typed, cut short if it is long."""
    text = repr(plain(value))
    return text if len(text) <= 80 else text[:77] + "..."


def examples(values: Iterable[Any], limit: int = 3) -> str:
    """Return the first few values, quoted, and "..." if there are more."""
    shown = [quote(value) for value in itertools.islice(values, limit + 1)]
    if len(shown) > limit:
        shown[limit] = "..."
    return ", ".join(shown)


def count(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, such as '1 row' or '1,000 rows'."""
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def appearance(value: Any) -> str:
    """Return a value's text without odd spacing, a last full stop, or look-alike characters."""
    text = str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)
        if not text.isprintable():  # as with a space of zero width
            text = "".join(c for c in text if unicodedata.category(c) != "Cf")
    return " ".join(text.split()).removesuffix(".")


def folded(value: Any) -> str:
    """Return a value's `appearance` without letter case."""
    return appearance(value).casefold()


def quote_beside(value: Any, other: Any) -> str:
    """Return a quoted value, with its characters' codes if it would look just like another."""
    if appearance(value) != appearance(other):
        return quote(value)
    return quote(value).encode("ascii", "backslashreplace").decode()


def suggestion(value: Any, known: Iterable[Any]) -> str:
    """Return ' (did you mean ...?)' if something known is nearly `value`."""
    by_text = {folded(candidate): candidate for candidate in known}
    text = folded(value)
    candidates = [text] if text in by_text else list(itertools.islice(by_text, 500))
    matches = difflib.get_close_matches(text[:200], candidates, n=1, cutoff=0.75)
    if not matches:
        return ""
    return f" (did you mean {quote_beside(by_text[matches[0]], value)}?)"


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or raise an error that names the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, from treejit's {extra!r} extra. In treejit's folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
