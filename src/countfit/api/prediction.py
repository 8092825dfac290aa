"""A fit's methods for predicting and simulating."""

from typing import Any

import pandas as pd

from countfit.api.numbers import Numbers
from countfit.model import distribution, groups
from countfit.model.arrays import as_new_data


class Prediction(Numbers):
    def predict(
        self,
        data: Any = None,
        kind: str = "mean",
        level: float = 0.95,
        *,
        exposure: Any = None,
        offset: Any = None,
        per: float | None = None,
        group: str = "known",
    ) -> pd.DataFrame:
        """`estimate`, `std_error`, `conf_low` and `conf_high` for each row of `data`, or of the fit.

        `kind` is "mean", "rate" (per unit of exposure), "link" (without the exposure), "zero" (the zero part's
        probability) or "count" (the count part's mean). `exposure` and `offset` replace the fit's columns.
        `per=100_000` shows a rate for that many units.
        With random effects, `group` is "known" (each row's own), "new", "either" or "average" (over all groups).
        """
        given = {"exposure": exposure, "offset": offset}
        return groups.predictions(self._estimate, as_new_data(self._estimate, data), kind, level, given, per, group)

    def probabilities(
        self,
        data: Any = None,
        up_to: int | None = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        group: str = "known",
    ) -> pd.DataFrame:
        """P(Y = k) for each row, with k from 0 to `up_to` (the largest count seen) or over the levels."""
        given = {"exposure": exposure, "offset": offset}
        return groups.probabilities(self._estimate, as_new_data(self._estimate, data), up_to, given, group)

    def marginal(self, up_to: int | None = None) -> pd.DataFrame:
        """The `observed` and `expected` frequency of each count."""
        return distribution.marginal(self._estimate, up_to)

    def simulate(self, n: int = 1, seed: int | None = 0) -> pd.DataFrame:
        """`n` columns of responses drawn from the fitted model. `seed=None` gives new draws each time."""
        return distribution.simulate(self._estimate, n, seed)
