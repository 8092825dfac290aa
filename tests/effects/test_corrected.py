"""Effects and predictions follow a fit's corrections, and grouped rows give what single rows do."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf

ENDS = ["conf_low", "conf_high"]


def clustered(treated):
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(30), 10)
    data = {"g": g, "law": 1.0 * (g < treated), "x": rng.normal(size=300), "f": rng.choice(list("abc"), 300)}
    data["y"] = rng.poisson(3 * rng.gamma(10, 0.1, 30)[g] * np.exp(0.3 * data["x"]))
    return cf.fit("y ~ law + x + f", data, "poisson", cluster="g")


def test_each_ratio_has_its_own_degrees_of_freedom():
    fit = clustered(3)
    assert fit.df_test["law"] < 4 < 15 < fit.df_test["x"]
    for name in ("law", "x"):
        np.testing.assert_allclose(fit.ratio(name)[ENDS].iloc[0], fit.table(exp=True).loc[name, ENDS])
    effect = fit.effects().loc["law"]
    reach = (effect["conf_high"] - effect["estimate"]) / effect["std_error"]
    assert reach == pytest.approx(stats.t.ppf(0.975, fit.df_test["law"]))


def test_contrasts_and_means_take_the_least_of_the_coefficients_that_they_use():
    fit = clustered(3)
    pair = fit.contrasts("f").iloc[0]
    tail = stats.studentized_range.sf(abs(pair["statistic"]) * np.sqrt(2), 3, fit.df_test["f[T.b]"])
    assert pair["p_value"] == pytest.approx(tail, rel=1e-6)
    np.testing.assert_allclose(fit.contrasts("f", "none")["p_value"].iloc[:2], fit.table()["p_value"].iloc[3:])
    means = fit.means("law")
    reach = np.log(means["conf_high"] / means["estimate"]) / (means["std_error"] / means["estimate"])
    np.testing.assert_allclose(reach, stats.t.ppf(0.975, [fit.df_test.drop("law").min(), fit.df_test["law"]]))


def test_explain_says_the_corrections_and_what_has_no_standard_error():
    fit = clustered(1)
    sentences = fit.explain()
    assert "no standard error, as a single cluster" in sentences[0]
    assert "95% CI" in sentences[1]
    assert fit.corrections[0].message in sentences
    assert np.isnan(fit.effects().loc["law", "std_error"])
    assert np.isfinite(fit.effects().loc["x", "std_error"])


@pytest.mark.parametrize("power", [1, 2])
def test_new_counts_are_as_spread_as_the_data_where_no_family_was_named(power, tmp_path):
    rng = np.random.default_rng(2)
    x = rng.normal(size=6000)
    mean = np.exp(2 + 0.7 * x)
    shape = mean / 4 if power == 1 else 2.0
    data = pd.DataFrame({"x": x, "y": rng.poisson(mean * rng.gamma(shape, 1 / shape, 6000))})
    fit = cf.fit("y ~ x", data[:3000])
    new = data[3000:]
    limits = fit.predict_interval(new)
    inside = new["y"].between(limits["low"], limits["high"])
    assert 0.93 < inside[new["x"] > 1].mean() < 0.985
    assert fit.probabilities(new, up_to=0)[0].mean() == pytest.approx((new["y"] == 0).mean(), abs=0.015)
    fit.save(tmp_path / "model.json")
    assert cf.load(tmp_path / "model.json").predict_interval(new).equals(limits)
    poisson = fit.update(family="poisson").predict_interval(new)
    assert new["y"].between(poisson["low"], poisson["high"]).mean() < 0.8


def test_amounts_have_no_probabilities():
    fit = cf.fit("y ~ 1", {"y": [0.5, 2.25, 7.1, 3.0]})
    for result in (fit.probabilities, fit.predict_interval):
        with pytest.raises(cf.OptionError, match="isn't a count"):
            result()


@pytest.mark.parametrize("family", ["poisson", "zip", "gaussian"])
def test_the_effect_of_a_column_with_two_values_is_the_step_between_them(family):
    crabs = cf.datasets.load("crabs")
    crabs["dose"] = np.where(crabs["dark"].astype(bool), 5, 2)
    fit = cf.fit("satellites ~ dose + width", crabs, family)
    high, low = (fit.predict(crabs.assign(dose=dose))["estimate"].mean() for dose in (5, 2))
    assert fit.effects().loc["dose", "estimate"] == pytest.approx(high - low)


def test_grouped_and_single_rows_agree():
    grouped = pd.DataFrame({"x": [0, 1, 2, 4.0], "f": list("abab"), "s": [1, 5, 3, 30], "n": [9, 20, 5, 40]})
    single = grouped.loc[grouped.index.repeat(grouped["n"])]
    single = single.assign(y=1 * (single.groupby(level=0).cumcount() < single["s"]).to_numpy())
    one = cf.fit("cbind(s, n - s) ~ x + f", grouped, "binomial", correct=False)
    other = cf.fit("y ~ x + f", single, "binomial", correct=False)
    for result in (lambda fit: fit.effects(), lambda fit: fit.ratio("x"), lambda fit: fit.means("f")):
        np.testing.assert_allclose(result(one), result(other), rtol=1e-5)
