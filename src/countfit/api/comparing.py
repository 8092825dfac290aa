"""The functions that take several fits: `cf.compare`, `cf.cross_validate`, `cf.vuong` and `cf.side_by_side`."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from countfit.api.fit import Fit
from countfit.choices import Alternative, BelowEstimate
from countfit.errors import OptionError
from countfit.inference import compare as comparing
from countfit.inference.labels import row_labels
from countfit.inference.result import Test
from countfit.inference.vuong import vuong as vuong_test
from countfit.model.fitted import FittedModel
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
    keep: str | Sequence[str] | None = None,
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
    keep : str or list of str, optional
        The coefficients to show, in this order. A term, such as a factor, stands for all of its own, in every part.

    Returns
    -------
    PublicationTable
        It prints as text, and has `to_markdown()`, `to_latex()`, `to_html()` and `to_pandas()`.

    Notes
    -----
    Below the coefficients are a Yes or No for each absorbed factor, and the numbers of observations, events and
    clusters. Events are counted only where the fit has its rows, and they are whole. The note names each fit's
    corrections, the parts that are ratios, and reference levels that differ among the fits. Labels are escaped for each
    format; pdfLaTeX takes only Latin scripts and small Greek letters.

    Examples
    --------
    >>> import countfit as cf
    >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
    >>> table = cf.side_by_side({"Poisson": fit, "Negative binomial": fit.update(family="negbin")})
    >>> table.to_pandas().iloc[2:4]
            Poisson Negative binomial
    width  0.164***          0.192***
           (0.0200)          (0.0476)
    """
    given = _unpacked(fits)
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        names = list(fits[0]) if names is None else names
        given = tuple(fits[0].values())
    if not given or not all(isinstance(fit, Fit) for fit in given):
        raise OptionError('side_by_side() takes fits, as in side_by_side(a, b) or side_by_side({"Poisson": a}).')
    names = [f"({j + 1})" for j in range(len(given))] if names is None else names
    if isinstance(names, str) or len(names) != len(given):
        raise OptionError(f"names must list one heading for each of the {len(given)} fits, not be {names!r}.")
    estimates = [fit._estimate for fit in given]
    return table.side_by_side(estimates, list(map(str, names)), exp, show, level, digits, stars, labels or {}, keep)


