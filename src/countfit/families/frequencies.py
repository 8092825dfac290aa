"""The expected number of rows with each count, at a cost that doesn't grow with the size of the counts.

The probabilities of large counts change smoothly. So each row's are taken at a few nodes in each interval of counts
that it reaches, and added over the rows before they are interpolated. Rows share intervals, as each has a power of two
for its length and starts at a multiple of that.
"""

from collections import defaultdict
from itertools import islice

import numpy as np

from countfit.families.base import Eta, Family
from countfit.families.outcome import Outcome
from countfit.families.summation import LEAST_POWER, NEGLIGIBLE, NODES, Summation, interval_rules, power_within
from countfit.numerics.types import Array

# Up to so many counts, it is quicker to take each in turn.
MOST_LISTED = 1_000
# In an interval of so many standard deviations, the nodes give a probability to about 1e-8 of the row's largest.
WIDEST = 3.0


def expected_frequencies(family: Family, obs: Outcome, eta: Eta, weights: Array, size: int) -> Array:
    """Return the weighted sum of the rows' probabilities, for each of the first `size` counts or levels."""
    if size <= MOST_LISTED or not family.is_smooth:
        return np.array([np.dot(p, weights) for p in islice(family.probabilities(obs, eta), size)])
    totals = np.zeros(size)
    at_nodes = _totals_at_nodes(family.summation(obs, eta), weights, size)
    matrices = {power: _interpolation(power) for power in {power for _, power in at_nodes}}
    for (first, power), values in at_nodes.items():
        totals[first : first + 2**power] += matrices[power][: size - first] @ values
    totals[0] = np.dot(next(family.probabilities(obs, eta)), weights)
    return np.maximum(totals, 0.0)


def _totals_at_nodes(counts: Summation, weights: Array, size: int) -> dict[tuple[int, int], Array]:
    """Return the weighted probabilities at the nodes of each interval below `size`, by its first count and power."""
    totals: dict[tuple[int, int], Array] = defaultdict(lambda: np.zeros(NODES))
    centre = np.fmin(counts.centre, size - 1)
    longest = power_within(np.fmin(WIDEST * counts.deviation, size))
    length = 2 ** np.minimum(longest, power_within(centre))
    middle = centre.astype(np.int64) // length * length
    high = np.broadcast_to(counts.high, middle.shape)
    for is_up in (True, False):
        rows = np.flatnonzero(is_up | (middle > 0))
        edge = middle[rows]
        while len(rows):
            # A distribution may bend sharply at an end, so no interval is longer than its distance from there.
            above = high[rows] - edge
            room = np.minimum(edge, above / 2) if is_up else np.minimum(edge / 2, above)
            # The largest power of two that divides the edge keeps the interval one of the shared ones.
            power = np.minimum(longest[rows], power_within(np.minimum(room, edge & -edge)))
            first = edge if is_up else edge - 2**power
            probabilities = np.exp(counts.log_probabilities(rows, first + interval_rules()[0][:, power]))
            keys, where = np.unique(first * 64 + power, return_inverse=True)
            sums = np.array([np.bincount(where, at_node * weights[rows]) for at_node in probabilities])
            for key, own in zip(keys.tolist(), sums.T, strict=True):
                totals[divmod(key, 64)] += own
            edge = first + 2**power if is_up else first
            # The peak may lie on either side of the mean, so a walk goes on while the probabilities rise.
            outer, inner = probabilities[[-1, 0] if is_up else [0, -1]]
            has_more = ((outer * 2**power > NEGLIGIBLE) | (outer > inner)) & (edge > 0) & (edge < size)
            rows = rows[has_more]
            edge = edge[has_more]
    return totals


def _interpolation(power: int) -> Array:
    """Return the matrix (counts, nodes) that takes values at an interval's nodes to those at all its counts."""
    half = 2**power / 2
    if power == LEAST_POWER:
        return np.eye(NODES)
    at_nodes, at_counts = (
        np.polynomial.legendre.legvander(offsets / half - 1, NODES - 1)
        for offsets in (interval_rules()[0][:, power], np.arange(2**power))
    )
    return np.asarray(at_counts @ np.linalg.inv(at_nodes))
