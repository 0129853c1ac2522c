"""Filling the cache ahead of need: by the command, and from a child of an interactive prompt."""

import contextlib
import os
import subprocess
import sys

import psutil
import pytest

from tests.jit.all_compiled import missing_kernels
from tests.jit.small_install import READ_ONLY
from tests.processes import run_python
from treejit import precompile
from treejit._jit import cache, shortcuts

pytestmark = pytest.mark.slow

posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs POSIX's priorities.")

FIT = """
import treejit as tj
tree = tj.DecisionTreeClassifier(max_depth=1).fit(*tj.datasets.load_penguins())
"""
SMALL_JOB = """
from treejit import sample
assert sample.use() == "2.0 interpreted"
"""


@pytest.mark.ci_only
@pytest.mark.skipif(shortcuts.IS_STOCK, reason="Stock Numba 0.61 needs a writable cache.")
@pytest.mark.skipif(
    os.environ.get("NUMBA_BOUNDSCHECK") == "1", reason="Other tests check every kernel's bounds."
)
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


def test_the_command_says_where_it_cannot_write(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_is_writable", lambda folder: False)
    monkeypatch.setattr(precompile, "cache_folders", cache.cache_folders.__wrapped__)
    with pytest.raises(SystemExit) as raised:
        precompile.compile_all()
    assert str(raised.value).startswith(f"Cannot write to {tmp_path}")


@contextlib.contextmanager
def after_running(code, cache_folder, *flags, install=None):
    """Yield a Python that has run some code and waits for input, and its compiling children."""
    settings = {"NUMBA_CACHE_DIR": str(cache_folder), "TREEJIT_COMPILE": ""}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    code += "print('done', flush=True); input()\n"
    command = [sys.executable, *(flags or ["-c", code])]
    environment = os.environ | settings
    with subprocess.Popen(command, cwd=install, env=environment, text=True, **pipes) as process:
        try:
            process.stdin.write(code if flags else "")
            process.stdin.flush()
            assert process.stdout.readline() == "done\n"
            children = psutil.Process(process.pid).children(recursive=True)
            yield process, [child for child in children if "treejit.precompile" in child.cmdline()]
        finally:
            process.kill()


@posix_only
@pytest.mark.ci_only
def test_a_prompt_has_one_quiet_child_fill_the_cache_until_the_prompt_ends(tmp_path, install):
    wait = """
import pathlib, time
while not any(pathlib.Path(__import__("os").environ["NUMBA_CACHE_DIR"]).rglob("*.nbc")):
    time.sleep(0.1)

"""
    hurry = "import treejit._jit.background as b; b._LOWEST_PRIORITY = 1\n"  # other tests run too
    with after_running(hurry + FIT + FIT + wait, tmp_path, "-iq") as (prompt, (child,)):
        assert child.nice() == 1
        with after_running(SMALL_JOB, tmp_path, "-iq", install=install) as (_, others):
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
def work(fitted): exec({SMALL_JOB!r}); fitted.set(); __import__("time").sleep(3)

context = multiprocessing.get_context("fork")
context.Process(target=work, args=[fitted := context.Event()]).start()
_ = fitted.wait()
"""


@posix_only
@pytest.mark.parametrize(
    "code, flags, n_children",
    [
        (SMALL_JOB, ["-iq"], 1),
        (SMALL_JOB, [], 0),
        (WORKER, ["-iq"], 0),
        (READ_ONLY + SMALL_JOB, ["-iq"], 0),
    ],
    ids=["prompt", "script", "worker", "read-only"],
)
def test_only_a_prompt_with_a_writable_cache_starts_a_child(
    tmp_path, install, code, flags, n_children
):
    with after_running(code, tmp_path, *flags, install=install) as (_, children):
        assert len(children) == n_children
