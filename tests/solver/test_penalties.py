"""A smooth penalty needs only its terms: a ridge, defined here, against a direct maximization."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import countfit as cf
from countfit.solver.accumulate import Sums
from countfit.solver.objective import PenaltyTerms
from countfit.solver.penalties import Penalty

STRENGTH = 2.0


class Ridge(Penalty):
    label = "a ridge penalty"

    def terms(self, design):
        penalized = ~np.isin(np.arange(design.size), design.intercepts)
        slopes = design.from_user(np.eye(design.size)[penalized])
        precision = STRENGTH * slopes.T @ slopes
        return PenaltyTerms(
            lambda point: Sums(-point @ precision @ point / 2, -precision @ point, precision), penalized
        )


def data():
    """With a level of only zeros and a repeated column, neither of which has an estimate without the penalty."""
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"x": rng.normal(10, 2, 80), "empty": np.arange(80) < 10})
    return table.assign(copy=table.x, y=rng.binomial(3, 0.5, 80) * ~table["empty"])


def directly(table):
    columns = np.column_stack([np.ones(len(table)), table[["x", "copy", "empty"]]]).astype(float)
    ridge = STRENGTH * np.array([0.0, 1, 1, 1])

    def loss(beta):
        eta = columns @ beta
        return np.exp(eta).sum() - table.y @ eta + ridge @ beta**2 / 2, columns.T @ (
            np.exp(eta) - table.y
        ) + ridge * beta

    return minimize(loss, np.zeros(4), jac=True, method="BFGS", options={"gtol": 1e-9}).x


@pytest.mark.parametrize("method", ["newton", "fisher"])
def test_ridge_estimates(method):
    fit = cf.fit("y ~ x + copy + empty", data(), penalty=Ridge(), method=method)
    assert fit.coef.tolist() == pytest.approx(directly(data()), abs=1e-5)


def test_an_unpenalized_parameter_still_reaches_its_limit():
    table = data()[10:]
    fit = cf.fit("y ~ x + copy", table, family="negbin", penalty=Ridge())
    assert fit.theta == np.inf
    assert fit.coef.tolist() == pytest.approx(directly(table)[:3], abs=1e-5)
