"""The degrees of freedom of a fit with smooths, and the information behind its Bayesian covariance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.penalties.smooth.search import Selection

# The precision of the vague prior that keeps the variance of a log strength finite, as in mgcv.
STRENGTH_PRIOR = 0.1
# The criterion is flat in a direction with less curvature, and the coefficients don't move along it either.
FLAT_CURVATURE = 1e-9
# For a penalty on more coefficients, the strength is so well determined that the second-order term is negligible.
MOST_SECOND_ORDER = 500


class ProfiledEffects(NamedTuple):
    """What differs where random effects have been profiled out of an information.

    `of_rows` is the information without their prior, and `room` the most that they can add to the df in AIC.
    """

    of_rows: Array
    room: float
    # How many of the last coordinates are their variance parameters.
    variances: int


@dataclass(frozen=True, eq=False)
class Smoothing:
    """What the choice of smoothness gives, by coordinate: the free coefficients, then any variance parameters.

    `precisions` is the diagonal of the penalty, and `information` the one without it. `slopes` are the
    log-likelihood's in the dispersions, which REML leaves off its maximum.

    With F the matrix that shrinks the unpenalized estimates, `shrinkage` is the diagonal of 1 - F, and `test_shrinkage`
    that of (1 - F)^2. `profiled_shrinkage` is what any random effects lose to the coefficients, and `added_df` what the
    error of the smoothness adds in AIC.

    `covariance` is that of the criterion's parameters, which begin with the log strengths, and `scale` is the scale
    that it was minimized at.
    """

    selection: Selection
    precisions: Array
    information: Array
    slopes: Array
    shrinkage: Array
    test_shrinkage: Array
    profiled_shrinkage: float
    added_df: float
    covariance: Array
    scale: float

    @classmethod
    def at(
        cls, selection: Selection, information: Array | None, profiled: ProfiledEffects | None = None
    ) -> "Smoothing":
        """The smoothing of this selection. Without another `information`, the criterion's own serves."""
        criterion, best, *_ = selection
        setup = criterion.setup
        own = setup.coefficients
        precisions, slopes, shrinkage, test_shrinkage = np.zeros((4, len(best.x)))
        precisions[own] = setup.precisions(best.parameters)
        gradient = criterion.sums.gradient - criterion.sums.information @ (best.x - criterion.x)
        slopes[setup.dispersions] = gradient[setup.dispersions]
        information = criterion.sums.information if information is None else information
        factor = linear.cholesky(information[own][:, own] + np.diag(precisions[own]))
        if factor is None or not np.isfinite(information).all():
            information = criterion.sums.information
            factor = best.factor
        root = linear.inverse_factor(factor)
        inverse = root.T @ root
        of_rows, room, variances = profiled or ProfiledEffects(information, 0.0, 0)
        of_priors = (information - of_rows)[own][:, own]
        twice = (inverse * inverse) @ precisions[own] + np.einsum("jk,jk->j", inverse @ of_priors, inverse)
        shrinkage[own] = np.minimum(precisions[own] * inverse.diagonal(), 1.0)
        test_shrinkage[own] = np.minimum(precisions[own] * twice, shrinkage[own])

        derivatives = criterion.derivatives(best)
        values, vectors = np.linalg.eigh(derivatives.hessian)
        covariance = (vectors / np.where(values > FLAT_CURVATURE, values, np.inf)) @ vectors.T
        vague = (vectors / (np.maximum(values, 0.0) + STRENGTH_PRIOR)) @ vectors.T
        scale = setup.scale_at(best.parameters)
        # The correction of Wood, Pya and Säfken (2016).
        motion = np.zeros((len(derivatives.motion), len(best.x)))
        motion[:, own] = derivatives.motion
        if variances:
            motion[-variances:, -variances:] = np.eye(variances)
        added = np.sum(covariance[: len(motion), : len(motion)] * (motion @ of_rows @ motion.T)) / scale
        if len(own) <= MOST_SECOND_ORDER:
            each = np.exp(best.parameters[: len(setup.penalties), None]) * setup.penalties
            added += np.sum(vague[: len(each), : len(each)] * _root_motion(root, each, of_rows[own][:, own]))
        curvatures = derivatives.hessian.diagonal()[setup.of_dispersions] * scale
        return cls(
            selection,
            precisions,
            _with_definite_dispersions(information, setup.dispersions, own, inverse, curvatures),
            slopes,
            shrinkage,
            test_shrinkage,
            float(np.sum(inverse * of_priors)),
            float(np.clip(added, 0.0, (shrinkage - test_shrinkage).sum() + room)),
            covariance,
            scale,
        )

    @property
    def penalized_information(self) -> Array:
        return np.asarray(self.information + np.diag(self.precisions))


def _root_motion(root: Array, penalties: Array, information: Array) -> Array:
    """(J, J): the products, under the information, of how a `root` of the covariance moves with each log strength."""
    # The derivative of a Cholesky factor L is L times the lower triangle, with half the diagonal, of L^-1 dA L^-T.
    halves = np.tri(len(root)) - np.eye(len(root)) / 2
    moves = np.array([(halves * ((root * penalty) @ root.T)) @ root for penalty in penalties])
    return np.asarray(moves.reshape(len(moves), -1) @ (moves @ information).reshape(len(moves), -1).T)


def _with_definite_dispersions(
    information: Array, dispersions: Array, own: Array, inverse: Array, curvature: Array
) -> Array:
    """The information, with the criterion's `curvature` for the dispersions if the likelihood's isn't positive.

    REML doesn't put them at the likelihood's maximum, and far from that it needn't be concave.
    """
    crossed = information[dispersions][:, own]
    explained = crossed @ inverse @ crossed.T
    if not len(dispersions) or linear.cholesky(information[dispersions][:, dispersions] - explained) is not None:
        return information
    information = information.copy()
    information[dispersions[:, None], dispersions] = explained + np.diag(np.abs(curvature) + FLAT_CURVATURE)
    return information
