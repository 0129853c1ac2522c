"""Decorators for helpers, which are plain Python functions that kernels may call too."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import joblib
import numba
import numpy as np
from numba.extending import overload

from treejit._jit import shortcuts
from treejit._jit.bundles import python_type

Function = TypeVar("Function", bound=Callable[..., Any])

config: Any = numba.config


def jit_options(compiler_class: type) -> dict[str, Any]:
    """Return Numba's options for a kernel or a helper, whose compiler is of this class."""
    options: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
    if not shortcuts.IS_STOCK:
        options["pipeline_class"] = compiler_class
    return options


def default_thread_count() -> int:
    """Return the cores that the process may use, unless the user has set Numba's thread count."""
    try:
        numba.threading_layer()  # raises until Numba's own pool has started, which is not fork-safe
        count = int(numba.get_num_threads())
    except ValueError:
        count = int(config.NUMBA_NUM_THREADS)
    if count != config.NUMBA_DEFAULT_NUM_THREADS:
        return count
    return min(count, joblib.cpu_count())  # Numba's default knows nothing of a container's quota


def overloaded(function: Function, for_types: Callable[..., Any], inline: bool) -> Function:
    """Make a kernel's call of `function` run `for_types(*types of the arguments)` in its place."""
    options = jit_options(shortcuts.HelperCompiler) | {"forceinline": inline}
    overload(function, options, strict=False)(for_types)
    return function


def helper(function: Function) -> Function:
    """Let kernels call a function, which stays plain Python for every other caller."""
    return overloaded(function, lambda *types: function, inline=False)


def inlined(function: Function) -> Function:
    """Make a `helper` for inner loops, where passing its arrays would cost more than its work."""
    return overloaded(function, lambda *types: function, inline=True)


def by_type(choose: Callable[[Any], Any], inline: bool = True) -> Callable[..., Any]:
    """Return a helper that runs `choose(kind)`, for the kind of its first argument.

    The kind is a bundle's class or a record's dtype. A kernel is compiled for each kind that it
    meets, with only that kind's code.
    """
    choose = functools.cache(choose)

    def call(first: Any, *rest: Any) -> Any:
        kind = first.dtype if isinstance(first, np.void) else type(first)
        return choose(kind)(first, *rest)

    def for_types(first: Any, *rest: Any) -> Any:
        return choose(python_type(first))

    return overloaded(call, for_types, inline)
