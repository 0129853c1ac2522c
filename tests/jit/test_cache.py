"""The compile cache, in other processes, on a small copy of the package."""

import inspect
import os
import re
import sys
from pathlib import Path

import filelock
import numba
import numpy as np
import pytest

from tests.jit.small_install import READ_ONLY, USE_KERNEL, run_in, start_in
from tests.processes import finish
from treejit._jit import cache

STOCK = {"TREEJIT_STOCK_NUMBA": "1"}


def with_patience(patience):
    return f"from treejit._jit import kernels; kernels._PATIENCE = {patience}" + USE_KERNEL


def test_of_processes_that_start_at_once_one_compiles_and_the_others_wait_for_it(install):
    processes = [start_in(install, with_patience(100)) for _ in range(3)]
    outputs = sorted(finish(process).stdout for process in processes)
    assert outputs == ["2.0 cached\n", "2.0 cached\n", "2.0 compiled\n"]


def test_a_damaged_file_is_rebuilt_even_if_another_process_holds_its_lock(cached_install):
    (file,) = cached_install.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:100])
    script = """
from treejit._jit import cache, kernels
import contextlib, filelock
def contested_lock(name, timeout, held=contextlib.ExitStack()):
    held.enter_context(filelock.FileLock(cache.cache_folders().writable / f"{name}.lock"))
    return cache.file_lock(name, timeout)
kernels.file_lock = contested_lock
"""
    assert run_in(cached_install, script + with_patience(0.1)) == "2.0 compiled"
    assert run_in(cached_install) == "2.0 cached"


def test_a_file_lock_gives_up_after_its_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folders", lambda: cache.CacheFolders([tmp_path], tmp_path))
    with filelock.FileLock(tmp_path / "name.lock"), cache.file_lock("name", 0.2) as is_held:
        assert not is_held
    with cache.file_lock("name", 0.2) as is_held:
        assert is_held


def test_another_processor_costs_a_compile_and_leaves_the_first_ones_cache(cached_install):
    assert run_in(cached_install, NUMBA_CPU_NAME="generic") == "2.0 compiled"
    assert run_in(cached_install, READ_ONLY + USE_KERNEL) == "2.0 cached"


def test_an_upgrade_of_a_callee_in_another_file_takes_effect(cached_install):
    callee = cached_install / "treejit/_jit/intrinsics.py"
    load = "builder.load(builder.inttoptr(args[0], pointer), align=1)"
    callee.write_text(callee.read_text().replace(load, f"builder.fneg({load})"))
    assert run_in(cached_install) == "-2.0 compiled"


def test_checked_and_unchecked_code_are_cached_apart(cached_install):
    opposite = "0" if os.environ.get("NUMBA_BOUNDSCHECK") == "1" else "1"
    assert run_in(cached_install, NUMBA_BOUNDSCHECK=opposite) == "2.0 compiled"


def test_stock_numba_keeps_a_cache_that_is_read_without_being_writable(install):
    script = USE_KERNEL + "print(sample.product._compiler.pipeline_class.__module__)"
    assert run_in(install, script, **STOCK) == "2.0 compiled\nnumba.core.compiler"
    assert any(install.rglob("*.nbi"))  # Numba's own index
    takes_locators = hasattr(numba.config, "CACHE_LOCATOR_CLASSES")
    opening = READ_ONLY if takes_locators else ""
    assert run_in(install, opening + USE_KERNEL, **STOCK) == "2.0 cached"


def test_stock_numba_survives_a_failure_to_write(install):
    script = """
import os
def refuse(*_): raise PermissionError
os.replace = refuse
"""
    assert run_in(install, script + USE_KERNEL, **STOCK) == "2.0 compiled"


@pytest.mark.parametrize("settings", [{}, STOCK], ids=["shortcuts", "stock"])
def test_no_writable_folder(install, settings):
    blocked = install / "treejit/__pycache__"
    blocked.touch()  # a file in the way stops even the superuser
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked))
    assert run_in(install, **homes, **settings) == "2.0 compiled"


def decorated_functions():
    """Yield the Python function of every kernel and helper that has been imported."""
    decorated = re.compile(r"^@(?:kernel|helper|inlined)\ndef (\w+)", re.MULTILINE)
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("treejit.") and getattr(module, "__file__", None):
            for name in decorated.findall(inspect.getsource(module)):
                member = inspect.unwrap(getattr(module, name))
                yield getattr(member, "py_func", member)


def test_the_fingerprint_covers_all_compiled_code_and_its_constants():
    hashed = b"".join(cache.compiled_sources()).decode()
    functions = list(decorated_functions())
    assert len(functions) > 100
    for function in functions:
        assert Path(function.__code__.co_filename).read_text("utf-8") in hashed, function
        for name in function.__code__.co_names:
            if isinstance(function.__globals__.get(name), int | float | np.ndarray):
                assert re.search(rf"^(\w+, )*{name}\b[\w, ]* = ", hashed, re.MULTILINE), name
