import numpy as np
import pandas as pd
import pytest

import countfit as cf


@pytest.mark.parametrize("family", ["poisson", "negbin", "zip", "multinomial"])
def test_a_draw_is_the_fit_to_its_resample(quine, family):
    formula = "Age ~ Eth" if family == "multinomial" else "Days ~ Eth + row"
    rng, found = np.random.default_rng(7), cf.fit(formula, quine, family).bootstrap(3, seed=7)
    for draw in found.draws.to_numpy():
        want = cf.fit(formula, quine.iloc[rng.integers(146, size=146)], family).coef
        np.testing.assert_allclose(draw[: len(want)], want, rtol=1e-6, atol=1e-9)


def test_each_kind_estimates_its_own_standard_error(quine):
    data = pd.concat([quine] * 3)
    fit = cf.fit("Days ~ Eth", data, "poisson")
    for found, want in [
        (fit.bootstrap(400, "parametric"), fit.se),
        (fit.bootstrap(400), fit.update(cov="HC0").se),
        (fit.bootstrap(400, cluster="row"), fit.update(cluster="row").se),
    ]:
        np.testing.assert_allclose(found.table().std_error, want, rtol=0.12)


@pytest.mark.parametrize("kind", ["case", "parametric"])
def test_freq_equals_repeated_rows(fit_of_family, kind):
    counted, repeated = fit_of_family("negbin", freq="n"), fit_of_family("negbin", repeat=True)
    pd.testing.assert_frame_equal(counted.bootstrap(5, kind).draws, repeated.bootstrap(5, kind).draws)


def test_intervals_are_order_statistics_and_seeds_repeat(quine):
    fit = cf.fit("Days ~ Eth", quine, "negbin")
    found = fit.bootstrap(199)
    bounds = found.table(0.9, exp=True, dispersion=True)[["conf_low", "conf_high"]]
    assert bounds.loc["Eth[T.N]"].tolist() == pytest.approx(np.exp(np.sort(found.draws["Eth[T.N]"])[[9, 189]]))
    assert bounds.loc["alpha"].tolist() == np.sort(found.draws["alpha"])[[9, 189]].tolist()
    assert fit.bootstrap(3).draws.equals(found.draws[:3])
    assert not fit.bootstrap(3, seed=1).draws.equals(found.draws[:3])


def test_a_resample_without_the_reference_level_estimates_no_contrast_with_it():
    data = pd.DataFrame({"g": ["a", *"bc" * 15], "y": [2, *[8, 32] * 15]})
    draws = cf.fit("y ~ g", data).bootstrap(20).draws
    assert 0 < draws["g[T.b]"].isna().sum() < 20
    np.testing.assert_allclose(draws.dropna(how="all"), np.log([[2, 4, 16]] * len(draws.dropna(how="all"))))


def test_infinite_refits_reach_the_interval():
    table = cf.fit("y ~ 1", {"y": [0] * 9 + [3]}).bootstrap(39).table()
    assert table.conf_low.iloc[0] == -np.inf
    assert np.isfinite(table.conf_high.iloc[0])


def test_a_mixed_model_draws_new_groups(epil):
    fit = cf.fit("y ~ lbase + (1 | subject)", epil)
    assert fit.bootstrap(25).table().std_error["lbase"] == pytest.approx(fit.se["lbase"], rel=0.4)
    with pytest.raises(cf.OptionError, match="parametric"):
        fit.bootstrap(5, "case")


def test_a_parametric_bootstrap_needs_a_distribution(quine):
    for options in ({"family": "quasipoisson"}, {"scale": "pearson"}):
        with pytest.raises(cf.OptionError, match="negbin"):
            cf.fit("Days ~ 1", quine, **options).bootstrap(5, "parametric")


def test_a_weighted_row_is_simulated_as_the_total_that_it_averages():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=60), "t": rng.integers(5, 30, 60)})
    data["y"], data["s"] = rng.poisson(data["t"] * np.exp(0.05 * data["x"])), rng.binomial(3, 0.4, 60)
    data = data.assign(rate=data["y"] / data["t"], f=3 - data["s"])
    for weighted, totals in [
        (cf.fit("rate ~ x", data, weights="t"), cf.fit("y ~ x", data, exposure="t")),
        (cf.fit("cbind(s, f) ~ x", data, "binomial", weights="t"), cf.fit("cbind(s * t, f * t) ~ x", data, "binomial")),
    ]:
        draws = [fit.bootstrap(10, kind="parametric").draws for fit in (weighted, totals)]
        np.testing.assert_allclose(*draws, atol=1e-6)
        tests = [fit.test("x", method="lr", bootstrap=19) for fit in (weighted, totals)]
        assert tests[0].p_value == tests[1].p_value


def test_a_two_way_bootstrap_resamples_both_clusterings():
    """All the variation lies between the second clusters, so resampling only the first would find none."""
    data = {"a": np.repeat(np.arange(25), 30), "b": np.tile(np.arange(30), 25), "y": np.tile(np.arange(30), 25)}
    found = cf.fit("y ~ 1", data, "poisson", cluster=["a", "b"]).bootstrap(300).table().std_error.iloc[0]
    assert found == pytest.approx(np.std(np.arange(30)) / np.sqrt(30) / 14.5, rel=0.15)
