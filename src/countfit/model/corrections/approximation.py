"""The `approximation` correction: a finer integral over the random effects, where the usual one moves the estimates."""

from dataclasses import replace

from countfit.design.rows import blas_held
from countfit.model.findings import examine
from countfit.model.fitted import FittedModel


def approximation(estimate: FittedModel) -> FittedModel:
    """The fit under an approximation that a finer one confirms, or with a caution if none could be confirmed."""
    if not estimate.latent.points or estimate.options.quadrature is not None:
        return estimate
    _, fitter, optimum = estimate.trained
    with blas_held(estimate.rows):
        better, adjustments, cautions = fitter.refined(optimum)
        if better is None:
            return replace(estimate, notes=(*estimate.notes, *cautions)) if cautions else estimate
        solution, findings = examine(better)
    # A variance or a dispersion may have been on a boundary that it is now off, or the reverse.
    kept = [note for note in estimate.notes if note.code not in ("boundary", "approximation") and note not in findings]
    refit = estimate.moved_to(solution)
    notes = (*kept, *findings, *refit.latent.notes(refit), *cautions)
    return replace(refit, notes=notes, adjustments=(*estimate.adjustments, *adjustments))
