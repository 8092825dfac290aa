"""The integral over the random effects by expectation propagation (Minka 2001), for any groupings and series.

Laplace's method replaces each row's log-likelihood by its quadratic at the mode. This takes instead the quadratic, or
`Site`, that gives the row's predictor the same conditional mean and variance as its likelihood would, which stays
accurate where a level has a few binary rows (Hall et al. 2020). The gradient is that of the normal integral at fixed
sites.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from countfit.latent.random.differences import curvature_by_differences
from countfit.latent.random.laplace import Laplace
from countfit.latent.random.modes import Mode
from countfit.latent.random.quadrature import normal_rule
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# The sites are settled once none would move its row's predictor by this share of its conditional deviation.
SETTLED_SITES = 1e-9
# Moves below this that no longer shrink are rounding error, as with huge counts.
STALLED_SITES = 1e-6
# The step of the differences for the Hessian, which leaves that error 1e-5 of them.
SITE_DIFFERENCE = 1e-4
# A predictor's deviation is taken to be at least this, or its moments would be lost in rounding.
LEAST_DEVIATION = 1e-2
MOST_SWEEPS = 100
LEAST_DAMPING = 0.02
# The points for a row's integral: the least, those added for each unit of its variance, and the most.
LEAST_POINTS = 7
POINTS_PER_VARIANCE = 8
MOST_POINTS = 60
# Those points are too few for a predictor with a larger conditional variance than this.
WIDEST_VARIANCE = 40.0


class Site(NamedTuple):
    """For each row, the quadratic in one predictor eta whose slope is `linear` - `precision` eta."""

    linear: Array
    precision: Array


class RowIntegrals:
    """Each row's likelihood over its site, averaged over the conditional normal distribution of predictor k."""

    def __init__(self, normal: Mode, k: int, variance: Array, points: int) -> None:
        self.normal = normal
        self.k = k
        self.deviation = deviation = np.maximum(np.sqrt(variance), LEAST_DEVIATION * normal.integrand.likelihood.unit)
        nodes, masses = normal_rule(points)
        self.nodes = x = nodes[:, 0]
        logs = np.array([normal.integrand.jet(self._at(node), 0)[()] for node in x])
        site = [normal.jet[()], normal.jet[(k,)] * deviation, normal.jet[k, k] * deviation**2 / 2]
        logs -= np.dot(np.vander(x, 3, increasing=True), site)
        self.weights = np.nan_to_num(np.exp(logs, out=logs), copy=False, posinf=np.inf)
        self.weights *= masses[:, None]
        self.total, first, second = np.dot(np.vander(x, 3, increasing=True).T, self.weights)
        # In units of the deviation, so they are 0 and 1 once the site is right.
        self.mean = first / self.total
        self.variance = second / self.total - self.mean**2

    @property
    def mismatch(self) -> float:
        return float(np.maximum(np.abs(self.mean), np.abs(self.variance - 1)).max())

    def improved(self, site: Site, damping: float) -> Site:
        """The site after this share of the change that would match the moments."""
        precision = damping * (1 / self.variance - 1) / self.deviation**2
        slope = damping * self.mean / self.variance / self.deviation
        return Site(site.linear + slope + precision * self.normal.eta[self.k], site.precision + precision)

    def slope_changes(self, others: list[int]) -> Array:
        """How far the mean slopes in these other predictors lie from those at the centre."""
        changes = np.zeros((len(others), len(self.total)))
        for node, weights in zip(self.nodes, self.weights, strict=True):
            jet = self.normal.integrand.jet(self._at(node), 1)
            changes += np.where(weights > 0, [weights * (jet[(j,)] - self.normal.jet[(j,)]) for j in others], 0.0)
        return np.asarray(changes / self.total)

    def _at(self, node: float) -> list[PerRow]:
        return [value + node * self.deviation if j == self.k else value for j, value in enumerate(self.normal.eta)]


