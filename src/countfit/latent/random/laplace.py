"""Laplace's approximation, f - log det H / 2 at the mode, with its gradient and its Hessian.

See Tierney and Kadane (1986), and Skaug and Fournier (2006) for the gradient.

The mode moves with the parameters. One solution with H, the adjoint, allows for that in the whole gradient.
Derivatives are in the free coefficients, then along each of the `directions` (V, R, R) of the covariance factor.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from countfit.design.matrix import Matrix
from countfit.latent.random.modes import Mode
from countfit.latent.random.z_matrix import Cells, added
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow


@dataclass(eq=False)
class Adjoint:
    """The terms that a function of the mode and of H adds to a gradient, because those move with the parameters.

    The function's derivative is `slope` in the mode, and -`weight` / 2 in H.
    """

    mode: Mode
    slope: Array
    weight: Cells

    def __post_init__(self) -> None:
        mode = self.mode
        z_matrix = mode.integrand.grouped.z_matrix
        root = mode.integrand.root
        structure = z_matrix.structure
        self.half_spread = z_matrix.quadratic([values / 2 for values in z_matrix.sandwich(root, self.weight)])
        self.rows = {key[1]: self.half_spread * value for key, value in mode.third.items() if key[0] == 0}
        self.to_free = structure.apply(root.T, z_matrix.transposed_times(self.rows[0]))
        self.solution = mode.factor.solve(self.to_free + self.slope)
        self.shift = z_matrix.times(structure.apply(root, self.solution))
        for k, values in self.rows.items():
            values += self.shift * mode.jet[0, k]
        self.sums = z_matrix.transposed_times(self.rows[0])
        self.in_root = (
            structure.outer(self.sums, mode.u)
            + structure.outer(mode.scores, self.solution)
            - z_matrix.contract(mode.gram, root, self.weight)
        )


class Laplace:
    """Laplace's approximation at one mode. Its value is the mode's plus `gain`.

    `slopes` are each row's part of the gradient, by predictor, and `in_root` (R, R) is the gradient in the root.
    """

    def __init__(self, mode: Mode, directions: Array) -> None:
        self.mode = mode
        self.directions = directions
        self.adjoint = adjoint = Adjoint(mode, mode.slope, mode.factor.inverse)
        remaining = np.dot(mode.slope / 2 + adjoint.to_free, mode.step)
        self.gain = float(remaining) - mode.factor.log_determinant / 2
        self.slopes = [mode.jet[(k,)] + adjoint.rows.get(k, 0.0) for k in range(len(mode.integrand.matrices))]
        self.in_root = adjoint.in_root + mode.integrand.grouped.structure.outer(mode.scores, mode.u)

    @cached_property
    def gradient(self) -> Array:
        return in_parameters(self.mode, self.directions, self.slopes, self.in_root)

    @property
    def by_level(self) -> list[Array]:
        """The levels' terms of the gradient in the root, apart from the adjoint's: (q, q, levels) for each grouping."""
        split = self.mode.integrand.grouped.structure.split
        return [scores[:, None] * u for scores, u in zip(split(self.mode.scores), split(self.mode.u), strict=True)]

    def curvature(self) -> tuple[Array, Array]:
        """The information, and the derivatives (F + V, Q) of the mode."""
        mode = self.mode
        adjoint = self.adjoint
        weights = {
            key: mode.jet[key] + adjoint.shift * mode.third[key] + adjoint.half_spread * fourth
            for key, fourth in mode.fourth.items()
        }
        count = len(mode.integrand.free)
        size = count + len(self.directions)
        direct = np.zeros((size, size))
        motion = np.empty((size, len(mode.u)))
        mixed_derivatives = np.empty_like(motion)
        for a, (moves, d_root) in enumerate(unit_moves(mode, self.directions)):
            motion[a] = mode_motion(mode, moves, d_root)
            direct[a], mixed_derivatives[a] = self._tangent(weights, moves, d_root, motion[a])
        # The coefficients' rows leave out their derivatives in the root, which symmetry supplies.
        hessian = direct + mixed_derivatives @ motion.T
        hessian[:count, count:] = hessian[count:, :count].T
        return -(hessian + hessian.T) / 2, motion

    def _tangent(self, weights: Jet, moves: dict[int, PerRow], d_root: Array | None, du: Array) -> tuple[Array, Array]:
        """The derivatives along one parameter of the gradients in the parameters and in u, at a fixed adjoint."""
        mode = self.mode
        adjoint = self.adjoint
        z_matrix = mode.integrand.grouped.z_matrix
        root = mode.integrand.root
        inverse = mode.factor.inverse
        structure = z_matrix.structure
        db = structure.apply(root, du) + (0.0 if d_root is None else structure.apply(d_root, mode.u))
        moves = moves | {0: z_matrix.times(db) + moves.get(0, 0.0)}
        d_gram = [-values for values in z_matrix.gram(along(mode.third, 0, moves))]
        d_curvature = z_matrix.sandwich(root.T, d_gram)
        if d_root is not None:
            d_curvature = added(d_curvature, z_matrix.sandwich(d_root.T, mode.gram, root.T))
        d_inverse = mode.factor.inverse_change(d_curvature)
        d_spread = z_matrix.sandwich(root, d_inverse)
        if d_root is not None:
            d_spread = added(d_spread, z_matrix.sandwich(d_root, inverse, root))
        d_half = z_matrix.quadratic([values / 2 for values in d_spread])
        d_shift = None if d_root is None else z_matrix.times(structure.apply(d_root, adjoint.solution))
        d_slopes = [along(weights, k, moves) for k in range(len(self.slopes))]
        for k in adjoint.rows:
            d_slopes[k] += d_half * mode.third[0, k]
            if d_shift is not None:
                d_slopes[k] += d_shift * mode.jet[0, k]
        d_sums = z_matrix.transposed_times(d_slopes[0])
        in_u = structure.apply(root.T, d_sums) - du
        in_root = np.zeros_like(root)
        if d_root is not None:
            sums = mode.scores + adjoint.sums
            in_u += structure.apply(d_root.T, sums)
            in_root = (
                structure.outer(d_sums, mode.u)
                + structure.outer(sums, du)
                + structure.outer(z_matrix.transposed_times(along(mode.jet, 0, moves)), adjoint.solution)
                - z_matrix.contract(d_gram, root, inverse)
                - z_matrix.contract(mode.gram, d_root, inverse)
                - z_matrix.contract(mode.gram, root, d_inverse)
            )
        return in_parameters(mode, self.directions, d_slopes, in_root), in_u


def in_parameters(mode: Mode, directions: Array, slopes: list[Array], in_root: Array) -> Array:
    """A gradient from derivatives in the rows' predictors and in the root."""
    integrand = mode.integrand
    by_slot = [matrix.transposed_times(values) for matrix, values in zip(integrand.matrices, slopes, strict=True)]
    in_directions = np.dot(directions.reshape(-1, in_root.size), in_root.ravel())
    return np.concatenate([integrand.likelihood.subspace.gather(np.concatenate(by_slot)), in_directions])


