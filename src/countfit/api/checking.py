"""A fit's methods for checking the model."""

import pandas as pd

from countfit.api.numbers import Numbers
from countfit.checking.residuals import residuals
from countfit.notes import Note


class Checking(Numbers):
    @property
    def notes(self) -> list[Note]:
        """What you must know about this fit. Each has a `code` and a `message`."""
        return list(self._estimate.notes)

    def residuals(self, kind: str = "pearson") -> pd.Series | pd.DataFrame:
        """By row: "pearson" or "response"."""
        return residuals(self._estimate, kind)
