"""Grouped data for the tests of mixed models."""

import numpy as np
import pandas as pd

from tests.reference import public_data


def epilepsy():
    data = public_data("MASS", "epil")
    data.loc[30, "y"] = 23  # as in the release of MASS behind the reference values; some have 21
    return data.assign(visit=(data.period - 2.5) / 5, weeks=1 + data.period % 2, w=1 + data.subject % 3)


def ticks():
    data = public_data("lme4", "grouseticks")
    return data.assign(height=data.cHEIGHT / 100)


def simulated(groups=30, rows=240, others=8, sd=0.6, seed=0):
    """g lies within top, and h crosses both. `eta` has an intercept and a slope over g, and an intercept over h."""
    rng = np.random.default_rng(seed)
    g, h, x = np.arange(rows) % groups, rng.integers(others, size=rows), rng.standard_normal(rows)
    effects = sd * rng.standard_normal((2, groups))
    eta = 0.8 + (0.3 + effects[1][g] / 2) * x + effects[0][g] + sd / 2 * rng.standard_normal(others)[h]
    mixed = rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, rows))
    return pd.DataFrame(
        {
            "g": g,
            "top": g // 3,
            "h": h,
            "x": x,
            "f": rng.choice(["a", "b", "c"], rows),
            "y": rng.poisson(np.exp(eta)),
            "over": mixed,
            "zeros": mixed * (rng.random(rows) > 0.25),
            "event": 1 * (rng.logistic(size=rows) < eta - 0.8),
        }
    )
