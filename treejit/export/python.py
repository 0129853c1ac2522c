"""A model as a Python module that needs only the standard library."""

import decimal
from typing import Any, NamedTuple

import numpy as np

from treejit._jit import Floats
from treejit.data import Feature, parsing
from treejit.data.messages import quote
from treejit.data.readings.calendar import CalendarPart
from treejit.data.spellings import is_number, number_in
from treejit.export import patterns
from treejit.export import python_templates as templates
from treejit.export.expressions import (
    exporting,
    levels_as_times,
    portable,
    portable_classes,
    reading_in,
    spellings,
)
from treejit.export.text_keys import is_folded, text_keys
from treejit.export.zones import offsets_of
from treejit.model import Model, Tree
from treejit.model.conditions import Branching, branchings


class PythonReading(NamedTuple):
    """How the exported module gets a feature's value from a cell."""

    #: The kind that the module's `_read` is given. Levels and derived readings have none.
    cell_kind: str = ""
    #: For a derived reading, an expression for the value. {0} is the main feature's value, which is
    #: not None; for a calendar part, that is a `datetime` in local time.
    formula: str = "{0}"


READINGS = {
    "number": PythonReading("number"),
    "integer": PythonReading("number"),
    "bool": PythonReading("number"),
    "date": PythonReading("date"),
    "time": PythonReading("time"),
    "zoned time": PythonReading("zoned time"),
    "duration": PythonReading("duration"),
    "time of day": PythonReading("time of day"),
    "category": PythonReading(),
    "ordered": PythonReading(),
    "scored": PythonReading(),
    "weekday": PythonReading(formula="{0}.isoweekday()"),
    "month": PythonReading(formula="{0}.month"),
    "day of month": PythonReading(formula="{0}.day"),
    "clock": PythonReading(formula="_clock({0})"),
}


class _Value(NamedTuple):
    """An entry in the module's list of a row's values. Each feature that a split uses has one."""

    place: int
    forms: list[list[Any]]  # for each level, the values that the module may read it as
    ranked: Floats | None  # if the value is a level's rank: the distinct `level_values`, in order


class _RowSource:
    """The part of the module that turns a row into a list of values."""

    def __init__(self, model: Model) -> None:
        schema = model.schema
        self.values: dict[int, _Value] = {}  # by the feature's position
        self._columns: list[str] = []  # the entries of COLUMNS
        self._spellings: dict[int, tuple[dict[Any, Any], dict[Any, Any]]] = {}
        self._ranks: dict[int, dict[Any, int]] = {}
        self._lines: list[str] = []
        for column in schema.columns_of(model.used_features):
            self._add_main(column, schema.features[column])
        for position in sorted(set(model.used_features).difference(self.values)):
            main = self.values[schema.column_of[position]]
            self._add_derived(position, schema.features[position], main)

    def tables(self) -> list[str]:
        """Return the lines that define COLUMNS, SPELLINGS and RANKS."""
        return [
            "COLUMNS = [",
            *self._columns,
            "]",
            "# By a value's place, the levels of the texts in lower case, and of the other cells.",
            f"SPELLINGS = {self._spellings!r}",
            "# By a value's place, the order of the levels that thresholds part.",
            f"RANKS = {self._ranks!r}",
        ]

    def functions(self) -> str:
        """Return the source of the functions that find a row's leaves."""
        formulas = "".join(f"    {line}\n" for line in self._lines)
        helpers = [source for name, source in templates.HELPERS.items() if f"{name}(" in formulas]
        return "".join(helpers) + templates.BODY.replace("{formulas}", formulas)

    def _add_main(self, position: int, feature: Feature) -> None:
        place = len(self.values)
        value = f"values[{place}]"
        cell_kind = reading_in(READINGS, feature, "Python").cell_kind
        forms: list[list[Any]] = []
        if feature.text_format:
            self._replace(place, _parsed(value, feature))
            cell_kind = "level"
        elif is_folded(feature):
            forms = [forms[:1] for forms in spellings(feature)]
            self._spellings[place] = _spelling_tables(feature, forms)
            self._replace(place, f"_spelled({value}, *SPELLINGS[{place}])")
            cell_kind = "level"
        elif feature.levels:
            cell_kind, forms = _cell_kind_and_forms(feature)
            if feature.folding and all(map(is_number, feature.levels)):
                self._replace(place, f"_code({value})")
        self._columns.append(f"    ({_name_literal(feature.name)}, {cell_kind!r}),")
        self._add_value(position, feature, forms)

    def _add_derived(self, position: int, feature: Feature, main: _Value) -> None:
        assert feature.main is not None
        place = len(self.values)
        source = f"values[{place}]"
        forms = main.forms
        if isinstance(feature.reading, CalendarPart):
            source = f"_local({source}, {_zone_argument(feature.main.zone)!r})"
            forms = [[code + 1] for code in range(len(feature.levels))]
        self._lines.append(f"values.append(values[{main.place}])")
        self._replace(place, reading_in(READINGS, feature, "Python").formula.format(source))
        self._add_value(position, feature, forms)

    def _add_value(self, position: int, feature: Feature, forms: list[list[Any]]) -> None:
        place = len(self.values)
        ranked = None
        if feature.has_level_values:
            unseen = [] if feature.unseen_value is None else [feature.unseen_value]
            values = np.append(feature.level_values, unseen)
            ranked = np.unique(values)
            ranks = np.searchsorted(ranked, values).tolist()
            unseen_rank = ranks.pop() if unseen else None
            pairs = zip(forms, ranks, strict=True)
            self._ranks[place] = {form: rank for own_forms, rank in pairs for form in own_forms}
            self._replace(place, f"RANKS[{place}].get(values[{place}], {unseen_rank})")
        self.values[position] = _Value(place, forms, ranked)

    def _replace(self, place: int, formula: str) -> None:
        """Add the lines that replace a value, unless the value is missing."""
        value = f"values[{place}]"
        if formula != value:
            self._lines += [f"if {value} is not None:", f"    {value} = {formula}"]


