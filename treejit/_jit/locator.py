"""Numba's own cache, put in treejit's folders through Numba's public setting for cache locators.

Kernels use this when the "cache files" shortcut is off. It keeps a read-only cache usable.
"""

import contextlib
from pathlib import Path
from typing import Any, Self

from treejit._jit.cache import SOURCES, cache_folders, digest
from treejit._jit.compiler import config


class CacheLocator:
    """Numba's guide to one kernel's cache. Unlike Numba's locators, it accepts read-only ones."""

    def __init__(self, folder: Path, disambiguator: str) -> None:
        self._folder = folder
        self._disambiguator = disambiguator

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> Self | None:
        """Return a locator for the folder that has the kernel, or else for one to write it to.

        Numba uses one folder for a kernel. If that is read-only, new signatures are not kept.
        """
        disambiguator = digest(py_func.__module__)
        folders = cache_folders()
        index_pattern = f"*.{py_func.__qualname__}-{disambiguator}.*.nbi"
        for folder in folders.readable:
            if folder == folders.writable or any(folder.glob(index_pattern)):
                return cls(folder, disambiguator)
        return None

    def get_cache_path(self) -> str:
        """Return the folder of the kernel's files."""
        return str(self._folder)

    def ensure_cache_path(self) -> None:
        """Do nothing, since `cache_folders` has made the folder if that can be done."""

    def get_source_stamp(self) -> str:
        """Return a value that changes whenever cached code goes out of date."""
        return SOURCES

    def get_disambiguator(self) -> str:
        """Return text that tells apart kernels of the same name in files of the same name."""
        return self._disambiguator


def enable_numba_cache(dispatcher: Any) -> None:
    """Turn on Numba's cache for a kernel, with our locator if Numba takes one.

    Numba 0.61 has no such setting, and a user's own choice of locators is respected. In both cases
    Numba picks the folder.
    """
    takes_locator = getattr(config, "CACHE_LOCATOR_CLASSES", None) == ""
    if takes_locator:
        config.CACHE_LOCATOR_CLASSES = f"{__name__}.{CacheLocator.__name__}"
    try:
        with contextlib.suppress(RuntimeError, OSError):  # no folder is writable
            dispatcher.enable_caching()
    finally:
        if takes_locator:
            config.CACHE_LOCATOR_CLASSES = ""  # the setting is for all users of Numba
