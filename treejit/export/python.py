"""A model as a Python module that needs only the standard library."""

import decimal
from typing import Any, NamedTuple

from treejit.data import Feature
from treejit.data.messages import quote
from treejit.export import python_templates as templates
from treejit.export.expressions import levels_as_times, portable_classes, reading_in, spellings
from treejit.model import Model, Tree
from treejit.model.conditions import Branching, branchings


class PythonReading(NamedTuple):
    """How the exported module gets a feature's value from a cell."""

    #: The kind that the module's `_read` is given. None chooses one that suits the levels.
    cell_kind: str | None
    #: An expression for the value, with {0} for what `_read` gave, which is not None.
    formula: str = ""


READINGS = {
    "number": PythonReading("number"),
    "integer": PythonReading("number"),
    "bool": PythonReading("number"),
    "date": PythonReading("date"),
    "time": PythonReading("time"),
    "zoned time": PythonReading("zoned time"),
    "duration": PythonReading("duration"),
    "time of day": PythonReading("time of day"),
    "category": PythonReading(None),
    "ordered": PythonReading(None),
}


class _Column(NamedTuple):
    """An entry in the module's COLUMNS. There is one for each feature that some split uses."""

    place: int
    feature: Feature
    cell_kind: str
    formula: str
    forms: list[list[Any]]  # for each level, the values that the module may read it as


def to_python(model: Model) -> str:
    """Return a module that holds the trees as tables of nodes, and a loop that walks them."""
    columns = {}  # by the feature's position
    for place, position in enumerate(model.used_features):
        columns[position] = _column(place, model.schema.features[position])
    lines = [templates.OPENING, *_column_tables(list(columns.values()))]
    if model.n_classes:
        tables, functions = _for_class_shares(model, columns)
    else:
        tables, functions = _for_numbers(model, columns)
    formulas = "".join(_formula_lines(column) for column in columns.values())
    body = templates.BODY.replace("{formulas}", formulas)
    return "\n".join([*lines, *tables, body + functions])


def _column(place: int, feature: Feature) -> _Column:
    cell_kind, formula = reading_in(READINGS, feature, "Python")
    forms: list[list[Any]] = []
    if feature.levels:
        level_kind, forms = _cell_kind_and_forms(feature)
        cell_kind = cell_kind or level_kind
    assert cell_kind is not None
    return _Column(place, feature, cell_kind, formula, forms)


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


def _column_tables(columns: list[_Column]) -> list[str]:
    """Return the lines that define COLUMNS and RANKS."""
    lines = ["COLUMNS = ["]
    ranks: dict[int, dict[Any, int]] = {}
    for column in columns:
        lines.append(f"    ({_name_literal(column.feature.name)}, {column.cell_kind!r}),")
        if column.forms and not column.feature.reading.splits_by_subset:
            ranks[column.place] = {
                form: code for code, forms in enumerate(column.forms) for form in forms
            }
    return [*lines, "]", "# By column, the places of ordered levels.", f"RANKS = {ranks!r}"]


def _formula_lines(column: _Column) -> str:
    if not column.formula:
        return ""
    value = f"values[{column.place}]"
    return f"    if {value} is not None:\n        {value} = {column.formula.format(value)}\n"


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


def _for_class_shares(model: Model, columns: dict[int, _Column]) -> tuple[list[str], str]:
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
        *_table_of_trees("TREES", model, columns),
    ]
    if model.deciding is model:
        lines.append("DECIDING_TREES = TREES")
    else:
        lines.append("# The same splits, with the class weights undone in the leaves.")
        lines += _table_of_trees("DECIDING_TREES", model.deciding, columns)
    predicting = templates.FOR_SEVERAL_CLASSES if is_several else templates.FOR_CLASSES
    return lines, templates.CHOICE + predicting


def _for_numbers(model: Model, columns: dict[int, _Column]) -> tuple[list[str], str]:
    """Return the lines of a regressor's tables, and the source of its functions."""
    schema = model.schema
    exposure = "None" if schema.exposure is None else _name_literal(schema.names[schema.exposure])
    lines = [
        f"EXPOSURE_COLUMN = {exposure}",
        *templates.NODE_COMMENT,
        *_table_of_trees("TREES", model, columns),
    ]
    is_several = len(model.targets) > 1
    predicting = templates.FOR_SEVERAL_NUMBERS if is_several else templates.FOR_NUMBERS
    return lines, templates.EXPOSURE + predicting


def _table_of_trees(name: str, model: Model, columns: dict[int, _Column]) -> list[str]:
    lines = [f"{name} = ["]
    for tree in model.trees:
        lines.append("    [")
        lines += [f"        {node}," for node in _nodes(model, tree, columns)]
        lines.append("    ],")
    return [*lines, "]"]


def _nodes(model: Model, tree: Tree, columns: dict[int, _Column]) -> list[str]:
    """Return the source of each of a tree's nodes."""
    nodes = [""] * tree.node_count
    votes = model.leaves.votes(tree, tree.leaf_nodes)
    for leaf, leaf_votes in zip(tree.leaf_nodes, votes, strict=True):
        nodes[leaf] = repr(leaf_votes.tolist())
    for node, split in branchings(tree, model.schema).items():
        column = columns[split.position]
        children = f"{split.if_true}, {split.if_false}, {split.if_missing}"
        nodes[node] = f"({column.place}, {_test(split, column)}, {children})"
    return nodes


def _test(split: Branching, column: _Column) -> str:
    """Return the source of a split's threshold, or of its set of levels."""
    if split.codes is None:
        return repr(split.threshold)
    if not split.codes:
        return "set()"
    listed = ", ".join(repr(form) for code in split.codes for form in column.forms[code])
    return f"{{{listed}}}"
