"""What a leaf holds. Each kind of leaf is one subclass of `Leaves`, which `base.py` describes."""

import importlib
import pkgutil

from treejit.model.leaves.base import LEAF_KINDS, Leaves, Score
from treejit.model.leaves.class_shares import ClassShares
from treejit.model.leaves.custom import CustomMean, CustomValue
from treejit.model.leaves.intervals import Estimate
from treejit.model.leaves.losses import Loss
from treejit.model.leaves.mean import Mean
from treejit.model.leaves.survival import Survival

# Importing a file enters its kind in `LEAF_KINDS`, so a new kind needs no line here.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
