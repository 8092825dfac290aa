"""How often the default checks reject a true model at a nominal 5%: `python -m benchmarks check_size`.

For more runs, another family or one cell: `python -m benchmarks.check_size [RUNS [FAMILY [ROWS MEAN]]]`.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd

import countfit as cf
from benchmarks.tables import counts, predictors

MEANS = (0.3, 1.0, 5.0, 20.0)
ROWS = (50, 400, 5_000)
RUNS = 140
THETAS = {"poisson": None, "negbin": 2.0}


def rejections(fit: cf.Fit) -> dict[str, bool]:
    checks = {"gof": fit.gof(), "overdispersion": fit.overdispersion(), "zero_inflation": fit.zero_inflation()}
    found = {f"{name} {row}": p <= 0.05 for name, check in checks.items() for row, p in check["p_value"].items()}
    found["under-dispersion"] = checks["overdispersion"].loc["pearson", "p_under"] <= 0.05
    found["summary note"] = any(note.code == "overdispersion" for note in fit.notes)
    found["textbook deviance"] = fit.gof(method="chi2").loc["deviance", "p_value"] <= 0.05
    return found


def one_run(family: str, rows: int, mean: float, run: int) -> dict[str, bool]:
    seed = 100 * run + MEANS.index(mean)
    data, eta = predictors(rows, 2, seed=seed)
    data["y"] = counts(mean * np.exp(eta) / np.exp(eta).mean(), THETAS[family], seed=seed + 50)
    return rejections(cf.fit("y ~ x0 + x1", data, family))


def main() -> None:
    runs = int(sys.argv[1]) if sys.argv[1:] else RUNS
    family = sys.argv[2] if sys.argv[2:] else "poisson"
    cells = ([int(sys.argv[3])], [float(sys.argv[4])]) if sys.argv[3:] else (ROWS, MEANS)
    cases = list(product(*cells, range(runs)))
    index = pd.MultiIndex.from_tuples(cases, names=["rows", "mean", "run"])
    rejected = 100.0 * pd.DataFrame([one_run(family, *case) for case in cases], index)
    for by in (["rows", "mean"], ["rows"], ["mean"]):
        print(f"\n{family}: % rejected by {' and '.join(by)}, with {runs:,} runs in each cell")
        print(rejected.groupby(level=by).mean().T.round(1).to_string())
    print(f"\n{rejected.mean().round(1).to_string()}")


if __name__ == "__main__":
    main()
