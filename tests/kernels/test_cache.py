"""The compile cache, in other processes, on a copy of the kernels."""

import shutil
from pathlib import Path

import pytest

import treejit
from tests.processes import finish, run_python, start_python

SCRIPT = """
import numpy as np
from treejit.kernels.columns import gather
from treejit.kernels.layout import COLUMN
x, columns, values = np.array([1.0, 2.0]), np.zeros(1, COLUMN), np.empty((1, 1))
columns["address"], columns["stride"] = x.ctypes.data, 8
gather(columns, np.array([1], np.uint32), values)
print(values[0, 0], "cached" if gather.stats.cache_hits else "compiled")
"""


@pytest.fixture
def install(tmp_path):
    kernels = Path(treejit.__file__).parent / "kernels"
    shutil.copytree(kernels, tmp_path / "treejit/kernels", ignore=lambda *_: ["__pycache__"])
    (tmp_path / "treejit/__init__.py").touch()
    return tmp_path


def run(install, **environment):
    return run_python(SCRIPT, install, NUMBA_CACHE_DIR="", **environment).stdout.split()


def test_processes_starting_at_once_leave_a_usable_cache(install):
    processes = [start_python(SCRIPT, install, NUMBA_CACHE_DIR="") for _ in range(3)]
    assert [finish(process).stdout.split()[0] for process in processes] == ["2.0"] * 3
    assert run(install) == ["2.0", "cached"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_rebuilt(install, suffix):
    run(install)
    (file,) = install.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:100])
    assert [run(install), run(install)] == [["2.0", "compiled"], ["2.0", "cached"]]


def test_an_upgrade_of_a_callee_in_another_file_takes_effect(install):
    run(install)
    callee = install / "treejit/kernels/intrinsics.py"
    old = "return builder.load(builder.inttoptr(args[0], pointer), align=1)"
    callee.write_text(callee.read_text().replace(old, f"return builder.fneg({old[7:]})"))
    assert run(install) == ["-2.0", "compiled"]


def test_bounds_checks_do_not_reuse_unchecked_code(install):
    run(install, NUMBA_BOUNDSCHECK="0")
    assert run(install, NUMBA_BOUNDSCHECK="1") == ["2.0", "compiled"]


def test_no_writable_folder(install):
    blocked = install / "treejit/kernels/__pycache__"
    blocked.touch()  # a file in the way stops even the superuser
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked))
    assert run(install, **homes) == ["2.0", "compiled"]


def test_only_the_first_compile_is_announced(tmp_path):
    script = "import sys, treejit; sys.modules['ipykernel'] = sys\n" + SCRIPT
    first, second = (run_python(script, NUMBA_CACHE_DIR=str(tmp_path)).stderr for _ in range(2))
    assert first == "treejit is compiling for this machine. That happens only once.\n"
    assert second == ""
