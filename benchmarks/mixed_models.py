"""Time and memory of mixed models, at one size and at ten times its rows and groups."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

import countfit as cf
from benchmarks.tables import counts, predictors
from benchmarks.timing import best_time, r_time, report

ROWS, GROUPS = 50_000, 1_000
# name: the random terms, the options, and glmmTMB's family if it fits the same model
MODELS = {
    "intercept, Laplace": ("(1 | g0)", {"quadrature": 1}, "poisson"),
    "intercept, 15 points": ("(1 | g0)", {}, None),
    "correlated slope": ("(1 + x0 | g0)", {}, "poisson"),
    "nested": ("(1 | g0/part)", {}, "poisson"),
    "crossed with 100 levels, negbin": ("(1 | g0) + (1 | g1)", {"family": "negbin"}, "nbinom2"),
}


def table(rows: int, groups: int, theta: float | None) -> pd.DataFrame:
    data, eta = predictors(rows, 4, (groups, 100))
    rng, codes = np.random.default_rng(2), data["g0"].cat.codes.to_numpy()
    part = rng.integers(8, size=rows)
    eta += rng.normal(0, 0.2, (groups, 8))[codes, part] + rng.normal(0, 0.15, groups)[codes] * data["x0"].to_numpy()
    return data.assign(part=part, y=counts(np.exp(0.5 + eta), theta))


def fitted(formula: str, data: pd.DataFrame, options: dict) -> pd.DataFrame:
    return cf.fit(formula, data, **options).table()


def main() -> None:
    for name, (terms, options, family) in MODELS.items():
        formula, found = f"y ~ x0 + x1 + x2 + x3 + {terms}", []
        for times in (1, 10):
            data = table(ROWS * times, GROUPS * times, 2.0 if "family" in options else None)
            work = partial(fitted, formula, data, options)
            seconds = best_time(work, runs=3)
            tracemalloc.start()
            work()
            found.append((seconds, tracemalloc.get_traced_memory()[1] / 1e6))
            tracemalloc.stop()
            if times == 1:
                call = f"glmmTMB({formula}, data, {family})"
                theirs = r_time(call, data, "library(glmmTMB)", runs=1) if family else None
                report(name, seconds, "glmmTMB" if family else "", theirs)
        (small, less), (large, more) = found
        print(f"  ten times: {large:.3g} s, {large / small:.1f}x; {less:.0f} to {more:.0f} MB, {more / less:.1f}x")
