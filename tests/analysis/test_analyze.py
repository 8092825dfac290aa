import io

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.checking import simulation
from tests import large
from tests.checking.examples import counts


@pytest.mark.parametrize(
    ("theta", "zeros", "right"),
    [
        (None, 0, {"poisson"}),
        (2, 0, {"negbin"}),
        (None, 0.3, {"zip", "hurdle_poisson"}),
        (3, 0.3, {"zinb", "hurdle_negbin"}),
    ],
)
def test_the_generating_family_is_found(theta, zeros, right):
    analysis = cf.analyze("y ~ x", counts(600, 5, theta, zeros))
    assert analysis.best.family in right
    assert analysis.adequate


def test_the_articles_are_negative_binomial():
    analysis = cf.analyze("art ~ fem + mar + kid5 + phd + ment", cf.datasets.load("articles"))
    assert analysis.best is analysis.fits["negbin"]
    assert analysis.comparison.loc["negbin", ["bic", "delta_bic", "status"]].tolist() == [
        analysis.best.bic,
        0,
        "recommended",
    ]
    assert (analysis.response.nobs, analysis.response.zeros, analysis.response.largest) == (915, 275, 19)
    errors = analysis.effects.loc["kid5", "std_error"]
    assert errors["negbin"] == analysis.best.effects().loc["kid5", "std_error"] > 1.3 * errors["poisson"]
    text = " ".join(repr(analysis).split())
    assert "Use negative binomial regression. It is repaired with log1p(ment) in place of ment." in text
    assert "The distribution - poisson leaves the response overdispersed (X2/df is 1.81" in text


def test_zero_parts_are_tried_both_ways_and_a_hurdle_gets_the_exposure():
    analysis = cf.analyze("y ~ x", counts(zeros=0.3), exposure="t", repair=False)
    zero_terms = {name: fit.coef.filter(like="zero:").index.str[5:].tolist() for name, fit in analysis.fits.items()}
    assert zero_terms["zip"] == ["Intercept"]
    assert zero_terms["zip (modelled zeros)"] == ["Intercept", "x"]
    assert zero_terms["hurdle_poisson"] == ["Intercept", "log(t)"]
    assert zero_terms["hurdle_negbin (modelled zeros)"] == ["Intercept", "x", "log(t)"]
    assert analysis.effects.index.unique("effect").tolist() == ["x"]


def test_all_models_share_the_rows_that_the_zero_part_can_use():
    data = counts(zeros=0.3)
    data.loc[:9, "z"] = np.nan
    analysis = cf.analyze("y ~ x | z", data, exposure=data["t"].to_numpy(), repair=False)
    assert {fit.nobs for fit in analysis.fits.values()} == {390}
    assert analysis.fits["poisson"].loglik == pytest.approx(cf.fit("y ~ x", data[10:], exposure="t").loglik)
    assert "zero:z" in analysis.fits["zip (modelled zeros)"].coef


@pytest.mark.slow
def test_truncation_and_under_dispersion_are_recognized():
    assert cf.analyze("y ~ x", counts(700, 1.5).query("y > 0")).best.family == "truncated_poisson"
    even = counts().assign(y=np.random.default_rng(0).binomial(40, 0.6, 400))
    assert cf.analyze("y ~ x", even).best.family == "compoisson"


def test_no_family_is_adequate_for_rounded_counts():
    analysis = cf.analyze("I(2 * y) ~ x", counts(mean=3))
    assert not analysis.adequate
    assert analysis.conclusion.startswith("No model is adequate")
    assert any(r.startswith(f"{analysis.recommended} misses the frequencies") for r in analysis.reasons)


def test_a_failed_candidate_is_listed_with_its_cause():
    analysis = cf.analyze("y ~ x", counts(), family=["truncated_poisson", "poisson"])
    assert list(analysis.fits) == ["poisson"]
    assert "is zero" in analysis.failures["truncated_poisson"]
    assert "Couldn't be fitted" in repr(analysis)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("I(y > 1) ~ x", "binomial"), ("cbind(y, 30 - y) ~ z", "betabinomial"), ("t ~ x", "quasipoisson")],
)
def test_other_responses_get_their_own_families(formula, family):
    assert cf.analyze(formula, counts()).best.family == family


