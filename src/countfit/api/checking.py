"""A fit's methods for checking the model."""

import pandas as pd

from countfit.api.numbers import Numbers
from countfit.checking.collinearity import variance_inflation
from countfit.checking.influence import influence
from countfit.checking.residuals import residuals
from countfit.checking.verdict import Check
from countfit.notes import Note


class Checking(Numbers):
    @property
    def notes(self) -> list[Note]:
        """What you must know about this fit. Each has a `code` and a `message`."""
        return list(self._estimate.notes)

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
