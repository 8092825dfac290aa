"""Sums over the counts of a wide distribution, at a cost that doesn't grow with the size of the counts.

The probabilities of large counts change smoothly, so the sum over an interval of them is a weighted sum at a few, as
in Gauss's quadrature. Intervals are taken outwards from the mean, and grow longer as the probabilities flatten.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from countfit.numerics.types import Array, PerRow

# From m rows, which may repeat, and their counts, of shape (m,) or (nodes, m), to the counts' log-probabilities.
LogProbability: TypeAlias = Callable[[Array, Array], Array]

# An interval has 2 ** power counts. The shortest has a node at each, and past the longest, floats skip whole numbers.
NODES = 16
LEAST_POWER = 4
LARGEST_POWER = 52
# Where the log-probability changes by no more than this in an interval, the nodes give its sum to about ten digits.
LARGEST_CHANGE = 8.0
# A sum ends when what is left is about this share of it, which is below the error of the nodes.
NEGLIGIBLE = 1e-14
# The longest smooth tail takes under a hundred. A jagged one never lets them grow, and is given up.
MOST_INTERVALS = 500
# Probabilities are computed this many at a time, which stay in the cache. A user's family may need much memory.
BATCH = 40_000


class Terms(NamedTuple):
    """Some terms of the sums of `rows`. `counts` and their weighted `probabilities` are (nodes, rows)."""

    rows: Array
    counts: Array
    probabilities: Array


@dataclass(frozen=True)
class Summation:
    """Each row's distribution, whose positive counts lie about `centre` with roughly the standard `deviation`.

    Zero is always a term by itself, since a two-part family gives it a probability of its own. Only the counts from
    `low` to `high` are summed; `tail` and `quantile` are of that part, and aren't divided by its total.
    """

    log_probability: LogProbability
    centre: Array
    deviation: Array
    low: PerRow = 0.0
    high: PerRow = np.inf

    def terms(self) -> Iterator[Terms]:
        """Yield the terms that stand for all the counts of every row."""
        rows = np.arange(len(self.centre))
        yield Terms(rows, np.zeros((1, len(rows))), self._zero()[None])
        for start, direction in ((self._middle, 1), (self._middle - 1, -1)):
            yield from (terms for terms, _, _ in self._intervals(start, direction))

    def total(self) -> Array:
        return self._zero() + self._sum(self._middle, 1) + self._sum(self._middle - 1, -1)

    def tail(self, y: Array, upper: bool) -> Array:
        """Return P(Y <= y), or P(Y > y). The tail away from the centre is summed, so that it keeps its digits."""
        y = np.floor(y)
        is_above = y >= np.floor(self.centre)
        outer = self._sum(np.where(is_above, y + 1, y), np.where(is_above, 1, -1))
        outer = np.minimum(outer + np.where(is_above | (y < 0), 0.0, self._zero()), 1.0)
        return np.where(is_above == upper, outer, 1 - outer)

    def quantile(self, share: Array) -> Array:
        """Return the least count with this share of the distribution at or below it."""
        below = self._zero() + self._sum(self._middle - 1, -1)
        direction = np.where(share > below, 1, -1)
        wanted = np.abs(share - below)
        first = self._middle - (direction < 0)
        power = np.full(len(share), LEAST_POWER)
        left = wanted.copy()
        last_sum = np.zeros(len(share))
        for terms, starts, powers in self._intervals(first, direction, wanted):
            first[terms.rows] = starts
            power[terms.rows] = powers
            left[terms.rows] -= last_sum[terms.rows]
            last_sum[terms.rows] = terms.probabilities.sum(axis=0)
        is_zero = (direction < 0) & (last_sum < left)
        # Each row's count is in its last interval, which is halved until every count in it is a node.
        while len(rows := np.flatnonzero(power > LEAST_POWER)):
            power[rows] -= 1
            half = self._interval(rows, first[rows], direction[rows], power[rows])[0].probabilities.sum(axis=0)
            is_beyond = half < left[rows]
            left[rows] -= half * is_beyond
            first[rows] += direction[rows] * 2.0 ** power[rows] * is_beyond
        last = self._interval(np.arange(len(share)), first, direction, power)[0]
        steps = np.minimum((last.probabilities.cumsum(axis=0) < left).sum(axis=0), NODES - 1)
        return np.where(is_zero, 0.0, np.clip(first + direction * steps, *self._ends))

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """The least and the greatest positive count of each row."""
        shape = self.centre.shape
        return np.broadcast_to(np.maximum(self.low, 1.0), shape), np.broadcast_to(self.high, shape)

    @property
    def _middle(self) -> Array:
        return np.maximum(np.minimum(np.floor(self.centre), self.high), self._ends[0])

    def _zero(self) -> Array:
        logs = self.log_probabilities(np.arange(len(self.centre)), np.zeros((1, len(self.centre))))[0]
        return np.exp(np.where((self.low > 0) | (self.high < 0), -np.inf, logs))

    def _sum(self, start: Array, direction: PerRow) -> Array:
        """Return the probability of the positive counts from `start` onwards, in this direction."""
        total = np.zeros(len(start))
        for terms, _, _ in self._intervals(start, direction):
            total[terms.rows] += terms.probabilities.sum(axis=0)
        return total

    def _intervals(
        self, start: Array, direction: PerRow, enough: PerRow = np.inf
    ) -> Iterator[tuple[Terms, Array, Array]]:
        """Yield each interval's terms, first count and power, until little is left or the sum is `enough`."""
        direction = np.broadcast_to(direction, start.shape)
        enough = np.broadcast_to(enough, start.shape)
        first = start.copy()
        power = self._first_power(start)
        total = np.zeros(len(start))
        highest = np.full(len(start), -np.inf)
        low, high = self._ends
        rows = np.flatnonzero(~((start < low) | (start > high)))
        for _ in range(MOST_INTERVALS):
            if not len(rows):
                return
            # A distribution may bend sharply at an end, so no interval is longer than its distance from there.
            above = high[rows] - first[rows] + 1
            below = np.where(direction[rows] > 0, first[rows], (first[rows] - low[rows] + 1) / 2)
            room = np.minimum(below, np.where(direction[rows] > 0, above / 2, above))
            power[rows] = np.minimum(power[rows], power_within(room))
            terms, logs = self._interval(rows, first[rows], direction[rows], power[rows])
            largest = logs.max(axis=0)
            with np.errstate(invalid="ignore"):
                change = largest - logs.min(axis=0)
                # An interval far below the highest probability needs fewer digits.
                allowed = LARGEST_CHANGE + np.fmax(highest[rows] - largest, 0.0)
            is_too_long = (change > allowed) & (power[rows] > LEAST_POWER)
            kept = ~is_too_long
            again = rows[is_too_long]
            power[again] -= 1
            rows = rows[kept]
            if len(again):
                terms = Terms(rows, terms.counts.compress(kept, axis=1), terms.probabilities.compress(kept, axis=1))
            if len(rows):
                yield terms, first[rows], power[rows]
            length = 2.0 ** power[rows]
            total[rows] += terms.probabilities.sum(axis=0)
            highest[rows] = np.maximum(highest[rows], largest[kept])
            first[rows] += direction[rows] * length
            # The next interval starts lower by about this change, which adds as much to what it is allowed.
            power[rows] += 2 * change[kept] < allowed[kept]
            has_more = np.exp(logs[-1, kept]) * length > NEGLIGIBLE * total[rows]
            has_more &= (first[rows] >= low[rows]) & (first[rows] <= high[rows])
            has_more &= (first[rows] < 2.0**LARGEST_POWER) & (total[rows] < enough[rows])
            rows = np.concatenate([again, rows[has_more]])

    @np.errstate(all="ignore")
    def _first_power(self, start: Array) -> Array:
        """Return the power of the first interval from `start`.

        From z deviations out, a normal log-density changes by `LARGEST_CHANGE` within sqrt(z^2 + 16) - z more.
        """
        z = np.abs(start - self.centre) / self.deviation
        return power_within(self.deviation * (np.sqrt(z * z + 2 * LARGEST_CHANGE) - z))

    def _interval(self, rows: Array, first: Array, direction: Array, power: Array) -> tuple[Terms, Array]:
        """Return an interval's terms, and the log-probabilities at its nodes. Counts past an end are left out."""
        offsets, weights = interval_rules()
        counts = offsets.take(power, axis=1)
        counts *= direction
        counts += first
        low, high = (end[rows] for end in self._ends)
        if np.any((counts[[0, -1]] < low) | (counts[[0, -1]] > high)):
            is_outside = (counts < low) | (counts > high)
            counts = np.clip(counts, low, high)
            logs = np.where(is_outside, -np.inf, self.log_probabilities(rows, counts))
        else:
            logs = self.log_probabilities(rows, counts)
        return Terms(rows, counts, weights.take(power, axis=1) * np.exp(logs)), logs

    def log_probabilities(self, rows: Array, counts: Array) -> Array:
        """Return the log-probabilities of counts (nodes, rows), computed in batches."""
        logs = np.empty(counts.shape)
        for batch in batches(counts):
            logs[:, batch] = self.log_probability(rows[batch], counts[:, batch])
        return logs


