"""The search for the limit that Newton's method is heading for when it diverges without gain.

A row whose likelihood has levelled off on one side lets that margin run to infinity; every other row holds its
margins fixed. The directions that do both form a cone, which a linear program finds, as Konis (2007) and Geyer (2009)
do for separation (Albert and Anderson, 1984). This asks the family nothing but its likelihood, so separation, alpha =
0 and vanishing inflation are all the same case.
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
from countfit.solver.accumulate import largest_column_values
from countfit.solver.aliasing import identify, margin_weights
from countfit.solver.cone import MarginCone
from countfit.solver.likelihood import Likelihood
from countfit.solver.recession import RecessionCone, normalized
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import LEVEL_SLOPE, NEGLIGIBLE_RATE

# A margin beyond this, on the scale of its link, is far out.
FAR_OUT = 2.0


@dataclass(frozen=True)
class _LimitTest:
    """The test of which ways each row's margins can diverge from `free`, for a change below `limit_tolerance`."""

    likelihood: Likelihood
    free: Array
    limit_tolerance: float
    loglik_scale: float

    def sides(self, block: Block) -> tuple[list[Margin], list[Array], list[Array]]:
        """The margins; for each, the side on which a row lets it diverge, or 0; and the rows that hold it fixed."""
        family = self.likelihood.family
        obs = block.outcome
        eta = self.likelihood.predictors(block, self.free)
        margins = family.margins(obs, eta)
        loglik = _value(family, obs, eta)
        allowed = [[self._levels_off(obs, eta, loglik, margin, side) for side in (-1, 1)] for margin in margins]
        sides = [(1 * up - down) * margin.matters for (down, up), margin in zip(allowed, margins, strict=True)]
        # Where each margin is idle only because another is far out, those that are far out must stay so.
        stranded = ~np.any(sides, axis=0)
        for j, ((down, up), margin) in enumerate(zip(allowed, margins, strict=True)):
            position = sum(weight * eta[k] for k, weight in margin.contrast.items())
            stays_out = stranded & down & up & margin.matters & (np.abs(position) > FAR_OUT)
            sides[j] = sides[j] + stays_out * np.sign(position)
        held = [~down & ~up & margin.matters for (down, up), margin in zip(allowed, margins, strict=True)]
        return margins, sides, held

    def holding(self, block: Block, eta: list[PerRow]) -> Jet:
        """The weights of the rows that hold a margin fixed."""
        margins, _, held = self.sides(block)
        return margin_weights(margins, held)

    def constraints(self, block: Block, directions: Sequence[Array]) -> Array:
        """The rate at which each direction takes each margin that may diverge towards its limit."""
        found = []
        for margin, side in zip(*self.sides(block)[:2], strict=True):
            chosen = np.flatnonzero(side)
            rates = np.zeros((len(directions[0]), len(chosen)))
            for k, weight in margin.contrast.items():
                if directions[k].any() and len(chosen):
                    rates += (side * weight)[chosen] * block.matrices[k].take(chosen).times(directions[k])
            found.append(np.where(np.abs(rates) > NEGLIGIBLE_RATE, rates, 0.0).T)
        return np.vstack(found)

    def _levels_off(self, obs: Outcome, eta: Eta, loglik: Array, margin: Margin, side: int) -> Array:
        """The mask of the rows whose likelihood is level at this side's limit, and nearly there already."""
        family = self.likelihood.family
        part = family.parts[max(margin.move)]
        far = part.link.far[side > 0]
        if far is None or not part.domain[0] < far < part.domain[1]:
            return np.zeros(obs.y.shape, dtype=bool)
        moved = family.at_limit(eta, [side * margin.move.get(k, 0.0) for k in range(len(eta))])
        is_level = np.abs(_value(family, obs, moved) - loglik) < self.limit_tolerance * self.loglik_scale
        # At most limits no row is near, and derivatives so far out can be costly.
        if not is_level.any():
            return np.asarray(is_level)
        jet = family.derivatives(obs, moved, 1)
        slope = sum(weight * jet[(k,)] for k, weight in margin.move.items())
        if part.link.has_units:
            slope = slope * far
        return np.asarray(is_level & (np.abs(slope) < LEVEL_SLOPE * self.loglik_scale))


def take_limit(
    rows: Rows, likelihood: Likelihood, free: Array, unrestricted: Subspace, limit_tolerance: float, loglik_scale: float
) -> Likelihood | None:
    """The likelihood at the limit, with its origin at this point; None unless it is further out than the present one.

    `unrestricted` is the subspace before any limit, and `loglik_scale` the size of an unweighted row's likelihood.
    """
    design = unrestricted.design
    test = _LimitTest(likelihood, free, limit_tolerance, loglik_scale)
    held, loose, _ = identify(rows, unrestricted, test.holding)
    if not len(loose):
        return None
    sizes = column_sizes(rows, design)
    loose = normalized(loose, sizes)
    placed = design.to_slots(loose)
    cone = MarginCone(rows, lambda block: test.constraints(block, placed), len(loose))
    inside, span = cone.interior()
    if len(unrestricted) - len(span) >= len(likelihood.subspace):
        return None
    contrast_matrix = (design.to_user(loose, rescale=False) * sizes).T
    rays, null_directions = cone.extreme_rays(
        inside, span, np.where(np.abs(contrast_matrix) > NEGLIGIBLE_RATE, contrast_matrix, 0.0)
    )
    directions = np.vstack([inside, rays]) @ loose if len(rays) else None
    limit = RecessionCone.none(design.size).extended(directions, null_directions @ loose, sizes)
    # What the limit leaves of the loose directions stays free. The point's part along the rest is removed.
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
    sizes = largest_column_values(rows, Subspace.whole(design)).sum(axis=0)
    sizes = sizes if design.centres is None else sizes + np.abs(design.centres)
    return np.where(sizes > 0, sizes, 1.0)


def _value(family: Family, obs: Outcome, eta: Eta) -> Array:
    """Each row's log-likelihood: exact for counts, and without the constants of a family with a free scale."""
    return family.jet(obs, eta, 0)[()] if family.free_scale else family.row_loglik(replace(obs, weight=None), eta, 1.0)
