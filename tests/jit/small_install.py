"""A copy of `treejit._jit` with one tiny kernel, which imports and compiles in about a second."""

import shutil
from pathlib import Path

import treejit
from tests.processes import finish, start_python

_SAMPLE = """
import numpy as np
from treejit._jit import helper, kernel
from treejit._jit.intrinsics import load_double

@helper
def second(values, address):
    return values[0] * load_double(address + 8)

@kernel
def product(values, address):
    return second(values, address)

def use():
    values = np.array([1.0, 2.0])
    result = product(values, values.ctypes.data)
    if not product.signatures:
        return f"{result} interpreted"
    return f"{result} cached" if product.stats.cache_hits else f"{result} compiled"
"""
_IDLE_CHILD = "import sys; sys.stdin.read()"

#: A script that calls the kernel, and prints its result and where the code came from.
USE_KERNEL = """
from treejit import sample
print(sample.use())
"""
#: Permissions do not stop the superuser, so this makes the probe for a writable folder fail.
READ_ONLY = """
import tempfile
def refuse(*_, **__): raise PermissionError

tempfile.TemporaryFile = refuse
"""


def make_install(folder):
    package = folder / "treejit"
    source = Path(treejit.__file__).parent / "_jit"
    shutil.copytree(source, package / "_jit")
    (package / "__init__.py").touch()
    (package / "sample.py").write_text(_SAMPLE)
    (package / "precompile.py").write_text(_IDLE_CHILD)
    return folder


def start_in(install, script=USE_KERNEL, **environment):
    """Start a script that imports the copy, whose cache is its `__pycache__` unless one is set."""
    defaults = {"NUMBA_CACHE_DIR": "", "TREEJIT_STOCK_NUMBA": ""}
    return start_python(script, install, **(defaults | environment))


def run_in(install, script=USE_KERNEL, **environment):
    """Return what a script prints, which must be nothing on stderr."""
    done = finish(start_in(install, script, **environment))
    assert done.stderr == ""
    return done.stdout.strip()
