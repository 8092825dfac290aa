"""Time and memory of a fit with its table, on shapes from plain to awkward, beside R's glm."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

import countfit as cf
from benchmarks.tables import additive, counts, predictors
from benchmarks.timing import best_time, r_time, report

# label: (terms, options, R's terms and arguments where they differ)
SHAPES = {
    "numeric columns": ("x0 + x1 + x2 + x3 + x4", {}, ""),
    "two factors": ("x0 + x1 + g0 + g1", {}, ""),
    "factors as text": ("x0 + x1 + t0 + t1", {}, ""),
    "interactions": ("(x0 + x1) * g0 + g1", {}, ""),
    "splines": ("ns(x0, 5) + bs(x1, 6) + g0", {}, ""),
    "weights and exposure": ("x0 + x1 + g0", {"weights": "w", "exposure": "w"}, ", weights = w, offset = log(w)"),
    "uncentred cubic": ("year + I(year^2) + I(year^3) + g0", {}, ""),
}


def fitted(formula: str, data: pd.DataFrame, **options: str) -> pd.DataFrame:
    return cf.fit(formula, data, "poisson", **options).table()


def main() -> None:
    for rows in (300, 30_000, 300_000):
        data, eta = predictors(rows, 5, (6, 25))
        rng = np.random.default_rng(2)
        data = data.assign(y=counts(np.exp(1 + eta)), w=rng.uniform(0.5, 2, rows), year=rng.integers(1990, 2025, rows))
        data = data.assign(t0=data.g0.astype(str), t1=data.g1.astype(str))
        for label, (terms, options, in_r) in SHAPES.items():
            ours = best_time(partial(fitted, f"y ~ {terms}", data, **options), runs=20, budget=1)
            theirs = r_time(
                f"summary(glm(y ~ {terms}, poisson, data{in_r}))", data, "library(splines)", 2 + 9_000 // rows
            )
            report(f"{rows:>7,} rows, {label}", ours, "glm", theirs)
    row_order()
    memory()


def row_order() -> None:
    data, eta = predictors(1_000_000, 5, (6, 25))
    data["y"] = counts(np.exp(1 + eta))
    rare = data.assign(g1=data.g1.cat.add_categories(["rare"]))
    rare.loc[:3, ["g1", "y"]] = [["rare", count] for count in (30, 12, 25, 41)]
    orders = {"shuffled": data, "by response": data.sort_values("y"), "by level": data.sort_values(["g1", "g0"])}
    for label, table in (orders | {"with a level of 4 rows": rare}).items():
        report(f"a million rows, {label}", best_time(partial(fitted, additive(table), table)))


def memory() -> None:
    for rows, numeric, levels in ((1_000_000, 20, ()), (100_000, 200, ()), (1_000_000, 3, (10, 40, 300))):
        data, eta = predictors(rows, numeric, levels)
        data["y"] = counts(np.exp(eta))
        fitted(additive(data), data)
        tracemalloc.start()
        fitted(additive(data), data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        size = data.memory_usage().sum()
        shape = f"{rows:,} rows, {numeric} numeric, factors {levels}"
        print(f"{shape}: {size / 1e6:.0f} MB in, {peak / 1e6:.0f} MB more at the peak")
