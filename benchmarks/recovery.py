"""How often `cf.analyze` finds the family that made the data: `python -m benchmarks recovery`."""

from collections import Counter

import numpy as np

import countfit as cf
from benchmarks.tables import counts, predictors

ROWS, RUNS, MEAN = 500, 80, 4.0
# name: (theta, the log odds of an extra zero, their slope in x0, the families that count as right)
TRUTHS = {
    "poisson": (None, -np.inf, 0.0, {"poisson"}),
    "negbin": (2.0, -np.inf, 0.0, {"negbin"}),
    "zip": (None, -1.0, 0.0, {"zip", "hurdle_poisson"}),
    "zip, modelled zeros": (None, -1.0, 1.0, {"zip", "hurdle_poisson"}),
    "zinb": (3.0, -1.0, 0.0, {"zinb", "hurdle_negbin"}),
    "zinb, modelled zeros": (3.0, -1.0, 1.0, {"zinb", "hurdle_negbin"}),
}


def recommended(truth: str, run: int) -> str:
    theta, odds, slope, _ = TRUTHS[truth]
    data, eta = predictors(ROWS, 2, seed=2 * run)
    zeros = 1 / (1 + np.exp(-odds - slope * data["x0"].to_numpy()))
    data["y"] = counts(MEAN * np.exp(eta), theta, zeros, seed=2 * run + 1)
    analysis = cf.analyze("y ~ x0 + x1", data)
    return analysis.best.family if analysis.adequate else "none adequate"


def main() -> None:
    for truth, (*_, right) in TRUTHS.items():
        found = Counter(recommended(truth, run) for run in range(RUNS))
        share = sum(found[family] for family in right) / RUNS
        print(f"{truth:<22} {share:5.0%}   {dict(found.most_common())}", flush=True)
