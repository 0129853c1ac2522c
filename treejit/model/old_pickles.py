"""Names that pickles of earlier releases hold, and what each name stands for now.

A pickle finds a class by importing its module. Python imports `treejit` first, which enters the
modules below, so the pickle then finds them.
"""

import sys
import types
from typing import Any

from treejit.model import custom_criterion

_MOVED: dict[str, dict[str, Any]] = {
    "treejit.engine.criteria.functions": {"_unpickled": custom_criterion._unpickled},
}

for _name, _members in _MOVED.items():
    sys.modules[_name] = types.ModuleType(_name)
    vars(sys.modules[_name]).update(_members)
