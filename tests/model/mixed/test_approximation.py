"""The `approximation` correction, against integrals on a fine even grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import countfit as cf
from tests.grouped import simulated

GRID = np.linspace(-6, 6, 121)
LOG_MASSES = stats.norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])


def rare(people, intercept, sd, seed):
    """Three binary rows for each person, and ten clinics of equal size."""
    rng = np.random.default_rng(seed)
    g = np.arange(3 * people) // 3
    clinic = g * 10 // people
    eta = intercept + rng.normal(0, sd, people)[g] + rng.normal(0, 0.5, 10)[clinic]
    return pd.DataFrame({"g": g, "clinic": clinic, "y": rng.binomial(1, special.expit(eta))})


def of_people(data, intercepts, sd):
    """Each person's log-likelihood at each of the intercepts."""
    eta = np.add.outer(intercepts, sd * GRID)
    by_events = [special.logsumexp(k * eta - 3 * np.logaddexp(0, eta) + LOG_MASSES, axis=-1) for k in range(4)]
    return np.array(by_events)[data.groupby("g").y.sum()]


def maximum(loglik, start):
    found = optimize.minimize(lambda x: -loglik(*x), start, method="Nelder-Mead", options={"xatol": 1e-3})
    return np.array([found.x[0], *np.abs(found.x[1:])])


def moves(fit, exact):
    """The distances in standard errors of the intercept and the deviations from these values."""
    table = pd.concat([fit.table(), fit.random_table()])
    return np.abs(table["estimate"] - exact) / table["std_error"]


def codes(fit):
    return [note.code for note in fit.corrections]


@pytest.fixture(scope="module")
def nested():
    return cf.fit("y ~ 1 + (1 | clinic/g)", rare(400, -4, 2, 1), "binomial")


def test_fifteen_points_are_refined_where_the_variance_is_large():
    data = rare(1500, -5, 4.5, 0)
    exact = maximum(lambda intercept, sd: of_people(data, intercept, sd).sum(), [-5, 4])
    fit = cf.fit("y ~ 1 + (1 | g)", data, "binomial")
    assert codes(fit) == ["approximation"]
    assert moves(fit, exact).max() < 0.25 < moves(fit.update(quadrature=15), exact).max()


@pytest.mark.slow
def test_nested_groups_take_quadrature_for_the_finer_one(nested):
    data = rare(400, -4, 2, 1)

    def loglik(intercept, of_clinics, sd):
        by_clinic = of_people(data, intercept + of_clinics * GRID, sd).reshape(10, 40, -1).sum(axis=1)
        return special.logsumexp(by_clinic + LOG_MASSES, axis=1).sum()

    exact = maximum(loglik, [-4, 0.5, 2])
    assert moves(nested, exact).max() < 0.25
    assert nested.loglik == pytest.approx(loglik(*exact), abs=0.1)
    assert nested.update(correct=False).coef["Intercept"] < exact[0] - 2


def test_an_explicit_quadrature_is_obeyed(nested):
    laplace = nested.update(quadrature=1)
    assert "approximation" not in codes(laplace)
    assert laplace.coef.tolist() == pytest.approx(nested.update(correct=False).coef.tolist())
    assert "adaptive quadrature, 5 points" in str(nested.update(quadrature=5))


@pytest.mark.slow
def test_comparisons_and_saved_models_keep_the_finer_approximation(nested, tmp_path):
    smaller = nested.update(". ~ 1 + (1 | g)")
    assert cf.compare(smaller, nested)["loglik"].tolist() == pytest.approx([smaller.loglik, nested.loglik], abs=0.1)
    nested.save(tmp_path / "model.json")
    loaded = cf.load(tmp_path / "model.json", data=rare(400, -4, 2, 1))
    assert loaded.corrections == nested.corrections
    assert loaded.random_sd.tolist() == pytest.approx(nested.random_sd.tolist())


@pytest.mark.slow
def test_rows_that_are_added_up_are_refined_as_the_rows_themselves():
    rng = np.random.default_rng(4)
    rows = pd.DataFrame({"g": np.repeat(np.arange(14), 12), "x": np.tile([0, 1], 84)})
    intercepts, slopes = rng.normal(0, 2, (2, 14))
    rows["y"] = 1 * (rng.random(168) < special.expit(-1.5 + intercepts[rows.g] + slopes[rows.g] * rows.x))
    whole = cf.fit("y ~ x + (x | g)", rows, "binomial")
    counted = cf.fit("y ~ x + (x | g)", rows.value_counts().reset_index(), "binomial", freq="count")
    totals = rows.groupby(["g", "x"]).y.sum().reset_index()
    as_trials = cf.fit("cbind(y, 6 - y) ~ x + (x | g)", totals, "binomial")
    for fit in (counted, as_trials):
        assert fit.coef.tolist() == pytest.approx(whole.coef.tolist(), rel=1e-4)
        assert fit.random_sd.tolist() == pytest.approx(whole.random_sd.tolist(), rel=1e-4)


def test_common_counts_keep_laplace():
    fit = cf.fit("y ~ x + (1 | g) + (1 | h)", simulated())
    assert "approximation" not in codes(fit)
    assert fit.coef.equals(fit.update(quadrature=1).coef)
