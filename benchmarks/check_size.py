"""How often the default checks reject a true model at a nominal 5%: `python -m benchmarks check_size`."""

import numpy as np
import pandas as pd

import countfit as cf
from benchmarks.tables import counts, predictors

MEANS = (0.3, 1.0, 5.0, 20.0)
RUNS = {("poisson", 50): 500}
THETAS = {"poisson": None, "negbin": 2.0}


def rejections(fit: cf.Fit) -> dict[str, bool]:
    checks = {"gof": fit.gof(), "collapsed": fit.gof(by="x0"), "dispersion": fit.overdispersion()}
    checks["zeros"] = fit.zero_inflation()
    found = {f"{name} {row}": p <= 0.05 for name, check in checks.items() for row, p in check["p_value"].items()}
    found["dispersion under"] = checks["dispersion"].loc["pearson", "p_under"] <= 0.05
    found["summary note"] = any(note.code == "overdispersion" for note in fit.notes)
    found["textbook deviance"] = fit.gof(method="chi2").loc["deviance", "p_value"] <= 0.05
    return found


def one_run(family: str, rows: int, mean: float, run: int) -> dict[str, bool]:
    seed = 100 * run + MEANS.index(mean)
    data, eta = predictors(rows, 2, seed=seed)
    data["y"] = counts(mean * np.exp(eta) / np.exp(eta).mean(), THETAS[family], seed=seed + 50)
    return rejections(cf.fit("y ~ x0 + x1", data, family))


def main() -> None:
    for (family, rows), runs in RUNS.items():
        columns = [pd.DataFrame([one_run(family, rows, mean, run) for run in range(runs)]).mean() for mean in MEANS]
        table = 100 * pd.DataFrame(dict(zip(MEANS, columns, strict=True)))
        print(f"\n{family}, {rows:,} rows, {runs:,} runs at each mean; % rejected")
        print(table.assign(all=table.mean(axis=1)).round(1), flush=True)
