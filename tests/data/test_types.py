"""A column is the same to a model whichever kind of table it comes in."""

import datetime
import pickle
import subprocess
import sys
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import countfit as cf
from countfit.data.inputs import as_table

ROWS = 48
GROUP = np.arange(ROWS) % 4
Y = np.array([2, 5, 9, 14])[GROUP] + np.arange(ROWS) // 4 % 3
X = np.cos(np.arange(ROWS))


def ratio(mask, y=Y):
    """The coefficient of a condition that is true in these rows."""
    mask = np.asarray(mask, dtype=bool)
    return np.log(y[mask].mean() / y[~mask].mean())


@pytest.fixture(params=["pandas", "arrow-backed", "polars", "arrow", "lists", "parquet", "streamed", "dask"])
def source(request, tmp_path, monkeypatch):
    """Turns a pandas frame into data of one kind."""

    def files(frame, count):
        for j, rows in enumerate(np.array_split(np.arange(len(frame)), count)):
            frame.iloc[rows].to_parquet(tmp_path / f"{j}.parquet", index=False)
        return str(tmp_path / ("*.parquet" if count > 1 else "0.parquet"))

    if request.param == "streamed":
        monkeypatch.setattr("countfit.data.large.files.LOADED_BYTES", 0)
    return {
        "pandas": lambda frame: frame,
        "arrow-backed": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.from_pandas,
        "arrow": pa.table,
        "lists": lambda frame: {name: [None if pd.isna(v) else v for v in frame[name].array] for name in frame},
        "parquet": lambda frame: files(frame, 1),
        "streamed": lambda frame: files(frame, 3),
        "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
    }[request.param]


def with_ids(first, dtype):
    ids = pd.array([None, *(first + int(k) for k in GROUP[1:])], dtype=dtype)
    return pd.DataFrame({"id": ids, "y": Y, "x": X})


@pytest.mark.parametrize(("first", "dtype"), [(2**60, "Int64"), (2**63 + 8, "UInt64")])
def test_long_integers_stay_apart_beside_a_missing_one(source, first, dtype):
    data = source(with_ids(first, dtype))
    fit = cf.fit("y ~ factor(id)", data)
    assert list(fit.coef.index[1:]) == [f"factor(id)[T.{first + k}]" for k in (1, 2, 3)]
    assert fit.predict({"id": [first + 3, None]})["estimate"].iloc[0] == pytest.approx(15)
    assert cf.fit(f"y ~ I(id > {first + 1})", data).coef.iloc[1] == pytest.approx(ratio(GROUP[1:] > 1, Y[1:]))


@pytest.mark.parametrize(
    ("condition", "groups"),
    [("id == {1}", [1]), ("id %in% c({0}, {3})", [0, 3]), ("id %% 4 == 2", [2]), ("{2} <= id", [2, 3])],
)
@pytest.mark.parametrize("first", [2**60, -(2**60)])
def test_long_integers_compare_exactly(condition, groups, first):
    data = with_ids(first, "Int64").iloc[1:]
    formula = f"y ~ I({condition.format(*range(first, first + 4))})"
    for frame in (data, data.astype({"id": "int64"})):
        assert cf.fit(formula, frame).coef.iloc[1] == pytest.approx(ratio(np.isin(GROUP[1:], groups), Y[1:]))


