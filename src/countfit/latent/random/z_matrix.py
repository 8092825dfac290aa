"""Products with Z, the sparse matrix that takes the effects to the rows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeAlias

import numpy as np

from countfit.design.rows import Block
from countfit.latent.random.structure import Structure
from countfit.numerics.types import Array, PerRow

# A symmetric Q x Q matrix where Z'Z has entries: for each `Pair`, (its first's columns, its second's, cells).
Cells: TypeAlias = list[Array]


@dataclass(frozen=True, eq=False)
class Pair:
    """The cells in which two groupings meet: cell c has the level `left[c]` of the first and `right[c]` of the second.

    A grouping is paired with itself, too. The first isn't later than the second.
    """

    first: int
    second: int
    left: Array
    right: Array


class ZMatrix:
    """The matrix Z for one block. `dense` (R, m) has each row's entries."""

    def __init__(self, structure: Structure, codes: list[Array], columns: Array) -> None:
        self.structure = structure
        self.codes = codes
        self.dense = columns
        self.rows = columns.shape[1]
        # An intercept is None, and costs no multiplications.
        self.columns: list[list[Array | None]] = [
            [None if (column == 1).all() else column for column in columns[span]] for span in structure.spans
        ]

    @classmethod
    def of(cls, structure: Structure, block: Block) -> "ZMatrix":
        """The Z of this block. A row has no entries for a grouping in which its level is new."""
        codes = [grouping.codes(block.groups, len(block)) for grouping in structure.groupings]
        columns = structure.columns(block)
        for own, span in zip(codes, structure.spans, strict=True):
            if own.min(initial=0) < 0:
                columns[span] *= own >= 0
                own[own < 0] = 0
        return cls(structure, codes, columns)

    @cached_property
    def largest_entries(self) -> Array:
        return np.asarray(np.abs(self.dense).max(axis=1))

    @property
    def pairs(self) -> list[Pair]:
        return self._pairs_and_cells[0]

    def times(self, effects: Array) -> Array:
        """The product Z b."""
        return _total(
            [
                _scaled(own.take(codes), column)
                for codes, columns, part in zip(self.codes, self.columns, self.structure.split(effects), strict=True)
                for column, own in zip(columns, part, strict=True)
            ]
        )

    def transposed_times(self, values: PerRow) -> Array:
        """The product Z' v."""
        return np.concatenate(
            [
                np.bincount(codes, _scaled(values, column), grouping.count)
                for codes, columns, grouping in zip(self.codes, self.columns, self.structure.groupings, strict=True)
                for column in columns
            ]
        )

    def gram(self, weights: Array) -> Cells:
        """The Gram matrix Z' W Z."""
        cells = []
        for pair, codes in zip(*self._pairs_and_cells, strict=True):
            left = self.columns[pair.first]
            right = self.columns[pair.second]
            sums = np.empty((len(left), len(right), len(pair.left)))
            for a, b in product(range(len(left)), range(len(right))):
                if left is right and b < a:
                    sums[a, b] = sums[b, a]
                else:
                    sums[a, b] = np.bincount(codes, _scaled(_scaled(weights, left[a]), right[b]), len(pair.left))
            cells.append(sums)
        return cells

    def quadratic(self, cells: Cells) -> Array:
        """The quadratic form z' C z for every row z of Z."""
        terms = []
        for pair, codes, values in zip(*self._pairs_and_cells, cells, strict=True):
            left = self.columns[pair.first]
            right = self.columns[pair.second]
            for a, b in product(range(len(left)), range(len(right))):
                if left is not right or b >= a:
                    own = values[a, b] if left is right and a == b else 2 * values[a, b]
                    terms.append(_scaled(_scaled(own.take(codes), left[a]), right[b]))
        return _total(terms)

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

    @cached_property
    def _pairs_and_cells(self) -> tuple[list[Pair], list[Array]]:
        """The pairs, those of a grouping with itself leading, and each row's cell in them."""
        counts = [grouping.count for grouping in self.structure.groupings]
        pairs = [Pair(f, f, np.arange(count), np.arange(count)) for f, count in enumerate(counts)]
        codes = list(self.codes)
        for second in range(len(counts)):
            for first in range(second):
                cells, own = np.unique(self.codes[first] * counts[second] + self.codes[second], return_inverse=True)
                pairs.append(Pair(first, second, *np.divmod(cells, counts[second])))
                codes.append(own)
        return pairs, codes


def added(first: Cells, second: Cells) -> Cells:
    return [a + b for a, b in zip(first, second, strict=True)]


def _scaled(values: PerRow, column: Array | None) -> PerRow:
    return values if column is None else values * column


def _total(terms: list[Array]) -> Array:
    for term in terms[1:]:
        terms[0] += term
    return terms[0]
