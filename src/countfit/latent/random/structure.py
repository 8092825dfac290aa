"""The random part of a design, frozen: the levels of each grouping factor, and its columns."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from countfit.design.design import Design
from countfit.design.rows import Block
from countfit.errors import DataError, listing
from countfit.latent.random.groupings import Grouping, SeriesGrouping, learn_grouping, terms_by_grouping
from countfit.latent.random.tolerances import COLLINEAR_SLOPE
from countfit.numerics import linear
from countfit.numerics.types import Array


@dataclass(frozen=True, eq=False)
class Structure:
    """The groupings and the random columns of a model.

    The solver's random columns are the design's times `whitening` (R, R), which is lower triangular.

    That makes the columns of a correlated term orthonormal, so that a slope on a calendar year is as easy as any.
    Effects are held flat: by grouping, then by column, then by level.
    """

    groupings: tuple[Grouping, ...]
    whitening: Array

    @classmethod
    def learn(cls, design: Design, block: Block) -> "Structure":
        """The structure of this design, from a block of all the rows."""
        groupings = tuple(learn_grouping(design, terms, block.groups) for terms in terms_by_grouping(design))
        size = sum(len(grouping.names) for grouping in groupings)
        whitening = np.zeros((size, size))
        at = 0
        for grouping in groupings:
            for j in grouping.terms:
                own = slice(at, at := at + len(block.random[j]))
                whitening[own, own] = _whitening(grouping, j, block)
        return cls(groupings, whitening)

    @cached_property
    def names(self) -> list[str]:
        return [label for grouping in self.groupings for label in grouping.column_labels]

    @cached_property
    def column_predictors(self) -> list[int]:
        """The predictor that each column's effects enter."""
        return [k for grouping in self.groupings for k in grouping.predictors]

    @cached_property
    def predictors(self) -> list[int]:
        """The predictors that have random effects."""
        return sorted(set(self.column_predictors))

    @cached_property
    def series(self) -> dict[int, SeriesGrouping]:
        """The groupings of the `ar1` terms, by their position."""
        return {f: grouping for f, grouping in enumerate(self.groupings) if isinstance(grouping, SeriesGrouping)}

    @property
    def takes_quadrature(self) -> bool:
        """Whether the effects of different levels are independent given the rows."""
        return len(self.groupings) == 1 and not self.series

    @cached_property
    def spans(self) -> list[slice]:
        """Each grouping's columns."""
        return _spans([len(grouping.names) for grouping in self.groupings])

    @cached_property
    def places(self) -> list[slice]:
        """Each grouping's effects."""
        return _spans([len(grouping.names) * grouping.count for grouping in self.groupings])

    @property
    def size(self) -> int:
        return self.places[-1].stop

    @cached_property
    def clusters(self) -> list[slice]:
        """The sets of columns whose effects are correlated."""
        design = self.groupings[0].design
        sizes = [(design.random[j].size, design.spec.random[j].correlated) for j in self._terms]
        return _spans([each for size, together in sizes for each in ([size] if together else [1] * size)])

    @cached_property
    def to_user(self) -> Array:
        """The matrix (R, R) that turns the solver's effects into those of the user's columns."""
        design = self.groupings[0].design
        pieces = [piece for j in self._terms for piece in design.random[j].pieces]
        units = [prod(design.units.get(variable.key, 1.0) for variable in piece.variables) for piece in pieces]
        return self.whitening / np.repeat(units, [piece.size for piece in pieces])[:, None]

    def columns(self, block: Block) -> Array:
        """The block's whitened random columns (R, m)."""
        return np.dot(self.whitening.T, np.concatenate([block.random[j] for j in self._terms]))

    def split(self, effects: Array) -> list[Array]:
        """Views (..., columns, levels) of flat effects (..., Q), by grouping."""
        lead = effects.shape[:-1]
        return [
            effects[..., place].reshape(*lead, len(grouping.names), grouping.count)
            for place, grouping in zip(self.places, self.groupings, strict=True)
        ]

    def apply(self, matrix: Array, effects: Array) -> Array:
        """The product of `matrix` (R, R) with the effects of every level."""
        parts = zip(self.spans, self.split(effects), strict=True)
        return joined([np.dot(matrix[span, span], own).ravel() for span, own in parts])

    def outer(self, left: Array, right: Array) -> Array:
        """The sum (R, R) over the levels of left right'."""
        total = np.zeros_like(self.whitening)
        for span, a, b in zip(self.spans, self.split(left), self.split(right), strict=True):
            total[span, span] = np.dot(a, b.T)
        return total

    @cached_property
    def _terms(self) -> list[int]:
        return [j for grouping in self.groupings for j in grouping.terms]


def joined(parts: list[Array]) -> Array:
    """The parts end to end. A single one isn't copied."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _whitening(grouping: Grouping, term: int, block: Block) -> Array:
    """The lower triangle that standardizes a term's columns, and makes them orthogonal if they are correlated."""
    columns = block.random[term]
    layout = grouping.design.random[term]
    if layout.constant and layout.size:
        return np.ones((1, 1))
    if (freq := block.outcome.freq) is not None:
        columns = columns * np.sqrt(freq / freq.mean())
    norms = np.sqrt(np.einsum("jm,jm->j", columns, columns))
    factor = np.diag(norms)
    if grouping.design.spec.random[term].correlated and len(columns) <= len(block):
        # Orthogonalizing from the last column gives a triangle that is lower.
        factor = np.flip(np.linalg.qr(columns[::-1].T, mode="r"))
    if not layout.size or not (np.abs(factor.diagonal()) > COLLINEAR_SLOPE * norms).all():
        raise DataError(
            f"The columns that vary over {grouping.label!r} ({listing(layout.names) or 'none'}) are empty, or "
            "combinations of each other. Take out the random slope that adds nothing."
        )
    return linear.inverse_factor(factor * np.sign(factor.diagonal())[:, None]) * np.sqrt(len(block))


def _spans(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
