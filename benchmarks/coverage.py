"""How often 95% Wald and profile intervals hold the true value, at n = 500. The target is 93% to 97%."""

import numpy as np
import pandas as pd

import countfit as cf
from benchmarks.tables import counts

ROWS = 500
SAMPLES = 2_000
COUNT_PART = {"Intercept": 1.0, "x": 0.3, "g[T.b]": -0.4}
ZERO_PART = {"zero:Intercept": -0.8, "zero:z": 0.6}
ALPHA = 0.5
# family: (has alpha, has a zero part)
MODELS = {"poisson": (False, False), "negbin": (True, False), "zip": (False, True), "zinb": (True, True)}


def main() -> None:
    print(f"Coverage in percent, of {SAMPLES:,} samples; its standard error is {100 * (0.0475 / SAMPLES) ** 0.5:.1f}.")
    for family in MODELS:
        table = coverage(family)
        met = "met" if ((table >= 93) & (table <= 97)).all(axis=None) else "NOT met"
        print(f"\n{family}: target {met}\n{table.round(1).to_string()}", flush=True)


def coverage(family: str) -> pd.DataFrame:
    """An interval without a value counts as a miss."""
    dispersed, inflated = MODELS[family]
    truth = pd.Series(COUNT_PART | (ZERO_PART if inflated else {}) | ({"alpha": ALPHA} if dispersed else {}))
    hits = pd.DataFrame(0, truth.index, ["wald", "profile"])
    for seed in range(SAMPLES):
        fit = cf.fit("y ~ x + g" + " | z" * inflated, sample(seed, dispersed, inflated), family)
        for method in hits:
            bounds = fit.confint(list(truth.index), method=method)
            hits[method] += (bounds["conf_low"] <= truth) & (truth <= bounds["conf_high"])
    return 100 * hits / SAMPLES


def sample(seed: int, dispersed: bool, inflated: bool) -> pd.DataFrame:
    rng = np.random.default_rng([seed, ROWS])
    (x, z), second = rng.standard_normal((2, ROWS)), rng.random(ROWS) < 0.5
    mean = np.exp(np.dot(list(COUNT_PART.values()), [x**0, x, second]))
    zeros = inflated / (1 + np.exp(-np.dot(list(ZERO_PART.values()), [z**0, z])))
    y = counts(mean, 1 / ALPHA if dispersed else None, zeros, seed)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": np.where(second, "b", "a")})
