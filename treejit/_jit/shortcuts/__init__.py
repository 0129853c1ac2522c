"""Shortcuts through Numba, for a quick compile and quick kernels. Everything works without them.

No shortcut asks for Numba's version. Each is tested in two steps, and is left out if either fails:

1. Its `probe` looks for the names and signatures that it relies on, which takes microseconds.
2. Just before the first compile of a process, `trial.py` compiles and runs a tiny kernel with it.
   A process that only loads or interprets kernels never pays for that.

TREEJIT_STOCK_NUMBA=1 turns all the shortcuts off.
"""

import functools
import logging
import os
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba
from numba.core.compiler import Compiler

from treejit._jit.shortcuts.trial import run_trial

IS_STOCK = os.environ.get("TREEJIT_STOCK_NUMBA") == "1"

_log = logging.getLogger("treejit")


@dataclass(frozen=True)
class Shortcut:
    """One way in which treejit departs from stock Numba."""

    name: str
    location: str  # "module:Class" in this package, imported late because that import may fail
    loss: str  # what a user loses without the shortcut
    needs: "Shortcut | None" = None

    def load(self) -> Any:
        """Import the class that implements the shortcut."""
        return pkgutil.resolve_name(f"{__name__}.{self.location}")


#: Why each of some shortcuts is off.
Failures = dict[Shortcut, str]

_SLOWER_COMPILE = "compiling takes longer"

CACHE_FILES = Shortcut(
    "cache files", "files:KernelFiles", "a start is slower, and a damaged cache file is an error"
)
_NO_REFERENCE_COUNTS = Shortcut(
    "no reference counts", "references:NoReferenceCounts", "compiling and fits take longer"
)
#: Each of these is a subclass of Numba's compiler, and they are combined in this order.
COMPILER_SHORTCUTS = (
    _NO_REFERENCE_COUNTS,
    Shortcut("fewer passes", "passes:FewerPasses", _SLOWER_COMPILE),
    Shortcut("remembered signatures", "memos:RememberSignatures", _SLOWER_COMPILE),
    Shortcut("remembered sizes", "memos:RememberSizes", _SLOWER_COMPILE),
    Shortcut("remembered helpers", "memos:RememberHelpers", _SLOWER_COMPILE),
    # Only Numba's own optimiser prunes reference counts, and this shortcut replaces it.
    Shortcut("one optimisation", "libraries:OptimiseOnce", _SLOWER_COMPILE, _NO_REFERENCE_COUNTS),
    Shortcut("distinct symbols", "symbols:DistinctSymbols", "Numba alone names cached functions"),
)
SHORTCUTS = (CACHE_FILES, *COMPILER_SHORTCUTS)


def _reason(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def probe_failures(shortcuts: Sequence[Shortcut] = SHORTCUTS) -> Failures:
    """Return the shortcuts that fail their probes. Nothing is compiled."""
    if IS_STOCK:
        return dict.fromkeys(shortcuts, "TREEJIT_STOCK_NUMBA=1")
    failures = {}
    for shortcut in shortcuts:
        if shortcut.needs and shortcut.needs in failures:
            failures[shortcut] = f"needs {shortcut.needs.name!r}"
            continue
        try:
            shortcut.load().probe()
        except Exception as error:  # there is no telling how another Numba differs
            failures[shortcut] = _reason(error)
    return failures


def combine(shortcuts: Sequence[Shortcut], for_helpers: bool) -> Any:
    """Return a compiler class that takes these shortcuts, for helpers or for kernels."""
    bases = [shortcut.load() for shortcut in shortcuts]
    return type("CombinedCompiler", (*bases, Compiler), {"for_helpers": for_helpers})


def _trial_failure(shortcuts: Sequence[Shortcut]) -> str | None:
    """Return why a tiny kernel fails with these shortcuts, or None if it works."""
    try:
        run_trial(combine(shortcuts, for_helpers=False), combine(shortcuts, for_helpers=True))
    except Exception as error:
        return _reason(error)
    return None


def find_failures() -> Failures:
    """Return the shortcuts that fail their probes or the trial."""
    failures = probe_failures()
    candidates = [shortcut for shortcut in COMPILER_SHORTCUTS if shortcut not in failures]
    if not candidates or _trial_failure(candidates) is None:
        return failures
    working: list[Shortcut] = []
    for shortcut in candidates:
        if shortcut.needs and shortcut.needs in failures:
            failures[shortcut] = f"needs {shortcut.needs.name!r}"
        elif reason := _trial_failure([*working, shortcut]):
            failures[shortcut] = reason
        else:
            working.append(shortcut)
    return failures


def describe(shortcut: Shortcut, failures: Failures) -> str:
    """Return a line that says whether a shortcut is on, and if not, why and at what cost."""
    if shortcut not in failures:
        return f"{shortcut.name}: on"
    return f"{shortcut.name}: off, so {shortcut.loss} ({failures[shortcut]})"


def notice(failures: Failures) -> str:
    """Return a message about the shortcuts that this Numba lacks, or "" if there is no news."""
    if IS_STOCK or not failures:
        return ""
    lines = [f"With Numba {numba.__version__}, treejit gives the same models but lacks shortcuts:"]
    lines += [f"  {describe(shortcut, failures)}" for shortcut in failures]
    return "\n".join(lines)


@functools.cache
def _chosen_compilers() -> tuple[Any, Any]:
    """Return the compiler classes for kernels and for helpers, with every shortcut that works."""
    failures = find_failures()
    if message := notice(failures):
        _log.warning(message)
    working = [shortcut for shortcut in COMPILER_SHORTCUTS if shortcut not in failures]
    return combine(working, for_helpers=False), combine(working, for_helpers=True)


# Numba wants a `pipeline_class` when a function is decorated, which is too early for the trial.
# These two classes put off the choice until Numba makes an instance.


class KernelCompiler(Compiler):
    """The `pipeline_class` of a function that Python calls."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        for_kernels, _ = _chosen_compilers()
        return for_kernels(*arguments, **keywords)


class HelperCompiler(Compiler):
    """The `pipeline_class` of a function that only kernels call."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        _, for_helpers = _chosen_compilers()
        return for_helpers(*arguments, **keywords)
