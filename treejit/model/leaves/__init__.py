"""What a leaf holds. Each kind of leaf is one subclass of `Leaves`, which `base.py` describes."""

from treejit.model.leaves.base import LEAF_KINDS, Leaves, Score
from treejit.model.leaves.class_shares import ClassShares
from treejit.model.leaves.custom import CustomMean, CustomValue
from treejit.model.leaves.intervals import Estimate
from treejit.model.leaves.losses import Loss
from treejit.model.leaves.mean import Mean
from treejit.model.leaves.median import Median
from treejit.model.leaves.rate import Rate
