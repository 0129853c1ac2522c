"""A model as a Python module that needs only the standard library."""

import decimal
from typing import Any

from treejit.data import Feature
from treejit.data.cells import LEVEL_KINDS, TIME_KINDS
from treejit.data.messages import quote
from treejit.export.expressions import levels_as_times, portable_classes, spellings
from treejit.model import Model, Tree
from treejit.model.conditions import branchings

_OPENING = '''"""A tree model, exported by treejit. Call predict with a dict of one row's values."""

import datetime
from decimal import Decimal

inf = float("inf")
'''
_BODY = '''

def _read(value, kind):
    """A cell as the trees hold it: None if it is missing, and times in microseconds."""
    if value is None or str(value == value) != "True":  # NaN, NaT and pandas.NA
        return None
    if kind == "level":
        return bytes(value) if isinstance(value, (bytearray, memoryview)) else value
    if kind == "decimal":
        return Decimal(str(value))
    if kind == "text":
        return str(value)
    if kind == "number":
        return float(value)
    nanoseconds = getattr(value, "nanoseconds" if kind == "duration" else "nanosecond", 0)
    if kind == "time of day":
        value = f"1970-01-01 {value}"
    if kind != "duration":
        moment = datetime.datetime.fromisoformat(str(getattr(value, "start_time", value)))
        zone = datetime.timezone.utc if kind == "zoned time" else None
        value = moment - datetime.datetime(1970, 1, 1, tzinfo=zone)
    return value // datetime.timedelta(microseconds=1) + nanoseconds / 1000


def _mean_of_leaves(row, trees):
    values = [_read(row[name], kind) for name, kind in COLUMNS]
    for column, ranks in RANKS.items():
        values[column] = ranks.get(values[column])
    leaves = []
    for nodes in trees:
        node = nodes[0]
        while isinstance(node, tuple):
            column, test, if_true, if_false, if_missing = node
            if (value := values[column]) is None:
                node = nodes[if_missing]
            else:
                holds = value in test if isinstance(test, set) else value <= test
                node = nodes[if_true if holds else if_false]
        leaves.append(node)
    return [sum(votes) / len(trees) for votes in zip(*leaves)]
'''
_CHOICE = """

def _choose(shares, utilities):
    merits = [sum(p * x for p, x in zip(shares, own)) for own in utilities] or shares
    return merits.index(max(merits))
"""
_FOR_CLASSES = '''

def predict_proba(row):
    """The probability of each of CLASSES."""
    return _mean_of_leaves(row, TREES)


def predict(row):
    """The most likely class, or with UTILITIES the least costly."""
    return CLASSES[_choose(_mean_of_leaves(row, DECIDING_TREES), UTILITIES[0])]
'''
_EXPOSURE = '''

def _exposure(row):
    """What the leaves' rates are multiplied by."""
    if EXPOSURE_COLUMN is None:
        return 1.0
    units = _read(row[EXPOSURE_COLUMN], "number")
    if units is None or not 0.0 <= units < inf:
        raise ValueError(f"The exposure {EXPOSURE_COLUMN!r} must be a number of at least 0.")
    return units
'''
_FOR_NUMBERS = '''

def predict(row):
    """The predicted number."""
    return _mean_of_leaves(row, TREES)[0] * _exposure(row)
'''
_FOR_SEVERAL_CLASSES = '''

def _by_output(shares):
    width = max(map(len, CLASSES))
    return [shares[i * width :][: len(classes)] for i, classes in enumerate(CLASSES)]


def predict_proba(row):
    """For each output, the probability of each of its CLASSES."""
    return _by_output(_mean_of_leaves(row, TREES))


def predict(row):
    """The most likely class of each output, or with UTILITIES the least costly."""
    shares = _by_output(_mean_of_leaves(row, DECIDING_TREES))
    return [names[_choose(*both)] for names, *both in zip(CLASSES, shares, UTILITIES)]
'''
_FOR_SEVERAL_NUMBERS = '''

def predict(row):
    """The predicted numbers."""
    return [mean * _exposure(row) for mean in _mean_of_leaves(row, TREES)]
'''


