from contextlib import nullcontext

import pandas as pd
import pytest

from countfit import CountfitWarning
from countfit.data.files import decoding
from countfit.errors import DataError

CLEAN = "site,cases,rate\nKøge,3,1.5\nNone,0,-2.25\nÅrhus,12,10\n"
EXPECTED = {"site": ["Køge", "None", "Århus"], "cases": [3, 0, 12], "rate": [1.5, -2.25, 10]}
SEMICOLONS = CLEAN.replace(",", ";")
SAME_TABLE = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "sep line": "sep=;\n" + SEMICOLONS,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Cases by site, 2024\n\n" + SEMICOLONS,
    "padded title": "Cases by site,,\n,,\n" + CLEAN,
    "export details": "# Source: survey, wave 2, final\nExported:,2024-01-05\nRows,3\n\n" + CLEAN,
    "group names": "Place,Results,\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "commented header, spaces": "# " + CLEAN.replace(",", " "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n") + "  \n",
    "rows of separators": CLEAN + ",,\n , ,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows only": CLEAN.replace("\n", ",\n").replace("rate,", "rate"),
    "trailing separator in header only": CLEAN.replace("rate", "rate,"),
    "padding": CLEAN.replace(",", " , "),
    "quotes after spaces": 'site, cases, rate\nKøge, "3", 1.5\n"None", 0, "-2.25"\nÅrhus, 12, 10\n',
    "separate accents": CLEAN.replace("Å", "A\u030a"),
    **{name: CLEAN.encode(name) for name in ("cp1252", "utf-8-sig", "utf-16", "utf-16-le", "utf-32")},
}


def warns_of_a_guess(encoding):
    if encoding != "cp1252":
        return nullcontext()
    return pytest.warns(CountfitWarning, match="^The input was read as cp1252, which is a guess")


@pytest.mark.parametrize("columns", [None, list(EXPECTED)])
@pytest.mark.parametrize("name", SAME_TABLE)
def test_layouts_give_the_clean_table(parse, name, columns):
    with warns_of_a_guess(name):
        frame = parse(SAME_TABLE[name], columns)
    pd.testing.assert_frame_equal(frame, pd.DataFrame(EXPECTED))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("city\nNew York\nSan Jose\n", {"city": ["New York", "San Jose"]}),
        ("a,b\nx,y\nu,v\n", {"a": ["x", "u"], "b": ["y", "v"]}),
        ("area,2020,2021\nx,1,2\n", {"area": ["x"], "2020": [1], "2021": [2]}),
        ("y,,x\n1,a,2\n3,b,4\n", {"y": [1, 3], "column_2": ["a", "b"], "x": [2, 4]}),
        ("site name\ty\nSite 1\t3\nSite 2\t4\n", {"site name": ["Site 1", "Site 2"], "y": [3, 4]}),
        ("city       y\nNew York   1\nRome      12\n", {"city": ["New York", "Rome"], "y": [1, 12]}),
        ("city       y\nNew York   1\nSan Jose  12\n", {"city": ["New York", "San Jose"], "y": [1, 12]}),
        ("age group   y\n1           3\n2          14\n", {"age group": [1, 2], "y": [3, 14]}),
        ('g y\n"a b" 1\n"c \\"d\\"" 2\n', {"g": ["a b", 'c "d"'], "y": [1, 2]}),
        (
            "    class  y\n1st class  1\n2nd class 12\n1st class  3\n",
            {"class": ["1st class", "2nd class", "1st class"], "y": [1, 12, 3]},
        ),
        (
            " y     city x\n 1 New York 2\n12     Rome 3\n",
            {"y": [1, 12], "city": ["New York", "Rome"], "x": [2, 3]},
        ),
        (
            "name      y\nLee, A    1\nSmith, B  2\nWu, C     3\n",
            {"name": ["Lee, A", "Smith, B", "Wu, C"], "y": [1, 2, 3]},
        ),
        ("y  city\n1  New York\n2  Rome", {"y": [1, 2], "city": ["New York", "Rome"]}),
        ("y  diet\n1  a b c d\n2  efg h i\n", {"y": [1, 2], "diet": ["a b c d", "efg h i"]}),
        ("Cases seen\n\nsite   y\nnorth  1\nsouth  2\n", {"site": ["north", "south"], "y": [1, 2]}),
        ("g   y\nlong_name 1\nb   2\n", {"g": ["long_name", "b"], "y": [1, 2]}),
    ],
)
def test_shapes(parse, content, expected):
    assert parse(content).to_dict("list") == expected


