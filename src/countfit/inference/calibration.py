"""The parametric bootstrap of a test statistic."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from countfit.design.rows import MemoryRows
from countfit.errors import ConvergenceError, CountfitWarning, OptionError
from countfit.model.distribution import generator, require_distribution, require_whole
from countfit.model.estimate import Estimate
from countfit.numerics.types import Array
from countfit.progress import tracked

# Fits a model to the simulated response.
Refit: TypeAlias = Callable[[Estimate], Estimate]

MOST_REFITS = 1_000_000
MOST_REPEATED_ROWS = 100_000_000


def simulated_p_value(
    null: Estimate, statistic: Callable[[Refit], float], observed: float, n: int, seed: int | None
) -> tuple[float, str]:
    """(b + 1) / (B + 1) over responses drawn from `null`, and the method in words."""
    rows_of: dict[Estimate, MemoryRows] = {}

    def refit(estimate: Estimate) -> Estimate:
        if estimate not in rows_of:
            rows_of[estimate] = single_rows(estimate)
        return estimate.refitted(with_response(rows_of[estimate], y))

    values = []
    for y in tracked(responses(null, n, seed), n, "Simulating the test"):  # noqa: B007
        with suppress(ConvergenceError), warnings.catch_warnings(action="ignore", category=CountfitWarning):
            values.append(statistic(refit))
    found = np.array(values)[~np.isnan(values)]
    check_failures(n - len(found), n)
    # Counts tie, and a tie must not be decided by rounding.
    beyond = np.count_nonzero(found >= observed - 1e-6 * max(1.0, abs(observed)))
    p = np.nan if np.isnan(observed) else (beyond + 1) / (len(found) + 1)
    return float(p), f"parametric bootstrap of {len(found):,} samples"


def responses(model: Estimate, n: int, seed: int | None) -> Iterator[Array]:
    """n responses from the model, for its `single_rows`."""
    require_distribution(model, "a parametric bootstrap")
    if model.scale != 1 and not model.family.free_scale:
        raise OptionError(
            f"A parametric bootstrap draws from the {model.family.name} family, and would ignore scale=. "
            'Fit a family that has the extra variance, such as negbin, or use bootstrap(kind="case").'
        )
    rows, rng = single_rows(model), generator(seed)
    return (model.draw(rows, rng)[0] for _ in range(require_refits(n)))


def rows_in_memory(estimate: Estimate) -> MemoryRows:
    return estimate.rows.in_memory("A bootstrap")


def single_rows(estimate: Estimate) -> MemoryRows:
    """Each copy of a row with a frequency needs a draw of its own."""
    rows = rows_in_memory(estimate)
    if estimate.nobs > max(MOST_REPEATED_ROWS, rows.count):
        raise OptionError(
            f"The frequencies add to {estimate.nobs:,} rows, and a parametric bootstrap draws at most "
            f'{MOST_REPEATED_ROWS:,}. Use bootstrap(kind="case").'
        )
    return rows.repeated()


def with_response(rows: MemoryRows, y: Array) -> MemoryRows:
    return rows.with_outcome(rows.outcome().with_y(y))


def require_refits(n: int) -> int:
    if require_whole("The number of bootstrap samples", n, 1) > MOST_REFITS:
        raise OptionError(f"A bootstrap has at most {MOST_REFITS:,} samples, not {n:,}.")
    return int(n)


def check_failures(failed: int, n: int) -> None:
    if failed > n / 2:
        raise ConvergenceError(f"{failed:,} of {n:,} bootstrap refits failed. The model is too rich for these data.")
    if failed:
        warnings.warn(f"{failed:,} of {n:,} bootstrap refits failed, and are left out.", CountfitWarning, stacklevel=2)
