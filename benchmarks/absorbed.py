"""Absorbed effects: growth with the rows and levels, and hard designs, beside fixest."""

import tracemalloc

import numpy as np
import pandas as pd

import countfit as cf
from benchmarks import tables
from benchmarks.timing import best_time, r_time, report


def main() -> None:
    for size in (1, 10):
        data = _crossed(size * 1_000_000, (size * 10_000, 200))
        _race(f"{size}M rows, {size * 10_000:,} + 200 levels", data, against_fixest=size == 1)
    _race("1M rows, 100,000 + 100,000 levels", _crossed(1_000_000, (100_000, 100_000)))
    _race("2M rows, 1,000,000 levels", _crossed(2_000_000, (1_000_000,)))
    _race("200k rows, 20,000 + 4,000, weakly linked", _workers(200_000))


def _crossed(rows: int, levels: tuple[int, ...]) -> pd.DataFrame:
    data, eta = tables.predictors(rows, 5, levels)
    return data.assign(y=tables.counts(np.exp(0.5 + eta)))


def _workers(rows: int) -> pd.DataFrame:
    """Workers who spend one year in fifty at a firm near their own."""
    data, eta = tables.predictors(rows, 5, (rows // 10,))
    rng, firms = np.random.default_rng(2), rows // 50
    home = rng.integers(firms, size=rows // 10)[data["g0"].cat.codes]
    firm = (home + rng.integers(-20, 21, rows) * (rng.random(rows) < 0.02)) % firms
    return data.assign(g1=firm, y=tables.counts(np.exp(0.5 + eta + rng.normal(0, 0.25, firms)[firm])))


def _race(label: str, data: pd.DataFrame, against_fixest: bool = True) -> None:
    absorb = [name for name in data if name[0] == "g"]
    formula = tables.additive(data.drop(columns=absorb))

    def fit() -> pd.DataFrame:
        return cf.fit(formula, data, "poisson", absorb=absorb).table()

    ours = best_time(fit, runs=3)
    if against_fixest:
        call = f'fixest::coeftable(fixest::fepois({formula} | {" + ".join(absorb)}, data), vcov = "iid")'
        report(label, ours, "fixest", r_time(call, data, "fixest::setFixest_nthreads(0)", runs=2))
    else:
        report(label, ours)
    tracemalloc.start()
    fit()
    print(f"{'':<44} {tracemalloc.get_traced_memory()[1] / 1e6:9.0f} MB beyond the data", flush=True)
    tracemalloc.stop()
