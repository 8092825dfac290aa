import numpy as np
import pytest
from scipy.special import polygamma

from countfit.numerics.special import rising_excess, rising_excess_table, trigamma


def test_trigamma_keeps_its_digits():
    x = np.geomspace(1e-100, 1e100, 5001)
    np.testing.assert_allclose(trigamma(x), polygamma(1, x), rtol=2e-15)


@pytest.mark.parametrize("shape", [1e-30, 0.02, 2.5, 299.0])
def test_running_sums_equal_the_gamma_functions(shape):
    counts = np.arange(2000.0)
    table, direct = rising_excess_table(counts, shape, 3), rising_excess(counts, shape, 3)
    for found, expected in zip(table, direct, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9 * np.abs(expected).max())
