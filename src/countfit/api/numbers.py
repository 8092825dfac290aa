"""The numbers of a fit."""

import pandas as pd

from countfit.model.fitted import FittedModel
from countfit.model.scale_parameter import scale_parameter
from countfit.model.wald import labels
from countfit.notes import Note


class FitNumbers:
    """The members of `Fit` that are its estimates and statistics. Its other groups of methods build on this class."""

    def __init__(self, estimate: FittedModel) -> None:
        self._estimate = estimate

    @property
    def formula(self) -> str:
        """The model's formula."""
        return self._estimate.formula

    @property
    def family(self) -> str:
        """The family's name."""
        return self._estimate.family.name

    @property
    def link(self) -> str:
        """The name of the link function; in a two-part model, that of the count part."""
        return self._estimate.family.link.name

    @property
    def converged(self) -> bool:
        """Whether the fit converged. This is always true, as one that doesn't raises `ConvergenceError`."""
        return True

    @property
    def iterations(self) -> int:
        """The number of Newton and scoring steps on all the rows."""
        return self._estimate.iterations

    @property
    def trace(self) -> pd.DataFrame:
        """The path to the maximum: a row for each iteration, from 0 for the start.

        It has the coefficients, the `loglik` and `deviance` where those apply, and the kind of `step` taken from there.
        """
        from countfit.model.iterations import trace

        return trace(self._estimate)

    @property
    def coef(self) -> pd.Series:
        """The coefficients, by name: infinite where an estimate doesn't exist, and NaN where it isn't estimable."""
        return pd.Series(self._estimate.coefficients[self._estimate.shown], self._labels(), name="estimate")

    @property
    def se(self) -> pd.Series:
        """The standard errors of the coefficients, by name."""
        return pd.Series(self._estimate.errors[self._estimate.shown], self._labels(), name="std_error")

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, which follows `scale`, `cov` and `cluster`."""
        shown = self._estimate.shown
        return pd.DataFrame(self._estimate.vcov[shown][:, shown], self._labels(), self._labels())

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """The mean of each row that was used; for a multinomial, a column of probabilities per level."""
        from countfit.model import predict

        return predict.fitted(self._estimate)

    @property
    def nobs(self) -> float:
        """The number of rows that were used, or the sum of their `freq`."""
        return self._estimate.nobs

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom: `nobs` less the number of estimated coefficients."""
        return self._estimate.df_resid

    @property
    def edf(self) -> float:
        """The degrees of freedom that the fit takes: `nobs` less `df_resid`. A smooth counts its effective ones."""
        return self._estimate.nobs - self._estimate.df_resid

    @property
    def df_test(self) -> pd.Series:
        """Each coefficient's degrees of freedom in its t test and interval: `inf` for z, and NaN without an error."""
        estimate = self._estimate
        each = estimate.df.each[estimate.shown] if estimate.shrinkage is None else float("nan")
        return pd.Series(each, self._labels(), name="df_test")

    @property
    def corrections(self) -> tuple[Note, ...]:
        """What was done because the textbook's numbers don't hold here, each with a `code` and a `message`."""
        return self._estimate.corrections

    @property
    def loglik(self) -> float | None:
        """The log-likelihood, with all its constants; None for a quasi family or a GEE."""
        return self._estimate.loglik

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion. It counts every estimated parameter, theta and a gaussian variance too."""
        return self._estimate.aic

    @property
    def bic(self) -> float | None:
        """The Bayesian information criterion, which counts the parameters as `aic` does."""
        return self._estimate.bic

    @property
    def qic(self) -> float | None:
        """A GEE's quasi-likelihood information criterion, which is read like AIC; None for any other fit."""
        return self._estimate.latent.qic(self._estimate)

    @property
    def correlation(self) -> float | pd.DataFrame | None:
        """A GEE's working correlation: a number, or if unstructured a table by time. None for any other fit."""
        if (working := self._estimate.latent.working_variance) is None:
            return None
        return working.correlation.copy() if isinstance(working.correlation, pd.DataFrame) else working.correlation

    @property
    def deviance(self) -> float | None:
        """The unscaled deviance; None for a family that has none."""
        return self._unscaled(self._estimate.deviance)

    @property
    def null_deviance(self) -> float | None:
        """The deviance of the model without predictors, which keeps the exposure, the offset and this fit's theta."""
        return self._estimate.null_deviance

    @property
    def scaled_deviance(self) -> float | None:
        """The deviance divided by `scale`."""
        deviance = self.deviance
        scale = self.scale
        if deviance is None:
            return None
        return deviance / scale if scale else float("nan")

    @property
    def pearson_chi2(self) -> float | None:
        """Pearson's statistic: the sum of the squared Pearson residuals, unscaled."""
        return self._unscaled(self._estimate.pearson_chi2)

    @property
    def r2(self) -> pd.Series:
        """The analogues of R-squared: the share of the null `deviance` that is explained, and `mcfadden`'s.

        A mixed model adds Nakagawa's shares of the variance on the link scale: `marginal` for the fixed terms, and
        `conditional` with the random effects too. One that the model doesn't define is NaN.

        Notes
        -----
        McFadden's null model has an intercept in each part, the exposure and its own dispersion. Quasi families and
        continuous responses have none.
        """
        from countfit.model.r_squared import r_squared

        return pd.Series(r_squared(self._estimate), name="r2")

    @property
    def scale(self) -> float:
        """The factor that multiplies the variances, whether given or estimated."""
        return self._estimate.scale * scale_parameter(self._estimate)

    @property
    def theta(self) -> float | None:
        """The negative binomial's theta, which is 1 / alpha."""
        return self._parameter("theta", 0)

    @property
    def alpha(self) -> float | None:
        """The negative binomial's overdispersion: Var = mu + alpha mu^2, or mu (1 + alpha) in negbin1."""
        return self._parameter("alpha", 0)

    @property
    def alpha_se(self) -> float | None:
        """The standard error of `alpha`; None where that isn't estimated."""
        return self._parameter("alpha", 1) if self._estimate.family.extra else None

    @property
    def dispersion(self) -> pd.DataFrame:
        """The family's constant parameters, such as theta and alpha, phi or nu, with standard errors."""
        return pd.DataFrame.from_dict(self._estimate.parameters, "index", columns=["estimate", "std_error"])

    @property
    def strength(self) -> float | None:
        """The strength that a ridge, lasso or elastic net used; None for any other fit."""
        shrinkage = self._estimate.shrinkage
        return None if shrinkage is None else shrinkage.strength

    def path(self) -> pd.DataFrame:
        """The 100 strengths that cross-validation chose among, from the strongest down.

        Returns
        -------
        DataFrame
            `strength`; `nonzero`, the penalized coefficients that aren't 0 in the fit to all the rows; `score`, the
            mean deviance of held-out rows, so that lower is better; and its `std_error`. Where a dispersion is
            estimated or the family has no deviance, `score` is minus twice the mean log-likelihood.

        Examples
        --------
        >>> import countfit as cf
        >>> fit = cf.fit("satellites ~ width + dark", cf.datasets.load("crabs"), "poisson", penalty="lasso")
        >>> fit.path()["nonzero"].iloc[[0, -1]].tolist()
        [0, 2]
        """
        from countfit.model.strength_path import path_table

        return path_table(self._estimate)

    def _unscaled(self, statistic: float | None) -> float | None:
        return None if statistic is None else statistic * scale_parameter(self._estimate)

    def _parameter(self, name: str, which: int) -> float | None:
        found = self._estimate.parameters.get(name)
        return None if found is None else found[which]

    def _labels(self) -> pd.Index:
        names = self._estimate.names
        return labels([names[j] for j in self._estimate.shown.tolist()])


# The members of a fit that are single numbers, in the order in which JSON has them.
NUMBERS = (
    "nobs",
    "df_resid",
    "loglik",
    "aic",
    "bic",
    "deviance",
    "null_deviance",
    "scaled_deviance",
    "pearson_chi2",
    "scale",
    "theta",
    "alpha",
    "alpha_se",
    "converged",
)
