"""A fit's method for its absorbed effects."""

import pandas as pd

from countfit.api.numbers import Numbers
from countfit.errors import OptionError
from countfit.model.absorbed.estimate import AbsorbedEstimate


class Absorbed(Numbers):
    def absorbed_effects(self) -> dict[str, pd.Series]:
        """For each `absorb` column, its levels' effects on the link scale.

        The first column's include the intercept. In each other, the first level of every connected set is zero.
        """
        if not isinstance(self._estimate, AbsorbedEstimate):
            raise OptionError("This fit has no absorbed effects. Name their columns in absorb=.")
        return self._estimate.absorbed_effects()
