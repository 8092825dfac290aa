"""Laplace's approximation, f + log det P / 2 - log det H / 2 at the mode, with its gradient and its Hessian.

See Tierney and Kadane (1986), and Skaug and Fournier (2006) for the gradient.

The mode moves with the parameters. One solution with H, the adjoint, allows for that in the whole gradient.
Derivatives are in the free coefficients, then along each of the `directions` (V, R, R) of the covariance factor.
The last of those are zero, one for the angle of each `ar1`, which moves the prior precision P instead.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from countfit.design.matrix import Matrix
from countfit.latent.random.modes import Mode
from countfit.latent.random.prior import Autoregression
from countfit.latent.random.z_matrix import Cells, ZMatrix, added, ordered
from countfit.numerics import jets
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow


class UnitMove(NamedTuple):
    """What one parameter changes: the `fixed` part of some predictors, the root, or the angle of the term `turned`."""

    fixed: dict[int, PerRow]
    d_root: Array | None = None
    turned: Autoregression | None = None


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
        self.rows = {k: _through_curvature(mode, self.half_spread, k) for k in range(len(mode.eta))}
        self.to_free = structure.apply(root.T, z_matrix.transposed_times(self.rows))
        self.solution = mode.factor.solve(self.to_free + self.slope)
        self.shift = z_matrix.times(structure.apply(root, self.solution))
        for k, values in self.rows.items():
            values += along(mode.jet, k, self.shift)
        self.sums = z_matrix.transposed_times(self.rows)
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
        self.gain = float(remaining) + (mode.integrand.prior.log_determinant - mode.factor.log_determinant) / 2
        self.slopes = [mode.jet[(k,)] + adjoint.rows[k] for k in range(len(mode.integrand.matrices))]
        self.in_root = adjoint.in_root + mode.integrand.grouped.structure.outer(mode.scores, mode.u)

    @cached_property
    def gradient(self) -> Array:
        in_angles = [float(each.sum()) for each in self.by_link]
        return in_parameters(self.mode, self.directions, self.slopes, self.in_root, in_angles)

    @property
    def by_link(self) -> list[Array]:
        """For each `ar1`, the terms of the gradient in its angle: one for each level but the first."""
        mode = self.mode
        return [
            each.gradient_by_link(each.slopes, mode.factor.inverse, mode.u, self.adjoint.solution)
            for each in mode.integrand.prior.autoregressions
        ]

    @property
    def by_level(self) -> list[Array]:
        """The levels' terms of the gradient in the root, apart from the adjoint's: (q, q, levels) for each grouping."""
        split = self.mode.integrand.grouped.structure.split
        return [scores[:, None] * u for scores, u in zip(split(self.mode.scores), split(self.mode.u), strict=True)]

    def curvature(self) -> tuple[Array, Array]:
        """The information, and the derivatives (F + V, Q) of the mode."""
        mode = self.mode
        adjoint = self.adjoint
        weights: Jet = {key: value for key, value in mode.jet.items() if len(key) == 2}
        for k, third in mode.third.items():
            weights = jets.added(weights, jets.scaled(third, adjoint.shift[k]))
        for pair, fourth in mode.fourth.items():
            weights = jets.added(weights, jets.scaled(fourth, adjoint.half_spread[pair]))
        count = len(mode.integrand.free)
        size = count + len(self.directions)
        motion = mode_motions(mode, self.directions)
        hessian = np.empty((size, size))
        for a, move in enumerate(unit_moves(mode, self.directions)):
            direct, in_u = self._tangent(weights, move, motion[a])
            hessian[a] = direct + motion @ in_u
        # The coefficients' rows leave out their derivatives in the root, which symmetry supplies.
        hessian[:count, count:] = hessian[count:, :count].T
        return -(hessian + hessian.T) / 2, motion

    def _tangent(self, weights: Jet, move: UnitMove, du: Array) -> tuple[Array, Array]:
        """The derivatives along one parameter of the gradients in the parameters and in u, at a fixed adjoint."""
        mode = self.mode
        adjoint = self.adjoint
        z_matrix = mode.integrand.grouped.z_matrix
        root = mode.integrand.root
        inverse = mode.factor.inverse
        structure = z_matrix.structure
        fixed, d_root, turned = move
        db = structure.apply(root, du) + (0.0 if d_root is None else structure.apply(d_root, mode.u))
        moves = fixed | {k: values + fixed[k] if k in fixed else values for k, values in z_matrix.times(db).items()}
        d_weights: Jet = {(k, j): along(mode.third[k], j, moves) for k, j in adjoint.half_spread}
        d_gram = [-values for values in z_matrix.gram(d_weights)]
        d_curvature = z_matrix.sandwich(root.T, d_gram)
        if d_root is not None:
            d_curvature = added(d_curvature, z_matrix.sandwich(d_root.T, mode.gram, root.T))
        if turned is not None:
            turned.add_to(d_curvature, turned.slopes)
        d_inverse = mode.factor.inverse_change(d_curvature)
        d_spread = z_matrix.sandwich(root, d_inverse)
        if d_root is not None:
            d_spread = added(d_spread, z_matrix.sandwich(d_root, inverse, root))
        d_half = z_matrix.quadratic([values / 2 for values in d_spread])
        d_slopes = [along(weights, k, moves) + _through_curvature(mode, d_half, k) for k in range(len(self.slopes))]
        if d_root is not None:
            d_shift = z_matrix.times(structure.apply(d_root, adjoint.solution))
            d_slopes = [values + along(mode.jet, k, d_shift) for k, values in enumerate(d_slopes)]
        d_sums = z_matrix.transposed_times(dict(enumerate(d_slopes)))
        in_u = structure.apply(root.T, d_sums) - mode.integrand.prior.times(du)
        if d_root is None:
            return in_parameters(mode, self.directions, d_slopes, np.zeros_like(root)), in_u
        sums = mode.scores + adjoint.sums
        in_u += structure.apply(d_root.T, sums)
        if turned is not None:
            in_u[turned.place] -= turned.times(turned.slopes, mode.u + adjoint.solution)
        in_root = (
            structure.outer(d_sums, mode.u)
            + structure.outer(sums, du)
            + structure.outer(score_change(z_matrix, mode.jet, moves), adjoint.solution)
            - z_matrix.contract(d_gram, root, inverse)
            - z_matrix.contract(mode.gram, d_root, inverse)
            - z_matrix.contract(mode.gram, root, d_inverse)
        )
        return in_parameters(mode, self.directions, d_slopes, in_root, self._in_angles(turned, du, d_inverse)), in_u

    def _in_angles(self, turned: Autoregression | None, du: Array, d_inverse: Cells) -> list[float]:
        """The derivatives of the gradient in the angles, along a parameter that may be the angle of `turned`."""
        mode = self.mode
        solution = self.adjoint.solution
        changes = []
        for each in mode.integrand.prior.autoregressions:
            change = -np.dot(each.times(each.slopes, mode.u + solution), du[each.place])
            change -= each.traces(each.slopes, d_inverse).sum() / 2
            if each is turned:
                change += each.gradient_by_link(each.curvatures, mode.factor.inverse, mode.u, solution).sum()
            changes.append(float(change))
        return changes


def in_parameters(
    mode: Mode, directions: Array, slopes: list[Array], in_root: Array, in_angles: Sequence[float] = ()
) -> Array:
    """A gradient from derivatives in the rows' predictors, in the root and in any angles."""
    integrand = mode.integrand
    by_slot = [matrix.transposed_times(values) for matrix, values in zip(integrand.matrices, slopes, strict=True)]
    in_directions = np.dot(directions.reshape(-1, in_root.size), in_root.ravel())
    in_directions[len(directions) - len(in_angles) :] = in_angles
    return np.concatenate([integrand.likelihood.subspace.gather(np.concatenate(by_slot)), in_directions])


