from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from countfit.data.files import read


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
def test_columnar_files_keep_their_types(tmp_path, parse, writer):
    frame = pd.DataFrame({"Y": [1, 2], "g": pd.Categorical(["lo", "hi"], ["lo", "hi"]), "s": ["NA", "007"]})
    getattr(frame, writer)(tmp_path / "data")
    pd.testing.assert_frame_equal(read(tmp_path / "data"), frame)
    assert parse((tmp_path / "data").read_bytes(), ["y"]).to_dict("list") == {"y": [1, 2]}


def test_decimals_and_dates_become_usable(tmp_path):
    parquet.write_table(pa.table({"x": [Decimal("1.5")], "day": [date(2024, 1, 2)]}), tmp_path / "data")
    frame = read(tmp_path / "data")
    assert [dtype.kind for dtype in frame.dtypes] == ["f", "M"]
    assert list(frame.iloc[0]) == [1.5, pd.Timestamp("2024-01-02")]


@pytest.mark.parametrize("writer", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels(tmp_path, parse, writer):
    frame = pd.DataFrame({"dose": [2, 1, None], "visits": [0.0, 3, 99], "site": ["a ", "", "b"]})
    frame["day"] = date(2024, 1, 2)
    labels = {"dose": {1: "low", 2: "high"}, "visits": {99: "refused"}}
    writer(frame, str(tmp_path / "data"), variable_value_labels=labels)
    for result in (read(tmp_path / "data"), parse((tmp_path / "data").read_bytes())):
        assert list(result["dose"].cat.categories) == ["low", "high"]
        assert list(result["dose"].cat.codes) == [1, 0, -1]
        assert list(result["visits"]) == [0, 3, 99]
        assert list(result["site"].fillna("missing")) == ["a", "missing", "b"]
        assert result["day"][0] == pd.Timestamp("2024-01-02")


def test_sas_data_set():
    frame = read(Path(__file__).parents[2] / "reference" / "visits.sas7bdat.gz")
    assert frame["y"].fillna(-1).tolist() == [1, 3, -1]
    assert frame["site"].fillna("missing").tolist() == ["north", "missing", "south"]
    assert frame["day"].tolist() == list(pd.date_range("2024-01-02", periods=3))


def test_sas_transport(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"Y": [1.0, 2], "X": [0.5, 4]}), str(tmp_path / "data"))
    assert read(tmp_path / "data", ["x"]).to_dict("list") == {"x": [0.5, 4]}


@pytest.mark.parametrize("version", [114, 118])
def test_stata_integers_with_missing_values_are_numbers(tmp_path, version):
    frame = pd.DataFrame({"y": pd.array([1, None, 3], "Int16")})
    frame.to_stata(tmp_path / "data", version=version, write_index=False)
    pd.testing.assert_frame_equal(read(tmp_path / "data"), frame.astype(float))
