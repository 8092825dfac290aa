"""A fit's methods for tests and intervals."""

import pandas as pd

from countfit.api.numbers import Numbers
from countfit.errors import require_choice
from countfit.model.wald import wald_table


class Inference(Numbers):
    def table(
        self, level: float = 0.95, exp: bool = False, interval: str = "wald", alternative: str = "two-sided"
    ) -> pd.DataFrame:
        """The estimates with their tests and intervals. With `exp`, as ratios."""
        require_choice("interval", interval, ("wald",))
        estimate = self._estimate
        values, errors = estimate.coefficients[estimate.shown], estimate.errors[estimate.shown]
        return wald_table(values, errors, self._labels(), estimate.df, level, alternative, exp)
