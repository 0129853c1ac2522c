"""Shortcuts through Numba's internals, for a quick first compile. All else works without them.

Importing this fails on a version of Numba that it was not tested on, or if TREEJIT_STOCK_NUMBA=1.
"""

import os
from typing import Any

import numba

_OLDEST = (0, 61)
_NEWEST = (0, 68)

if (
    os.environ.get("TREEJIT_STOCK_NUMBA") == "1"
    or not _OLDEST <= numba.version_info.short <= _NEWEST
):
    raise ImportError("The shortcuts are turned off.")

from treejit._jit.shortcuts.files import enable_caching
from treejit._jit.shortcuts.pipeline import HelperCompiler, KernelCompiler

# No kernel allocates, so reference counting (150 ns a call, against 10) is off throughout.
KERNEL_OPTIONS: dict[str, Any] = {"_nrt": False, "pipeline_class": KernelCompiler}
HELPER_OPTIONS = {"_nrt": False, "pipeline_class": HelperCompiler}
