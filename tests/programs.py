"""Programs that some tests need. Without one they are skipped, or in CI they fail."""

import contextlib
import os
import shutil

import pytest


class NotInstalled(Exception):
    pass


def find_program(name, *folders):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, folders)])
    if not (found := shutil.which(name, path=path)):
        raise NotInstalled(f"{name} is not installed")
    return found


@contextlib.contextmanager
def skipped_if_not_installed():
    try:
        yield
    except NotInstalled as error:
        (pytest.fail if os.environ.get("TREEJIT_TEST_ALL") else pytest.skip)(str(error))
