"""Exports read ids, spellings, calendar parts and parsed text as `predict` does."""

import pandas as pd  # noqa: F401  # the queries of parsed text call @pd
import pytest

from tests.export.engines import ENGINES, assert_agrees
from tests.export.raw_tables import COLUMNS, fitted

pytestmark = pytest.mark.filterwarnings("ignore::treejit.TreejitWarning")


@pytest.mark.parametrize("name", COLUMNS)
def test_a_query_selects_the_rows_of_its_leaf(name):
    tree, X = fitted(name)
    leaves = tree.apply(X)
    for leaf, query in tree.rules()["query"].iloc[::3].items():
        assert X.query(query).index.tolist() == X.index[leaves == leaf].tolist(), query


_FORMATTED = {"day first", "month names", "twelve hours", "short years"}
#: By engine, the columns of text that it cannot parse.
REFUSED = {
    "ansi": _FORMATTED,
    "sqlite": _FORMATTED - {"day first"},
    "sqlserver": _FORMATTED | {"grouped numbers", "decimal commas"},
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("engine", ENGINES)
def test_an_export_reads_a_raw_column(engine, name):
    tree, X = fitted(name)
    if name in REFUSED.get(engine, ()):
        with pytest.raises(
            ValueError, match="column 'x': .* cannot read text in the format.*pd.to_"
        ):
            assert_agrees(engine, tree, X)
    else:
        assert_agrees(engine, tree, X)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_forest_reads_ids(engine):
    forest, X = fitted("ids", is_forest=True)
    assert_agrees(engine, forest, X)
