"""The likelihood of a mixed model as REML needs it, with Satterthwaite's degrees of freedom."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from countfit.errors import ConvergenceError
from countfit.latent.base import PROPAGATION, VarianceSample
from countfit.latent.random.marginal import MarginalLikelihood
from countfit.latent.random.newton_run import MixedOptimum, joint_scaling
from countfit.latent.random.problem import MixedProblem
from countfit.latent.random.tolerances import LEAST_VARIANCE
from countfit.latent.random.variance_samples import effect_ranks, variance_samples
from countfit.latent.random.working_model import WorkingModel
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array
from countfit.solver.accumulate import Sums
from countfit.solver.cox_reid import JointLikelihood
from countfit.solver.likelihood import Likelihood

# The weight of log(1 - rho^2) in the adjusted likelihood. Maximum likelihood has a half, and REML none.
RANDOM_WALK_PENALTY = 0.125
# The limits of the search with a zero part: on its length, and on a coefficient's move in the predictor of the zeros.
MOST_EVALUATIONS = 100
FURTHEST_ZERO_MOVE = 2.0
# The limit on the growth of a standard deviation, where the rows say little about each effect.
FURTHEST_GROWTH = 1.5
# On the scale of a log or a logit, a standard deviation is penalized beyond this, or this multiple of the fitted one.
LARGEST_DEVIATION = 10.0
LARGEST_MULTIPLE = 3.0
# The weight of its squared relative excess. A square is needed, as the adjustment can grow linearly.
EXCESS_PENALTY = 5.0


class MixedLikelihood(JointLikelihood):
    """The `JointLikelihood` of a mixed model, which starts near its maximum but off any variance of zero."""

    def __init__(self, problem: MixedProblem, optimum: MixedOptimum, likelihood: Likelihood, free: Array) -> None:
        factors = optimum.covariance_factors
        self.grouped = replace(problem.grouped, non_adaptive=optimum.non_adaptive)
        self.likelihood = likelihood
        self.is_serial = bool(problem.grouped.structure.series)
        self._fitted_root = optimum.effects.root
        self._evaluations = 0
        position = problem.warm_start(likelihood, free, optimum.effects)
        self.start = np.concatenate([free, position.coordinates])
        self.scaling = joint_scaling(problem.fixed.scales, likelihood, factors)
        self._latest = MarginalLikelihood(
            self.grouped, likelihood, factors, problem.points, self.scaling.sensitivity, position.u
        )

    def __call__(self, x: Array) -> Sums:
        self._check_progress(x)
        # A `MarginalLikelihood` keeps to its highest point, and REML leads away from that.
        latest = self._latest
        marginal = MarginalLikelihood(
            self.grouped, self.likelihood, latest.covariance_factors, latest.points, latest.sensitivity, latest.u
        )
        sums = marginal(x)
        if marginal.best is not None:
            self._latest = marginal
        return sums

    def information(self, x: Array, expected: bool) -> Array:
        """The observed information, as the marginal likelihood has no other."""
        self(x)
        return self._latest.refreshed().information

    def coefficient_information(self, x: Array) -> Array:
        return self._working_model(x).information

    def boundary_penalty(self, x: Array) -> float:
        """A weak penalty on a rho near 1 or -1, and a strong one on an enormous standard deviation.

        An intercept takes up a series' level, so REML can't tell a random walk from a long memory, and would often
        give that an infinite variance. So it would where few groups have rows of more than one kind.
        """
        integrand = self._latest.integrand(x)
        usual = (each.usual_correlation for each in integrand.prior.autoregressions)
        of_rhos = -RANDOM_WALK_PENALTY * sum(float(np.log1p(-correlation * correlation)) for correlation in usual)
        if self.likelihood.family.link.has_units:
            return of_rhos
        largest = np.maximum(LARGEST_DEVIATION, LARGEST_MULTIPLE * np.linalg.norm(self._fitted_root, axis=1))
        excess = np.maximum(np.linalg.norm(integrand.root, axis=1) / largest - 1, 0.0)
        return of_rhos + EXCESS_PENALTY * float(excess @ excess)

    def coefficient_df(self, x: Array, contrasts: Array) -> Array:
        """Satterthwaite's degrees of freedom, with each estimated covariance taken as a Wishart matrix.

        A function that compares whole groups gets those between the groups, whatever their variance is. An `ar1` is
        left out.
        """
        if all(sample.is_serial for sample in self._samples):
            return np.full(len(contrasts), np.inf)
        model = self._working_model(x)
        root = np.linalg.cholesky(model.root @ model.root.T + LEAST_VARIANCE * np.eye(len(model.root)))
        model = replace(model, root=root)
        precision = np.linalg.solve(root.T, model.precision_times_root.T)
        moves = contrasts @ linear.generalized_inverse(model.information)
        gradients = np.array([model.variance_gradient(move) for move in moves]).reshape(-1, *root.shape)
        gradients /= np.einsum("qf,qf->q", moves, contrasts)[:, None, None]
        reciprocal = np.zeros(len(contrasts))
        of_groups = np.zeros(len(contrasts))
        for cluster, sample in zip(self.grouped.structure.clusters, self._samples, strict=True):
            if sample.is_serial:
                continue
            # The covariance of a typical level's own estimate, its error included.
            typical = sample.size * np.linalg.pinv(precision[cluster, cluster])
            shares = gradients[:, cluster, cluster] @ typical
            reciprocal += np.minimum(np.nan_to_num(np.einsum("qab,qba->q", shares, shares)), 1.0) / sample.df
            of_groups += np.nan_to_num(np.einsum("qaa->q", shares))
        within = self._within_df()
        reciprocal += np.clip(1 - of_groups, 0.0, 1.0) ** 2 / within
        return np.asarray(np.maximum(1 / reciprocal, min(within, *(sample.df for sample in self._samples))))

    def _within_df(self) -> float:
        """What the coefficients and the groups leave of the rows to estimate a scale from; infinite without one."""
        if not self.likelihood.family.has_scale_parameter:
            return np.inf
        structure = self.grouped.structure
        subspace = self.likelihood.subspace
        spans = [span for f, span in enumerate(structure.spans) if f not in structure.series]
        levels, between = effect_ranks(self.grouped, subspace, spans)
        coefficients = subspace.direction(np.eye(len(subspace)))[:, subspace.design.spans[0]].any(axis=1).sum()
        return max(float(self.grouped.block.outcome.copies.sum() - coefficients - round((levels - between).sum())), 1.0)

    def effects_root(self, x: Array) -> Array:
        """The root at x. Its columns have the signs of the fit's, to which the covariance of the parameters refers."""
        root = self._latest.integrand(x).root
        return np.where((root * self._fitted_root).sum(axis=0) < 0, -root, root)

    def _check_progress(self, x: Array) -> None:
        """Give up once the search for REML's maximum has lost its way.

        The information in a zero part vanishes as zeros become unlikely, and that of binary rows as their own effects
        grow, so the adjusted likelihood may have no bound.
        """
        is_propagated = self._latest.points == PROPAGATION
        growth = np.abs(self._latest.integrand(x).root).max() - np.abs(self._fitted_root).max()
        if is_propagated and growth > FURTHEST_GROWTH:
            raise ConvergenceError("The adjusted profile likelihood has no maximum.")
        if not (is_propagated or any(self.grouped.structure.predictors)):
            return
        self._evaluations += 1
        subspace = self.likelihood.subspace
        moves = (np.abs(x - self.start) * self.scaling.sensitivity)[: len(subspace)]
        in_zero_part = subspace.direction(np.eye(len(subspace)))[:, subspace.design.spans[-1]].any(axis=1)
        in_zero_part &= any(self.grouped.structure.predictors)
        if self._evaluations > MOST_EVALUATIONS or moves[in_zero_part].max(initial=0.0) > FURTHEST_ZERO_MOVE:
            raise ConvergenceError("The adjusted profile likelihood has no maximum.")

    @cached_property
    def _samples(self) -> list[VarianceSample]:
        return variance_samples(self.grouped, self.likelihood.subspace)

    def _working_model(self, x: Array) -> WorkingModel:
        """The working model of the mean at x, with the modes extrapolated from the point that was evaluated last."""
        integrand = self._latest.integrand(x)
        eta = integrand.predictors(self._latest.modes_near(x))
        predictors = {0, *self.grouped.structure.predictors}
        # A mixture's observed curvature in its zero part can have either sign.
        expected = len(predictors) > 1 and self.likelihood.family.multimodal
        jet = self.likelihood.terms(self.grouped.block, eta, expected=expected)
        curvatures: Jet = {key: value for key, value in jet.items() if len(key) == 2 and predictors.issuperset(key)}
        if self.grouped.non_adaptive is not None:
            curvatures = {key: np.where(self.grouped.non_adaptive, 0.0, value) for key, value in curvatures.items()}
        return WorkingModel(self.grouped, self.likelihood.subspace, curvatures, integrand.root, integrand.prior)
