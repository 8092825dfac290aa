"""The levels of a factor over all pieces, from a few rows of each level.

An expression has the same levels, in the same order, on those rows as on all of them. Each row stands for a
number of others, so the checks on text and their messages are also the same.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from countfit.data.columns import Factor, as_factor
from countfit.data.large.piece import DataPiece, joined
from countfit.data.large.refusals import PastLimit
from countfit.data.large.source import Heading, PieceTable
from countfit.data.suspect_factors import not_numbers
from countfit.design.design import MOST_COEFFICIENTS, too_many_coefficients
from countfit.design.screening import levels_used
from countfit.errors import NAMED_ROWS, DataError
from countfit.formula.bases import Columns, State
from countfit.formula.evaluate import Evaluator
from countfit.formula.syntax import Node
from countfit.numerics.types import Array

# No model has room for a predictor with more.
MOST_LEVELS = 2 * MOST_COEFFICIENTS
# So few examples aren't worth thinning.
UNTHINNED_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class LevelExamples:
    """A few rows of each level of one factor, from the pieces so far.

    `excerpts` has rows of each level of `node`, with a mask of those that the fit uses.

    `role` is "term" for a predictor or the response, "group", or "compared" for one side of `==`.
    """

    node: Node
    role: str
    heading: Heading
    states: dict[str, State]
    excerpts: tuple[tuple[DataPiece, Array], ...] = ()

    def of(self, piece: DataPiece, factor: Factor, used: Array) -> "LevelExamples":
        """The examples from one piece, in which the expression is `factor`."""
        codes = factor.codes.astype(np.intp) + 1
        if self.role == "term" and len(factor.levels) > MOST_LEVELS:
            codes = self._capped(factor, codes, used)
        excerpt, rows = piece.select(self.node.names).excerpt(2 * codes + used, 1 if factor.declared else NAMED_ROWS)
        return replace(self, excerpts=((excerpt, used[rows]),))

    def joined(self, other: "LevelExamples") -> "LevelExamples":
        """The examples of both, thinned if they have grown many."""
        both = replace(self, excerpts=self.excerpts + other.excerpts)
        sizes = [len(piece) for piece, _ in both.excerpts]
        # Thinning only when the rows have doubled keeps the work linear, however many levels there are.
        if sum(sizes) < 2 * sizes[0] + UNTHINNED_ROWS:
            return both
        table, factor, used = both.pooled()
        return self.of(table.piece, factor, used)

    def pooled(self) -> tuple[PieceTable, Factor, Array]:
        """All the examples as one table, the factor on it, and the mask of the used rows."""
        pieces, used = zip(*self.excerpts, strict=True)
        table = PieceTable(joined(pieces), self.heading)
        value = Evaluator(table, self.states).column(self.node)
        assert not isinstance(value, Columns)
        is_plain = self.role != "group" and isinstance(value, Factor)
        return table, value if is_plain else as_factor(value), np.concatenate(used)  # type: ignore[return-value]

    def levels(self) -> tuple[Any, ...]:
        """The levels that occur in the used rows of all the pieces."""
        table, factor, used = self.pooled()
        levels = levels_used(table, self.node, factor, np.flatnonzero(used))
        if self.role == "term" and len(levels) > MOST_LEVELS:
            raise self._too_many()
        return levels

    def _capped(self, factor: Factor, codes: Array, used: Array) -> Array:
        """The codes, with any beyond `MOST_LEVELS` lumped or refused.

        Too many levels end in an error. Numbers among words are lumped, so that it can still name the words.
        """
        is_word = np.ones(len(codes), dtype=bool) if factor.declared else not_numbers(factor)
        if len(np.unique(codes[used & is_word])) > MOST_LEVELS:
            raise self._too_many()
        numbers = np.unique(codes[used & ~is_word])
        if len(numbers) <= MOST_LEVELS:
            return codes
        return np.where(is_word, codes, np.minimum(codes, numbers[MOST_LEVELS]))

    def _too_many(self) -> DataError:
        cause = f"{self.node.label!r} has over {MOST_LEVELS:,} levels. Is an ID column being used as a factor? "
        return PastLimit(str(too_many_coefficients(f"over {MOST_LEVELS:,}", cause)))
