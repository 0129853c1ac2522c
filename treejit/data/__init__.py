"""From the tables that users pass to the arrays that kernels read.

A *level* is one of the values of a categorical column, and a *gap* is a missing value.
"""

from treejit.data.dataset import Dataset, relative
from treejit.data.feature import Feature
from treejit.data.matrix import Matrix
from treejit.data.schema import Schema
from treejit.data.table import Table, as_table, is_dask
from treejit.data.targets import Target
