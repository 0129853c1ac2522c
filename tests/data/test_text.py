"""Text that is numbers or dates gives the tree of the clean column, or says why it cannot."""

import io

import numpy as np
import pandas as pd
import pytest

import treejit as tj
from tests.problems import frame
from tests.reference import assert_same_tree

AMOUNTS = np.random.default_rng(0).uniform(-3_000, 9_000, 60).round(2)
DAYS = pd.Series(pd.date_range("2021-11-03", periods=60, freq="9D"))
MONTHS = pd.Series(pd.date_range("1972-02-01", periods=60, freq="MS"))
TIMES = DAYS + pd.to_timedelta(np.arange(60) * 37, "min")
Y = np.random.default_rng(1).normal(size=60)


def fitted(column, **parameters):
    return tj.DecisionTreeRegressor(**parameters).fit(frame(column), Y[: len(column)])


def kind_of(column):
    return fitted(column)._model.schema.features[0].kind


def swap_marks(text):
    return text.translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "plain": (AMOUNTS, [f" {x}" for x in AMOUNTS]),
    "exponents": (AMOUNTS, [f"{x:.6E}" for x in AMOUNTS]),
    "grouped": (AMOUNTS, [f"{x:,.2f}" for x in AMOUNTS]),
    "decimal comma": (AMOUNTS, [swap_marks(f"{x:,.2f}") for x in AMOUNTS]),
    "some are numbers": (AMOUNTS, [str(x) if x > 0 else x for x in AMOUNTS]),
    "zoned": (TIMES.dt.tz_localize("+05:30"), TIMES.dt.strftime("%Y-%m-%dT%H:%M:%S+05:30")),
    "in UTC": (TIMES.dt.tz_localize("UTC"), TIMES.dt.strftime("%Y-%m-%dT%H:%M:%SZ")),
    "months": (MONTHS, MONTHS.dt.strftime("%B %Y")),
    "capitals": (DAYS, DAYS.dt.strftime("%d-%b-%Y").str.upper()),
    **{
        spelling: (clean, clean.dt.strftime(spelling))
        for clean, spellings in [
            (DAYS, ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y"]),
            (DAYS, ["%d %b %Y", "%B %d, %Y", "%d%b%Y", "%m/%d/%Y %I:%M:%S %p"]),
            (MONTHS, ["%m/%Y"]),
            (TIMES, ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"]),
        ]
        for spelling in spellings
    },
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_gives_the_tree_of_the_clean_column(name, tmp_path):
    clean, texts = SPELLINGS[name]
    texts = pd.Series(list(texts), dtype=object)
    fitted(texts).save(tmp_path / "tree.tj")
    tree = tj.load(tmp_path / "tree.tj")
    assert_same_tree(tree, fitted(clean))
    np.testing.assert_array_equal(tree.predict(frame(clean)), Y)
    # By itself, one row might be read in another way.
    alone = [tree.predict(frame(texts[row : row + 1]))[0] for row in range(0, 60, 7)]
    np.testing.assert_array_equal(alone, Y[::7])


@pytest.mark.parametrize("name", ["plain", "decimal comma", "%Y-%m-%d", "%d/%m/%Y"])
def test_stray_cells_are_missing_and_named(name):
    clean, texts = map(pd.Series, SPELLINGS[name])
    texts[[3, 4, 5, 6]] = " ", "?", "today", "?"
    with pytest.warns(tj.TreejitWarning, match=r"missing: ' ', '\?', 'today' \(4 rows\)"):
        tree = fitted(texts)
    expected = fitted(clean.mask(clean.index.isin([3, 4, 5, 6])))
    assert_same_tree(tree, expected)
    with pytest.warns(tj.TreejitWarning, match="missing: 'today', 'N/A'"):
        found = tree.predict(frame(["today", "N/A"]))
    np.testing.assert_array_equal(found, expected.predict(frame([None, None])))


@pytest.mark.parametrize(
    "texts, complaint",
    [
        ([f"{n},500" for n in range(1, 31)], "numbers that could be read two ways.*thousands"),
        ([*map(str, range(900, 930)), "1,500"], "two ways, such as '1,500'"),
        ([f"{d:02}/{m:02}/2024" for d in (1, 2, 3) for m in range(1, 13)], "%m/%d/%Y.*%d/%m/%Y"),
        ([f"{day:02}/02/24" for day in range(1, 29)], "dates that could be read two ways"),
        ([f"01/25/{year}" for year in range(50, 90)], "century is in doubt"),
        ([f"{n} kg" for n in range(30)], "units"),
        ([f"{n}cm" for n in range(30)], "units"),
        ([f"${n}.50" for n in range(30)], "symbols"),
        ([f"{n}%" for n in range(30)], "symbols"),
        ([*DAYS[:20].astype(str), *DAYS[20:40].dt.strftime("%d %b %Y")], "no one format"),
    ],
)
def test_doubtful_text_is_an_error_unless_it_is_declared(texts, complaint):
    with pytest.raises(ValueError, match=f"'x'.*{complaint}.*categorical_features"):
        fitted(texts)
    assert fitted(texts, categorical_features=["x"]).is_categorical_.tolist() == [True]


@pytest.mark.filterwarnings("ignore:.*identifier")
@pytest.mark.parametrize(
    "texts",
    [
        [str(n) for n in range(5_200, 5_240)],
        [*(f"{n}.0" for n in range(5_200, 5_240)), "nan"],
        [*(f"{n:05}" for n in range(9_980, 10_020)), "?"],
        ["1", "2", "3", "4A"],
        ["2", "4", "more"],
        ["1.1", "1.2", "1.10"],
        ["1st", "2nd", "3rd"],
        [f"{n}{letter}" for n in range(1, 11) for letter in "ABC"],
        [f"10.0.{n}.1" for n in range(30)],
        [f"192.168.{n}.200" for n in range(100, 130)],
        [f"{major}.{minor}" for major in (1, 2, 3) for minor in range(13)],
        [*map(str, range(98_100, 98_150)), "98115-4820", "98116-1020", "98117-3311"],
        [f"{n}{line}" for n in range(10, 30) for line in ("AA", "UA")],
        [f"2.{n}.10" for n in range(30)],
        [f"{n} {street}" for n in range(6) for street in ("Oak", "Elm", "Ash", "Fir", "Yew")],
        [f"{year}-{year % 100 + 1}" for year in range(2_012, 2_040)],
    ],
    ids=lambda texts: texts[-1],
)
def test_codes_stay_levels(texts):
    assert kind_of(texts) == "category"


@pytest.mark.filterwarnings("ignore:.*read as numbers")
def test_whole_numbers_that_a_stray_cell_left_as_text_are_numbers():
    assert kind_of([*map(str, range(30)), "?"]) == kind_of(["1", "2", "3", " "]) == "integer"


def test_a_number_in_two_spellings_is_still_a_number():
    assert kind_of(["2", "2.0", "2.5", "2.50"]) == "number"


def test_an_iso_date_may_lack_its_marks_but_a_time_may_not():
    tree = fitted(DAYS.astype(str))
    compact = frame([day.strftime("%Y%m%d") for day in DAYS])
    assert tree.predict(compact).tolist() == tree.predict(frame(DAYS)).tolist()
    with pytest.raises(ValueError, match="'x' held text in the format 'ISO8601'.*'20220304T1030'"):
        tree.predict(frame(["20220304T1030"]))


CLOCK_TIMES = pd.Series(pd.date_range("2024-01-01", periods=200, freq="7h"))


def afternoon_tree(column):
    return tj.DecisionTreeRegressor(max_depth=1).fit(
        column.to_frame("x"), CLOCK_TIMES.dt.hour >= 12
    )


@pytest.mark.parametrize("zone", ["+05:30", " +0530", " GMT+0530", " UTC+05:30", " GMT-08:00"])
def test_a_time_keeps_the_clock_of_its_offset(zone):
    texts = CLOCK_TIMES.dt.strftime(f"%Y-%m-%d %H:%M:%S{zone}")
    tree = afternoon_tree(texts)
    assert tree.score(texts.to_frame("x"), CLOCK_TIMES.dt.hour >= 12) == 1.0
    assert tree.to_text() == afternoon_tree(pd.to_datetime(texts)).to_text()


@pytest.mark.parametrize("zone", ["+5:30", "-8"])
def test_an_offset_of_one_digit_is_refused_and_never_dropped(zone):
    texts = CLOCK_TIMES.dt.strftime(f"%Y-%m-%d %H:%M:%S{zone}")
    with pytest.raises(ValueError, match="pd.to_datetime"):
        afternoon_tree(texts)
    with pytest.raises(ValueError, match="pd.to_datetime"):
        afternoon_tree(CLOCK_TIMES).predict(texts.to_frame("x"))


@pytest.mark.parametrize(
    "text_format",
    ["%Y%m%dT%H%M%SZ", "%a %b %d %H:%M:%S +0530 %Y", "%d/%b/%Y:%H:%M:%S +0530", "%Y年%m月%d日"],
)
def test_times_in_a_rare_format_are_not_called_identifiers(text_format):
    with pytest.warns(tj.TreejitWarning, match="look like times .* pd.to_datetime"):
        afternoon_tree(CLOCK_TIMES.dt.strftime(text_format))


def test_a_batch_in_another_format_is_refused():
    with pytest.raises(
        ValueError, match="'x' held text in the format 'ISO8601' at fit.*'03/04/2022'"
    ):
        fitted(DAYS.astype(str)).predict(frame(["03/04/2022"]))
    with pytest.raises(ValueError, match="'x' held numbers at fit.*'1,500'"):
        fitted(AMOUNTS).predict(frame(["1,500", "20"]))
    with pytest.raises(ValueError, match="'x' held times with a time zone"):
        fitted(SPELLINGS["zoned"][1]).predict(frame(["2022-01-01 10:00"]))
    with pytest.raises(ValueError, match="'x' mixes times"):
        fitted(["2022-01-01 10:00", "2022-01-02 10:00Z"])


def test_a_clean_fit_reads_a_batch_that_arrives_as_text():
    for clean in pd.Series(AMOUNTS), DAYS:
        np.testing.assert_array_equal(fitted(clean).predict(frame(clean.astype(str))), Y)


def from_stata(ages, **options):
    file = io.BytesIO()
    labels = None if options else {"x": {99: "refused"}}
    frame(ages).to_stata(file, write_index=False, value_labels=labels)
    return pd.read_stata(io.BytesIO(file.getvalue()), **options)["x"]


def test_statas_labelled_codes_and_missing_values_are_missing():
    ages = np.r_[18:47, 99]
    clean = np.where(ages == 99, np.nan, ages)
    with pytest.warns(tj.TreejitWarning, match="'refused'"):
        assert_same_tree(fitted(from_stata(ages)), fitted(clean))
    assert_same_tree(fitted(from_stata(clean, convert_missing=True)), fitted(clean))
