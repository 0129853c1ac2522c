import shutil

import pytest

from tests.jit.small_install import make_install, run_in


@pytest.fixture
def install(tmp_path):
    """A small install with an empty cache."""
    return make_install(tmp_path / "install")


@pytest.fixture(scope="session")
def compiled_once(tmp_path_factory):
    folder = make_install(tmp_path_factory.mktemp("compiled"))
    assert run_in(folder) == "2.0 compiled"
    return folder


@pytest.fixture
def cached_install(compiled_once, tmp_path):
    """A small install whose kernel is in its cache."""
    return shutil.copytree(compiled_once, tmp_path / "install")