@pytest.mark.parametrize(
    "ids",
    [
        with_ids(2**60, "Int64")["id"],
        np.ma.masked_array(2**60 + GROUP, np.arange(ROWS) == 0),
        [None, *(Decimal(10**25 + int(k)) for k in GROUP[1:])],
    ],
)
def test_long_integers_label_groups(ids, tmp_path):
    data, short = {"id": ids, "y": Y, "x": X}, {"id": GROUP[1:], "y": Y[1:], "x": X[1:]}
    for options in ({"cluster": "id"}, {"absorb": "id"}):
        fit = cf.fit("y ~ x", data, **options)
        np.testing.assert_allclose(fit.se, cf.fit("y ~ x", short, **options).se)
    fit.save(tmp_path / "model.json")
    for again in (cf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(again.predict(data)["estimate"][1:], fit.fitted)
    with pytest.warns(cf.CountfitWarning, match="no group"):
        assert len(cf.fit_many("y ~ x", data, by="id")) == 4


def test_128_bit_integers_and_decimals_are_exact():
    ids = [None, *(10**25 + int(k) for k in GROUP[1:])]
    for table in (
        pl.DataFrame({"id": pl.Series(ids, dtype=pl.Int128), "y": Y}),
        pa.table({"id": pa.array(ids, pa.decimal128(38, 0)), "y": Y}),
    ):
        assert cf.fit("y ~ factor(id)", table).coef.index[-1] == f"factor(id)[T.{10**25 + 3}]"


def test_effects_tell_long_integers_apart():
    means = cf.fit("y ~ factor(id)", with_ids(2**60, "Int64")).means("id")["estimate"]
    assert means.iloc[1:].to_dict() == pytest.approx({2**60 + 1: 6, 2**60 + 2: 10, 2**60 + 3: 15})


def test_kept_columns_have_their_exact_integers():
    data = with_ids(2**60, "Int64")
    pd.testing.assert_series_equal(as_table(data).to_pandas(["id"])["id"], data["id"])


DOSES = np.array([0.1, 0.3, 0.35, 0.7])[GROUP]


@pytest.mark.parametrize("doses", [DOSES.astype("float32"), [Decimal(f"{dose:.2f}") for dose in DOSES]])
def test_float32_and_decimals_are_the_numbers_that_they_show(source, doses):
    data = source(pd.DataFrame({"dose": doses, "y": Y}))
    assert cf.fit("y ~ I(dose > 0.3 & dose <= 0.35)", data).coef.iloc[1] == pytest.approx(ratio(GROUP == 2))
    fit = cf.fit("y ~ factor(dose)", data)
    assert list(fit.coef.index[1:]) == [f"factor(dose)[T.{dose}]" for dose in (0.3, 0.35, 0.7)]
    assert fit.predict({"dose": [0.35]})["estimate"].item() == pytest.approx(10)


@pytest.mark.parametrize(
    "term",
    ["I(dose %in% c(0.1, 0.3))", "cut(dose, c(0, 0.3, 1))", "I(dose * 10 <= 3)", "factor(dose * 2)", "factor(dose)"],
)
@pytest.mark.parametrize("dtype", ["float32", "Float32", "float16"])
def test_a_short_float_gives_the_fit_of_its_float64_twin(term, dtype, tmp_path):
    data = pd.DataFrame({"dose": DOSES, "y": Y})
    fit, twin = cf.fit(f"y ~ {term}", data.astype({"dose": dtype})), cf.fit(f"y ~ {term}", data)
    pd.testing.assert_series_equal(fit.coef, twin.coef)
    fit.save(tmp_path / "model.json")
    widened = data.astype({"dose": dtype}).astype(float)
    np.testing.assert_allclose(cf.load(tmp_path / "model.json").predict(widened)["estimate"], twin.fitted)


def test_whole_numbers_computed_from_float32_are_not_rounded():
    data = {"home": np.full(ROWS, 123_456, "float32"), "member": GROUP.astype("float32"), "y": Y}
    assert len(cf.fit("y ~ factor(home * 10000 + member)", data).coef) == 4


DAYS = pd.date_range("2021-03-25", periods=ROWS, tz="Pacific/Auckland")


def test_dates_are_on_their_own_clock(source):
    fit = cf.fit("y ~ I(day >= '2021-04-08')", source(pd.DataFrame({"day": DAYS, "y": Y})))
    assert fit.coef.iloc[1] == pytest.approx(ratio(np.arange(ROWS) >= 14))
    for days in (DAYS.tz_convert("UTC"), DAYS.tz_localize(None)):
        np.testing.assert_allclose(fit.predict({"day": days})["estimate"], fit.fitted)


def test_dates_in_two_zones_are_subtracted_and_compared_as_moments():
    landing = (DAYS + pd.to_timedelta(GROUP - 1, "h")).tz_convert("America/Lima")
    data = {"start": DAYS, "end": landing, "y": Y}
    hours = cf.fit("y ~ hours", {"hours": GROUP - 1, "y": Y})
    np.testing.assert_allclose(cf.fit("y ~ I(24 * (end - start))", data).coef, hours.coef)
    assert cf.fit("y ~ I(end > start)", data).coef.iloc[1] == pytest.approx(ratio(GROUP > 1))


def test_python_dates_give_a_trend(source):
    days = [datetime.date(2020, 1, 1 + int(k)) for k in GROUP]
    fit = cf.fit("y ~ day", source(pd.DataFrame({"day": days, "y": Y})))
    assert fit.coef["day"] == pytest.approx(cf.fit("y ~ k", {"k": GROUP, "y": Y}).coef["k"])


MONTHS = pd.DataFrame({"month": pd.period_range("2021-01", periods=4, freq="M")[GROUP], "y": Y})


def test_periods_are_dates_that_keep_their_names():
    starts = MONTHS.assign(month=MONTHS["month"].dt.to_timestamp())
    pd.testing.assert_series_equal(cf.fit("y ~ month", MONTHS).coef, cf.fit("y ~ month", starts).coef)
    assert cf.fit("y ~ I(month > '2021-02')", MONTHS).coef.iloc[1] == pytest.approx(ratio(GROUP > 1))
    fit = cf.fit("y ~ factor(month)", MONTHS)
    assert list(fit.means("month").index) == ["2021-01", "2021-02", "2021-03", "2021-04"]
    for month in ("2021-03", pd.Timestamp("2021-03-20"), pd.Period("2021-03")):
        assert fit.predict({"month": [month]})["estimate"].item() == pytest.approx(10)
    with pytest.raises(cf.DataError, match="periods of 'Q-DEC'"):
        fit.predict({"month": [pd.Period("2021Q1")]})


@pytest.mark.slow
def test_a_new_process_reads_periods_from_parquet(tmp_path):
    MONTHS.to_parquet(tmp_path / "months.parquet")
    program = "import sys, countfit; print(countfit.read(sys.argv[1]).month[1])"
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "months.parquet"], capture_output=True, text=True)
    assert done.stdout.strip() == "2021-02"


