"""The corrections that a fit makes by default, where the textbook's large-sample numbers don't hold.

Each is one module. Those of the covariance are tried in the order of `OF_COVARIANCE`, on first use of an error.
"""

from collections.abc import Callable

from countfit.model.corrections.few_clusters import few_clusters
from countfit.model.corrections.robust import robust
from countfit.model.covariance import Covariance
from countfit.model.estimate import FittedModel, Uncertainty
from countfit.notes import Note

# Each takes the estimator so far, and returns a better one with its note, or None if that one holds.
OF_COVARIANCE: tuple[Callable[[FittedModel, Covariance], tuple[Covariance, Note] | None], ...] = (robust, few_clusters)


def corrected_uncertainty(estimate: FittedModel) -> Uncertainty:
    """The estimator of the covariance after all corrections, with their notes."""
    estimator = estimate.requested
    notes = []
    for correction in OF_COVARIANCE:
        if corrected := correction(estimate, estimator):
            estimator, note = corrected
            notes.append(note)
    return Uncertainty(estimator, tuple(notes))