def test_wanted_names_find_the_aligned_header_below_group_names(parse):
    frame = parse("Place      Results\nsite  zone y x\nnorth a    1 2\nsouth b    3 4\n", ["y", "x"])
    assert frame.to_dict("list") == {"y": [1, 3], "x": [2, 4]}


def test_blank_cell_in_aligned_text_stays_in_its_column(parse):
    frame = parse("a    b    c\n1    2    3\n4         6\n7    8    9\n")
    assert frame.fillna(-1).to_dict("list") == {"a": [1, 4, 7], "b": [2, -1, 8], "c": [3, 6, 9]}


@pytest.mark.parametrize("columns", [None, ["y", "x"]])
@pytest.mark.parametrize(
    "content",
    [
        '"y" "x"\n"a" 3 1.5\n"b" 3 2\n',
        '"y","x"\n"a",3,1.5\n"b",3,2\n',
        '"","y","x"\n"a",3,1.5\n"b",3,2\n',
        "y\tx\na\t3\t1.5\nb\t3\t2\n",
        "   y    x\na  3  1.5\nb  3  2.0\n",
    ],
)
def test_row_names_become_the_index(parse, content, columns):
    expected = pd.DataFrame({"y": [3, 3], "x": [1.5, 2]}, index=["a", "b"])
    pd.testing.assert_frame_equal(parse(content, columns), expected)


def test_unquoted_decimal_commas_are_not_taken_for_row_names(parse):
    with pytest.raises(DataError, match=r"line 2 has 3 cells .* where the header has 2"):
        parse("y,x\n1,1,5\n2,2,5\n3,7,5\n", ["y", "x"])


def test_wanted_names_find_the_header_below_details_of_the_same_width(parse):
    frame = parse("Author,Survey team\nRows,2\ny,x\n1,2\n3,4\n", ["y", "x"])
    assert frame.to_dict("list") == {"y": [1, 3], "x": [2, 4]}


@pytest.mark.parametrize("content", ["1,2\n3,4\n", "a,2\nb,4\n", "a,2,5\nb,4,1\n", "Title\n1,2,5\n3,4,5\n"])
def test_a_row_of_data_is_never_taken_for_the_header(parse, content):
    with pytest.raises(DataError, match="Add a header row"):
        parse(content)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_accent_far_into_the_file(parse, encoding):
    with warns_of_a_guess(encoding):
        frame = parse(("site,y\n" + "Vejle,1\n" * 70_000 + "Køge,2\nÅrhus,3\n").encode(encoding))
    assert list(frame["site"][-2:]) == ["Køge", "Århus"]


@pytest.mark.parametrize("labels", [["£5", "£10"], ["Zürich", "Genève"]])
def test_western_symbols_and_accents(parse, labels):
    with warns_of_a_guess("cp1252"):
        frame = parse(f"site,y\n{labels[0]},1\n{labels[1]},2\n".encode("cp1252"))
    assert list(frame["site"]) == labels


def test_first_accent_beyond_the_examined_bytes(parse, monkeypatch):
    monkeypatch.setattr(decoding, "EXAMINED_BYTES", 1_000)
    text = "site,y\n" + "Vejle,1\n" * 200 + "Køge,2\n"
    assert parse(text)["site"].iloc[-1] == "Køge"
    with pytest.raises(DataError, match=r"line 202.*save as UTF-8"):
        parse(text.encode("cp1252"))


def test_a_change_of_encoding_stops_only_the_column_it_is_in(parse, monkeypatch):
    monkeypatch.setattr(decoding, "EXAMINED_BYTES", 1_000)
    content = ("site,y\n" + "Køge,1\n" * 40_000).encode() + "Køge,2\n".encode("cp1252")
    assert parse(content, ["y"])["y"].sum() == 40_002
    with pytest.raises(DataError, match=r"line 40002.*encoding"):
        parse(content)


def test_a_decimal_comma_below_the_first_lines_settles_other_columns(parse):
    frame = parse("y\ta\tb\n" + "1\t2\t3\n" * 20 + "1\t2,5\t1,234\n")
    assert list(frame.iloc[-1]) == [1, 2.5, 1.234]
