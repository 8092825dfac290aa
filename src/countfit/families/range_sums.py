"""Sums over the counts in each row's range, for a response that is known only to lie there."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from countfit.families.base import Eta, at_rows
from countfit.families.counts import CountFamily
from countfit.families.outcome import Outcome
from countfit.families.summation import Summation
from countfit.numerics.types import Array

# A range of up to so many counts is summed one by one. A family that may have heaps gets the second limit.
SHORT_RANGE = 32
SHORT_JAGGED_RANGE = 500
# An open range is one less the counts below it, unless that leaves less than this, and so too few digits.
LEAST_COMPLEMENT = 1e-3


class RangeTerms(NamedTuple):
    """The probability of each row's range, as a sum of terms.

    A term has its row, its count, and its signed share of that probability. A row's shares add to one with its
    `certain` share, which is that of the constant in one less the counts below the range.
    """

    log_probability: Array
    rows: Array
    counts: Array
    shares: Array
    certain: Array

    def total(self, values: Array) -> Array:
        """Return each row's sum of a value of its terms."""
        return np.bincount(self.rows, values, len(self.certain))

    def of(self, chosen: Array) -> "RangeTerms":
        """Return the terms of the rows in this mask."""
        kept = chosen[self.rows]
        rows = (np.cumsum(chosen) - 1)[self.rows[kept]]
        return RangeTerms(
            self.log_probability[chosen], rows, self.counts[kept], self.shares[kept], self.certain[chosen]
        )


Method = Callable[[CountFamily, Outcome, Eta, Array, Array], RangeTerms]


@np.errstate(all="ignore")
def range_terms(family: CountFamily, obs: Outcome, eta: Eta, low: Array, high: Array) -> RangeTerms:
    """Return the terms for the counts from `low` to `high`, which may be infinite."""
    tried = np.flatnonzero(np.isinf(high) & ((low <= _short(family)) | (family.mu(obs, eta) >= low)))
    found = []
    rest = np.ones(len(low), dtype=bool)
    if len(tried):
        complement = _complement(family, *at_rows(obs, eta, tried), low[tried])
        is_exact = complement.log_probability > np.log(LEAST_COMPLEMENT)
        found.append((tried[is_exact], complement.of(is_exact)))
        rest[tried[is_exact]] = False
    is_short = high - low < _short(family)
    methods: list[tuple[Method, Array]] = [(_one_by_one, rest & is_short), (_by_intervals, rest & ~is_short)]
    for method, chosen in methods:
        if len(rows := np.flatnonzero(chosen)):
            found.append((rows, method(family, *at_rows(obs, eta, rows), low[rows], high[rows])))
    log_probability, certain = np.empty((2, len(low)))
    for rows, terms in found:
        log_probability[rows] = terms.log_probability
        certain[rows] = terms.certain
    parts = [(rows[terms.rows], terms.counts, terms.shares) for rows, terms in found]
    rows, counts, shares = map(np.concatenate, zip(*parts, strict=True))
    # A count without probability may have no finite derivatives.
    kept = np.abs(shares) > 0
    return RangeTerms(log_probability, rows[kept], counts[kept], shares[kept], certain)


@np.errstate(all="ignore")
def draw_within(family: CountFamily, obs: Outcome, eta: Eta, low: Array, high: Array, uniform: Array) -> Array:
    """Return a count from each row's distribution given its range, by inverting the distribution function."""
    summation = _summation(family, obs, eta, low, high)[0]
    return summation.quantile(uniform * summation.total())


def _short(family: CountFamily) -> int:
    return SHORT_RANGE if family.is_smooth else SHORT_JAGGED_RANGE


def _complement(family: CountFamily, obs: Outcome, eta: Eta, low: Array) -> RangeTerms:
    """Return the terms of one less the probability of the counts below `low`."""
    below = range_terms(family, obs, eta, np.zeros(len(low)), np.maximum(low - 1, 0.0))
    outside = np.where(low > family.smallest_count, np.exp(below.log_probability), 0.0)
    shares = -below.shares * (outside / (1 - outside))[below.rows]
    return RangeTerms(np.log1p(-outside), below.rows, below.counts, shares, 1 / (1 - outside))


def _one_by_one(family: CountFamily, obs: Outcome, eta: Eta, low: Array, high: Array) -> RangeTerms:
    """Return a term for every count."""
    lengths = (high - low + 1).astype(np.intp)
    starts = np.cumsum(lengths) - lengths
    rows = np.repeat(np.arange(len(low)), lengths)
    counts = np.arange(len(rows)) + (low - starts)[rows]
    logs = family.log_probability(obs, eta)(rows, counts)
    reference = _finite(np.maximum.reduceat(logs, starts))
    return _as_shares(reference, rows, counts, np.exp(logs - reference[rows]))


def _by_intervals(family: CountFamily, obs: Outcome, eta: Eta, low: Array, high: Array) -> RangeTerms:
    """Return the terms of a `Summation`, whose number doesn't grow with the length of the range."""
    summation, reference = _summation(family, obs, eta, low, high)
    parts = [[each.ravel() for each in np.broadcast_arrays(*terms)] for terms in summation.terms()]
    return _as_shares(reference, *map(np.concatenate, zip(*parts, strict=True)))


def _summation(family: CountFamily, obs: Outcome, eta: Eta, low: Array, high: Array) -> tuple[Summation, Array]:
    """Return the sum of probabilities over a reference, and its logarithm. So a range far in a tail can't underflow."""
    whole = family.summation(obs, eta)
    of_counts = whole.log_probability
    every = np.arange(len(low))
    nearest = np.clip(np.floor(whole.centre), np.maximum(low, 1.0), high)
    reference = _finite(np.maximum(of_counts(every, nearest), of_counts(every, low)))

    def relative(rows: Array, counts: Array) -> Array:
        return np.asarray(of_counts(rows, counts) - reference[rows])

    return Summation(relative, whole.centre, whole.deviation, low, high), reference


def _as_shares(reference: Array, rows: Array, counts: Array, relative: Array) -> RangeTerms:
    """Return the terms whose probabilities are `relative` times exp(reference)."""
    totals = np.bincount(rows, relative, len(reference))
    return RangeTerms(reference + np.log(totals), rows, counts, relative / totals[rows], np.zeros(len(reference)))


def _finite(reference: Array) -> Array:
    return np.where(np.isinf(reference), 0.0, reference)
