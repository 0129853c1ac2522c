"""Filling the cache ahead of need: by the command, and from a child of an interactive prompt."""

import contextlib
import os
import subprocess
import sys

import psutil
import pytest

from tests.jit.all_compiled import missing_kernels
from tests.processes import run_python
from treejit._jit import compiler

pytestmark = pytest.mark.slow

posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs POSIX's priorities.")

#: Permissions do not stop the superuser, so the probe for a writable folder is made to fail.
READ_ONLY = """
import tempfile
def refuse(**_): raise PermissionError

tempfile.TemporaryFile = refuse
"""
FIT = """
import treejit as tj
tree = tj.DecisionTreeClassifier(max_depth=1).fit(*tj.datasets.load_penguins())
"""


@pytest.mark.skipif(compiler.shortcuts is None, reason="Stock Numba needs a writable cache.")
def test_an_image_compiled_for_any_processor_runs_read_only_without_compiling(tmp_path):
    image = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic"}
    command = [sys.executable, "-m", "treejit", "compile"]
    done = subprocess.run(command, env=os.environ | image, capture_output=True, encoding="utf-8")
    assert done.stdout.startswith("Every feature is compiled"), done.stderr
    assert "forests ready" in done.stderr or "trees ready" in done.stderr
    assert "Warning" not in done.stderr and not missing_kernels(tmp_path)
    files = set(tmp_path.rglob("*"))
    script = """
from numba.core import event
from tests.jit.test_first_answer import cases, results_of
with event.install_recorder("numba:compile") as compiles:
    results = [results_of(*case) for _, *case in cases()]
modules = {record.data["dispatcher"].py_func.__module__ for _, record in compiles.buffer}
modules -= {"treejit.criteria", "treejit._jit.callbacks"}  # a user's functions are never cached
print({name for name in modules if name.startswith("treejit.")})
"""
    assert run_python(READ_ONLY + script, **image).stdout == "set()\n"
    assert set(tmp_path.rglob("*")) == files


def test_the_command_says_where_it_cannot_write(tmp_path):
    script = READ_ONLY + "from treejit.precompile import compile_all\n"
    script += "try: compile_all()\nexcept SystemExit as end: print(end)"
    output = run_python(script, NUMBA_CACHE_DIR=str(tmp_path)).stdout
    assert output.startswith(f"Cannot write to {tmp_path}")


@contextlib.contextmanager
def after_running(code, cache, *flags):
    """A Python that has run some code and waits for input; and its children."""
    settings = {"NUMBA_CACHE_DIR": str(cache), "TREEJIT_COMPILE": ""}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    code += "print('done', flush=True); input()\n"
    command = [sys.executable, *(flags or ["-c", code])]
    with subprocess.Popen(command, env=os.environ | settings, text=True, **pipes) as process:
        try:
            process.stdin.write(code if flags else "")
            process.stdin.flush()
            assert process.stdout.readline() == "done\n"
            children = psutil.Process(process.pid).children(recursive=True)
            yield process, [child for child in children if "treejit.precompile" in child.cmdline()]
        finally:
            process.kill()


@posix_only
def test_a_prompt_has_one_quiet_child_fill_the_cache_until_the_prompt_ends(tmp_path):
    wait = """
import pathlib, time
while not any(pathlib.Path(__import__("os").environ["NUMBA_CACHE_DIR"]).rglob("*.nbc")):
    time.sleep(0.1)

"""
    hurry = "import treejit._jit.background as b; b._LOWEST_PRIORITY = 1\n"  # other tests run too
    with after_running(hurry + FIT + FIT + wait, tmp_path, "-iq") as (prompt, (child,)):
        assert child.nice() == 1
        with after_running(FIT, tmp_path, "-iq") as (_, others):
            assert not others
        prompt.kill()
        output, errors = prompt.communicate()
        assert (output, errors.strip(">. \n")) == ("", "")
        with contextlib.suppress(psutil.NoSuchProcess):
            for _ in range(600):
                if child.status() == psutil.STATUS_ZOMBIE:
                    break
                psutil.wait_procs([child], 0.1)
            else:
                pytest.fail("The child outlived its parent.")


WORKER = f"""
import multiprocessing
def work(fitted): exec({FIT!r}); fitted.set(); __import__("time").sleep(3)

context = multiprocessing.get_context("fork")
context.Process(target=work, args=[fitted := context.Event()]).start()
_ = fitted.wait()
"""


@posix_only
@pytest.mark.parametrize(
    "code, flags",
    [(FIT, []), (WORKER, ["-iq"]), (READ_ONLY + FIT, ["-iq"])],
    ids=["script", "worker", "read-only"],
)
def test_no_child_starts(tmp_path, code, flags):
    with after_running(code, tmp_path, *flags) as (_, children):
        assert not children
