"""Fail unless NUMBA_CACHE_DIR holds every kernel, which shows that a run of the tests used all."""

import os
import sys
from pathlib import Path

from treejit._jit import compiler

if __name__ == "__main__":
    files = Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*.nbc")
    cached = {file.name.rpartition("_")[0] for file in files}
    functions = [kernel.py_func for kernel in compiler._kernels]
    expected = {f"{x.__module__.rpartition('.')[2]}.{x.__name__}" for x in functions}
    if (missing := expected - cached) or not expected:
        sys.exit(f"No test compiled these kernels: {missing}")
    print(f"All {len(expected)} kernels were compiled.")
