import numpy as np
import pytest

import countfit as cf
from countfit.analysis.boundary_score import boundary_score, gains_nothing
from tests.checking.examples import counts


@pytest.mark.parametrize(
    ("smaller", "larger", "k", "side", "theta", "zeros"),
    [
        ("poisson", "negbin", 1, 1, 120, 0),
        ("poisson", "negbin1", 1, 1, 120, 0),
        ("poisson", "zip", 1, -1, None, 0.02),
        ("negbin", "zinb", 2, -1, 4, 0.06),
        ("zip", "zinb", 1, 1, 100, 0.2),
        ("hurdle_poisson", "hurdle_negbin", 1, 1, 100, 0.2),
    ],
)
def test_the_score_is_near_the_root_of_the_likelihood_ratio(smaller, larger, k, side, theta, zeros):
    data = counts(20_000, 0.8 if side < 0 else 4, theta, zeros)
    null, wider = (cf.fit("y ~ x", data, family)._estimate for family in (smaller, larger))
    root = np.sqrt(2 * (wider.loglik - null.loglik))
    assert root > 1
    assert boundary_score(wider.family, k, side, null) == pytest.approx(root, rel=0.15)


def test_one_outlying_zero_is_a_gain():
    data = counts(2_000, 40)
    data.loc[0, "y"] = 0
    poisson, inflated = cf.fit("y ~ x", data), cf.fit("y ~ x | 1", data, "zip")
    assert inflated.bic < poisson.bic
    assert not gains_nothing("y ~ x | 1", inflated._estimate.options, poisson._estimate)


def test_a_model_that_gains_nothing_on_many_rows_is_passed_over():
    data = counts(25_000, 4)
    analysis = cf.analyze("y ~ x", data)
    assert analysis.recommended == "poisson"
    assert "no gain over poisson" in analysis.skipped["negbin"]
    assert cf.analyze("y ~ x", data, ["negbin"]).best.aic > analysis.best.aic
