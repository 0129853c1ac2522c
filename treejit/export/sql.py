"""A model as SQL: a flat CASE with one self-contained WHEN for each leaf."""

import datetime
import math
import sys
from collections.abc import Sequence
from typing import Any

from treejit.data import Feature
from treejit.data.cells import time_of_day
from treejit.data.messages import quote
from treejit.export.expressions import Language, balanced, portable, spellings
from treejit.model import Model
from treejit.model.conditions import leaf_rules

OUTPUTS = "predict", "proba", "node"


class Ansi(Language):
    """Standard SQL. The other dialects state only how they differ."""

    QUOTE, GREATEST, IGNORES_CASE = '"', "GREATEST", False
    NAN = ""  # the literal for NaN, where floats may hold one and it sorts above all numbers

    def __init__(self) -> None:
        self._literals: dict[Any, list[str]] = {}

    def name(self, name: Any) -> str:
        return self._quoted(str(name), self.QUOTE)

    def _quoted(self, text: str, mark: str) -> str:
        if "\0" in text:
            raise ValueError(f"SQL cannot express {quote(text)}, which holds a NUL character.")
        return mark + text.replace(mark, 2 * mark) + mark

    def literal(self, value: Any) -> str:
        if isinstance(value, str):
            return self._quoted(value, "'")
        if isinstance(value, float):
            if not math.isfinite(value):
                raise ValueError("SQL cannot express a level or class that is infinite.")
            return self.number(value)
        return str(value).upper()

    def number(self, value: float) -> str:
        """With an exponent, which makes it a double and not a decimal."""
        return repr(value) + "e0" * ("e" not in repr(value))

    def missing(self, feature: Feature, is_missing: bool) -> str:
        name = self.name(feature.name)
        if self.NAN and feature.kind == "number":
            is_gap = f"({name} IS NULL OR {name} = {self.NAN})"
            return is_gap if is_missing else f"{name} <> {self.NAN}"
        return f"{name} IS {'' if is_missing else 'NOT '}NULL"

    def compare(self, feature: Feature, operator: str, threshold: float) -> str:
        name = self.name(feature.name)
        if feature.kind == "bool":
            return f"{name} = {self.literal(operator == '>')}"
        if feature.kind not in ("number", "integer"):
            return self.compare_time(feature, operator, math.floor(threshold))
        guard = self.NAN and feature.kind == "number" and operator == ">"
        if threshold == -math.inf:  # which has no literal
            operator, threshold = {"<=": "<", ">": ">="}[operator], -sys.float_info.max
        test = f"{name} {operator} {self.number(threshold)}"
        return f"{test} AND {self.missing(feature, False)}" if guard else test

    def compare_time(self, feature: Feature, operator: str, microseconds: int) -> str:
        if feature.kind == "duration":
            literal = self.interval(microseconds)
        elif feature.kind == "time of day":
            literal = f"TIME '{time_of_day(microseconds)}'"
        elif feature.kind == "zoned time":
            literal = f"TIMESTAMP WITH TIME ZONE '{_moment(microseconds)}+00:00'"
        else:
            literal = f"TIMESTAMP '{_moment(microseconds)}'"
        return f"{self.name(feature.name)} {operator} {literal}"

    def interval(self, microseconds: int) -> str:
        seconds, rest = divmod(abs(microseconds), 1_000_000)
        return f"INTERVAL '{'-' * (microseconds < 0)}{seconds}.{rest:06}' SECOND"

    def member(self, feature: Feature, codes: list[int], is_member: bool) -> str:
        name = self.name(feature.name)
        if name not in self._literals:
            self._literals[name] = [", ".join(map(self.literal, x)) for x in spellings(feature)]
        listed = ", ".join(self._literals[name][code] for code in codes)
        is_other = f"({name} NOT IN ({listed}) OR {name} IS NULL)"
        return f"{name} IN ({listed})" if is_member else is_other


class DuckDB(Ansi):
    NAN, IGNORES_CASE = "'NaN'::float8", True

    def interval(self, microseconds: int) -> str:
        return f"INTERVAL '{microseconds} microseconds'"


class Postgres(DuckDB):
    IGNORES_CASE = False

    def literal(self, value: Any) -> str:
        if isinstance(value, str) and "\\" in value:  # means the same under every server setting
            return "E" + super().literal(value.replace("\\", "\\\\"))
        return super().literal(value) + "::float8" * isinstance(value, float)


