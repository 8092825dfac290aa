"""What a family sees of a block of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from countfit.caching import cached_property
from countfit.numerics.types import Array, PerRow

OfCounts = Callable[[Array], list[Array]]

# How far a count that was computed may be from whole: by a proportion typed to four places, and by float rounding.
TYPED_ROUNDING = 1e-3
FLOAT_ROUNDING = 1e-12


@dataclass
class Outcome:
    """The response of some rows, with their exposure and weights: arrays of shape (m,), or `None` for all ones.

    A binomial `y` is a proportion of `trials`, and a multinomial one the number of its level. `weight` is
    the prior weight, and `freq` the number of rows that each row stands for. Where a count is known only to lie
    from `low` to `high`, its `y` is a `typical_count`.
    """

    y: Array
    exposure: Array | None = None
    trials: Array | None = None
    weight: Array | None = None
    freq: Array | None = None
    low: Array | None = None
    high: Array | None = None

    @property
    def precision(self) -> Array | None:
        """What divides the variance of one observation: its prior weight times its trials."""
        return product(self.weight, self.trials)

    @cached_property
    def multiplier(self) -> Array | None:
        """What multiplies the row's term in the log-likelihood."""
        return product(self.precision, self.freq)

    @cached_property
    def is_positive(self) -> Array:
        """One in the rows with a positive response, and zero in the others."""
        return (self.y > 0).astype(float)

    @cached_property
    def kept(self) -> dict[object, Any]:
        """Costly results that a family keeps for these rows, from one pass to the next."""
        return {}

    @property
    def copies(self) -> Array:
        """The number of rows that each row stands for: `freq`, with its ones written out."""
        return np.ones(len(self.y)) if self.freq is None else self.freq

    @property
    def size(self) -> Array:
        """The number of trials, with its ones written out."""
        return np.ones(len(self.y)) if self.trials is None else self.trials

    @property
    def successes(self) -> Array:
        """The whole number of successes that `y` is the share of."""
        return np.rint(product(self.y, self.trials))

    def with_y(self, y: PerRow) -> "Outcome":
        """Return the same rows with another response, which is exact."""
        return replace(self, y=np.broadcast_to(np.asarray(y, dtype=float), self.y.shape), low=None, high=None)

    def with_ranges(self, low: Array, high: Array) -> "Outcome":
        return replace(self, y=typical_count(low, high), low=low, high=high)

    def exact(self) -> "Outcome":
        """Return the same rows with `y` in place of any ranges."""
        return self if self.low is None else self.with_y(self.y)

    def take(self, rows: Array | slice) -> "Outcome":
        optional = (self.exposure, self.trials, self.weight, self.freq, self.low, self.high)
        return Outcome(self.y[rows], *(None if values is None else values[rows] for values in optional))

    def average(self, values: Array) -> float:
        """Return the mean of a value of each row, weighted as the rows are in the log-likelihood."""
        weights = self.multiplier
        return float(np.add.reduce(values) / len(values) if weights is None else values @ weights / weights.sum())

    def tabulate(self, function: OfCounts, of_range: OfCounts | None = None) -> list[Array]:
        """Return `function(y)`, looked up in a table of 0, 1, 2 and so on where that is less work.

        `of_range` makes that table, if there is a quicker way than `function`.
        """
        if self._lookup is None:
            return function(self.y)
        counts, positions = self._lookup
        return [values[positions] for values in (of_range or function)(counts)]

    @cached_property
    def _lookup(self) -> tuple[Array, Array] | None:
        """The counts of that table and each row's place in it; None if it would be no shorter than the rows."""
        largest = self.y.max(initial=0.0)
        if not largest < len(self.y):
            return None
        positions = self.y.astype(np.intp)
        return (np.arange(largest + 1), positions) if not np.count_nonzero(positions != self.y) else None


def typical_count(low: Array, high: Array) -> Array:
    """Return a count in each range, for starting values. It is zero only where the range has no other."""
    return np.where(np.isinf(high), np.maximum(low, 1.0), np.ceil((low + high) / 2))


def product(first: PerRow | None, second: PerRow | None) -> PerRow:
    """Return the product of two factors, either of which may be `None` for one."""
    if first is None or second is None:
        return second if first is None else first
    return first * second


def fractional(counts: Array, as_given: bool = False) -> Array:
    """Return a mask of the counts that aren't whole. A count `as_given` must be exactly so.

    Any other may be a rate or a proportion times its weight, and off by its rounding, as 0.3333 x 3 is.
    """
    gaps = np.abs(counts - np.rint(counts))
    return gaps > (0.0 if as_given else TYPED_ROUNDING * np.minimum(counts, 1.0) + FLOAT_ROUNDING * counts)
