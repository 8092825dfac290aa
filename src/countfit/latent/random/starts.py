"""Starting values for the variances of random effects, and for the correlations of `ar1` terms."""

from dataclasses import replace
from functools import partial

import numpy as np

from countfit.latent.random.covariance_factors import LEAST_START, USUAL_ANGLE
from countfit.latent.random.factoring import PrecisionFactor
from countfit.latent.random.laplace import score_change
from countfit.latent.random.modes import Integrand, Mode
from countfit.latent.random.prior import EffectsPrior, angle_of
from countfit.latent.random.structure import Structure
from countfit.latent.random.tolerances import LEAST_EFFECTIVE_LEVELS
from countfit.numerics.types import Array

LARGEST_START = 3.0
# The correlations at the usual gap that are tried. The likelihood can have a maximum at a low one and at a high one.
TRIED_CORRELATIONS = (-0.7, -0.2, 0.3, 0.7, 0.9, 0.98)
VARIANCE_UPDATES = 2


def first_prior(structure: Structure) -> EffectsPrior:
    return EffectsPrior(structure, np.full(len(structure.series), USUAL_ANGLE))


def with_suited_variances(integrand: Integrand, u: Array, factor: PrecisionFactor) -> tuple[Integrand, Array]:
    """The integrand with better variances, and the same effects in its terms.

    Each variance is its modes' sum of squares over their effective number, which is near the maximum at once.
    """
    structure = integrand.grouped.structure
    deviations = integrand.root.diagonal()
    effective = np.maximum(integrand.prior.effective_levels(factor.inverse), LEAST_EFFECTIVE_LEVELS)
    squares = structure.outer(u, integrand.prior.times(u)).diagonal()
    better = np.clip(deviations * np.sqrt(squares / effective), LEAST_START, LARGEST_START)
    return replace(integrand, root=np.diag(better)), structure.apply(np.diag(deviations / better), u)


def with_likeliest_correlations(mode: Mode) -> tuple[Integrand, Array]:
    """The integrand with the best of a few correlations for each `ar1` and variances to suit, and its modes.

    The rows' likelihood is taken to be the quadratic that it is at this mode, so no trial needs the rows.
    """
    best = mode.integrand
    z_matrix = best.grouped.z_matrix
    structure = z_matrix.structure
    u = mode.u + mode.step
    linear_term = mode.scores - score_change(z_matrix, mode.jet, z_matrix.times(structure.apply(best.root, mode.u)))
    for j, series in enumerate(structure.series.values()):
        # Only an odd gap shows the sign of rho.
        has_sign = (series.distinct_gaps[0] % 2).any()
        angles = [angle_of(series, each) for each in TRIED_CORRELATIONS if each > 0 or has_sign]
        trials = map(partial(_tried, best, mode, linear_term, j), angles)
        _, best, u = max(filter(None, trials), key=lambda trial: trial[0], default=(0.0, best, u))
    return best, u


def _tried(
    integrand: Integrand, mode: Mode, linear_term: Array, j: int, angle: float
) -> tuple[float, Integrand, Array] | None:
    """The quadratic model's marginal likelihood at this angle of series j, with suitable variances and their modes."""
    structure = integrand.grouped.structure
    angles = integrand.prior.angles.copy()
    angles[j] = angle
    integrand = replace(integrand, prior=EffectsPrior(structure, angles))
    for update in range(VARIANCE_UPDATES + 1):
        if (factor := integrand.factor(mode.gram)) is None:
            return None
        slope = structure.apply(integrand.root.T, linear_term)
        u = factor.solve(slope)
        if update < VARIANCE_UPDATES:
            integrand = with_suited_variances(integrand, u, factor)[0]
    assert factor is not None
    return float(np.dot(slope, u) + integrand.prior.log_determinant - factor.log_determinant) / 2, integrand, u
