"""The `smoothness` correction: errors that allow for bends which the data are too few to show or rule out."""

from dataclasses import replace

import numpy as np

from countfit.design.smooths.terms import SmoothTerm, smooth_terms
from countfit.errors import listing
from countfit.model.corrections.threshold import matters
from countfit.model.fitted import FittedModel
from countfit.model.smooths.adequacy import Adequacy, known_adequacies
from countfit.model.smooths.freedom import freedom_of, smoothing_of
from countfit.notes import Note
from countfit.numerics.types import Array
from countfit.solver.penalties.smooth.averaging import added_covariance

# With the information of this many Poisson events, a curve that is still flattened is too weak for that to change a
# ratio by more than about 10%. A link with units has no such scale, and there this many observations are enough.
ENOUGH_INFORMATION = 2_000
# With less than this, the smooth's predictor is at a limit, such as an infinite theta, where no bend changes the fit.
LEAST_INFORMATION = 0.1


@np.errstate(all="ignore")
def with_uncertain_smoothness(estimate: FittedModel) -> FittedModel:
    """The fit, in which the errors of each smooth that rests on few events are averaged over its smoothness."""
    # A zero-inflated fit has only the observed information, whose curvature is no guide to a rougher curve.
    if estimate.family.has_zero_part and estimate.family.multimodal:
        return estimate
    terms = smooth_terms(estimate.design, estimate.family)
    ends = np.cumsum([len(term.basis.penalties) for term in terms])
    added = {}
    for term, end, adequacy in zip(terms, ends, known_adequacies(estimate), strict=True):
        if LEAST_INFORMATION < _information(estimate, term, adequacy) < ENOUGH_INFORMATION:
            own = added_covariance(smoothing_of(estimate), np.arange(end - len(term.basis.penalties), end))
            if _widens(estimate, term, own):
                added[term.label] = own
    if not added:
        return estimate
    message = (
        f"The data leave it open how much {listing(added)} may bend, so errors are averaged over the smoothness. "
        "correct=False takes it as known, as mgcv does."
    )
    adjustments = (*estimate.adjustments, Note("smoothness", message))
    return replace(estimate, smoothness_covariance=np.sum(list(added.values()), axis=0), adjustments=adjustments)


def _information(estimate: FittedModel, term: SmoothTerm, adequacy: Adequacy) -> float:
    if term.predictor == 0 and estimate.family.link.has_units:
        return adequacy.observations
    return adequacy.information / smoothing_of(estimate).scale


def _widens(estimate: FittedModel, term: SmoothTerm, added: Array) -> bool:
    """Whether this added covariance makes the smooth's band noticeably wider, on average over the rows."""
    size = len(estimate.free)
    own = freedom_of(estimate, term.positions)
    weights = own.slopes.T @ own.information @ own.slopes
    usual = smoothing_of(estimate).scale * np.sum(weights * estimate.bread[:size, :size])
    inflation = 1 + np.sum(weights * added[:size, :size]) / usual
    return bool(np.isfinite(inflation) and matters(inflation, np.array(np.inf), None))
