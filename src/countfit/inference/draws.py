"""Draws of the parameters, from a bootstrap or a posterior."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from countfit.arguments import require_level
from countfit.inference.names import as_shown, dispersion_positions
from countfit.model.fitted import FittedModel
from countfit.model.wald import COLUMNS
from countfit.numerals import UpperBound, p_text
from countfit.numerics.types import Array

# Keeps a rank that is a whole number, such as 0.025 * 1000, from being rounded down to the one before.
RANK_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class Draws:
    """The draws of a fit's parameters, and the table that a bootstrap and a posterior both make from theirs.

    `draws` has a row for each draw. Its first `coefficients` columns are those of `coef`, and the rest are
    parameters such as theta and alpha.
    """

    draws: pd.DataFrame
    coefficients: int

    def _values(self, exp: bool, dispersion: bool, values: Array | None = None) -> Array:
        """The chosen columns of the draws, or of `values`, with the coefficients as ratios if `exp`."""
        chosen = np.array(self.draws if values is None else values)[..., : None if dispersion else self.coefficients]
        if exp:
            with np.errstate(over="ignore"):
                chosen[..., : self.coefficients] = np.exp(chosen[..., : self.coefficients])
        return chosen

    def _text(self, table: pd.DataFrame) -> str:
        """The table as it is printed. Where all the draws have one sign, the p-value is only an upper bound."""
        draws = self.draws
        has_one_sign = ((draws <= 0).sum() == 0) | ((draws >= 0).sum() == 0)
        p_values = [UpperBound(p) if bound else p for p, bound in zip(table["p_value"], has_one_sign, strict=True)]
        return table.assign(p_value=[p_text(p) for p in p_values]).to_string()

    @np.errstate(all="ignore")
    def _table(self, estimates: Array, level: float, exp: bool, dispersion: bool) -> pd.DataFrame:
        """The table of estimates, with the draws' standard deviations, p-values and percentile intervals.

        `estimates` are for all columns, and not as ratios. A p-value is twice the share of the rarer sign.
        """
        tail = (1 - require_level(level)) / 2
        rows = []
        plain = self._values(False, dispersion)
        shown = self._values(exp, dispersion)
        for j, estimate in enumerate(self._values(exp, dispersion, estimates)):
            known = ~np.isnan(plain[:, j])
            if known.sum() < 2:
                rows.append([estimate, *[np.nan] * 5])
                continue
            own = plain[known, j]
            p = min(2 * (min((own <= 0).sum(), (own >= 0).sum()) + 1) / (len(own) + 1), 1.0)
            test = [estimates[j] / own.std(ddof=1), p] if j < self.coefficients else [np.nan] * 2
            # Order statistics, since nothing can be interpolated next to an infinite draw.
            ordered = np.sort(shown[known, j])
            place = max(int(tail * (known.sum() + 1) + RANK_ROUNDING), 1)
            rows.append([estimate, ordered.std(ddof=1), *test, ordered[place - 1], ordered[-place]])
        return pd.DataFrame(rows, self.draws.columns[: len(rows)], COLUMNS.view(), dtype=float)


def as_parameters(estimate: FittedModel, coefficients: Array) -> pd.DataFrame:
    """Draws (n, P) of the coefficients, as those of `coef` and then of the dispersion parameters."""
    further = dispersion_positions(estimate)
    columns = [
        *coefficients.T[estimate.shown],
        *(as_shown(estimate, n, j, coefficients[:, j]) for n, j in further.items()),
    ]
    names = [*(estimate.names[j] for j in estimate.shown.tolist()), *further]
    return pd.DataFrame(np.array(columns).reshape(len(names), len(coefficients)).T, columns=pd.Index(names, dtype=str))
