"""Products with Z, the sparse matrix that takes the effects to the rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from countfit.design.rows import Block
from countfit.latent.random.prior import EffectsPrior
from countfit.latent.random.structure import Structure, joined
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# A symmetric Q x Q matrix where H has entries: for each `Pair`, (its first's columns, its second's, cells).
Cells: TypeAlias = list[Array]


@dataclass(frozen=True, eq=False)
class Pair:
    """The cells in which two groupings meet: cell c has the level `left[c]` of the first and `right[c]` of the second.

    A grouping is paired with itself, too. The first isn't later than the second. The last pairs are those of the
    neighbouring times of each `ar1`, which only the prior ties to each other.
    """

    first: int
    second: int
    left: Array
    right: Array


class LaterLevel(NamedTuple):
    """The second entry of the rows that lie between two times of an `ar1` series: that of the later `level`."""

    grouping: int
    level: Array
    weight: Array


class ZMatrix:
    """The matrix Z for one block, with a row for each of its rows in each predictor that has effects.

    `dense` (R, m) has each row's entries. `unseen` (R, m) is the part of its random columns that takes new effects, if
    there is any.
    """

    def __init__(
        self,
        structure: Structure,
        codes: list[Array],
        columns: Array,
        unseen: Array | None = None,
        later: Sequence[LaterLevel] = (),
    ) -> None:
        self.structure = structure
        self.codes = codes
        self.dense = columns
        self.unseen = unseen
        self.later = later
        self.rows = columns.shape[1]
        # An intercept is None, and costs no multiplications.
        self.columns: list[list[Array | None]] = [
            [None if (column == 1).all() else column for column in columns[span]] for span in structure.spans
        ]

    @classmethod
    def of(cls, structure: Structure, block: Block, prior: EffectsPrior | None = None) -> "ZMatrix":
        """The Z of this block. A row has no entries for a grouping in which its level is new.

        Given the `prior`, a row at a new time of a known series has entries for the times on either side.
        """
        codes = [grouping.codes(block.groups, len(block)) for grouping in structure.groupings]
        columns = structure.columns(block)
        if all(own.min(initial=0) >= 0 for own in codes):
            return cls(structure, codes, columns)
        unseen = np.zeros_like(columns)
        autoregressions = {each.own: each for each in prior.autoregressions} if prior else {}
        later = []
        for f, span in enumerate(structure.spans):
            if f in autoregressions:
                before, after = structure.series[f].neighbours(block.groups, len(block))
                earlier, weight, variance = autoregressions[f].interpolation(before, after)
                weight = weight * columns[span.start]
                unseen[span] = columns[span] * np.sqrt(variance)
                columns[span] *= earlier
                # Without an earlier time, the later one stands in, so that the row keeps to cells of its own series.
                codes[f] = np.where(before.gap < 0, after.level, before.level)
                if weight.any():
                    later.append(LaterLevel(f, np.where(after.gap < 0, before.level, after.level), weight))
            else:
                unseen[span] = columns[span] * (codes[f] < 0)
                columns[span] *= codes[f] >= 0
                codes[f] = np.maximum(codes[f], 0)
        return cls(structure, codes, columns, unseen, later)

    @cached_property
    def largest_entries(self) -> Array:
        return np.asarray(np.abs(self.dense).max(axis=1))

    @cached_property
    def pairs(self) -> list[Pair]:
        return [*self._pairs_and_cells[0], *neighbouring_pairs(self.structure)]

    def times(self, effects: Array) -> dict[int, Array]:
        """The product Z b, by predictor."""
        groupings = self.structure.groupings
        parts = self.structure.split(effects)
        totals: dict[int, Array] = {}
        for grouping, codes, columns, part in zip(groupings, self.codes, self.columns, parts, strict=True):
            for k, column, own in zip(grouping.predictors, columns, part, strict=True):
                _accumulate(totals, k, _scaled(own.take(codes), column))
        for f, level, weight in self.later:
            totals[groupings[f].predictors[0]] += weight * parts[f][0].take(level)
        return totals

    def transposed_times(self, values: Mapping[int, PerRow]) -> Array:
        """The product Z' v, for values by predictor."""
        return joined(
            [
                np.bincount(codes, _scaled(values[k], column), grouping.count)
                for codes, columns, grouping in zip(self.codes, self.columns, self.structure.groupings, strict=True)
                for k, column in zip(grouping.predictors, columns, strict=True)
            ]
        )

    def gram(self, weights: Jet) -> Cells:
        """The Gram matrix Z' W Z, for weights by pair of predictors. A pair that is left out has none."""
        cells = []
        for pair, codes in zip(*self._pairs_and_cells, strict=True):
            left = self.columns[pair.first]
            right = self.columns[pair.second]
            sums = np.zeros((len(left), len(right), len(pair.left)))
            for a, b, key in self._entries(pair):
                if key in weights:
                    sums[a, b] = np.bincount(codes, _scaled(_scaled(weights[key], left[a]), right[b]), len(pair.left))
                    if left is right and a != b:
                        sums[b, a] = sums[a, b]
            cells.append(sums)
        return cells + [np.zeros((1, 1, series.count - 1)) for series in self.structure.series.values()]

    def quadratic(self, cells: Cells) -> Jet:
        """The quadratic form z' C z in every row, by pair of predictors. Two different ones have both their terms."""
        totals: Jet = {}
        for pair, codes, values in zip(*self._pairs_and_cells, cells, strict=False):
            left = self.columns[pair.first]
            right = self.columns[pair.second]
            for a, b, key in self._entries(pair):
                own = values[a, b] if left is right and a == b else 2 * values[a, b]
                _accumulate(totals, key, _scaled(_scaled(own.take(codes), left[a]), right[b]))
        return totals

    def sandwich(self, left: Array, cells: Cells, right: Array | None = None) -> Cells:
        """The product left C left', for a matrix (R, R) that acts on every level.

        With `right`, it is left C right' plus its transpose.
        """
        if right is not None:
            return added(self._between(left, cells, right), self._between(right, cells, left))
        return self._between(left, cells, left)

    def contract(self, first: Cells, middle: Array, second: Cells) -> Array:
        """The sum (R, R) over the levels of the diagonal blocks of the product of the three matrices."""
        total = np.zeros_like(middle)
        spans = self.structure.spans
        for pair, a, b in zip(self.pairs, first, second, strict=True):
            f = spans[pair.first]
            g = spans[pair.second]
            summed = np.dot(a.reshape(-1, a.shape[2]), b.reshape(-1, b.shape[2]).T).reshape(a.shape[:2] * 2)
            total[f, f] += np.einsum("abdc,bc->ad", summed, middle[g, g])
            if pair.first != pair.second:
                total[g, g] += np.einsum("abcd,ac->bd", summed, middle[f, f])
        return total

    def _between(self, left: Array, cells: Cells, right: Array) -> Cells:
        """The product left C right', on the cells."""
        spans = self.structure.spans
        result = []
        for pair, values in zip(self.pairs, cells, strict=True):
            a = left[spans[pair.first], spans[pair.first]]
            b = right[spans[pair.second], spans[pair.second]]
            if a.size == b.size == 1:
                result.append(values * (a[0, 0] * b[0, 0]))
            else:
                result.append(b @ np.dot(a, values.reshape(len(a), -1)).reshape(values.shape))
        return result

    def _entries(self, pair: Pair) -> Iterator[tuple[int, int, tuple[int, int]]]:
        """Yield the two columns of each entry of a cell, but for those below the diagonal, with their predictors."""
        left = self.structure.groupings[pair.first].predictors
        right = self.structure.groupings[pair.second].predictors
        for a, b in product(range(len(left)), range(len(right))):
            if pair.first != pair.second or a <= b:
                yield a, b, ordered(left[a], right[b])

    @cached_property
    def _pairs_and_cells(self) -> tuple[list[Pair], list[Array]]:
        """The pairs that rows meet in, those of a grouping with itself leading, and each row's cell in them."""
        counts = [grouping.count for grouping in self.structure.groupings]
        pairs = own_pairs(self.structure)
        codes = list(self.codes)
        for second in range(len(counts)):
            for first in range(second):
                cells, own = np.unique(self.codes[first] * counts[second] + self.codes[second], return_inverse=True)
                pairs.append(Pair(first, second, *np.divmod(cells, counts[second])))
                codes.append(own)
        return pairs, codes


def own_pairs(structure: Structure) -> list[Pair]:
    """For each grouping, the cells of each level with itself."""
    levels = [np.arange(grouping.count) for grouping in structure.groupings]
    return [Pair(f, f, own, own) for f, own in enumerate(levels)]


def neighbouring_pairs(structure: Structure) -> list[Pair]:
    """For each `ar1` term, the cells of each level with the next."""
    levels = {f: np.arange(series.count) for f, series in structure.series.items()}
    return [Pair(f, f, own[:-1], own[1:]) for f, own in levels.items()]


def ordered(k: int, j: int) -> tuple[int, int]:
    """The key of a second derivative in these two predictors."""
    return (k, j) if k <= j else (j, k)


def added(first: Cells, second: Cells) -> Cells:
    return [a + b for a, b in zip(first, second, strict=True)]


def _scaled(values: PerRow, column: Array | None) -> PerRow:
    return values if column is None else values * column


def _accumulate(totals: dict[Any, Array], key: Any, term: Array) -> None:
    if key in totals:
        totals[key] += term
    else:
        totals[key] = term
