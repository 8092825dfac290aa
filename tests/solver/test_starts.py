"""Starts from samples save passes over the rows, and leave the maximum where it is."""

import numpy as np
import pandas as pd
import pytest

import countfit as cf
from countfit.solver import rough_maxima


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_sample_corrects_the_step_from_all_rows(monkeypatch, family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200_000, 3)), columns=["a", "b", "c"])
    mean = np.exp(0.5 * data["a"] - 0.3 * data["b"])
    data["y"] = rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean / (1 + mean))
    steps = []
    corrected_step = rough_maxima._corrected_step

    def recorded(count, sample, likelihood, free, sums, scaling):
        better = corrected_step(count, sample, likelihood, free, sums, scaling)
        steps.extend([free + np.linalg.solve(sums.information, sums.gradient), better.free])
        return better

    monkeypatch.setattr(rough_maxima, "_corrected_step", recorded)
    fit = cf.fit("y ~ a + b + c", data, family)
    plain, corrected = (np.abs(step - fit.coef.to_numpy()).max() for step in steps)
    assert corrected < plain / 3

    monkeypatch.setattr(rough_maxima, "_corrected_step", lambda *arguments: None)
    pd.testing.assert_frame_equal(fit.table(), cf.fit("y ~ a + b + c", data, family).table(), rtol=1e-6)


@pytest.mark.parametrize(("seed", "rows", "mean"), [(48, 100, 0.5), (112, 300, 0.5)])
def test_a_step_is_found_beyond_a_steep_local_maximum(seed, rows, mean):
    rng = np.random.default_rng(seed)
    x, z, _ = rng.normal(size=(3, rows))
    y = rng.poisson(mean * np.exp(0.3 * x) * rng.gamma(2, 0.5, rows)) * (z < 0.6)
    data = pd.DataFrame({"x": x, "z": z, "y": y})
    fit = cf.fit("y ~ x | z", data, "zinb", correct=False)
    # At the step, the rows beyond the last positive count are certain, and the others are not inflated.
    counted = cf.fit("y ~ x", data[z <= z[y > 0].max()], "negbin", correct=False)
    assert fit.coef["zero:z"] == np.inf
    assert fit.loglik == pytest.approx(counted.loglik, abs=1e-7)
    assert fit.coef["x"] == pytest.approx(counted.coef["x"], abs=1e-6)
