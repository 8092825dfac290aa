"""How often the default checks reject a true model at a nominal 5%: `python -m benchmarks check_size`.

`python -m benchmarks.check_size FAMILY ROWS RUNS` runs one part of the table.
"""

import sys
from collections import Counter

import numpy as np

import countfit as cf
from benchmarks.tables import counts, predictors

MEANS = (0.3, 1.0, 5.0, 20.0)
ROWS = (50, 400, 5_000)
THETAS = {"poisson": None, "negbin": 2.0}


def rejections(fit: cf.Fit) -> dict[str, bool]:
    checks = {"gof": fit.gof(), "collapsed": fit.gof(by="x0"), "dispersion": fit.overdispersion()}
    checks["zeros"] = fit.zero_inflation()
    found = {f"{name} {row}": p <= 0.05 for name, check in checks.items() for row, p in check["p_value"].items()}
    found["dispersion under"] = checks["dispersion"].loc["pearson", "p_under"] <= 0.05
    found["summary note"] = any(note.code == "overdispersion" for note in fit.notes)
    found["textbook deviance"] = fit.gof(method="chi2").loc["deviance", "p_value"] <= 0.05
    return found


def sizes(family: str, rows: int, mean: float, runs: int) -> dict[str, float]:
    total: Counter[str] = Counter()
    for run in range(runs):
        data, eta = predictors(rows, 2, seed=run)
        data["y"] = counts(mean * np.exp(eta) / np.exp(eta).mean(), THETAS[family], seed=runs + run)
        total.update({name: int(hit) for name, hit in rejections(cf.fit("y ~ x0 + x1", data, family)).items()})
    return {name: 100 * count / runs for name, count in total.items()}


def main() -> None:
    families = sys.argv[1:2] or THETAS
    for family in families:
        for rows in [int(rows) for rows in sys.argv[2:3]] or ROWS:
            runs = int(sys.argv[3]) if sys.argv[3:] else 1_000
            columns = [sizes(family, rows, mean, runs) for mean in MEANS]
            print(f"\n{f'{family}, {rows:,} rows, {runs:,} runs':<34}" + "".join(f"{mean:>7g}" for mean in MEANS))
            for name in columns[0]:
                print(f"{name:<34}" + "".join(f"{column[name]:7.1f}" for column in columns), flush=True)


if __name__ == "__main__":
    main()
