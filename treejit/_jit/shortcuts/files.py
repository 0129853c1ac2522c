"""The shortcut that keeps a file for each kernel, signature and processor, as the cache.

Numba's own cache raises on a damaged file, has an index that two processes can spoil, and sets up
the whole compiler before it loads anything.
"""

import contextlib
import inspect
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from treejit._jit.cache import cache_folders, digest
from treejit._jit.compiler import config
from treejit._jit.shortcuts.base import require_method


class KernelFiles(NullCache):
    """One kernel's cache. A damaged or unwritable file costs a compile, and never an error."""

    @classmethod
    def probe(cls) -> None:
        """Raise if Numba lacks something that the shortcut relies on."""
        require_method(NullCache, "load_overload", 3)
        require_method(NullCache, "save_overload", 3)
        require_method(CompileResult, "_reduce", 1)
        # `_rebuild` takes a context and then whatever `_reduce` gave, however many things that is.
        first_parameter = next(iter(inspect.signature(CompileResult._rebuild).parameters))
        if first_parameter != "target_context":
            raise TypeError(f"CompileResult._rebuild takes {first_parameter} first")
        if config.DISABLE_JIT:  # there are no dispatchers to look at, or to cache
            return
        dispatcher: Any = numba.njit(lambda: None)
        if not isinstance(dispatcher._cache, NullCache):
            raise TypeError("a dispatcher's _cache is not its cache")
        _target_digest((), dispatcher.targetctx)  # raises if Numba cannot name the processor
        if not hasattr(dispatcher.targetctx, "enable_nrt"):
            raise AttributeError("a target context has no enable_nrt")

    @classmethod
    def install(cls, dispatcher: Any, on_miss: Callable[[], None]) -> None:
        """Give a kernel this cache. `on_miss` runs before Numba tells listeners of a compile."""
        dispatcher._cache = cls(dispatcher.py_func, on_miss)

    def __init__(self, function: Any, on_miss: Callable[[], None]) -> None:
        module = function.__module__.rpartition(".")[2]
        self._stem = f"{module}.{function.__qualname__}"
        self._on_miss = on_miss

    def _file_name(self, signature: Any, context: Any) -> str:
        return f"{self._stem}-{_target_digest(signature, context)}.nbc"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the cached compile result for a signature, or None."""
        name = self._file_name(sig, target_context)
        for folder in cache_folders().readable:
            with contextlib.suppress(Exception):  # a damaged file can raise anything
                content = zlib.decompress((folder / name).read_bytes())
                counts_references, parts = pickle.loads(content)
                if counts_references:
                    target_context.refresh()  # starts the runtime that such code calls
                return CompileResult._rebuild(target_context, *parts)
        self._on_miss()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Write a compile result, by way of a temporary file so that no reader sees half of it."""
        folder = cache_folders().writable
        if folder is None:
            return
        content = dumps((cres.target_context.enable_nrt, cres._reduce()))
        temporary = folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):
            temporary.write_bytes(zlib.compress(content, 1))
            temporary.replace(folder / self._file_name(sig, cres.target_context))


def _target_digest(signature: Any, context: Any) -> str:
    """Return a name for all that machine code depends on, apart from our source."""
    processor = context.codegen().magic_tuple()
    optimisation_level = int(config.OPT)
    python = sys.implementation.cache_tag
    return digest(signature, processor, numba.__version__, python, optimisation_level)
