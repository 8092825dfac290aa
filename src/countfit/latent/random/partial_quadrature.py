"""The integral over several groupings' effects: by quadrature for one grouping, and Laplace's method for the others.

Given the other effects v, the levels of one grouping are independent, and each takes adaptive Gauss-Hermite
quadrature. What is left is a function h(v), in which each of the other effects has many levels to inform it. Its
integral is approximated by h - log det M / 2 at its maximum, where M is minus the Hessian of h.

The nodes stand on the joint mode of all the effects. Arrays over them are (nodes, rows) or (nodes, levels).
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np

from countfit.latent.random.block_diagonal import BlockPattern
from countfit.latent.random.differences import curvature_by_differences
from countfit.latent.random.laplace import Adjoint, in_parameters
from countfit.latent.random.modes import MOST_STEPS, STEP_LIMIT, Mode
from countfit.latent.random.other_effects import OtherEffects
from countfit.latent.random.quadrature import in_curvature, normal_rule, spread_mismatch
from countfit.latent.random.tolerances import LEAST_NODE_WEIGHT, LEAST_STEP_SHARE, STALLED_MODE_STEP
from countfit.latent.random.z_matrix import ordered
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array
from countfit.solver.newton import rounding

# The last step to the maximum of h isn't allowed for in the gradient, whose differences give the Hessian.
PEAK_TOLERANCE = 1e-9
# The step of those differences, which leaves that error 1e-5 of them.
PEAK_DIFFERENCE = 1e-4


@dataclass(eq=False)
class Nodes:
    """The nodes of the integrated grouping, with the other effects' columns, at one joint mode."""

    mode: Mode
    points: int
    others: OtherEffects

    def __post_init__(self) -> None:
        integrand = self.mode.integrand
        grouped = integrand.grouped
        structure = grouped.structure
        own = grouped.integrated
        self.codes = grouped.z_matrix.codes[own]
        factor = BlockPattern().factor([self.mode.factor.cells[own]])
        assert factor is not None
        self.spread = factor.root
        self.standard, masses = normal_rule(self.points, len(self.spread))
        centre = structure.split(self.mode.u)[own]
        # (nodes, columns, levels)
        self.u = centre + np.einsum("abg,kb->kag", self.spread, self.standard)
        of_prior = (centre**2).sum(axis=0) - (self.u**2).sum(axis=1)
        self.log_weights = (np.log(masses) + (self.standard**2).sum(axis=1) / 2)[:, None] + of_prior / 2
        self.log_spread = -factor.log_determinant / 2
        # What a unit of each of its standardized effects adds to a row's predictor.
        loadings = integrand.root.T @ grouped.z_matrix.dense
        self.loadings = loadings[self.others.columns]
        self.predictors = [structure.column_predictors[column] for column in self.others.columns]
        self.shifts: dict[int, Array] = {}
        for a, column in enumerate(range(len(loadings))[structure.spans[own]]):
            k = structure.column_predictors[column]
            self.shifts[k] = self.shifts.get(k, 0.0) + loadings[column] * self.u[:, a].take(self.codes, axis=1)

    def by_level(self, values: Array) -> Array:
        """The sums of the rows' values within each level, for each node."""
        return np.array([np.bincount(self.codes, own, self.u.shape[2]) for own in values])

    def to_rows(self, effects: Array) -> dict[int, Array]:
        """What these values of the other effects add to each predictor."""
        return self.by_predictor(self.loadings * effects[self.others.of_rows])

    def by_predictor(self, by_column: Array | list[Array]) -> dict[int, Array]:
        """The sums of the terms of the other columns, over those that enter each predictor."""
        totals: dict[int, Array] = {}
        for k, values in zip(self.predictors, by_column, strict=True):
            totals[k] = totals.get(k, 0.0) + values
        return totals

    def to_effects(self, slopes: dict[int, Array]) -> Array:
        """The gradient in the other effects of a sum with these slopes in the predictors."""
        terms = self.loadings * [slopes[k] for k in self.predictors]
        return np.bincount(self.others.of_rows.ravel(), terms.ravel(), self.others.size)

    def to_cells(self, slopes: dict[int, Array]) -> Array:
        """(nodes, cells): the sums within each cell that make up `to_effects`, for the slopes at each node."""
        totals = np.zeros((len(self.u), len(self.others.levels)))
        for k, loadings, cells in zip(self.predictors, self.loadings, self.others.cells_of_rows, strict=True):
            totals += [np.bincount(cells, loadings * own, totals.shape[1]) for own in slopes[k]]
        return totals


