"""The greedy grower: its criteria, its splitters and the loop around them."""

from treejit.engine.criteria import CRITERIA, criterion_class
from treejit.engine.given import GivenSplits
from treejit.engine.grower import Grower, Grown, growth_job
from treejit.engine.progress import Progress
from treejit.engine.sample import Sample
from treejit.engine.settings import Settings
