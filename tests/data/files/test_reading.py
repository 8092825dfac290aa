import gzip
import io
import subprocess
import sys

import pytest

from countfit.data.files import read, read_table, source
from countfit.errors import CountfitError, DataError, FormulaError, OptionError

CONTENT = b" Cases ,site,X,x\n1,north,2,3\n4,south,5,6\n"


def test_columns_come_back_in_the_callers_order_and_spelling(parse):
    frame = parse(CONTENT, ["x", "SITE", "cases"])
    assert list(frame.to_dict("list").items()) == [
        ("x", [3, 6]),
        ("SITE", ["north", "south"]),
        ("cases", [1, 4]),
    ]


@pytest.mark.parametrize(("name", "message"), [("caces", "Did you mean 'Cases'"), ("north", "no column")])
def test_an_absent_name_is_an_error(parse, name, message):
    with pytest.raises(FormulaError, match=message):
        parse(CONTENT, [name])


def test_read_table_passes_over_absent_names():
    frame, problems = read_table(io.BytesIO(CONTENT), ["cases", "pi"])
    assert (list(frame), problems) == (["cases", "site", "X", "x"], {})


def test_repeated_names_matter_only_where_wanted(parse):
    content = b"y,a,a,Age,AGE\n1,2,3,4,5\n"
    assert list(read_table(io.BytesIO(content), ["y"])[0]) == ["y", "a", "a_3", "Age", "AGE"]
    for columns in (None, ["a"], ["age"]):
        with pytest.raises(DataError, match="more than one column named"):
            parse(content, columns)


def test_format_comes_from_the_content(tmp_path):
    path = tmp_path / "counts.xlsx"
    path.write_bytes(gzip.compress(CONTENT))
    assert list(read(path)["Cases"]) == list(read(str(path))["Cases"]) == [1, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (gzip.compress(CONTENT)[:-12], "cut short"),
        (bytes(range(256)), "binary data"),
        (b"PAR1\x15\x00", "Parquet"),
        (b"PK\x03\x04", "Excel"),
        (b"\xd0\xcf\x11\xe0", "Excel"),
        (b"<stata_dta>", "Stata"),
    ],
    ids=range(7),
)
def test_unreadable_content(parse, content, message):
    with pytest.raises(DataError, match=message):
        parse(content)


def test_unreadable_paths_and_arguments(tmp_path, parse):
    with pytest.raises(DataError, match="There is no file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="can't be read"):
        read(tmp_path)
    with pytest.raises(OptionError, match="binary mode"):
        read(io.StringIO("a\n1\n"))
    with pytest.raises(OptionError, match="no sheets"):
        parse(CONTENT, sheet="one")


def test_a_gzip_bomb_is_refused(parse, monkeypatch):
    monkeypatch.setattr(source, "ALWAYS_UNPACKED_BYTES", 2**20)
    with pytest.raises(DataError, match="times its own size"):
        parse(gzip.compress(b"y\n" + b"0\n" * 2**21))


def test_a_missing_library_names_the_install_command(parse, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(CountfitError, match=r'pip install "\.\[excel\]"'):
        parse(b"PK\x03\x04")


def test_a_csv_loads_no_library_for_other_formats():
    script = (
        "import io, sys; from countfit.data.files import read; read(io.BytesIO(b'y\\n1\\n'));"
        "print({'fastexcel', 'pyreadstat', 'pyarrow.parquet'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
