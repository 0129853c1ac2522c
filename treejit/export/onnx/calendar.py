"""Operators on times, which are microseconds from 1970 as doubles, so that a gap stays NaN."""

import numpy as np

from treejit.data.cells import MICROSECONDS_PER_DAY
from treejit.export.onnx.graph import Graph
from treejit.export.zones import offsets_of

# The arithmetic counts years from March, so that a leap day is a year's last.
_DAYS_BEFORE_1970 = 719_468.0  # from 1 March of the year 0
_DAYS_IN_400_YEARS = 146_097.0


def local_time(graph: Graph, moment: str, zone: str) -> str:
    """Add the operators that give a time as a zone's clocks show it. `zone` may be empty."""
    if not zone:
        return moment
    changes, seconds = offsets_of(zone)
    n_steps = len(changes).bit_length()
    starts = np.full(2**n_steps, np.nan)  # of each offset; no moment is at or after NaN
    starts[1 : len(changes) + 1] = np.array(changes, float) * 1e6
    place: str | np.int64 = np.int64(0)
    for step in reversed(range(n_steps)):  # a binary search
        later = graph.add("Add", place, np.int64(2**step))
        has_started = graph.add("GreaterOrEqual", moment, graph.add("Gather", starts, later))
        place = graph.add("Where", has_started, later, place)
    return graph.add("Add", moment, graph.add("Gather", np.array(seconds, float) * 1e6, place))


def clock(graph: Graph, time: str) -> str:
    """Add the operators that give the microseconds since midnight."""
    return _remainder(graph, time, MICROSECONDS_PER_DAY)


def weekday(graph: Graph, time: str) -> str:
    """Add the operators that give the weekday, from 0 for Monday."""
    return _remainder(graph, graph.add("Add", _day(graph, time), 3.0), 7)  # from a Thursday


def month(graph: Graph, time: str) -> str:
    """Add the operators that give the month, from 0 for January."""
    from_march = _month_of_day(graph, _day_of_year(graph, time))
    return _remainder(graph, graph.add("Add", from_march, 2.0), 12)


def day_of_month(graph: Graph, time: str) -> str:
    """Add the operators that give the day of the month, from 1."""
    day = _day_of_year(graph, time)
    days_before = _days_before_month(graph, _month_of_day(graph, day))
    return graph.add("Add", graph.add("Sub", day, days_before), 1.0)


def midnight(graph: Graph, year: str, month: str, day: str | float) -> str:
    """Add the operators that give the time at which a date starts. Months and days are from 1."""
    from_march = graph.add("Sub", month, 3.0)
    year = graph.add("Add", year, _quotient(graph, from_march, 12))
    days = _days_before_month(graph, _remainder(graph, from_march, 12))
    days = graph.add("Add", days, graph.add("Sub", day, _DAYS_BEFORE_1970 + 1))
    for n_years, n_days in (1, 365.0), (4, 1.0), (100, -1.0), (400, 1.0):
        days = graph.add("Add", days, graph.add("Mul", _quotient(graph, year, n_years), n_days))
    return graph.add("Mul", days, float(MICROSECONDS_PER_DAY))


def _day(graph: Graph, time: str) -> str:
    start = graph.add("Sub", time, clock(graph, time))
    return graph.add("Round", graph.add("Div", start, float(MICROSECONDS_PER_DAY)))


def _day_of_year(graph: Graph, time: str) -> str:
    """Add the operators that count the days since 1 March."""
    day = graph.add("Add", _day(graph, time), _DAYS_BEFORE_1970)
    for quarter_days in _DAYS_IN_400_YEARS, 1_461.0:  # in a mean century, and then in a mean year
        quarters = graph.add("Add", graph.add("Mul", day, 4.0), 3.0)
        day = _quotient(graph, _remainder(graph, quarters, quarter_days), 4)
    return day


def _month_of_day(graph: Graph, day_of_year: str) -> str:
    """Add the operators that count the months since March, of which every five have 153 days."""
    return _quotient(graph, graph.add("Add", graph.add("Mul", day_of_year, 5.0), 2.0), 153)


def _days_before_month(graph: Graph, from_march: str) -> str:
    return _quotient(graph, graph.add("Add", graph.add("Mul", from_march, 153.0), 2.0), 5)


def _quotient(graph: Graph, number: str, divisor: float) -> str:
    return graph.add("Floor", graph.add("Div", number, float(divisor)))


def _remainder(graph: Graph, number: str, divisor: float) -> str:
    """Add the operators of Python's %. ONNX's Mod of floats has the sign of the number."""
    signed = graph.add("Mod", number, float(divisor), fmod=1)
    is_negative = graph.add("Less", signed, 0.0)
    return graph.add("Where", is_negative, graph.add("Add", signed, float(divisor)), signed)