def batches(counts: Array) -> list[slice]:
    """Return the rows of counts (nodes, rows) in slices that hold about `BATCH` counts."""
    step = BATCH // len(counts)
    return [slice(start, start + step) for start in range(0, counts.shape[1], step)]


def power_within(length: Array) -> Array:
    """Return the power of the longest interval within this length, or of the shortest of all."""
    return np.log2(np.fmin(np.fmax(length, 2.0**LEAST_POWER), 2.0**LARGEST_POWER)).astype(np.intp)


@cache
def interval_rules() -> tuple[Array, Array]:
    """Return whole offsets in an interval, and weights that sum any polynomial of degree 15 over it.

    Both are arrays (nodes, powers).
    """
    offsets = np.tile(np.arange(float(NODES))[:, None], LARGEST_POWER + 1)
    weights = np.ones(offsets.shape)
    degree = np.arange(1.0, NODES)
    for power in range(LEAST_POWER + 1, LARGEST_POWER + 1):
        length = 2.0**power
        middle = (length - 1) / 2
        # Gauss's rule for equally spaced points, scaled to (-1, 1), from the recurrence of the Gram polynomials.
        recurrence = degree * np.sqrt((1 - (degree / length) ** 2) / (4 * degree**2 - 1))
        nodes, vectors = np.linalg.eigh(np.diag(recurrence, -1))
        sums = length * vectors[0] ** 2 @ np.polynomial.legendre.legvander(nodes, NODES - 1)
        # A family gives probabilities only at whole counts, so the nodes are rounded and weighted anew.
        offsets[:, power] = np.rint(middle + nodes * length / 2)
        rounded = (offsets[:, power] - middle) / (length / 2)
        weights[:, power] = np.linalg.solve(np.polynomial.legendre.legvander(rounded, NODES - 1).T, sums)
    return offsets, weights
