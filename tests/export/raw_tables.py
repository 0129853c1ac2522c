"""Raw tables with ids, spellings, dates and text, and the models that read them, fitted once."""

import functools
import warnings

import numpy as np
import pandas as pd

import treejit as tj

_N_ROWS = 240
_PLANS = [
    "Free",
    "free ",
    "Pro",
    "Kiosk",
    "Zürich",
    "ZÜRICH",
    "Évry",
    "a",
    "A",
    "no",
    "it's",
    "\tPro",
]
_NEW_PLANS = [
    "FREE", " pro ", "pro\t", "Pro\xa0", "\u212aiosk", "K\u0130OSK", "KIOSK", "zÜrich", "ZüRICH",
    "évry", "ÉVRY", " a", "A ", "NO", "IT'S", "new", "", None,
]  # fmt: skip


def _with_gaps(values, random):
    return pd.Series(values).mask(random.random(len(values)) < 0.08)


def _moments(random):
    seconds = random.integers(0, 4 * 365 * 86_400, _N_ROWS)
    return _with_gaps(pd.Timestamp("1969-01-01") + pd.to_timedelta(seconds, unit="s"), random)


def _calendar_target(moments):
    """A number that depends on each part of a local time."""
    parts = moments.dt
    is_month = parts.month.isin([2, 3, 7, 12])
    return (
        8 * parts.day_of_week.isin([0, 2, 6])
        + 6 * is_month
        + 4 * (parts.day > 15)
        + 3 * (parts.hour > 11)
    )


def _spellings(random):
    return _with_gaps(random.choice(_PLANS, _N_ROWS), random), _NEW_PLANS


def _ordered(random):
    sizes = pd.Categorical(random.choice(["tiny", "mid", "big"], _N_ROWS), ["tiny", "mid", "big"])
    return _with_gaps(sizes.as_ordered(), random), ["BIG", "huge", None]


def _codes(random):
    return _with_gaps(random.integers(1, 6, _N_ROWS), random).astype("category"), [9.0, np.nan]


def _ids(random):
    shops = [f"Shop{i}" for i in random.integers(0, 60, 4 * _N_ROWS)]
    return _with_gaps(shops, random), ["SHOP7 ", "shop11", "Shop99", None]


def _times(zone):
    def make(random):
        moments = _moments(random)
        if zone is None:
            return moments, [], _calendar_target(moments)
        change = pd.date_range("2024-03-10 05:59:59", periods=30, freq="h", tz="UTC")
        moments = moments.dt.tz_localize("UTC").dt.tz_convert(zone)
        return moments, list(change.tz_convert(zone)), _calendar_target(moments)

    return make


def _text_numbers(template, marks=None):
    def make(random):
        texts = [template.format(x).translate(marks or {}) for x in random.normal(0, 3e3, _N_ROWS)]
        texts[:4] = "?", "", f" {texts[2]}\t", "n/a"
        return _with_gaps(texts, random), ["1,2,3", "1.2.3", "+7", "12 kg", None]

    return make


def _text_dates(text_format, *others):
    def make(random):
        moments = _moments(random)
        texts = moments.dt.strftime(text_format).astype(object)
        texts[:3] = "?", "", f" {pd.Timestamp('1972-02-29').strftime(text_format)}\t"
        impossible = pd.Timestamp("1973-02-28").strftime(text_format).replace("28", "29")
        return texts.astype("str"), [impossible, "now", None, *others], _calendar_target(moments)

    return make


#: Two dates without marks, one that does not exist, and two spellings that count as strays.
_RARER_ISO = "19710306", "19720229", "19710229", "1971-03-06T10", "19710306T103000"

#: By name: a function that gives a training column, some cells that it lacks, and perhaps a target.
COLUMNS = {
    "spellings": _spellings,
    "ordered": _ordered,
    "codes": _codes,
    "ids": _ids,
    "times": _times(None),
    "named zone": _times("America/New_York"),
    "offset": _times("+05:30"),
    "plain numbers": _text_numbers("{:.2f}"),
    "grouped numbers": _text_numbers("{:,.2f}"),
    "decimal commas": _text_numbers("{:,.2f}", str.maketrans(",.", ".,")),
    "iso dates": _text_dates(
        "%Y-%m-%d", "1971/3/5", "1971.03.05", "1971-03", "1971-03-05T10:30", *_RARER_ISO
    ),
    "iso times": _text_dates("%Y-%m-%d %H:%M:%S", "1971-03-05 10:30:00.25", "1971-03-05 25:00"),
    "zoned text": _text_dates("%Y-%m-%dT%H:%M:%S-03:30", "1971-03-05 23:30:00Z"),
    "day first": _text_dates("%d/%m/%Y %H:%M", "5/3/1971 9:30"),
    "month names": _text_dates("%d %b %Y", "5 MAR 1971"),
    "twelve hours": _text_dates("%m/%d/%Y %I:%M %p", "3/5/1971 12:05 AM"),
    "short years": _text_dates("%d-%b-%y", "05-Mar-68", "05-Mar-24"),
}


@functools.cache
def fitted(name, is_forest=False):
    """A model of one column, and the training rows followed by some new ones."""
    random = np.random.default_rng(0)
    column, new_cells, *target = COLUMNS[name](random)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    y = random.normal(size=len(distinct))[codes]
    if target:
        y = target[0] + y / 10
    if is_forest:
        model = tj.RandomForestRegressor(3, max_leaf_nodes=30, max_features=None, random_state=0)
    else:
        model = tj.DecisionTreeRegressor(max_leaf_nodes=16, random_state=0)
    model.set_params(calendar=["weekday", "month", "day", "time"])  # with or without an effect
    with warnings.catch_warnings(action="ignore"):
        model.fit(column.to_frame("x"), y)
    cells = pd.Series([*column.astype(object)[:_N_ROWS], *new_cells])
    return model, cells.to_frame("x")
