"""`cf.fit` and `cf.fit_arrays`, and the `Fit` that they return."""

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from countfit.api.checking import CheckingMethods
from countfit.api.effects import EffectMethods
from countfit.api.inference import InferenceMethods
from countfit.api.keywords import ByRow, ChangedOptions, FamilyLike, FitOptions, suggesting_options, with_options_of
from countfit.api.latent import LatentMethods
from countfit.api.prediction import PredictionMethods
from countfit.api.reporting import ReportingMethods
from countfit.api.smooths import SmoothMethods
from countfit.api.validation import ValidationMethods
from countfit.choices import (
    CorrelationName,
    CovarianceName,
    FittingMethod,
    InformationKind,
    LinkName,
    PenaltyName,
    ScaleRule,
    StrengthRule,
    ZeroLinkName,
)
from countfit.families import make_family
from countfit.formula.terms import updated, without_zero_part
from countfit.inference.coefficients import profile_for_saving
from countfit.model.fitting import fit_model
from countfit.model.options import DEFAULT_FAMILY, DEFAULTS, Options


@suggesting_options
def fit(
    formula: str,
    data: Any,
    family: FamilyLike | None = None,
    link: LinkName | None = None,
    *,
    exposure: ByRow | None = None,
    offset: ByRow | None = None,
    weights: ByRow | None = None,
    freq: ByRow | None = None,
    zero_link: ZeroLinkName | None = None,
    scale: ScaleRule | float | None = None,
    theta: float | None = None,
    power: float | None = None,
    dispersion: str | None = None,
    absorb: str | Sequence[str] | None = None,
    quadrature: int | None = None,
    information: InformationKind = "observed",
    method: FittingMethod = "newton",
    cov: CovarianceName | None = None,
    cluster: str | Iterable[Any] | None = None,
    correlation: CorrelationName | None = None,
    time: str | Iterable[Any] | None = None,
    lags: int | None = None,
    sampling_weights: ByRow | None = None,
    strata: str | Iterable[Any] | None = None,
    fpc: ByRow | None = None,
    subset: str | None = None,
    penalty: PenaltyName | None = None,
    strength: float | StrengthRule | None = None,
    l1_ratio: float | None = None,
    penalize: str | Sequence[str] | None = None,
    start: Iterable[float] | Mapping[str, float] | None = None,
    encoding: str | None = None,
    correct: bool = True,
) -> "Fit":
    """Fit a regression by maximum likelihood.

    Parameters
    ----------
    formula : str
        The model in R's notation, as in "y ~ a * log(x)". "y ~ x | z" adds a zero part, "y ~ x + (1 | g)" a
        random effect, and "y ~ s(x)" is a smooth curve.
    data : table, dict or path
        A pandas, polars, Arrow or Dask table, a dict of arrays, or the path of a file.
    family : str or Family, optional
        For counts: "poisson", "quasipoisson", "negbin", "negbin1", "genpoisson" or "compoisson". With a zero part:
        "zip", "zinb", "hurdle_poisson" or "hurdle_negbin". Without zeros: "truncated_poisson" or "truncated_negbin".
        Likewise "zi_negbin1", "zi_genpoisson", "zi_compoisson", "hurdle_negbin1", "hurdle_genpoisson",
        "hurdle_compoisson", "truncated_negbin1", "truncated_genpoisson" and "truncated_compoisson".
        For other responses: "gaussian", "gamma", "tweedie", "binomial", "quasibinomial", "betabinomial" or
        "multinomial". Or a `Family` of your own.
        By default the estimates are the Poisson's, with robust errors if its variance fails.
    link : str, optional
        "log", "identity", "sqrt", "inverse", "logit", "probit", "cloglog" or "cauchit". Each family has a default,
        which is "log" for counts.
    exposure : str, float or array, optional
        Each row's time or size, which multiplies the mean: a column, an expression in the columns, or values.
    offset : str, float or array, optional
        What is added to the linear predictor: a column, an expression such as "log(t)", or values.
    weights : str, float or array, optional
        Prior weights, as in R's glm. For a binomial proportion, its number of trials.
    freq : str, float or array, optional
        The number of times that each row occurs.
    zero_link : str, optional
        The link of the zero part: "logit" (the default), "probit", "cloglog" or "cauchit".
    scale : str or float, optional
        What multiplies the variances: a number, or an estimate from the "pearson" or "deviance" statistic. The
        default is "pearson" for quasi, gaussian and gamma fits, and otherwise 1.
    theta : float, optional
        A value at which to hold the negative binomial's theta.
    power : float, optional
        A value between 1 and 2 at which to hold the power in the Tweedie variance. By default it is estimated.
    dispersion : str, optional
        A one-sided formula for the family's dispersion parameter, such as "~ site" for log(theta).
    absorb : str or list of str, optional
        Columns whose levels are fitted as fixed effects, and left out of the tables.
    quadrature : int, optional
        The number of adaptive Gauss-Hermite points for random effects; 1 is Laplace's approximation. The default is
        15 for one scalar effect and otherwise 1, with more where a check shows that they matter.
    information : str, default "observed"
        The information behind the standard errors: "observed", or "expected" as in R's glm.
    method : str, default "newton"
        "newton", or "fisher" for scoring steps. The estimates are the same.
    cov : str, optional
        "HC0", "HC1", "HC2" or "HC3", for standard errors that don't rely on the family's variance. With `cluster`,
        also "CR2" or "CR3". "HAC" allows for correlation along `time`.
    cluster : str, list of str or array, optional
        Up to three columns, within whose groups the rows may be correlated; "a:b" is each pair of values. In a
        survey, the primary sampling unit.
    correlation : str, optional
        The working correlation within a `cluster`, for generalized estimating equations: "independence",
        "exchangeable", "ar1" or "unstructured".
    time : str or array, optional
        Each row's time, as numbers or dates, for `correlation` and `cov="HAC"`.
    lags : int, optional
        With `cov="HAC"`, the number of lags in Newey and West's estimator.
    sampling_weights : str, float or array, optional
        In a survey, the number of units in the population that each row stands for.
    strata : str or array, optional
        In a survey, each row's stratum.
    fpc : str, float or array, optional
        In a survey, the stratum's number of primary sampling units in the population, or the fraction sampled.
    subset : str, optional
        A condition that picks the rows, such as "age >= 65". In a survey it is a domain, and the design stays whole.
    penalty : str, optional
        "firth", for Jeffreys-prior estimates, which are finite under separation. "ridge", "lasso" or "elastic_net",
        to shrink the coefficients for prediction.
    strength : float or str, optional
        The strength of a ridge, lasso or elastic net: a number, "cv" (the default) for the best by cross-validation,
        or "cv1se" for the strongest within one standard error of that.
    l1_ratio : float, optional
        The lasso's share of an elastic net, from 0 to 1. The default is 0.5.
    penalize : str or list of str, optional
        The only terms to penalize. By default all are, but for intercepts and constant dispersions.
    start : list or dict of float, optional
        Starting values for the coefficients, in the order of `coef` or by name. `Fit.trace` shows the steps from them.
    encoding : str, optional
        The encoding of a file given as `data`, such as "cp1250".
    correct : bool, default True
        Whether to correct the textbook's numbers where they don't hold; `fit.corrections` says what was done. False
        gives what R and SAS print.

    Returns
    -------
    Fit
        The fitted model. Print it for a summary.

    Raises
    ------
    CountfitError
        If the formula, the data or an option can't be used, or no maximum is found.

    Notes
    -----
    - A pandas Series given as `exposure`, `offset`, `weights` or `freq` is aligned by its index. Beside data that have
      no index, such as a polars table or a dict of arrays, it is taken in order.
    - `subset` leaves out a row where the condition is missing, and factors have the levels of the rows kept.
    - The observed information is that of all parameters jointly. Under a canonical link it equals the expected one.
    - Newton's steps finish a fit with `method="fisher"`. `start` is neither saved nor kept by `update`.
    - A column is aliased if its residual on the earlier ones is below 1e-11 of its norm. An infinite estimate counts in
      `df_resid` and `aic`.
    - Results don't depend on a column's units, on the order of the rows beyond rounding, or at all on the number of
      threads. That is the number of cores, up to 8, or the environment variable COUNTFIT_THREADS.

    Examples
    --------
    >>> import countfit as cf
    >>> ships = cf.datasets.load("ships")
    >>> fit = cf.fit("incidents ~ year + period", ships, exposure="service")
    >>> fit.coef.round(3).to_dict()
    {'Intercept': -11.768, 'year': 0.061, 'period': 0.024}
    """
    options = {name: value for name, value in locals().items() if value is not DEFAULTS.get(name, value)}
    return Fit(fit_model(formula, data, Options(**options)))