KINDS = {"numbers": GROUP, "dates": DAYS, "durations": pd.to_timedelta(GROUP, "D")}


@pytest.mark.parametrize(("fitted", "new"), [(a, b) for a in KINDS for b in KINDS if a != b])
def test_a_prediction_across_types_is_refused(fitted, new, tmp_path):
    fit = cf.fit("y ~ t", {"t": KINDS[fitted], "y": Y})
    fit.save(tmp_path / "model.json")
    for model in (fit, cf.load(tmp_path / "model.json")):
        with pytest.raises(cf.DataError, match=f"'t' is {new} in the new data, but was {fitted} in the fit"):
            model.predict({"t": KINDS[new]})
        assert model.predict({"t": [None]})["estimate"].isna().all()


def test_a_condition_is_not_predicted_across_text_and_numbers():
    data = {"arm": np.array(["1", "2", "3", "more"])[GROUP], "k": GROUP, "y": Y}
    with pytest.raises(cf.DataError, match="'arm' is numbers in the new data"):
        cf.fit("y ~ I(arm == 'more')", data).predict({"arm": [4]})
    with pytest.raises(cf.DataError, match="compares 'k', which is text, with numbers"):
        cf.fit("y ~ I(k == 3)", data).predict({"k": ["three"]})
    assert cf.fit("y ~ I(arm == '2')", data).predict({"arm": [2]})["estimate"].item() == pytest.approx(6)


@pytest.mark.parametrize(("fitted", "new"), [("{:03d}".format, int), (int, "{:03d}".format)])
def test_padded_codes_match_their_integers(fitted, new):
    fit = cf.fit("y ~ (1 | site)", {"site": [fitted(int(k)) for k in GROUP], "y": Y})
    found = fit.predict({"site": [new(int(k)) for k in GROUP]}, group="either")
    np.testing.assert_allclose(found["estimate"], fit.fitted)


def test_categories_without_an_order_of_their_own_are_sorted(tmp_path):
    data = pd.DataFrame({"g": np.repeat(["west", "east", "north"], 16), "y": Y})
    table = pl.from_pandas(data).with_columns(pl.col("g").cast(pl.Categorical))
    table.write_parquet(tmp_path / "data.parquet")
    table.write_ipc(tmp_path / "data.arrow")
    parted = dd.from_pandas(data, npartitions=3).astype({"g": "category"})
    for each in (
        table.to_arrow(),
        tmp_path / "data.parquet",
        str(tmp_path / "*.parquet"),
        tmp_path / "data.arrow",
        parted,
    ):
        assert list(cf.fit("y ~ g", each).coef.index) == ["Intercept", "g[T.north]", "g[T.west]"]


def test_a_no_break_space_is_a_space():
    fit = cf.fit("y ~ g", {"g": np.array(["La Paz", "La\u00a0Paz", "La\u202fPaz", "Oruro"])[GROUP], "y": Y})
    assert fit.coef.to_dict()["g[T.Oruro]"] == pytest.approx(ratio(GROUP == 3))


def test_names_in_several_levels_are_refused():
    totals = pd.DataFrame({"g": GROUP, "y": Y}).groupby("g").agg({"y": ["sum", "size"]})
    with pytest.raises(cf.DataError, match="MultiIndex"):
        cf.fit("y ~ 1", totals)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_an_edit_of_the_array_behind_a_table_is_noticed(make):
    x = np.arange(60_000) % 7 / 7
    fit = cf.fit("y ~ x", make({"y": np.arange(60_000) % 3, "x": x}))
    x *= 2
    with pytest.raises(cf.DataError, match="'x' has been edited"):
        fit.predict()
