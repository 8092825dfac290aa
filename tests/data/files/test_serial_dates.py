import pandas as pd
import pytest

import countfit as cf

DATA = pd.DataFrame({"y": [1, 0, 3, 2, 5, 4], "date": [45302, 45310, 45341, 45355, 45390, 45420]})
MESSAGE = "45302 may be a spreadsheet's serial number for 2024-01-11"


def serial_notes(formula, data):
    return [note.message for note in cf.fit(formula, data).notes if note.code == "serial_dates"]


@pytest.mark.parametrize("loaded", [0, 10**6])
@pytest.mark.parametrize("name", ["date", "visit_date", "VisitDate", "DATUM"])
def test_a_fit_names_serial_numbers_in_a_column_that_it_uses(tmp_path, monkeypatch, name, loaded):
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", loaded)
    DATA.rename(columns={"date": name}).to_csv(tmp_path / "a.csv", index=False)
    (message,) = serial_notes(f"y ~ {name}", tmp_path / "a.csv")
    assert MESSAGE in message
    assert not serial_notes("y ~ 1", tmp_path / "a.csv")


def test_workbooks_get_the_note_and_keep_their_numbers(tmp_path):
    DATA.to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.warns(cf.CountfitWarning, match=MESSAGE):
        pd.testing.assert_frame_equal(cf.read(tmp_path / "a.xlsx"), DATA)
    (message,) = serial_notes("y ~ date", tmp_path / "*.xlsx")
    assert MESSAGE in message


@pytest.mark.parametrize(("name", "shift"), [("income", 0), ("candidate", 0), ("dated", 0), ("date", -25_569)])
def test_other_numbers_get_no_note(tmp_path, name, shift):
    pd.DataFrame({"y": DATA.y, name: DATA.date + shift}).to_csv(tmp_path / "a.csv", index=False)
    assert not serial_notes(f"y ~ {name}", tmp_path / "a.csv")