def compare(
    *fits: Fit | Sequence[Fit],
    names: Sequence[str] | None = None,
    bootstrap: int | None = None,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Compare fits to the same rows, by their information criteria and by tests of those that are nested.

    Parameters
    ----------
    *fits : Fit
        The fits, or one list of them. Each is tested against the one before it, where it nests that.
    names : list of str, optional
        Labels for the rows.
    bootstrap : int, optional
        The number of simulated samples from which to take every p-value. By default, only tests that have no
        chi-square reference are simulated, with 199; 0 leaves those out.
    seed : int or None, default 0
        The seed of those samples. None gives new ones each time.

    Returns
    -------
    DataFrame
        A row for each fit, with `loglik`, `aic`, `bic` and the like, and any likelihood-ratio or F test. The column
        `test` says how the p-value was found, or why there is none. A test of added terms follows the larger fit's
        standard errors, if those are robust or corrected.

    Notes
    -----
    Nesting is judged from what the columns span, with offsets, exposure, links and families. `x` is nested in `ns(x,
    3)` and in `factor(x)`, and `exposure="t"` in `log(t)`. Random effects, and absorbed factors of over 1,000 levels,
    are matched by name. The reference depends on what the larger model adds:

    - ordinary parameters: chi-square, or F with the scale of the fullest model that nests it;
    - one that the smaller holds on a boundary (alpha, a constant zero inflation, a variance), and q others: the equal
      mixture of chi-square(q) and chi-square(q + 1);
    - several of those, or a modelled zero part against none: a parametric bootstrap.

    A test of an added dispersion, zero part or random effect is never rescaled for robust errors. Fits with a `penalty`
    or the `incidental` correction get no p-value. Mixed fits are refitted to share one approximation: Laplace's, if any
    needs it. Quasi fits have no AIC, and a gaussian or gamma row among counts is noted as a density. Fits that differ
    in their rows, order, response or weights raise `DataError`.

    Without `names`, a row is labelled with its family and formula, and its links where those differ.

    Examples
    --------
    >>> import countfit as cf
    >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
    >>> cf.compare(fit, fit.update(family="negbin"), names=["poisson", "negbin"])[["aic", "statistic"]].round(1)
               aic  statistic
    model
    poisson  927.2        NaN
    negbin   757.3      171.9
    """
    return comparing.compare(_estimates(_unpacked(fits), "compare"), names, bootstrap, seed)


def cross_validate(
    *fits: Fit | Sequence[Fit],
    folds: int | str = 10,
    groups: str | None = None,
    time: str | None = None,
    seed: int | None = 0,
    names: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Compare fits to the same rows by how well they predict rows that are held out.

    Each model is fitted again without each fold, and learns its knots, levels and strength there. A held-out level that
    the other folds lack is predicted as `unseen="average"`.

    Parameters
    ----------
    *fits : Fit
        The fits, or one list of them.
    folds : int or str, default 10
        The number of random folds, or a column that has each row's fold.
    groups : str, optional
        A column whose rows of one value stay in one fold. By default, any `cluster` of the fits.
    time : str, optional
        A column of numbers or dates. The rows are cut into `folds` + 1 stretches of time, and each but the first is
        predicted from those before it.
    seed : int or None, default 0
        The seed of the random folds. None gives new ones each time.
    names : list of str, optional
        Labels for the rows.

    Returns
    -------
    DataFrame
        A row for each fit: the mean `log_score` and `deviance` of the held-out rows, as in `Fit.score`; the
        `std_error` of the log score between folds; and the `gap` by which it falls short of the best.

    Examples
    --------
    >>> import countfit as cf
    >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "poisson")
    >>> cf.cross_validate(fit, fit.update(family="negbin"), names=["poisson", "negbin"])[["log_score", "gap"]].round(1)
             log_score  gap
    model
    poisson       -2.7  0.5
    negbin        -2.2  0.0
    """
    from countfit.validation import cross_validation

    estimates = _estimates(_unpacked(fits), "cross_validate")
    return cross_validation.cross_validate(estimates, row_labels(estimates, names), folds, groups, time, seed)


def vuong(first: Fit, second: Fit, alternative: Alternative = "two-sided") -> Test:
    """Vuong's (1989) test of which of two fits that aren't nested is closer to the truth, without a correction.

    Parameters
    ----------
    first, second : Fit
        Two fits to the same rows. If one does nest the other, the p-value is NaN.
    alternative : str, default "two-sided"
        "two-sided"; "greater" for the first fit being the better, or "less" for the second.

    Returns
    -------
    Test
        Its `statistic` is a z, which is positive in favour of the first fit.

    Examples
    --------
    >>> import countfit as cf
    >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"), "negbin")
    >>> print(f"{cf.vuong(fit, fit.update(family='hurdle_poisson')).statistic:.2f}")
    -0.96
    """
    one, other = _estimates([first, second], "vuong")
    return vuong_test(one, other, alternative)


def _unpacked(fits: Sequence[Any]) -> Sequence[Any]:
    """The fits, whether they were given one by one or as one list."""
    return fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits


def _estimates(fits: Sequence[object], function: str) -> list[FittedModel]:
    """The model of each fit. Anything but a fit is an error that names `function`."""
    estimates = [fit._estimate for fit in fits if isinstance(fit, Fit)]
    if not estimates or len(estimates) < len(fits):
        raise OptionError(f"{function}() takes the results of cf.fit, as in cf.{function}(a, b).")
    return estimates
