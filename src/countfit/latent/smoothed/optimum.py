"""The fit at the chosen smoothness and variances, in the form that any mixed model has."""

from dataclasses import replace

import numpy as np

from countfit.latent.random.effects import GivenEffects, RandomEffects
from countfit.latent.random.laplace import along, score_change
from countfit.latent.random.modes import Mode
from countfit.latent.random.newton_run import MixedOptimum
from countfit.latent.random.tolerances import ZERO_FACTOR_SIZE
from countfit.latent.random.working_model import WorkingModel
from countfit.latent.smoothed.passes import MixedPasses
from countfit.numerics import linear
from countfit.numerics.types import Array
from countfit.solver.maximize import Visit
from countfit.solver.penalties.smooth.freedom import FLAT_CURVATURE, ProfiledEffects, Smoothing
from countfit.solver.penalties.smooth.search import Selection


def chosen(passes: MixedPasses, selection: Selection, expected: bool) -> tuple[MixedOptimum, Smoothing, float]:
    """The optimum, its smoothing, and the effective degrees of freedom of the random effects."""
    subspace = passes.likelihood.subspace
    count = len(subspace)
    x = selection.best.x.copy()
    entries = x[count : count + passes.factors.entries]
    entries[np.abs(entries) < ZERO_FACTOR_SIZE] = 0.0
    mode = passes.mode(x)
    assert mode is not None
    model = passes.working_model(x, expected)
    information = np.eye(len(x))
    information[:count, :count] = model.information
    own_df = float(model.prior.effective_levels(model.factor.inverse).sum())
    room = own_df * (1 - own_df / len(mode.u))
    smoothing = Smoothing.at(
        selection, information, ProfiledEffects(_of_rows(passes, mode, model), room, len(x) - count)
    )
    setup = selection.criterion.setup
    variances = slice(setup.of_dispersions.stop - len(passes.factors), setup.of_dispersions.stop)
    joint = np.zeros((len(x), len(x)))
    joint[:count, :count] = smoothing.penalized_information[:count, :count]
    joint[count:, count:] = linear.generalized_inverse(smoothing.covariance[variances, variances])
    joint[count:, count:] += FLAT_CURVATURE * np.eye(len(x) - count)
    optimum = at_mode(passes, x, model, joint, subspace.direction(smoothing.precisions[:count]))
    visits = tuple(Visit(subspace, point[:count], value) for point, value in selection.path)
    return replace(optimum, visits=visits), smoothing, own_df - smoothing.profiled_shrinkage


def at_mode(passes: MixedPasses, x: Array, model: WorkingModel, joint: Array, precisions: Array) -> MixedOptimum:
    """The optimum at x, under a penalty with this diagonal (P,). Its errors take the variances as known."""
    mode = passes.mode(x)
    assert mode is not None
    subspace = passes.likelihood.subspace
    count = len(subspace)
    grouped = passes.grouped
    u = mode.u + mode.step
    motion = np.vstack([model.motion, np.zeros((len(x) - count, len(u)))])
    effects = RandomEffects(model.prior, model.root, u, grouped.z_matrix.pairs, model.curvature, motion)
    roughness = float(precisions @ subspace.point(x[:count]) ** 2) / 2
    return MixedOptimum(
        replace(passes.likelihood, effects=GivenEffects(model.prior, effects.values)),
        x[:count],
        mode.value - roughness,
        joint[:count, :count],
        (),
        -roughness - model.prior.quadratic(u) / 2,
        effects=effects,
        covariance_factors=passes.factors,
        coordinates=x[count:],
        joint=joint,
        eta=passes.likelihood.settle(grouped.block, mode.integrand.predictors(u)),
        gain=0.0,
        points=1,
        non_adaptive=None,
    )


def _of_rows(passes: MixedPasses, mode: Mode, model: WorkingModel) -> Array:
    """The information of the rows alone in all the coordinates, as the modes follow those."""
    count = len(mode.integrand.free)
    of_prior = np.array([model.prior.times(du) for du in model.mode_motion]).reshape(count, -1) @ model.mode_motion.T
    variance_moves = passes.variance_moves(mode)
    information = np.zeros((count + len(variance_moves),) * 2)
    information[:count, :count] = model.information - of_prior
    for v, moves in enumerate(variance_moves, count):
        through_modes = model.motion @ score_change(passes.grouped.z_matrix, model.jet, moves)
        information[v, :count] = information[:count, v] = -passes.crossed(mode, model.jet, moves) - through_modes
        for w, others in enumerate(variance_moves, count):
            information[v, w] = -sum(along(model.jet, k, moves) @ each for k, each in others.items())
    return information
