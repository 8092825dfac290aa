"""The scale at which smoothness is chosen."""

from countfit.model.corrections.robust import poisson_failure
from countfit.model.fitted import FittedModel
from countfit.model.overdispersion import has_default_variance, range_dispersion_ratio
from countfit.notes import Note


def better_scale(estimate: FittedModel) -> tuple[str | float | None, tuple[Note, ...]]:
    """The scale to choose smoothness at, where the family's own variance would pass noise off as a curve."""
    if not has_default_variance(estimate) or poisson_failure(estimate) is None:
        return None, ()
    # Ranges have no deviance, so the criterion can't estimate their scale, and is given the first fit's.
    scale = range_dispersion_ratio(estimate) if estimate.family.has_ranges else "pearson"
    message = "The Poisson variance doesn't hold, so the smoothness is chosen with an estimated scale."
    return scale, (Note("robust", message),)
