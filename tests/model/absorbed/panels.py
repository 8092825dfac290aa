"""Small panels, and the same model with its factors as columns."""

import numpy as np
import pandas as pd

import countfit as cf


def panel(rows=240, levels=(24, 4), seed=3):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.integers(0, size, rows) for name, size in zip("gth", levels, strict=False)})
    eta = sum(rng.normal(0, 0.5, size)[data[name]] for name, size in zip("gth", levels, strict=False))
    data = data.assign(x=50 + rng.normal(size=rows) + eta, w=rng.normal(size=rows), f=rng.choice(list("abc"), rows))
    eta = eta + 0.3 * data.w + 0.3 * (data.f == "b")
    data["e"], data["n"] = rng.uniform(1, 3, rows), rng.integers(1, 4, rows)
    data["y"] = rng.poisson(data.e * np.exp(eta) * rng.gamma(3, 1 / 3, rows))
    return data.assign(b=1 * (rng.logistic(size=rows) < eta), z=np.exp(eta + rng.normal(0, 0.4, rows)))


def both(formula, data, family="poisson", absorb=("g", "t"), **options):
    """The two are the same model, so their textbook numbers are equal. Their corrections need not be."""
    options = {"correct": False} | options
    dummies = formula.replace("~", "~ " + "".join(f"factor({name}) + " for name in absorb))
    return cf.fit(formula, data, family, absorb=absorb, **options), cf.fit(dummies, data, family, **options)


def assert_same(absorbed, dummies, rtol=1e-5):
    names = absorbed.coef.index
    np.testing.assert_allclose(absorbed.coef, dummies.coef[names], rtol, 1e-8)
    np.testing.assert_allclose(absorbed.se, dummies.se[names], 2 * rtol)
    np.testing.assert_allclose(absorbed.fitted, dummies.fitted, rtol, 1e-9)
    for name in ("loglik", "aic", "deviance", "null_deviance", "df_resid", "scale", "alpha"):
        ours, theirs = getattr(absorbed, name), getattr(dummies, name)
        assert ours is theirs is None or np.isclose(ours, theirs, rtol), name


def codes(fit):
    return [note.code for note in fit.notes]
