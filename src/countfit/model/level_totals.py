"""The exposure and the events in each level of a fit's factors. A model file keeps them."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from countfit.data.columns import Factor, as_factor
from countfit.design.coding import Piece
from countfit.design.design import Design
from countfit.design.rows import Block
from countfit.design.unseen import factors_of
from countfit.families.outcome import product
from countfit.formula.evaluate import Evaluator
from countfit.model.exposure import Exposure
from countfit.model.fitted import FittedModel
from countfit.model.remembered import remembered
from countfit.numerics.types import Array

# The keys of one factor, or of the factors of an interaction.
Crossing = tuple[str, ...]


class LevelTotals(NamedTuple):
    """By level, or by cell with the first factor varying fastest. Without an exposure, each row or trial has one."""

    exposure: Array
    events: Array


def crossings(design: Design) -> dict[Crossing, tuple[int, ...]]:
    """Each factor, and each interaction of factors in the mean, with their numbers of levels."""
    sizes = {key: variable.level_count for key, variable in factors_of(design).items()}
    crossed = [factor_keys(design, piece) for piece in design.layouts[0].pieces]
    return {keys: tuple(map(sizes.__getitem__, keys)) for keys in (*zip(sizes), *crossed) if keys}


def factor_keys(design: Design, piece: Piece) -> Crossing:
    return tuple(each.key for each in piece.variables if design.variables[each.key].levels)


def level_totals(estimate: FittedModel) -> Mapping[Crossing, LevelTotals] | None:
    """The totals for each of the `crossings`, from one pass; None for a model from a file that lacks them."""
    if estimate.training is None or "level_totals" in estimate.known:
        saved: Mapping[Crossing, LevelTotals] | None = estimate.known.get("level_totals")
        return saved
    return _summed(estimate)


@remembered
def _summed(estimate: FittedModel) -> dict[Crossing, LevelTotals]:
    return totals_of_rows(estimate, estimate.design)


def totals_of_rows(estimate: FittedModel, design: Design) -> dict[Crossing, LevelTotals]:
    """The totals of the fit's rows for each of the `crossings` of this design, which may have further factors."""
    shapes = crossings(design)
    exposure = Exposure.of(design, estimate.family)
    has_events = estimate.family.support != "nominal"

    def of_block(block: Block) -> tuple[Array, ...]:
        obs = block.outcome
        codes = {key: block_codes(design, key, block) for key in factors_of(design)}
        sizes = product(exposure.in_block(block), obs.multiplier)
        events = product(obs.y * has_events, obs.multiplier)
        totals = []
        for keys, shape in shapes.items():
            cells = np.ravel_multi_index([codes[key] for key in keys], shape, order="F")
            totals.append(np.array([np.bincount(cells, each, prod(shape)) for each in (sizes, events)]))
        return tuple(totals)

    if not shapes:
        return {}
    # Sampling weights were divided by their mean, and these totals are the population's.
    unit = design.mean_sampling_weight
    return {keys: LevelTotals(*own * unit) for keys, own in zip(shapes, estimate.rows.fold(of_block), strict=True)}


def block_codes(design: Design, key: str, block: Block) -> Array:
    """A factor's codes in a block of the fit's rows."""
    if any(node.key == key for node in design.spec.absorbed):
        return block.groups[key]
    column = Evaluator(block.table(), design.states).column(design.spec.variables[key])
    assert isinstance(column, Factor | np.ndarray)
    return design.variables[key].recoded(as_factor(column)).codes
