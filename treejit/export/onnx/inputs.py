"""The graph's inputs, and the matrix of features that it computes from them."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from treejit.data import Feature, Schema
from treejit.data.messages import examples, quote
from treejit.data.readings.calendar import CalendarPart
from treejit.export.expressions import exporting, reading_in
from treejit.export.onnx import calendar, levels, parsing, texts
from treejit.export.onnx.ensemble import as_members
from treejit.export.onnx.graph import Graph
from treejit.model import Model


class OnnxReading(NamedTuple):
    """How the graph gets a feature's values from its column's input."""

    #: What the input holds. A derived reading has no input of its own, and so needs none.
    note: str = ""
    #: Adds operators, and returns the values' name. It is given the input's name; or that of the
    #: main feature's values, if it is derived, in local time for a calendar part. None takes those.
    compute: Callable[[Graph, str, Feature], str] | None = None


_NUMBER = OnnxReading("a number; NaN if missing")
_MOMENT = OnnxReading("microseconds (UTC, since 1970); NaN if missing")
_LEVEL = OnnxReading("a level; NaN, or 'nan' among strings, if missing", levels.encode)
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
    "scored": OnnxReading(compute=levels.scores),
    "weekday": OnnxReading(compute=lambda graph, time, _: calendar.weekday(graph, time)),
    "month": OnnxReading(compute=lambda graph, time, _: calendar.month(graph, time)),
    "day of month": OnnxReading(compute=lambda graph, time, _: calendar.day_of_month(graph, time)),
    "clock": OnnxReading(compute=lambda graph, time, _: calendar.clock(graph, time)),
    "empty": _NUMBER,
    "exposure": _NUMBER,
}


def input_by_column(model: Model) -> tuple[Graph, list[Any], str]:
    """Start a graph with an input for each column. Return it, its ports, and the matrix's name."""
    schema = model.schema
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
    values: dict[int, str] = {}  # by the feature's position
    used = set(model.used_features)
    for column, name in enumerate(names):
        feature = schema.features[column]
        dtype, note = _type_and_note(feature)
        ports.append(graph.port(name, dtype, ["rows", 1], note))
        positions = schema.features_of(column)
        # No split reads this stand-in, but the exposure is taken from it.
        stand_in = (
            graph.cast(texts.matches(graph, name, ""), float) if dtype == np.object_ else name
        )
        values |= dict.fromkeys(positions, stand_in)
        if used.intersection(positions):
            with exporting(feature):
                values |= _used_values(graph, schema, column, used)
    in_order = [values[position] for position in sorted(values)]
    return graph, ports, graph.add("Concat", *in_order, axis=1)


def _type_and_note(feature: Feature) -> tuple[Any, str]:
    """Return the type of a column's input, and what it holds."""
    if feature.text_format:
        return np.object_, f"text in the format {feature.text_format}; anything else if missing"
    dtype = levels.input_type(feature) if feature.levels else float
    return dtype, reading_in(READINGS, feature, "ONNX").note


def _used_values(graph: Graph, schema: Schema, column: int, used: set[int]) -> dict[int, str]:
    """Add the operators that compute a column's used features. Return their names by position."""
    main = schema.features[column]
    main_values = str(main.name)
    if main.text_format:
        main_values = parsing.parse(graph, main_values, main)
    main_values = _computed(graph, main_values, main)
    local_time = ""
    by_position = {}
    for position in sorted(used.intersection(schema.features_of(column))):
        feature = schema.features[position]
        if isinstance(feature.reading, CalendarPart):
            local_time = local_time or calendar.local_time(graph, main_values, main.zone)
            values = _computed(graph, local_time, feature)
        else:
            values = main_values if feature is main else _computed(graph, main_values, feature)
        if feature.reading.splits_by_subset:
            values = as_members(graph, values, feature)
        by_position[position] = values
    return by_position


def _computed(graph: Graph, source: str, feature: Feature) -> str:
    compute = reading_in(READINGS, feature, "ONNX").compute
    return source if compute is None else compute(graph, source, feature)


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
