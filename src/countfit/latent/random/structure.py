"""The random part of a design, frozen: the levels of each grouping factor, and its columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod

import numpy as np
import pandas as pd

from countfit.design.design import Design
from countfit.design.rows import Block
from countfit.errors import DataError, FormulaError, listing
from countfit.latent.random.tolerances import COLLINEAR_SLOPE
from countfit.numerics import linear
from countfit.numerics.types import Array


@dataclass(frozen=True, eq=False)
class Grouping:
    """A variable, or a product of them, with the random `terms` (by position in the formula) that vary over it.

    For each variable after the first, `cells` lists the combinations that occur, as the number of the
    combination so far times that variable's number of levels, plus its code.
    """

    design: Design
    terms: tuple[int, ...]
    cells: tuple[Array, ...]

    @cached_property
    def label(self) -> str:
        return self.design.spec.random[self.terms[0]].group.label

    @cached_property
    def keys(self) -> list[str]:
        return [node.key for node in self.design.spec.random[self.terms[0]].group.variables]

    @cached_property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in self.design.random[term].names]

    @cached_property
    def count(self) -> int:
        return len(self.cells[-1]) if self.cells else _level_count(self.design, self.keys[0])

    def codes(self, groups: Mapping[str, Array], rows: int) -> Array:
        """Each row's level; -1 for one that the fit never saw, or where the rows don't say."""
        if not groups.keys() >= set(self.keys):
            return np.full(rows, -1)
        codes = groups[self.keys[0]].astype(np.intp)
        for key, known in zip(self.keys[1:], self.cells, strict=True):
            cell = codes * _level_count(self.design, key) + groups[key]
            found = np.minimum(np.searchsorted(known, cell), len(known) - 1)
            codes = np.where((known[found] == cell) & (codes >= 0) & (groups[key] >= 0), found, -1)
        return codes

    def index(self) -> pd.Index:
        """The levels, as the data's own values."""
        codes = []
        rest = np.arange(self.count)
        for key, known in zip(self.keys[:0:-1], self.cells[::-1], strict=True):
            rest, own = np.divmod(known[rest], _level_count(self.design, key))
            codes.append(own)
        variables = [self.design.groups[key] for key in self.keys]
        if not codes:
            return pd.Index(variables[0].levels, name=self.label)
        return pd.MultiIndex([v.levels for v in variables], [rest, *codes[::-1]], names=[v.label for v in variables])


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
        groupings = tuple(_grouping(design, terms, block.groups) for terms in terms_by_grouping(design))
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
        return [f"{grouping.label}:{name}" for grouping in self.groupings for name in grouping.names]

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
        return np.concatenate([np.dot(matrix[span, span], own).ravel() for span, own in parts])

    def outer(self, left: Array, right: Array) -> Array:
        """The sum (R, R) over the levels of left right'."""
        total = np.zeros_like(self.whitening)
        for span, a, b in zip(self.spans, self.split(left), self.split(right), strict=True):
            total[span, span] = np.dot(a, b.T)
        return total

    @cached_property
    def _terms(self) -> list[int]:
        return [j for grouping in self.groupings for j in grouping.terms]


def terms_by_grouping(design: Design) -> list[tuple[int, ...]]:
    """The positions of the random terms, collected by the grouping that they vary over."""
    by_group: dict[frozenset[str], list[int]] = {}
    for j, term in enumerate(design.spec.random):
        by_group.setdefault(term.group.keys, []).append(j)
    return [tuple(terms) for terms in by_group.values()]


def _grouping(design: Design, terms: tuple[int, ...], groups: Mapping[str, Array]) -> Grouping:
    """The grouping of these terms, with the combinations of levels that occur."""
    first, *rest = (node.key for node in design.spec.random[terms[0]].group.variables)
    codes = groups[first]
    cells = []
    for key in rest:
        known, codes = np.unique(codes.astype(np.intp) * _level_count(design, key) + groups[key], return_inverse=True)
        cells.append(known)
    grouping = Grouping(design, terms, tuple(cells))
    if grouping.count < 2:
        raise DataError(
            f"{grouping.label!r} has only one level in the rows used, so there is no variance between groups to "
            "estimate. Take out its random effect."
        )
    if repeated := sorted({name for name in grouping.names if grouping.names.count(name) > 1}):
        raise FormulaError(
            f"{listing(repeated)} varies over {grouping.label!r} in two random terms. Give it once; "
            f"(1 | {grouping.label}) + (0 + x | {grouping.label}) has an independent intercept and slope."
        )
    return grouping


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


def _level_count(design: Design, key: str) -> int:
    return len(design.groups[key].levels or ())


def _spans(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
