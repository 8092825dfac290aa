import bz2
import datetime
import lzma
import pickle
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import countfit as cf


@pytest.mark.parametrize("mark", ["n/a", "N/A", "n.a.", "NULL", "NaN"])
def test_a_mark_is_missing_among_values_but_a_level_among_words(parse, mark):
    rows = [
        f"{mark};{mark};{mark};{mark};{mark};1",
        f"1,5;2024-01-31;TRUE;{2**60 + 1};yes;2",
        f"2;2024-02-01;FALSE;{2**60};no;3",
    ]
    frame = parse("\n".join(["x;day;flag;id;answer;y", *rows]))
    assert frame.iloc[0, :4].isna().all()
    assert frame.iloc[1].tolist() == [1.5, pd.Timestamp("2024-01-31"), True, 2**60 + 1, "yes", 2]
    assert frame["answer"][0] == mark


@pytest.mark.parametrize("loaded", [0, 10**6])
def test_codes_that_are_one_number_are_refused_only_as_levels(tmp_path, monkeypatch, loaded):
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", loaded)
    path = tmp_path / "codes.csv"
    path.write_text("code,dose,y\n" + "250.1,1,2\n250.10,1.0,4\n250.2,1.5,9\n" * 2)
    assert cf.fit("y ~ code + factor(dose)", path).fitted.iloc[0] == pytest.approx(3)
    for attempt in (
        lambda: cf.fit("y ~ factor(code)", path),
        lambda: cf.fit("y ~ 1", path, cluster="code"),
        lambda: cf.fit_many("y ~ 1", path, by="code"),
    ):
        with pytest.raises(cf.DataError, match=r"'250.1' and '250.10', which are one number"):
            attempt()


def test_two_digit_years_in_the_future_are_refused(parse):
    assert parse("y,born\n1,25/03/99\n2,14/01/05\n")["born"].dt.year.tolist() == [1999, 2005]
    with pytest.raises(cf.DataError, match=r"line 3: '14-Jan-68'.*either century"):
        parse("y,born\n1,25-Mar-99\n2,14-Jan-68\n")


@pytest.mark.parametrize("offsets", [("+01:00", "+02:00"), ("-05:00", "-0500"), ("Z", "Z")])
def test_times_keep_their_clock(parse, offsets):
    frame = parse("t,y\n2024-01-31T00:30{},1\n,2\n2024-07-31T00:30{},3\n".format(*offsets))
    assert [time.strftime("%d %H:%M") for time in frame["t"].dropna()] == ["31 00:30"] * 2


@pytest.mark.parametrize("loaded", [0, 10**6])
def test_a_model_has_both_the_clock_and_the_moment_of_a_files_times(tmp_path, monkeypatch, loaded):
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", loaded)
    start = pd.date_range("2024-03-29", periods=6, tz="Europe/Rome")
    hours, y = np.array([1, 2, 3, 1, 5, 2]), np.array([2, 4, 3, 1, 9, 8])
    end = (start + pd.to_timedelta(hours, "h")).tz_convert("Asia/Tokyo")
    pd.DataFrame({"start": start, "end": end, "y": y}).to_csv(path := tmp_path / "trips.csv", index=False)
    want = cf.fit("y ~ late + hours", {"late": np.arange(6) >= 4, "hours": hours, "y": y}).coef
    for data in (path, cf.read(path)):
        np.testing.assert_allclose(cf.fit("y ~ I(start >= '2024-04-02') + I(24 * (end - start))", data).coef, want)


@pytest.mark.parametrize("year", [1930, 2020])
def test_a_zero_among_a_sheets_dates_is_refused(tmp_path, year):
    book = openpyxl.Workbook()
    for row in [["y", "day"], [1, datetime.datetime(year, 2, 3)], [2, 0], [3, datetime.datetime(year, 4, 5)]]:
        book.active.append(row)
    book.active["B3"].number_format = "dd/mm/yyyy"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(cf.DataError, match=r"row 3: '1900-01-00.*not a date"):
        cf.read(tmp_path / "book.xlsx")


def open_document(path, rows):
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", kind)
        archive.writestr("META-INF/manifest.xml", '<manifest:manifest xmlns:manifest="urn:m"/>')
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="data">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return path


def cell(kind, value):
    if kind == "string":
        return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
    attribute = "value" if kind == "float" else f"{kind}-value"
    return f'<table:table-cell office:value-type="{kind}" office:{attribute}="{value}"/>'


def test_an_open_document_spreadsheet(tmp_path):
    kinds = ["string", "float", "date", "time", "boolean"]
    rows = [
        ["007", 0.123456789012, "2024-01-31", "PT36H00M00S", "true"],
        ["Åre", 3, "2024-02-01T06:30:00", "PT06H00M00S", "false"],
    ]
    header = "".join(cell("string", name) for name in ("site", "x", "day", "stay", "ill"))
    frame = cf.read(open_document(tmp_path / "book.ods", [header, *("".join(map(cell, kinds, row)) for row in rows)]))
    assert frame.to_dict("list") == {
        "site": ["007", "Åre"],
        "x": [0.123456789012, 3],
        "day": [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-01 06:30")],
        "stay": [1.5, 0.25],
        "ill": [True, False],
    }


def test_a_workbook_with_a_chart_sheet(tmp_path):
    book = openpyxl.Workbook()
    for row in [["y", "x"], [1, 2], [3, 4]]:
        book.active.append(row)
    book.create_chartsheet("chart", 0).add_chart(openpyxl.chart.BarChart())
    book.save(tmp_path / "book.xlsx")
    np.testing.assert_array_equal(cf.read(tmp_path / "book.xlsx"), [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("content", "mentions"),
    [
        (bz2.compress(b"y,x\n1,2\n"), "bzip2"),
        (lzma.compress(b"y,x\n1,2\n"), "xz"),
        (b'[\n {"y": 1, "x": 2}]', "JSON"),
        (b"RDX3\nX\n\0\0\0\3", "an R data file"),
        (b"<!DOCTYPE html>\n<html>", "a web page"),
        (pickle.dumps({"y": [1]}), "a Python pickle"),
    ],
)
def test_another_format_is_named(parse, content, mentions):
    with pytest.raises(cf.DataError, match=f"{mentions}, which countfit doesn't read"):
        parse(content)


@pytest.mark.parametrize(
    "address", ["s3://bucket/*.parquet", "https://example.invalid/d.csv?key=1", Path("gs://b/d.csv")]
)
def test_a_url_is_named_as_one(address):
    for attempt in (cf.read, cf.load, lambda data: cf.fit("y ~ x", data)):
        with pytest.raises(cf.DataError, match=":// starts a URL"):
            attempt(address)
