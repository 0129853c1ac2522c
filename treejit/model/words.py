"""Conditions and values in words."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treejit.data import Feature, Target
from treejit.data.cells import MICROSECONDS_PER_DAY, TIME_KINDS, time_of_day
from treejit.model.conditions import Bound, Condition, Rule
from treejit.model.split import MOST_DECIMALS
from treejit.model.tree import Tree

BY_HAND = "set by hand"
_MARGIN_DIGITS = 4  # a threshold shows at least this many


def label(value: Any) -> str:
    """A name, level or class on one line, quoted only if it would be hard to see otherwise."""
    text = str(value)
    is_clear = text and text == text.strip() and text.isprintable()
    return text if is_clear else repr(text)


def number(value: float, digits: int = 4) -> str:
    """A number to a few significant digits, but with all of its whole part while that is short."""
    if 10**digits - 0.5 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}"


def percent(share: float) -> str:
    """A share as a percentage that reads 0% or 100% only if it is."""
    if 0.0 < share < 0.0005 or 0.9995 <= share < 1.0:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0.0 < share < 0.095 or 0.995 <= share < 1.0 else f"{share:.0%}"


def cell(value: Any, note: str = "") -> str:
    """A row's value, with any note from `explain`."""
    if note == "missing":
        return note
    text = f"{value:.7g}" if isinstance(value, float) else label(value).removesuffix(" 00:00:00")
    return f"{text} (unseen)" if note else text


def time_text(feature: Feature, microseconds: float) -> str:
    """A time or duration, given as it is held in a tree."""
    whole = math.floor(microseconds)
    if abs(whole) >= 2**63:
        return f"{microseconds:g} microseconds"
    if feature.kind == "time of day":
        return str(time_of_day(whole))
    if feature.kind == "duration":
        if whole != microseconds and abs(whole) < 1e6:
            return f"{microseconds:g} microseconds"
        return str(pd.Timedelta(np.timedelta64(whole, "us")))
    unit: Any = "D" if feature.kind == "date" else "us" if whole % 1_000_000 else "s"
    text = str(np.datetime_as_string(np.datetime64(whole, "us"), unit)).replace("T", " ")
    return text + " UTC" if feature.kind == "zoned time" else text


def leading_digit(value: float) -> int:
    """Its power of ten."""
    return math.floor(math.log10(abs(value))) if value else 0


def shown_decimals(value: float, needed: int) -> int:
    """Of a threshold that needs so many to part the training rows."""
    return max(needed, _MARGIN_DIGITS - 1 - leading_digit(value))


def bound_text(feature: Feature, bound: Bound) -> str:
    """A threshold, rounded no further than leaves every training row on its own side."""
    value = bound.value
    if not math.isfinite(value):
        return str(value)
    if feature.kind in TIME_KINDS:
        is_coarse = bound.decimals <= -6 and feature.kind != "date"
        return time_text(feature, round(value, -6) if is_coarse else value)
    if feature.kind == "integer":
        return str(math.floor(value))
    value = feature.shortest(value) if bound.decimals == MOST_DECIMALS else value
    decimals = max(shown_decimals(value, bound.decimals), 0 if abs(value) < 1e15 else -400)
    return repr(round(value, decimals)).removesuffix(".0")


def listed(texts: Sequence[str], most: int) -> str:
    """Such as 'a, b, and 3 more'."""
    return ", ".join([*texts[:most], *[f"and {len(texts) - most:,} more"] * (len(texts) > most)])


def level_list(levels: Sequence[Any], most: int | None) -> str:
    """Such as '{a, b, +3 more}'."""
    shown = [label(level) for level in levels[:most]]
    shown = [repr(text) if "," in text and text[0] not in "([" else text for text in shown]
    if len(levels) > len(shown):
        shown.append(f"+{len(levels) - len(shown):,} more")
    return "{" + ", ".join(shown) + "}"


def predicate(condition: Condition, most_levels: int | None = None) -> tuple[str, str]:
    """What goes before and after the feature's name to state a condition."""
    feature = condition.feature
    low = condition.low
    high = condition.high
    if condition.takes_none_present:
        return "", "is missing"
    if condition.takes_all_present:
        return "", "is not missing"
    tail = " or missing" if condition.takes_missing and condition.saw_missing else ""
    if condition.codes is not None:
        levels = condition.levels
        is_negated = condition.takes_missing
        if is_negated and len(condition.possible) <= 2 * len(levels) + 2:  # as short, and plainer
            codes = sorted(set(condition.possible) - condition.codes)
            levels = [feature.levels[code] for code in codes]
            is_negated = False
        if len(levels) == 1:
            return "", f"{'is not' if is_negated else 'is'} {label(levels[0])}{tail}"
        return "", f"{'not in' if is_negated else 'in'} {level_list(levels, most_levels)}{tail}"
    if feature.kind == "bool":
        return "", f"is {high is None}{tail}"
    if low and high:
        step = {"integer": 1, "date": MICROSECONDS_PER_DAY}.get(feature.kind)
        if step and high.value // step - low.value // step == 1:
            return "", f"is {bound_text(feature, high)}{tail}"
        return f"{bound_text(feature, low)} < ", f"<= {bound_text(feature, high)}{tail}"
    bound = low or high
    assert bound is not None
    return "", f"{'>' if low else '<='} {bound_text(feature, bound)}{tail}"


def describe(condition: Condition, most_levels: int | None = None) -> str:
    """A condition, such as '30 < age <= 45 or missing'."""
    before, after = predicate(condition, most_levels)
    return f"{before}{label(condition.feature.name)} {after}"


def join_rule(parts: Sequence[str]) -> str:
    """Described conditions that all hold."""
    if len(parts) > 1:
        parts = [f"({part})" if part.endswith(" or missing") else part for part in parts]
    return " and ".join(parts) or "all rows"


def describe_rule(rule: Rule) -> str:
    """A node's whole rule."""
    return join_rule([condition.written_by(describe) for condition in rule.values()])


def unstated_gaps(rule: Rule) -> str:
    """A sentence on the gaps that meet a rule, though its words do not say "or missing"."""
    names = [
        label(condition.feature.name)
        for condition in rule.values()
        if condition.takes_missing
        and not condition.saw_missing
        and not condition.takes_none_present
    ]
    if len(names) < 2:
        return f"A gap in {names[0]} meets its condition." if names else ""
    return f"Gaps in {', '.join(names[:-1])} and {names[-1]} meet their conditions."


def event(target: Target, code: int | None = None) -> str:
    """What a rate is about, such as 'Survived = 1': the target's `event`, unless another class."""
    code = (target.event or 0) if code is None else code
    return f"{label(target.name)} = {label(target.labels[code])}"


def adjustment(tree: Tree, nodes: Any) -> str:
    """What makes the value of a node, or of any of several, differ from what was observed there."""
    causes = {
        "weighted": tree.class_counts is not None,
        "constrained": tree.is_clipped[nodes].any(),
        "floored": tree.is_floored[nodes].any(),
    }
    return " and ".join(word for word, applies in causes.items() if applies)
