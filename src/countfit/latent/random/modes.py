"""The conditional modes: the effects at which the rows and the normal prior together are most likely."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from countfit.design.matrix import Matrix
from countfit.design.rows import Block
from countfit.families.outcome import product
from countfit.latent.random.factoring import Pattern, PrecisionFactor, pattern_of
from countfit.latent.random.other_effects import OtherEffects
from countfit.latent.random.prior import EffectsPrior
from countfit.latent.random.structure import Structure
from countfit.latent.random.tolerances import (
    DIFFERENCE_OF_EXACT,
    DIFFERENCE_OF_INEXACT,
    LEAST_STEP_SHARE,
    MODE_TOLERANCE,
    STALLED_MODE_STEP,
)
from countfit.latent.random.z_matrix import Cells, ZMatrix
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton import rounding
from countfit.solver.subspace import linear_predictors

MOST_STEPS = 200
STEP_LIMIT = 3.0
# At this first predictor, a mixture's rows are at their limit.
INFINITE_PREDICTOR = 40.0
# A log-density within this of the peak's still adds to an integral.
NEARLY_AS_LIKELY = 8.0


@dataclass(frozen=True, eq=False)
class GroupedBlock:
    """All the rows as one block, with how they share effects.

    Rows that are `non_adaptive` have no say in the modes or the curvature, so their levels' nodes are the prior's.
    Among several groupings, quadrature takes the one that is `integrated`. Where the effects are `nearly_normal`
    given the rows, Laplace's Hessian serves for a finer approximation too.
    """

    block: Block
    z_matrix: ZMatrix
    pattern: Pattern
    non_adaptive: Array | None = None
    integrated: int = 0
    nearly_normal: bool = False

    @classmethod
    def of(cls, structure: Structure, block: Block) -> "GroupedBlock":
        z_matrix = ZMatrix.of(structure, block)
        finest = int(np.argmax([grouping.count for grouping in structure.groupings]))
        return cls(block, z_matrix, pattern_of(structure, z_matrix.pairs), integrated=finest)

    @property
    def integrated_columns(self) -> int:
        return len(self.structure.groupings[self.integrated].names)

    @cached_property
    def others(self) -> OtherEffects:
        """The effects outside the `integrated` grouping."""
        return OtherEffects.of(self.z_matrix, self.integrated)

    @property
    def structure(self) -> Structure:
        return self.z_matrix.structure

    def curvature(self, gram: Cells, root: Array, prior: EffectsPrior) -> Cells:
        """The conditional precision of the standardized effects less the identity, where the rows have this Z' W Z."""
        return prior.added_to(self.z_matrix.sandwich(root.T, gram))


@dataclass(eq=False)
class Integrand:
    """The log-density of the rows and the effects u, at given coefficients, a given `root` and a given `prior`."""

    grouped: GroupedBlock
    likelihood: Likelihood
    matrices: Sequence[Matrix]
    free: Array
    root: Array
    prior: EffectsPrior

    @cached_property
    def fixed(self) -> list[PerRow]:
        """The linear predictors without the random effects."""
        return linear_predictors(self.matrices, self.likelihood.subspace.to_slots(self.free), self.grouped.block)

    def predictors(self, u: Array) -> list[PerRow]:
        """The linear predictors with the effects u."""
        eta = list(self.fixed)
        for k, effects in self.grouped.z_matrix.times(self.grouped.structure.apply(self.root, u)).items():
            effects += eta[k]
            eta[k] = effects
        return eta

    def jet(self, eta: list[PerRow], order: int) -> Jet:
        """Every row's weighted log-likelihood and its derivatives, at these predictors."""
        block = self.grouped.block
        jet = self.likelihood.terms(block, eta, order)
        weights = block.outcome.multiplier
        if weights is not None:
            return {key: value * weights for key, value in jet.items()}
        return {key: value if np.ndim(value) else np.full(len(block), value) for key, value in jet.items()}

    def loglik(self, eta: list[PerRow]) -> Array:
        """Every row's weighted log-likelihood with its constants, which is slower and loses no digits."""
        block = self.grouped.block
        each = self.likelihood.family.row_loglik(block.outcome, self.likelihood.settle(block, eta), 1.0)
        return product(each, block.outcome.freq)

    def factor(self, gram: Cells) -> PrecisionFactor | None:
        """The factor of the effects' conditional precision, where the rows have this Z' W Z."""
        return self.grouped.pattern.factor(self.grouped.curvature(gram, self.root, self.prior))

    def adaptive_jet(self, eta: list[PerRow], order: int) -> Jet:
        """The `jet` of the rows that place the modes, and zero in the non-adaptive ones."""
        jet = self.jet(eta, order)
        non_adaptive = self.grouped.non_adaptive
        return jet if non_adaptive is None else {key: np.where(non_adaptive, 0.0, value) for key, value in jet.items()}

    def mode(self, u: Array, tolerance: float = MODE_TOLERANCE) -> "Mode | None":
        """The conditional mode, by Newton's method from u; None where the density isn't finite, or has no peak."""
        z_matrix = self.grouped.z_matrix
        structure = self.grouped.structure
        root = self.root
        order = max(2, min(self.likelihood.family.analytic_order, 3))
        # An effect with no variance moves no row, yet the derivatives in the root depend on its mode.
        sizes = np.maximum(np.abs(root).T @ z_matrix.largest_entries / self.likelihood.unit, 1.0)
        sensitivity = structure.apply(np.diag(sizes), np.ones(len(u)))
        step = np.zeros(len(u))
        floor = -np.inf
        share = 1.0
        previous = np.inf
        for _ in range(MOST_STEPS):
            trial = u + share * step
            eta = self.predictors(trial)
            jet = self.adaptive_jet(eta, order)
            value = float(jet[()].sum() - self.prior.quadratic(trial) / 2)
            if not floor < value < np.inf:
                if floor == -np.inf or (share := share / 2) < LEAST_STEP_SHARE:
                    return None
                continue
            u = trial
            floor = value - rounding(value)
            share = 1.0
            scores = z_matrix.transposed_times(jets.slopes(jet))
            slope = structure.apply(root.T, scores) - self.prior.times(u)
            gram = [-values for values in z_matrix.gram(jet)]
            factor = exact = self.factor(gram)
            if factor is None:
                # A mixture's rows can curve upwards. Leaving those out still gives an ascent direction.
                convex = z_matrix.gram({(k, k): np.maximum(-jet[k, k], 0.0) for k in structure.predictors})
                if (factor := self.factor(convex)) is None:
                    return None
            step = factor.solve(slope)
            moves = np.abs(step) * sensitivity
            size = moves.max()
            # Small steps that no longer shrink are rounding error.
            if exact is not None and (size < tolerance or previous / 2 < size < STALLED_MODE_STEP):
                return Mode(self, u, eta, jet, value, scores, slope, step, gram, exact)
            if size > STEP_LIMIT:
                clipped = step / np.maximum(moves / STEP_LIMIT, 1.0)
                step = clipped if np.dot(clipped, slope) > 0 else step * (STEP_LIMIT / size)
            previous = size
        return None


