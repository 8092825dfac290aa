"""The choice of smoothness and of the random effects' variances, from the fit without the effects."""

from dataclasses import dataclass, replace

import numpy as np

from countfit.errors import ConvergenceError
from countfit.latent.random.effects import GivenEffects
from countfit.latent.random.newton_run import joint_scaling
from countfit.latent.random.problem import MixedProblem
from countfit.latent.smoothed.passes import LatestMode, MixedPasses
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.penalties.smooth.fitting import VANISHED_CURVATURE, SmoothProblem
from countfit.solver.penalties.smooth.restarts import lowest_minimum
from countfit.solver.penalties.smooth.scale import KnownScale
from countfit.solver.penalties.smooth.search import FARTHEST_DISPERSION, Search, SearchStart, Selection
from countfit.solver.separation import take_limit
from countfit.solver.tolerances import NEAR_LIMIT_CONVERGED


@dataclass(frozen=True, eq=False)
class SmoothMixedProblem:
    """The `smooth` problem of the coefficients, with the `mixed` one's groups."""

    smooth: SmoothProblem
    mixed: MixedProblem

    def solve(self) -> tuple[MixedPasses, Selection]:
        """The minimum of the REML criterion, with the passes of the likelihood that it belongs to."""
        plain, first = self.smooth.solve(is_rough=True)
        position = self.mixed.with_effects(plain.likelihood, first.best.x)

        def attempt(start: SearchStart) -> tuple[MixedPasses, Selection] | None:
            passes = self.passes_on(plain.likelihood, position.u)
            selection = self._search(passes, np.concatenate([position.free, position.coordinates]), start)
            return None if selection is None else (passes, selection)

        if found := lowest_minimum(attempt, first.start.middle, self.smooth.is_doubtful):
            return self._at_limit(*found) or found
        raise ConvergenceError(
            "The data say too little to choose both the smoothness and the random effects' variances. Use ns() in "
            "place of the smooths, or a simpler family."
        )

    def passes_on(self, likelihood: Likelihood, u: Array) -> MixedPasses:
        dispersions = self.smooth.setup(likelihood.subspace, KnownScale()).dispersions
        mixed = self.mixed
        return MixedPasses(
            mixed.fixed.rows, likelihood, mixed.grouped, mixed.covariance_factors, dispersions, LatestMode(u)
        )

    def _search(self, passes: MixedPasses, x: Array, start: SearchStart) -> Selection | None:
        subspace = passes.likelihood.subspace
        setup = self.smooth.setup(subspace, KnownScale())
        setup = replace(setup, dispersions=np.concatenate([setup.dispersions, np.arange(len(subspace), len(x))]))
        scaling = joint_scaling(self.smooth.problem.scales, passes.likelihood, passes.factors)
        return Search(passes, setup, scaling, start).run(x)

    def _at_limit(self, passes: MixedPasses, selection: Selection) -> tuple[MixedPasses, Selection] | None:
        """The selection at the limit of a dispersion that the effects make needless; None if there is none."""
        problem = self.smooth.problem
        x = selection.best.x.copy()
        count = len(passes.likelihood.subspace)
        curvatures = np.abs(selection.criterion.sums.information.diagonal()[passes.dispersions])
        vanished = passes.dispersions[curvatures < VANISHED_CURVATURE * problem.scales.weight]
        if not len(vanished) or (mode := passes.mode(x)) is None:
            return None
        x[vanished] = np.copysign(FARTHEST_DISPERSION, x[vanished])
        effects = GivenEffects(mode.integrand.prior, passes.grouped.structure.apply(mode.integrand.root, mode.u))
        given = replace(passes.likelihood, effects=effects)
        scale = problem.scales.row_loglik_scale
        if (limit := take_limit(problem.rows, given, x[:count], problem.subspace, NEAR_LIMIT_CONVERGED, scale)) is None:
            return None
        likelihood = self.smooth.with_own_axes(limit.without_effects)
        free = likelihood.subspace.coordinates(limit.subspace.origin)
        passes = self.passes_on(likelihood, mode.u)
        found = self._search(passes, np.concatenate([free, x[count:]]), selection.next_start)
        return None if found is None else (passes, found)
