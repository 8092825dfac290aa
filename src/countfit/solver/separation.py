"""When Newton's method drifts without gain, find the limit that it is heading for.

A row whose likelihood has levelled off on one side lets that margin run to infinity; every other row holds
its margins still. The directions that do both form a cone, which a linear program finds. This asks the
family nothing but its likelihood, so separation, alpha = 0 and vanishing inflation are all the same case.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from countfit.design.design import Design
from countfit.design.rows import Block, Rows
from countfit.families import Eta, Family, Outcome
from countfit.families.base import Margin
from countfit.numerics.jets import Jet
from countfit.numerics.linear import pivot_columns
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import reach
from countfit.solver.aliasing import identify, margin_weights
from countfit.solver.cone import MarginCone
from countfit.solver.likelihood import Likelihood
from countfit.solver.recession import STILL, RecessionCone, normalized
from countfit.solver.subspace import Subspace


@dataclass(frozen=True)
class _Probe:
    """Asks each row, at the point z, which ways its margins can run for a change below `closeness`."""

    likelihood: Likelihood
    free: Array
    closeness: float
    loglik_scale: float

    def sides(self, block: Block) -> tuple[list[Margin], list[Array], list[Array]]:
        """The margins; for each, the side that a row allows or 0; and the rows that hold it still."""
        family = self.likelihood.family
        obs = block.outcome
        eta = self.likelihood.predictors(block, self.free)
        margins = family.margins(obs, eta)
        now = _value(family, obs, eta)
        allowed = [[self._levels_off(obs, eta, now, margin, side) for side in (-1, 1)] for margin in margins]
        sides = [(1 * up - down) * margin.matters for (down, up), margin in zip(allowed, margins, strict=True)]
        # Where each margin is idle only because another is far out, those that are far out must stay so.
        stranded = ~np.any(sides, axis=0)
        for j, ((down, up), margin) in enumerate(zip(allowed, margins, strict=True)):
            position = sum(weight * eta[k] for k, weight in margin.contrast.items())
            sides[j] = sides[j] + (stranded & down & up & margin.matters & (np.abs(position) > 2)) * np.sign(position)
        held = [~down & ~up & margin.matters for (down, up), margin in zip(allowed, margins, strict=True)]
        return margins, sides, held

    def holding(self, block: Block, eta: list[PerRow]) -> Jet:
        margins, _, held = self.sides(block)
        return margin_weights(margins, held)

    def constraints(self, block: Block, directions: Sequence[Array]) -> Array:
        """For each margin that may run, how fast each of the directions takes it that way."""
        found = []
        for margin, side in zip(*self.sides(block)[:2], strict=True):
            chosen = np.flatnonzero(side)
            rates = np.zeros((len(directions[0]), len(chosen)))
            for k, weight in margin.contrast.items():
                if directions[k].any() and len(chosen):
                    rates += (side * weight)[chosen] * block.matrices[k].take(chosen).times(directions[k])
            found.append(np.where(np.abs(rates) > STILL, rates, 0.0).T)
        return np.vstack(found)

    def _levels_off(self, obs: Outcome, eta: Eta, now: Array, margin: Margin, side: int) -> Array:
        family = self.likelihood.family
        part = family.parts[max(margin.move)]
        far = part.link.far[side > 0]
        if far is None or not part.domain[0] < far < part.domain[1]:
            return np.zeros(obs.y.shape, dtype=bool)
        moved = family.at_limit(eta, [side * margin.move.get(k, 0.0) for k in range(len(eta))])
        jet = family.derivatives(obs, moved, 1)
        slope = sum(weight * jet[(k,)] for k, weight in margin.move.items())
        if part.link.has_units:
            slope = slope * far
        level = np.abs(slope) < 1e-11 * self.loglik_scale
        return level & (np.abs(_value(family, obs, moved) - now) < self.closeness * self.loglik_scale)


def take_limit(
    rows: Rows, likelihood: Likelihood, free: Array, unrestricted: Subspace, closeness: float, loglik_scale: float
) -> Likelihood | None:
    """The limit problem, starting at z = 0 of its basis; None unless it is further out than the present one.

    `unrestricted` is the subspace before any limit, and `loglik_scale` the size of an unweighted row's likelihood.
    """
    design = unrestricted.design
    probe = _Probe(likelihood, free, closeness, loglik_scale)
    held, loose, _ = identify(rows, unrestricted, probe.holding)
    if not len(loose):
        return None
    sizes = column_sizes(rows, design)
    loose = normalized(loose, sizes)
    placed = design.to_slots(loose)
    cone = MarginCone(rows, lambda block: probe.constraints(block, placed), len(loose))
    inside, span = cone.interior()
    if len(unrestricted) - len(span) >= len(likelihood.subspace):
        return None
    contrast_matrix = (design.to_user(loose, rescale=False) * sizes).T
    edges, flat = cone.edges(inside, span, np.where(np.abs(contrast_matrix) > STILL, contrast_matrix, 0.0))
    directions = np.vstack([inside, edges]) @ loose if len(edges) else None
    limit = RecessionCone.none(design.size).extended(directions, flat @ loose, sizes)
    # What the limit leaves of the loose directions stays free. The point sheds its way along the rest.
    remaining = np.ones(len(loose), dtype=bool)
    remaining[pivot_columns(span)] = False
    point = likelihood.subspace.point(free)
    separated = span @ loose
    point = point - np.linalg.lstsq((separated * sizes).T, (point - unrestricted.origin) * sizes)[0] @ separated
    return replace(likelihood, subspace=held.joined(loose[remaining]).moved_to(point), limit=limit)


def limit_apart_from(
    held: Array,
    search: Callable[[Likelihood, Array, Subspace], Likelihood | None],
    likelihood: Likelihood,
    free: Array,
    unrestricted: Subspace,
) -> Likelihood | None:
    """The limit that `search`, a form of `take_limit`, finds without moving the `held` coefficients (a mask)."""
    finite, others = likelihood.subspace.split(held)
    if not len(others):
        return None
    here = replace(likelihood, subspace=others.moved_to(likelihood.subspace.point(free)))
    if (found := search(here, np.zeros(len(others)), unrestricted.split(held)[1])) is None:
        return None
    left = found.subspace
    return replace(found, subspace=finite.joined(left.direction(np.eye(len(left)))).moved_to(left.origin))


def column_sizes(rows: Rows, design: Design) -> Array:
    """How large each of the user's columns gets, before it is centred."""
    sizes = reach(rows, Subspace.whole(design)).sum(axis=0)
    sizes = sizes if design.centres is None else sizes + np.abs(design.centres)
    return np.where(sizes > 0, sizes, 1.0)


def _value(family: Family, obs: Outcome, eta: Eta) -> Array:
    """The exact form for counts; at a scale of one, a continuous family's constants would swamp it."""
    return family.jet(obs, eta, 0)[()] if family.free_scale else family.loglik(obs, eta)