class SQLite(Ansi):
    # In double quotes, a misspelled column would silently be read as a string.
    QUOTE, GREATEST, IGNORES_CASE = "`", "max", True

    def number(self, value: float) -> str:
        """SQLite can misread the shortest form by a bit, but not one with digits to spare."""
        if 0.0 < abs(value) < 1e-280:  # or any form of a number this small
            return f"({value * 2.0**300:.18e} / {2.0**300:.18e})"
        return repr(value) if abs(value) < 1e9 and round(value, 4) == value else f"{value:.18e}"

    def compare_time(self, feature: Feature, operator: str, microseconds: int) -> str:
        """Times are ISO 8601 text. SQLite's own functions would round them to milliseconds."""
        name = self.name(feature.name)
        if feature.kind == "duration":
            raise ValueError(
                f"SQLite has no type for the durations in column {quote(feature.name)}. Convert "
                "them with .dt.total_seconds() and refit."
            )
        if feature.kind == "time of day":
            return f"{name} {operator} '{time_of_day(microseconds).isoformat('microseconds')}'"
        if feature.kind != "zoned time":
            return f"replace({name}, 'T', ' ') {operator} '{_moment(microseconds, 'microseconds')}'"
        whole = f"substr({name}, 1, 19) || ltrim(substr({name}, 20), '.0123456789')"
        fraction = f"round(('0' || substr({name}, 20)) * 1e6)"
        return f"strftime('%s', {whole}) * 1e6 + {fraction} {operator} {microseconds}"


DIALECTS = {"ansi": Ansi, "sqlite": SQLite, "duckdb": DuckDB, "postgres": Postgres}


def _moment(microseconds: int, precision: str = "auto") -> str:
    try:
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=microseconds)
    except OverflowError:
        raise ValueError("SQL cannot express a time outside the years 1 to 9999.") from None
    return moment.isoformat(" ", precision)


def to_sql(model: Model, output: str, dialect: str, table: str | Sequence[str] | None) -> str:
    """An expression; or a list of named ones, where there are several; or a whole SELECT."""
    sql = DIALECTS[dialect]()
    _refuse_ambiguous_names(model, sql, dialect)
    outputs = [model] if output == "node" else model.each_output
    columns = [
        (name + (f"_{part.target.name}" if len(outputs) > 1 else ""), expression)
        for part in outputs
        for name, expression in _columns(part, output, sql)
    ]
    if table is None and len(columns) == 1:
        return columns[0][1]
    listed = ",\n".join(f"{expression} AS {sql.name(name)}" for name, expression in columns)
    if table is None:
        return listed
    source = ".".join(map(sql.name, [table] if isinstance(table, str) else table))
    return f"SELECT {listed}\nFROM {source}"


def _refuse_ambiguous_names(model: Model, sql: Ansi, dialect: str) -> None:
    names = [str(name).lower() if sql.IGNORES_CASE else str(name) for name in model.schema.names]
    for position in model.used_features:
        if names.count(names[position]) > 1 or not names[position]:
            raise ValueError(
                f"The {dialect} dialect cannot tell column {quote(model.schema.names[position])} "
                "from the others by its name. Rename it and refit."
            )


def _columns(model: Model, output: str, sql: Ansi) -> list[tuple[str, str]]:
    """The name and expression of each column of the result."""
    trees, target = model.trees, model.targets[0]
    if output == "proba" and not target.n_classes:
        raise ValueError("output='proba' needs a classifier.")
    tests = [[(leaf, sql.rule(r)) for leaf, r in leaf_rules(tree, model.schema)] for tree in trees]

    def case(index: int, by_node: Sequence[Any]) -> str:
        *firsts, (last, _) = tests[index]
        whens = "".join(f"\n  WHEN {test} THEN {sql.literal(by_node[i])}" for i, test in firsts)
        otherwise = sql.literal(by_node[last])
        return f"CASE{whens}\n  ELSE {otherwise}\nEND" if firsts else otherwise

    votes = [model.output.votes(tree) for tree in trees]

    def mean(k: int) -> str:
        cases = [case(i, own[:, k].tolist()) for i, own in enumerate(votes)]
        return cases[0] if len(trees) == 1 else f"({balanced(cases, ' + ')}) / {len(trees)}"

    if output == "node":
        names = ["node"] if len(trees) == 1 else [f"node_{i}" for i in range(len(trees))]
        return [(name, case(i, range(trees[i].node_count))) for i, name in enumerate(names)]
    if not target.n_classes:
        return [("prediction", mean(0))]
    labels = portable(target.labels, "the target")
    if output == "proba":
        return [(f"proba_{label}", mean(k)) for k, label in enumerate(labels)]
    if len(trees) == 1 or len(labels) == 1:
        return [("prediction", case(0, [labels[k] for k in model.output.choose(votes[0])]))]
    means = [mean(k) for k in range(len(labels))]
    whens = "".join(f"\nWHEN {m} THEN {sql.literal(x)}" for m, x in zip(means, labels, strict=True))
    return [("prediction", f"CASE {_greatest(means, sql)}{whens}\nEND")]


def _greatest(terms: list[str], sql: Ansi) -> str:
    if len(terms) > 100:  # SQLite's functions take 127 arguments
        terms = [_greatest(part, sql) for part in (terms[::2], terms[1::2])]
    return f"{sql.GREATEST}({', '.join(terms)})"