def test_a_response_that_no_default_suits_is_told_what_to_use():
    with pytest.raises(cf.DataError, match='family="gaussian"'):
        cf.analyze("z ~ x", counts())


def test_options_go_to_the_families_that_can_use_them():
    fits = cf.analyze("y ~ x", counts(theta=2), family=["poisson", "negbin"], theta=2, cov="HC0").fits
    assert fits["negbin"].theta == 2
    pd.testing.assert_series_equal(fits["poisson"].se, cf.fit("y ~ x", counts(theta=2), cov="HC0").se)


@pytest.mark.slow
def test_an_absorbed_negbin_with_few_rows_per_level_is_never_recommended():
    data = counts(400, 6, 2, spread=0.5)
    analysis = cf.analyze("y ~ x", data, absorb="g")
    assert analysis.comparison.loc["negbin", "status"] == "ruled out"
    pd.testing.assert_series_equal(analysis.best.se, cf.fit("y ~ x", data, absorb="g", cluster="g").se)
    assert not cf.analyze("I(y > 5) ~ x", data, absorb="g", correct=False).adequate
    assert cf.analyze("I(y > 5) ~ x", data, absorb="g").best.corrections[0].code == "incidental"


@pytest.mark.slow
def test_random_effects_stay_in_every_candidate():
    analysis = cf.analyze("y ~ x + (1 | g)", counts(320, 6, 2, spread=0.6), family=["poisson", "negbin"])
    assert analysis.best.family == "negbin"
    assert analysis.best.random_sd.iloc[0] == pytest.approx(0.6, abs=0.2)


def test_a_file_is_read_once():
    stream = io.BytesIO(counts(theta=1).to_csv(index=False).encode())
    analysis = cf.analyze("y ~ x", stream)
    assert not analysis.failures
    assert analysis.best.family == "negbin"


def test_many_rows_are_screened_on_a_sample():
    data = counts(25_000, 4, theta=2)
    analysis = cf.analyze("y ~ x", data, offset=np.zeros(len(data)))
    assert (analysis.best.family, analysis.best.nobs) == ("negbin", 25_000)
    assert "on a sample of 8,000 rows" in analysis.skipped["zinb (modelled zeros)"]


@pytest.mark.usefixtures("streaming")
def test_several_large_files_give_the_same_analysis(tmp_path):
    data = large.claims(1_500)
    streamed, held = (
        cf.analyze("y ~ x + age", rows, ["poisson", "zinb"], exposure="years")
        for rows in (large.write(data, tmp_path), data)
    )
    pd.testing.assert_frame_equal(streamed.comparison, held.comparison)
    assert streamed.checks.keys() >= {"gof", "mean", "overdispersion"}


def test_a_response_of_zeros_gets_no_recommendation():
    with pytest.raises(cf.DataError, match="zero in every row"):
        cf.analyze("y ~ x", {"y": [0] * 30, "x": range(30)})


@pytest.mark.slow
def test_effects_without_errors_are_not_called_significant():
    data = {"y": [0, 0, 0, 0, 9, 1, 4, 0, 2, 14], "arm": list("aaaabbbbbb")}
    analysis = cf.analyze("y ~ arm", data, ["poisson", "negbin"], correct=False)
    assert analysis.effects["estimate"].to_list() == pytest.approx([5, 5])
    assert "no standard errors" in analysis.effects.verdict
    assert "(NaN)" not in str(analysis)


@pytest.mark.parametrize(("curvature", "is_wrong"), [(0.0, False), (0.5, True)])
@pytest.mark.slow
def test_a_simulated_caution_stops_once_it_is_ruled_out(monkeypatch, curvature, is_wrong):
    rng, refits = np.random.default_rng(2), []
    g, x = np.arange(120) % 6, rng.uniform(-2, 2, 120)
    y = rng.poisson(np.exp(1 + 0.8 * x + curvature * x * x + rng.normal(0, 0.3, 6)[g]))
    analysis = cf.analyze("y ~ x", {"y": y, "x": x, "g": g}, "poisson", absorb="g", repair=False)
    refitted = simulation.refitted
    monkeypatch.setattr(
        simulation, "refitted", lambda *given, **options: refits.append(1) or refitted(*given, **options)
    )
    cautions = analysis.cautions
    assert len(refits) < 30
    mean = analysis.checks["mean"]
    assert (mean.verdict in cautions) == (mean["p_value"].min() <= 0.01) == is_wrong


