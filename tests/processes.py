import os
import subprocess
import sys


def start_python(script, cwd=None, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    command = [sys.executable, "-c", script]
    return subprocess.Popen(command, cwd=cwd, env=os.environ | environment, **pipes)


def finish(process):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return subprocess.CompletedProcess(process.args, 0, output, errors)


def run_python(script, cwd=None, **environment):
    return finish(start_python(script, cwd, **environment))
