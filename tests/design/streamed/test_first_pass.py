import numpy as np
import pandas as pd
import pytest

import countfit as cf
from tests.large import assert_same_fit, claims, write

pytestmark = pytest.mark.usefixtures("streaming")

DATA = claims()


def changed(**cells):
    data = DATA.copy()
    for name, (rows, value) in cells.items():
        data[name] = data[name].astype(object if isinstance(value, str) else float)
        data.loc[rows, name] = value
        data[name] = data[name].astype("str") if isinstance(value, str) else data[name]
    return data


FAULTS = {
    "negative counts": ("y ~ x", changed(y=(range(100, 3_000, 9), -1))),
    "the earlier check wins": ("y ~ x + offset(log(share))", changed(y=([7], -1), share=([2_000, 2_900], -1))),
    "undefined": ("y ~ log(x - 1)", DATA),
    "a word among numbers": ("y ~ age", changed(age=([1_500, 2_999], "old"))),
    "a word among many numbers": ("y ~ x", changed(x=([2_999], "<0.5"))),
    "a word in a transform": ("y ~ ns(x, 2)", changed(x=([20, 2_999], "<0.5"))),
    "a word in the response": ("y ~ x", changed(y=([2_000], "two"))),
    "letter case": ("y ~ region", changed(region=(range(2_000, 2_900, 100), "North"))),
    "no such level": ("y ~ I(region == 'East')", DATA),
    "no such reference": ("y ~ relevel(region, 'up')", DATA),
    "no such column": ("y ~ regoin", DATA),
    "no usable row": ("y ~ x + share", changed(share=(range(3_000), np.nan))),
    "nothing to learn from": ("y ~ scale(share)", changed(share=(range(3_000), np.nan))),
}


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("name", FAULTS)
def test_an_error_reads_as_it_does_in_memory(tmp_path, monkeypatch, name, suffix):
    monkeypatch.setattr("countfit.design.streamed.level_examples.MOST_LEVELS", 100)
    formula, data = FAULTS[name]
    path = write(data, tmp_path, suffix, files=1)
    with pytest.raises(cf.CountfitError) as expected:
        cf.fit(formula, cf.read(path))
    with pytest.raises(type(expected.value)) as found:
        cf.fit(formula, path)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("loaded", [0, 10**9])
def test_an_error_names_the_file_and_the_row_in_it(tmp_path, monkeypatch, loaded):
    monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", loaded)
    with pytest.raises(cf.DataError, match=r"negative in rows 3 of part1\.parquet, 999 of part2\.parquet \(-1\)"):
        cf.fit("y ~ age", write(changed(y=([1_003, 2_999], -1)), tmp_path))


def test_levels_have_the_order_and_the_spelling_that_they_have_in_memory(tmp_path):
    data = DATA.assign(
        ranked=pd.Categorical(DATA["region"], ["west", "unused", "east", "south", "north"]),
        dose=np.repeat([10, 9, 2.5], 1_000),
        day=pd.to_datetime(np.repeat(["2024-03-01 00:00", "2024-01-01 00:00", "2024-02-01 12:30"], 1_000)),
        flag=pd.array([None, *(DATA["age"][1:] > 40)], "boolean"),
    )
    pattern = write(data, tmp_path)
    for terms in ("ranked + factor(dose) + flag", "factor(day)", "interaction(dose, ranked)"):
        assert_same_fit(cf.fit(f"y ~ {terms}", pattern), cf.fit(f"y ~ {terms}", data))


def test_a_file_whose_column_is_all_missing_is_counted(tmp_path):
    data = DATA.assign(region=DATA["region"].mask(DATA.index < 1_000))
    streamed, loaded = (cf.fit("y ~ region", d) for d in (write(data, tmp_path, "csv"), data))
    assert_same_fit(streamed, loaded)
    assert streamed._estimate.notes == loaded._estimate.notes


def test_an_id_as_a_factor_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("countfit.design.streamed.level_examples.MOST_LEVELS", 100)
    with pytest.raises(cf.DataError, match=r"'factor\(x\)' has over 100 levels. Is an ID"):
        cf.fit("y ~ factor(x)", write(DATA, tmp_path))
