import numpy as np
import pytest
from scipy import signal, stats

import countfit as cf
from countfit.inference import chains, samplers


def assert_drawn_from(draws, cdf):
    assert stats.kstest(draws, cdf).statistic < 0.045


@pytest.mark.parametrize(("link", "shape"), [("log", 3), ("identity", 4)])
def test_a_poisson_rate_has_the_conjugate_gamma_posterior(link, shape):
    found = cf.fit("y ~ 1", {"y": [1, 0, 2], "t": [1.0, 2.0, 4.0]}, link=link, exposure="t").posterior()
    rate = np.exp(found.draws["Intercept"]) if link == "log" else found.draws["Intercept"]
    assert_drawn_from(rate, stats.gamma(shape, scale=1 / 7).cdf)
    assert found.converged


def test_a_gaussian_coefficient_has_students_posterior(quine):
    fit = cf.fit("Days ~ row", quine[:7], "gaussian")
    assert_drawn_from((fit.posterior().draws["row"] - fit.coef["row"]) / fit.se["row"], stats.t(5).cdf)


def test_a_normal_prior_makes_a_separated_posterior_proper(trial):
    fit = cf.fit("y ~ 0 + arm", trial)
    for prior in (None, {"arm[a]": (0, 1)}):
        with pytest.raises(cf.DataError, match=r"improper.*arm\[b\]"):
            fit.posterior(prior=prior)
    grid = np.linspace(-15, 5, 2001)
    cumulative = np.cumsum(np.exp(-3 * np.exp(grid)) * stats.norm.pdf(grid, 1, 2))
    draws = fit.posterior(prior={"arm[b]": (1, 2)}).draws["arm[b]"]
    assert_drawn_from(draws, lambda value: np.interp(value, grid, cumulative / cumulative[-1]))


def test_hamiltonian_chains_draw_from_a_skewed_density():
    def slope(point):
        return (point - np.exp(point)).sum(), 1 - np.exp(point)

    draws = samplers.hamiltonian_chains(slope, 2, 1000, np.random.default_rng(0))
    assert_drawn_from(np.exp(draws[..., 0]).ravel(), stats.expon.cdf)


def test_many_sparse_cells_go_to_hamiltonian_chains():
    fit = cf.fit("y ~ 0 + C(cell)", {"cell": np.arange(30), "y": np.full(30, 2)})
    with pytest.warns(cf.CountfitWarning, match="haven't converged"):
        found = fit.posterior(300)
    assert "Hamiltonian" in found.sampler
    assert_drawn_from(np.exp(found.draws.to_numpy()).ravel(), stats.gamma(2).cdf)


def test_parts_that_can_vanish_get_a_weak_prior(quine):
    fit = cf.fit("Days ~ Eth", quine, "negbin")
    table = fit.posterior().table(dispersion=True)
    np.testing.assert_allclose(table[["conf_low", "conf_high"]], fit.confint().iloc[:, 1:], atol=0.04)
    with pytest.raises(cf.OptionError, match="improper"):
        fit.update(family="zip").posterior(prior="flat")


@pytest.mark.parametrize("options", [{"family": "quasipoisson"}, {"cov": "HC0"}, {"penalty": "firth"}, {"scale": 2}])
def test_only_a_likelihood_has_a_posterior(quine, options):
    with pytest.raises(cf.OptionError, match="posterior"):
        cf.fit("Days ~ Eth", quine, **options).posterior()


def test_diagnostics_of_an_autoregression():
    draws = signal.lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(4, 5000)))
    assert chains.effective_size(draws) == pytest.approx(20_000 / 3, rel=0.1)
    assert chains.r_hat(draws) < 1.01 < chains.r_hat(draws + np.array([[0], [0], [0], [0.6]]))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.slow
def test_arviz_gets_the_chains_and_agrees_on_their_diagnostics(quine):
    arviz = pytest.importorskip("arviz")
    found = cf.fit("Days ~ Eth + I(row / 2)", quine).posterior(2000)
    data = found.to_arviz()
    assert data.posterior["Eth[T.N]"].shape == (4, 500)
    assert float(arviz.ess(data)["Eth[T.N]"]) == pytest.approx(found.ess["Eth[T.N]"], rel=0.03)
    assert float(arviz.rhat(data)["Eth[T.N]"]) == pytest.approx(found.r_hat["Eth[T.N]"], rel=1e-4)
