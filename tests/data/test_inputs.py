import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import countfit as cf
from countfit.data.inputs import as_table

FORMULA = "y ~ x + g + b + factor(k)"


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    columns = {"y": rng.poisson(3, 60), "x": rng.normal(size=60), "g": rng.choice(["m", "c", "t"], 60)}
    frame = pd.DataFrame(columns | {"b": rng.random(60) < 0.5, "k": rng.integers(1, 4, 60)})
    frame.loc[3, "x"] = frame.loc[5, "g"] = None
    return frame


CONVERSIONS = {
    "polars": pl.from_pandas,
    "polars lazy": lambda d: pl.from_pandas(d).lazy(),
    "polars categorical": lambda d: pl.from_pandas(d).with_columns(pl.col("g").cast(pl.Categorical)),
    "arrow": pa.Table.from_pandas,
    "arrow in pieces": lambda d: pa.concat_tables([pa.Table.from_pandas(d).slice(a, 30) for a in (0, 30)]),
    "lists": lambda d: d.to_dict("list"),
    "arrays": lambda d: {name: d[name].to_numpy() for name in d},
    "objects": lambda d: d.astype(object),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda d: d.astype({"g": "category", "y": "uint8"}),
}


@pytest.mark.parametrize("kind", CONVERSIONS)
def test_every_kind_of_table_gives_the_same_fit(data, kind):
    want, other = cf.fit(FORMULA, data), CONVERSIONS[kind](data)
    pd.testing.assert_frame_equal(cf.fit(FORMULA, other).table(), want.table())
    pd.testing.assert_frame_equal(want.predict(other), want.predict(data))


@pytest.mark.parametrize("kind", ["polars", "lists", "categorical"])
def test_a_fit_can_be_pickled(data, kind):
    fit = cf.fit("y ~ ns(x, 2) + g", CONVERSIONS[kind](data), "negbin", exposure=np.full(60, 2.0))
    again = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(again.anova(), fit.anova())
    pd.testing.assert_frame_equal(again.update(". ~ . - g").table(), fit.update(". ~ . - g").table())


def test_a_file_gives_the_same_fit(data, tmp_path):
    data.to_csv(tmp_path / "data.csv", index=False)
    pd.testing.assert_frame_equal(cf.fit(FORMULA, tmp_path / "data.csv").table(), cf.fit(FORMULA, data).table())


def test_a_categorical_keeps_its_own_order(data):
    levels = ["t", "unused", "m", "c"]
    for table in (
        data.assign(g=pd.Categorical(data.g, levels)),
        pl.from_pandas(data).with_columns(pl.col("g").cast(pl.Enum(levels))),
    ):
        assert cf.fit("y ~ g", table).coef.index.to_list() == ["Intercept", "g[T.m]", "g[T.c]"]


def test_a_series_is_aligned_by_its_index(data):
    by_name = cf.fit("y ~ x", data, exposure="k")
    pd.testing.assert_frame_equal(cf.fit("y ~ x", data, exposure=data.k[::-1]).table(), by_name.table())


@pytest.mark.parametrize("rows", [60, 60_000])
def test_editing_a_frame_changes_no_result(rows):
    frame = pd.DataFrame({"y": np.arange(rows) % 3, "x": np.arange(rows) % 7 / 7})
    want, fit = cf.fit("y ~ x", frame.copy()).deviance, cf.fit("y ~ x", frame)
    frame.loc[:9, "x"] = 50.0
    if rows == 60 or int(pd.__version__.split(".")[0]) >= 3:
        assert fit.deviance == want
    else:  # pandas 2 edits in place, and a large column isn't copied
        with pytest.raises(cf.DataError, match="'x' has been edited"):
            fit.predict()


@pytest.mark.parametrize("edit", [np.ndarray.sort, lambda x: x.__setitem__(-1, 9)])
def test_editing_a_large_array_is_noticed(edit):
    columns = {"y": np.arange(60_000) % 3, "x": np.arange(60_000) % 7 / 7}
    fit = cf.fit("y ~ x", columns)
    edit(columns["x"])
    with pytest.raises(cf.DataError, match="'x' has been edited"):
        fit.predict()


@pytest.mark.parametrize("rows", [200, 30_000])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array, sparse.coo_matrix])
def test_fit_arrays(form, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 20)) * (rng.random((rows, 20)) < 0.3)
    x[:, 0] = 1
    y, names = rng.poisson(np.exp(x[:, :3].sum(axis=1) / 3)), [f"x{j}" for j in range(20)]
    want = cf.fit("y ~ . - 1", pd.DataFrame(x, columns=names).assign(y=y), "negbin")
    fit = cf.fit_arrays(form(x), y, "negbin")
    pd.testing.assert_frame_equal(fit.table(), want.table(), rtol=1e-5)
    pd.testing.assert_frame_equal(fit.predict(form(x[:4])), want.predict().head(4), rtol=1e-5)
    assert fit.null_deviance == pytest.approx(cf.fit("y ~ 1", {"y": y}, "negbin", theta=fit.theta).deviance)


@pytest.mark.parametrize(
    ("table", "mentions"),
    [
        (42, "can't be of type int"),
        ({"y": [1, 2], "x": [1]}, "'x' has 1 values"),
        (pd.DataFrame([[1, 2, 3]], columns=list("yxx")), "2 columns named 'x'"),
        ({"y": [1], "x": [[1, 2]]}, "neither real numbers nor text"),
        ({"y": [], "x": []}, "the table is empty"),
    ],
)
def test_unusable_tables(table, mentions):
    with pytest.raises(cf.DataError, match=mentions):
        cf.fit("y ~ x", table)


@pytest.mark.slow
def test_no_matrix_of_all_rows_is_built():
    rng = np.random.default_rng(0)
    rows = 400_000
    frame = pd.DataFrame(
        {"y": rng.poisson(2, rows), "x": rng.random(rows), "g": pd.Categorical(rng.integers(0, 100, rows))}
    )
    cf.fit("y ~ x * g", frame.head(50_000))
    tracemalloc.start()
    cf.fit("y ~ x * g", frame).table()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * 200 * 8 / 10


@pytest.mark.parametrize("size", [3, 3000])
@pytest.mark.parametrize("storage", ["string[pyarrow]", "object", "polars", "polars categorical"])
def test_text_gives_tidy_sorted_levels(storage, size):
    words = [f" é{j % 1500}"[j % 2 :] for j in range(size)] + [None, "", "b"] * bool(size)
    if storage.startswith("polars"):
        frame = pl.DataFrame({"g": pl.Series(words, dtype=pl.String if storage == "polars" else pl.Categorical)})
    else:
        frame = pd.concat([pd.DataFrame({"g": part}, dtype=storage) for part in (words[:2], words[2:])])
    column = as_table(frame)["g"]
    expected = [(word or "").strip() or None for word in words]
    assert column.levels == tuple(sorted(set(expected) - {None}))
    assert [(*column.levels, None)[code] for code in column.codes] == expected


def test_an_arrow_dictionary_keeps_its_order_and_its_missing_values():
    chunks = [pa.array(words).dictionary_encode() for words in (["b", None], ["a", "b"])]
    column = as_table(pa.table({"g": pa.chunked_array(chunks)}))["g"]
    assert (column.levels, column.codes.tolist()) == (("b", "a"), [0, -1, 1, 0])