class GivenOthers:
    """The function h at the other effects `v`, less the joint mode's value. `shares` are the nodes' posterior ones."""

    def __init__(self, nodes: Nodes, v: Array, order: int) -> None:
        self.nodes = nodes
        self.v = v
        self.order = order
        mode = nodes.mode
        base = list(mode.integrand.fixed)
        for k, values in nodes.to_rows(v).items():
            base[k] = base[k] + values
        by_node = [
            mode.integrand.jet(
                [own + nodes.shifts[k][j] if k in nodes.shifts else own for k, own in enumerate(base)], order
            )
            for j in range(len(nodes.u))
        ]
        self.jet: Jet = {key: np.array([each.pop(key) for each in by_node]) for key in list(by_node[0])}
        logs = nodes.log_weights + nodes.by_level(self.jet[()] - mode.jet[()])
        logs[np.isnan(logs)] = -np.inf
        top = logs.max(axis=0)
        weights = np.exp(logs - top)
        total = weights.sum(axis=0)
        self.shares = np.where(weights > LEAST_NODE_WEIGHT, weights / total, 0.0)
        self.row_shares = self.shares.take(nodes.codes, axis=1)
        if not self.shares.all():
            # Far out, a level's terms overflow, and count for nothing.
            is_far = self.row_shares == 0
            for values in self.jet.values():
                values[is_far] = 0.0
        at_mode = mode.u[nodes.others.places]
        self.value = float((top + np.log(total)).sum() + nodes.log_spread + (at_mode @ at_mode - v @ v) / 2)

    def mean(self, values: Array) -> Array:
        """The posterior mean of a value of each row."""
        return np.asarray(np.einsum("km,km->m", self.row_shares, values))

    @cached_property
    def slopes(self) -> dict[int, Array]:
        return {k: self.mean(self.jet[(k,)]) for k in set(self.nodes.predictors)}

    @cached_property
    def curvatures(self) -> Array:
        """(columns, columns, rows): the mean second derivatives in the predictors of each pair of other columns."""
        predictors = self.nodes.predictors
        means = {key: self.mean(own) for key, own in self.jet.items() if len(key) == 2 and set(key) <= set(predictors)}
        zero = np.zeros(len(self.nodes.codes))
        return np.array([[means.get(ordered(k, j), zero) for j in predictors] for k in predictors])

    @cached_property
    def cell_scores(self) -> Array:
        """(nodes, cells): each level's score in each other effect that it meets, less its posterior mean."""
        return self.nodes.to_cells({k: self.jet[(k,)] - mean for k, mean in self.slopes.items()})

    @cached_property
    def inverse(self) -> tuple[Array, float] | None:
        """The inverse of M and the log-determinant of M, by Louis's identity; None unless it is positive definite."""
        others = self.nodes.others
        first, second = others.pairs
        covariances = np.zeros(len(first))
        for scores, shares in zip(self.cell_scores, self.shares, strict=True):
            covariances += (scores * shares.take(others.levels)).take(first) * scores.take(second)
        spread = np.bincount(others.within_levels, covariances, others.entries)
        return others.inverse(self._with_curvatures(self.curvatures) - spread)

    def step(self) -> Array:
        """Newton's step. Where h isn't concave, the rows' own curvatures still give an ascent direction."""
        others = self.nodes.others
        found = self.inverse
        if found is None:
            concave = -np.abs(self.curvatures) * np.eye(len(self.curvatures))[:, :, None]
            found = others.inverse(self._with_curvatures(concave))
        if found is None:
            return np.full(others.size, np.nan)
        return others.times(found[0], self.nodes.to_effects(self.slopes) - self.v)

    def _with_curvatures(self, curvatures: Array) -> Array:
        """The flat precision of the other effects, if the rows had these second derivatives and were independent."""
        others = self.nodes.others
        loadings = self.nodes.loadings
        terms = loadings[:, None] * loadings * curvatures
        flat = -np.bincount(others.within_rows.ravel(), terms.ravel(), others.entries)
        flat[others.on_diagonal] += 1
        return flat


