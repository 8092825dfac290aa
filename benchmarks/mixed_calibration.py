"""How often a true mixed Poisson model is rejected, and how often its intervals cover."""

import numpy as np
import pandas as pd
from scipy import stats

import countfit as cf

SAMPLES, DEVIATION = 400, 0.6
# Groups, rows in each, and the intercept.
SETTINGS = ((15, 10, 1.0), (100, 3, 0.0))


def outcomes(rng: np.random.Generator, groups: int, size: int, intercept: float) -> dict[str, float]:
    g, x = np.arange(groups).repeat(size), rng.standard_normal(groups * size)

    def drawn(deviation: float) -> pd.DataFrame:
        effects = rng.normal(0, deviation, groups)
        return pd.DataFrame({"g": g, "x": x, "y": rng.poisson(np.exp(intercept + 0.3 * x + effects[g]))})

    fit, null, new = cf.fit("y ~ x + (1 | g)", drawn(DEVIATION)), drawn(0.0), drawn(DEVIATION)
    slope, deviation = fit.table().loc["x"], fit.confint("sd(g:Intercept)").iloc[0]
    interval = fit.predict_interval(new, group="new")
    test = cf.compare(cf.fit("y ~ x", null), cf.fit("y ~ x + (1 | g)", null))
    return {
        "Wald interval covers the slope": slope["conf_low"] < 0.3 < slope["conf_high"],
        "profile interval covers the deviation": deviation["conf_low"] < DEVIATION < deviation["conf_high"],
        "interval covers a new group's count": new["y"].between(interval["low"], interval["high"]).mean(),
        "compare rejects a true zero variance": test["p_value"].iloc[1] < 0.05,
        "overdispersion note": any(note.code == "overdispersion" for note in fit.notes),
        "quantile residuals fail Kolmogorov's test": stats.kstest(
            fit.residuals("quantile", seed=int(rng.integers(2**31))), "norm"
        ).pvalue
        < 0.05,
    }


def main() -> None:
    rng = np.random.default_rng(0)
    shares = {
        f"{groups} groups of {size}": pd.DataFrame(outcomes(rng, groups, size, mean) for _ in range(SAMPLES)).mean()
        for groups, size, mean in SETTINGS
    }
    print(pd.DataFrame(shares).round(3).to_string())
