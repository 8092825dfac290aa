"""Mixed fits against glmmTMB, lme4 and direct integration; their limits; and what is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import countfit as cf
from countfit.latent.random import fitter
from countfit.latent.random.marginal import MarginalLikelihood
from countfit.latent.random.modes import GroupedBlock
from tests.grouped import epilepsy, simulated, ticks
from tests.reference import from_r, public_data

HERDS = "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
SUBJECTS = "y ~ lbase + (1 | subject)"
FITS = {
    "slopes": ("y ~ lbase + trt + visit + (1 + visit | subject)", epilepsy, {}),
    "independent": ("y ~ lbase + visit + (1 + visit || subject)", epilepsy, {}),
    "exposure": (SUBJECTS, epilepsy, {"family": "negbin", "exposure": "weeks"}),
    "weights": (SUBJECTS, epilepsy, {"weights": "w"}),
    "negbin1": (SUBJECTS, epilepsy, {"family": "negbin1"}),
    "zip": (f"{SUBJECTS} | lbase", epilepsy, {"family": "zip"}),
    "zinb": (SUBJECTS, epilepsy, {"family": "zinb"}),
    "hurdle_poisson": (SUBJECTS, epilepsy, {"family": "hurdle_poisson"}),
    "hurdle_negbin": (SUBJECTS, epilepsy, {"family": "hurdle_negbin"}),
    "nested": ("TICKS ~ height + (1 | LOCATION/BROOD) + (1 | INDEX)", ticks, {}),
    "crossed": (
        "total.fruits ~ nutrient + (1 | gen) + (1 | status)",
        lambda: public_data("lme4", "Arabidopsis"),
        {"family": "negbin"},
    ),
    "probit": (HERDS, lambda: public_data("lme4", "cbpp"), {"family": "binomial", "link": "probit"}),
}


def codes(fit):
    return [note.code for note in fit.notes]


@pytest.mark.parametrize("name", FITS)
def test_laplace_agrees_with_glmmtmb(name):
    (formula, data, options), want = FITS[name], from_r("mixed")["fits"][name]
    fit = cf.fit(formula, data(), quadrature=1, correct=False, **options)
    assert (fit.loglik, fit.aic) == pytest.approx((want["loglik"], want["aic"]), abs=1e-5)
    assert fit.coef.tolist() == pytest.approx(want["coef"], abs=2e-4)
    assert fit.se.tolist() == pytest.approx(want["se"], rel=1e-3)
    assert sorted(fit.random_sd) == pytest.approx(np.atleast_1d(want["sd"]), abs=2e-4)
    assert fit.fitted[:8].tolist() == pytest.approx(want["fitted"], rel=5e-4)


def test_one_scalar_effect_takes_15_points_as_in_lme4():
    fit = cf.fit(HERDS, public_data("lme4", "cbpp"), "binomial", correct=False)
    want = from_r("mixed")["adaptive"]
    assert "adaptive quadrature, 15 points" in str(fit)
    assert [*fit.coef, *fit.random_sd] == pytest.approx([*want["coef"], want["sd"]], abs=1e-5)
    assert fit.se.tolist() == pytest.approx(want["se"], rel=1e-3)


def test_modes_and_their_errors_agree_with_lme4():
    fit, want = cf.fit(FITS["slopes"][0], epilepsy()), from_r("mixed")["slopes"]
    modes = fit.ranef()["subject"]
    assert (modes.index.tolist(), modes.columns.tolist()) == (list(range(1, 60)), ["Intercept", "visit"])
    assert modes.to_numpy() == pytest.approx(np.array(want["modes"]), abs=1e-4)
    assert fit.ranef("std_error")["subject"].to_numpy() == pytest.approx(np.array(want["errors"]), abs=1e-4)
    assert fit.random_corr.loc["subject:Intercept", "subject:visit"] == pytest.approx(want["correlation"], abs=1e-4)


def test_nested_levels_are_labelled_by_both_columns():
    data = simulated().assign(inner=lambda d: d.g % 3)
    by_pair = cf.fit("y ~ x + (1 | top/inner)", data).ranef()["top:inner"]
    by_label = cf.fit("y ~ x + (1 | top) + (1 | g)", data).ranef()["g"]
    assert by_pair.loc[(4, 2), "Intercept"] == pytest.approx(by_label.loc[14, "Intercept"], abs=1e-7)


def test_quadrature_over_two_effects_is_the_integral():
    data = simulated(groups=10, rows=60)
    fit = cf.fit("y ~ x + (1 + x | g)", data, quadrature=15)
    covariance = fit.random_corr.to_numpy() * np.outer(fit.random_sd, fit.random_sd)
    grid = np.stack(np.meshgrid(*[np.arange(-6, 6, 0.1)] * 2)).reshape(2, -1)
    values, vectors = np.linalg.eigh(covariance)
    own = fit.coef.to_numpy()[:, None] + vectors * np.sqrt(np.maximum(values, 0)) @ grid
    rows = stats.poisson.logpmf(data[["y"]], np.exp(own[0] + data[["x"]].to_numpy() * own[1]))
    by_group = rows.reshape(6, 10, -1).sum(axis=0) + stats.norm.logpdf(grid).sum(axis=0)
    assert fit.loglik == pytest.approx(special.logsumexp(by_group, axis=1, b=0.01).sum(), abs=1e-6)


def two_modes(seed):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(200), 5), rng.normal(size=1000)
    y = rng.poisson(np.exp(2 + 0.3 * x + rng.normal(size=200)[g])) * (rng.random(1000) > 0.35)
    return pd.DataFrame({"g": g, "x": x, "y": y})


def test_zero_inflated_groups_with_two_modes():
    data, u = two_modes(1), np.arange(-7, 7, 0.02)
    fit = cf.fit("y ~ x + (1 | g)", data, "zip")
    (a, b, zero), y = fit.coef, data[["y"]].to_numpy()
    counts = stats.poisson.pmf(y, np.exp(a + b * data[["x"]].to_numpy() + fit.random_sd.iloc[0] * u))
    by_group = (special.expit(-zero) * counts + special.expit(zero) * (y == 0)).reshape(200, 5, -1).prod(axis=1)
    assert fit.loglik == pytest.approx(np.log(by_group @ stats.norm.pdf(u) * 0.02).sum(), abs=2e-3)
    assert fit.ranef()["g"]["Intercept"][data.groupby("g").y.max() == 0].max() < 0
    with pytest.raises(cf.ConvergenceError, match=r"only zeros.*quadrature=9"):
        cf.fit("y ~ x + (1 | g)", data, "zip", quadrature=1)


@pytest.mark.slow
def test_quadrature_takes_over_where_laplace_has_no_maximum():
    data = two_modes(0)
    slopes = cf.fit("y ~ x + (1 + x | g)", data, "zip")
    assert "adaptive quadrature, 9 points" in str(slopes)
    assert any(note.code == "approximation" and "9-point" in note.message for note in slopes.notes)
    assert cf.compare(cf.fit("y ~ x + (1 | g)", data, "zip"), slopes)["p_value"].iloc[1] > 0.01


@pytest.mark.parametrize("terms", ["(1 | g)", "(1 + x | g) + (1 | h)"])
def test_frequencies_repeat_rows_and_order_is_nothing(terms):
    data = simulated().assign(n=lambda d: 1 + d.index % 3)
    brief = cf.fit(f"over ~ x + {terms}", data, "negbin", freq="n")
    spelt = cf.fit(f"over ~ x + {terms}", data.loc[data.index.repeat(data.n)].sample(frac=1, random_state=0), "negbin")
    assert (brief.loglik, brief.bic, brief.theta) == pytest.approx((spelt.loglik, spelt.bic, spelt.theta))
    for result in (cf.Fit.table, cf.Fit.random_table, lambda fit: fit.predict(data), lambda fit: fit.ranef()["g"]):
        pd.testing.assert_frame_equal(result(brief), result(spelt), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("shift", "unit"), [(2000, 1), (1.7e9, 1e5), (0, 1e-30)])
def test_a_slope_in_any_units(shift, unit):
    data = simulated()
    plain, moved = (cf.fit("y ~ x + (x | g)", each) for each in (data, data.assign(x=shift + unit * data.x)))
    assert moved.loglik == pytest.approx(plain.loglik, abs=1e-7)
    assert moved.random_sd["g:x"] * unit == pytest.approx(plain.random_sd["g:x"], rel=1e-6)


def test_very_large_counts():
    data = simulated()
    small, large = (cf.fit("y ~ x + (1 | g)", data.assign(y=(data.over + 1) * 10**p), "negbin") for p in (5, 12))
    assert [*large.se, *large.random_sd, large.theta] == pytest.approx([*small.se, *small.random_sd, small.theta], 1e-4)


def test_crossed_counts_in_the_millions_fit_as_negbin_and_name_the_cause_as_poisson():
    rng = np.random.default_rng(0)
    g, h = np.divmod(np.arange(200), 10)
    mean = 1e8 * np.exp(rng.normal(0, 0.4, 20)[g] + rng.normal(0, 0.3, 10)[h])
    data = {"g": g, "h": h, "y": rng.poisson(mean * rng.gamma(50, 1 / 50, 200))}
    with pytest.raises(cf.ConvergenceError, match=r"counts in the millions.*negbin"):
        cf.fit("y ~ (1 | g) + (1 | h)", data, "poisson")
    assert cf.fit("y ~ (1 | g) + (1 | h)", data, "negbin").theta == pytest.approx(50, rel=0.3)


def test_a_dot_leaves_out_the_grouping():
    assert cf.fit("y ~ . + (1 | g)", simulated()[["y", "x", "g"]]).coef.index.tolist() == ["Intercept", "x"]


@pytest.mark.parametrize("points", [1, 15])
def test_zero_variance_is_the_model_without_it(points):
    data = simulated().assign(y=lambda d: 2 + d.index // 30 % 3)
    fit, plain = cf.fit("y ~ x + (1 | g)", data, quadrature=points), cf.fit("y ~ x", data)
    assert (fit.random_sd.tolist(), codes(fit)) == ([0.0], ["boundary"])
    assert not fit.ranef()["g"].to_numpy().any()
    assert fit.aic == pytest.approx(plain.aic + 2)
    pd.testing.assert_frame_equal(fit.table(), plain.table())
    pd.testing.assert_frame_equal(fit.predict(group="average"), plain.predict())


def test_perfect_correlation():
    data = simulated().assign(y=lambda d: np.rint(np.exp(2 + np.cos(d.g) * (1 - 0.3 * d.x))))
    fit = cf.fit("y ~ x + (x | g)", data)
    assert fit.random_corr.iloc[0, 1] == pytest.approx(-1, abs=1e-14)
    assert "correlation of g:Intercept and g:x is -1" in fit.notes[0].message
    assert np.isnan(fit.random_table()["std_error"].iloc[2])


@pytest.mark.parametrize("family", ["poisson", "negbin", "zip"])
@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g) + (1 | h)"])
@pytest.mark.slow
def test_separation_leaves_the_fit_of_the_other_rows(family, terms):
    data = simulated().assign(y=lambda d: d.zeros * (d.f != "c"))
    fit, rest = (cf.fit(f"y ~ x + f + {terms}", each, family) for each in (data, data[data.f != "c"]))
    assert (fit.coef["f[T.c]"], "separation" in codes(fit)) == (-np.inf, True)
    assert fit.loglik == pytest.approx(rest.loglik, abs=1e-7)
    pd.testing.assert_frame_equal(fit.table().drop("f[T.c]"), rest.table(), rtol=1e-4)
    assert not fit.predict(group="average")["estimate"][data.f == "c"].any()
    assert fit.test("f[T.c] = 0", method="lr").p_value < 1e-6


def test_limits_that_only_the_mixed_model_has():
    data = simulated().assign(y=lambda d: np.rint(np.exp(1 + 2 * np.cos(d.g)) + d.x / 3).clip(lower=0))
    assert cf.fit("y ~ x", data, "negbin").alpha > 0.5
    fit, poisson = cf.fit("y ~ x + (1 | g)", data, "zinb"), cf.fit("y ~ x + (1 | g)", data)
    assert (fit.alpha, fit.coef["zero:Intercept"], codes(fit)) == (
        pytest.approx(0, abs=1e-90),
        -np.inf,
        ["boundary"] * 2,
    )
    assert [fit.loglik, *fit.se[:2], *fit.random_sd] == pytest.approx(
        [poisson.loglik, *poisson.se, *poisson.random_sd], 1e-5
    )


def test_aliased_columns_and_missing_groups():
    data = simulated()
    fit = cf.fit("y ~ x + I(2 * x) + (1 | g)", data.assign(g=data.g.where(data.index > 4)))
    assert codes(fit)[:2] == ["missing", "aliased"]
    assert fit.aic == pytest.approx(cf.fit("y ~ x + (1 | g)", data[5:]).aic)


@pytest.mark.parametrize(("terms", "points"), [("(1 + x | g) + (1 | top)", 1), ("(1 | g)", 5)])
def test_cluster_errors_come_from_each_clusters_own_score(terms, points):
    data = simulated(groups=18, rows=144)
    fit = cf.fit(f"over ~ x + {terms}", data, "negbin", cluster="top", quadrature=points, correct=False)
    estimate, scores = fit._estimate, []
    optimum, size = estimate.optimum, estimate.latent.structure.size
    for top in range(6):
        grouped = GroupedBlock.of(
            estimate.latent.structure, estimate.rows.take(np.flatnonzero(data.top == top)).whole_block()
        )
        alone = MarginalLikelihood(
            grouped, optimum.likelihood.without_effects, optimum.covariance_factors, points, None, np.zeros(size)
        )
        scores.append(alone.integral(np.concatenate([optimum.free, optimum.coordinates])).gradient)
    moves = np.linalg.solve(optimum.joint, np.array(scores).T)
    assert estimate.joint_covariance == pytest.approx(moves @ moves.T * 6 / 5, abs=1e-6)
    assert fit.se["x"] == pytest.approx(np.sqrt(moves[1] @ moves[1] * 6 / 5), rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("y ~ (1 | I(g < 99))", {}, cf.DataError, "only one level"),
        ("y ~ (1 | g) + (1 | g:top)", {}, cf.DataError, "same groups"),
        ("y ~ (1 + I(g > 9) | g)", {}, cf.DataError, "can't be told apart"),
        ("y ~ (x + I(2 * x) | g)", {}, cf.DataError, "combinations of each other"),
        ("y ~ (factor(g) + x | h)", {}, cf.DataError, "31 columns"),
        ("event ~ (1 | x)", {"family": "binomial"}, cf.DataError, "both a success and a failure"),
        ("y ~ (1 | g) + (x | g)", {}, cf.FormulaError, "two random terms"),
        ("y ~ x", {"family": "negbin", "dispersion": "~ (1 | g)"}, cf.FormulaError, "only the count and zero parts"),
        ("y ~ (1 | g)", {"family": "quasipoisson"}, cf.OptionError, "no likelihood"),
        ("y ~ (1 | g)", {"family": "multinomial"}, cf.OptionError, "can't have random effects"),
        ("y ~ (1 | g)", {"link": "identity"}, cf.OptionError, "Use the log link"),
        ("y ~ (1 | g)", {"scale": "pearson"}, cf.OptionError, "use negbin"),
        ("y ~ (1 | g)", {"information": "expected"}, cf.OptionError, "observed information"),
        ("y ~ (1 | g)", {"penalty": "firth"}, cf.OptionError, "penalty="),
        ("y ~ (1 | g)", {"cov": "HC3"}, cf.OptionError, "cluster="),
        ("y ~ (1 | g)", {"cluster": "h"}, cf.OptionError, "span several values of 'h'"),
        ("y ~ (1 | g)", {"quadrature": 0}, cf.OptionError, "whole number from 1"),
        ("y ~ (x + f | g)", {"quadrature": 15}, cf.OptionError, "at most quadrature=11"),
    ],
)
def test_refusals(formula, options, error, words):
    with pytest.raises(error, match=words):
        cf.fit(formula, simulated(), **options)


def test_too_large_for_memory(monkeypatch):
    monkeypatch.setattr(fitter, "MOST_CELLS", 5000)
    with pytest.raises(cf.DataError, match=r"With 240 rows.*memory"):
        cf.fit("y ~ (1 | g)", simulated())


def test_a_fixed_fit_has_no_random_effects():
    fit = cf.fit("y ~ x", simulated())
    assert (fit.random_sd, fit.random_corr) == (None, None)
    for asked in (fit.ranef, fit.random_table, lambda: fit.predict(group="new")):
        with pytest.raises(cf.OptionError, match="needs random effects"):
            asked()


def test_hc1_multiplies_the_clustered_covariance_by_the_rows_over_their_df():
    data = {"g": np.arange(48) % 12, "x": np.linspace(0, 1, 48), "y": np.arange(48) % 12 + np.arange(48) % 5}
    plain, scaled = (cf.fit("y ~ x + (1 | g)", data, cluster="g", cov=cov).vcov for cov in (None, "HC1"))
    np.testing.assert_allclose(scaled, plain * (48 - 1) / (48 - 2))