def _peak(nodes: Nodes, v: Array) -> GivenOthers | None:
    """The maximum of h by Newton's method from v, with third derivatives; None if there is none."""
    sensitivity = max(float(np.abs(nodes.loadings).max()), 1.0)
    step = np.zeros(len(v))
    floor = -np.inf
    share = 1.0
    previous = np.inf
    for _ in range(MOST_STEPS):
        # A step this short is followed by one within the tolerance.
        here = GivenOthers(nodes, v + share * step, 3 if previous**2 < 100 * PEAK_TOLERANCE else 2)
        if not floor < here.value < np.inf:
            if floor == -np.inf or (share := share / 2) < LEAST_STEP_SHARE:
                return None
            continue
        v = here.v
        floor = here.value - rounding(nodes.mode.value)
        share = 1.0
        step = here.step()
        size = np.abs(step).max() * sensitivity
        # Small steps that no longer shrink are rounding error.
        if here.inverse is not None and (size < PEAK_TOLERANCE or previous / 2 < size < STALLED_MODE_STEP):
            return here if here.order == 3 else GivenOthers(nodes, v + step, 3)
        step *= min(1.0, STEP_LIMIT / size)
        previous = size
    return None


class PartialQuadrature:
    """The integral, with the members of `Laplace`. `offset` is how far the maximum of h lies from the joint mode."""

    def __init__(self, peak: GivenOthers, directions: Array) -> None:
        assert peak.inverse is not None
        nodes = peak.nodes
        self.mode = mode = nodes.mode
        self.directions = directions
        self.points = nodes.points
        self.offset = peak.v - mode.u[nodes.others.places]
        self.by_link: list[Array] = []
        grouped = mode.integrand.grouped
        structure = grouped.structure
        own = grouped.integrated
        span = structure.spans[own]
        in_weights, in_predictors, in_loadings = _derivatives(peak, peak.inverse[0])

        # The integrated effects enter through the root, and their nodes through the mode and the curvature.
        columns = zip(grouped.z_matrix.dense[span], structure.column_predictors[span], strict=True)
        scores = np.stack([nodes.by_level(column * in_predictors[k]) for column, k in columns], axis=1)
        in_nodes = np.einsum("ab,kag->kbg", mode.integrand.root[span, span], scores) - in_weights[:, None] * nodes.u
        in_mode = np.zeros(structure.size)
        structure.split(in_mode)[own][:] = in_nodes.sum(axis=0)
        weight = [np.zeros_like(cells) for cells in mode.factor.cells]
        mismatch = spread_mismatch(nodes.spread, np.einsum("kag,kc->acg", in_nodes, nodes.standard))
        weight[own] = in_curvature(nodes.spread, mismatch)
        self.adjoint = adjoint = Adjoint(mode, in_mode, weight)
        remaining = np.dot(adjoint.slope + adjoint.to_free, mode.step)
        self.gain = peak.value - peak.inverse[1] / 2 + float(remaining)
        self.slopes = [values.sum(axis=0) + adjoint.rows[k] for k, values in enumerate(in_predictors)]

        by_column = dict(zip(nodes.others.columns.tolist(), in_loadings, strict=True))
        self.by_level = []
        self.in_root = adjoint.in_root.copy()
        for f, (grouping, codes) in enumerate(zip(structure.groupings, grouped.z_matrix.codes, strict=True)):
            if f == own:
                terms = np.einsum("kag,kbg->abg", scores, nodes.u)
            else:
                members = range(len(structure.names))[structure.spans[f]]
                dense = grouped.z_matrix.dense
                terms = np.array(
                    [[np.bincount(codes, dense[a] * by_column[b], grouping.count) for b in members] for a in members]
                )
            self.by_level.append(terms)
            self.in_root[structure.spans[f], structure.spans[f]] += terms.sum(axis=2)

    @classmethod
    def at(cls, mode: Mode, directions: Array, points: int, offset: Array | None = None) -> "PartialQuadrature | None":
        """The integral at this joint mode, or None if h has no peak. The search for that starts at `offset`."""
        others = mode.integrand.grouped.others
        peak = _peak(Nodes(mode, points, others), mode.u[others.places] + (0.0 if offset is None else offset))
        return None if peak is None or peak.inverse is None else cls(peak, directions)

    @cached_property
    def gradient(self) -> Array:
        return in_parameters(self.mode, self.directions, self.slopes, self.in_root)

    def curvature(self) -> tuple[Array, Array]:
        """The information, and the derivatives (F + V, Q) of the joint mode."""
        integral_at = partial(self.at, directions=self.directions, points=self.points, offset=self.offset)
        return curvature_by_differences(self.mode, self.directions, self.gradient, integral_at, PEAK_DIFFERENCE)


