"""Several fits in one table."""

from collections.abc import Mapping, Sequence
from typing import Any

from countfit.api.fit import Fit
from countfit.choices import BelowEstimate
from countfit.errors import OptionError
from countfit.report import side_by_side as table
from countfit.report.publication import PublicationTable


def side_by_side(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    names: Sequence[str] | None = None,
    exp: bool = False,
    show: BelowEstimate = "se",
    level: float = 0.95,
    digits: int = 3,
    stars: bool | Sequence[float] = True,
    labels: Mapping[str, str] | None = None,
) -> PublicationTable:
    """A table for publication, with a column for each fit.

    Parameters
    ----------
    *fits : Fit
        The fits, or one list of them, or one dict from column heading to fit.
    names : list of str, optional
        The headings of the columns.
    exp : bool, default False
        Whether to show ratios, in the parts whose coefficients are their logarithms.
    show : str, default "se"
        What goes below each estimate: "se", "ci" or "p".
    level : float, default 0.95
        The confidence level, for `show="ci"`.
    digits : int, default 3
        The number of significant digits.
    stars : bool or list of float, default True
        Whether to mark p below 0.05, 0.01 and 0.001; or other levels, as in (0.1, 0.05, 0.01).
    labels : dict, optional
        New names for coefficients.

    Returns
    -------
    PublicationTable
        It prints as text, and has `to_markdown()`, `to_latex()`, `to_html()` and `to_pandas()`.

    Examples
    --------
    >>> import countfit as cf
    >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
    >>> table = cf.side_by_side({"Poisson": fit, "Negative binomial": fit.update(family="negbin")})
    >>> table.to_pandas().iloc[2:4]
            Poisson Negative binomial
    width  0.164***          0.192***
           (0.0200)          (0.0476)
    """
    given: Sequence[Any] = fits
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        names = list(fits[0]) if names is None else names
        given = tuple(fits[0].values())
    elif len(fits) == 1 and isinstance(fits[0], list | tuple):
        given = tuple(fits[0])
    if not given or not all(isinstance(fit, Fit) for fit in given):
        raise OptionError('side_by_side() takes fits, as in side_by_side(a, b) or side_by_side({"Poisson": a}).')
    names = [f"({j + 1})" for j in range(len(given))] if names is None else names
    if isinstance(names, str) or len(names) != len(given):
        raise OptionError(f"names must list one heading for each of the {len(given)} fits, not be {names!r}.")
    estimates = [fit._estimate for fit in given]
    return table.side_by_side(estimates, list(map(str, names)), exp, show, level, digits, stars, labels or {})
