"""Conditions as boolean expressions. A language says only how it spells their parts."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import pandas as pd

from treejit.data import Feature
from treejit.data.messages import examples, quote
from treejit.model.conditions import Condition, Rule

_LONGEST_CHAIN = 16


def portable(values: Sequence[Any], what: str) -> list[Any]:
    """Levels or classes as other languages hold them: all numbers, all booleans, or their text."""
    is_bool = {isinstance(value, bool) for value in values}
    if len(is_bool) == 1 and all(isinstance(value, int | float) for value in values):
        return list(values)
    if all(isinstance(value, numbers.Number) for value in values):
        return [float(value) for value in values]
    texts = [str(value) for value in values]
    if len(set(texts)) < len(texts):
        raise ValueError(
            f"Cannot export {what}: some of its values ({examples(values)}) differ only in type. "
            "Convert it with .astype(str) and refit."
        )
    return texts


def spellings(feature: Feature) -> list[list[Any]]:
    """The portable forms of each level, the usual one first.

    Once a column has a gap, pandas may hand out its interval `(0, 5]` as `(0.0, 5.0]`.
    """
    found = [[value] for value in portable(feature.levels, f"column {quote(feature.name)}")]
    for forms, level in zip(found, feature.levels, strict=True):
        if isinstance(level, pd.Interval) and isinstance(level.left, numbers.Integral):
            forms.append(str(level * 1.0))
    return found


def balanced(terms: Sequence[str], operator: str) -> str:
    """Terms joined by an operator, bracketed so that no parser meets a long chain."""
    while len(terms) > _LONGEST_CHAIN:
        starts = range(0, len(terms), _LONGEST_CHAIN)
        terms = [f"({operator.join(terms[i : i + _LONGEST_CHAIN])})" for i in starts]
    return operator.join(terms)


class Language(ABC):
    """A way to write tests. Its comparisons must not hold for a missing value."""

    AND, OR, ALWAYS, NEVER = " AND ", " OR ", "1 = 1", "1 = 0"

    @abstractmethod
    def missing(self, feature: Feature, is_missing: bool) -> str:
        """That the value is missing, or that it is not."""

    @abstractmethod
    def compare(self, feature: Feature, operator: str, threshold: float) -> str:
        """That the value is '<=' or '>' a threshold in the tree's units."""

    @abstractmethod
    def member(self, feature: Feature, codes: list[int], is_member: bool) -> str:
        """That the value is one of some levels, or that it is anything else, missing included."""

    def condition(self, condition: Condition) -> str:
        """One condition."""
        feature, takes_missing = condition.feature, condition.takes_missing
        if condition.codes:
            return self.member(feature, sorted(condition.codes), not takes_missing)
        if condition.codes is not None:
            return self.ALWAYS if takes_missing else self.NEVER
        if condition.takes_none_present:
            return self.missing(feature, True) if takes_missing else self.NEVER
        if condition.takes_all_present:
            return self.ALWAYS if takes_missing else self.missing(feature, False)
        bounds = (">", condition.low), ("<=", condition.high)
        test = self.AND.join(self.compare(feature, sign, b.value) for sign, b in bounds if b)
        return f"({test}{self.OR}{self.missing(feature, True)})" if takes_missing else test

    def rule(self, rule: Rule) -> str:
        """All of a node's conditions."""
        tests = [condition.written_by(self.condition) for condition in rule.values()]
        return balanced(tests, self.AND) or self.ALWAYS