def _derivatives(peak: GivenOthers, inverse: Array) -> tuple[Array, list[Array], Array]:
    """The derivatives of h - log det M / 2, as v follows the maximum of h.

    They are in the nodes' log-weights (nodes, levels), in each predictor (nodes, rows), and in the loadings of the
    other columns (columns, rows).
    """
    nodes = peak.nodes
    others = nodes.others
    jet = peak.jet
    scores = peak.cell_scores
    first, second = others.pairs
    level_inverse = inverse[others.within_levels]
    solved = np.array([np.bincount(first, level_inverse * own.take(second)) for own in scores])
    solved_by_row = [solved.take(own, axis=1) for own in others.cells_of_rows]
    row_inverse = inverse[others.within_rows]

    # The derivatives of -log det M / 2 in each node's share, and for each unit of share in the rows' derivatives.
    in_second: dict[tuple[int, int], Array] = {}
    for (a, k), (b, j) in product(enumerate(nodes.predictors), repeat=2):
        if (key := ordered(k, j)) in jet:
            in_second[key] = in_second.get(key, 0.0) + nodes.loadings[a] * nodes.loadings[b] * row_inverse[a, b] / 2
    in_first = nodes.by_predictor([own * each for own, each in zip(nodes.loadings, solved_by_row, strict=True)])
    in_shares = nodes.by_level(np.asarray(sum(values * jet[key] for key, values in in_second.items())))
    in_shares += np.array([np.bincount(others.levels, own) for own in scores * solved]) / 2

    def in_log_weights() -> Array:
        return np.asarray(peak.shares * (1 + in_shares - (peak.shares * in_shares).sum(axis=0)))

    def in_predictor(k: int, by_row: Array) -> Array:
        """The derivative in predictor k, given that in the log-weight of each row's level."""
        factors = {(j,): values for j, values in in_first.items()} | in_second
        keys = {key: tuple(sorted((*key, k))) for key in factors}
        through = sum(factors[key] * jet[further] for key, further in keys.items() if further in jet)
        return np.asarray(by_row * jet[(k,)] + peak.row_shares * through)

    # One solution with M, the adjoint, allows for the move of v. It multiplies the gradient of h, which is zero.
    by_row = in_log_weights().take(nodes.codes, axis=1)
    in_v = nodes.to_effects({k: in_predictor(k, by_row).sum(axis=0) for k in peak.slopes}) - peak.v
    adjoint = others.times(inverse, in_v)
    for k, shift in nodes.to_rows(adjoint).items():
        in_first[k] += shift
        in_shares += nodes.by_level(shift * jet[(k,)])

    in_weights = in_log_weights()
    by_row = in_weights.take(nodes.codes, axis=1)
    in_predictors = [in_predictor(k, by_row) for k in range(len(nodes.mode.eta))]
    in_loadings = (peak.curvatures * row_inverse * nodes.loadings).sum(axis=1)
    for total, k, effects, own in zip(in_loadings, nodes.predictors, others.of_rows, solved_by_row, strict=True):
        total += in_predictors[k].sum(axis=0) * peak.v[effects] + peak.slopes[k] * adjoint[effects]
        total += peak.mean((jet[(k,)] - peak.slopes[k]) * own)
    return in_weights, in_predictors, in_loadings
