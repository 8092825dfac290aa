import gzip
import os

import pandas as pd
import pytest

import countfit as cf
from countfit.data.inputs import as_data
from countfit.data.table import Table
from countfit.design.rows import MemoryRows
from tests.large import assert_same_fit, claims, write

DATA = claims()
FORMULA = "y ~ x + region"


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_small_files_are_simply_loaded(tmp_path, suffix):
    fit = cf.fit(FORMULA, write(DATA, tmp_path, suffix))
    assert isinstance(fit._estimate.rows, MemoryRows)
    assert isinstance(as_data(tmp_path / f"part0.{suffix}"), Table)
    assert_same_fit(fit, cf.fit(FORMULA, DATA))


def test_files_of_other_formats_are_joined(tmp_path):
    DATA[:1_000].to_feather(tmp_path / "a.arrow")
    DATA[1_000:].reset_index(drop=True).to_feather(tmp_path / "b.arrow")
    assert_same_fit(cf.fit(FORMULA, tmp_path / "*.arrow"), cf.fit(FORMULA, DATA))


def test_a_large_file_gives_only_its_used_columns_if_those_are_small(tmp_path, monkeypatch):
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", 100_000)
    fit = cf.fit(FORMULA, write(DATA, tmp_path, files=1))
    assert set(fit._estimate.rows.frame.table._columns) == {"y", "x", "region"}
    assert_same_fit(fit.update(". ~ . + age"), cf.fit(f"{FORMULA} + age", DATA))


def test_a_gzipped_file_is_judged_by_its_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", 100_000)
    (tmp_path / "all.csv.gz").write_bytes(gzip.compress(DATA.to_csv(index=False).encode()))
    assert not isinstance(as_data(tmp_path / "all.csv.gz"), Table)
    assert_same_fit(cf.fit(FORMULA, tmp_path / "all.csv.gz"), cf.fit(FORMULA, DATA))


def test_a_name_with_brackets_is_a_file_and_a_pattern_must_match(tmp_path):
    DATA.to_csv(tmp_path / "claims[1].csv", index=False)
    assert cf.fit("y ~ age", tmp_path / "claims[1].csv").nobs == len(DATA)
    with pytest.raises(cf.DataError, match=r"No file matches .*\*\.parquet"):
        cf.fit(FORMULA, tmp_path / "*.parquet")
    with pytest.raises(cf.DataError, match=r"is a folder.*pattern"):
        cf.fit(FORMULA, tmp_path)


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
class TestFaults:
    @pytest.mark.parametrize("kept", [0, 3, -30])
    def test_a_truncated_file_is_named(self, tmp_path, suffix, kept):
        pattern, path = write(DATA, tmp_path, suffix), tmp_path / f"part1.{suffix}"
        path.write_bytes(path.read_bytes()[:kept])
        with pytest.raises(cf.DataError, match=rf"part1\.{suffix}"):
            cf.fit(FORMULA, pattern)

    def test_a_file_with_other_columns_is_named(self, tmp_path, suffix):
        pattern = write(DATA, tmp_path, suffix)
        write(DATA.rename(columns={"age": "Alter"}), tmp_path, suffix, files=1)
        with pytest.raises(cf.DataError, match=rf"part1\.{suffix} differ .*part0.* lacks 'Alter' and adds 'age'"):
            cf.fit(FORMULA, pattern)

    def test_columns_in_another_order_and_files_without_rows_are_read(self, tmp_path, suffix):
        pattern = write(DATA, tmp_path, suffix)
        write(DATA.iloc[:1_000, ::-1], tmp_path, suffix, files=1)
        getattr(DATA[:0], f"to_{suffix}")(tmp_path / f"part1a.{suffix}", index=False)
        assert_same_fit(cf.fit(FORMULA, pattern), cf.fit(FORMULA, DATA))

    def test_a_file_that_changes_after_the_fit_is_named(self, tmp_path, suffix, monkeypatch):
        monkeypatch.chdir(tmp_path)
        write(DATA, tmp_path, suffix)
        fit = cf.fit(FORMULA, f"*.{suffix}")
        monkeypatch.chdir("..")
        assert fit.deviance == pytest.approx(cf.fit(FORMULA, DATA).deviance)
        os.utime(tmp_path / f"part2.{suffix}", ns=(0, 0))
        with pytest.raises(cf.DataError, match=rf"part2\.{suffix} has changed"):
            fit.marginal()


def test_a_column_of_another_type_is_named(tmp_path):
    pattern = write(DATA, tmp_path)
    DATA.assign(x=DATA["x"].astype("str")).to_parquet(tmp_path / "part3.parquet")
    with pytest.raises(
        cf.DataError, match=r"part3\.parquet the column 'x' holds text, but in .*part0\.parquet numbers"
    ):
        cf.fit(FORMULA, pattern)


@pytest.mark.usefixtures("streaming")
def test_damage_inside_a_parquet_file_is_named(tmp_path):
    pattern, path = write(DATA, tmp_path), tmp_path / "part1.parquet"
    path.write_bytes(path.read_bytes()[:5] + bytes(200) + path.read_bytes()[205:])
    with pytest.raises(cf.DataError, match=r"part1\.parquet can't be read"):
        cf.fit(FORMULA, pattern)


@pytest.mark.usefixtures("streaming")
def test_an_array_that_is_edited_after_the_fit_changes_nothing(tmp_path):
    exposure = DATA["share"].to_numpy().copy()
    fit = cf.fit(FORMULA, write(DATA, tmp_path), exposure=exposure)
    exposure[:] = 1
    pd.testing.assert_series_equal(fit.fitted, cf.fit(FORMULA, DATA, exposure="share").fitted)


@pytest.mark.usefixtures("streaming")
def test_long_steps_show_their_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("countfit.progress.PATIENCE", -1.0)
    monkeypatch.setattr("countfit.progress._is_watched", lambda: True)
    cf.fit("y ~ 1", write(DATA, tmp_path, "csv"))
    shown = capsys.readouterr()
    assert not shown.out
    assert all(step in shown.err for step in ("Parsing", "Converting", "Passing over the rows"))
