"""The fits of tests/reference/checking.R, and made-up counts."""

import numpy as np
import pandas as pd

import countfit as cf
from tests.reference import public_data

DAYS = "Days ~ Eth + Sex + Age + Lrn"
FITS = {
    "days": (DAYS, ("MASS", "quine"), {}),
    "days_nb": (DAYS, ("MASS", "quine"), {"family": "negbin"}),
    "claims": (
        "Claims ~ factor(District) + Group",
        ("MASS", "Insurance"),
        {"family": "quasipoisson", "exposure": "Holders"},
    ),
    "girls": (
        "cbind(Menarche, Total - Menarche) ~ Age",
        ("MASS", "menarche"),
        {"family": "binomial", "link": "probit"},
    ),
    "mileage": ("mpg ~ wt * hp + factor(cyl)", ("datasets", "mtcars"), {"family": "gamma", "weights": "gear"}),
    "articles": ("art ~ fem + ment + phd", ("pscl", "bioChemists"), {}),
}


def fit_of(name):
    formula, source, options = FITS[name]
    return cf.fit(formula, public_data(*source), **options)


def counts(rows=400, mean=2.0, theta=None, zeros=0.0, spread=0.0, seed=0):
    """y rises with x, and z is noise. Groups g of four rows have effects with the deviation `spread`."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows), "g": np.arange(rows) // 4})
    data["times"], data["t"] = rng.integers(1, 4, rows), rng.uniform(0.5, 4, rows)
    mu = mean * np.exp(0.5 * data["x"] + rng.normal(0, spread, rows)[data["g"]])
    data["y"] = rng.poisson(mu if theta is None else rng.gamma(theta, mu / theta)) * (rng.random(rows) >= zeros)
    return data
