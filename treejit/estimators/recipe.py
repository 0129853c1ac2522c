"""Python source that rebuilds a tree from its rows."""

import inspect
import math
import pickle
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit import criteria
from treejit.data import Schema
from treejit.data.messages import count, plain
from treejit.engine.criteria import CustomCriterion
from treejit.estimators.saving import ESTIMATORS, SPLITTERS, class_name, splitter_parts
from treejit.methods.editing.arguments import (
    BY_HAND_ARGUMENTS,
    at_argument,
    feature_arguments,
    is_literal,
)
from treejit.methods.editing.node_rows import NodeRows
from treejit.methods.editing.parts import same_feature
from treejit.methods.editing.splitting import is_left_heavier, read_split, with_unlisted_side
from treejit.methods.editing.structure import one_leaf, with_split
from treejit.model import Model, Tree

#: The line that imports each name which a program may use.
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
    """Writes the programs that rebuild an editor's trees from one estimator and its rows.

    A program expects the variables `X` and `y`, and any that are named in `given`, such as
    "sample_weight". Its first call reads only the `columns` of `X`, unless that is None.
    """

    def __init__(
        self,
        estimator: Any,
        given: list[str],
        n_rows: int,
        checksum: str,
        columns: list[Any] | None,
    ) -> None:
        self.checksum = checksum
        self._given = given
        self._modules = {"tj"}  # the keys of `_IMPORTS` that the source so far needs
        #: The line that makes the estimator.
        self.start = f"tree = {self._estimator_source(estimator)}"
        self._first_X = "X" if columns is None else f"X[{self._source(columns)}]"

        names = ", ".join(["X", "y", *given])
        self._comment = f"# {names}: the {count(n_rows, 'training row')} that the editor was given"
        arguments = [self._first_X, "y"]
        arguments += [f"{name}={name}" for name in given]
        arguments += [f"n_rows={n_rows}", f"checksum={checksum!r}"]
        self._check = f"tj.check_rows({', '.join(arguments)})"

    def program(self, calls: list[Call]) -> str:
        """Return the program that checks the rows, makes the estimator, and makes some calls."""
        lines = []
        for number, call in enumerate(calls):
            X = self._first_X if number == 0 else "X"
            lines.append(self._line(call, X))
        # Only after the calls are written is it known which modules they need.
        imports = [line for module, line in _IMPORTS.items() if module in self._modules]
        return "\n".join([*imports, "", self._comment, self._check, self.start, *lines, ""])

    def _estimator_source(self, estimator: Any) -> str:
        """Return the call that makes an estimator, without parameters at their defaults."""
        name = class_name(estimator)
        arguments = []
        for key, parameter in inspect.signature(ESTIMATORS[name]).parameters.items():
            source = self._source(getattr(estimator, key))
            if source != repr(parameter.default):
                arguments.append(f"{key}={source}")
        return f"tj.{name}({', '.join(arguments)})"

    def _line(self, call: Call, X: str) -> str:
        """Return the line for one call, given the source of its table."""
        arguments = self._keyword_sources(call.options)
        if call.method != "prune":  # which takes no rows here
            arguments = [X, "y", *arguments]
            arguments += [f"{name}={name}" for name in self._given]
        return f"tree = tree.{call.method}({', '.join(arguments)})"

    def _keyword_sources(self, options: Mapping[str, Any]) -> list[str]:
        return [f"{name}={self._source(value)}" for name, value in options.items()]

    def _source(self, value: Any) -> str:
        """Return an expression for a value, and note any module that the expression needs."""
        value = plain(value)
        if isinstance(value, pd.Series) and not isinstance(value.index, pd.RangeIndex):
            value = value.to_dict()
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if is_literal(value):
            return repr(value)
        if isinstance(value, Mapping):
            pairs = [f"{self._source(key)}: {self._source(item)}" for key, item in value.items()]
            return "{" + ", ".join(pairs) + "}"
        if isinstance(value, tuple):
            items = ", ".join(map(self._source, value))
            return f"({items},)" if len(value) == 1 else f"({items})"
        if isinstance(value, list | np.ndarray | pd.Index | pd.Series):
            items = ", ".join(map(self._source, value))
            return f"[{items}]"
        if isinstance(value, CustomCriterion):
            is_ours = getattr(value.statistics, "__module__", "") == criteria.__name__
            # A pickled model may hold a criterion that this version no longer offers.
            is_offered = repr(value).partition("(")[0] in criteria.__all__
            if is_ours and is_offered:
                return f"tj.criteria.{value!r}"
            return "criterion"  # a variable, because a user's functions have no source to quote
        if type(value) in SPLITTERS.values():
            self._modules.add("model_selection")
            name, options = splitter_parts(value)
            return f"model_selection.{name}({', '.join(self._keyword_sources(options))})"
        self._modules.add("pickle")
        return f"pickle.loads({pickle.dumps(value)!r})"


def spelled_out(model: Model, schema: Schema, root: NodeRows) -> tuple[Tree, list[Call]]:
    """Return a model's splits as a tree for another schema, and the calls that make the splits.

    The schema has the model's columns, but may have other levels and scores. `root` holds the rows
    that the calls will be given.
    """
    tree = model.tree
    rebuilt = one_leaf()
    calls = []
    rows_at = {0: root}
    for node in tree.split_nodes.tolist():
        here = rows_at.pop(node)
        split = tree.split_at(node)
        position = same_feature(model.schema, split.feature, schema)
        feature = schema.features[position]
        at = at_argument(split, model.schema.features[split.feature], feature)
        options = {"node": node, **feature_arguments(schema, position, has_at=True), "at": at}
        new_split = with_unlisted_side(here, read_split(feature, position, at, split.missing_left))

        # Unless a call says otherwise, missing values that no row had go to the heavier child.
        goes_left = new_split.goes_left(here.values(position))
        is_usual_side = split.missing_left == is_left_heavier(here, goes_left, ~goes_left)
        states_missing = split.saw_missing or not is_usual_side
        if states_missing:
            options["missing"] = "left" if split.missing_left else "right"
        mark = 0 if tree.by_hand is None else int(tree.by_hand[node])
        calls.append(Call("split_node", options | BY_HAND_ARGUMENTS[mark]))

        rebuilt = with_split(rebuilt, node, replace(new_split, saw_missing=states_missing), mark)
        left = int(tree.left[node])
        rows_at[left], rows_at[left + 1] = here.sides(new_split)
    return rebuilt, calls
