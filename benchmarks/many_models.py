"""10,000 negative binomial responses of 100 rows each, beside a loop over MASS::glm.nb."""

import numpy as np
import pandas as pd

import countfit as cf
from benchmarks.timing import best_time, r_time, report

ROWS, RESPONSES = 100, 10_000
# R fits this many, and its time is scaled up.
LOOPED = 500


def responses(poisson_share: float, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Means from about 1 to 500, a treatment and a covariate. Some responses have no overdispersion."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"treated": np.arange(ROWS) % 2, "x": rng.standard_normal(ROWS)})
    mean = np.exp(rng.uniform(0, 6, RESPONSES) + data.to_numpy() @ rng.normal(0, 0.3, (2, RESPONSES)))
    theta = np.where(rng.random(RESPONSES) < poisson_share, 1e12, np.exp(rng.uniform(-0.5, 3, RESPONSES)))
    return data, rng.poisson(rng.gamma(theta, mean / theta))


def main() -> None:
    for share in (0.0, 0.5):
        data, counts = responses(share)
        ours = best_time(lambda: cf.fit_many("~ treated + x", data, "negbin", responses=counts).table(), runs=3)  # noqa: B023
        loop = f"for (j in 1:{LOOPED}) try(coef(summary(MASS::glm.nb(data[[j + 2]] ~ treated + x, data[1:2]))))"
        theirs = r_time(loop, data.join(pd.DataFrame(counts[:, :LOOPED]).add_prefix("y")), "library(MASS)", runs=2)
        label = f"{RESPONSES:,} responses, {share:.0%} Poisson"
        report(label, ours, "glm.nb", theirs and theirs * RESPONSES / LOOPED)
