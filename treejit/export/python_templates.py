"""The fixed parts of the module that `to_python` writes."""

OPENING = '''"""A tree model, exported by treejit. Call predict with a dict of one row's values."""

import datetime
from decimal import Decimal

inf = float("inf")
'''
NODE_COMMENT = (
    "# A split is (column, threshold or levels, next if true, if false, if missing).",
    "# A leaf is a list of class shares, or of predicted numbers.",
)
#: `{formulas}` is the place for the lines that compute derived features from their cells.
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
{formulas}    for column, ranks in RANKS.items():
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
