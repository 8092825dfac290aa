"""A profile's search takes few refits, and its bounds are still where the likelihood ratio says."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import countfit as cf
from countfit.inference import profile_search
from countfit.solver.likelihood import Likelihood


def test_saving_shares_refits_among_the_levels(monkeypatch, tmp_path):
    fit = cf.fit("y ~ 0 + g", pd.DataFrame({"g": list("aaaabbbb"), "y": [0, 0, 0, 0, 3, 9, 1, 14]}), "poisson")
    refits = []
    restricted = profile_search.restricted
    monkeypatch.setattr(profile_search, "restricted", lambda *given: refits.append(given) or restricted(*given))
    fit.save(tmp_path / "fit.json")
    assert 0 < len(refits) < 30
    for level in (0.5, 0.95, 0.999):
        # Four zeros have the likelihood ratio 8 exp(b).
        bound = cf.load(tmp_path / "fit.json").table(level).conf_high.iloc[0]
        assert bound == pytest.approx(np.log(stats.chi2.ppf(level, 1) / 8), abs=1e-7)


def test_the_profile_of_a_step_follows_its_ridge(monkeypatch):
    rng = np.random.default_rng(0)
    z = rng.normal(size=500)
    y = rng.poisson(6, 500) * (z < 0.6)
    fit = cf.fit("y ~ 1 | z", pd.DataFrame({"y": y, "z": z}), "zip")
    passes = []
    evaluate = Likelihood.evaluate
    monkeypatch.setattr(Likelihood, "evaluate", lambda *given, **named: passes.append(1) or evaluate(*given, **named))
    slope = fit.table().conf_low["zero:z"]
    assert len(passes) < 500

    def minus_loglik(free):
        logit = slope * (z - free[1])
        counted = special.log_expit(-logit) + stats.poisson.logpmf(y, free[0])
        return -np.where(y == 0, np.logaddexp(special.log_expit(logit), counted), counted).sum()

    least = optimize.minimize(minus_loglik, [6.0, 0.6], method="Nelder-Mead", tol=1e-9).fun
    assert 2 * (fit.loglik + least) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_a_finite_coefficient_beside_an_infinite_one_has_the_profile_of_the_other_rows(family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=60), "g": list("abc") * 20})
    data["y"] = rng.negative_binomial(2, 2 / (2 + np.exp(1 + 0.5 * data.x))) * (data.g != "c")
    whole, others = (cf.fit("y ~ x + g", rows, family, correct=False) for rows in (data, data[data.g != "c"]))
    assert whole.confint("x").to_numpy() == pytest.approx(others.confint("x").to_numpy(), abs=1e-6)


def test_a_step_in_many_rows_has_a_finite_bound_on_its_intercept():
    rng = np.random.default_rng(1)
    z = rng.normal(size=20_000)
    y = rng.poisson(2, len(z)) * (z < 0.6)
    table = cf.fit("y ~ 1 | z", pd.DataFrame({"y": y, "z": z}), "zip").table()
    # Both bounds lie on one ridge, along which the step stays in its place.
    assert table.conf_high["zero:Intercept"] / table.conf_low["zero:z"] == pytest.approx(-0.6, abs=1e-3)
