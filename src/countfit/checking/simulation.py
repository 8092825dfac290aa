"""References by the parametric bootstrap: draw responses from the fit, refit, and take the statistic again."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from countfit.arguments import generator
from countfit.design.rows import MemoryRows
from countfit.errors import ConvergenceError, OptionError
from countfit.families.totals import as_totals
from countfit.inference.calibration import MOST_REPEATED_ROWS, rank_p_value, refit_each, single_rows, with_response
from countfit.model.fitted import FittedModel
from countfit.model.refits import refitted, with_points
from countfit.model.remembered import remembered
from countfit.numerics.reference import upper_tail
from countfit.numerics.tails import Tails
from countfit.numerics.types import Array

# Refits with latent effects are slow, so checks share them while they hold no more rows than this in all.
KEPT_ROWS = 60_000
# Beyond this many rows, refits use Laplace's approximation if that moves no random effect's sd by over this share.
LAPLACE_ROWS = 1_000
LAPLACE_ERROR = 0.1
# This share of a statistic is added to its simulated spread, so that one which never varies has a t of zero.
LEAST_SPREAD = 1e-7
# Added to the range of a position, so that one which only rounding moves isn't scaled up to count.
LEAST_RANGE = 1e-6
# Positions are collinear, and count once, where their smaller singular value is below this share of the larger.
COLLINEAR = 1e-3


def can_simulate(estimate: FittedModel) -> bool:
    return isinstance(estimate.rows, MemoryRows) and estimate.nobs <= max(MOST_REPEATED_ROWS, estimate.rows.count)


def is_biased(estimate: FittedModel) -> bool:
    """Whether absorbed effects would shift a simulated reference."""
    return estimate.latent.biases_checks(estimate)


def as_refitted(estimate: FittedModel) -> FittedModel:
    """The fit to the data by the method of the `replicates`, so that its statistics can be compared with theirs.

    Laplace's approximation is far quicker than quadrature, and its bias is the same in the data and in the draws.
    """
    return _by_laplace(estimate) or estimate


@remembered
def _by_laplace(estimate: FittedModel) -> FittedModel | None:
    """The fit by Laplace's approximation, where that saves time and is close."""
    if estimate.latent.points > 1 and estimate.nobs > LAPLACE_ROWS:
        with suppress(ConvergenceError):
            laplace = with_points(estimate, 1)
            deviations = [list(fit.latent.deviations.values()) for fit in (laplace, estimate)]
            if np.allclose(deviations[0], deviations[1], rtol=LAPLACE_ERROR):
                return laplace
    return None


def replicates(
    estimate: FittedModel,
    statistics: Callable[[FittedModel], Array],
    draws: int,
    seed: int | None,
    until: Callable[[list[Array]], bool] | None = None,
) -> Array:
    """The statistics of refits to responses drawn from the fit, of shape (refits, statistics).

    There are fewer than `draws` if `until` is satisfied with those so far.
    """
    if is_biased(estimate):
        raise OptionError(
            "The absorbed levels have so few rows or events that a reference simulated from their effects would be "
            'biased. Check the model with a random effect, (1 | g), or for counts with family="poisson".'
        )
    rows = single_rows(estimate)
    rng = generator(seed)
    rows = rows.with_outcome(as_totals(estimate.family, rows.outcome()))
    is_shared = estimate.has_latent_effects and seed is not None and rows.count * draws <= KEPT_ROWS
    kept = _kept_refits(estimate, seed)
    start = as_refitted(estimate)

    def of_draw(numbered: tuple[int, Array]) -> Array | None:
        number, y = numbered
        refit = kept.get(number) or refitted(start, with_response(rows, y), explore=False)
        if is_shared:
            kept[number] = refit
        values = statistics(refit)
        return values if np.isfinite(values).all() else None

    drawn = (estimate.latent.simulate_for_check(estimate, rows, rng) for _ in range(draws))
    return np.array(refit_each(of_draw, enumerate(drawn), draws, "Simulating the reference", until))


@remembered
def _kept_refits(estimate: FittedModel, seed: int | None) -> dict[int, FittedModel]:
    """The store of a fit's refits, by the draw's number. The same seed gives every check the same responses."""
    return {}


def by_rank(observed: float, simulated: Array) -> Tails:
    return Tails(rank_p_value(observed, simulated), rank_p_value(-observed, -simulated), "simulation")


def by_spread(observed: float, simulated: Array) -> Tails:
    """The tail probabilities of a nearly normal statistic from few draws. Student's t allows for how few."""
    size = len(simulated)
    spread = simulated.std(ddof=1) * np.sqrt(1 + 1 / size) + LEAST_SPREAD * (1 + abs(observed))
    t = (observed - simulated.mean()) / spread
    return Tails(float(upper_tail(t, size - 1)), float(upper_tail(-t, size - 1)), "moments")


def conditioned(values: Array, positions: Array) -> Array:
    """The `values` (fits,) less their regression on `positions` (fits, q).

    The data's own estimates lie at the centre of the simulated ones. Whatever a statistic owes to the estimates
    would so widen the reference and not the observed value, and leave the test with little power.
    """
    if not np.isfinite(values).all():
        return values
    centred = positions - positions.mean(axis=0)
    centred /= np.abs(centred).max(axis=0) + LEAST_RANGE
    return np.asarray(values - centred @ np.linalg.lstsq(centred, values - values.mean(), rcond=COLLINEAR)[0])
