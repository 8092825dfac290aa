"""The numbers of a fit."""

import pandas as pd

from countfit.model import predict
from countfit.model.estimate import FittedModel
from countfit.model.wald import labels


class Numbers:
    """Each is computed on first use. One that the model doesn't define is None."""

    # A fit that doesn't converge raises instead.
    converged = True

    def __init__(self, estimate: FittedModel) -> None:
        self._estimate = estimate

    @property
    def formula(self) -> str:
        return self._estimate.formula

    @property
    def family(self) -> str:
        """The family's name."""
        return self._estimate.family.name

    @property
    def link(self) -> str:
        return self._estimate.family.link.name

    @property
    def iterations(self) -> int:
        """Newton and scoring steps on all the rows."""
        return self._estimate.iterations

    @property
    def coef(self) -> pd.Series:
        """Infinite where an estimate doesn't exist, and NaN where the data leave it open."""
        return pd.Series(self._estimate.coefficients[self._estimate.shown], self._labels(), name="estimate")

    @property
    def se(self) -> pd.Series:
        return pd.Series(self._estimate.errors[self._estimate.shown], self._labels(), name="std_error")

    @property
    def vcov(self) -> pd.DataFrame:
        shown = self._estimate.shown
        return pd.DataFrame(self._estimate.vcov[shown][:, shown], self._labels(), self._labels())

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """The mean of each row that was used; for a multinomial, a column of probabilities per level."""
        return predict.fitted(self._estimate)

    @property
    def nobs(self) -> float:
        return self._estimate.nobs

    @property
    def df_resid(self) -> float:
        return self._estimate.df_resid

    @property
    def loglik(self) -> float | None:
        return self._estimate.loglik

    @property
    def aic(self) -> float | None:
        return self._estimate.aic

    @property
    def bic(self) -> float | None:
        return self._estimate.bic

    @property
    def deviance(self) -> float | None:
        return self._estimate.deviance

    @property
    def null_deviance(self) -> float | None:
        return self._estimate.null_deviance

    @property
    def scaled_deviance(self) -> float | None:
        deviance = self.deviance
        scale = self.scale
        return None if deviance is None else deviance / scale if scale else float("nan")

    @property
    def pearson_chi2(self) -> float | None:
        return self._estimate.pearson_chi2

    @property
    def scale(self) -> float:
        """What multiplies the variances."""
        return self._estimate.scale

    @property
    def theta(self) -> float | None:
        """The negative binomial's 1 / alpha."""
        return self._parameter("theta", 0)

    @property
    def alpha(self) -> float | None:
        """The negative binomial's overdispersion: Var = mu + alpha mu^2, or mu (1 + alpha) in negbin1."""
        return self._parameter("alpha", 0)

    @property
    def alpha_se(self) -> float | None:
        return self._parameter("alpha", 1) if self._estimate.family.extra else None

    @property
    def dispersion(self) -> pd.DataFrame:
        """The family's constant parameters, such as theta and alpha, phi or nu, with standard errors."""
        return pd.DataFrame.from_dict(self._estimate.parameters, "index", columns=["estimate", "std_error"])

    def _parameter(self, name: str, which: int) -> float | None:
        found = self._estimate.parameters.get(name)
        return None if found is None else found[which]

    def _labels(self) -> pd.Index:
        names = self._estimate.names
        return labels([names[j] for j in self._estimate.shown.tolist()])


NUMBERS = (
    *(
        "nobs",
        "df_resid",
        "loglik",
        "aic",
        "bic",
        "deviance",
        "null_deviance",
        "scaled_deviance",
        "pearson_chi2",
    ),
    *("scale", "theta", "alpha", "alpha_se", "converged"),
)
