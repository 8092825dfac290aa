"""The tests of correlated residuals: their statistics, size and power, and the columns that they choose."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import countfit as cf
from tests.reference import from_r, public_data


def counts(seed=0, size=120, shared=0.0, mean=2.0):
    """Poisson counts in groups of six rows, whose effects have the standard deviation `shared`."""
    rng = np.random.default_rng(seed)
    g, t = np.divmod(np.arange(size), 6)
    x = rng.normal(size=size)
    y = rng.poisson(np.exp(mean + 0.4 * x + rng.normal(0, shared, size)[g]))
    return pd.DataFrame({"y": y, "x": x, "patient": [f"p{each}" for each in g], "t": t + 0.5})


def checked(rows, formula="y ~ x", **options):
    return cf.fit(formula, rows, "poisson", **options).independence()


def test_the_autocorrelations_are_those_of_r():
    fit = cf.fit("DriversKilled ~ 1", public_data("datasets", "Seatbelts"), "poisson")
    check = fit.independence()
    assert check.loc["serial", "statistic"] == pytest.approx(from_r("gee")["acf"][0])
    assert check.loc["serial", "p_value"] < 0.001
    assert_allclose(fit.plot.acf(lags=3).axes[0].lines[-1].get_ydata(), from_r("gee")["acf"])


@pytest.mark.parametrize("time", ["t", "moment", None])
def test_autocorrelations_by_a_grouping_pair_only_its_own_rows(time):
    # The patients' rows are interleaved, and every moment is different. The fit's clusters could be units too.
    rows = counts(shared=0.4).sort_values(["t", "patient"]).assign(moment=np.arange(120))
    rows["ward"] = (rows["moment"] + rows["moment"] // 20) % 20
    fit = cf.fit("y ~ x", rows, "poisson", cluster="ward")
    residuals = pd.Series(fit.residuals("pearson"))
    earlier = residuals.groupby(rows["patient"]).shift
    expected = [(residuals * earlier(lag)).mean() / (residuals**2).mean() for lag in (1, 2)]
    assert_allclose(fit.plot.acf(time, "patient", lags=2).axes[0].lines[-1].get_ydata(), expected)


def test_autocorrelations_are_refused_by_a_grouping_that_repeats_a_time():
    with pytest.raises(cf.OptionError, match="two rows at one value of 't'"):
        cf.fit("y ~ x", counts().assign(arm=np.arange(120) // 60)).plot.acf("t", "arm")


def test_true_models_get_uniform_p_values():
    # One group has half the rows, and the counts are overdispersed.
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(size=40), "g": np.maximum(np.arange(40) // 4, 4)}
    fits = (cf.fit("y ~ x", rows | {"y": rng.geometric(0.3, 40) - 1}, "poisson") for _ in range(120))
    p_values = np.array([fit.independence(by="g", seed=j)["p_value"] for j, fit in enumerate(fits)])
    assert ((p_values <= 0.05).mean(axis=0) < 0.1).all()
    assert_allclose(p_values.mean(axis=0), 0.5, atol=0.08)


def test_a_shared_effect_is_found_until_the_fit_allows_for_it():
    rows = counts(shared=0.4).sample(frac=1, random_state=0)
    check = checked(rows)
    assert check.loc["patient", "p_value"] < 0.001 < 0.05 < check.loc["serial", "p_value"]
    assert "Give 'patient' as cluster=" in check.verdict
    assert cf.fit("y ~ x", rows, cluster="patient").independence("t", "patient")["allowed_for"].all()
    assert cf.fit("y ~ x + (1 | patient)", rows).independence("t", "patient")["p_value"].min() > 0.05
    assert np.isnan(cf.fit("y ~ x", rows, absorb="patient").independence(by="patient").loc["patient", "p_value"])


def test_a_fits_own_time_orders_its_series():
    fit = cf.fit("y ~ x + ar1(t | patient)", counts(shared=0.4), "poisson")
    assert "No sign of correlation along 't' within 'patient'" in fit.independence().verdict


def test_a_date_column_orders_the_rows():
    rows = counts(shared=0.4).assign(day=pd.date_range("2020-01-01", periods=120))
    shuffled = checked(rows.sample(frac=1, random_state=0))
    assert shuffled.loc["serial", "statistic"] == pytest.approx(checked(rows.drop(columns="day")).iloc[0, 0])


@pytest.mark.parametrize(("keys", "ascending"), [("y", True), (["arm", "y"], False), ("rate", True)])
def test_rows_that_are_sorted_by_the_response_have_no_serial_test(keys, ascending):
    rows = counts().assign(arm=np.arange(120) % 3, years=1 + np.arange(120) % 7 / 7)
    rows = rows.assign(rate=rows["y"] / rows["years"]).sort_values(keys, ascending=ascending)
    check = checked(rows, exposure="years")
    assert np.isnan(check.loc["serial", "p_value"])
    assert "sorted by the response" in check.verdict


def test_a_series_that_only_grows_is_still_tested():
    rows = {"day": np.arange(40), "y": 10 + np.arange(40) ** 2}
    assert checked(rows, "y ~ day").loc["serial", "p_value"] < 0.01


def test_columns_that_are_made_from_the_response_are_no_groupings():
    rows = counts()
    rows["band"] = pd.qcut(rows["y"], 5).astype(str)
    rows["sixth"] = pd.qcut(rows["y"].rank(method="first"), 6, labels=False)
    rows["total"] = rows.groupby("patient")["y"].transform("sum")
    assert list(checked(rows).index) == ["serial", "patient"]


def test_groups_whose_counts_are_far_apart_are_groupings():
    rows = counts(size=30)
    rows["y"] += 100 * (np.arange(30) // 6)
    assert "patient" in checked(rows).index


@pytest.mark.parametrize(
    ("given", "message"),
    [({"by": "patent"}, "Did you mean 'patient'"), ({"time": "patient"}, "numbers or dates"), ({"by": 3}, "names")],
)
def test_bad_columns_are_refused(given, message):
    with pytest.raises(cf.CountfitError, match=message):
        cf.fit("y ~ x", counts()).independence(**given)
