"""Which columns the rows can tell apart from each other and from the absorbed effects."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from countfit.design.rows import Block
from countfit.engine.absorbed import compiled
from countfit.engine.absorbed.panel import ROUGH, Panel, every_slot
from countfit.engine.absorbed.system import Goal, System
from countfit.engine.accumulate import gram
from countfit.engine.aliasing import identify
from countfit.engine.basis import Basis
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# Cross-products may lose this much to the effects before the columns are shifted instead.
MOST_CANCELLATION = 1e4
REFINEMENTS = 3
# The squared error of a shifted column must stay well below that at which columns count as aliased.
SHIFTED = 1e-28


class Identified(NamedTuple):
    """A sound `basis` on `panel`. The `null` directions (r, P) move none of its blocks, and replace those `dropped`."""

    panel: Panel
    basis: Basis
    null: Array
    dropped: Array

    @classmethod
    def whole(cls, panel: Panel, basis: Basis) -> "Identified":
        return cls(panel, basis, np.zeros((0, basis.design.size)), np.zeros(0, dtype=np.intp))


def identify_within(panel: Panel, basis: Basis) -> Identified:
    panel = replace(panel, shifts=None)
    if not panel.rows.count:
        nothing = basis.select(np.zeros(len(basis), dtype=bool))
        return Identified(panel, nothing, basis.direction(np.eye(len(basis))), np.arange(len(basis)))
    if is_sound_within(panel, basis):
        return Identified.whole(panel, basis)
    design = basis.design
    norms = np.sqrt(np.abs(gram(panel.rows, Basis.whole(design), _counting).diagonal()))
    if design.centres is not None:
        norms = np.hypot(norms, design.centres * np.sqrt(panel.rows.count))
    panel = _shifted(panel)
    return Identified(panel, *identify(panel.blocks, basis, _counting, norms=norms))


def is_sound_within(panel: Panel, basis: Basis) -> bool:
    if not len(basis):
        return True
    effects = np.zeros(panel.levels.factors.size)
    centres = basis.design.centres
    gathered = panel.gather(basis, np.zeros(len(basis)), effects, _curving, weighted=False)
    factor = linear.cholesky(gathered.eliminated(ROUGH).sums.information)
    sizes = gathered.sums.information.diagonal()
    if centres is not None:  # centring may have left only rounding
        sizes = sizes + 1e-13 * panel.rows.count * basis.pull(np.abs(centres)) ** 2
    return factor is not None and linear.amplification(factor, sizes) < MOST_CANCELLATION


def _shifted(panel: Panel) -> Panel:
    """Each round projects what the last has left of the columns, as computed in the data."""
    system = System.unweighted(panel.levels)
    width = panel.rows.design.layouts[0].width
    shifts = np.zeros((width, panel.levels.factors.size))
    floors = None
    for _ in range(REFINEMENTS):
        totals, squares = _column_totals(panel, width)
        floors = 1e-32 * squares if floors is None else floors
        goals = [Goal(SHIFTED, total, floor) for total, floor in zip(squares, floors, strict=True)]
        shifts = shifts + system.solve(totals, goals)[0]
        panel = replace(panel, shifts=shifts)
    return panel


def _column_totals(panel: Panel, width: int) -> tuple[Array, Array]:
    """D'X as (slots, L), and each slot's sum of squares."""
    totals = np.zeros((panel.levels.factors.size, width))
    squares = np.zeros(width)

    def added(*blocks: Block | None) -> None:
        for block in filter(None, blocks):
            columns = every_slot(block.matrices[0])
            compiled().add_by_level(panel.codes(block), columns, totals)
            squares[:] += np.einsum("jm,jm->j", columns, columns)

    def of_block(block: Block) -> Block | None:
        return block

    added(panel.blocks.fold(of_block, added))
    return np.ascontiguousarray(totals.T), squares


def _counting(block: Block, eta: list[PerRow]) -> Jet:
    return {(k, k): 1.0 for k in range(len(eta))}


def _curving(block: Block, eta: list[PerRow]) -> Jet:
    return {(k, k): -1.0 for k in range(len(eta))}
