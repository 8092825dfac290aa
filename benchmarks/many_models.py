"""Many negative binomial responses: 20,000 of 12 rows beside pydeseq2, and 10,000 of 100 beside MASS::glm.nb."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import countfit as cf
from benchmarks.timing import best_time, cpu_time, r_time, report

ROWS, RESPONSES = 100, 10_000
# R fits this many, and its time is scaled up.
LOOPED = 500
SAMPLES, GENES = 12, 20_000


def responses(poisson_share: float, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Means from about 1 to 500, a treatment and a covariate. Some responses have no overdispersion."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"treated": np.arange(ROWS) % 2, "x": rng.standard_normal(ROWS)})
    mean = np.exp(rng.uniform(0, 6, RESPONSES) + data.to_numpy() @ rng.normal(0, 0.3, (2, RESPONSES)))
    theta = np.where(rng.random(RESPONSES) < poisson_share, 1e12, np.exp(rng.uniform(-0.5, 3, RESPONSES)))
    return data, rng.poisson(rng.gamma(theta, mean / theta))


def genes(level: float, spread: float, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two groups with unequal library sizes. The log means have this level and spread, and a tenth of them change."""
    rng = np.random.default_rng(seed)
    treated = np.arange(SAMPLES) % 2
    depth = rng.lognormal(0, 0.3, SAMPLES)
    change = (rng.random(GENES) < 0.1) * rng.choice([-1.1, 1.1], GENES)
    mean = depth[:, None] * np.exp(rng.normal(level, spread, GENES) + np.outer(treated, change))
    theta = rng.lognormal(np.log(10), 0.5, GENES)
    samples = pd.DataFrame({"group": np.where(treated, "treated", "control"), "depth": depth}).rename(index=str)
    return samples, pd.DataFrame(rng.poisson(rng.gamma(theta, mean / theta)), samples.index).add_prefix("gene")


def by_countfit(samples: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    return cf.fit_many("~ group", samples, responses=counts, exposure="depth").table()


def unshrunk(data: pd.DataFrame, counts: np.ndarray) -> pd.DataFrame:
    """The table that glm.nb gives, with each response's own theta."""
    return cf.fit_many("~ treated + x", data, "negbin", responses=counts, correct=False).table()


def pydeseq2_time(samples: pd.DataFrame, counts: pd.DataFrame) -> float | None:
    """The processor time that pydeseq2 takes to its table, in one process; None if it isn't installed."""
    try:
        from pydeseq2.dds import DeseqDataSet
        from pydeseq2.ds import DeseqStats
    except ImportError:
        return None

    def work() -> None:
        model = DeseqDataSet(counts=counts, metadata=samples, design="~group", n_cpus=1, quiet=True)
        model.deseq2()
        DeseqStats(model, contrast=["group", "treated", "control"], n_cpus=1, quiet=True).summary()

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return cpu_time(work, runs=1)


def main() -> None:
    for label, level, spread in (("large counts", 4, 1), ("many zeros", 1, 2.5)):
        samples, table = genes(level, spread)
        ours = cpu_time(partial(by_countfit, samples, table), runs=1)
        report(f"{GENES:,} genes, {label}, processor time", ours, "pydeseq2", pydeseq2_time(samples, table))
    for share in (0.0, 0.5):
        data, counts = responses(share)
        ours = best_time(partial(unshrunk, data, counts), runs=3)
        loop = f"for (j in 1:{LOOPED}) try(coef(summary(MASS::glm.nb(data[[j + 2]] ~ treated + x, data[1:2]))))"
        theirs = r_time(loop, data.join(pd.DataFrame(counts[:, :LOOPED]).add_prefix("y")), "library(MASS)", runs=2)
        label = f"{RESPONSES:,} responses, {share:.0%} Poisson"
        report(label, ours, "glm.nb", theirs and theirs * RESPONSES / LOOPED)
