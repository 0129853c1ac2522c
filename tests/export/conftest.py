"""The estimators that have exports, and the marks that each engine gives to its tests."""

import pytest
from sklearn.base import clone

from tests.problems import every_estimator

#: These need a server, or a package that the `dev` extra lacks.
CI_ENGINES = {"postgres", "mariadb", "spark", "bigquery", "old onnx"}
EXPORTABLE = [model for model in every_estimator() if hasattr(model, "to_sql")]


@pytest.fixture(params=EXPORTABLE, ids=lambda model: type(model).__name__)
def exportable(request):
    return clone(request.param)


def pytest_itemcollected(item):
    """Mark a test by the engine that its `engine` or `database` parameter names."""
    if not hasattr(item, "callspec"):
        return
    parameters = item.callspec.params
    engine = parameters.get("engine") or parameters.get("database")
    if engine in CI_ENGINES:
        item.add_marker(pytest.mark.ci_only)
        item.add_marker(pytest.mark.slow)
