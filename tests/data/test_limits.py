"""Inputs just past each limit are refused, in a process that may use only 2 GB."""

import sys

import numpy as np
import pytest

from tests.problems import fit, frame
from tests.processes import run_python

SCRIPT = """
import resource, numpy as np, pandas as pd, treejit as tj
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
rows = np.broadcast_to(0.0, (2**31, 1))
levels = pd.DataFrame({"x": [f"id{i}" for i in range(65_536)]})
classes = np.arange(10_001)
for X, y in ((rows, rows[:, 0]), (levels, np.zeros(65_536)), (classes[:, None], classes)):
    try:
        tj.DecisionTreeClassifier().fit(X, y)
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with a Linux limit")
def test_inputs_past_a_limit_are_refused():
    rows, levels, classes = run_python(SCRIPT).stdout.splitlines()
    assert "2,147,483,648 rows, and the limit is 2,147,483,647" in rows
    assert "65,536 levels, and the limit is 65,535" in levels
    assert "10,001 classes, and the limit is 10,000" in classes


def test_inputs_at_a_limit_work():
    codes = np.arange(65_535).repeat(2)
    X, y = frame(codes), codes % 3 == 0
    assert fit(X, y, categorical_features=["x"], max_depth=1).score(X, y) == 1.0
    X = frame(np.arange(10_000))
    assert fit(X, X["x"], max_depth=2).predict_proba(X[:5]).shape == (5, 10_000)
