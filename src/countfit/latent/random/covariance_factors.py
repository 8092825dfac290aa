"""The covariance factors that a fit may choose from, as a linear space. Its V coordinates end with any `ar1` angles.

A factor's diagonal may have either sign. The likelihood is even in each of its columns, so a variance of zero or a
perfect correlation is an ordinary maximum, and needs no constraint.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from countfit.latent.random.prior import EffectsPrior
from countfit.latent.random.structure import Structure
from countfit.latent.random.tolerances import ANGLE_RIDGE, VARIANCE_RIDGE
from countfit.numerics.types import Array

# Where a column is zero the gradient in it is too, so no start may be there.
LEAST_START = 0.05
# The angle of a correlation of about a half between neighbouring times.
USUAL_ANGLE = 1.0


@dataclass(frozen=True, eq=False)
class CovarianceFactors:
    """A space of factors: each is `rotation` times a lower triangle, which is `held` but for its `is_free` entries."""

    structure: Structure
    rotation: Array
    held: Array
    is_free: Array

    @classmethod
    def whole(cls, structure: Structure) -> "CovarianceFactors":
        """The space of all factors that the model's correlations allow."""
        is_free = np.zeros(structure.whitening.shape, dtype=bool)
        for cluster in structure.clusters:
            is_free[cluster, cluster] = np.tri(cluster.stop - cluster.start)
        return cls(structure, np.eye(len(is_free)), np.zeros(is_free.shape), is_free)

    @classmethod
    def holding(cls, structure: Structure, column: int, deviation: float) -> "CovarianceFactors":
        """The factors that give the effects of one of the user's columns this standard deviation."""
        covariance_factors = cls.whole(structure)
        cluster = next(each for each in structure.clusters if column < each.stop)
        along = structure.to_user[column, cluster]
        rotation, triangle = np.linalg.qr(along[:, None], mode="complete")
        covariance_factors.rotation[cluster, cluster] = rotation
        covariance_factors.held[cluster.start, cluster.start] = deviation / abs(triangle[0, 0])
        # An effect without variance has no covariances either.
        stop = cluster.start + 1 if deviation else cluster.stop
        covariance_factors.is_free[cluster.start : stop, cluster.start] = False
        return covariance_factors

    def __len__(self) -> int:
        return self.entries + len(self.structure.series)

    @property
    def entries(self) -> int:
        """How many of the coordinates are entries of the factor."""
        return int(self.is_free.sum())

    def at(self, coordinates: Array) -> Array:
        """The factor (R, R) with these coordinates."""
        triangle = self.held.copy()
        triangle[self.is_free] = coordinates[: self.entries]
        return np.dot(self.rotation, triangle)

    def prior_at(self, coordinates: Array) -> EffectsPrior:
        return EffectsPrior(self.structure, coordinates[self.entries :])

    @cached_property
    def ridge(self) -> tuple[Array, Array]:
        """The strength and the centre of the ridge that settles any coordinate of which the rows say nothing."""
        is_angle = np.arange(len(self)) >= self.entries
        return np.where(is_angle, ANGLE_RIDGE, VARIANCE_RIDGE), np.where(is_angle, USUAL_ANGLE, 0.0)

    @cached_property
    def directions(self) -> Array:
        """The derivatives (V, R, R) of the factor in its coordinates."""
        linear_part = replace(self, held=np.zeros_like(self.held))
        return np.array([linear_part.at(unit) for unit in np.eye(len(self))]).reshape(-1, *self.held.shape)

    def start(self, root: Array, prior: EffectsPrior) -> Array:
        """Coordinates with about the covariance of this root and the correlations of this prior, off any boundary."""
        turned = self.rotation.T @ root
        covariance = turned @ turned.T
        if np.linalg.eigvalsh(covariance)[0] < LEAST_START**2 / 100:
            covariance = covariance + LEAST_START**2 * np.eye(len(root))
        angles = [each.angle + LEAST_START * each.is_on_boundary for each in prior.autoregressions]
        return np.concatenate([np.linalg.cholesky(covariance)[self.is_free], angles])
