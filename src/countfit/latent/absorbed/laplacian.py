"""An approximate Cholesky factor of the equations of two factors, for designs that are poorly connected.

Those equations are the Laplacian of a graph with a node per level and an edge per row. Eliminating a node
joins all its neighbours; here a random tree with the same expected weights joins them instead (Kyng and
Sachdeva, 2016), so the graph never grows. Conjugate gradients then take a few dozen steps whatever its shape.
"""

import numpy as np

from countfit.design.kernels import kernel
from countfit.numerics.types import Array


class ApproximateFactor:
    """An approximate factor of the Schur complement on the second factor.

    Rows join the levels `first` and `second`, each numbered from zero.
    """

    def __init__(self, first: Array, second: Array, weights: Array, sizes: tuple[int, int]) -> None:
        rng = np.random.default_rng(0)
        # Levels with few rows go first, as they cause little error.
        self._order = np.argsort(np.bincount(second, minlength=sizes[1]) + rng.random(sizes[1]))
        self._places = np.argsort(self._order)
        high = self._places[second] + sizes[0]
        self._factor = _factorize(first.astype(np.int64), high, weights.copy(), *sizes, rng.random(1 << 16))

    def solve(self, right: Array) -> Array:
        return np.asarray(_substitute(*self._factor, right[self._order])[self._places])


@kernel
def _factorize(
    low: Array, high: Array, weights: Array, skipped: int, size: int, chances: Array
) -> tuple[Array, Array, Array, Array]:
    """Eliminate the nodes in order. Each edge is listed under its lower end; columns of the `skipped` aren't kept."""
    nodes = skipped + size
    head = np.full(nodes, -1)
    following = np.empty(len(low), np.int64)
    for edge in range(len(low)):
        if weights[edge] > 0:
            following[edge] = head[low[edge]]
            head[low[edge]] = edge
    ends = np.zeros(size + 1, np.int64)
    inverse = np.zeros(size)
    targets = np.empty(len(low) + size, np.uint32)
    shares = np.empty(len(low) + size)
    seen = np.full(nodes, -1)
    edges = np.empty(size + 1, np.int64)
    tails = np.empty(size + 2)
    stored = drawn = 0
    for node in range(nodes):
        degree = _merged(head[node], following, high, weights, seen, edges)
        own = edges[:degree]
        if degree > 2:
            own = own[np.argsort(weights[own])]
        tails[degree] = 0.0
        for a in range(degree - 1, -1, -1):
            tails[a] = tails[a + 1] + weights[own[a]]
        if node >= skipped:
            if stored + degree > len(shares):
                targets = np.concatenate((targets, targets))
                shares = np.concatenate((shares, shares))
            for edge in own:
                targets[stored] = high[edge] - skipped
                shares[stored] = weights[edge] / tails[0]
                stored += 1
            ends[node - skipped + 1] = stored
            inverse[node - skipped] = 1 / tails[0] if degree else 0.0
        for a in range(degree - 1):
            drawn = (drawn + 1) % len(chances)
            b = a + 1
            last = degree - 1
            point = chances[drawn] * tails[a + 1]
            while b < last:
                middle = (b + last + 1) // 2
                if tails[middle] > point:
                    b = middle
                else:
                    last = middle - 1
            edge = own[a]
            one = high[own[a]]
            other = high[own[b]]
            weights[edge] *= tails[a + 1] / tails[0]
            high[edge] = max(one, other)
            lower = min(one, other)
            following[edge] = head[lower]
            head[lower] = edge
    return ends, targets[:stored], shares[:stored], inverse


@kernel
def _merged(edge: int, following: Array, high: Array, weights: Array, seen: Array, edges: Array) -> int:
    """Put one edge for each neighbour into `edges`, with the weight of all that lead there, and count them."""
    degree = 0
    while edge >= 0:
        if seen[high[edge]] >= 0:
            weights[seen[high[edge]]] += weights[edge]
        elif weights[edge] > 0:
            seen[high[edge]] = edges[degree] = edge
            degree += 1
        edge = following[edge]
    for a in range(degree):
        seen[high[edges[a]]] = -1
    return degree


@kernel
def _substitute(ends: Array, targets: Array, shares: Array, inverse: Array, values: Array) -> Array:
    """Solve with the factor in place, by forward and back substitution."""
    for node in range(len(values)):
        value = values[node]
        for a in range(ends[node], ends[node + 1]):
            values[targets[np.uint64(a)]] += shares[np.uint64(a)] * value
    for node in range(len(values) - 1, -1, -1):
        value = values[node] * inverse[node]
        for a in range(ends[node], ends[node + 1]):
            value += shares[np.uint64(a)] * values[targets[np.uint64(a)]]
        values[node] = value
    return values
