"""The compile cache, in other processes, on a copy of the kernels."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import treejit
from tests.processes import finish, run_python, start_python
from treejit._jit import compiler

SCRIPT = """
import numpy as np
from treejit.data.columns import COLUMN, copy_cells
x, columns, values = np.array([1.0, 2.0]), np.zeros(1, COLUMN), np.empty((1, 1))
columns["address"], columns["stride"] = x.ctypes.data, 8
copy_cells(columns, np.array([1], np.uint32), values)
print(values[0, 0], "cached" if copy_cells.stats.cache_hits else "compiled")
"""


@pytest.fixture
def install(tmp_path):
    package = Path(treejit.__file__).parent
    shutil.copytree(package, tmp_path / "treejit", ignore=lambda *_: ["__pycache__"])
    for emptied in ("treejit/__init__.py", "treejit/data/__init__.py"):  # to import quickly
        (tmp_path / emptied).write_text("")
    return tmp_path


def run(install, **environment):
    return run_python(SCRIPT, install, NUMBA_CACHE_DIR="", **environment).stdout.split()


def test_processes_starting_at_once_leave_a_usable_cache(install):
    processes = [start_python(SCRIPT, install, NUMBA_CACHE_DIR="") for _ in range(3)]
    assert [finish(process).stdout.split()[0] for process in processes] == ["2.0"] * 3
    assert run(install) == ["2.0", "cached"]


@pytest.mark.skipif(compiler.shortcuts is None, reason="Stock Numba raises on a damaged file.")
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_rebuilt(install, suffix):
    run(install)
    (file,) = install.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:100])
    assert [run(install), run(install)] == [["2.0", "compiled"], ["2.0", "cached"]]


def test_an_upgrade_of_a_callee_in_another_file_takes_effect(install):
    run(install)
    callee = install / "treejit/_jit/intrinsics.py"
    old = "return builder.load(builder.inttoptr(args[0], pointer), align=1)"
    callee.write_text(callee.read_text().replace(old, f"return builder.fneg({old[7:]})"))
    assert run(install) == ["-2.0", "compiled"]


def test_bounds_checks_do_not_reuse_unchecked_code(install):
    run(install, NUMBA_BOUNDSCHECK="0")
    assert run(install, NUMBA_BOUNDSCHECK="1") == ["2.0", "compiled"]


@pytest.mark.parametrize("version, flag", [((0, 99), ""), (None, "1")])
def test_stock_numba_on_an_untested_version_or_on_request(install, version, flag):
    opening = "import numba\n"
    if version:
        opening += f"numba.version_info = numba.version_info._replace(short={version})\n"
    script = opening + SCRIPT + "import sys; print('treejit._jit.shortcuts' in sys.modules)"
    for source in ("compiled", "cached"):
        done = run_python(script, install, NUMBA_CACHE_DIR="", TREEJIT_STOCK_NUMBA=flag)
        assert (done.stdout.split(), done.stderr) == (["2.0", source, "False"], "")


def test_the_fingerprint_covers_all_compiled_code_and_its_constants():
    hashed = b"".join(compiler.compiled_sources()).decode()
    functions = [*(kernel.py_func for kernel in compiler._kernels), *compiler._helpers]
    functions = [x for x in functions if x.__code__.co_filename.startswith(treejit.__path__[0])]
    assert len(functions) > 100
    for function in functions:
        assert Path(function.__code__.co_filename).read_text("utf-8") in hashed, function
        for name in function.__code__.co_names:
            if isinstance(function.__globals__.get(name), int | float | np.ndarray):
                assert re.search(rf"^(\w+, )*{name}\b[\w, ]* = ", hashed, re.MULTILINE), name


def test_no_writable_folder(install):
    blocked = install / "treejit/data/__pycache__"
    blocked.touch()  # a file in the way stops even the superuser
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked))
    assert run(install, **homes) == ["2.0", "compiled"]


def test_only_the_first_compile_is_announced(tmp_path):
    script = "import sys, treejit; sys.modules['ipykernel'] = sys\n" + SCRIPT
    first, second = (run_python(script, NUMBA_CACHE_DIR=str(tmp_path)).stderr for _ in range(2))
    assert first == "treejit is compiling for this machine. That happens only once.\n"
    assert second == ""
