"""Seeded synthetic tables for the benchmarks."""

import numpy as np
import pandas as pd


def predictors(rows: int, numeric: int, levels: tuple[int, ...] = (), seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Numeric columns x0.., factors g0.. with uneven shares, and a linear predictor with a spread near 0.6."""
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal(rows)
    data, eta = {}, np.zeros(rows)
    for j in range(numeric):
        standard = 0.9 * rng.standard_normal(rows) + 0.44 * shared
        data[f"x{j}"] = 2.0 * j + standard * 1.5 ** (j % 4)
        eta += standard * rng.choice([-0.5, 0.5]) / np.sqrt(numeric)
    for j, count in enumerate(levels):
        codes = (count * rng.random(rows) ** 1.5).astype(int)
        data[f"g{j}"] = pd.Categorical.from_codes(codes, [f"level{k:07}" for k in range(count)])
        eta += rng.normal(0, 0.25, count)[codes]
    return pd.DataFrame(data), eta


def counts(mean: np.ndarray, theta: float | None = None, zeros: np.ndarray | float = 0.0, seed: int = 1) -> np.ndarray:
    """Poisson counts, or negative binomial ones with `theta`, each replaced by zero with the chance `zeros`."""
    rng = np.random.default_rng(seed)
    mixed = mean if theta is None else rng.gamma(theta, mean / theta)
    return rng.poisson(mixed) * (rng.random(len(mean)) >= zeros)


def additive(data: pd.DataFrame) -> str:
    return "y ~ " + " + ".join(name for name in data if name[0] in "xg")
