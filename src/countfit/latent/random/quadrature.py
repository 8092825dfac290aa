"""Adaptive Gauss-Hermite quadrature over the effects of one grouping, with its gradient and its Hessian.

See Liu and Pierce (1994), and Pinheiro and Bates (1995).
"""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from itertools import product

import numpy as np

from countfit.design.sums import sum_jet
from countfit.design.totals import totals_by_group
from countfit.latent.random.block_diagonal import BlockFactor
from countfit.latent.random.differences import curvature_by_differences
from countfit.latent.random.laplace import Adjoint, in_parameters, mode_motions
from countfit.latent.random.modes import Mode
from countfit.latent.random.tolerances import GRADIENT_DIFFERENCE, LARGE_COUNT, LEAST_NODE_WEIGHT, MODE_AT_REST, SETTLED
from countfit.latent.random.z_matrix import ordered
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array

MOST_POINTS = 100
MOST_NODES = 20_000


@cache
def normal_rule(points: int, dimensions: int = 1) -> tuple[Array, Array]:
    """Nodes (points ** dimensions, dimensions) and their weights, for averaging over standard normals."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    grid = np.array(list(product(range(points), repeat=dimensions)))
    return nodes[grid], (weights / weights.sum())[grid].prod(axis=1)


class Quadrature:
    """The integral by quadrature, with the members of `Laplace`.

    Each level's nodes are centred on its mode, and spread by its curvature there.
    """

    def __init__(self, mode: Mode, directions: Array, points: int) -> None:
        assert isinstance(mode.factor, BlockFactor)
        self.mode = mode
        self.directions = directions
        self.points = points
        self.spread = mode.factor.root
        integrand = mode.integrand
        (codes,) = integrand.grouped.z_matrix.codes
        root = integrand.root
        size, _, levels = self.spread.shape
        total = np.zeros(levels)
        slopes = np.zeros((len(integrand.matrices), len(codes)))
        in_mode = np.zeros((size, levels))
        in_root = np.zeros((size, size, levels))
        in_spread = np.zeros((size, size, levels))
        for node, u, jet, weight, scores in self._nodes(1):
            total += weight
            by_row = weight.take(codes)
            for k, own in enumerate(slopes):
                own += by_row * jet[(k,)]
            in_u = weight * (np.dot(root.T, scores) - u)
            in_mode += in_u
            in_spread += in_u[:, None] * node[:, None]
            in_root += (weight * scores)[:, None] * u
        self.total = total
        # The nodes stand on the mode as found. Its last step is allowed for to first order, as in `Laplace`.
        self.mismatch = spread_mismatch(self.spread, in_spread / total)
        self.adjoint = adjoint = Adjoint(mode, (in_mode / total).ravel(), [in_curvature(self.spread, self.mismatch)])
        remaining = np.dot(adjoint.slope + adjoint.to_free, mode.step)
        self.gain = float(np.log(total).sum() + remaining) - mode.factor.log_determinant / 2
        self.slopes = [own + adjoint.rows[k] for k, own in enumerate(slopes / total.take(codes))]
        self.by_level = [in_root / total]
        self.by_link: list[Array] = []
        self.in_root = self.by_level[0].sum(axis=2) + adjoint.in_root

    @cached_property
    def gradient(self) -> Array:
        return in_parameters(self.mode, self.directions, self.slopes, self.in_root)

    def curvature(self) -> tuple[Array, Array]:
        """The information, and the derivatives (F + V, Q) of the mode."""
        mode = self.mode
        sharpness = 1 + np.abs(mode.factor.cells[0].trace())
        if not np.mean(np.abs(self.mismatch).max(axis=(0, 1)) * sharpness) < SETTLED:
            return self._by_differences()
        hessian = self._at_fixed_nodes()
        return -(hessian + hessian.T) / 2, mode_motions(mode, self.directions)

    def _nodes(self, order: int) -> Iterator[tuple[Array, Array, Jet, Array, Array]]:
        """Each node, the effects and the rows' jet there, and by level its share of the integral and the scores."""
        mode = self.mode
        size, _, levels = self.spread.shape
        z_matrix = mode.integrand.grouped.z_matrix
        centre = mode.u.reshape(size, levels)
        (codes,) = z_matrix.codes
        peak = (centre * centre).sum(axis=0)
        integrand = mode.integrand
        obs = mode.integrand.grouped.block.outcome
        is_large = obs.y.max() > LARGE_COUNT and integrand.grouped.non_adaptive is None
        at_mode = integrand.loglik(mode.eta) if is_large else mode.jet[()]
        for node, mass in zip(*normal_rule(self.points, size), strict=True):
            u = centre + np.einsum("abg,b->ag", self.spread, node)
            eta = integrand.predictors(u.ravel())
            jet = integrand.jet(eta, order)
            rise = np.bincount(codes, (integrand.loglik(eta) if is_large else jet[()]) - at_mode, levels)
            weight = mass * np.exp(rise + (peak + node @ node - (u * u).sum(axis=0)) / 2)
            if not (has_weight := weight > LEAST_NODE_WEIGHT).all():
                # Far out, a level's terms overflow, and count for nothing.
                weight = np.where(has_weight, weight, 0.0)
                by_row = has_weight.take(codes)
                jet = {key: np.where(by_row, value, 0.0) for key, value in jet.items()}
            yield node, u, jet, weight, z_matrix.transposed_times(jets.slopes(jet)).reshape(size, levels)

    def _at_fixed_nodes(self) -> Array:
        """The Hessian by Louis's (1982) identity: its posterior mean, plus the posterior variance of the score."""
        integrand = self.mode.integrand
        z_matrix = integrand.grouped.z_matrix
        subspace = integrand.likelihood.subspace
        matrices = integrand.matrices
        (codes,) = z_matrix.codes
        count = len(integrand.free)
        size, _, levels = self.spread.shape
        placing = np.hstack(subspace.to_slots(np.eye(count), from_origin=False))
        second: Jet = {}
        cross = np.zeros((len(matrices), size, len(codes)))
        corner = np.zeros((len(self.directions),) * 2)
        mean = np.zeros((count + len(self.directions), levels))
        hessian = np.zeros((len(mean),) * 2)
        for _, u, jet, weight, scores in self._nodes(2):
            share = weight / self.total
            d_effects = self.directions @ u
            sums = np.vstack([totals_by_group(matrix, jet[(k,)], codes, levels) for k, matrix in enumerate(matrices)])
            each = np.vstack([placing @ sums, (d_effects * scores).sum(axis=1)])
            mean += share * each
            hessian += np.dot(share * each, each.T)
            by_row = share.take(codes)
            jet = {key: by_row * value for key, value in jet.items() if len(key) == 2}
            second = {key: value + second.get(key, 0.0) for key, value in jet.items()}
            for k, (column, j) in product(range(len(matrices)), enumerate(z_matrix.structure.column_predictors)):
                if (key := ordered(k, j)) in jet:
                    cross[k, column] += jet[key] * u[column].take(codes)
            pushed = np.einsum("abg,vbg->vag", z_matrix.gram(jet)[0], d_effects)
            corner += np.tensordot(pushed, d_effects, axes=((1, 2), (1, 2)))
        hessian -= np.dot(mean, mean.T)
        by_slot = sum_jet(second, matrices, subspace.slot_spans, None, 2)[2]
        hessian[:count, :count] += placing @ by_slot @ placing.T
        hessian[count:, count:] += corner
        for v, d_root in enumerate(self.directions):
            slopes = list((cross * np.dot(d_root.T, z_matrix.dense)).sum(axis=1))
            hessian[count + v, :count] += 2 * in_parameters(self.mode, self.directions, slopes, d_root)[:count]
        return hessian

    def _by_differences(self) -> tuple[Array, Array]:
        """The `curvature` where the nodes' moves matter."""
        mode = self.mode
        integral_at = partial(Quadrature, directions=self.directions, points=self.points)
        gradient = self.gradient
        if np.abs(mode.step).max() > MODE_AT_REST and (peak := mode.integrand.mode(mode.u + mode.step, np.inf)):
            gradient = integral_at(peak).gradient
        return curvature_by_differences(mode, self.directions, gradient, integral_at, GRADIENT_DIFFERENCE)


def spread_mismatch(spread: Array, in_spread: Array) -> Array:
    """How a level's log-integral changes as its nodes are stretched, which is zero where the rule is exact.

    `in_spread` is the derivative in `spread` of the sum over the nodes, without the determinant that multiplies it.
    """
    size = len(spread)
    upper = np.einsum("bag,bcg->acg", spread, in_spread) + np.eye(size)[:, :, None]
    return np.where(np.tri(size, dtype=bool)[:, :, None], upper.transpose(1, 0, 2), upper)


def in_curvature(spread: Array, mismatch: Array) -> Array:
    """Minus twice the derivative of a level's log-integral in the curvature that spreads its nodes."""
    return np.asarray(np.einsum("abg,bcg,dcg->adg", spread, mismatch, spread))
