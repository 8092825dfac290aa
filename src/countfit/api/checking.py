"""A fit's methods for checking the model."""

from collections.abc import Sequence

import pandas as pd

from countfit.api.numbers import Numbers
from countfit.checking.bins import bins_of
from countfit.checking.collapsed import collapsed_fit
from countfit.checking.collinearity import variance_inflation
from countfit.checking.dispersion import overdispersion, overdispersion_notes
from countfit.checking.gof import goodness_of_fit
from countfit.checking.influence import influence
from countfit.checking.pooled import pooled_fit
from countfit.checking.reference import Reference
from countfit.checking.residuals import residuals
from countfit.checking.verdict import Check
from countfit.checking.zeros import zero_inflation
from countfit.errors import OptionError
from countfit.model.covariance import sandwich_notes
from countfit.notes import Note


class Checking(Numbers):
    @property
    def notes(self) -> list[Note]:
        """What you must know about this fit. Each has a `code` and a `message`."""
        return [*self._estimate.notes, *sandwich_notes(self._estimate), *overdispersion_notes(self._estimate)]

    def gof(
        self,
        by: str | None = None,
        bins: int | Sequence[float] | None = None,
        refit: bool = False,
        method: str = "auto",
        *,
        draws: int | None = None,
        seed: int | None = 0,
    ) -> Check:
        """The `deviance` and `pearson` tests of fit: `statistic`, `df`, `p_value`, and the `method` behind that.

        by: a column, or "fitted", to test the totals in its `bins` (cut points, or how many); see `.table`.
        refit: collapse first, and fit the model again to the bins; the result's `.fit` is that model.
        method: "auto" takes chi-square only where it holds. "chi2", "simulation" and "moments" force a reference.
        """
        estimate = self._estimate
        reference = Reference(method, draws, seed)
        if by is not None:
            estimate = estimate.reading([str(by)])
            if not refit:
                return collapsed_fit(estimate, bins_of(estimate, by, bins), reference)
            check, collapsed = pooled_fit(estimate, bins_of(estimate, by, bins), reference)
            check.fit = type(self)(collapsed)
            return check
        if bins is not None or refit:
            raise OptionError('bins and refit are for collapsed data. Name the column as well, as in by="width".')
        return goodness_of_fit(estimate, reference)

    def overdispersion(self, method: str = "auto", *, draws: int | None = None, seed: int | None = 0) -> Check:
        """Tests for too much variance (`p_value`) and too little (`p_under`), with `method` as in `gof`.

        The rows are `pearson` (X2/df); for Poisson counts `lr`, against negbin; and `score` and `cameron_trivedi`.
        """
        return overdispersion(self._estimate, Reference(method, draws, seed))

    def zero_inflation(self, *, draws: int | None = None, seed: int | None = 0) -> Check:
        """Van den Broek's `score` test, and the `simulated` test of the zeros observed over those expected."""
        return zero_inflation(self._estimate, Reference("auto", draws, seed))

    def residuals(
        self, kind: str | None = None, standardized: bool = False, *, seed: int | None = 0
    ) -> pd.Series | pd.DataFrame:
        """By row: "deviance", "pearson", "response", "working" or "quantile" (randomised, by `seed`).

        The default is "deviance", or "pearson" where the family has none; the result's name says which.
        `standardized` divides by sqrt(scale (1 - leverage)).
        """
        return residuals(self._estimate, kind, standardized, seed)

    def influence(self, dfbetas: bool = True) -> Check:
        """By row: `leverage`, `cooks_d`, `dffits`, and `dfbetas:NAME` for each coefficient."""
        return influence(self._estimate, dfbetas)

    def vif(self) -> Check:
        """By term: the generalized variance inflation `gvif`, its `df`, and `se_factor`, which is gvif^(1 / 2 df)."""
        return variance_inflation(self._estimate)
