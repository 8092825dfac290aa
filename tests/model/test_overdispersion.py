"""The default fit's dispersion check, and the distribution of new counts where it fails."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from tests.families.test_ranges import FORMULA, table


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"x": rng.normal(size=4000), "t": rng.uniform(0.5, 2, 4000), "n": rng.integers(1, 4, 4000)})
    return table.assign(y=rng.poisson(table["t"] * np.exp(0.3 * table["x"])))


@pytest.mark.parametrize("options", [{}, {"exposure": "t"}, {"weights": "t"}, {"freq": "n", "exposure": "t"}])
def test_the_last_pass_gives_pearsons_statistic(data, options):
    fit = cf.fit("y ~ x", data, **options)
    assert fit._estimate.optimum.pearson == pytest.approx(fit.pearson_chi2, rel=1e-6)


def test_poisson_counts_need_no_further_pass(data, monkeypatch):
    monkeypatch.delattr("countfit.solver.statistics.pearson_chi2")
    assert cf.fit("y ~ x", data, exposure="t").corrections == ()


def test_new_counts_of_a_default_fit_have_the_spread_of_its_ranges(tmp_path):
    data = table(1.5)
    fit = cf.fit(FORMULA, data)
    mu = fit.fitted.to_numpy()
    high = data.high.fillna(np.inf)

    def loglik(theta):
        law = stats.nbinom(theta, theta / (theta + mu))
        return np.log(law.cdf(high) - law.cdf(data.low - 1)).sum()

    thetas = np.geomspace(0.5, 5, 300)
    best = max([*thetas, *np.outer(thetas / 3, mu)], key=loglik)
    wanted = stats.nbinom.pmf(np.arange(4)[:, None], best, best / (best + mu)).T
    np.testing.assert_allclose(fit.probabilities(up_to=3), wanted, rtol=0.01)
    assert fit.score(data).log_score == pytest.approx(loglik(best) / len(data), rel=1e-5)
    fit.save(tmp_path / "ranges.json")
    np.testing.assert_allclose(cf.load(tmp_path / "ranges.json").probabilities(data, up_to=3), wanted, rtol=0.01)
    plain = cf.fit(FORMULA, table())
    np.testing.assert_allclose(plain.probabilities(up_to=0)[0], np.exp(-plain.fitted))
