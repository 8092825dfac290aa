import numpy as np
import pytest
from scipy.special import gammaln, softmax

from countfit.numerics.compoisson_series import moments


@pytest.mark.parametrize("nu", [0.0, 0.02, 0.28, 1.0, 4.0, 1100.0, 1e4])
@pytest.mark.parametrize("mu", [1e-6, 0.3, 2.5, 3.0, 4.35, 10.0, 17.2, 60.0])
def test_the_solved_rate_gives_the_mean(mu, nu):
    log_lambda = moments(np.array([mu]), np.array([nu]))[0, 0]
    k = np.arange(5000)
    assert softmax(k * log_lambda - nu * gammaln(k + 1)) @ k == pytest.approx(mu, rel=1e-10)
