"""`Fits.predict`, `Fits.test` and `Fits.save`, held against each model's own fit."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import countfit as cf
from countfit.cli import main

SAMPLES = pd.DataFrame({"g": list("abc") * 4, "z": 2000 + np.arange(12.0) % 5, "t": np.geomspace(0.5, 3, 12)})


@pytest.fixture(scope="module")
def rows():
    """Site 1 lacks the reference level, site 2 has a level without events, and site 3 fails."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"site": rng.integers(0, 6, 600), "g": rng.choice(list("abc"), 600), "x": rng.normal(size=600)})
    data["t"] = rng.uniform(1, 2, 600) * (1 + data.site)
    data["y"] = rng.negative_binomial(3, 3 / (3 + data.t * np.exp(0.3 * data.x))).astype(float)
    data.loc[(data.site == 1) & (data.g == "a"), "g"] = "b"
    data.loc[(data.site == 2) & (data.g == "c"), "y"] = 0
    data.loc[data.site == 3, "y"] = -1
    data.loc[data.index[data.site == 4][0], "y"] = np.nan
    return data.set_axis(np.arange(600)[::-1] // 2)


@pytest.fixture(scope="module", params=[None, "negbin"])
def groups(rows, request):
    return cf.fit_many("y ~ x + g", rows, request.param, by="site", exposure="t")


@pytest.fixture(scope="module")
def genes():
    counts = np.random.default_rng(1).negative_binomial(8, 0.2, (12, 52)).astype(float)
    counts[1::3, 1] = 0
    counts[0, 2] = -1
    counts[3, 3] = np.nan
    return cf.fit_many("~ g + z", SAMPLES, "negbin", responses=counts, exposure="t")


@pytest.mark.parametrize("own", [True, False])
def test_each_row_is_predicted_by_its_group(rows, groups, own):
    data = rows[rows.site != 3].dropna()
    found = groups.predict(None if own else data)
    assert found.index.equals(data.index)
    for site in (0, 1, 2, 4):
        expected = groups[site].predict(data[data.site == site])
        np.testing.assert_allclose(found[(data.site == site).to_numpy()], expected, 1e-5)


def test_groups_without_a_model(rows, groups):
    new = pd.DataFrame({"site": [9, 0, 3, np.nan], "x": 0.5, "g": "b"})
    with pytest.raises(cf.DataError, match=r"site = 9.* was never seen"):
        groups.predict(new, exposure=2)
    with pytest.raises(cf.DataError, match=r"site = 3.* failed"):
        groups.predict(new[1:], exposure=2)
    assert groups.predict(new, "rate", unseen="nan").estimate.isna().tolist() == [True, False, True, True]
    assert groups.predict(new[:1], "rate", unseen="nan").isna().all(axis=None)
    exposure = rows[rows.site != 3].dropna().groupby("site").t.sum()
    each = [groups[site].predict(new[:1], exposure=2).estimate[0] for site in exposure.index]
    found = groups.predict(new, exposure=[2, 1, 2, 1], unseen="average")
    assert found.estimate[[0, 2]].tolist() == pytest.approx([np.average(each, weights=exposure)] * 2)
    assert found.conf_low.isna().tolist() == [True, False, True, True]


def test_every_response_predicts_every_row(genes):
    found = genes.predict(SAMPLES[:4], exposure=np.outer(np.ones(4), 1 + np.arange(52)))
    assert found.loc[2].isna().all(axis=None)
    for gene in (0, 1, 3):
        np.testing.assert_allclose(found.loc[gene], genes[gene].predict(SAMPLES[:4], exposure=1 + gene), 1e-5)
    pd.testing.assert_frame_equal(genes.predict().loc[3], genes[3].predict())


@pytest.mark.parametrize("method", ["wald", "lr"])
@pytest.mark.parametrize(("text", "side"), [("g", "two-sided"), ("g[T.b] - 2 * g[T.c] = 0.1", "less")])
def test_a_hypothesis_in_each_model(groups, genes, method, text, side):
    for fits, keys in ((groups, (0, 2, 4)), (genes, (0, 1, 3))):
        table = fits.test(text, method, side)
        for key in keys:
            is_infinite = np.isinf(fits[key].coef).any()
            own = fits[key].test(text, "lr" if is_infinite else method, side)
            expected = np.array([own.statistic, own.df, own.df_resid, own.p_value], dtype=float)
            np.testing.assert_allclose(table.loc[key][:4].astype(float), expected, 2e-4)
            assert table.method[key] == ("lr" if is_infinite else method)
        tested = table.dropna(subset="p_value")
        np.testing.assert_allclose(tested.p_adjusted, stats.false_discovery_control(tested.p_value))
        assert table.error.isna().equals(table.p_value.notna())


def test_a_group_without_the_reference_level_tests_only_what_keeps_its_meaning(groups):
    assert groups.test("g").df[1] == 1
    assert "lacks a reference level" in groups.test("g[T.c] = 0").error[1]
    with pytest.raises(cf.FormulaError, match="no coefficient or term 'w'"):
        groups.test("w")


def check_saved(fits, path, new, key, failed):
    fits.save(path)
    loaded = cf.load(path)
    assert repr(loaded) == repr(fits)
    pd.testing.assert_frame_equal(loaded.statistics, fits.statistics)
    pd.testing.assert_frame_equal(loaded.table(), fits.table())
    pd.testing.assert_frame_equal(loaded.test("g[T.b] = 0").drop(index=key)[:1], fits.test("g[T.b] = 0")[:1])
    pd.testing.assert_frame_equal(loaded.predict(new, unseen="average"), fits.predict(new, unseen="average"), rtol=1e-4)
    pd.testing.assert_frame_equal(loaded[key].table(), fits[key].table(), rtol=1e-4)
    with pytest.raises(cf.DataError, match="negative"):
        loaded[failed]
    with pytest.raises(cf.DataError, match=r"again with cf\.fit_many"):
        loaded.test("g", "lr")
    text = path.read_text()
    loaded.save(path)
    assert path.read_text() == text


def test_saved_groups(rows, groups, tmp_path):
    check_saved(groups, tmp_path / "groups.json", rows[:20], 2, 3)


def test_saved_responses(genes, tmp_path):
    check_saved(genes, tmp_path / "genes.json", SAMPLES, 1, 2)
    result = CliRunner().invoke(main, ["rating-table", str(tmp_path / "genes.json")])
    assert result.exit_code
    assert "52 models" in result.output


def test_groups_of_several_columns_with_dates(rows, tmp_path):
    data = rows[rows.site > 3].assign(day=lambda frame: pd.to_datetime(frame.site, unit="D"))
    fits = cf.fit_many("y ~ x", data, "poisson", by=["day", "g"])
    fits.save(tmp_path / "days.json")
    found = cf.load(tmp_path / "days.json").predict(data.dropna())
    pd.testing.assert_frame_equal(found, fits.predict(), rtol=1e-5)


@pytest.fixture
def arrays(monkeypatch):
    """Columns that count as large, and so are checksummed and not copied."""
    monkeypatch.setattr("countfit.data.table.COPIED_BYTES", 0)
    rng = np.random.default_rng(1)
    return {"site": np.arange(120) % 6, "x": rng.normal(size=120), "y": rng.poisson(3, 120)}


@pytest.mark.parametrize("by_group", [True, False])
def test_refits_refuse_edited_data(arrays, by_group, tmp_path):
    counts = np.random.default_rng(2).poisson(3.0, (120, 4)).astype(float)
    if by_group:
        fits = cf.fit_many("y ~ x", arrays, by="site", cluster=np.arange(120) // 12)
    else:
        fits = cf.fit_many("~ x", arrays, responses=counts, cluster="site")
    table = fits.table()
    (arrays["x"] if by_group else counts[:, 0])[0] += 1
    pd.testing.assert_frame_equal(fits.table(), table)
    for call in (
        lambda: fits[0],
        lambda: fits.table(method="lr"),
        lambda: fits.test("x"),
        lambda: fits.predict({"site": [0], "x": [0.0]}),
        lambda: fits.save(tmp_path / "fits.json"),
    ):
        with pytest.raises(cf.DataError, match="has been edited"):
            call()


def test_saving_checks_the_responses_once(arrays, tmp_path, monkeypatch):
    counts = np.random.default_rng(2).poisson(3.0, (120, 8))
    fits = cf.fit_many("~ x", arrays, "poisson", responses=counts)
    shapes = []
    checksum = cf.data.table._checksum
    monkeypatch.setattr(cf.data.table, "_checksum", lambda array: shapes.append(array.shape) or checksum(array))
    fits.save(tmp_path / "fits.json")
    assert shapes.count(counts.shape) == 1


def test_a_series_stays_with_rows_that_have_no_index(arrays):
    exposure = pd.Series(np.linspace(1, 3, 120), np.arange(120)[::-1])
    fits = cf.fit_many("y ~ x", arrays, by="site", exposure=exposure)
    wanted = cf.fit("y ~ x", arrays, exposure=exposure, subset="site == 0")
    np.testing.assert_allclose(fits.table().estimate[0], wanted.coef)
