"""The correction of the bias that absorbed effects give to binomial and negbin estimates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import countfit as cf
from tests.model.absorbed.panels import codes, panel

INVERSE_LINKS = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}


def short_panel(levels=120, size=6, link="logit", seed=0):
    """A slope of 0.8 in `b` and `y`, and a theta of 2."""
    rng = np.random.default_rng(seed)
    g, t = np.divmod(np.arange(levels * size), size)
    effect = rng.normal(0, 0.5, levels)[g]
    x = effect + rng.normal(size=len(g))
    eta = effect + 0.8 * x
    data = pd.DataFrame({"g": g, "t": t, "x": x, "w": rng.normal(size=len(g))})
    return data.assign(
        b=rng.binomial(1, INVERSE_LINKS[link](eta)), y=rng.poisson(np.exp(2 + eta) * rng.gamma(2, 0.5, len(g)))
    )


def is_corrected(fit):
    return "incidental" in [note.code for note in fit.corrections]


def test_a_logit_maximizes_the_profile_likelihood_plus_half_the_log_information():
    data = short_panel()
    varying = data[data.groupby("g").b.transform("nunique") == 2]

    def objective(slope):
        held = cf.fit("b ~ 1", varying, "binomial", absorb="g", offset=slope * varying.x.to_numpy(), correct=False)
        information = np.bincount(pd.factorize(varying.g)[0], held.fitted * (1 - held.fitted))
        return held.loglik + np.log(information).sum() / 2

    fit = cf.fit("b ~ x", data, "binomial", absorb="g")
    slope = optimize.minimize_scalar(lambda b: -objective(b), bounds=(0.3, 1.5), options={"xatol": 1e-6}).x
    curvature = (2 * objective(slope) - objective(slope - 0.01) - objective(slope + 0.01)) / 0.01**2
    assert (fit.coef["x"], fit.se["x"]) == pytest.approx((slope, curvature**-0.5), rel=1e-4)
    assert fit.test("x", method="lr").statistic == pytest.approx(2 * (objective(slope) - objective(0)))
    assert is_corrected(fit)
    assert "incidental" not in codes(fit)


def test_theta_is_that_of_cox_and_reid():
    data = short_panel(60, 3)
    means = data.groupby("g").y.mean()
    data = data[means[data.g].to_numpy() > 0]
    means = means[means > 0]

    def adjusted(theta):
        loglik = stats.nbinom.logpmf(data.y, theta, theta / (theta + means[data.g].to_numpy())).sum()
        return loglik - np.log(means * theta / (theta + means)).sum() / 2

    expected = optimize.minimize_scalar(lambda theta: -adjusted(theta), bounds=(0.1, 20)).x
    assert cf.fit("y ~ 1", data, "negbin", absorb="g").theta == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("absorb", ["g", ["g", "t"]])
@pytest.mark.parametrize("link", INVERSE_LINKS)
def test_the_slope_is_near_the_truth(link, absorb):
    fit = cf.fit("b ~ x", short_panel(2_000, 8, link), "binomial", link=link, absorb=absorb)
    assert abs(fit.coef["x"] - 0.8) < 2.5 * fit.se["x"]
    assert fit.update(correct=False).coef["x"] > 0.8 + 4 * fit.se["x"]


def test_theta_is_near_the_truth_with_two_rows_a_level():
    fit = cf.fit("y ~ x", short_panel(3_000, 2), "negbin", absorb="g")
    assert fit.theta == pytest.approx(2, rel=0.1)
    assert fit.update(correct=False).theta > 3.5


def test_a_theta_from_few_rows_gives_t():
    few, many = (cf.fit("y ~ x", short_panel(levels, 4), "negbin", absorb="g") for levels in (4, 40))
    assert (few.df_test["x"], many.df_test["x"]) == (16 - 4 - 1, np.inf)


def test_overdispersion_that_the_effects_hide_is_found():
    rng = np.random.default_rng(0)
    data = {"g": np.arange(4_000) // 2, "y": rng.poisson(rng.gamma(10, 0.5, 4_000))}
    fit = cf.fit("y ~ 1", data, "negbin", absorb="g")
    assert fit.update(correct=False).alpha == 0
    assert fit.alpha == pytest.approx(0.1, abs=0.03)
    assert "boundary" not in codes(fit)


def test_a_dispersion_can_leave_its_limit_in_only_some_rows():
    rng = np.random.default_rng(0)
    mixed = rng.poisson(rng.gamma(10, 0.5, 4_000))
    data = {"g": np.arange(4_400) // 2, "even": np.arange(4_400) >= 4_000, "y": np.r_[mixed, rng.binomial(6, 0.8, 400)]}
    fit = cf.fit("y ~ 1", data, "negbin", absorb="g", dispersion="~ even")
    alone = cf.fit("y ~ 1", {"g": data["g"][:4_000], "y": mixed}, "negbin", absorb="g")
    np.testing.assert_allclose(fit.coef, [np.log(alone.theta), np.inf], 1e-5)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("b", {"family": "binomial"}),
        ("b", {"family": "binomial", "link": "probit", "absorb": ["t", "g"]}),
        ("y", {"family": "negbin", "absorb": ["t", "g"]}),
        ("y", {"family": "negbin", "dispersion": "~ w"}),
    ],
)
def test_every_result_is_at_the_corrected_estimates(response, options, tmp_path):
    data = short_panel(60)
    fit = cf.fit(f"{response} ~ x + w", data, **({"absorb": "g"} | options))
    assert is_corrected(fit)
    near = f"x = {fit.coef['x'] + 0.02 * fit.se['x']}"
    assert fit.test(near, method="lr").statistic == pytest.approx(0.02**2, rel=0.01)
    assert fit.test(near, method="score").statistic == pytest.approx(0.02**2, rel=0.2)
    effects = sum(values[data[name]].to_numpy() for name, values in fit.absorbed_effects().items())
    inverse = np.exp if response == "y" else INVERSE_LINKS[options.get("link", "logit")]
    np.testing.assert_allclose(inverse(effects + data[["x", "w"]] @ fit.coef[["x", "w"]]), fit.fitted, 1e-8, 1e-12)
    fit.save(tmp_path / "model.json")
    loaded = cf.load(tmp_path / "model.json")
    assert (str(loaded), loaded.corrections) == (str(fit), fit.corrections)
    np.testing.assert_allclose(loaded.predict(data), fit.predict(data), 1e-8)
    for again in (cf.load(tmp_path / "model.json", data=data[::-1]), pickle.loads(pickle.dumps(fit))):
        assert again.test("x", method="lr").statistic == pytest.approx(fit.test("x", method="lr").statistic)


def test_resamples_are_corrected_too():
    fit = cf.fit("b ~ x", short_panel(300), "binomial", absorb="g")
    assert abs(fit.bootstrap(20, seed=0).draws["x"].mean() - fit.coef["x"]) < fit.se["x"]


def test_the_correction_adds_nothing_to_the_variance_between_large_clusters():
    data = short_panel(6_000, 8).assign(c=lambda d: d.g // 100)
    fit = cf.fit("b ~ x", data, "binomial", absorb="g")
    assert fit.update(cluster="c").se["x"] == pytest.approx(fit.se["x"], rel=0.25)


def test_the_same_observations_in_other_forms_have_the_same_estimates():
    data = short_panel().assign(x=lambda d: 1.0 * (d.x > 0), c=lambda d: d.g // 3)
    cells = data.groupby(["g", "x"]).b.agg(["sum", "size"]).reset_index().set_axis(["g", "x", "k", "n"], axis=1)
    counted = data.groupby(["g", "x", "b"]).size().reset_index(name="n")
    fit = cf.fit("b ~ x", data, "binomial", absorb="g")
    assert is_corrected(fit)
    for other in (
        cf.fit("cbind(k, n - k) ~ x", cells, "binomial", absorb="g"),
        cf.fit("b ~ x", counted, "binomial", absorb="g", freq="n"),
        cf.fit("b ~ x", data, "binomial", absorb=["g", "c"]),
    ):
        np.testing.assert_allclose(other.table().iloc[:, :2], fit.table().iloc[:, :2], 1e-5)


def test_the_unit_of_a_weight_doesnt_matter():
    data = short_panel(60, 3).assign(v=lambda d: np.exp(d.w / 2), big=lambda d: 900 * d.v)
    small, big = (cf.fit("y ~ x", data, "negbin", absorb="g", weights=name) for name in ("v", "big"))
    assert is_corrected(big)
    assert (big.theta, big.se["x"]) == pytest.approx((small.theta, small.se["x"]), rel=1e-4)


def test_shares_that_vary_less_than_trials_arent_corrected_as_those_are():
    data = short_panel().assign(p=lambda d: special.expit(0.8 * d.x + 0.1 * d.w))
    assert cf.fit("p ~ x", data, "quasibinomial", absorb="g").coef["x"] == pytest.approx(0.8, abs=0.02)


def test_infinite_and_aliased_columns_leave_the_rest_corrected():
    data = short_panel().assign(s=lambda d: 1.0 * ((d.b == 0) & (d.w > 1.5)), c=lambda d: np.sin(d.g))
    fit = cf.fit("b ~ x + s + c", data, "binomial", absorb="g")
    rest = cf.fit("b ~ x", data[data.s == 0], "binomial", absorb="g")
    assert is_corrected(fit)
    np.testing.assert_allclose(fit.coef, [rest.coef["x"], -np.inf, np.nan], 1e-5)


def test_pairs_of_binary_rows_are_refused():
    data = short_panel(1_000, 2)
    with pytest.raises(cf.DataError, match=r"2.0 observations per absorbed level.*\(1 \| g\).*correct=False"):
        cf.fit("b ~ x", data, "binomial", absorb="g")
    assert "incidental" in codes(cf.fit("b ~ x", data, "binomial", absorb="g", correct=False))


@pytest.mark.parametrize(("response", "family"), [("b", "binomial"), ("y", "negbin"), ("y", "poisson")])
def test_long_levels_keep_maximum_likelihood(response, family):
    fit = cf.fit(f"{response} ~ w", panel(levels=(4,)), family, absorb="g")
    assert not is_corrected(fit)
    assert fit.coef.equals(fit.update(correct=False).coef)


def test_checks_are_still_refused():
    with pytest.raises(cf.OptionError, match="biased"):
        cf.fit("y ~ x", short_panel(40), "negbin", absorb="g").gof()


def test_likelihoods_that_dont_compare_arent_tested():
    fit = cf.fit("y ~ x + w", short_panel(40), "negbin", absorb="g")
    assert np.isnan(cf.compare(fit.update("y ~ x"), fit).p_value).all()
    assert np.isnan(fit.update(family="poisson").overdispersion().p_value.get("lr", np.nan))


@pytest.mark.slow
def test_without_a_modified_maximum_the_fit_keeps_maximum_likelihood_and_says_so():
    rng = np.random.default_rng(15)
    x = rng.normal(size=120)
    data = {"g": np.arange(120) // 4, "x": x, "y": rng.poisson(np.exp(1.5 + 0.3 * x))}
    fit = cf.fit("y ~ x", data, "negbin", absorb="g", dispersion="~ x")
    plain = fit.update(correct=False)
    assert fit.coef.equals(plain.coef)
    assert "incidental" not in [note.code for note in fit.corrections]
    (note,) = (note for note in fit.notes if note.code == "incidental")
    assert note in plain.notes
