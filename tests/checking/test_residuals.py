import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import countfit as cf
from tests.checking.examples import counts, fit_of
from tests.reference import from_r


@pytest.mark.parametrize("name", ["days", "days_nb", "claims", "girls", "mileage"])
def test_residuals_match_r(name):
    fit, expected = fit_of(name), from_r("checking")["rows"][name]
    for kind in ("deviance", "pearson", "working", "response"):
        np.testing.assert_allclose(fit.residuals(kind)[:12], expected[kind], rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(fit.residuals(standardized=True)[:12], expected["standardized"], rtol=1e-5, atol=1e-7)


def test_the_default_kind_suits_the_family():
    data = counts(zeros=0.2)
    assert cf.fit("y ~ x", data).residuals().name == "deviance"
    inflated = cf.fit("y ~ x", data, "zip")
    assert inflated.residuals().name == "pearson"
    with pytest.raises(cf.OptionError, match="no deviance"):
        inflated.residuals("deviance")


@pytest.mark.parametrize(("family", "mean"), [("poisson", 0.3), ("poisson", 60), ("negbin", 20), ("zinb", 3)])
def test_quantile_residuals_lie_in_their_steps_and_are_normal(family, mean):
    data = counts(2_000, mean, None if family == "poisson" else 2, 0.3 * (family == "zinb"))
    fit = cf.fit("y ~ x", data, family)
    residuals = fit.residuals("quantile")
    cumulative = np.column_stack([np.zeros(len(data)), fit.probabilities().cumsum(axis=1)])
    below, above = (cumulative[np.arange(len(data)), data["y"] + step] for step in (0, 1))
    assert ((below - 1e-9 <= special.ndtr(residuals)) & (special.ndtr(residuals) <= above + 1e-9)).all()
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert residuals.equals(fit.residuals("quantile"))
    assert not residuals.equals(fit.residuals("quantile", seed=1))


def test_quantile_residuals_are_exact_where_the_tails_underflow():
    fit = cf.fit("y ~ 1", {"y": [2_000] * 60 + [0, 3, 1_500, 2_600, 9_000]})
    mu = float(fit.fitted[0])
    for y, residual in zip([0, 3, 1_500, 2_600, 9_000], fit.residuals("quantile")[60:], strict=True):
        ends = (0, mu) if y > mu else (mu, mpmath.inf)
        tails = [mpmath.gammainc(count, *ends, regularized=True) if count else 0 for count in (y, y + 1)]
        low, high = sorted(float(mpmath.log(tail)) for tail in tails)
        assert low - 1e-3 < special.log_ndtr(-abs(residual)) < high + 1e-3
        assert np.sign(residual) == np.sign(y - mu)


def test_a_weighted_rate_has_the_residuals_of_its_count():
    data = counts()
    rates, totals = cf.fit("I(y / t) ~ x", data, weights="t"), cf.fit("y ~ x", data, exposure="t")
    np.testing.assert_allclose(rates.residuals("quantile"), totals.residuals("quantile"), atol=1e-6)


def test_quantile_residuals_of_a_mixed_fit_have_unit_variance():
    fit = cf.fit("y ~ x + (1 | g)", counts(3_000, 6, spread=0.6))
    assert fit.residuals("quantile").std() == pytest.approx(1, abs=0.04)


def test_a_result_prints_its_verdict_and_is_plain_once_changed():
    data = counts(40).rename(index=lambda j: f"<r{j}>\x1b")
    data.iloc[7, -1] = 40
    fit = cf.fit("y ~ x", data)
    assert "row <r7>\\x1b" in fit.residuals().verdict
    assert "Of the deviance residuals" in repr(fit.residuals())
    assert "row &lt;r7&gt;" in fit.influence()._repr_html_()
    assert isinstance(fit.influence(), pd.DataFrame)
    assert type(fit.influence().head()) is pd.DataFrame
    assert type(fit.residuals() * 2) is pd.Series


def test_working_residuals_of_separated_rows_are_their_limits():
    fit = cf.fit("y ~ g", {"y": [1, 0, 1, 1, 0, 0], "g": list("aabbcc")}, "binomial")
    np.testing.assert_allclose(fit.residuals("working"), [2, -2, 1, 1, -1, -1])


def test_a_multinomials_standardized_residuals_are_those_of_its_poisson_form():
    data = pd.DataFrame({"level": list("0123" * 8 + "12"), "size": [*np.linspace(0, 1, 32), -3, 4]})
    fit = cf.fit("level ~ size", data, "multinomial")
    # The same model, as a log-linear one with a parameter for each row.
    cells = data.reset_index().merge(pd.DataFrame({"cell": list("0123")}), how="cross")
    cells["chosen"] = (cells["cell"] == cells["level"]).astype(int)
    loglinear = cf.fit("chosen ~ factor(index) + cell * size", cells, "poisson")
    expected = loglinear.residuals("pearson", standardized=True).to_numpy().reshape(-1, 4)
    np.testing.assert_allclose(fit.residuals("pearson", standardized=True), expected, rtol=1e-5, atol=1e-6)
    assert fit.influence()["leverage"].max() > 1
    assert np.isfinite(fit.residuals("deviance", standardized=True)).all()


@pytest.mark.parametrize("family", ["zip", "hurdle_poisson"])
def test_a_two_part_residual_is_standardized_by_the_leverage_of_its_mean(family):
    # With both parts free in each group, the fitted mean is the group's average, whose leverage is 1 / its rows.
    data = {"g": list("aabbbbb"), "y": [0, 6, 0, 0, 4, 7, 5]}
    fit = cf.fit("y ~ g | g", data, family)
    expected = fit.residuals("pearson") / np.sqrt(1 - 1 / np.array([2, 2, 5, 5, 5, 5, 5]))
    np.testing.assert_allclose(fit.residuals("pearson", standardized=True), expected, rtol=1e-6)