@dataclass(eq=False)
class Mode:
    """The conditional mode, which is at `u + step`, with the derivatives at u.

    `scores` is Z' times the rows' slopes, and `gram` is Z' W Z for their curvatures.
    """

    integrand: Integrand
    u: Array
    eta: list[PerRow]
    jet: Jet
    value: float
    scores: Array
    slope: Array
    step: Array
    gram: Cells
    factor: PrecisionFactor

    def flat_rows(self) -> Array:
        """With one grouping, the rows whose level is nearly as likely with an infinite effect as at the mode."""
        integrand = self.integrand
        (codes,) = integrand.grouped.z_matrix.codes
        (u,) = integrand.grouped.structure.split(self.u)
        far = [np.full(len(codes), INFINITE_PREDICTOR), *self.eta[1:]]
        rise = integrand.jet(far, 0)[()] - integrand.jet(self.eta, 0)[()]
        return np.asarray(np.bincount(codes, rise, u.shape[1]) + (u * u).sum(axis=0) / 2 > -NEARLY_AS_LIKELY)[codes]

    @cached_property
    def third(self) -> dict[int, Jet]:
        """The rows' second derivatives, differentiated once more in each predictor that has effects."""
        predictors = self.integrand.grouped.structure.predictors
        if self.integrand.likelihood.family.analytic_order >= 3:
            keys = [key for key in self.jet if len(key) == 3]
            return {k: {_without(key, k): self.jet[key] for key in keys if k in key} for k in predictors}
        return {
            k: {key: (above[key] - below[key]) / (2 * self._difference) for key in above}
            for k, (below, above) in self._neighbours.items()
        }

    @property
    def fourth(self) -> dict[tuple[int, int], Jet]:
        """The rows' second derivatives, differentiated twice more in each pair of predictors that have effects."""

        def second_difference(below: Jet, above: Jet) -> Jet:
            return {key: (above[key] + below[key] - 2 * self.jet[key]) / self._difference**2 for key in above}

        fourth = {(k, k): second_difference(*each) for k, each in self._neighbours.items()}
        for k, j in combinations(self._neighbours, 2):
            # The parts of a hurdle have no mixed derivatives.
            if (k, j) in self.jet:
                both = second_difference(*self._either_side(k, j))
                fourth[k, j] = {key: (both[key] - fourth[k, k][key] - fourth[j, j][key]) / 2 for key in both}
        return fourth

    @property
    def _difference(self) -> float:
        likelihood = self.integrand.likelihood
        return likelihood.unit * (
            DIFFERENCE_OF_EXACT if likelihood.family.analytic_order >= 2 else DIFFERENCE_OF_INEXACT
        )

    @cached_property
    def _neighbours(self) -> dict[int, tuple[Jet, Jet]]:
        return {k: self._either_side(k) for k in self.integrand.grouped.structure.predictors}

    def _either_side(self, *moved: int) -> tuple[Jet, Jet]:
        """The rows' second derivatives with these predictors a little below the mode, and a little above."""

        def at(step: float) -> Jet:
            eta = [value + step if k in moved else value for k, value in enumerate(self.eta)]
            return {key: value for key, value in self.integrand.adaptive_jet(eta, 2).items() if len(key) == 2}

        return at(-self._difference), at(self._difference)


def _without(key: tuple[int, ...], k: int) -> tuple[int, ...]:
    """The key of the derivative that gives this one when it is differentiated in predictor k."""
    at = key.index(k)
    return key[:at] + key[at + 1 :]