def unit_moves(mode: Mode, directions: Array) -> Iterator[tuple[dict[int, PerRow], Array | None]]:
    """Yield, for each parameter, its derivative of the predictors' fixed part and that of the root."""
    integrand = mode.integrand
    for unit in np.eye(len(integrand.free)):
        placed = integrand.likelihood.subspace.to_slots(unit, from_origin=False)
        yield {k: _column(integrand.matrices[k], own) for k, own in enumerate(placed) if own.any()}, None
    for d_root in directions:
        yield {}, d_root


def mode_motions(mode: Mode, directions: Array) -> Array:
    """The derivatives (F + V, Q) of the mode along all the parameters."""
    return np.array([mode_motion(mode, *move) for move in unit_moves(mode, directions)]).reshape(-1, len(mode.u))


def mode_motion(mode: Mode, moves: dict[int, PerRow], d_root: Array | None) -> Array:
    """The derivative of the mode along one parameter."""
    z_matrix = mode.integrand.grouped.z_matrix
    root = mode.integrand.root
    structure = z_matrix.structure
    if d_root is not None:
        moves = {0: z_matrix.times(structure.apply(d_root, mode.u))}
    change = structure.apply(root.T, z_matrix.transposed_times(along(mode.jet, 0, moves)))
    return mode.factor.solve(change if d_root is None else change + structure.apply(d_root.T, mode.scores))


def along(jet: Jet, k: int, moves: dict[int, PerRow]) -> Array:
    """Row k of the jet's second derivatives, times the moves of the predictors."""
    terms = [jet[key] * move for j, move in moves.items() if (key := (min(k, j), max(k, j))) in jet]
    return reduce(np.add, terms) if terms else np.zeros(len(jet[0, 0]))


def _column(matrix: Matrix, placed: Array) -> PerRow:
    """The column that a unit vector picks."""
    slot = int(placed.argmax())
    return matrix.dense[slot] if slot < len(matrix.dense) else matrix.times(placed)
