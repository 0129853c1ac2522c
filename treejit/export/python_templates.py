"""The fixed parts of the module that `to_python` writes."""

OPENING = '''"""A tree model, exported by treejit. Call predict with a dict of one row's values."""

import datetime
import numbers
import re
from decimal import Decimal

inf = float("inf")
'''
NODE_COMMENT = (
    "# A split is (value's place, threshold or levels, next if true, if false, if missing).",
    "# A leaf is a list of class shares, or of predicted numbers.",
)
#: `{formulas}` is the place for the lines that compute the features from the cells.
BODY = '''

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
{formulas}    leaves = []
    for nodes in trees:
        node = nodes[0]
        while isinstance(node, tuple):
            place, test, if_true, if_false, if_missing = node
            if (value := values[place]) is None:
                node = nodes[if_missing]
            else:
                holds = value in test if isinstance(test, set) else value <= test
                node = nodes[if_true if holds else if_false]
        leaves.append(node)
    return [sum(votes) / len(trees) for votes in zip(*leaves)]
'''
#: By name, the functions that only some models need.
HELPERS = {
    "_spelled": '''

def _spelled(cell, lowered, trimmed):
    """The level that a cell spells, whatever its outer spaces and the case of its ASCII letters."""
    unseen = object()
    if isinstance(cell, numbers.Real) and not isinstance(cell, bool):
        return trimmed.get(cell, unseen)
    text = (cell if isinstance(cell, str) else str(cell)).strip(" ")
    lower = text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
    return lowered.get(lower, trimmed.get(text, unseen))
''',
    "_code": r'''

def _code(cell):
    """A level that is a number, which a cell may spell as text."""
    digits = r"\s*[-+]?([0-9]+\.?|[0-9]*\.[0-9]+)\s*"
    if not isinstance(cell, str) or not re.fullmatch(digits, cell):
        return cell
    number = Decimal(cell)
    return int(number) if number == int(number) else float(number)
''',
    "_number": '''

def _number(cell, pattern, group="", point="."):
    """The number that a cell holds or spells, or None."""
    if not isinstance(cell, str):
        is_number = isinstance(cell, numbers.Real) and not isinstance(cell, bool)
        return float(cell) if is_number else None
    if not re.fullmatch(pattern, cell.strip(), re.ASCII | re.IGNORECASE):
        return None
    return float(cell.replace(group, "").replace(point, "."))
''',
    "_time": r'''

def _time(cell, text_format, kind):
    """The time that a cell holds or spells, or None."""
    if not isinstance(cell, str):
        return _read(cell, kind) if isinstance(cell, datetime.date) else None
    text = cell.strip()
    try:
        if text_format != "ISO8601":
            moment = datetime.datetime.strptime(text, text_format)
            return _read(f"{moment}Z" if "%Z" in text_format else moment, kind)
        if date := re.fullmatch(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)([T ].*:.*)?)?)?", text):
            clock = re.sub(r"(?<=[T :])(\d)(?!\d)", r"0\1", date[4] or "")
            text = f"{date[1]}-{date[2] or 1:0>2}-{date[3] or 1:0>2}{clock}"
        elif not re.fullmatch(r"\d{8}", text):
            return None
        return _read(re.sub(" (?=[-+Z])", "", text), kind)
    except ValueError:
        return None
''',
    "_local": '''

def _local(microseconds, zone):
    """A time as a zone's clocks show it. A zone is a name, or its seconds ahead of UTC."""
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=microseconds // 1)
    if not isinstance(zone, str):
        return moment + datetime.timedelta(seconds=zone)
    import zoneinfo

    return moment.replace(tzinfo=datetime.timezone.utc).astimezone(zoneinfo.ZoneInfo(zone))
''',
    "_clock": '''

def _clock(time):
    """The microseconds since midnight."""
    return ((time.hour * 60 + time.minute) * 60 + time.second) * 10**6 + time.microsecond
''',
}
CHOICE = """

def _choose(shares, utilities):
    merits = [sum(p * x for p, x in zip(shares, own)) for own in utilities] or shares
    return merits.index(max(merits))
"""
FOR_CLASSES = '''

def predict_proba(row):
    """The probability of each of CLASSES."""
    return _mean_of_leaves(row, TREES)


def predict(row):
    """The most likely class, or with UTILITIES the least costly."""
    return CLASSES[_choose(_mean_of_leaves(row, DECIDING_TREES), UTILITIES[0])]
'''
EXPOSURE = '''

def _exposure(row):
    """What the leaves' rates are multiplied by."""
    if EXPOSURE_COLUMN is None:
        return 1.0
    units = _read(row[EXPOSURE_COLUMN], "number")
    if units is None or not 0.0 <= units < inf:
        raise ValueError(f"The exposure {EXPOSURE_COLUMN!r} must be a number of at least 0.")
    return units
'''
FOR_NUMBERS = '''

def predict(row):
    """The predicted number."""
    return _mean_of_leaves(row, TREES)[0] * _exposure(row)
'''
FOR_A_FRACTION = '''

def predict(row):
    """The predicted number: the leaves' first numbers, pooled, over their second numbers."""
    numerator, denominator = _mean_of_leaves(row, TREES)
    return numerator / denominator
'''
FOR_SEVERAL_CLASSES = '''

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
FOR_SEVERAL_NUMBERS = '''

def predict(row):
    """The predicted numbers."""
    return [mean * _exposure(row) for mean in _mean_of_leaves(row, TREES)]
'''
