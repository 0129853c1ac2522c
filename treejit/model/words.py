"""Writing numbers, labels, conditions and rules as text for people."""

import math
from collections.abc import Sequence
from typing import Any

from treejit.data import Feature, Target
from treejit.data.cells import MICROSECONDS_PER_DAY
from treejit.model.conditions import Bound, Condition, Rule
from treejit.model.split import MOST_DECIMALS
from treejit.model.tree import Tree

BY_HAND = "set by hand"
#: What a reader needs to know of a value that is marked "cross-fitted".
CROSS_FITTED = (
    "In a column of many levels, each training row was sent where the other rows of its level "
    "pointed, so that its own outcome could not flatter the prediction."
)
#: A longer list of levels is cut short, to `_START_OF_LONG_LIST` levels.
LONGEST_FULL_LIST = 32
_START_OF_LONG_LIST = 5
#: For the kinds of feature whose values are whole steps: the size of one step.
_STEP_BY_KIND = {"integer": 1, "day of month": 1, "date": MICROSECONDS_PER_DAY}


def label(value: Any) -> str:
    """Return a name, level or class on one line, quoted only if it would be hard to see."""
    text = str(value)
    is_clear = text and text == text.strip() and text.isprintable()
    return text if is_clear else repr(text)


def number(value: float, digits: int = 4) -> str:
    """Return a number to a few significant digits, but with all of its whole part below 1e15."""
    if 10**digits - 0.5 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}"


def percent(share: float) -> str:
    """Return a share as a percentage, which reads 0% or 100% only if the share is 0 or 1."""
    if 0.0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1.0:
        return ">99.9%"
    if 0.0 < share < 0.095 or 0.995 <= share < 1.0:
        return f"{share:.1%}"
    return f"{share:.0%}"


def cell(value: Any, note: str = "") -> str:
    """Return one of a row's values as text, given any `note` that `explain` has on the value."""
    if note == "missing":
        return note
    text = f"{value:.7g}" if isinstance(value, float) else label(value).removesuffix(" 00:00:00")
    return f"{text} (unseen)" if note else text


def bound_text(feature: Feature, bound: Bound) -> str:
    """Return a threshold as text, rounded no further than keeps each training row on its side."""
    value = bound.value
    if not math.isfinite(value):
        return str(value)
    if bound.decimals == MOST_DECIMALS:
        value = feature.shortest(value)
    return feature.reading.threshold_text(value, bound.decimals)


def listed(texts: Sequence[str], most: int) -> str:
    """Return a list that shows at most `most` texts, such as 'a, b, and 3 more'."""
    shown = list(texts[:most])
    if len(texts) > most:
        shown.append(f"and {len(texts) - most:,} more")
    return ", ".join(shown)


def level_list(levels: Sequence[Any], most: int | None) -> str:
    """Return a set that shows at most `most` levels, such as '{a, b, +3 more}'."""
    shown = []
    for level in levels[:most]:
        text = label(level)
        # A comma would seem to end the level, unless brackets enclose it, as in an interval.
        if "," in text and text[0] not in "([":
            text = repr(text)
        shown.append(text)
    if len(levels) > len(shown):
        shown.append(f"+{len(levels) - len(shown):,} more")
    return "{" + ", ".join(shown) + "}"


def subject(condition: Condition) -> str:
    """Return what a condition is about: its column, or a part of that column."""
    feature = condition.feature
    name = label(feature.name)
    is_about_gaps = condition.takes_none_present or condition.takes_all_present
    if is_about_gaps or _has_phrase(feature):
        return name
    return feature.reading.title(name)


def part(feature: Feature) -> str:
    """Return what a feature is called beside its column's name, such as "time of day"."""
    return feature.reading.title("").removesuffix(" of ")


def predicate(condition: Condition, most_levels: int | None = None) -> tuple[str, str]:
    """Return the texts that go before and after the `subject` to state a condition.

    At most `most_levels` are listed. By default only a very long list is cut short.
    """
    if condition.takes_none_present:
        return "", "is missing"
    if condition.takes_all_present and not condition.takes_missing:
        return "", "is not missing"
    before = ""
    if condition.takes_all_present:  # in a forest's tree, cross-fitted rows alone went elsewhere
        after = "is anything"
    elif condition.codes is not None:
        after = _level_predicate(condition, condition.codes, most_levels)
    elif condition.feature.kind == "bool":
        after = "is True" if condition.high is None else "is False"
    else:
        before, after = _range_predicate(condition)
    if condition.takes_missing and condition.saw_missing:
        after += " or missing"
    return before, after


