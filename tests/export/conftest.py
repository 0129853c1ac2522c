"""Marks each test by the engine that its `engine` or `database` parameter names."""

import pytest

SERVERS = {"postgres", "mariadb"}
#: The `dev` extra lacks these engines, which .ci/run installs for one stage.
EXTRA_ENGINES = {"spark", "bigquery", "old onnx"}


def pytest_itemcollected(item):
    if not hasattr(item, "callspec"):
        return
    parameters = item.callspec.params
    engine = parameters.get("engine") or parameters.get("database")
    if engine in SERVERS | EXTRA_ENGINES:
        item.add_marker(pytest.mark.ci_only)
    if engine in EXTRA_ENGINES:
        item.add_marker(pytest.mark.slow)
