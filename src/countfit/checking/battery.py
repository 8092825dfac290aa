"""The checks that an analysis and a report make without being asked."""

from collections.abc import Callable, Container
from contextlib import suppress

from countfit.checking.bins import bins_of
from countfit.checking.collapsed import collapsed_fit
from countfit.checking.collinearity import variance_inflation
from countfit.checking.dependence import dependence
from countfit.checking.dispersion import overdispersion
from countfit.checking.gof import goodness_of_fit
from countfit.checking.influence import influence
from countfit.checking.reference import Reference
from countfit.checking.specification import specification
from countfit.checking.unweighted import check_unweighted
from countfit.checking.verdict import Check
from countfit.checking.weighted_counts import as_weighted_counts
from countfit.checking.zeros import zero_inflation
from countfit.design.rows import MemoryRows
from countfit.errors import CountfitError
from countfit.model.fitted import FittedModel

# Past these, one row seldom matters, and a reference by refitting takes too long to be unasked for.
INFLUENCE_ROWS = 50_000
REFITTED_ROWS = 1_000


def usual_checks(
    estimate: FittedModel, plainest: FittedModel, only: Container[str] | None = None, level: float | None = None
) -> dict[str, Check]:
    """The usual checks that have a meaning for this fit, by name.

    Collinearity belongs to the design, so the `plainest` fit shows it.

    `level` is as in `Reference`.
    """
    if estimate.shrinkage is not None:
        return {}
    rows = estimate.rows.count
    reference = Reference(level=level)
    is_streamed = not isinstance(estimate.rows, MemoryRows)
    random_columns = sum(len(term.terms) for term in estimate.design.spec.random)
    is_costly = estimate.has_latent_effects and (
        rows > REFITTED_ROWS or random_columns > 1 or estimate.latent.is_propagated
    )

    def tested(check: Callable[[FittedModel, Reference], Check]) -> Callable[[], Check]:
        return lambda: check_unweighted(estimate, lambda fit: check(fit, reference))

    wanted: dict[str, Callable[[], Check] | None] = {
        "specification": lambda: check_unweighted(estimate, specification),
        "independence": lambda: check_unweighted(estimate, dependence),
        "gof": tested(goodness_of_fit),
        "mean": None if is_costly else tested(_by_fitted_mean),
        "overdispersion": tested(overdispersion),
        "zero_inflation": tested(zero_inflation),
        "influence": None if is_streamed or not has_influence(estimate) else lambda: influence(estimate, dfbetas=False),
        "vif": lambda: variance_inflation(plainest),
    }
    found: dict[str, Check] = {}
    for name, check in wanted.items():
        if check and (only is None or name in only):
            with suppress(CountfitError):
                found[name] = check()
    return found


def has_influence(estimate: FittedModel) -> bool:
    """Whether single rows' influence is worth showing. Under an `ar1` it is mostly on a row's own effect."""
    return estimate.rows.count <= INFLUENCE_ROWS and not estimate.design.spec.series_terms


def _by_fitted_mean(estimate: FittedModel, reference: Reference) -> Check:
    estimate = as_weighted_counts(estimate)
    return collapsed_fit(estimate, bins_of(estimate, "fitted", None), reference)
