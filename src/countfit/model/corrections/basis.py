"""The `basis` correction: a larger k for a smooth whose default one leaves a pattern in the residuals."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod

from countfit.design.smooths.learning import smooth_settings
from countfit.design.smooths.terms import smooth_terms
from countfit.errors import ConvergenceError, DataError, listing
from countfit.formula.bases import MOST_COLUMNS
from countfit.formula.smooths import smooth_label
from countfit.model.fitted import FittedModel
from countfit.model.smooths.adequacy import KNOWN_ADEQUACIES, adequacies
from countfit.model.smooths.freedom import smoothing_of
from countfit.model.smooths.table import basis_notes, smoothness_notes
from countfit.notes import Note

# Each k is doubled at most this often, and while the smooth stays within `MOST_COLUMNS`.
MOST_DOUBLINGS = 3
# A larger basis is kept if it lowers AIC, or its like for a quasi family, by this much.
AIC_GAIN = 4.0


def with_checked_bases(estimate: FittedModel, refit: Callable[[Mapping[str, int]], FittedModel] | None) -> FittedModel:
    """The fit, with a note on any basis that is too small. With `refit`, one of a default size is first enlarged.

    `refit(growth)` fits the model with the k of each of those smooths multiplied.
    """
    first = best = latest = _checked(estimate)
    growth: dict[str, int] = {}
    # A basis that is far too small gains nothing from one doubling, so the search goes on past a step without gain.
    with suppress(ConvergenceError, DataError):
        for _ in range(MOST_DOUBLINGS):
            if refit is None or not (small := _enlargeable(latest)):
                break
            growth |= {key: 2 * growth.get(key, 1) for key in small}
            latest = _checked(refit(growth))
            best = latest if _gain(best, latest) > AIC_GAIN else best
    adjustments = best.adjustments if best is first else (*best.adjustments, _note(first, best))
    return replace(best, notes=(*best.notes, *smoothness_notes(best), *basis_notes(best)), adjustments=adjustments)


def _checked(estimate: FittedModel) -> FittedModel:
    return replace(estimate, known={**estimate.known, KNOWN_ADEQUACIES: adequacies(estimate)})


def _enlargeable(estimate: FittedModel) -> set[str]:
    """The keys of the smooths that need a larger k, and may have one."""
    terms = smooth_terms(estimate.design, estimate.family)
    return {
        term.node.key
        for term, verdict in zip(terms, estimate.known[KNOWN_ADEQUACIES], strict=True)
        if not verdict.is_enough
        and smooth_settings(term.node).is_default_size
        and prod(2 * size for size in term.basis.sizes) <= MOST_COLUMNS
    }


def _gain(smaller: FittedModel, larger: FittedModel) -> float:
    """How much the larger fit lowers AIC. Without a likelihood, the deviance over its scale stands in."""
    scale = smoothing_of(larger).scale
    if smaller.aic is not None and larger.aic is not None and (scale == 1 or larger.family.free_scale):
        return smaller.aic - larger.aic
    fall = (_deviance(smaller) - _deviance(larger)) / scale
    return fall - 2 * (larger.parameter_count - smaller.parameter_count)


def _deviance(estimate: FittedModel) -> float:
    """The deviance. A fit to ranges has none, and its log-likelihood has the same differences."""
    if estimate.deviance is not None:
        return estimate.deviance
    assert estimate.loglik is not None
    return -2 * estimate.loglik


def _note(first: FittedModel, best: FittedModel) -> Note:
    changes = [
        f"{smooth_label(node)} has k = {_size(best, key)} in place of {_size(first, key)}"
        for key, node in best.design.spec.smooths.items()
        if _size(best, key) != _size(first, key)
    ]
    return Note(
        "basis", f"The default k left a pattern in the residuals, so {listing(changes)}. A k that you give is kept."
    )


def _size(estimate: FittedModel, key: str) -> str:
    return " by ".join(map(str, estimate.design.smooths[key].sizes))