def test_zeros_and_ones_with_an_exposure_get_no_zero_part():
    data = counts(400, 0.7).assign(y=lambda d: np.minimum(d.y, 1), t=lambda d: 1 + d.index % 3)
    analysis = cf.analyze("y ~ x", data, exposure="t")
    assert "no count is over 1" in analysis.skipped["zero-inflated and hurdle families"]
    assert np.isfinite(analysis.best.coef).all()


def test_starting_values_go_to_the_families_without_a_zero_part():
    analysis = cf.analyze("satellites ~ width", cf.datasets.load("crabs"), ["poisson", "zip"], start=[1, 0])
    assert not analysis.failures
    np.testing.assert_allclose(
        analysis.fits["poisson"].trace.loc[0, ["Intercept", "width"]].tolist(), [1, 0], atol=1e-9
    )


def test_a_recommended_poisson_has_the_errors_of_the_default_fit():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=100), "y": rng.poisson(rng.gamma(16, 0.25, 100))}
    analysis = cf.analyze("y ~ x", data)
    assert (analysis.recommended, [note.code for note in analysis.best.corrections]) == ("poisson", ["robust"])
    np.testing.assert_allclose(analysis.best.se, cf.fit("y ~ x", data).se)
    assert any("robust (HC3)" in caution for caution in analysis.cautions)
    assert not cf.analyze("y ~ x", data, "poisson").best.corrections


def test_a_family_with_corrected_errors_is_still_compared():
    data = cf.datasets.load("articles").assign(w=lambda d: 0.8 + 0.4 * (d.index % 2))
    corrected, plain = (cf.analyze("art ~ ment", data, weights="w", correct=each) for each in (True, False))
    assert corrected.recommended == plain.recommended
    assert corrected.comparison.status.equals(plain.comparison.status)
    assert [note.code for note in corrected.best.corrections][:1] == ["robust"]


@pytest.mark.parametrize(
    ("theta", "unit", "family"), [(None, 0.2, "poisson"), (None, 1, "poisson"), (1, 0.2, "negbin")]
)
def test_the_size_of_the_weights_of_whole_counts_fails_no_family(theta, unit, family):
    rng = np.random.default_rng(5)
    x = rng.normal(size=400)
    y = rng.poisson(np.exp(0.3 + 0.3 * x) * (rng.gamma(theta, 1 / theta, 400) if theta else 1))
    data = {"y": y, "x": x, "w": unit * rng.integers(1, 4, 400)}
    analysis = cf.analyze("y ~ x", data, ["poisson", "negbin", "zip"], weights="w", repair=False)
    assert (analysis.recommended, analysis.adequate) == (family, True)


def test_a_family_on_its_boundary_shares_the_fate_of_the_simpler_one():
    # Half of the zeros are missing. A zero-inflated fit is then the Poisson one, but has no check of its zeros.
    y = np.random.default_rng(0).poisson(3.2, 6_000)
    analysis = cf.analyze("y ~ 1", {"y": y[(y > 0) | (np.arange(len(y)) % 2 == 0)]}, ["poisson", "zip"], repair=False)
    assert analysis.fits["zip"].loglik == pytest.approx(analysis.fits["poisson"].loglik)
    assert (analysis.recommended, analysis.adequate) == ("poisson", False)
    assert "zip reduces to poisson." in analysis.reasons


def test_a_gee_keeps_its_family():
    data = counts(300, 5, 2).assign(g=np.arange(300) // 5)
    options = {"cluster": "g", "correlation": "exchangeable"}
    analysis = cf.analyze("y ~ x", data, **options)
    assert analysis.conclusion == "Use Poisson regression by GEE."
    assert (list(analysis.fits), analysis.failures) == (["poisson"], {})
    pd.testing.assert_frame_equal(analysis.best.table(), cf.fit("y ~ x", data, **options).table())
