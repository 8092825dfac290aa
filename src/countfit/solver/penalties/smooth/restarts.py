"""Where the search for the smoothness starts. In sparse data the criterion can have several minima, or none.

Wherever a rough enough curve can separate the responses, Laplace's approximation falls without limit as the penalty
vanishes. The true criterion doesn't, so a search that goes that way is given up.
"""

from collections.abc import Callable
from typing import TypeVar

from countfit.numerics.types import Array
from countfit.solver.penalties.smooth.passes import Passes
from countfit.solver.penalties.smooth.search import SearchStart, Selection

SomePasses = TypeVar("SomePasses", bound=Passes)
Found = tuple[SomePasses, Selection]

# What further starts add to the log strengths, and the longest first step from those.
OTHER_STARTS = (10.0, -7.0, -15.0)
CAUTIOUS_RADIUS = 3.0
# Another minimum must be lower by this much.
LOWER = 1e-3


def lowest_minimum(
    attempt: Callable[[SearchStart], Found[SomePasses] | None],
    middle: Array,
    is_doubtful: Callable[[SomePasses, Selection], bool],
) -> Found[SomePasses] | None:
    """The selection from the `middle` strengths; if that fails or is doubtful, the best from other starts too.

    Where the criterion has no minimum, it is the best with at least those strengths.
    """
    best = attempt(SearchStart(middle, middle))
    if best is not None and not is_doubtful(*best):
        return best
    for more in OTHER_STARTS:
        found = attempt(SearchStart(middle + more, middle, CAUTIOUS_RADIUS))
        if best is None or (found is not None and _is_lower(found[1], best[1])):
            best = found
    return best or attempt(SearchStart(middle, middle, is_floored=True))


def _is_lower(selection: Selection, other: Selection) -> bool:
    """Whether this is the lower minimum. Criteria that integrate over different coefficients can't be compared."""
    is_alike = len(selection.best.factor) == len(other.best.factor)
    return is_alike and selection.best.value < other.best.value - LOWER
