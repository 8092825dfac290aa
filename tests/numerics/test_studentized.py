import numpy as np
import pytest

from countfit.numerics.reference import p_value
from countfit.numerics.studentized import range_quantile, range_tail
from tests.reference import from_r


def test_tails_match_r():
    cases = from_r("effects")["range"]
    for q, means, df, tail in zip(*cases.values(), strict=True):
        assert range_tail(np.array(q), means, None if df == "Inf" else df) == pytest.approx(tail, abs=5e-7)


@pytest.mark.parametrize("df", [1, 2, 7, 300, 1e7, None])
def test_two_means_give_students_t_far_into_the_tail(df):
    t = np.array([0, 0.3, 2, 6, 25])
    np.testing.assert_allclose(range_tail(np.sqrt(2) * t, 2, df), p_value(t, df), rtol=1e-8)


@pytest.mark.parametrize(("means", "df", "tabled"), [(3, 1, 26.98), (5, 10, 4.654), (20, None, 5.012)])
def test_quantiles_match_the_printed_tables(means, df, tabled):
    assert range_quantile(0.05, means, df) == pytest.approx(tabled, rel=2e-4)
