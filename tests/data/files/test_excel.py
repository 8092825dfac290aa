import io
from datetime import datetime

import openpyxl
import pytest
import xlwt
from pyxlsbwriter import XlsbWriter

from countfit.data.files import read
from countfit.errors import DataError, OptionError

TABLE = [["y", "x"], [1, 2.5], [3, 4]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def test_values_are_exact(parse):
    columns = {
        "tiny": [1.23456789012345e-12, 1e22],
        "decimals": [1.234, 12.525],
        "count": [123456789012, 3],
        "code": ["007", "12"],
        "level": ["None", 2.125],
        "day": [datetime(2024, 1, 2), datetime(2024, 2, 1, 3, 4, 5)],
        "wet": [True, False],
        "typed": ["1,5", " 2 "],
    }
    rows = [
        [],
        [None, "Survey"],
        [],
        *([None, *row] for row in [columns, *zip(*columns.values(), strict=True)]),
    ]
    frame = parse(workbook(data=rows))
    assert frame.to_dict("list") == columns | {"level": ["None", "2.125"], "typed": [1.5, 2]}
    assert frame["count"].dtype == "int64"


def write_xls(path, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate(rows):
        for position, cell in enumerate(cells):
            sheet.write(row, position, cell, xlwt.easyxf("", "DD/MM/YY" if isinstance(cell, datetime) else None))
    book.save(path)


def write_xlsb(path, rows):
    with XlsbWriter(path) as book:
        book.add_sheet("data")
        book.write_sheet(rows)


@pytest.mark.parametrize("write", [write_xls, write_xlsb])
def test_binary_workbooks(tmp_path, write):
    columns = {"y": [1, 123456789012], "x": [1.234, 2], "code": ["007", "é"], "wet": [True, False]}
    columns["day"] = [datetime(2024, 1, 2), datetime(2024, 2, 1, 3, 4, 5)]
    write(str(tmp_path / "data"), [["Survey", *[None] * 4], list(columns), *zip(*columns.values(), strict=True)])
    assert read(tmp_path / "data").to_dict("list") == columns


@pytest.mark.parametrize("style", ["mm-dd-yy", "mmm-yy", "[$-409]mmmm d, yyyy", "dd.mm.yyyy hh:mm", "General"])
def test_a_serial_number_is_a_date_if_its_cell_says_so(parse, style):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = "day"
    book.active.cell(2, 1, 45302).number_format = style
    book.save(content)
    assert parse(content.getvalue())["day"][0] == (45302 if style == "General" else datetime(2024, 1, 11))


@pytest.mark.parametrize("epoch", [datetime(1899, 12, 30), datetime(1904, 1, 1)])
@pytest.mark.parametrize(
    ("style", "days"), [("[h]:mm", [1.25, 83.125]), ("[mm]:ss", [-0.125, 0]), ("h:mm", [0.0625, 1.5])]
)
def test_durations_and_times_of_day_are_days(parse, epoch, style, days):
    book, content, born = openpyxl.Workbook(), io.BytesIO(), datetime(1905, 3, 4)
    book.epoch = epoch
    for row, cells in enumerate([["born", "watched"], [born, "."], *([born, value] for value in days)], 3):
        for position, cell in enumerate(cells, 2):
            book.active.cell(row, position, cell)
        book.active.cell(row, 3).number_format = style
    book.save(content)
    frame = parse(content.getvalue())
    assert list(frame["watched"][1:]) == days
    assert list(frame["born"]) == [born] * 3


def test_late_text_is_kept(parse):
    assert parse(workbook(data=[["y"], *[[1]] * 1200, ["many"]]))["y"].iloc[-1] == "many"


def test_an_error_cell_is_named_by_its_row(parse):
    content = workbook(data=[[], *TABLE, [], [5, "#DIV/0!"]])
    assert list(parse(content, ["y"])["y"]) == [1, 3, 5]
    with pytest.raises(DataError, match="sheet 'data', row 6: '#DIV/0!' in column 'x'"):
        parse(content)


@pytest.mark.parametrize("columns", [None, ["y", "x"]])
def test_the_sheet_with_the_data_is_found(parse, columns):
    content = workbook(notes=[["About"], ["y", "visits"], ["x", "dose"]], blank=[], data=TABLE)
    assert list(parse(content, columns)["x"]) == [2.5, 4]


def test_several_sheets_of_data_need_a_choice(parse):
    content = workbook(first=TABLE, second=TABLE[:2])
    with pytest.raises(DataError, match="several sheets: 'first', 'second'"):
        parse(content, ["y"])
    assert len(parse(content, sheet="Second")) == len(parse(content, sheet=1)) == 1
    with pytest.raises(OptionError, match="Did you mean 'second'"):
        parse(content, sheet="secnod")


def test_a_header_alone_is_refused(parse):
    with pytest.raises(DataError, match="no rows"):
        parse(workbook(data=TABLE[:1]))


def test_a_cell_in_the_far_corner_is_refused_before_the_sheet_is_allocated(parse):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD9000"] = "y", 1
    content = io.BytesIO()
    book.save(content)
    with pytest.raises(DataError, match="nearly empty"):
        parse(content.getvalue())
