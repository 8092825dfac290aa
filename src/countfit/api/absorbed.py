"""A fit's method for its absorbed effects."""

import pandas as pd

from countfit.api.numbers import Numbers


class Absorbed(Numbers):
    def absorbed_effects(self) -> dict[str, pd.Series]:
        """For each `absorb` column, its levels' effects on the link scale.

        The first column's include the intercept. In each other, the first level of every connected set is zero.
        """
        return self._estimate.latent.absorbed_effects(self._estimate)
