"""What the shortcuts share: their base class, and the check that their probes make."""

import inspect
from typing import Any

from numba.core.compiler import Compiler


class ShortcutCompiler(Compiler):
    """Numba's compiler with one change. Each override calls `super()`, so that changes combine."""

    for_helpers: bool  # whether the functions that are compiled are called by kernels alone

    @classmethod
    def probe(cls) -> None:
        """Raise if Numba lacks something that the shortcut relies on."""
        raise NotImplementedError


def require_method(owner: Any, name: str, n_parameters: int) -> None:
    """Raise unless a class has a method with this many parameters, counting any `self`.

    If Numba renamed a method that a shortcut overrides, the trial would pass and the shortcut would
    silently do nothing. Only this check notices.
    """
    n_found = len(inspect.signature(getattr(owner, name)).parameters)
    if n_found != n_parameters:
        raise TypeError(f"{owner.__name__}.{name} has {n_found} parameters, not {n_parameters}")
