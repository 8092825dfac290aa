import numpy as np
import pandas as pd
import pyreadstat
import pytest

import countfit as cf

WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
DAYS_SINCE_1960 = 22_097  # 1 July 2020
SECONDS_SINCE_1582 = (DAYS_SINCE_1960 + 137_775) * 86_400


def written(folder, suffix, display, number):
    path = folder / f"data.{suffix}"
    frame = pd.DataFrame({"t": [float(number), np.nan], "y": [1.0, 2.0]})
    WRITERS[suffix](frame, str(path), variable_format={"t": display})
    return path


@pytest.mark.parametrize(
    ("suffix", "display", "number", "want"),
    [
        ("dta", "%tdMonth_dd,_CCYY", DAYS_SINCE_1960, "2020-07-01"),
        ("dta", "%-td", -1, "1959-12-31"),
        ("dta", "%dD_m_Y", DAYS_SINCE_1960, "2020-07-01"),
        ("dta", "%tcDDmonCCYY_HH:MM", (DAYS_SINCE_1960 + 0.5) * 86_400_000, "2020-07-01 12:00"),
        ("dta", "%tw", 60 * 52 + 1, "2020-01-08"),
        ("dta", "%tmMon_CCYY", 60 * 12 + 6, "2020-07-01"),
        ("dta", "%tq", 60 * 4 + 2, "2020-07-01"),
        ("dta", "%th", 60 * 2 + 1, "2020-07-01"),
        ("xpt", "YYQ6.", DAYS_SINCE_1960, "2020-07-01"),
        ("xpt", "WORDDATE18.", DAYS_SINCE_1960, "2020-07-01"),
        ("xpt", "E8601DA10.", DAYS_SINCE_1960, "2020-07-01"),
        ("xpt", "DTDATE9.", DAYS_SINCE_1960 * 86_400, "2020-07-01"),
        ("sav", "MOYR8", SECONDS_SINCE_1582, "2020-07-01"),
        ("sav", "QYR8", SECONDS_SINCE_1582, "2020-07-01"),
        ("sav", "DATETIME20", SECONDS_SINCE_1582 + 90, "2020-07-01 00:01:30"),
    ],
)
def test_dates(tmp_path, suffix, display, number, want):
    assert cf.read(written(tmp_path, suffix, display, number))["t"].tolist() == [pd.Timestamp(want), pd.NaT]


@pytest.mark.parametrize(
    ("suffix", "display", "number", "want"),
    [
        ("sav", "TIME8", 36 * 3600, 1.5),
        ("xpt", "HHMM5.", 36 * 3600, 1.5),
        ("dta", "%tcHH:MM", 6 * 3_600_000, 0.25),
        ("dta", "%ty", 2020, 2020),
        ("xpt", "DOLLAR8.2", 12.5, 12.5),
        ("sav", "MONTH3", 7, 7),
    ],
)
def test_lengths_of_time_are_days_and_other_numbers_stay(tmp_path, suffix, display, number, want):
    assert cf.read(written(tmp_path, suffix, display, number))["t"][0] == want


def test_an_impossible_date_stops_only_a_model_that_uses_it(tmp_path):
    path = written(tmp_path, "dta", "%td", 1e9)
    fit = cf.fit("y ~ 1", path)
    assert fit.fitted[0] == pytest.approx(1.5)
    for attempt in (lambda: cf.read(path), lambda: fit.update("y ~ t")):
        with pytest.raises(cf.DataError, match="observation 1: '1000000000' in column 't' is no date"):
            attempt()


def test_a_stata_float_keeps_its_precision(tmp_path):
    pd.DataFrame({"dose": np.float32([0.1, 0.3]), "y": [2, 6]}).to_stata(tmp_path / "data.dta")
    assert cf.fit("y ~ I(dose <= 0.1)", tmp_path / "data.dta").coef.iloc[1] == pytest.approx(-np.log(3))