def _level_predicate(condition: Condition, codes: frozenset[int], most_levels: int | None) -> str:
    """Return the words for a condition on levels, such as 'is a' or 'not in {a, b}'."""
    feature = condition.feature
    is_negated = condition.takes_unseen  # then `codes` lists the levels that fail the condition
    other_codes = frozenset(condition.possible) - codes
    if _has_phrase(feature) and not is_negated:  # no weekday is unseen, so either list is true
        swaps_lists = len(codes) > len(other_codes) + 2
    else:  # to list the levels that meet the condition is plainer, if it is about as short
        swaps_lists = is_negated and len(other_codes) <= len(codes) + 2
    # The rows of a forest's tree, or of a new table, may reach a node by unseen levels alone.
    if swaps_lists and other_codes:
        codes = other_codes
        is_negated = not is_negated
    if not codes:
        return "matches no level"

    if most_levels is None and len(codes) > LONGEST_FULL_LIST:
        most_levels = _START_OF_LONG_LIST
    is_cut_short = most_levels is not None and len(codes) > most_levels
    ordered_codes = sorted(codes)
    if is_cut_short and feature.scores:  # the levels that are furthest from average tell most
        ordered_codes.sort(key=lambda code: -abs(feature.scores[code]))
    levels = [feature.levels[code] for code in ordered_codes]
    if _has_phrase(feature):
        names = [level[:3] for level in levels] if is_cut_short else levels
        return feature.reading.level_phrase(names, is_negated)
    if len(levels) == 1:
        verb = "is not" if is_negated else "is"
        return f"{verb} {label(levels[0])}"
    verb = "not in" if is_negated else "in"
    return f"{verb} {level_list(levels, most_levels)}"


def _has_phrase(feature: Feature) -> bool:
    """Return whether a feature's levels have words of their own, as in "is a Sunday"."""
    return bool(feature.reading.level_phrase(feature.levels[:1], False))


def _range_predicate(condition: Condition) -> tuple[str, str]:
    """Return the texts before and after the name for a range, such as '30 < ' and '<= 45'."""
    feature = condition.feature
    low = condition.low
    high = condition.high
    if high is None:
        assert low is not None
        return "", f"> {bound_text(feature, low)}"
    if low is None:
        return "", f"<= {bound_text(feature, high)}"
    step = _STEP_BY_KIND.get(feature.kind)
    holds_one_value = step and high.value // step - low.value // step == 1
    if holds_one_value:
        return "", f"is {bound_text(feature, high)}"
    return f"{bound_text(feature, low)} < ", f"<= {bound_text(feature, high)}"


def describe(condition: Condition, most_levels: int | None = None) -> str:
    """Return a condition in words, such as '30 < age <= 45 or missing'."""
    before, after = predicate(condition, most_levels)
    return f"{before}{subject(condition)} {after}"


def join_rule(parts: Sequence[str]) -> str:
    """Join the texts of conditions with "and", with brackets around any that holds an "or"."""
    if len(parts) > 1:
        parts = [f"({part})" if part.endswith(" or missing") else part for part in parts]
    return " and ".join(parts) or "all rows"


def describe_rule(rule: Rule) -> str:
    """Return in words all the conditions that lead to a node."""
    return join_rule([condition.written_by(describe) for condition in rule.values()])


def unstated_gaps(rule: Rule) -> str:
    """Return a sentence on the missing values that meet a rule whose words do not say so."""
    names = []
    for condition in rule.values():
        is_stated = condition.saw_missing or condition.takes_none_present
        if condition.takes_missing and not is_stated:
            names.append(label(condition.feature.name))
    names = list(dict.fromkeys(names))  # a column may have several features
    if not names:
        return ""
    if len(names) == 1:
        return f"A gap in {names[0]} meets its condition."
    return f"Gaps in {', '.join(names[:-1])} and {names[-1]} meet their conditions."


def event(target: Target, code: int | None = None) -> str:
    """Return a class as an event, such as 'Survived = 1'; by default, the target's `event`."""
    if code is None:
        code = target.event or 0
    return f"{label(target.name)} = {label(target.labels[code])}"


def is_worth_showing(cause: str, value_text: str, observed_text: str) -> bool:
    """Return whether to show an `adjustment`. Cross-fitting often changes no digit in view."""
    return bool(cause) and (cause != "cross-fitted" or value_text != observed_text)


def adjustment(tree: Tree, nodes: Any) -> str:
    """Return why the value of a node, or of any of several, is not what was observed there.

    The result is a text such as 'weighted and constrained', or '' if no value was adjusted.
    """
    causes = []
    if tree.class_counts is not None:
        causes.append("weighted")
    if tree.is_clipped[nodes].any():
        causes.append("constrained")
    if tree.is_floored[nodes].any():
        causes.append("floored")
    if tree.is_cross_fitted[nodes].any():
        causes.append("cross-fitted")
    return " and ".join(causes)
