"""The design at every combination of chosen values, as linear functions of the coefficients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from countfit.data.columns import Column, as_numbers
from countfit.data.table import Table
from countfit.effects.axes import Axis
from countfit.effects.variables import Variables
from countfit.effects.variants import Variants, repeated
from countfit.errors import OptionError, listing
from countfit.formula.evaluate import Evaluator
from countfit.formula.terms import Term
from countfit.model.fitted import FittedModel
from countfit.numerics.reference import Df
from countfit.numerics.types import Array

MOST_NUMBERS = 30_000_000
# `FittedModel.combination` gives a full covariance, so it is asked for this many at a time.
AT_A_TIME = 200
# A difference of weights this small beside them is rounding, and must not pass for a share in an infinite estimate.
CANCELLED = 1e-14


@dataclass(frozen=True)
class Linear:
    """Linear predictors `weights @ coefficients + offsets`, with weights (..., P) and offsets (...)."""

    weights: Array
    offsets: Array

    def __getitem__(self, index: Any) -> "Linear":
        return Linear(self.weights[index], self.offsets[index])

    def __sub__(self, other: "Linear") -> "Linear":
        weights = self.weights - other.weights
        weights = np.where(np.abs(weights) < CANCELLED * np.abs(self.weights), 0.0, weights)
        return Linear(weights, self.offsets - other.offsets)

    def estimated(self, estimate: FittedModel) -> tuple[Array, Array]:
        """The values, which may be infinite or NaN, and their standard errors."""
        flat = self.weights.reshape(self.offsets.size, -1)
        values, variances = np.empty((2, len(flat)))
        for start in range(0, len(flat), AT_A_TIME):
            span = slice(start, start + AT_A_TIME)
            values[span], covariance = estimate.combination(flat[span])
            variances[span] = covariance.diagonal()
        shape = self.offsets.shape
        return values.reshape(shape) + self.offsets, np.sqrt(np.maximum(variances, 0.0)).reshape(shape)

    def df(self, estimate: FittedModel) -> Df:
        """The degrees of freedom of each value, in a flat array; or the fit's, if all its coefficients share them."""
        return estimate.df.of_contrasts(self.weights.reshape(self.offsets.size, -1))


@dataclass(frozen=True)
class CellWeights:
    """A weight for each combination of these variables' values."""

    names: tuple[str, ...]
    values: Array

    def along(self, axes: Sequence[Axis]) -> Array:
        """The weights, arranged to broadcast over these axes, which include their own."""
        order = [self.names.index(axis.name) for axis in axes if axis.name in self.names]
        return self.values.transpose(order).reshape([len(axis) if axis.name in self.names else 1 for axis in axes])


def shares(weights: Sequence[CellWeights], kept: Sequence[Axis], averaged: Sequence[Axis]) -> Array:
    """Each cell's share in the average, of shape (*kept, cells of `averaged`).

    It is NaN for kept values that can't occur.
    """
    axes = [*kept, *averaged]
    table = np.ones([len(axis) for axis in axes])
    for each in weights:
        table *= each.along(axes)
    table = table.reshape(*map(len, kept), -1)
    return np.asarray(table / table.sum(axis=-1, keepdims=True))


def check_size(axes: Sequence[Axis], each: int, most: int = MOST_NUMBERS) -> None:
    """Raise if the combinations of these axes, at `each` numbers apiece, make more than `most` numbers."""
    if (cells := prod(map(len, axes))) * each > most:
        raise OptionError(
            f"The values of {listing(axis.name for axis in axes)} make {cells:,} combinations; for this model the "
            f"limit is {most // each:,}. Choose fewer with at=."
        )


def crossed(axes: Sequence[Axis], fixed: Mapping[str, Column]) -> Table:
    """A table of every combination, the last axis varying fastest. Other columns have their one `fixed` value."""
    shape = [len(axis) for axis in axes]
    rows = prod(shape)
    positions = np.indices(shape).reshape(len(shape), rows)
    varied: dict[str, Column] = {}
    for axis, chosen in zip(axes, positions, strict=True):
        varied |= axis.columns(chosen)
    return Table(list(fixed), rows, lambda name: varied[name] if name in varied else repeated(fixed[name], rows))


def columns_at(axes: Sequence[Axis], cell: Sequence[int], table: Table) -> dict[str, Column]:
    """The columns that give every row of a table the value at this position on each axis."""
    return {axis.name: repeated(axis.values[j : j + 1], table.length) for axis, j in zip(axes, cell, strict=True)}


def linear_grid(
    variables: Variables,
    terms: Sequence[tuple[int, Term]],
    kept: Sequence[Axis],
    averaged: Sequence[Axis],
    fixed: Mapping[str, Column],
    cell_weights: Sequence[CellWeights] = (),
) -> Linear:
    """These terms' contribution to each predictor on the grid, of shape (*kept, predictors).

    The predictors are those of the mean's own formula, and any others up to the last that a term is in.

    A term is averaged over its own variables alone, so the whole grid is never made.
    """
    design = replace(variables.estimate.design, centres=None)
    shape = (*map(len, kept), max([design.roles.count("mean"), *(k + 1 for k, _ in terms)]))
    check_size(kept, shape[-1] * max(design.size, 1))
    weights = np.zeros((*shape, design.size))
    offsets = np.zeros(shape)
    groups: dict[frozenset[str], list[tuple[int, Term]]] = {}
    # The axis along which each variable varies.
    varied = {name: axis.name for axis in (*kept, *averaged) for name in (axis.name, *axis.companions)}
    for k, term in terms:
        own_names = frozenset(varied[name] for name in variables.names_in(term) if name in varied)
        tied = (each.names for each in cell_weights if own_names.intersection(each.names))
        groups.setdefault(own_names.union(*tied), []).append((k, term))
    for names, members in groups.items():
        axes = [axis for axis in (*kept, *averaged) if axis.name in names]
        check_size(axes, max(design.size, 1))
        table = crossed(axes, fixed)
        variant = Variants(design, table)({})
        spread = [len(axis) if axis.name in names else 1 for axis in kept]
        average: Callable[[Array], Any] = partial(np.mean, axis=-1)
        if own_weights := [each for each in cell_weights if names.issuperset(each.names)]:
            own_kept, own_averaged = ([axis for axis in side if axis.name in names] for side in (kept, averaged))
            average = partial(_weighted, shares(own_weights, own_kept, own_averaged).reshape(*spread, -1))
        for k, term in members:
            layout = design.layouts[k]
            if term not in layout.terms:
                offset = Evaluator(table, design.states).column(term.variables[0])
                offsets[..., k] += average(as_numbers(np.asarray(offset)).reshape(*spread, -1))
                continue
            own = layout.columns_of(term)
            if not len(own):
                continue
            columns = variant.block.matrices[k].times(1.0 * (layout.slots[own, None] == np.arange(layout.width)))
            for key in term.keys & variant.unseen.keys():
                columns[:, variant.unseen[key]] = np.nan
            averages = average(columns.reshape(len(own), *spread, -1))
            weights[..., k, design.spans[k].start + own] = np.moveaxis(averages, 0, -1)
    return Linear(weights * design.scales, offsets)


def _weighted(share: Array, values: Array) -> Array:
    """The average along the last axis. A cell without weight may have no value."""
    return np.asarray(np.where(share == 0, 0.0, share * values).sum(axis=-1))
