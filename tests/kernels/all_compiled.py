"""Fail unless NUMBA_CACHE_DIR holds every kernel, which shows that a run of the tests used all."""

import ast
import os
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def kernels():
    """Each kernel as its cache files begin: module.function."""
    for path in ROOT.glob("treejit/**/*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if "kernel" in map(ast.unparse, getattr(node, "decorator_list", [])):
                yield f"{path.stem}.{node.name}"


if __name__ == "__main__":
    files = Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*.nbc")
    cached, expected = {file.name.rpartition("_")[0] for file in files}, set(kernels())
    if (missing := expected - cached) or not expected:
        sys.exit(f"No test compiled these kernels: {missing}")
    print(f"All {len(expected)} kernels were compiled.")
