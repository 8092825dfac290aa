import pytest

from countfit.errors import DataError

ROWS = "a,3,10\nb,5,20\nc,4,30\nd,8,45\n"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS + "Total,20,105\n", "line 6 looks like a totals row"),
        (ROWS + "All sites,20,\n", "line 6 looks like a totals row"),
        (ROWS + ",20,105\n", "line 6 looks like a totals row"),
        (ROWS + "Yhteensä,20,105\n", "line 6 looks like a totals row"),
        (ROWS * 2 + "Mean,5,26.25\n", "line 10 looks like a totals row"),
        ("Total,20,105\n" + ROWS, "line 2 looks like a totals row"),
        (ROWS + "Subtotal,20,105\n" + ROWS, "line 6 looks like a totals row"),
        ("m,1,9\nf,2,9\nTotal,3,18\nm,0,9\nf,4,9\nTotal,4,18\n", "line 4 looks like a totals row"),
        ("2020,3,10\n2021,5,20\n2022,4,30\nTotal,12,60\n", "line 5 looks like a totals row"),
        (ROWS + "Total,20,105\nSource: survey,,\n", "line 6 looks like a totals row"),
        (",count,years\n" + ROWS, "line 2 looks like a row of units"),
        (",n,1000 km\n" + ROWS, "line 2 looks like a row of units"),
    ],
)
def test_rows_that_are_not_data_are_refused(parse, rows, message):
    with pytest.raises(DataError, match=message):
        parse("site,y,t\n" + rows, ["y", "t"])


def test_a_note_below_dates_is_refused(parse):
    with pytest.raises(DataError, match="line 4 looks like a note"):
        parse("day,y\n2024-01-01,1\n2024-01-02,3\nSource: survey,\n")


@pytest.mark.parametrize(
    "rows",
    [
        "Partial,3,10\nTotal,5,20\nPartial,4,30\nTotal,8,45\nPartial,1,5\nTotal,2,9\n",
        "None,3,10\nPartial,5,20\nTotal,4,35\n",
        "a,1,1\nb,2,2\nc,3,3\n",
        "a,0,1\nb,0,1\nc,0,1\nd,0,1\ne,0,1\n",
        "a,<5,n/a\n" + ROWS,
        ROWS + "e,20,7\n",
        ROWS + "e,,\n",
        "a,1,1\n" * 30 + "b,30,2\n",
    ],
)
def test_data_that_resemble_them_are_read(parse, rows):
    assert len(parse("site,y,t\n" + rows)) == rows.count("\n")
