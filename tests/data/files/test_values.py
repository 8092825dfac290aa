import io

import numpy as np
import pandas as pd
import pytest

from countfit.data.files import read_table
from countfit.errors import DataError


def table(cells, separator=","):
    return f"g{separator}x\n" + "".join(f'a{separator}"{cell}"\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1", " +2 ", "\u22123", "\uff14"], ",", [1, 2, -3, 4]),
        (["1e3", ".5", "Inf", "0.1"], ",", [1000.0, 0.5, np.inf, 0.1]),
        (["1", "", "NA", " . "], ",", [1, np.nan, np.nan, np.nan]),
        (["1.234", "2.500"], ",", [1.234, 2.5]),
        (["1,234", "2,500"], ";", [1.234, 2.5]),
        (["1,234.5", "12"], ",", [1234.5, 12]),
        (["1.234,5", "1.000"], ";", [1234.5, 1000]),
        (["1,234,567", "1,000", "12,34,567"], "\t", [1234567, 1000, 1234567]),
        (["1\u00a0234", "1'000"], ";", [1234, 1000]),
        (["TRUE", "false", "T"], ",", [True, False, True]),
        (["F", "F"], ",", ["F", "F"]),
        (["yes", "no", "None", "null"], ",", ["yes", "no", "None", "null"]),
        (["7", "007", "010"], ",", ["7", "007", "010"]),
        (["1", "0x1F"], ",", ["1", "0x1F"]),
        (["1" * 20, "1" * 19 + "2"], ",", ["1" * 20, "1" * 19 + "2"]),
        (["1,5", "2", "<0,5"], ";", ["1.5", "2", "<0,5"]),
        (["12\u00b2", "3"], ",", ["12\u00b2", "3"]),
        (["1", "2", "3-"], ",", ["1", "2", "3-"]),
        (["two\nlines", " b "], ",", ["two\nlines", "b"]),
    ],
)
def test_cells(parse, cells, separator, expected):
    pd.testing.assert_series_equal(parse(table(cells, separator))["x"], pd.Series(expected, name="x"))


@pytest.mark.parametrize(("late", "expected"), [("2.5", 2.5), ("many", "many"), ("007", "007"), ("1,200", 1200)])
def test_types_come_from_every_row(parse, late, expected):
    assert parse(table(["3"] * 2000 + [late]))["x"].iloc[-1] == expected


def test_missing_values_keep_booleans_and_long_integers_exact(parse):
    frame = parse("a,b,c\nTRUE,9007199254740993,1\nNA,NA,2\n")
    assert frame["a"].dtype == "boolean"
    assert int(frame["b"][0]) == 9007199254740993


@pytest.mark.parametrize(
    "style", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d%b%Y"]
)
@pytest.mark.parametrize("clock", ["", " %H:%M"])
def test_dates(parse, style, clock):
    dates = pd.to_datetime(["2024-02-01", "2024-05-31"]) + pd.Timedelta(minutes=870 if clock else 0)
    assert list(parse(table(dates.strftime(style + clock)))["x"]) == list(dates)


def test_times_with_offsets_keep_their_moments(parse):
    times = parse(table(["2024-01-01T12:00:00+02:00", "2024-01-01T10:00:00Z"]))["x"]
    assert set(times) == {pd.Timestamp("2024-01-01 10:00", tz="UTC")}


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["01/01/2024", "01/02/2024"], ",", "line 3: '01/02/2024' in column 'x' is an ambiguous date"),
        (["31/01/2024", "30/01/2024", "01/29/2024"], ",", "line 4.*not a date like the others"),
        (["950", "1,234"], ",", "line 3: '1,234'.*thousands separator"),
        (["950", "1.234"], ";", "line 3: '1.234'.*thousands separator"),
        (["1", "#DIV/0!"], ",", "line 3.*spreadsheet error"),
        (["u", "#N/A"], ",", "line 3.*spreadsheet error"),
        (["1.5", "(2.5)"], ",", "line 3.*negative number"),
    ],
)
def test_doubtful_cells_stop_only_a_read_that_wants_them(parse, cells, separator, message):
    content = table(cells, separator)
    with pytest.raises(DataError, match=message) as raised:
        parse(content, ["x"])
    frame, problems = read_table(io.BytesIO(content.encode()), ["g"])
    assert list(frame["x"]) == cells
    assert problems == {"x": str(raised.value)}


def test_the_result_can_be_edited(parse):
    frame = parse("y,x\n1,2.5\n3,4.5\n")
    frame.loc[0, ["y", "x"]] = 7
    assert frame.to_dict("list") == {"y": [7, 3], "x": [7, 4.5]}
