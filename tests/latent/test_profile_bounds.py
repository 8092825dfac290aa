"""Profile bounds that were found without refits, against the likelihood ratios of full refits there."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import countfit as cf
from countfit.inference import profile_search


def panel(groups=150, times=8):
    rng = np.random.default_rng(1)
    g, t = np.divmod(np.arange(groups * times), times)
    x = rng.normal(size=len(g))
    eta = 0.5 + rng.normal(0, 0.7, groups)[g] + rng.normal(0.3, 0.4, groups)[g] * x
    return pd.DataFrame({"g": g, "t": t, "x": x, "y": rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, len(g)))})


@pytest.mark.parametrize(
    ("formula", "family", "absorb", "names"),
    [
        ("y ~ x + (1 | g)", "negbin", None, ["x", "theta", "sd(g:Intercept)"]),
        ("y ~ x + (x | g)", "poisson", None, ["x", "sd(g:x)"]),
        ("y ~ x", "negbin", ["g", "t"], ["x", "theta"]),
        ("y ~ x", "poisson", "g", ["x"]),
    ],
)
def test_a_refit_at_each_bound_has_the_critical_ratio(formula, family, absorb, names, monkeypatch):
    fit = cf.fit(formula, panel(), family, absorb=absorb)
    with monkeypatch.context() as patch:
        patch.delattr(profile_search, "restricted")
        patch.delattr(profile_search, "with_deviation")
        ends = fit.confint(names)[["conf_low", "conf_high"]]
    for name in names:
        ratios = fit.profile(name, ends.loc[name].tolist())["statistic"]
        np.testing.assert_allclose(ratios, stats.chi2.ppf(0.95, 1), rtol=1e-6)
