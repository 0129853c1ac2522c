"""Operators that turn a column of levels into their codes, and codes into scores."""

import contextlib
from typing import Any

import numpy as np

from treejit.data import Feature
from treejit.data.messages import examples, quote
from treejit.export.expressions import exporting, portable, spellings
from treejit.export.onnx import texts
from treejit.export.onnx.graph import ML_DOMAIN, Graph
from treejit.export.text_keys import is_folded, text_keys
from treejit.model import Model
from treejit.model.conditions import condition_into

_GAPS_AS_TEXT = "None", "nan", "<NA>", "NaT"  # onnxruntime calls str() on each cell
_UNKNOWN = -1.0  # the code of a cell that `fit` did not see, until it has been looked at again


def input_type(feature: Feature) -> Any:
    """Return the NumPy type of the input for a column of levels."""
    return _all_keys(feature).dtype


def encode(graph: Graph, column: str, feature: Feature) -> str:
    """Add the operators that give each level's code, the `unseen_value`, or NaN for a gap."""
    keys = _all_keys(feature)
    codes: list[float] = []
    for code, level_keys in enumerate(_keys_by_level(feature)):
        codes += [code] * len(level_keys)
    is_text = keys.dtype == object
    if is_text:
        gaps = [text for text in _GAPS_AS_TEXT if text not in keys]
        keys = np.append(keys, np.array(gaps, object))
        codes += [np.nan] * len(gaps)
    unseen_value = feature.unseen_or_missing
    encoded = graph.add(
        "LabelEncoder",
        column,
        domain=ML_DOMAIN,
        keys_tensor=graph.tensor(keys),
        values_tensor=graph.tensor(codes, float),
        default_tensor=graph.tensor([_UNKNOWN if is_folded(feature) else unseen_value], float),
    )
    if not is_text:
        return graph.add("Where", graph.add("IsNaN", column), column, encoded)
    if not is_folded(feature):
        return encoded
    is_unknown = graph.add("Less", encoded, 0.0)
    unknown = graph.add("Where", is_unknown, column, texts.constant(""))  # which is quick to match
    respelled = _code_of_spelling(graph, unknown, feature, unseen_value)
    return graph.add("Where", is_unknown, respelled, encoded)


def _code_of_spelling(graph: Graph, text: str, feature: Feature, unseen_value: float) -> str:
    """Add the operators that find a level by its text, whatever the case and the outer spaces."""
    with exporting(feature):
        keys = text_keys(feature)
    patterns = []
    for keys_by_level, ignores_case in (keys.lowered, True), (keys.trimmed, False):
        for number, level_keys in enumerate(keys_by_level, 1):
            patterns += [(texts.pattern_of(key, ignores_case), number) for key in level_keys]
    code = graph.add("Sub", texts.number_of_match(graph, text, patterns), 1.0)
    return graph.add("Where", graph.add("Less", code, 0.0), unseen_value, code)


def scores(graph: Graph, codes: str, feature: Feature) -> str:
    """Add the operators that give the score of each code."""
    table = np.append(feature.level_values, [feature.unseen_value or 0.0, np.nan])
    places = graph.add("Where", graph.add("IsNaN", codes), len(table) - 1.0, codes)
    return graph.add("Gather", table, graph.cast(places, np.int64))


def _keys_by_level(feature: Feature) -> list[list[Any]]:
    """Return the strings or the numbers that stand for each level in an input."""
    forms_by_level = spellings(feature)
    if is_folded(feature):
        forms_by_level = [list(map(str, forms)) for forms in forms_by_level]
        for cell, code in feature.seen_cells:
            forms_by_level[code].append(str(portable([cell])[0]))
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
    value = model.schema.features[position].level_values[code]
    for tree in model.trees:
        is_on_feature = tree.feature[tree.split_nodes] == position
        for node in tree.split_nodes[is_on_feature]:
            condition = condition_into(tree, model.schema, int(tree.left[node]))
            if condition.holds(value) != condition.takes_missing:
                return True
    return False