class Propagation:
    """The integral, with the members of `Laplace`. The effects have the distribution `normal` under the `sites`."""

    def __init__(
        self, mode: Mode, directions: Array, normal: Mode, sites: dict[int, Site], rows: list[RowIntegrals]
    ) -> None:
        self.mode = mode
        self.directions = directions
        self.sites = sites
        self.points = len(rows[0].nodes)
        if others := [j for j in range(len(mode.integrand.matrices)) if j not in sites]:
            changes = sum(each.slope_changes(others) for each in rows)
            normal.jet |= {(j,): normal.jet[(j,)] + own for j, own in zip(others, np.asarray(changes), strict=True)}
        exact = Laplace(normal, directions)
        self.gain = normal.value - mode.value + exact.gain + sum(float(np.log(each.total).sum()) for each in rows)
        self.gradient = exact.gradient
        self.adjoint = exact.adjoint
        self.slopes = exact.slopes
        self.by_level = exact.by_level
        self.by_link = exact.by_link

    @classmethod
    def at(
        cls, mode: Mode, directions: Array, near: "Propagation | None" = None, points: int | None = None
    ) -> "Propagation | None":
        """The integral at this mode; None if the sites don't settle. They start as those `near`, or as Laplace's."""
        z_matrix = mode.integrand.grouped.z_matrix
        sites = near.sites if near else {k: _tangent_site(mode, k) for k in z_matrix.structure.predictors}
        last: tuple[dict[int, Site], list[RowIntegrals]] | None = None
        damping = 1.0
        previous = np.inf
        needed = 0
        for _ in range(MOST_SWEEPS):
            mismatch = np.inf
            if (normal := _under_sites(mode, sites)) is not None:
                variances = z_matrix.quadratic(z_matrix.sandwich(mode.integrand.root, normal.factor.inverse))
                widest = max(float(each.max()) for each in variances.values()) / mode.integrand.likelihood.unit**2
                if not widest < WIDEST_VARIANCE:
                    break
                needed = points or max(needed, int(min(LEAST_POINTS + POINTS_PER_VARIANCE * widest, MOST_POINTS)))
                rows = [RowIntegrals(normal, k, np.maximum(variances[k, k], 0.0), needed) for k in sites]
                mismatch = float(np.max([each.mismatch for each in rows]))
                if mismatch < SETTLED_SITES or previous <= mismatch < STALLED_SITES:
                    return cls(mode, directions, normal, sites, rows)
            # All the sites move at once, so those that share an effect can overshoot together.
            damping = min(1.0, damping * 1.2) if mismatch < previous else damping / 2
            if np.isfinite(mismatch):
                last = sites, rows
                previous = mismatch
            if last is None or damping < LEAST_DAMPING:
                break
            sites = {each.k: each.improved(last[0][each.k], damping) for each in last[1]}
        return cls.at(mode, directions) if near and not points else None

    def curvature(self) -> tuple[Array, Array]:
        """The information, and the derivatives (F + V, Q) of the mode."""
        integral_at = partial(self.at, directions=self.directions, near=self, points=self.points)
        return curvature_by_differences(self.mode, self.directions, self.gradient, integral_at, SITE_DIFFERENCE)


def _tangent_site(mode: Mode, k: int) -> Site:
    return Site(mode.jet[(k,)] - mode.jet[k, k] * mode.eta[k], -mode.jet[k, k])


def _under_sites(mode: Mode, sites: dict[int, Site]) -> Mode | None:
    """The mode of the effects if the rows' log-likelihoods were the sites, each with the true value there."""
    integrand = mode.integrand
    z_matrix = integrand.grouped.z_matrix
    structure = z_matrix.structure

    def slopes_at(eta: list[PerRow]) -> dict[int, Array]:
        return {k: site.linear - site.precision * eta[k] for k, site in sites.items()}

    gram = z_matrix.gram({(k, k): site.precision for k, site in sites.items()})
    if (factor := integrand.factor(gram)) is None:
        return None
    u = factor.solve(structure.apply(integrand.root.T, z_matrix.transposed_times(slopes_at(integrand.fixed))))
    eta = integrand.predictors(u)
    slopes = slopes_at(eta)
    jet = integrand.jet(eta, int(len(integrand.matrices) > len(sites)))
    jet |= {(k,): values for k, values in slopes.items()} | {(k, k): -site.precision for k, site in sites.items()}
    value = float(jet[()].sum() - integrand.prior.quadratic(u) / 2)
    at_rest = np.zeros(len(u))
    return _NormalMode(integrand, u, eta, jet, value, z_matrix.transposed_times(slopes), at_rest, at_rest, gram, factor)


class _NormalMode(Mode):
    """The mode under quadratic log-likelihoods, which have no third derivatives."""

    @cached_property
    def third(self) -> dict[int, Jet]:
        return {k: {} for k in self.integrand.grouped.structure.predictors}
