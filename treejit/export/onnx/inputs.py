"""The graph's inputs, and the matrix of features that it computes from them."""

import contextlib
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from treejit.data import Feature, Schema
from treejit.data.messages import examples, quote
from treejit.export.expressions import reading_in, spellings
from treejit.export.onnx.ensemble import FIRST_MEMBER
from treejit.export.onnx.graph import ML_DOMAIN, Graph
from treejit.model import Model
from treejit.model.conditions import condition_into

_GAPS_AS_TEXT = "None", "nan", "<NA>", "NaT"  # onnxruntime calls str() on each cell


def _encode_levels(graph: Graph, column: str, feature: Feature) -> str:
    """Add the operator that turns levels into their codes, and anything else into NaN."""
    first_code = FIRST_MEMBER if feature.reading.splits_by_subset else 0
    codes = []
    for code, keys in enumerate(_keys_by_level(feature), first_code):
        codes += [code] * len(keys)
    return graph.add(
        "LabelEncoder",
        column,
        domain=ML_DOMAIN,
        keys_tensor=graph.tensor(_all_keys(feature)),
        values_tensor=graph.tensor(codes, float),
        default_tensor=graph.tensor([np.nan]),
    )


class OnnxReading(NamedTuple):
    """How the graph gets a feature's values from its column's input."""

    #: What the input holds. A derived reading has no input of its own, and so needs none.
    note: str = ""
    #: Given the input's name, adds operators and returns the values' name. None takes the input.
    compute: Callable[[Graph, str, Feature], str] | None = None


_NUMBER = OnnxReading("a number; NaN if missing")
_MOMENT = OnnxReading("microseconds (UTC, since 1970); NaN if missing")
_LEVEL = OnnxReading("a level; anything else if missing", _encode_levels)
READINGS = {
    "number": _NUMBER,
    "integer": _NUMBER,
    "bool": _NUMBER,
    "date": _MOMENT,
    "time": _MOMENT,
    "zoned time": _MOMENT,
    "duration": OnnxReading("microseconds; NaN if missing"),
    "time of day": OnnxReading("microseconds since midnight; NaN if missing"),
    "category": _LEVEL,
    "ordered": _LEVEL,
    "empty": _NUMBER,
    "exposure": _NUMBER,
}


def input_by_column(schema: Schema) -> tuple[Graph, list[Any], str]:
    """Start a graph with an input for each column. Return it, its ports, and the matrix's name."""
    names = [str(name) for name in schema.column_names]
    counts = Counter(names)
    for name in names:
        if counts[name] > 1 or not name:
            raise ValueError(
                f"ONNX needs column names that are distinct as text, and not empty. Rename column "
                f"{quote(name)} and refit."
            )
    graph = Graph(names)
    ports = []
    values = []
    for feature in schema.features:
        note, compute = reading_in(READINGS, feature, "ONNX")
        name = str(feature.name)
        if not feature.reading.derives_from:
            dtype = _all_keys(feature).dtype if feature.levels else float
            ports.append(graph.port(name, dtype, ["rows", 1], note))
        values.append(name if compute is None else compute(graph, name, feature))
    return graph, ports, graph.add("Concat", *values, axis=1)


def one_input(schema: Schema) -> tuple[Graph, list[Any], str]:
    """Start a graph with one float32 input. Return it, its port, and the matrix's name."""
    others = []
    for feature in schema.features:
        if not feature.reading.is_plain_number and not feature.reading.is_unused:
            others.append(feature.name)
    if others:
        raise ValueError(
            f"single_input=True needs a table of numbers, but it had levels or times in "
            f"{examples(dict.fromkeys(others))}. Leave it out, to get an input for each column."
        )
    graph = Graph(["X"])
    note = "the columns in their order at fit; NaN if missing"
    port = graph.port("X", np.float32, ["rows", len(schema.features)], note)
    return graph, [port], graph.cast("X", np.float64)


def _keys_by_level(feature: Feature) -> list[list[Any]]:
    """Return the strings or the numbers that stand for each level in an input."""
    forms_by_level = spellings(feature)
    if not isinstance(forms_by_level[0][0], str | bytes):
        return forms_by_level
    keys_by_level = []
    for level, forms in zip(feature.levels, forms_by_level, strict=True):
        if isinstance(forms[0], bytes):
            texts = [str(forms[0])]
            with contextlib.suppress(UnicodeDecodeError):
                texts.append(forms[0].decode())
        else:
            texts = [*forms, str(level)]  # as onnxruntime reads an object
        keys_by_level.append(list(dict.fromkeys(texts)))
    return keys_by_level


def _all_keys(feature: Feature) -> np.ndarray:
    """Return every level's keys in one array. Raise ValueError if two levels share one."""
    keys = [key for level_keys in _keys_by_level(feature) for key in level_keys]
    array = np.array(keys, object if isinstance(keys[0], str) else float)
    if len(set(array)) < len(array):
        raise ValueError(
            f"Cannot export column {quote(feature.name)}: ONNX cannot tell some of its levels "
            f"({examples(feature.levels)}) apart. Convert them to text and refit."
        )
    return array


def refuse_levels_spelled_as_gaps(model: Model) -> None:
    """Raise ValueError if a gap would be read as a level, such as "nan", that goes another way."""
    for position in model.used_features:
        feature = model.schema.features[position]
        if not feature.levels:
            continue
        for code, keys in enumerate(_keys_by_level(feature)):
            is_spelled_as_gap = any(key in _GAPS_AS_TEXT for key in keys)
            if is_spelled_as_gap and _parts_from_gaps(model, position, code):
                raise ValueError(
                    f"Cannot export column {quote(feature.name)}: onnxruntime would read a missing "
                    f"value as its level {quote(feature.levels[code])}. Rename it and refit."
                )


def _parts_from_gaps(model: Model, position: int, code: int) -> bool:
    """Return whether any split sends a level one way and missing values the other."""
    for tree in model.trees:
        is_on_feature = tree.feature[tree.split_nodes] == position
        for node in tree.split_nodes[is_on_feature]:
            condition = condition_into(tree, model.schema, int(tree.left[node]))
            if condition.holds(code) != condition.takes_missing:
                return True
    return False
