"""How a fit's information is divided among its clusters, or among its rows. It depends on the design alone.

A is the expected information with any dispersion held, and A_g is cluster g's part of it. In coordinates where A is
the identity, the eigenvalues of A_g are the cluster's leverages: those of its block of the hat matrix.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block, Rows
from countfit.families.outcome import product
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array
from countfit.solver.leverage import covariance_by_row, expected_curvatures
from countfit.solver.likelihood import Likelihood
from countfit.solver.subspace import Subspace

# A design with at most this many cells has the leverages of all its clusters computed.
SMALL_DESIGN = 2_000_000
# So has one with at most this many clusters, if factoring a matrix for each takes no more than these operations.
FEW_TO_FACTOR = 100
FACTORING_WORK = 2e9
# Otherwise a cluster whose leverages add up to less than this is left as it is, which changes no error by over 2%.
NEGLIGIBLE_LEVERAGE = 0.02
# An eigenvalue below this is zero but for rounding.
NO_LEVERAGE = 1e-10
# The most numbers to hold for the clusters' matrices, and for their eigenvectors.
MOST_CELLS = 50_000_000
# How many contrasts to evaluate on a block at once.
CONTRASTS_AT_ONCE = 32


class Leverages(NamedTuple):
    """The eigenvalues and unit eigenvectors (R, F') of the clusters' informations, in the order of `clusters` (R,).

    `copies` is how often each one's cluster occurs, which for a row is its frequency. The clusters that are left out
    count as `diffuse` equal ones. `root` (F, F') has the inverse of A as its square, and `coroot` is A times it.
    """

    clusters: Array
    values: Array
    vectors: Array
    copies: Array
    diffuse: float
    root: Array
    coroot: Array

    def with_information(self, cluster: int, information: Array) -> "Leverages":
        """These leverages, with one cluster's taken from this information instead."""
        _, values, vectors, _ = _of_matrices(np.array([cluster]), information[None], self.root)
        kept = self.clusters != cluster
        own = (np.full(len(values), cluster), values, vectors, np.ones(len(values)))
        return _in_order([tuple(each[kept] for each in self[:4]), own], self.diffuse, self.root, self.coroot)


@dataclass(frozen=True, eq=False)
class ClusterInformation:
    """The information of `likelihood` at the `free` coefficients, by the grouping `key`; by row if that is None.

    It is the weighted product of the columns of `likelihood.subspace` with those of `profiled`. The two differ in a
    mixed model, where the second has the groups' modes follow the coefficients.
    """

    likelihood: Likelihood
    free: Array
    profiled: Subspace
    key: str | None
    # What a penalty adds to the information, for each row. It belongs to no cluster.
    precisions: Array | float = 0.0

    def effective_clusters(self, rows: Rows, contrasts: Array) -> tuple[Array, Array]:
        """The variance of each of the contrasts (q, F), and the number of equal clusters that would share it so."""
        inverse = linear.generalized_inverse(self.total(rows))
        variances = np.einsum("qf,qf->q", contrasts @ inverse, contrasts)
        squares = []
        for start in range(0, len(contrasts), CONTRASTS_AT_ONCE):
            directions = contrasts[start : start + CONTRASTS_AT_ONCE] @ inverse
            shares = rows.fold(partial(self._shares, directions, self._count(rows)))
            squares.append(shares if self.key is None else (shares**2).sum(axis=1))
        return variances, variances**2 / np.concatenate(squares)

    def total(self, rows: Rows) -> Array:
        """A: the information of all the rows."""
        return self._in_free(rows.fold(lambda block: self._product(*self._parts(block)))) + rows.count * self.precisions

    def leverages(self, rows: Rows, of_all: bool = False) -> Leverages:
        """The leverages of every cluster in a small design or if `of_all`; else of those that have any to speak of."""
        size = len(self.free)
        count = self._count(rows)
        if 0 < count <= FEW_TO_FACTOR and count * size**3 <= FACTORING_WORK:
            matrices = self._matrices_of(rows, np.arange(count))
            root, coroot = roots(matrices.sum(axis=0) + rows.count * self.precisions)
            return _in_order([_of_matrices(np.arange(count), matrices, root)], np.inf, root, coroot)
        root, coroot = roots(self.total(rows))
        least = 0.0 if of_all or rows.count * size <= SMALL_DESIGN else NEGLIGIBLE_LEVERAGE
        if self.key is None:
            return self._of_rows(rows, root, coroot, least)
        traces, sizes = rows.fold(partial(self._traces_by_cluster, self._inverse_by_slot(root), count))
        chosen = np.flatnonzero(traces > least)
        # A cluster with few rows is cheaper to factor from those than from its matrix.
        is_small = (sizes[chosen] <= size) & (self.profiled is self.likelihood.subspace)
        large = chosen[~is_small]
        large = np.sort(large[np.argsort(-traces[large])[: max(MOST_CELLS // size**2, 1)]])
        small = chosen[is_small]
        found = [_of_matrices(large, self._matrices_of(rows, large), root)]
        if len(small):
            pieces = rows.fold(partial(self._rows_in, np.isin(np.arange(count), small), root), list.__add__)
            found += _of_own_rows(*map(np.concatenate, zip(*pieces, strict=True)))
        rest = np.delete(traces, np.concatenate([large, small]))
        return _in_order(found, _equal_shares(rest.sum(), rest @ rest), root, coroot)

    def _of_rows(self, rows: Rows, root: Array, coroot: Array, least: float) -> Leverages:
        by_slot = self._inverse_by_slot(root)

        def of_block(block: Block) -> list[tuple[Array, ...]]:
            copies = self._copies(block)
            left, right, weights = self._parts(block, of_one_copy=True)
            traces = _traces(left, right, weights, by_slot)
            is_chosen = (traces > least) & (copies > 0)
            positions, factors = self._factors(left, weights, np.flatnonzero(is_chosen), root)
            rest = np.where(is_chosen, 0.0, traces)
            sums = np.array([[copies @ rest, copies @ rest**2]])
            return [(block.start + positions, factors, copies[positions], sums)]

        *found, sums = map(np.concatenate, zip(*rows.fold(of_block, list.__add__), strict=True))
        return _in_order(list(_of_own_rows(*found)), _equal_shares(*sums.sum(axis=0)), root, coroot)

    # One block

    @property
    def _is_sampled(self) -> bool:
        """Whether the rows' copies are sampling weights, which leave each row one unit."""
        return "sampling_weights" in self.likelihood.subspace.design.spec.inputs

    def _copies(self, block: Block) -> Array:
        """The number of independent units that each row is."""
        return np.ones(len(block)) if self._is_sampled else block.outcome.copies

    def _parts(self, block: Block, of_one_copy: bool = False) -> tuple[Sequence[Matrix], Sequence[Matrix], Jet]:
        """The two sets of columns, and each row's weight for each pair of predictors."""
        likelihood = self.likelihood
        obs = block.outcome
        factor = product(
            np.full(len(block), -1.0), obs.precision if of_one_copy and not self._is_sampled else obs.multiplier
        )
        curvatures = expected_curvatures(likelihood, block, likelihood.predictors(block, self.free))
        left = likelihood.subspace.extend(block)
        right = left if self.profiled is likelihood.subspace else self.profiled.extend(block)
        return left, right, {key: factor * value for key, value in curvatures.items()}

    def _product(self, left: Sequence[Matrix], right: Sequence[Matrix], weights: Jet) -> Array:
        """The information by slot."""
        down = self.likelihood.subspace.slot_spans
        across = self.profiled.slot_spans
        result = np.zeros((down[-1].stop, across[-1].stop))
        for (k, j), weight in _both_ways(weights):
            result[down[k], across[j]] = left[k].cross(right[j], weight)
        return result

    def _shares(self, directions: Array, count: int, block: Block) -> Array:
        """The information along each direction: (q, clusters), or for rows the sum of its squares."""
        left, right, weights = self._parts(block, of_one_copy=self.key is None)
        ours = [m.times(a) for m, a in zip(left, self.likelihood.subspace.to_slots(directions, False), strict=True)]
        theirs = ours
        if right is not left:
            theirs = [m.times(a) for m, a in zip(right, self.profiled.to_slots(directions, False), strict=True)]
        shares = np.asarray(sum(weight * ours[k] * theirs[j] for (k, j), weight in _both_ways(weights)))
        if self.key is None:
            return np.asarray(shares**2 @ self._copies(block))
        return np.array([np.bincount(block.groups[self.key], share, count) for share in shares])

    def _traces_by_cluster(
        self, by_slot: dict[tuple[int, int], Array], count: int, block: Block
    ) -> tuple[Array, Array]:
        """The sum of each cluster's leverages, and its number of rows."""
        assert self.key is not None
        codes = block.groups[self.key]
        return np.bincount(codes, _traces(*self._parts(block), by_slot), count), np.bincount(codes, minlength=count)

    def _rows_in(self, is_chosen: Array, root: Array, block: Block) -> list[tuple[Array, Array, Array]]:
        assert self.key is not None
        codes = block.groups[self.key].astype(np.intp)
        left, _, weights = self._parts(block)
        positions, factors = self._factors(left, weights, np.flatnonzero(is_chosen[codes]), root)
        return [(codes[positions], factors, np.ones(len(positions)))]

    def _factors(self, matrices: Sequence[Matrix], weights: Jet, chosen: Array, root: Array) -> tuple[Array, Array]:
        """Vectors (r, F') whose outer products add up to the chosen rows' informations, and the row of each."""
        axes = self.likelihood.subspace.to_slots(root.T, from_origin=False)
        used = sorted({k for key in weights for k in key})
        if not len(chosen):
            return chosen, np.zeros((0, root.shape[1]))
        columns = np.array([matrices[k].take(chosen).times(axes[k]) for k in used])
        by_row = np.zeros((len(chosen), len(used), len(used)))
        for (k, j), weight in _both_ways(weights):
            by_row[:, used.index(k), used.index(j)] = np.asarray(weight)[chosen]
        factors = np.einsum("mka,kfm->maf", linear.semidefinite_root(by_row), columns)
        return np.repeat(chosen, len(used)), factors.reshape(-1, root.shape[1])

    # All the blocks

    def _matrices_of(self, rows: Rows, clusters: Array) -> Array:
        """(clusters, F, F): the information of each of these, which are in order."""
        assert self.key is not None
        key = self.key
        return self.by_code(rows, lambda block: block.groups[key], self._count(rows), clusters)

    def by_code(self, rows: Rows, codes_of: Callable[[Block], Array], count: int, clusters: Array) -> Array:
        """The same for any numbering of the rows from 0 to `count` - 1."""
        is_wanted = np.isin(np.arange(count), clusters)
        shape = (len(clusters), self.likelihood.subspace.slot_spans[-1].stop, self.profiled.slot_spans[-1].stop)

        def of_block(block: Block) -> Array:
            left, right, weights = self._parts(block)
            codes = codes_of(block)
            wanted = np.flatnonzero(is_wanted[codes])
            order = wanted[np.argsort(codes[wanted], kind="stable")]
            starts, stops = (np.searchsorted(codes[order], clusters, side) for side in ("left", "right"))
            result = np.zeros(shape)
            for g in np.flatnonzero(stops > starts):
                own = order[starts[g] : stops[g]]
                ours = [matrix.take(own) for matrix in left]
                theirs = ours if right is left else [matrix.take(own) for matrix in right]
                result[g] = self._product(ours, theirs, {pair: np.asarray(w)[own] for pair, w in weights.items()})
            return result

        return self._in_free(rows.fold(of_block) if len(clusters) else np.zeros(shape))

    def _in_free(self, by_slot: Array) -> Array:
        """Informations by slot, along the last two axes, in the free coefficients."""
        left, right = self._placings
        matrices = left @ by_slot @ right.T
        return np.asarray((matrices + np.swapaxes(matrices, -1, -2)) / 2)

    @cached_property
    def _placings(self) -> list[Array]:
        """(F, slots) for either set of columns: the slots that each free coefficient fills."""
        identity = np.eye(len(self.free))
        return [np.hstack(each.to_slots(identity, False)) for each in (self.likelihood.subspace, self.profiled)]

    def _inverse_by_slot(self, root: Array) -> dict[tuple[int, int], Array]:
        """The inverse of A, between the slots of each pair of predictors."""
        left = self.likelihood.subspace.to_slots(root.T, from_origin=False)
        right = self.profiled.to_slots(root.T, from_origin=False)
        return {(k, j): ours.T @ theirs for k, ours in enumerate(left) for j, theirs in enumerate(right)}

    def _count(self, rows: Rows) -> int:
        return 0 if self.key is None else rows.design.groups[self.key].level_count


def _both_ways(weights: Jet) -> Iterator[tuple[tuple[int, int], Array]]:
    """The entries of each row's symmetric matrix of weights, on both sides of the diagonal."""
    for (k, j), weight in weights.items():
        yield (k, j), np.asarray(weight)
        if k != j:
            yield (j, k), np.asarray(weight)


def _traces(
    left: Sequence[Matrix], right: Sequence[Matrix], weights: Jet, by_slot: dict[tuple[int, int], Array]
) -> Array:
    """Each row's hat value."""
    return np.asarray(sum(w * covariance_by_row(left[k], right[j], by_slot[k, j]) for (k, j), w in _both_ways(weights)))


def roots(information: Array) -> tuple[Array, Array]:
    """A root of the inverse, within the directions that have any information, and the information times that."""
    root = linear.generalized_inverse_root(information)
    return root, information @ root


def _of_matrices(clusters: Array, informations: Array, root: Array) -> tuple[Array, ...]:
    """The first four fields of `Leverages`, from a matrix for each cluster."""
    values, vectors = np.linalg.eigh(root.T @ informations @ root)
    kept = values > NO_LEVERAGE
    owners = np.broadcast_to(clusters[:, None], kept.shape)[kept]
    return owners, values[kept], np.swapaxes(vectors, 1, 2)[kept], np.ones(len(owners))


def _of_own_rows(owners: Array, factors: Array, copies: Array) -> Iterator[tuple[Array, ...]]:
    """The same from the vectors whose outer products add up to those matrices, for clusters of each size in turn."""
    order = np.argsort(owners, kind="stable")
    clusters, starts, sizes = np.unique(owners[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        alike = sizes == size
        positions = order[starts[alike, None] + np.arange(size)]
        stacked = factors[positions]
        values, mixtures = np.linalg.eigh(stacked @ np.swapaxes(stacked, 1, 2))
        kept = values > NO_LEVERAGE
        vectors = (np.swapaxes(mixtures, 1, 2) @ stacked)[kept] / np.sqrt(values[kept])[:, None]
        yield np.broadcast_to(clusters[alike, None], kept.shape)[kept], values[kept], vectors, copies[positions][kept]


def _in_order(pieces: list[tuple[Array, ...]], diffuse: float, root: Array, coroot: Array) -> Leverages:
    """The pieces joined, by cluster. Beyond `MOST_CELLS`, the smallest leverages are left out."""
    nothing = (np.zeros(0, np.intp), np.zeros(0), np.zeros((0, root.shape[1])), np.zeros(0))
    clusters, values, vectors, copies = map(np.concatenate, zip(nothing, *pieces, strict=True))
    largest = np.argsort(-values)[: MOST_CELLS // max(root.shape[1], 1)]
    order = largest[np.argsort(clusters[largest], kind="stable")]
    return Leverages(clusters[order], values[order], vectors[order], copies[order], diffuse, root, coroot)


def _equal_shares(total: float, squares: float) -> float:
    """The number of equal shares that have this total and this sum of squares."""
    return total**2 / squares if squares > 0 else np.inf
