"""A likelihood to maximize: a family over a subspace of the coefficients, perhaps at a limit or on a boundary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, final

import numpy as np

from countfit.caching import cached_property
from countfit.design.rows import Block, Rows
from countfit.families import Family, Outcome
from countfit.families.base import Eta
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import Sums, accumulate
from countfit.solver.recession import RecessionCone, divergence_rates
from countfit.solver.subspace import Subspace, linear_predictors
from countfit.solver.tolerances import LARGEST_DERIVATIVE, POLE, ZERO_BOUND_GAP

# Beyond this slack, in typical predictors, a barrier is nothing, and its exponential could overflow.
BARRIER_RANGE = 100.0


class RowEffects(Protocol):
    """Latent effects at given values, as they enter the rows' linear predictors."""

    def added_to(self, block: Block, eta: list[PerRow]) -> list[PerRow]:
        """The finite part of each predictor, with the effects."""

    def divergence_rate(self, block: Block, rate: PerRow) -> PerRow:
        """How fast the first predictor diverges, given the `rate` that the coefficients alone would give it."""

    def gradient(self, block: Block, slope: Array) -> Array:
        """The gradient in the effects that count as parameters, of a sum with this slope in the first predictor."""


@final
@dataclass(frozen=True, eq=False)
class Likelihood:
    """A log-likelihood without its rows, so that it can be saved, or sent to where the rows are.

    `unit` is a typical size of the first predictor, for links under which it has units. A predictor within
    `active_tolerance` of the end of its domain is on it, and held there. `barrier` weights a term that keeps it off.
    With `effects`, it is the likelihood given those values of the latent effects.
    """

    family: Family
    subspace: Subspace
    limit: RecessionCone
    unit: float = 1.0
    active_tolerance: float = 0.0
    barrier: float = 0.0
    effects: RowEffects | None = None

    @property
    def without_effects(self) -> "Likelihood":
        return self if self.effects is None else replace(self, effects=None)

    def predictors(self, block: Block, free: Array) -> list[PerRow]:
        """The linear predictors at `free`, with any limit taken. They are NaN outside the link's domain."""
        return self.settle(block, linear_predictors(self.subspace.extend(block), self.subspace.to_slots(free), block))

    def settle(self, block: Block, eta: list[PerRow]) -> list[PerRow]:
        """The linear predictors from their finite part, with the latent effects, the limit and the bounds applied."""
        if self.effects is not None:
            eta = self.effects.added_to(block, eta)
        if self._divergence_direction is not None:
            eta = self.family.at_limit(eta, self.divergence_rate(block))
        if self.bounds:
            value = eta[0]
            for side, bound in self.bounds:
                slack = side * (bound - value)
                value = np.where(
                    slack > self.active_tolerance,
                    value,
                    np.where(slack >= -self.active_tolerance, _just_inside(side, bound), np.nan),
                )
            eta = [value[()], *eta[1:]]
        return eta

    def divergence_rate(self, block: Block) -> list[PerRow]:
        """How fast each predictor moves on the way to the limit; zero where it stays finite."""
        if self._divergence_direction is None:
            return [0.0] * len(block.matrices)
        rates = divergence_rates(block, self._divergence_direction)
        if self.effects is None:
            return rates
        return [self.effects.divergence_rate(block, rates[0]), *rates[1:]]

    def terms(self, block: Block, eta: list[PerRow], order: int = 2, expected: bool = False) -> Jet:
        """Each row's log-likelihood and its derivatives, from the finite part of eta."""
        family = self.family
        obs = block.outcome
        eta = self.settle(block, eta)
        jet = family.derivatives(obs, eta, 1 if expected else order)
        if expected:
            jet = jet | family.expected(obs, eta)
        for side, bound in self.bounds:
            jet = self._at_bound(block, jet, eta, side, bound, order)
        return jet

    def evaluate(self, rows: Rows, free: Array, order: int = 2, expected: bool = False) -> Sums:
        """The log-likelihood of the rows at `free`, with its derivatives up to `order`, in one pass."""
        return accumulate(rows, self.subspace, free, partial(self.terms, order=order, expected=expected), order)

    @property
    def has_limit(self) -> bool:
        """Whether some estimate is infinite, non-estimable, or held on a bound of the link's domain."""
        return bool(self.limit or self.active_tolerance)

    def on_bound(self, first: PerRow) -> Array:
        """The rows whose first predictor is held at an end of its domain."""
        return np.any([np.abs(first - bound) <= self.active_tolerance for _, bound in self.bounds], axis=0)

    def has_pole(self, obs: Outcome, eta: Eta, side: int, bound: float) -> Array:
        """The rows whose likelihood would be zero if their first predictor were on this bound."""
        on_edge = np.full(len(obs.y), _just_inside(side, bound))
        return _is_pole(self.family.derivatives(obs, [on_edge, *eta[1:]], 1)[(0,)], side, bound)

    @cached_property
    def bounds(self) -> list[tuple[int, float]]:
        """The finite ends of the first predictor's domain, each as its side (-1 or 1) and its value."""
        return self.family.parts[0].edges

    @cached_property
    def _divergence_direction(self) -> Sequence[Array] | None:
        return self.subspace.design.to_slots(self.limit.directions[0]) if len(self.limit.directions) else None

    def _at_bound(self, block: Block, jet: Jet, eta: list[PerRow], side: int, bound: float, order: int) -> Jet:
        """The rows' terms, corrected for those on this bound, and with any barrier added."""
        slack = side * (bound - eta[0])
        on_edge = eta[0] == _just_inside(side, bound)
        if np.any(on_edge):
            # A row can be on the bound only if its likelihood has no pole there.
            barred = _is_pole(jet[(0,)], side, bound) if order else self.has_pole(block.outcome, eta, side, bound)
            if self.barrier:
                # Only the rows that are active constraints may sit beyond the barrier.
                placed = self.subspace.design.to_slots(self.subspace.origin)
                barred = barred | (
                    np.abs(linear_predictors(block.matrices, placed, block)[0] - bound) > self.active_tolerance
                )
            value = np.where(on_edge & barred, -np.inf, jet[()])
            # The chain rule leaves only rounding of the curvature there, and of a slope that is 0 / 0.
            jet = {key: np.where(on_edge, 0.0, v) if key.count(0) > 1 else v for key, v in jet.items()}
            jet = {key: np.where(on_edge & ~(np.abs(v) < LARGEST_DERIVATIVE), 0.0, v) for key, v in jet.items()}
            jet[()] = value
        if self.barrier:
            # log(slack) near the bound, but levelling off fast, so that it doesn't reward divergence.
            slope = 1 / (self.unit * np.expm1(np.minimum(slack / self.unit, BARRIER_RANGE)))
            barrier_terms = [-np.log1p(self.unit * slope), -side * slope, -slope * (slope + 1 / self.unit)][: order + 1]
            jet = jets.added(jet, jets.of_one([np.where(on_edge, 0.0, self.barrier * term) for term in barrier_terms]))
        return jet


def _is_pole(slope: PerRow, side: int, bound: float) -> Array:
    """Whether the likelihood is zero on the bound, judged from its slope just inside."""
    return np.abs(slope * (bound - _just_inside(side, bound))) > POLE


def _just_inside(side: int, bound: float) -> float:
    """The value that stands for the bound, where the logarithms of the mean don't exist."""
    return float(np.nextafter(bound, -side * np.inf)) if bound else -side * ZERO_BOUND_GAP
