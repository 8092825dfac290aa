import numpy as np
import pandas as pd
import pytest

import countfit as cf
from tests.checking.examples import counts


def test_a_gaussian_test_is_the_textbook_f_test():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(0, 3, 24), "z": rng.normal(size=24), "y": rng.normal(size=24)})
    check = cf.fit("y ~ x + z", data, "gaussian").specification()
    for row, term in {"curvature in x": "I(x^2)", "interaction x:z": "x:z"}.items():
        larger = cf.fit(f"y ~ x + z + {term}", data, "gaussian").table().loc[term]
        assert check.loc[row, "p_value"] == pytest.approx(larger["p_value"])


def test_absorbed_effects_give_the_test_of_their_factor():
    data = counts(28, 8, spread=0.5)
    absorbed = cf.fit("y ~ x + z", data, "poisson", absorb="g").specification()
    entered = cf.fit("y ~ x + z + factor(g)", data, "poisson").specification()
    np.testing.assert_allclose(absorbed["statistic"], entered.loc[absorbed.index, "statistic"], rtol=1e-4)


def test_in_a_linear_mixed_model_the_score_is_near_walds():
    rng = np.random.default_rng(1)
    g = np.arange(600) // 3
    data = pd.DataFrame({"g": g, "x": g % 3, "y": rng.normal(size=200)[g] + rng.normal(size=600) + 0.3 * (g % 3 == 1)})
    score = cf.fit("y ~ x + (1 | g)", data, "gaussian").specification().loc["curvature in x", "statistic"]
    wald = cf.fit("y ~ x + I(x^2) + (1 | g)", data, "gaussian").table().loc["I(x^2)", "statistic"] ** 2
    assert score == pytest.approx(wald, rel=0.15)


def test_frequencies_are_repeated_rows():
    data = counts(120, 3, theta=2).assign(x=lambda d: d["x"].clip(-1, 1).round(), z=lambda d: d["z"] > 0)
    grouped = cf.fit("y ~ x + z", data, freq="times").specification()
    single = cf.fit("y ~ x + z", data.loc[data.index.repeat(data["times"])]).specification()
    np.testing.assert_allclose(grouped["statistic"], single["statistic"], rtol=1e-6)


def test_overdispersion_does_not_pass_for_a_wrong_mean():
    checks = [cf.fit("y ~ x + z", counts(200, 5, 0.7, seed=seed), "poisson").specification() for seed in range(40)]
    assert 0 < (pd.concat(checks)["p_value"] <= 0.1).mean() <= 0.1


def test_an_interaction_is_not_taken_for_curvature_in_correlated_predictors():
    rng = np.random.default_rng(2)
    x = rng.normal(size=1_000)
    z = 0.7 * x + 0.7 * rng.normal(size=1_000)
    check = cf.fit("y ~ x + z", {"x": x, "z": z, "y": rng.poisson(5 * np.exp(-0.25 * x * z))}).specification()
    assert check.index[check["failed"]].tolist() == ["interaction x:z"]


def test_a_curve_too_slight_to_matter_passes():
    rng = np.random.default_rng(3)
    x = rng.uniform(-1, 1, 20_000)
    check = cf.fit("y ~ x", {"x": x, "y": rng.poisson(500 * np.exp(x + 0.02 * x * x))}).specification()
    assert check["p_value"].item() < 1e-6
    assert not check["failed"].item()


def test_a_slight_curve_in_many_rows_is_called_significant_but_small():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    check = cf.fit("y ~ x", {"x": x, "y": rng.poisson(50 * np.exp(0.2 * x + 0.008 * x**2))}, "poisson").specification()
    assert check.loc["curvature in x", "p_value"] < 1e-6
    assert check.verdict == "Significant, but too small to matter: curvature in x."
