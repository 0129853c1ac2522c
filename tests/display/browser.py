"""Chromium and Firefox, and private notebook servers to open in them."""

import contextlib
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time

import nbformat
import psutil
from playwright.sync_api import expect, sync_playwright

from tests.programs import find_program, skipped_if_not_installed

BROWSERS = "chromium", "firefox"
PATIENCE_MS = 180_000  # a kernel may have to compile, on a busy machine
_SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}


@contextlib.contextmanager
def browser_page(name, width, height, is_dark=False):
    """A page in a window of this size, which fails the test if one of our scripts raises."""
    with skipped_if_not_installed():
        program = find_program("firefox-esr" if name == "firefox" else name)
    expect.set_options(timeout=PATIENCE_MS)
    options = {"viewport": {"width": width, "height": height}}
    with sync_playwright() as playwright:
        if name == "firefox":  # Mozilla's own build, which takes its theme from a preference
            theme = {"layout.css.prefers-color-scheme.content-override": 0 if is_dark else 1}
            browser = playwright.firefox.launch(
                channel="moz-firefox", executable_path=program, firefox_user_prefs=theme
            )
        else:
            browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
            options["color_scheme"] = "dark" if is_dark else "light"
            options["permissions"] = ["clipboard-read", "clipboard-write"]
        with contextlib.closing(browser):
            page, errors = browser.new_page(**options), []
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", lambda error: errors.append(error))
            yield page
            assert not [error for error in errors if re.search("blob:|/@file/", error.stack or "")]


@contextlib.contextmanager
def _server(command, folder, variables):
    with (folder / "server.log").open("w") as log:
        environment = os.environ | variables | {"XDG_STATE_HOME": str(folder / "state")}
        arguments = [sys.executable, "-m", *command]
        server = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=log)

    def wait_until(is_ready):
        while not is_ready():
            assert server.poll() is None, (folder / "server.log").read_text()
            time.sleep(0.2)

    try:
        yield wait_until
    finally:  # asked politely, a server sometimes never stops
        with contextlib.suppress(psutil.NoSuchProcess):
            for kernel in psutil.Process(server.pid).children(recursive=True):
                kernel.kill()
        server.kill()
        server.wait()


@contextlib.contextmanager
def jupyter(folder, cells, application="lab"):
    """The address of a notebook of these cells, in "lab" or in "notebook", which is Notebook 7.

    Only this machine can reach the server.
    """
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "test.ipynb")
    for name, settings in _SETTINGS.items():
        path = folder / "config/lab/user-settings" / f"{name.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    token, names = secrets.token_hex(), ("config", "runtime", "data")
    variables = {f"JUPYTER_{name.upper()}_DIR": str(folder / name) for name in names}
    variables |= {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(folder / "ipython")}
    command = ["jupyterlab" if application == "lab" else "notebook", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    command += ["--LabApp.extension_manager=readonly"]
    with _server(command, folder, variables) as wait_until:
        wait_until(lambda: list(folder.glob("runtime/jpserver-*-open.html")))
        port = json.loads(next(folder.glob("runtime/jpserver-*.json")).read_text())["port"]
        path = "lab/tree" if application == "lab" else "notebooks"
        yield f"http://127.0.0.1:{port}/{path}/test.ipynb?token={token}"


@contextlib.contextmanager
def marimo(folder, cell):
    """The address of a marimo notebook of one cell, which runs as it is opened."""
    body = "".join(f"    {line}\n" for line in cell.splitlines())
    source = (
        f"import marimo\napp = marimo.App(width='full')\n\n@app.cell\ndef _():\n{body}    return\n"
    )
    (folder / "test.py").write_text(source)
    (folder / "marimo").mkdir()
    (folder / "marimo/marimo.toml").write_text("[runtime]\nauto_instantiate = true\n")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, token = probe.getsockname()[1], secrets.token_hex()
    command = ["marimo", "edit", "test.py", "--headless", "--skip-update-check"]
    command += ["--host=127.0.0.1", f"--port={port}", f"--token-password={token}"]
    # With this seed, the status reaches the page before the other views.
    variables = {"PYTHONHASHSEED": "5", "XDG_CONFIG_HOME": str(folder), "PYTHONUNBUFFERED": "1"}
    with _server(command, folder, variables) as wait_until:
        wait_until(lambda: f":{port}" in (folder / "server.log").read_text() and _listens(port))
        yield f"http://127.0.0.1:{port}/?access_token={token}"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def run_command(page, name, **arguments):
    page.evaluate(
        "([name, x]) => jupyterapp.commands.execute(name, x).then(() => 0)", [name, arguments]
    )


def open_notebook(page, address):
    """Open a Jupyter notebook, and wait for its kernel."""
    page.goto(address)
    wait_for_kernel(page)


def wait_for_kernel(page):
    kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
    page.wait_for_function(f"{kernel}?.status === 'idle'", polling=100)


def restart_kernel(page):
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    wait_for_kernel(page)
