"""How often the checks reject at 5% where each row is Poisson, but the rows are correlated."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal, stats

import countfit as cf

ROWS = 480
# A design draws correlated standard normals, and gives each row's cluster.
Design = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]


def in_clusters(sizes: list[int]) -> Design:
    g = np.repeat(np.arange(len(sizes)), sizes)
    return lambda rng: ((rng.normal(size=len(sizes))[g] + rng.normal(size=ROWS)) / 2**0.5, g)


def in_series(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return signal.lfilter([0.6], [1, -0.8], rng.normal(size=ROWS + 50))[50:], np.zeros(ROWS)


DESIGNS: dict[str, tuple[Design, dict[str, Any]]] = {
    "60 clusters": (in_clusters([8] * 60), {"cluster": "g"}),
    "12 clusters": (in_clusters([40] * 12), {"cluster": "g"}),
    "12 clusters, 3 of them large": (in_clusters([10] * 9 + [130] * 3), {"cluster": "g"}),
    "12 clusters, with absorb=": (in_clusters([40] * 12), {"cluster": "g", "absorb": "f"}),
    "a series, with HAC errors": (in_series, {"cov": "HAC", "time": "t"}),
}


def p_values(design: Design, options: dict[str, Any], rng: np.random.Generator) -> dict[str, float]:
    normals, g = design(rng)
    x = rng.normal(size=ROWS)
    y = stats.poisson.ppf(stats.norm.cdf(normals), 2 * np.exp(0.3 * x))
    data = pd.DataFrame({"y": y, "x": x, "g": g, "t": np.arange(ROWS), "f": np.arange(ROWS) % 20})
    fit = cf.fit("y ~ x", data, "poisson", **options)
    dispersion = fit.overdispersion()
    zeros = fit.zero_inflation()
    return {
        "deviance": fit.gof().loc["deviance", "p_value"],
        "pearson": dispersion.loc["pearson", "p_value"],
        "p_under": dispersion.loc["pearson", "p_under"],
        "zeros": zeros.loc["simulated", "p_value"],
        "zeros, score": zeros["p_value"].get("score", np.nan),
    }


def main() -> None:
    runs = int(sys.argv[1]) if sys.argv[1:] else 400
    rejected = {}
    for name, (design, options) in DESIGNS.items():
        rng = np.random.default_rng(0)
        found = pd.DataFrame([p_values(design, options, rng) for _ in range(runs)])
        rejected[name] = 100 * (found <= 0.05).sum() / found.count()
    print(pd.DataFrame(rejected).T.round(1).to_string())


if __name__ == "__main__":
    main()
