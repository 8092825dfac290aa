"""The corrections that a fit makes by default, where the textbook's large-sample numbers don't hold.

Each is one module. Those of the estimates are made in fitting, and those of the covariance on first use of an error.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from countfit.design.rows import MemoryRows
from countfit.model.corrections.approximation import approximation
from countfit.model.corrections.few_clusters import few_clusters
from countfit.model.corrections.few_times import few_times
from countfit.model.corrections.incidental import incidental
from countfit.model.corrections.limit import limit
from countfit.model.corrections.noisy_correlation import noisy_correlation
from countfit.model.corrections.robust import robust
from countfit.model.corrections.scale import counted_levels, exact_rows
from countfit.model.corrections.small_sample import small_sample
from countfit.model.corrections.small_smoothed import small_smoothed
from countfit.model.covariance import Covariance
from countfit.model.fitted import FittedModel, Uncertainty
from countfit.notes import Note

# Each takes the estimator so far, and returns a better one with its note, or None if that one holds.
CovarianceCorrection = Callable[[FittedModel, Covariance], tuple[Covariance, Note] | None]
OF_COVARIANCE: tuple[CovarianceCorrection, ...] = (
    robust,
    counted_levels,
    few_clusters,
    noisy_correlation,
    few_times,
    small_sample,
    small_smoothed,
)


def _smoothness(estimate: FittedModel) -> FittedModel:
    """The correction of that name. Only a fit with smooths imports it."""
    if not estimate.design.smooths:
        return estimate
    from countfit.model.corrections.smoothness import with_uncertain_smoothness

    return with_uncertain_smoothness(estimate)


# Each returns the fit, with a note of this code among its `adjustments` if it changed anything.
OF_ESTIMATES: dict[str, Callable[[FittedModel], FittedModel]] = {
    "approximation": approximation,
    "incidental": incidental,
    "scale": exact_rows,
    "limit": limit,
    "smoothness": _smoothness,
}


def corrected(estimate: FittedModel, declined: Collection[str] = ()) -> FittedModel:
    """The fit with all the corrections that apply to it, but for those of `OF_ESTIMATES` that are `declined`."""
    for code, correction in OF_ESTIMATES.items():
        if code not in declined:
            estimate = correction(estimate)
    estimate = replace(estimate, correct=_uncertainty)
    if isinstance(estimate.rows, MemoryRows) or estimate.requested.is_robust:
        return estimate
    # A file or a Dask cluster may be gone by the time that the errors are read.
    return estimate.viewed()


def _uncertainty(estimate: FittedModel) -> Uncertainty:
    """The estimator of the covariance after all corrections, with their notes."""
    estimator = estimate.requested
    notes = []
    for correction in OF_COVARIANCE:
        if better := correction(estimate, estimator):
            estimator, note = better
            notes.append(note)
    return Uncertainty(estimator, tuple(notes))
