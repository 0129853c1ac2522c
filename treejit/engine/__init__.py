"""The greedy grower: its criteria, its splitters and the loop around them.

To follow a fit, read `grower.py`, `tasks.py`, `loop.py`, `node_search.py`, `splitters/choice.py`
and `partition.py`, in that order. Last, `subtree.py` and `model/builder.py` write the arrays.
`sample.py`, `node.py`, `statistics.py` and `search.py` describe the data that those files share.

A *level* is one of the values of a categorical column, and a *gap* is a missing value.

Compiled loops often cast an index with `np.uint64`. That spares the test for a negative index.
"""

from treejit.engine.criteria import CRITERIA, criterion_class
from treejit.engine.effort import growth_job
from treejit.engine.given import GivenSplits
from treejit.engine.grower import DrawnRows, Grower, Grown
from treejit.engine.progress import Progress
from treejit.engine.sample import Sample
from treejit.engine.settings import Settings
