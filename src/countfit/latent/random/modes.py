"""The conditional modes: the effects at which the rows and the normal prior together are most likely."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block
from countfit.families.outcome import product
from countfit.latent.random.factoring import Pattern, PrecisionFactor, pattern_of
from countfit.latent.random.structure import Structure
from countfit.latent.random.z_matrix import Cells, ZMatrix
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import rounding
from countfit.solver.subspace import linear_predictors

# The last step is allowed for without being taken, so what remains of the error is far smaller.
MODE_TOLERANCE = 1e-6
MOST_STEPS = 200
STEP_LIMIT = 3.0


@dataclass(frozen=True, eq=False)
class Grouped:
    """All the rows as one block, with how they share effects.

    Rows that are `non_adaptive` have no say in the modes or the curvature, so their levels' nodes are the prior's.
    """

    block: Block
    z_matrix: ZMatrix
    pattern: Pattern
    non_adaptive: Array | None = None

    @classmethod
    def of(cls, structure: Structure, block: Block) -> "Grouped":
        z_matrix = ZMatrix.of(structure, block)
        return cls(block, z_matrix, pattern_of(structure, z_matrix.pairs))

    @property
    def structure(self) -> Structure:
        return self.z_matrix.structure


@dataclass(eq=False)
class Integrand:
    """The log-density of the rows and the effects u, at given coefficients and a given `root`."""

    grouped: Grouped
    likelihood: Likelihood
    matrices: Sequence[Matrix]
    free: Array
    root: Array

    @cached_property
    def fixed(self) -> list[PerRow]:
        return linear_predictors(self.matrices, self.likelihood.subspace.to_slots(self.free), self.grouped.block)

    def predictor(self, u: Array) -> Array:
        eta = self.grouped.z_matrix.times(self.grouped.structure.apply(self.root, u))
        eta += self.fixed[0]
        return eta

    def jet(self, eta: Array, order: int) -> Jet:
        """Every row's weighted log-likelihood and its derivatives, at this first predictor."""
        block = self.grouped.block
        jet = self.likelihood.terms(block, [eta, *self.fixed[1:]], order)
        weights = block.outcome.multiplier
        if weights is not None:
            return {key: value * weights for key, value in jet.items()}
        return {key: value if np.ndim(value) else np.full(len(eta), value) for key, value in jet.items()}

    def loglik(self, eta: Array) -> Array:
        """Every row's weighted log-likelihood with its constants, which is slower and loses no digits."""
        block = self.grouped.block
        each = self.likelihood.family.row_loglik(
            block.outcome, self.likelihood.settle(block, [eta, *self.fixed[1:]]), 1.0
        )
        return product(each, block.outcome.freq)

    def guide(self, eta: Array, order: int) -> Jet:
        """`jet`, for the rows that place the modes."""
        jet = self.jet(eta, order)
        non_adaptive = self.grouped.non_adaptive
        return jet if non_adaptive is None else {key: np.where(non_adaptive, 0.0, value) for key, value in jet.items()}

    def mode(self, u: Array, tolerance: float = MODE_TOLERANCE) -> "Mode | None":
        """By Newton's method from u; None where the density can't be evaluated, or has no peak."""
        z_matrix = self.grouped.z_matrix
        structure = self.grouped.structure
        root = self.root
        order = max(2, min(self.likelihood.family.analytic_order, 3))
        # An effect with no variance moves no row, yet the derivatives in the root depend on its mode.
        sizes = np.maximum(np.abs(root).T @ z_matrix.reach, 1.0)
        reach = structure.apply(np.diag(sizes), np.ones(len(u)))
        step = np.zeros(len(u))
        floor = -np.inf
        share = 1.0
        previous = np.inf
        for _ in range(MOST_STEPS):
            trial = u + share * step
            eta = self.predictor(trial)
            jet = self.guide(eta, order)
            value = float(jet[()].sum() - np.dot(trial, trial) / 2)
            if not floor < value < np.inf:
                if floor == -np.inf or (share := share / 2) < 1e-9:
                    return None
                continue
            u = trial
            floor = value - rounding(value)
            share = 1.0
            scores = z_matrix.transposed_times(jet[(0,)])
            slope = structure.apply(root.T, scores) - u
            gram = [-values for values in z_matrix.gram(jet[0, 0])]
            factor = exact = self.grouped.pattern.factor(z_matrix.sandwich(root.T, gram))
            if factor is None:
                # A mixture's rows can curve upwards. Leaving those out still gives a step that climbs.
                convex = z_matrix.gram(np.maximum(-jet[0, 0], 0.0))
                if (factor := self.grouped.pattern.factor(z_matrix.sandwich(root.T, convex))) is None:
                    return None
            step = factor.solve(slope)
            moves = np.abs(step) * reach
            size = moves.max()
            # Small steps that no longer shrink are rounding error.
            if exact is not None and (size < tolerance or previous / 2 < size < 1e-5):
                return Mode(self, u, eta, jet, value, scores, slope, step, gram, exact)
            if size > STEP_LIMIT:
                clipped = step / np.maximum(moves / STEP_LIMIT, 1.0)
                step = clipped if np.dot(clipped, slope) > 0 else step * (STEP_LIMIT / size)
            previous = size
        return None


@dataclass(eq=False)
class Mode:
    """The peak is at `u + step`. `scores` is Z' times the rows' slopes, and `gram` Z' W Z for their curvatures."""

    integrand: Integrand
    u: Array
    eta: Array
    jet: Jet
    value: float
    scores: Array
    slope: Array
    step: Array
    gram: Cells
    factor: PrecisionFactor

    def flat_rows(self) -> Array:
        """With one grouping: the rows of levels that are nearly as likely with an endless effect as at the mode."""
        integrand = self.integrand
        (codes,) = integrand.grouped.z_matrix.codes
        (u,) = integrand.grouped.structure.split(self.u)
        rise = integrand.jet(np.full(len(codes), 40.0), 0)[()] - integrand.jet(self.eta, 0)[()]
        return np.asarray(np.bincount(codes, rise, u.shape[1]) + (u * u).sum(axis=0) / 2 > -8)[codes]

    @cached_property
    def third(self) -> Jet:
        """The rows' second derivatives, each differentiated once more in the first predictor."""
        if self.integrand.likelihood.family.analytic_order >= 3:
            return {key[1:]: value for key, value in self.jet.items() if len(key) == 3 and key[0] == 0}
        below, above, step = self._neighbours
        return {key: (above[key] - below[key]) / (2 * step) for key in above if len(key) == 2}

    @property
    def fourth(self) -> Jet:
        """The same, twice more."""
        below, above, step = self._neighbours
        return {key: (above[key] + below[key] - 2 * self.jet[key]) / step**2 for key in above if len(key) == 2}

    @cached_property
    def _neighbours(self) -> tuple[Jet, Jet, float]:
        # Derivatives that are themselves differences are too noisy for a short step.
        step = 2e-4 if self.integrand.likelihood.family.analytic_order >= 2 else 5e-3
        return self.integrand.guide(self.eta - step, 2), self.integrand.guide(self.eta + step, 2), step
