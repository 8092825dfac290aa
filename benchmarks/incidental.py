"""The bias of uncorrected absorbed fits with few rows per level, by simulation."""

import numpy as np
import pandas as pd

import countfit as cf

ROWS, SLOPE, THETA = 400_000, 0.5, 2.0


def main() -> None:
    rng = np.random.default_rng(0)
    print(f"rows per level, Poisson slope, negbin slope, theta, logit slope; the truths are {SLOPE} and {THETA}")
    for each in (2, 4, 10, 20, 50):
        data = pd.DataFrame({"g": np.arange(ROWS) // each, "x": rng.normal(size=ROWS)})
        eta = SLOPE * data.x + rng.normal(0, 0.5, ROWS // each)[data.g]
        data["y"], data["b"] = rng.poisson(rng.gamma(THETA, np.exp(1 + eta) / THETA)), rng.logistic(size=ROWS) < eta
        poisson, negbin = (cf.fit("y ~ x", data, family, absorb="g", correct=False) for family in ("poisson", "negbin"))
        logit = cf.fit("b ~ x", data, "binomial", absorb="g", correct=False)
        values = poisson.coef["x"], negbin.coef["x"], negbin.theta, logit.coef["x"]
        print(each, *(f"{value:.2f}" for value in values), sep=" | ")