def to_python(model: Model) -> str:
    """The trees as tables of nodes, and a loop that walks them."""
    used = {position: model.schema.features[position] for position in model.used_features}
    kinds = {}
    levels = {}
    for position, feature in used.items():
        kinds[position], levels[position] = _kind_and_levels(feature)
    lines = [_OPENING, "COLUMNS = ["]
    lines += [f"    ({_key(f.name)!r}, {kinds[i]!r})," for i, f in used.items()] + ["]"]
    ranks = {
        column: {x: code for code, forms in enumerate(levels[i]) for x in forms}
        for column, (i, feature) in enumerate(used.items())
        if feature.kind == "ordered"
    }
    lines += ["# By column, the places of ordered levels.", f"RANKS = {ranks!r}"]
    is_several = len(model.targets) > 1
    if model.n_classes:
        classes = [portable_classes(target) for target in model.targets]
        lines.append(f"CLASSES = {classes if is_several else classes[0]!r}")
        utilities: Any = [[] if x is None else x.T.tolist() for x in model.class_shares.utilities]
        lines += [
            "# Minus any costs, by output, predicted and true class.",
            f"UTILITIES = {utilities}",
        ]
        ending = _CHOICE + (_FOR_SEVERAL_CLASSES if is_several else _FOR_CLASSES)
    else:
        exposure = model.schema.exposure
        name = None if exposure is None else _key(model.schema.names[exposure])
        lines.append(f"EXPOSURE_COLUMN = {name!r}")
        ending = _EXPOSURE + (_FOR_SEVERAL_NUMBERS if is_several else _FOR_NUMBERS)
    lines.append("# A split is (column, threshold or levels, next if true, if false, if missing).")
    lines.append("# A leaf is a list of class shares, or of predicted numbers.")
    lines += _table_of_trees("TREES", model, levels)
    if model.deciding is not model:
        lines.append("# The same splits, with the class weights undone in the leaves.")
        lines += _table_of_trees("DECIDING_TREES", model.deciding, levels)
    elif model.n_classes:
        lines.append("DECIDING_TREES = TREES")
    return "\n".join([*lines, _BODY + ending])


def _table_of_trees(name: str, model: Model, levels: dict[int, list[list[Any]]]) -> list[str]:
    lines = [f"{name} = ["]
    for tree in model.trees:
        lines += ["    [", *(f"        {node}," for node in _nodes(model, tree, levels)), "    ],"]
    return [*lines, "]"]


def _key(name: Any) -> Any:
    parts = name if type(name) is tuple else (name,)
    if not all(type(part) in (str, int, float, bool) and part == part for part in parts):
        raise ValueError(f"Python source cannot name column {quote(name)}. Rename it and refit.")
    return name


def _kind_and_levels(feature: Feature) -> tuple[str, list[list[Any]]]:
    """How `_read` must read a column's cells, and the forms that it may give each level."""
    if feature.kind not in LEVEL_KINDS:
        return feature.kind if feature.kind in TIME_KINDS else "number", []
    if times := levels_as_times(feature):
        kind, microseconds = times
        return kind, [[float(x)] for x in microseconds]
    levels = spellings(feature)
    usual = [forms[0] for forms in levels]
    if isinstance(usual[0], decimal.Decimal):
        return "decimal", levels
    if isinstance(usual[0], bytes) or usual == list(feature.levels):
        return "level", levels
    return "text" if isinstance(usual[0], str) else "number", levels


def _nodes(model: Model, tree: Tree, levels: dict[int, list[list[Any]]]) -> list[str]:
    nodes = [""] * tree.node_count
    for leaf, votes in zip(tree.leaf_nodes, model.leaves.votes(tree, tree.leaf_nodes), strict=True):
        nodes[leaf] = repr(votes.tolist())
    columns = {position: i for i, position in enumerate(levels)}
    for node, (position, threshold, codes, *children) in branchings(tree, model.schema).items():
        listed = ", ".join(repr(x) for code in codes or () for x in levels[position][code])
        test = repr(threshold) if codes is None else "{" + listed + "}" if codes else "set()"
        nodes[node] = f"({columns[position]}, {test}, {', '.join(map(str, children))})"
    return nodes
