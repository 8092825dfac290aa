import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.model.overdispersion import poisson_pearson
from tests.checking.examples import counts, fit_of
from tests.reference import from_r


def has_note(fit):
    return any(note.code == "overdispersion" for note in fit.notes)


def test_the_statistics_match_r():
    fit, expected = fit_of("articles"), from_r("checking")
    found = fit.overdispersion()["statistic"]
    assert found["pearson"] == pytest.approx(fit.pearson_chi2 / fit.df_resid)
    np.testing.assert_allclose(found[1:], [expected[name] for name in ("lr", "dean", "cameron_trivedi")], rtol=1e-6)
    assert fit.zero_inflation().loc["score", "statistic"] == pytest.approx(expected["van_den_broek"], rel=1e-6)


def test_under_dispersion_is_reported():
    data = counts().assign(y=np.random.default_rng(0).binomial(8, 0.6, 400))
    found = cf.fit("y ~ x", data).overdispersion()
    assert found.loc["pearson", "p_under"] < 1e-6
    assert found.loc["lr", ["statistic", "p_value"]].tolist() == [0, 0.5]
    assert found.verdict.startswith("Under-dispersed")


def test_the_note_says_by_how_much_the_errors_are_too_small():
    fit = cf.fit("y ~ x", counts(theta=2), "poisson")
    factor = (fit.update(family="quasipoisson").se / fit.se).iloc[0]
    assert f"about {factor:.2f} times as large" in " ".join(repr(fit).split())


@pytest.mark.parametrize(
    "options", [{"cov": "HC0"}, {"cluster": "g"}, {"scale": "pearson"}, {"scale": 2}, {"family": "quasipoisson"}]
)
def test_errors_that_allow_for_overdispersion_get_no_note(options):
    fit = cf.fit("y ~ x", counts(theta=2), **options)
    assert not has_note(fit)
    assert "allow for" in fit.overdispersion().verdict


@pytest.mark.parametrize("mean", [0.3, 20])
def test_the_note_is_rare_on_poisson_counts(mean):
    assert np.mean([has_note(cf.fit("y ~ x", counts(50, mean, seed=seed), "poisson")) for seed in range(200)]) <= 0.07


def test_the_notes_closed_form_agrees_with_the_general_moments():
    fit = cf.fit("y ~ 1", {"y": np.random.default_rng(3).poisson(0.7, 900)})
    general = fit.overdispersion().loc["pearson", "p_value"]
    assert poisson_pearson(fit._estimate).upper == pytest.approx(general, abs=0.005)


def test_rows_with_next_to_no_exposure_dont_hide_overdispersion():
    data = counts(theta=2).assign(t=1.0)
    data.loc[:4, ["t", "y"]] = 1e-9, 0
    fit = cf.fit("y ~ x", data, "poisson", exposure="t")
    assert has_note(fit)
    assert fit.overdispersion().loc["pearson", "p_value"] < 1e-4


@pytest.mark.parametrize("options", [{"formula": "y ~ x + (1 | g)"}, {"formula": "y ~ x", "absorb": "g"}])
def test_group_effects_are_told_from_overdispersion(options):
    p = [cf.fit(data=counts(320, 4, theta, spread=0.7), **options).gof()["p_value"] for theta in (None, 2)]
    assert p[0].min() > 0.01
    assert p[1].max() < 0.001


def test_zeros_are_judged_against_the_fitted_family():
    data = counts(800, 3, theta=1)
    assert cf.fit("y ~ x", data).zero_inflation().verdict.startswith("More zeros")
    assert cf.fit("y ~ x", data, "negbin").zero_inflation().loc["simulated", "p_value"] > 0.05
    assert cf.fit("I(y + 1) ~ x", counts()).zero_inflation().verdict.startswith("Fewer zeros")
    assert cf.fit("y ~ x", data, "zip").zero_inflation()["p_value"].isna().all()


@pytest.mark.parametrize(
    ("formula", "family", "check"),
    [
        ("I(y > 1) ~ x", "binomial", "overdispersion"),
        ("t ~ x", "gaussian", "overdispersion"),
        ("I(0 * y) ~ x", "poisson", "overdispersion"),
        ("I(y + 1) ~ x", "truncated_poisson", "zero_inflation"),
        ("y ~ x", "quasipoisson", "zero_inflation"),
        ("t ~ x", "poisson", "zero_inflation"),
    ],
)
def test_a_check_without_meaning_is_refused(formula, family, check):
    with pytest.raises(cf.OptionError):
        getattr(cf.fit(formula, counts(), family), check)()


