"""Python source that rebuilds a tree from its rows."""

import inspect
import math
import pickle
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit.data import Schema
from treejit.data.messages import count, plain
from treejit.engine.criteria import CustomCriterion
from treejit.estimators.saving import ESTIMATORS, SPLITTERS, class_name, splitter_parts
from treejit.methods.editing.arguments import (
    BY_HAND_ARGUMENTS,
    at_argument,
    column_argument,
    is_literal,
)
from treejit.methods.editing.splitting import read_split
from treejit.methods.editing.structure import one_leaf, with_split
from treejit.model import Model, Tree
from treejit.model.builder import is_heavier

_IMPORTS = {
    "pickle": "import pickle",
    "model_selection": "from sklearn import model_selection",
    "tj": "import treejit as tj",
}


class Call(NamedTuple):
    """A call of a tree's method, without the arguments that give the rows."""

    method: str
    options: dict[str, Any]


class Recipe:
    """Writes programs that start from an estimator, and have variables of the `given` names."""

    def __init__(
        self,
        estimator: Any,
        given: list[str],
        n_rows: int,
        checksum: str,
        columns: list[Any] | None,
    ) -> None:
        """The first call is to read only `columns` of X, unless that is None."""
        names = ", ".join(["X", "y", *given])
        self._remark = f"# {names}: the {count(n_rows, 'training row')} that the editor was given"
        self.checksum = checksum
        self._modules = {"tj"}
        self._given = given
        name = class_name(estimator)
        defaults = inspect.signature(ESTIMATORS[name]).parameters
        own = {key: self._source(getattr(estimator, key)) for key in defaults}
        changed = [f"{key}={x}" for key, x in own.items() if x != repr(defaults[key].default)]
        self.start = f"tree = tj.{name}({', '.join(changed)})"
        self._first_X = "X" if columns is None else f"X[{self._source(columns)}]"
        self._check = ", ".join([
            f"tj.check_rows({self._first_X}, y",
            *(f"{name}={name}" for name in given),
            f"n_rows={n_rows}, checksum={checksum!r})",
        ])  # fmt: skip

    def program(self, calls: list[Call]) -> str:
        """The program that makes these calls in turn."""
        lines = [self._line(call, "X" if i else self._first_X) for i, call in enumerate(calls)]
        imports = [line for module, line in _IMPORTS.items() if module in self._modules]
        return "\n".join([*imports, "", self._remark, self._check, self.start, *lines, ""])

    def _line(self, call: Call, X: str) -> str:
        arguments = [f"{name}={self._source(value)}" for name, value in call.options.items()]
        if call.method != "prune":
            names = [x for x in self._given if x != "groups" or call.method in ("fit", "grow")]
            arguments = [X, "y", *arguments, *(f"{name}={name}" for name in names)]
        return f"tree = tree.{call.method}({', '.join(arguments)})"

    def _source(self, value: Any) -> str:
        value = plain(value)
        if isinstance(value, pd.Series) and not isinstance(value.index, pd.RangeIndex):
            value = value.to_dict()
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if is_literal(value):
            return repr(value)
        if isinstance(value, Mapping):
            pairs = (f"{self._source(key)}: {self._source(x)}" for key, x in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, tuple):
            return f"({', '.join(map(self._source, value))}{',' * (len(value) == 1)})"
        if isinstance(value, list | np.ndarray | pd.Index | pd.Series):
            return f"[{', '.join(map(self._source, value))}]"
        if isinstance(value, CustomCriterion):  # whose functions have no source to quote
            is_ready = getattr(value.statistics, "__module__", "") == "treejit.criteria"
            return f"tj.criteria.{value!r}" if is_ready else "criterion"
        if type(value) in SPLITTERS.values():
            self._modules.add("model_selection")
            name, options = splitter_parts(value)
            arguments = (f"{key}={self._source(x)}" for key, x in options.items())
            return f"model_selection.{name}({', '.join(arguments)})"
        self._modules.add("pickle")
        return f"pickle.loads({pickle.dumps(value)!r})"


def spelled_out(model: Model, schema: Schema) -> tuple[Tree, list[Call]]:
    """A model's splits for a schema that may have other levels, and the calls that make them."""
    tree = model.tree
    rebuilt = one_leaf()
    calls = []
    for node, left in zip(tree.split_nodes.tolist(), range(1, tree.node_count, 2), strict=True):
        split = tree.split_at(node)
        mark = 0 if tree.by_hand is None else int(tree.by_hand[node])
        feature = schema.features[split.feature]
        at = at_argument(split, model.schema.features[split.feature], feature)
        options = {"node": node, "on": column_argument(schema, split.feature), "at": at}
        is_usual = split.missing_left == is_heavier(*tree.weight[left : left + 2])
        if is_given := split.saw_missing or not is_usual:
            options["missing"] = "left" if split.missing_left else "right"
        calls.append(Call("split_node", options | BY_HAND_ARGUMENTS[mark]))
        own = replace(
            read_split(feature, split.feature, at, split.missing_left), saw_missing=is_given
        )
        rebuilt = with_split(rebuilt, node, own, mark)
    return rebuilt, calls