@with_options_of(fit)
def fit_arrays(
    X: Any, y: Any, family: FamilyLike | None = None, link: LinkName | None = None, **options: Unpack[FitOptions]
) -> "Fit":
    """Fit a regression to a ready model matrix. No intercept is added.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame
        The model matrix. Its columns are named x0, x1, ..., or as a DataFrame names them.
    y : array
        The response, or two columns of successes and failures.
    family, link
        As in `cf.fit`.
    **options
        The other options of `cf.fit`.

    Returns
    -------
    Fit
        The fitted model, whose `predict` takes a matrix too.

    Notes
    -----
    The rows of a bare matrix take the index of a pandas `y`.

    Examples
    --------
    >>> import countfit as cf
    >>> cf.fit_arrays([[1, 0], [1, 0], [1, 1], [1, 1]], [1, 3, 5, 7]).coef.round(3).to_dict()
    {'x0': 0.693, 'x1': 1.099}
    """
    from countfit.model.arrays import as_arrays

    arrays = as_arrays(X, y)
    return fit(arrays.formula, arrays.table, family, link, **options)


class Fit(
    LatentMethods,
    SmoothMethods,
    PredictionMethods,
    ValidationMethods,
    InferenceMethods,
    EffectMethods,
    ReportingMethods,
    CheckingMethods,
):
    """A fitted model, as `cf.fit` returns it. Print it for a summary.

    Each result is computed on first use. A number that the model doesn't define, such as a quasi fit's `aic`, is None.

    Notes
    -----
    - Results come from your own arrays, so editing a large one in place makes later results raise `DataError`. Editing
      a pandas 3, polars or Arrow table changes nothing.
    - The `trace` of a large fit has only its passes over all the rows, and that of a mixed fit its last approximation.
    """

    @with_options_of(fit, has_defaults=False)
    def update(self, formula: str | None = None, data: Any = None, **options: Unpack[ChangedOptions]) -> "Fit":
        """Fit the model again, with changes.

        Parameters
        ----------
        formula : str, optional
            The new formula. As in R, a dot stands for that part of the old one: ". ~ . + x".
        data : table, dict or path, optional
            Other data to fit to.
        **options
            Options of `cf.fit` to change; the rest stay as they are. A new family drops the settings, and any zero
            part, that it has no use for.

        Returns
        -------
        Fit
            A new fit. This one is unchanged.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> fit.update(". ~ . + dark", family="negbin").formula
        'satellites ~ width + dark'
        """
        estimate = self._estimate
        keeps_zero_part = "family" not in options or make_family(options["family"] or DEFAULT_FAMILY).has_zero_part
        old = estimate.formula if keeps_zero_part else without_zero_part(estimate.formula)
        formula = old if formula is None else updated(old, formula)
        data = estimate.trained.data if data is None else data
        return Fit(fit_model(formula, data, estimate.options.changed(dict(options))))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its rows, as a JSON file for `cf.load`.

        Parameters
        ----------
        path : str or path
            The file to write. It is replaced whole, or not at all.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width", cf.datasets.load("crabs"))
        >>> fit.save("crabs.json")
        >>> cf.load("crabs.json").formula
        'satellites ~ width'
        """
        from countfit.model.saving.document import write_document
        from countfit.model.saving.sections import write_sections

        profile_for_saving(self._estimate)
        write_document(path, write_sections(self._estimate, self.notes))


# Python's error for a wrong argument names the class that defines the method, and users know only `Fit`.
for _name, _method in inspect.getmembers(Fit, inspect.isfunction):
    _method.__qualname__ = f"Fit.{_name}"
