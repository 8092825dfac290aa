"""From the maximum to that under linear constraints, and the slope of the likelihood there."""

from dataclasses import replace
from functools import partial

import numpy as np

from countfit.design.rows import Block, Rows, blas_held
from countfit.engine.accumulate import Sums, accumulate
from countfit.engine.basis import Basis
from countfit.engine.climb import Optimum
from countfit.engine.problem import Likelihood
from countfit.errors import OptionError
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow


def start_under(optimum: Optimum, functionals: Array, targets: Array) -> Array | None:
    """The maximum under the constraints if the likelihood were quadratic; None where that is no guide."""
    likelihood = optimum.likelihood
    factor = linear.cholesky(optimum.information)
    if likelihood.has_limit or factor is None:
        return None
    point = optimum.point
    slopes = likelihood.basis.pull(functionals)
    moves = linear.solve(factor, slopes.T)
    if (inner := linear.cholesky(slopes @ moves)) is None or not np.abs(slopes).max(axis=1).min() > 1e-9:
        return point
    return point + likelihood.basis.direction(moves @ linear.solve(inner, targets - functionals @ point))


def freed(null: Optimum, free: Basis) -> Likelihood:
    """The likelihood in all the `free` directions, with the restricted maximum at z = 0."""
    return replace(null.likelihood, basis=free.moved_to(null.point))


@np.errstate(all="ignore")
def score_sums(rows: Rows, null: Optimum, free: Basis) -> Sums:
    if null.likelihood.snap:
        raise OptionError(
            "Under the hypothesis a mean is on the edge of what the link allows, where the information is infinite "
            'and there is no score test. Use method="lr".'
        )
    likelihood = freed(null, free)
    with blas_held(rows):
        return accumulate(rows, likelihood.basis, np.zeros(len(free)), partial(score_terms, likelihood))


def score_terms(likelihood: Likelihood, block: Block, eta: list[PerRow]) -> Jet:
    """With the expected information, as in Rao's test, unless the family has none."""
    family = likelihood.family
    design = likelihood.basis.design
    settled = likelihood.settle(block, eta)
    is_modelled = any(
        role == "dispersion" and not a.constant for role, a in zip(design.roles, design.layouts, strict=True)
    )
    try:
        curvatures = (family.fisher if is_modelled else family.expected)(block.outcome, settled)
    except OptionError:
        return likelihood.terms(block, eta)
    return family.derivatives(block.outcome, settled, 1) | curvatures
