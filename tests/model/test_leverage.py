import numpy as np
import pytest

import countfit as cf


def leverage(fit):
    return fit._estimate.collect(fit._estimate.leverage)


@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_leverage_is_the_diagonal_of_the_hat_matrix(family):
    data = cf.datasets.load("crabs")
    fit = cf.fit("satellites ~ width + dark", data, family)
    mu = fit.fitted.to_numpy()
    rooted = np.column_stack([mu**0, data.width, data.dark]) * np.sqrt(mu / (1 + (fit.alpha or 0) * mu))[:, None]
    np.testing.assert_allclose(leverage(fit), (np.linalg.qr(rooted)[0] ** 2).sum(axis=1), rtol=1e-8)


@pytest.mark.parametrize("family", ["poisson", "zip", "zinb", "hurdle_negbin", "negbin1"])
def test_leverages_of_all_copies_add_to_the_number_of_coefficients(family):
    data = cf.datasets.load("articles").assign(n=lambda d: 1 + d.index % 3)
    fit = cf.fit("art ~ ment + fem" + " | ment" * family.startswith("z"), data, family, freq="n")
    assert leverage(fit) @ data.n == pytest.approx(len(fit.coef))
