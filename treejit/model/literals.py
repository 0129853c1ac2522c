"""Labels, levels and parameters as JSON.

A value of a type that JSON lacks becomes an object with one key, such as
``{"$date": ["2024-01-31"]}``. The key is "$" and the *tag* of a codec, and the list holds the
arguments from which that codec rebuilds the value.
"""

import datetime
import decimal
import fractions
import math
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.local_time import zone_key
from treejit.data.messages import plain, quote


def _timestamp(text: str, unit: str, zone: str | None) -> pd.Timestamp:
    moment = pd.Timestamp(text).as_unit(unit)
    return moment.tz_convert(zone) if zone else moment


#: A type, a function from a value to a list of arguments, and a function that rebuilds the value.
Codec = tuple[Any, Callable[[Any], list[Any]], Callable[..., Any]]
#: The codecs by tag. The first whose type fits is used, so subclasses come first.
CODECS: dict[str, Codec] = {
    "float": (float, lambda x: [repr(x)], float),
    "tuple": (tuple, list, lambda *items: items),
    "set": (set | frozenset, list, lambda *items: frozenset(items)),
    "mapping": (Mapping, lambda x: [list(pair) for pair in x.items()], lambda *pairs: dict(pairs)),
    "bytes": (bytes, lambda x: [x.hex()], bytes.fromhex),
    "decimal": (decimal.Decimal, lambda x: [str(x)], decimal.Decimal),
    "fraction": (fractions.Fraction, lambda x: list(x.as_integer_ratio()), fractions.Fraction),
    "uuid": (uuid.UUID, lambda x: [str(x)], uuid.UUID),
    "missing": (
        type(pd.NA) | type(pd.NaT),
        lambda x: [x is pd.NA],
        lambda na: pd.NA if na else pd.NaT,
    ),
    "timestamp": (pd.Timestamp, lambda x: [x.isoformat(), x.unit, zone_key(x.tzinfo)], _timestamp),
    "datetime": (datetime.datetime, lambda x: [x.isoformat()], datetime.datetime.fromisoformat),
    "date": (datetime.date, lambda x: [x.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda x: [x.isoformat()], datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda x: [pd.Timedelta(x).to_numpy()], pd.Timedelta),
    "ticks": (
        np.datetime64 | np.timedelta64,
        lambda x: [int(x.astype(np.int64)), x.dtype.name],
        lambda ticks, dtype: np.int64(ticks).astype(dtype),
    ),
    "period": (
        pd.Period,
        lambda x: [x.ordinal, x.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "sequence": (pd.Index | pd.Series | range, list, lambda *items: list(items)),
}


def encode(value: Any, codecs: Mapping[str, Codec]) -> Any:
    """The JSON form of a value. A dict stays a dict only if no key could be taken for a tag."""
    value = plain(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [encode(item, codecs) for item in value]
    if isinstance(value, dict) and all(isinstance(k, str) and "$" not in k for k in value):
        return {key: encode(item, codecs) for key, item in value.items()}
    for tag, (value_type, to_arguments, _) in codecs.items():
        if isinstance(value, value_type):
            return {f"${tag}": encode(to_arguments(value), codecs)}
    raise TypeError(
        f"Cannot save {quote(value)}: a saved model holds no {type(value).__name__} objects. "
        "Convert it to text or numbers and refit, or use pickle."
    )


def decode(form: Any, codecs: Mapping[str, Codec]) -> Any:
    """The value that `encode` gave this form."""
    if isinstance(form, list):
        return [decode(item, codecs) for item in form]
    if not isinstance(form, dict):
        return form
    first_key = next(iter(form), "")
    if first_key.startswith("$"):
        _, _, rebuild = codecs[first_key[1:]]
        arguments = decode(form[first_key], codecs)
        return rebuild(*arguments)
    return {key: decode(item, codecs) for key, item in form.items()}
