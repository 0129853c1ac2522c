"""Chromium, and a private JupyterLab to open in it."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import time

import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.programs import find_program, skipped_if_not_installed

PATIENCE_MS = 180_000  # a kernel may have to compile, on a busy machine
_SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}


@contextlib.contextmanager
def chromium(**options):
    """A page, which fails the test if a script raises."""
    with skipped_if_not_installed():
        program = find_program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        with contextlib.closing(browser):
            page = browser.new_page(**options)
            page.set_default_timeout(PATIENCE_MS)
            yield page


@contextlib.contextmanager
def jupyter_lab(folder, cells):
    """The address of a notebook of these cells, on a server that only this machine can reach."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "test.ipynb")
    for name, settings in _SETTINGS.items():
        path = folder / "config/lab/user-settings" / f"{name.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    token, names = secrets.token_hex(), ("config", "runtime", "data")
    own = {f"JUPYTER_{name.upper()}_DIR": str(folder / name) for name in names}
    own |= {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(folder / "ipython")}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    options += ["--LabApp.extension_manager=readonly"]
    with (folder / "server.log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=os.environ | own, stdout=log, stderr=log)
    try:
        while not list(folder.glob("runtime/jpserver-*-open.html")):
            assert server.poll() is None, (folder / "server.log").read_text()
            time.sleep(0.2)
        port = json.loads(next(folder.glob("runtime/jpserver-*.json")).read_text())["port"]
        yield f"http://127.0.0.1:{port}/lab/tree/test.ipynb?token={token}"
    finally:
        server.kill()  # asked politely, it sometimes never stops; its kernels end by themselves
        server.wait()


def run_command(page, name, **arguments):
    page.evaluate(
        "([name, x]) => jupyterapp.commands.execute(name, x).then(() => 0)", [name, arguments]
    )


def open_notebook(page, address):
    page.goto(address)
    expect(page.get_by_text("| Idle")).to_be_visible()