def to_python(model: Model) -> str:
    """Return a module that holds the trees as tables of nodes, and a loop that walks them."""
    reader = _RowSource(model)
    if model.n_classes:
        tables, functions = _for_class_shares(model, reader.values)
    else:
        tables, functions = _for_numbers(model, reader.values)
    return "\n".join([templates.OPENING, *reader.tables(), *tables, reader.functions() + functions])


def _parsed(value: str, feature: Feature) -> str:
    """Return the expression for the number or the time that a cell of text spells."""
    text_format = feature.text_format
    if text_format not in parsing.NUMBER_FORMATS:
        return f"_time({value}, {text_format!r}, {feature.kind!r})"
    pattern = patterns.NUMBERS[text_format]
    if text_format == parsing.PLAIN:
        pattern += f"|[-+]?({'|'.join(patterns.INFINITIES)})"
        return f"_number({value}, {pattern!r})"
    group, point = ",." if text_format == parsing.GROUPED else ".,"
    return f"_number({value}, {pattern!r}, {group!r}, {point!r})"


def _zone_argument(zone: str) -> str | int:
    """Return a zone as the module's `_local` takes it. A fixed one needs no database of zones."""
    if not zone:
        return 0
    changes, seconds = offsets_of(zone)
    return zone if changes else seconds[0]


