"""Lazy answers, and the targets of a fit, stay with their rows whatever Dask's plan holds."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import treejit as tj

RATES = pd.DataFrame({"shop": range(12), "rate": np.arange(12) / 10})
PLANS = {
    "filter": lambda frame: frame[frame["other"] > 0.3],
    "set_index": lambda frame: frame.set_index("shop"),
    "categorize": lambda frame: frame.categorize(["kind"]),
    "categorize, set_index": lambda frame: frame.categorize(["kind"]).set_index("shop"),
    "set_index, categorize": lambda frame: frame.set_index("shop").categorize(["kind"]),
    "set_index, filter": lambda frame: frame.set_index("shop").query("other > 0.3"),
    "sort_values": lambda frame: frame.sort_values("shop"),
    "shuffle": lambda frame: frame.shuffle("shop"),
    "merge": lambda frame: frame.merge(dd.from_pandas(RATES, 3), on="shop"),
    "repartition": lambda frame: frame.repartition(npartitions=2),
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.permutation(400) / 4, "kind": rng.choice(["u", "v"], 400)})
    return table.assign(shop=rng.integers(0, 12, 400), other=rng.random(400), y=table["x"] * 2)


@pytest.fixture(params=["memory", "parquet"])
def source(request, table, tmp_path):
    frame = dd.from_pandas(table, npartitions=4)
    if request.param == "parquet":
        frame.to_parquet(tmp_path)
        return dd.read_parquet(tmp_path)
    return frame


@pytest.mark.parametrize("plan", PLANS)
def test_answers_and_targets_stay_with_their_rows(table, source, plan):
    frame, used = PLANS[plan](source), ["x", "kind"]
    tree = tj.DecisionTreeRegressor().fit(table[used], table["y"])
    for rows in (frame, frame[used]):
        scored = frame.assign(answer=tree.predict(rows)).compute()
        assert len(scored) == len(frame) and (scored["answer"] == scored["y"]).all()
    fitted = tj.DecisionTreeRegressor().fit(frame[used], frame["y"])
    assert (fitted.predict(scored) == scored["y"]).all()
