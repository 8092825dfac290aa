"""A fit's methods for its random effects."""

import pandas as pd

from countfit.api.numbers import Numbers


class Mixed(Numbers):
    @property
    def random_sd(self) -> pd.Series | None:
        """The random effects' standard deviations, labelled like "site:Intercept"."""
        deviations = self._estimate.latent.deviations
        return pd.Series(deviations, name="sd") if deviations else None

    @property
    def random_corr(self) -> pd.DataFrame | None:
        """The random effects' correlations, labelled like `random_sd`."""
        return self._estimate.latent.correlations

    def ranef(self, kind: str = "estimate") -> dict[str, pd.DataFrame]:
        """For each grouping, its levels' conditional modes; with "std_error", their conditional errors."""
        return self._estimate.latent.level_effects(kind)

    def random_table(self, level: float = 0.95) -> pd.DataFrame:
        """The random effects' standard deviations and correlations, with errors and intervals."""
        self._estimate.latent.require_random_effects("random_table()")
        return self._estimate.random_table(level)