def unit_moves(mode: Mode, directions: Array) -> Iterator[UnitMove]:
    """Yield what each parameter changes."""
    integrand = mode.integrand
    for unit in np.eye(len(integrand.free)):
        placed = integrand.likelihood.subspace.to_slots(unit, from_origin=False)
        yield UnitMove({k: _column(integrand.matrices[k], own) for k, own in enumerate(placed) if own.any()})
    autoregressions = integrand.prior.autoregressions
    first_angle = len(directions) - len(autoregressions)
    for v, d_root in enumerate(directions):
        yield UnitMove({}, d_root, autoregressions[v - first_angle] if v >= first_angle else None)


def mode_motions(mode: Mode, directions: Array) -> Array:
    """The derivatives (F + V, Q) of the mode along all the parameters."""
    motions = np.empty((len(mode.integrand.free) + len(directions), len(mode.u)))
    for a, move in enumerate(unit_moves(mode, directions)):
        motions[a] = mode_motion(mode, move)
    return motions


def mode_motion(mode: Mode, move: UnitMove) -> Array:
    """The derivative of the mode along one parameter."""
    z_matrix = mode.integrand.grouped.z_matrix
    structure = z_matrix.structure
    fixed, d_root, turned = move
    moves = fixed if d_root is None else z_matrix.times(structure.apply(d_root, mode.u))
    change = structure.apply(mode.integrand.root.T, score_change(z_matrix, mode.jet, moves))
    if d_root is not None:
        change += structure.apply(d_root.T, mode.scores)
    if turned is not None:
        change[turned.place] -= turned.times(turned.slopes, mode.u)
    return mode.factor.solve(change)


def score_change(z_matrix: ZMatrix, jet: Jet, moves: Mapping[int, PerRow]) -> Array:
    """How the effects' scores change with these moves of the predictors."""
    return z_matrix.transposed_times({k: along(jet, k, moves) for k in z_matrix.structure.predictors})


def along(jet: Jet, k: int, moves: Mapping[int, PerRow]) -> Array:
    """Row k of the jet's second derivatives, times the moves of the predictors."""
    terms = [jet[key] * move for j, move in moves.items() if (key := ordered(k, j)) in jet]
    return reduce(np.add, terms) if terms else np.zeros(len(next(iter(jet.values()))))


def _through_curvature(mode: Mode, spread: Jet, k: int) -> Array:
    """The derivative in predictor k of the sum of each row's second derivatives times its `spread`."""
    third = mode.third
    terms = [third[a][key] * values for (a, b), values in spread.items() if (key := ordered(b, k)) in third[a]]
    return reduce(np.add, terms) if terms else np.zeros(len(mode.jet[()]))


def _column(matrix: Matrix, placed: Array) -> PerRow:
    """The column that a unit vector picks."""
    slot = int(placed.argmax())
    return matrix.dense[slot] if slot < len(matrix.dense) else matrix.times(placed)
