"""Simulated responses, refits to many samples, and the p-values that those give."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import TypeAlias, TypeVar

import numpy as np

from countfit.arguments import generator, require_whole
from countfit.design.rows import MemoryRows
from countfit.errors import ConvergenceError, DataError, OptionError
from countfit.families import Family
from countfit.families.censored import as_reported
from countfit.families.outcome import product
from countfit.families.totals import as_totals
from countfit.model import refits
from countfit.model.distribution import require_distribution
from countfit.model.fitted import FittedModel
from countfit.numerals import UpperBound
from countfit.numerics.types import Array
from countfit.progress import tracked
from countfit.warning import collected_warnings, warn

Sample = TypeVar("Sample")
Result = TypeVar("Result")
# Fits a model to the simulated response.
Refit: TypeAlias = Callable[[FittedModel], FittedModel]

MOST_REFITS = 1_000_000
MOST_REPEATED_ROWS = 100_000_000
# Statistics of counts tie, and a tie must not be decided by rounding. Values this close, relatively, are equal.
TIE_TOLERANCE = 1e-6


def simulated_p_value(
    null: FittedModel, larger: Family, statistic: Callable[[Refit], float], observed: float, n: int, seed: int | None
) -> tuple[float, str]:
    """The parametric bootstrap's p-value of a statistic, and the method in words.

    The n responses are drawn from `null`. `larger` is the alternative's family.
    """
    rows_of = cache(single_rows)

    def of_response(y: Array) -> float | None:
        with collected_warnings():
            value = statistic(lambda estimate: refits.refitted(estimate, with_response(rows_of(estimate), y)))
        return None if np.isnan(value) else value

    found = np.array(refit_each(of_response, responses(null, larger, n, seed), n, "Simulating the test"))
    p = np.nan if np.isnan(observed) else rank_p_value(observed, found)
    return p, f"parametric bootstrap of {len(found):,} samples"


def rank_p_value(observed: float, simulated: Array) -> float:
    """The upper-tail p-value (b + 1) / (B + 1), where b of the B simulated values are at least the observed one."""
    beyond = int(np.count_nonzero(simulated >= observed - TIE_TOLERANCE * max(1.0, abs(observed))))
    p = (beyond + 1) / (len(simulated) + 1)
    return p if beyond else UpperBound(p)


def surprise(p: float) -> float:
    """Minus the logarithm of a p-value: a statistic by which tests with different references can be ranked."""
    return float(-np.log(np.maximum(p, np.finfo(float).tiny)))


def refit_each(
    refit: Callable[[Sample], Result | None],
    samples: Iterable[Sample],
    n: int,
    description: str,
    until: Callable[[list[Result]], bool] | None = None,
) -> list[Result]:
    """The results of `refit` on each of n samples, or on fewer if `until` is satisfied with those so far.

    A sample that can't be fitted, or that gives None, is left out, as the data at hand could have been.
    """
    found: list[Result] = []
    for sample in tracked(samples, n, description):
        with suppress(ConvergenceError, DataError):
            if (result := refit(sample)) is not None:
                found.append(result)
                if until and until(found):
                    return found
    if (failed := n - len(found)) > n / 2:
        raise ConvergenceError(f"{failed:,} of {n:,} bootstrap refits failed. The model is too rich for these data.")
    if failed:
        warn(f"{failed:,} of {n:,} bootstrap refits failed, and are left out.")
    return found


def responses(model: FittedModel, refitted: Family, n: int, seed: int | None) -> Iterator[Array]:
    """The n responses drawn from the model for its `single_rows`.

    Prior weights are taken as the `refitted` family reads them.
    """
    require_distribution(model, "a parametric bootstrap")
    if working := model.latent.working_variance:
        raise working.lacks("a parametric bootstrap needs a distribution", 'Use bootstrap(kind="cluster")')
    if model.has_scale and not model.family.free_scale:
        raise OptionError(
            f"A parametric bootstrap draws from the {model.family.name} family, and would ignore scale=. "
            'Fit a family that has the extra variance, such as negbin, or use bootstrap(kind="case").'
        )
    rows = single_rows(model)
    rng = generator(seed)
    per_total = None
    if (obs := rows.outcome()).weight is not None and refitted.is_mean_only:
        rows = rows.with_outcome(as_totals(refitted, obs))
        per_total = 1 / obs.weight if refitted.support == "counts" else None
    return (product(model.draw(rows, rng)[0], per_total) for _ in range(require_refits(n)))


def rows_in_memory(estimate: FittedModel) -> MemoryRows:
    return estimate.rows.in_memory("A bootstrap")


def single_rows(estimate: FittedModel) -> MemoryRows:
    """The fit's rows, each repeated by its frequency, since every copy needs a draw of its own."""
    rows = rows_in_memory(estimate)
    if estimate.options.is_survey:
        # A sampled row is one draw, and its refits keep its weight.
        return rows
    if estimate.nobs > max(MOST_REPEATED_ROWS, rows.count):
        raise OptionError(
            f"The frequencies add to {estimate.nobs:,} rows, and a parametric bootstrap draws at most "
            f'{MOST_REPEATED_ROWS:,}. Use bootstrap(kind="case").'
        )
    return rows.repeated()


def with_response(rows: MemoryRows, y: Array) -> MemoryRows:
    return rows.with_outcome(as_reported(rows.outcome(), y))


def require_refits(n: int) -> int:
    """The number of bootstrap samples, which must be whole and within the limit."""
    if require_whole("The number of bootstrap samples", n, 1) > MOST_REFITS:
        raise OptionError(f"A bootstrap has at most {MOST_REFITS:,} samples, not {n:,}.")
    return int(n)
