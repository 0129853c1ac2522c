"""Names that pickles of earlier releases hold, and what each name stands for today.

A pickle finds a class by importing the class's module. Python imports `treejit` first, which
enters the modules below, so the pickle then finds them.
"""

import sys
import types
from typing import Any

from treejit.explain.held_out import AtNodes
from treejit.model.custom_criterion import _unpickled
from treejit.model.leaves.rate import Counts

_MOVED: dict[str, dict[str, Any]] = {
    "treejit.engine.criteria.functions": {"_unpickled": _unpickled},
    "treejit.explain.by_node": {"AtNodes": AtNodes},
    # The model of a pickled picture had these two in its cache. `Model` drops them as it opens.
    "treejit.model.counts": {"Counts": Counts},
    "treejit.model.output": {"Output": types.SimpleNamespace},
}


def enter_old_modules() -> None:
    """Make each old module importable, with the members that pickles name."""
    for name, members in _MOVED.items():
        module = types.ModuleType(name)
        vars(module).update(members)
        sys.modules[name] = module
