"""The cells of a reference grid that a marginal mean leaves out: those that can't occur, and those without events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from countfit.design.rows import Block
from countfit.effects.axes import Axis, LevelFinder
from countfit.effects.grid import CellWeights, check_size
from countfit.effects.variables import Variables
from countfit.errors import listing
from countfit.families import Eta
from countfit.model import Likelihood
from countfit.numerics.types import Array

# The column of a table of cells that says whether any of the cell's rows has a finite predictor.
FINITE = 0


@dataclass(frozen=True)
class Cells:
    """How a marginal mean treats the cells of its grid.

    `weights` are for the sets of factors whose combinations aren't all averaged alike. `nested` and `left_out` name
    the nested factors and the levels without events, in words.
    """

    weights: tuple[CellWeights, ...] = ()
    nested: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()


def cells_of(variables: Variables, kept: Sequence[Axis], averaged: Sequence[Axis]) -> Cells:
    """The weights of the grid's cells, allowing for nested factors and for levels without events.

    This takes a pass over the rows, but only where the fit has an aliased or infinite coefficient.
    """
    estimate = variables.estimate
    axes = {axis.name: axis for axis in (*kept, *averaged) if variables[axis.name].axis is not None}
    if not axes or not (estimate.aliases or estimate.likelihood.limit):
        return Cells()
    count = partial(_cells_in_block, estimate.likelihood, [variables.level_finder(axis) for axis in axes.values()])
    seen = pd.concat(estimate.fold(count, list.__add__)).drop_duplicates()
    terms = (variables.names_in(term) for term in variables.terms[0])
    terms_of_factors = [tuple(names) for names in terms if names and set(names) <= axes.keys()]
    parents = {name: list(_parents(name, seen, terms_of_factors)) for name in axes}
    allowed = {(*outer, name): _occurring(seen, axes, (*outer, name)) for name, outer in parents.items() if outer}
    nested = tuple(f"{name} in {listing(outer)}" for name, outer in parents.items() if outer)
    left_out = []
    # On its own scale, as in a two-part family, a mean of zero doesn't swamp an average.
    for names in terms_of_factors if estimate.family.mean_is_linked else ():
        is_finite = seen.groupby(list(names))[FINITE].transform("any")
        over = tuple(axis.name for axis in averaged if axis.name in names)
        if over and not is_finite.all():
            empty = _occurring(seen[~is_finite], axes, over)
            is_finite = ~empty[tuple(seen[name] for name in over)]
            if not is_finite.any():
                continue
            allowed[over] = allowed.get(over, True) & ~empty
            left_out += [
                " with ".join(f"{name} = {axes[name].labels[j]}" for name, j in zip(over, cell, strict=True))
                for cell in np.argwhere(empty)
            ]
        seen = seen[is_finite]
    outer_first = sorted((axis for axis in averaged if axis.name in axes), key=lambda axis: len(parents[axis.name]))
    return Cells(tuple(_weights(allowed, kept, outer_first)), nested, tuple(left_out))


def _cells_in_block(likelihood: Likelihood, finders: list[LevelFinder], block: Block, eta: Eta) -> list[pd.DataFrame]:
    """The distinct cells of the rows that lie on the grid, as positions along each axis."""
    table = block.table()
    cells = pd.DataFrame({find.axis.name: find(table) for find in finders})
    on_grid = (cells >= 0).all(axis=1)
    cells[FINITE] = likelihood.divergence_rate(block)[0] == 0
    return [cells[on_grid].drop_duplicates()]


def _parents(inner: str, seen: pd.DataFrame, terms: list[tuple[str, ...]]) -> Iterator[str]:
    """The factors that this one is nested in: by the formula, as in a / b, or because each level has one parent."""
    for outer in seen.columns.drop([FINITE, inner]):
        if seen[outer].nunique() < 2:
            continue
        own = [term for term in terms if inner in term]
        by_formula = (outer,) in terms and bool(own) and all(outer in term for term in own)
        by_data = seen[outer].nunique() < seen[inner].nunique() == len(seen[[outer, inner]].drop_duplicates())
        if by_formula or by_data:
            yield outer


def _occurring(seen: pd.DataFrame, axes: dict[str, Axis], names: tuple[str, ...]) -> Array:
    """A mask of the combinations of these variables that occur among the `seen` cells."""
    check_size([axes[name] for name in names], 1)
    found = np.zeros([len(axes[name]) for name in names], dtype=bool)
    found[tuple(seen[name] for name in names)] = True
    return found


def _weights(
    allowed: dict[tuple[str, ...], Array], kept: Sequence[Axis], averaged: Sequence[Axis]
) -> Iterator[CellWeights]:
    """The weights for each set of factors that the `allowed` combinations tie together.

    Each averaged factor in turn shares its weight equally among the levels that the earlier ones allow.
    """
    groups: list[set[str]] = []
    for tied in map(set, allowed):
        linked = [group for group in groups if group & tied]
        groups = [*(group for group in groups if not group & tied), tied.union(*linked)]
    for group in groups:
        axes = [axis for axis in (*kept, *averaged) if axis.name in group]
        check_size(axes, 1)
        possible = np.ones([len(axis) for axis in axes], dtype=bool)
        for names, mask in allowed.items():
            if group.issuperset(names):
                possible &= CellWeights(names, mask).along(axes)
        weights = possible.astype(float)
        for k in range(sum(axis.name in group for axis in kept), len(axes)):
            choices = possible.any(axis=tuple(range(k + 1, len(axes))), keepdims=True).sum(axis=k, keepdims=True)
            weights /= np.maximum(choices, 1)
        yield CellWeights(tuple(axis.name for axis in axes), weights)
