"""`Needs`: all that a rule asks of one column, whose derived features cannot change alone."""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from treejit._jit import Flags, Floats
from treejit.data import Schema
from treejit.model import words
from treejit.model.conditions import Condition


@dataclass(frozen=True, eq=False)
class Needs:
    """A rule's conditions on the features of one column, in the order of the features."""

    schema: Schema
    conditions: list[Condition]

    @cached_property
    def main(self) -> Condition:
        """The condition on the column's main feature. Every value meets it if the rule has none."""
        first = self.conditions[0]
        column = self.schema.column_of[first.position]
        if first.position == column:
            return first
        feature = self.schema.features[column]
        return Condition(column, feature, takes_missing=True, saw_missing=False)

    @cached_property
    def derived(self) -> list[Condition]:
        """The conditions on the column's calendar parts, or on the scores of its levels."""
        return [condition for condition in self.conditions if condition is not self.main]

    @property
    def takes_missing(self) -> bool:
        """Whether a gap meets all the conditions."""
        return all(condition.takes_missing for condition in self.conditions)

    def are_met_by(self, values: Floats) -> Flags:
        """Flag those of some values of the main feature that meet all the conditions."""
        column = self.main.position
        wanted = [condition.position for condition in self.conditions]
        by_feature = {column: values} | self.schema.derive(column, values, wanted)
        is_met = np.ones(len(values), np.bool_)
        for condition in self.conditions:
            distinct, places = np.unique(
                by_feature[condition.position][is_met], return_inverse=True
            )
            holds = np.array([condition.holds(value) for value in distinct.tolist()], np.bool_)
            is_met[is_met] = holds.take(places)
        return is_met

    @property
    def text(self) -> str:
        """The conditions in words. Those on the levels of a category are one set of levels."""
        if self.main.feature.levels:
            return words.describe(reduce(operator.and_, reversed(self.conditions)))
        return words.join_rule([words.describe(condition) for condition in self.conditions])
