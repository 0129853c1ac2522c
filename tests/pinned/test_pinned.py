"""The same data, parameters and seed give the model that the first release gave."""

import numpy as np
import pytest

from tests.pinned.fits import FITS, read_records, record_of
from tests.pinned.tables import table_named

RECORDS = read_records()


def test_every_record_has_its_fit():
    assert list(RECORDS) == list(FITS)


@pytest.mark.parametrize("name", FITS)
def test_the_released_model(name):
    expected = RECORDS[name]
    found = record_of(FITS[name])
    assert (found["n_leaves"], found["splits"]) == (expected["n_leaves"], expected["splits"])
    scale = 1.0 if "Classifier" in name else np.abs(table_named(FITS[name].table).y).max(axis=None)
    np.testing.assert_allclose(found["values"], expected["values"], rtol=0, atol=1e-12 * scale)
