"""A fit's methods for its random effects."""

import pandas as pd

from countfit.api.numbers import Numbers
from countfit.model.mixed.components import components, level_effects, require_mixed
from countfit.model.mixed.estimate import MixedEstimate


class Mixed(Numbers):
    @property
    def random_sd(self) -> pd.Series | None:
        """The random effects' standard deviations, labelled like "site:Intercept"."""
        if not isinstance(estimate := self._estimate, MixedEstimate):
            return None
        return pd.Series(estimate.deviations, estimate.structure.names, name="sd")

    @property
    def random_corr(self) -> pd.DataFrame | None:
        """The random effects' correlations, labelled like `random_sd`."""
        if not isinstance(estimate := self._estimate, MixedEstimate):
            return None
        return pd.DataFrame(estimate.correlations, estimate.structure.names, estimate.structure.names)

    def ranef(self, kind: str = "estimate") -> dict[str, pd.DataFrame]:
        """For each grouping, its levels' conditional modes; with "std_error", their conditional errors."""
        return level_effects(require_mixed(self._estimate, "ranef()"), kind)

    def random_table(self, level: float = 0.95) -> pd.DataFrame:
        """The random effects' standard deviations and correlations, with errors and intervals."""
        return components(require_mixed(self._estimate, "random_table()"), level)
