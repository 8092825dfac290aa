"""A fit's methods for effects in the data's own units."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from countfit.api.numbers import Numbers
from countfit.effects.intervals import predict_interval
from countfit.effects.marginal import effects
from countfit.effects.means import contrasts, means
from countfit.effects.ratio import ratio
from countfit.model.arrays import as_new_data
from countfit.model.groups import for_group
from countfit.report.explanation import Explanation, explain


class Effects(Numbers):
    def ratio(
        self,
        variable: str,
        by: float | None = None,
        times: float | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        measure: str = "ratio",
        per: float | None = None,
    ) -> pd.DataFrame:
        """The ratio of means when a column rises `by` so much (1 by default), or is multiplied by `times`.

        A factor's levels are each set against the first. There is a row for each level of what the variable
        interacts with, and for each value in `at`. Where the ratio differs from row to row, it is that of the
        average predictions. `measure` may be "odds" for probabilities, or "difference", `per` units of exposure.
        """
        return ratio(self._estimate, variable, by, times, at, level, measure, per)

    def means(
        self,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        per: float | None = None,
    ) -> pd.DataFrame:
        """Estimated marginal means for the levels of `by`, `per` units of exposure (1 by default).

        As in emmeans, other factors are averaged with equal weights, and numbers are at their means or `at`.
        """
        return means(self._estimate, by, at, level, per)

    def contrasts(
        self,
        by: str | Sequence[str],
        adjust: str = "tukey",
        *,
        within: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        measure: str | None = None,
        per: float | None = None,
    ) -> pd.DataFrame:
        """Each pair of `means(by)`, the earlier over the later, separately for the levels of `within`.

        `adjust` is "tukey", "bonferroni", "sidak", "scheffe", "holm", "fdr" or "none". `measure` is "ratio",
        "odds" or "difference"; the last is the default under the identity link.
        """
        return contrasts(self._estimate, by, adjust, within, at, level, measure, per)

    def effects(self, level: float = 0.95, *, per: float | None = None) -> pd.DataFrame:
        """Average marginal effects on the mean at the observed exposures, or on the rate `per` so many units."""
        return effects(self._estimate, level, per)

    def predict_interval(
        self, data: Any = None, level: float = 0.95, *, exposure: Any = None, offset: Any = None, group: str = "known"
    ) -> pd.DataFrame:
        """`low` and `high` for a new response in each row: equal-tailed, with the coefficients' uncertainty."""
        given = {"exposure": exposure, "offset": offset}
        return predict_interval(
            for_group(self._estimate, "new" if group == "average" else group),
            as_new_data(self._estimate, data),
            level,
            given,
        )

    def explain(self, level: float = 0.95, *, per: float | None = None) -> Explanation:
        """The fit in plain sentences. Print it, or loop over them. Rates are `per` so many units of exposure."""
        return explain(self._estimate, getattr(self, "notes", ()), level, per)
