import pandas as pd
import pytest

import countfit as cf
from countfit.data.inputs import as_files, as_table
from countfit.data.large import text
from tests.large import claims, write

pytestmark = pytest.mark.usefixtures("streaming")

MANY = 9_000
# The cells that decide a column's type come long after the first piece.
COLUMNS = {
    "a late fraction": ["1"] * MANY + ["2.5"],
    "a late code": ["12"] * MANY + ["007"],
    "a late word": ["1.5"] * MANY + ["none"],
    "late text": ["NA"] * MANY + ["north"],
    "a late true": ["F"] * MANY + ["T"],
    "a late letter": ["T", "F"] * MANY + ["t"],
    "a late decimal comma": ["1,234"] * MANY + ["1,5"],
    "a late decimal point": ["1,234"] * MANY + ["1.5"],
    "a late day": ["01/02/2024"] * MANY + ["13/02/2024"],
    "a late month": ["01/02/2024"] * MANY + ["02/13/2024"],
    "ambiguous dates": ["01/02/2024"] * MANY,
    "a late spreadsheet error": ["1"] * MANY + ["#DIV/0!"],
    "late accounting signs": ["1"] * MANY + ["(3.5)", "(2)"],
    "the level None": ["None", "some"] * MANY,
}
ROWS = "".join(f"site{j % 7};{j % 5};{j % 3 + 1}\n" for j in range(MANY))
TABLES = {
    **{name: "y;x\n" + "".join(f"{j % 2};{cell}\n" for j, cell in enumerate(cells)) for name, cells in COLUMNS.items()},
    "a title": f"Survey\n\nsite;y;x\n{ROWS}",
    "a totals row": f"site;y;x\n{ROWS}Total;{2 * MANY};{2 * MANY}\n",
    "an unlabelled total": f"site;y;x\n{ROWS};{2 * MANY};{2 * MANY}\n",
    "subtotals": "site;y;x\n" + f"{ROWS}Subtotal;{2 * MANY};{2 * MANY}\n" * 2 + "site1;1;1\n",
    "a level named total": "site;y;x\n" + ROWS.replace("site3", "total"),
    "a units row": f"site;y;x\n;visits;years\n{ROWS}",
    "a note": f"y;site;x\n{ROWS.replace('site', '')}Source: the registry;;\n",
    "a ragged row": f"site;y;x\n{ROWS}site1;3\n{ROWS}",
    "row names": ";y;x\n" + "".join(f"r{j};{j % 5};{j % 3}\n" for j in range(MANY)),
}


def outcome(read):
    try:
        return read().to_pandas(["y", "x"])
    except cf.DataError as error:
        return str(error)


@pytest.mark.parametrize("distinct", [10**6, 1])
@pytest.mark.parametrize("name", TABLES)
def test_a_streamed_file_is_read_or_refused_as_a_loaded_one(tmp_path, monkeypatch, name, distinct):
    monkeypatch.setattr("countfit.data.large.forms.DISTINCT_CELLS", distinct)
    path = tmp_path / "table.csv"
    path.write_text(TABLES[name])
    expected = outcome(lambda: as_table(cf.read(path, ["y", "x"])))
    found = outcome(lambda: as_table(as_files(path, ["y", "x"]), lambda: ["y", "x"]))
    if isinstance(expected, str):
        assert found == expected
    else:
        pd.testing.assert_frame_equal(found, expected)


def test_a_file_is_parsed_once_and_again_only_for_a_new_column(tmp_path, monkeypatch):
    parses, batches = [], text.batches
    monkeypatch.setattr(text, "batches", lambda *arguments: parses.append(1) or batches(*arguments))
    fit = cf.fit("y ~ ns(x, 2) + region", write(claims(), tmp_path, "csv", files=1), "negbin", exposure="years")
    str(fit), fit.fitted, fit.update(family="poisson")
    assert len(parses) == 1
    fit.update(". ~ . + age + share")
    assert len(parses) == 2


def test_files_that_write_numbers_differently_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("y;x\n1;1,500\n2;2,25\n")
    (tmp_path / "b.csv").write_text("y,x\n1,1.5\n2,2.25\n")
    with pytest.raises(cf.DataError, match=r"a\.csv writes a decimal comma and .*b\.csv a point"):
        cf.fit("y ~ x", tmp_path / "*.csv")
