"""The checks of a fit with `cluster=` or HAC errors, on correlated rows that have the family's distribution."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import countfit as cf
from countfit.checking.clustered_terms import design_effects
from countfit.checking.frequencies import frequency_test


def correlated(seed, curve=0.0):
    rng = np.random.default_rng(seed)
    g = np.arange(800) // 20
    x = rng.normal(size=800)
    shares = stats.norm.cdf(0.7 * rng.normal(size=40)[g] + np.sqrt(0.51) * rng.normal(size=800))
    return pd.DataFrame(
        {"g": g, "b": g % 4, "x": x, "y": stats.poisson.ppf(shares, 3 * np.exp(0.3 * x + curve * x**2))}
    )


def test_totals_by_a_trait_of_the_clusters_hold_their_level():
    fits = [cf.fit("y ~ x", correlated(seed), "poisson", cluster="g") for seed in range(20)]
    assert sum(fit.gof(by="b").loc["pearson", "p_value"] <= 0.05 for fit in fits) <= 3
    assert sum(fit.update(cluster=None).gof(by="b").loc["pearson", "p_value"] <= 0.05 for fit in fits[:8]) >= 5


def test_a_wrong_mean_is_still_found():
    fit = cf.fit("y ~ x", correlated(0, 0.15), "poisson", cluster="g")
    assert fit.gof(by="fitted").loc["pearson", "p_value"] <= 0.01


def test_rows_repeated_in_their_cluster_have_that_design_effect():
    rng = np.random.default_rng(0)
    once = pd.DataFrame({"g": range(400), "x": rng.normal(size=400), "y": rng.poisson(1.5, 400)})
    single = cf.fit("y ~ x", once, "poisson")
    repeated = cf.fit("y ~ x", pd.concat([once] * 5), "poisson", cluster="g")
    assert [each.at(0.0) for each in design_effects(repeated._estimate, 0)] == pytest.approx([5, 5, 5], rel=0.01)
    for check in ("zero_inflation", "overdispersion"):
        expected, found = (getattr(fit, check)().loc["score", "p_value"] for fit in (single, repeated))
        assert found == pytest.approx(expected, rel=0.1)


def with_poisson_margins(normals, rng, effects=0.0):
    """Rows that are Poisson one by one, and correlated as these standard normals are."""
    rows = np.arange(len(normals))
    x = rng.normal(size=len(rows))
    y = stats.poisson.ppf(stats.norm.cdf(normals), 2 * np.exp(0.3 * x + effects))
    return pd.DataFrame({"y": y, "x": x, "t": rows, "g": rows // 40, "f": rows % 40, "b": rows // 80 % 3})


def in_twelve_clusters(seed, effects=0.0):
    rng = np.random.default_rng(seed)
    return with_poisson_margins((rng.normal(size=12).repeat(40) + rng.normal(size=480)) / 2**0.5, rng, effects)


def in_series(seed):
    rng = np.random.default_rng(seed)
    return with_poisson_margins(signal.lfilter([0.6], [1, -0.8], rng.normal(size=530))[50:], rng)


def test_few_clusters_that_chance_made_alike_show_no_lack_of_zeros():
    checks = [cf.fit("y ~ x", in_twelve_clusters(seed), "poisson", cluster="g").zero_inflation() for seed in range(40)]
    assert sum(check.loc["score", "p_value"] <= 0.05 for check in checks) <= 2
    assert sum(check.loc["simulated", "p_under"] <= 0.05 for check in checks) <= 2


def test_the_frequencies_of_clustered_counts_hold_their_level_and_show_a_heap():
    def p_value(data):
        return frequency_test(cf.fit("y ~ x", data, "poisson", cluster="g")._estimate).p_value

    assert min(p_value(in_twelve_clusters(seed)) for seed in range(20)) > 0.01
    assert p_value(in_twelve_clusters(0).replace({"y": {3: 2}})) < 0.01


def test_a_few_large_clusters_show_no_under_dispersion():
    g = np.repeat(np.arange(12), [10] * 9 + [130] * 3)
    rng = np.random.default_rng(0)
    rejected = 0
    for _ in range(20):
        data = with_poisson_margins((rng.normal(size=12)[g] + rng.normal(size=480)) / 2**0.5, rng).assign(g=g)
        rejected += cf.fit("y ~ x", data, "poisson", cluster="g").overdispersion().loc["pearson", "p_under"] <= 0.05
    assert rejected <= 1


def test_checks_of_a_series_hold_their_level():
    fits = [cf.fit("y ~ x", in_series(seed), "poisson", cov="HAC", time="t") for seed in range(20)]
    assert sum(fit.gof(by="b").loc["pearson", "p_value"] <= 0.05 for fit in fits) <= 3
    assert sum(fit.overdispersion().loc["pearson", ["p_value", "p_under"]].min() <= 0.025 for fit in fits) <= 2
    wide = in_series(0).assign(y=lambda data: data.y * 2)
    assert cf.fit("y ~ x", wide, "poisson", cov="HAC", time="t").overdispersion().loc["pearson", "p_value"] < 0.01


def test_clusters_are_allowed_for_beside_absorbed_effects():
    data = in_twelve_clusters(0, np.tile(np.linspace(-0.4, 0.4, 40), 12))
    absorbed = cf.fit("y ~ x", data, "poisson", cluster="g", absorb="f")
    repeated = cf.fit("y ~ x", pd.concat([data] * 5), "poisson", cluster="t", absorb="f")
    assert [each.at(0.0) for each in design_effects(repeated._estimate, 0)] == pytest.approx([5, 5, 5], rel=0.01)
    assert absorbed.gof(by="b").loc["pearson", "p_value"] > 0.05
    assert absorbed.update(cluster=None).gof(by="b", draws=19).loc["pearson", "p_value"] <= 0.05
    assert np.isnan(absorbed.overdispersion().loc["pearson", "p_under"])


def test_a_wrong_mean_is_found_beside_absorbed_effects():
    fit = cf.fit("y ~ x", correlated(0, 0.15), "poisson", cluster="g", absorb="g")
    assert fit.gof(by="x").loc["pearson", "p_value"] <= 0.01


def test_a_refit_to_collapsed_rows_allows_for_the_clusters():
    data = correlated(0).assign(b=lambda rows: rows["g"] % 6)
    clustered = cf.fit("y ~ x", data, "poisson", cluster="g")
    p_values = [clustered.gof(by="b", refit=refit).loc["pearson", "p_value"] for refit in (True, False)]
    assert p_values[0] == p_values[1] > 0.05
    assert clustered.update(cluster=None).gof(by="b", refit=True).loc["pearson", "p_value"] < 0.01


def test_a_multinomials_rows_repeated_in_their_cluster_count_once():
    rng = np.random.default_rng(0)
    once = pd.DataFrame({"g": range(400), "x": rng.normal(size=400), "y": rng.choice(list("abc"), 400)})
    single = cf.fit("y ~ x", once, "multinomial").gof(by="x", bins=5)
    repeated = cf.fit("y ~ x", pd.concat([once] * 5), "multinomial", cluster="g").gof(by="x", bins=5, draws=999)
    assert repeated.loc["pearson", "p_value"] == pytest.approx(single.loc["pearson", "p_value"], abs=0.06)


def test_totals_among_very_few_clusters_say_that_they_show_nothing():
    fit = cf.fit("y ~ x", in_twelve_clusters(0), "poisson", cluster="b")
    assert "so few clusters" in fit.gof(by="x").verdict


@pytest.mark.parametrize(("sizes", "is_weak"), [([20] * 12, False), ([100, 100] + [4] * 10, True)])
def test_totals_that_agree_among_few_large_clusters_are_qualified(sizes, is_weak):
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(size=240), "y": rng.poisson(2.0, 240), "g": np.repeat(np.arange(12), sizes)}
    verdict = cf.fit("y ~ x", rows, "poisson", cluster="g").gof(by="x").verdict
    assert ("can't show a fault" in verdict) == is_weak
