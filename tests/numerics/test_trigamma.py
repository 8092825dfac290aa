import numpy as np
from scipy.special import polygamma

from countfit.numerics.special import trigamma


def test_trigamma_keeps_its_digits():
    x = np.geomspace(1e-100, 1e100, 5001)
    np.testing.assert_allclose(trigamma(x), polygamma(1, x), rtol=2e-15)
