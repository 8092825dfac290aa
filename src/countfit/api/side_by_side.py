"""Several fits in one table."""

from collections.abc import Mapping, Sequence
from typing import Any

from countfit.api.fit import Fit
from countfit.errors import OptionError
from countfit.report import side_by_side as table
from countfit.report.publication import PublicationTable


def side_by_side(
    *fits: Any,
    names: Sequence[str] | None = None,
    exp: bool = False,
    show: str = "se",
    level: float = 0.95,
    digits: int = 3,
    stars: bool | Sequence[float] = True,
    labels: Mapping[str, str] | None = None,
) -> PublicationTable:
    """A publication table with a column for each fit. It has `to_markdown()`, `to_latex()` and `to_html()`.

    fits: the fits, or one list of them, or one dict from column heading to fit.
    exp: show ratios, in the parts whose coefficients are their logarithms.
    show: what goes below each estimate: "se", "ci" (at `level`) or "p".
    digits: significant digits.
    stars: whether to mark p below 0.05, 0.01 and 0.001; or other levels, as in (0.1, 0.05, 0.01).
    labels: new names for coefficients.
    """
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        names = list(fits[0]) if names is None else names
        fits = tuple(fits[0].values())
    elif len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = tuple(fits[0])
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise OptionError('side_by_side() takes fits, as in side_by_side(a, b) or side_by_side({"Poisson": a}).')
    names = [f"({j + 1})" for j in range(len(fits))] if names is None else names
    if isinstance(names, str) or len(names) != len(fits):
        raise OptionError(f"names must list one heading for each of the {len(fits)} fits, not be {names!r}.")
    estimates = [fit._estimate for fit in fits]
    return table.side_by_side(estimates, list(map(str, names)), exp, show, level, digits, stars, labels or {})
