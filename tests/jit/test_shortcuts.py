"""A shortcut that the installed Numba cannot support is left out, and the user can learn so."""

import runpy
import sys

import numba
import numpy as np
import pytest
from numba.core import codegen, compiler, untyped_passes
from numba.core.base import BaseContext
from numba.core.typing import Context
from numba.extending import overload

from tests.jit.small_install import USE_KERNEL, run_in, start_in
from tests.processes import finish
from treejit._jit import shortcuts
from treejit._jit.shortcuts import memos

pytestmark = pytest.mark.skipif(shortcuts.IS_STOCK, reason="The shortcuts are turned off.")


def names(failures):
    return {shortcut.name for shortcut in failures}


def remove(owner, name):
    """Return a change to Numba that takes a name away."""
    return lambda monkeypatch: monkeypatch.delattr(owner, name)


def add_parameter(owner, name):
    """Return a change to Numba that gives a method another signature, and the same behaviour."""

    def change(monkeypatch):
        method = getattr(owner, name)

        def changed(self, *arguments, a=0, b=0, c=0, d=0, e=0, f=0, g=0, **keywords):
            return method(self, *arguments, **keywords)

        monkeypatch.setattr(owner, name, changed)

    return change


def always_count_references(monkeypatch):
    make_subtarget = compiler._make_subtarget

    def counting(context, flags):
        flags.nrt = True
        return make_subtarget(context, flags)

    monkeypatch.setattr(compiler, "_make_subtarget", counting)


def forbid_replace(monkeypatch):
    monkeypatch.setattr(compiler.CompileResult, "_replace", None)


def compute_wrongly(monkeypatch):
    """Make one shortcut miscompile a helper, which raises nothing and gives a wrong result."""

    class Swapping(memos.RememberSizes):
        def compile_extra(self, func):
            if func.__name__ == "double":
                return super().compile_extra(lambda value: 3.0 * value)
            return super().compile_extra(func)

    monkeypatch.setattr(memos, "RememberSizes", Swapping)


USERS_OF_COMPILE_EXTRA = {"remembered helpers", "one optimisation", "distinct symbols"}
WITHOUT_COUNTS = {"no reference counts", "one optimisation"}
FOUND_BY_PROBES = [
    (remove(compiler.CompileResult, "_reduce"), {"cache files"}),
    (add_parameter(compiler.Compiler, "__init__"), WITHOUT_COUNTS),
    (remove(untyped_passes, "FixupArgs"), {"fewer passes"}),
    (add_parameter(Context, "resolve_function_type"), {"remembered signatures"}),
    (add_parameter(BaseContext, "get_abi_sizeof"), {"remembered sizes"}),
    (add_parameter(compiler.Compiler, "compile_extra"), USERS_OF_COMPILE_EXTRA),
    (remove(codegen, "JITCodeLibrary"), {"one optimisation"}),
    (add_parameter(codegen.JITCodeLibrary, "_optimize_final_module"), {"one optimisation"}),
]
FOUND_BY_THE_TRIAL = [
    (always_count_references, WITHOUT_COUNTS),
    (forbid_replace, {"remembered helpers"}),
    (compute_wrongly, {"remembered sizes"}),
]


@pytest.fixture
def imported_afresh(monkeypatch):
    """Make the shortcuts import Numba's names again, as they would in a new process."""
    for shortcut in shortcuts.SHORTCUTS:
        shortcut.load()
    for module in "passes", "libraries":
        monkeypatch.delitem(sys.modules, f"{shortcuts.__name__}.{module}")
        monkeypatch.delattr(shortcuts, module)


def assert_the_rest_compile_correctly(failures):
    working = [each for each in shortcuts.COMPILER_SHORTCUTS if each not in failures]

    def first_of(values):
        return values[0]

    def sum_of_windows(values):
        total = 0.0
        for i in range(len(values)):
            total += first_of(values[i:])
        return total

    helper_options = {"pipeline_class": shortcuts.combine(working, for_helpers=True)}
    overload(first_of, helper_options, strict=False)(lambda *_: first_of)
    compiled = numba.njit(pipeline_class=shortcuts.combine(working, for_helpers=False))
    function = compiled(sum_of_windows)
    values = np.arange(5.0)
    assert function(values) == 10.0
    n_references = sys.getrefcount(values)
    function(values)
    assert sys.getrefcount(values) == n_references  # nothing leaks, whether or not Numba counts


def test_every_shortcut_works_whatever_numbas_version_is_called(monkeypatch):
    monkeypatch.setattr(numba, "__version__", "0.99.0")
    monkeypatch.setattr(numba, "version_info", numba.version_info._replace(short=(0, 99)))
    assert shortcuts.find_failures() == {}


@pytest.mark.usefixtures("imported_afresh")
@pytest.mark.parametrize("change, lost", FOUND_BY_PROBES)
def test_a_probe_turns_off_only_the_shortcuts_that_need_what_changed(monkeypatch, change, lost):
    change(monkeypatch)
    failures = shortcuts.probe_failures()
    assert names(failures) == lost
    assert_the_rest_compile_correctly(failures)


@pytest.mark.parametrize("change, lost", FOUND_BY_THE_TRIAL)
def test_the_trial_finds_what_no_probe_can(monkeypatch, change, lost):
    change(monkeypatch)
    assert shortcuts.probe_failures() == {}
    failures = shortcuts.find_failures()
    assert names(failures) == lost
    assert_the_rest_compile_correctly(failures)


@pytest.mark.parametrize("command", [[], ["shortcuts"]])
def test_the_command_names_a_missing_shortcut(monkeypatch, capsys, command):
    shortcuts._chosen_compilers()  # so that the change does not outlast this test
    add_parameter(BaseContext, "get_abi_sizeof")(monkeypatch)
    monkeypatch.setattr(sys, "argv", ["treejit", *command])
    runpy.run_module("treejit", run_name="__main__")
    output = capsys.readouterr().out
    assert "remembered sizes: off, so compiling takes longer (TypeError" in output
    assert output.count(": off") == 1


@pytest.mark.parametrize(
    "probe, name",
    [
        ("files.KernelFiles", "cache files"),
        ("references.NoReferenceCounts", "no reference counts"),
    ],
)
def test_a_missing_shortcut_is_logged_by_a_compile_and_not_by_a_load(install, probe, name):
    module, class_name = probe.split(".")
    with (install / f"treejit/_jit/shortcuts/{module}.py").open("a") as file:
        file.write(f"{class_name}.probe = lambda: 1 / 0\n")
    first = finish(start_in(install))
    assert first.stdout == "2.0 compiled\n"
    assert first.stderr.count(f"{name}: off") == 1
    assert run_in(install) == "2.0 cached"


def test_loading_a_kernel_runs_no_trial(cached_install):
    script = "from treejit._jit import shortcuts; shortcuts.find_failures = None" + USE_KERNEL
    assert run_in(cached_install, script) == "2.0 cached"
