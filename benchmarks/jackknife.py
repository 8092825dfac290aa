"""A clustered fit of a million rows that needs the jackknife, beside the ordinary fit. The target is 3 such fits."""

import numpy as np

import countfit as cf
from benchmarks import tables, timing

ROWS = 1_000_000
TREATED = 3


def main() -> None:
    data, eta = tables.predictors(ROWS, 10)
    data["y"] = tables.counts(np.exp(eta))
    for clusters in (30, 1_000, 100_000):
        g = np.random.default_rng(0).integers(clusters, size=ROWS)
        table = data.assign(x_law=1.0 * (g < TREATED))
        formula = tables.additive(table)
        table["g"] = g
        assert cf.fit(formula, table, "poisson", cluster="g").corrections
        ordinary, textbook, corrected = (
            timing.best_time(lambda f=formula, t=table, o=options: cf.fit(f, t, "poisson", **o).table())
            for options in ({}, {"cluster": "g", "correct": False}, {"cluster": "g"})
        )
        print(
            f"{clusters:>7,} clusters: ordinary {ordinary:.3f} s, clustered {textbook / ordinary:.1f} times that, "
            f"corrected {corrected / ordinary:.1f} times"
        )
