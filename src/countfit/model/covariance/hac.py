"""Heteroskedasticity- and autocorrelation-consistent (HAC) covariances.

The scores of one time are summed first, so a panel's rows may also be correlated across its units (Driscoll and
Kraay 1998).
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from countfit.design.row_times import RowTimes
from countfit.design.rows import Rows
from countfit.errors import DataError, OptionError, counted
from countfit.latent.state import FitState
from countfit.model.covariance.sandwich import Sandwich
from countfit.notes import Note
from countfit.numerics import linear
from countfit.numerics.cosines import slowest_cosines
from countfit.numerics.distinct import sorted_distinct
from countfit.numerics.types import Array
from countfit.solver.score_totals import score_totals

# The scores of all the times are held at once, in at most this many numbers.
MOST_CELLS = 200_000_000
# The number of cosines is this times the 2/3 power of the number of times (Lazarus, Lewis, Stock and Watson 2018).
COSINES_RULE = 0.4
# With fewer, a trend and a step would leave next to no degrees of freedom. With more, t is already as good as z.
LEAST_COSINES = 8
MOST_COSINES = 100
# Neighbouring times are pooled into this many stretches for each cosine, so that the fastest has eight to a period.
STRETCHES_PER_COSINE = 4
# With fewer times than this for each parameter, the directions' own autocorrelations are mostly noise.
TIMES_PER_PARAMETER = 10
# An autocorrelation is held below 1 - this / times, since a series can't show a longer memory than its length.
LONGEST_MEMORY = 3.0


@dataclass(frozen=True, eq=False)
class AlongTime(Sandwich):
    """A sandwich of the total scores of the `times`."""

    is_from_rows = True
    is_along_time = True
    assumption = "the correlation between rows dies away with the time between them"
    times: RowTimes | None = field(default=None, kw_only=True)

    def on(self, rows: Rows) -> Self:
        times = RowTimes.of(rows)
        count = len(times.steps)
        if count < 2:
            raise DataError(f'{times.node.label!r} has one value in the rows used, and cov="HAC" needs several times.')
        if count * rows.design.size > MOST_CELLS:
            raise DataError(
                f'{count:,} times are too many for cov="HAC" with {rows.design.size:,} coefficients: their product '
                f"may be {MOST_CELLS:,}. Round the times to a longer step."
            )
        return replace(self, times=times)

    @property
    def steps(self) -> Array:
        assert self.times is not None
        return self.times.steps

    def totals(self, fit: FitState) -> Array:
        """(times, F): the total score of each time, in order."""
        assert self.times is not None
        return score_totals(fit.scores, self.times.ranks, len(self.steps))

    def notes(self, fit: FitState) -> list[Note]:
        # Few times or cosines leave directions without variance even if no fit is exact.
        return []


@dataclass(frozen=True, eq=False)
class NeweyWest(AlongTime):
    """The autocovariances up to so many `lags`, with Bartlett's weights (Newey and West 1987). A gap is a gap."""

    lags: int

    def on(self, rows: Rows) -> Self:
        placed = super().on(rows)
        if self.lags > (span := int(placed.steps[-1])):
            raise OptionError(f"lags={self.lags} is more than the times span, {counted(span, 'step')}. Give fewer.")
        return placed

    def meat(self, fit: FitState) -> Array:
        """Bartlett's weight for two times is the share of the windows of lags + 1 steps around one that hold both."""
        steps = self.steps
        width = self.lags + 1
        cumulative = np.zeros((len(steps) + 1, len(fit.bread)))
        np.cumsum(self.totals(fit), axis=0, out=cumulative[1:])
        # A window's total changes only where a time enters or leaves it.
        ends = sorted_distinct(np.append(steps, steps + width))
        windows = cumulative[np.searchsorted(steps, ends[:-1], "right")]
        windows -= cumulative[np.searchsorted(steps, ends[:-1] - width, "right")]
        windows *= np.sqrt(np.diff(ends) / width)[:, None]
        return np.asarray(windows.T @ windows)

    def in_words(self) -> str:
        assert self.times is not None
        grid = self.times.grid
        step = "" if grid.in_words() == "1" or not self.lags else f" of {grid.in_words()}"
        return f"HAC along {grid.name} (Newey-West, {counted(self.lags, 'lag')}{step})"


@dataclass(frozen=True, eq=False)
class Cosines(AlongTime):
    """Equal-weighted cosines: the mean square of the scores' slowest cosine waves, which gives a t on their number.

    It takes the times in their order, and closes up gaps, which leaves the variance of the total score as it is.
    """

    is_centred = True

    @property
    def count(self) -> int:
        """The number of cosines."""
        times = len(self.steps)
        return min(max(round(COSINES_RULE * times ** (2 / 3)), LEAST_COSINES), MOST_COSINES, times - 1)

    def waves(self, ranks: Array) -> Array:
        """(cosines, m): each cosine at these positions among the times. Its mean square over all of them is one."""
        return np.sqrt(2) * np.cos(np.outer(_frequencies(self.count, len(self.steps)), ranks + 0.5))

    def meat(self, fit: FitState) -> Array:
        from scipy.fft import idct

        totals = self.totals(fit)
        if not totals.size or not np.isfinite(totals).all():
            return np.asarray(totals.T @ totals)
        # The noise of single counts would hide a slow correlation from the next time, but not from the next stretch.
        stretches = max(STRETCHES_PER_COSINE * self.count, TIMES_PER_PARAMETER * totals.shape[1])
        spectrum = slowest_cosines(totals, stretches)
        by_stretch = idct(spectrum, axis=0)
        projections = _at_frequency_zero(spectrum[1 : self.count + 1] / np.sqrt(2), by_stretch)
        return np.asarray(projections.T @ projections / self.count)

    def df(self, fit: FitState) -> float | None:
        return self.count

    def in_words(self) -> str:
        assert self.times is not None
        return f"HAC along {self.times.grid.name} ({counted(self.count, 'equal-weighted cosine')})"


def _frequencies(cosines: int, times: int) -> Array:
    return np.pi * np.arange(1, cosines + 1) / times


def _at_frequency_zero(projections: Array, totals: Array) -> Array:
    """The projections (cosines, F), scaled up by as much as an AR(1) spectrum falls from zero to each frequency.

    Under strong correlation even the slowest waves vary less than the total does. This is prewhitening (Andrews and
    Monahan 1992), in the directions that make the lag-one autocorrelation diagonal, so the coding doesn't matter.
    """
    times = len(totals)
    centred = totals - totals.mean(axis=0)
    products = centred.T @ centred
    root = linear.generalized_inverse_root(products)
    if not root.size:
        return projections
    lagged = root.T @ (centred[1:].T @ centred[:-1]) @ root
    rho, directions = np.linalg.eigh((lagged + lagged.T) / 2)
    if times < TIMES_PER_PARAMETER * len(rho):
        rho = np.full(len(rho), rho.mean())
    # The sample autocorrelation about a fitted line is too low by about this much.
    rho = np.clip(rho + (2 + 5 * rho) / times, 0.0, max(1 - LONGEST_MEMORY / times, 0.0))
    frequencies = _frequencies(len(projections), times)
    gains = np.sqrt(1 + 4 * np.outer(np.sin(frequencies / 2) ** 2, rho / (1 - rho) ** 2))
    root = root @ directions
    return np.asarray(projections + (projections @ root * (gains - 1)) @ (products @ root).T)