def _spelling_tables(
    feature: Feature, forms: list[list[Any]]
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Return the tables that the module's `_spelled` takes."""
    with exporting(feature):
        keys = text_keys(feature)
    lowered: dict[Any, Any] = {}
    trimmed: dict[Any, Any] = {}
    for code, (level,) in enumerate(forms):
        lowered |= dict.fromkeys(keys.lowered[code], level)
        trimmed |= dict.fromkeys(keys.trimmed[code], level)
    for cell, _ in feature.seen_cells:
        number = number_in(cell) if isinstance(cell, str) else cell
        number_code = feature.level_keys.code_of(number) if is_number(number) else None
        if number_code is not None:
            trimmed[portable([number])[0]] = forms[number_code][0]
    return lowered, trimmed


def _cell_kind_and_forms(feature: Feature) -> tuple[str, list[list[Any]]]:
    """Return how `_read` must read a column of levels, and the forms that it may give each."""
    times = levels_as_times(feature)
    if times is not None:
        kind, microseconds = times
        return kind, [[float(time)] for time in microseconds]
    forms_by_level = spellings(feature)
    usual_forms = [forms[0] for forms in forms_by_level]
    if isinstance(usual_forms[0], decimal.Decimal):
        return "decimal", forms_by_level
    if isinstance(usual_forms[0], bytes) or usual_forms == list(feature.levels):
        return "level", forms_by_level
    if isinstance(usual_forms[0], str):
        return "text", forms_by_level
    return "number", forms_by_level


def _name_literal(name: Any) -> str:
    """Return the source of a column's label. Raise ValueError if the label has no literal."""
    parts = name if type(name) is tuple else (name,)
    for part in parts:
        is_nan = type(part) is float and part != part
        if type(part) not in (str, int, float, bool) or is_nan:
            raise ValueError(
                f"Python source cannot name column {quote(name)}. Rename it and refit."
            )
    return repr(name)


def _for_class_shares(model: Model, values: dict[int, _Value]) -> tuple[list[str], str]:
    """Return the lines of a classifier's tables, and the source of its functions."""
    is_several = len(model.targets) > 1
    classes = [portable_classes(target) for target in model.targets]
    utilities = []
    for matrix in model.class_shares.utilities:
        utilities.append([] if matrix is None else matrix.T.tolist())
    lines = [
        f"CLASSES = {classes if is_several else classes[0]!r}",
        "# Minus any costs, by output, predicted and true class.",
        f"UTILITIES = {utilities}",
        *templates.NODE_COMMENT,
        *_table_of_trees("TREES", model, values),
    ]
    if model.deciding is model:
        lines.append("DECIDING_TREES = TREES")
    else:
        lines.append("# The same splits, with the class weights undone in the leaves.")
        lines += _table_of_trees("DECIDING_TREES", model.deciding, values)
    predicting = templates.FOR_SEVERAL_CLASSES if is_several else templates.FOR_CLASSES
    return lines, templates.CHOICE + predicting


def _for_numbers(model: Model, values: dict[int, _Value]) -> tuple[list[str], str]:
    """Return the lines of a regressor's tables, and the source of its functions."""
    if model.fraction is not None:
        table = _table_of_trees("TREES", model.fraction, values)
        return [*templates.NODE_COMMENT, *table], templates.FOR_A_FRACTION
    schema = model.schema
    exposure = "None" if schema.exposure is None else _name_literal(schema.names[schema.exposure])
    lines = [
        f"EXPOSURE_COLUMN = {exposure}",
        *templates.NODE_COMMENT,
        *_table_of_trees("TREES", model, values),
    ]
    is_several = len(model.targets) > 1
    predicting = templates.FOR_SEVERAL_NUMBERS if is_several else templates.FOR_NUMBERS
    return lines, templates.EXPOSURE + predicting


def _table_of_trees(name: str, model: Model, values: dict[int, _Value]) -> list[str]:
    lines = [f"{name} = ["]
    for tree in model.trees:
        lines.append("    [")
        lines += [f"        {node}," for node in _nodes(model, tree, values)]
        lines.append("    ],")
    return [*lines, "]"]


def _nodes(model: Model, tree: Tree, values: dict[int, _Value]) -> list[str]:
    """Return the source of each of a tree's nodes."""
    nodes = [""] * tree.node_count
    votes = model.leaves.votes(tree, tree.leaf_nodes)
    for leaf, leaf_votes in zip(tree.leaf_nodes, votes, strict=True):
        nodes[leaf] = repr(leaf_votes.tolist())
    for node, split in branchings(tree, model.schema).items():
        value = values[split.position]
        children = f"{split.if_true}, {split.if_false}, {split.if_missing}"
        nodes[node] = f"({value.place}, {_test(split, value)}, {children})"
    return nodes


def _test(split: Branching, value: _Value) -> str:
    """Return the source of a split's threshold, or of its set of levels."""
    if value.ranked is not None:
        return repr(int(np.searchsorted(value.ranked, split.threshold, "right")) - 0.5)
    if split.codes is None:
        return repr(split.threshold)
    if not split.codes:
        return "set()"
    listed = ", ".join(repr(form) for code in split.codes for form in value.forms[code])
    return f"{{{listed}}}"