def test_negbin_is_advised_only_where_it_fits_better():
    ships = cf.fit("incidents ~ type + factor(year)", cf.datasets.load("ships"), "poisson", exposure="service")
    assert 'family="quasipoisson"' in ships.overdispersion().verdict
    crabs = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
    assert 'family="negbin"' in crabs.overdispersion().verdict


@pytest.mark.parametrize("theta", [None, 1.5])
@pytest.mark.parametrize("family", ["zip", "hurdle_poisson", "truncated_poisson"])
def test_the_other_poisson_forms_have_the_note(family, theta):
    data = counts(mean=6, theta=theta, zeros=0.3)
    data = data[data.y > 0] if family == "truncated_poisson" else data
    assert has_note(cf.fit("y ~ x", data, family)) == bool(theta)
    assert has_note(cf.fit("y ~ x", data, family, weights=5, correct=False)) == bool(theta)


@pytest.mark.parametrize(("trials", "spread", "noted"), [(20, 0, False), (20, 0.2, True), (1, 0.2, False)])
def test_a_binomial_has_the_note_only_with_several_trials(trials, spread, noted):
    rng = np.random.default_rng(1)
    data = {"p": rng.binomial(trials, 0.5 + rng.uniform(-spread, spread, 200)) / trials}
    assert has_note(cf.fit("p ~ 1", data, "binomial", weights=20)) == noted


@pytest.mark.parametrize("absorb", [None, "g"])
def test_checks_are_the_same_with_corrected_errors(absorb):
    corrected, plain = (cf.fit("y ~ x", counts(theta=2), family, absorb=absorb) for family in (None, "poisson"))
    assert [note.code for note in corrected.corrections][:1] == ["robust"]
    checks = [lambda fit: fit.gof(), lambda fit: fit.gof(by="x"), lambda fit: fit.overdispersion()]
    if absorb is None:
        checks += [lambda fit: fit.zero_inflation(), lambda fit: fit.influence(), lambda fit: fit.vif()]
        checks.append(lambda fit: fit.gof(by="x", refit=True).fit.table())
    for check in checks:
        np.testing.assert_array_equal(*(check(fit).select_dtypes("number") for fit in (corrected, plain)))
    assert "standard errors allow for" in corrected.overdispersion().verdict
    assert not has_note(corrected)


@pytest.mark.parametrize("family", [None, "poisson"])
@pytest.mark.slow
def test_an_infinite_x2_points_to_the_offset(family):
    fit = cf.fit("incidents ~ type", cf.datasets.load("ships").query("service > 0"), family, offset="service")
    for text in (" ".join(note.message for note in fit.notes), fit.overdispersion().verdict):
        assert "give it as exposure=" in text
        assert "inf " not in text


def test_zeros_at_large_means_are_found_though_their_number_is_right():
    rng = np.random.default_rng(0)
    data = {"g": np.repeat(["low", "high"], 400), "y": np.append(rng.poisson(0.5, 400), rng.poisson(7, 400))}
    data["y"][-9:] = 0
    check = cf.fit("y ~ g", data, "poisson").zero_inflation()
    assert check.loc["score", "p_value"] < 1e-6 < 0.05 < check.loc["simulated", "p_value"]
    assert "but not where the means are large" in check.verdict


def test_refits_by_laplace_give_the_reference_of_quadrature(monkeypatch):
    rng = np.random.default_rng(0)
    g = np.arange(1_200) // 4
    data = {"g": g, "y": rng.poisson(np.exp(rng.normal(0, 0.6, 300)[g]))}

    def p_value():
        return cf.fit("y ~ 1 + (1 | g)", data, "poisson").gof(draws=19, method="moments").loc["pearson", "p_value"]

    by_laplace = p_value()
    monkeypatch.setattr("countfit.checking.simulation.LAPLACE_ROWS", np.inf)
    assert 0 < abs(p_value() - by_laplace) < 0.02


def test_the_zeros_of_weighted_counts_and_of_whole_rates_are_as_expected():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.poisson(1.0, 400), "w": rng.choice([1, 2, 4], 400)})
    weights = data["w"]
    counts = cf.fit("y ~ 1", data, "poisson", weights="w").zero_inflation().loc["simulated"]
    assert counts["observed"] == weights[data["y"] == 0].sum()
    assert counts["expected"] == pytest.approx(weights.sum() * np.exp(-np.average(data["y"], weights=weights)))
    assert counts["p_value"] > 0.05
    rates = cf.fit("I(y * w) ~ 1", data, "poisson", weights=1 / weights)
    totals = cf.fit("y ~ 1", data, "poisson", exposure=1 / weights)
    np.testing.assert_allclose(rates.zero_inflation()["expected"], totals.zero_inflation()["expected"])
