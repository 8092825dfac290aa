"""Starting values and the trace of a fit, against Newton's and Fisher's steps as the textbook writes them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson

import countfit as cf
from countfit.model.fitting import fit_model
from countfit.model.iterations import trace
from countfit.model.options import Options

RNG = np.random.default_rng(3)
DATA = pd.DataFrame({"x": RNG.uniform(1, 5, 120), "g": np.arange(120) % 8})
DATA["y"] = RNG.poisson(3 + 2 * DATA.x)
X = np.column_stack([np.ones(120), DATA.x])


def traced(formula="y ~ x", **options):
    estimate = fit_model(formula, DATA, Options(**options))
    return estimate, trace(estimate)


@pytest.mark.parametrize("method", ["newton", "fisher"])
def test_steps_are_the_textbooks(method):
    _, steps = traced(link="identity", start=[4.0, 1.5], method=method)
    beta = np.array([4.0, 1.5])
    y = DATA.y.to_numpy()
    for iteration in range(3):
        mu = X @ beta
        assert steps.loc[iteration, ["Intercept", "x"]].tolist() == pytest.approx(beta)
        assert steps.loglik[iteration] == pytest.approx(poisson.logpmf(y, mu).sum())
        assert steps.deviance[iteration] == pytest.approx(2 * (poisson.logpmf(y, y) - poisson.logpmf(y, mu)).sum())
        weights = y / mu**2 if method == "newton" else 1 / mu
        beta = beta + np.linalg.solve((X.T * weights) @ X, X.T @ (y / mu - 1))
    assert steps.step[0] == method


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"family": "negbin"}),
        ("y ~ x", {"penalty": "firth"}),
        ("y ~ x", {"absorb": "g"}),
        ("y ~ x + (1 | g)", {"quadrature": 1}),
    ],
)
def test_a_start_changes_the_way_and_not_the_end(formula, options):
    default, _ = traced(formula, **options)
    estimate, steps = traced(formula, start={"x": 0.125}, **options)
    assert estimate.coefficients == pytest.approx(default.coefficients, abs=1e-5)
    assert steps.x.iloc[-1] == pytest.approx(estimate.coefficients[estimate.names.index("x")], abs=1e-4)
    assert steps.x[0] == pytest.approx(0.125)
    assert estimate.options.start is None


@pytest.mark.parametrize(
    ("start", "message"),
    [([1.0], "2 finite numbers"), ([1.0, np.nan], "finite"), ("ab", "finite"), ({"z": 1.0}, "'z', which is no")],
)
def test_bad_starts_are_refused(start, message):
    with pytest.raises(cf.OptionError, match=message):
        traced(start=start)
