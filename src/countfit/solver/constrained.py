"""The start for a fit under linear constraints, and the sums for a score test at its maximum."""

from dataclasses import replace
from functools import partial

import numpy as np

from countfit.design.rows import Block, Rows, blas_held
from countfit.errors import OptionError
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow
from countfit.solver.accumulate import Sums, accumulate
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.subspace import Subspace
from countfit.solver.tolerances import FIXED_CONTRAST


def start_under(optimum: Optimum, contrast_matrix: Array, targets: Array) -> Array | None:
    """The maximum under the constraints if the likelihood were quadratic; None where that is no guide."""
    likelihood = optimum.likelihood
    factor = linear.cholesky(optimum.information)
    if likelihood.has_limit or factor is None:
        return None
    point = optimum.point
    slopes = likelihood.subspace.to_free(contrast_matrix)
    moves = linear.solve(factor, slopes.T)
    if (inner := linear.cholesky(slopes @ moves)) is None or not np.abs(slopes).max(axis=1).min() > FIXED_CONTRAST:
        return point
    return point + likelihood.subspace.direction(moves @ linear.solve(inner, targets - contrast_matrix @ point))


def freed(null: Optimum, unrestricted: Subspace) -> Likelihood:
    """The likelihood in all the `unrestricted` directions, with the restricted maximum at its origin."""
    return replace(null.likelihood, subspace=unrestricted.moved_to(null.point))


@np.errstate(all="ignore")
def score_sums(rows: Rows, null: Optimum, unrestricted: Subspace) -> Sums:
    """The score and the information in the `unrestricted` directions, at the restricted maximum."""
    if null.likelihood.active_tolerance:
        raise OptionError(
            "Under the hypothesis a mean is on the edge of what the link allows, where the information is infinite "
            'and there is no score test. Use method="lr".'
        )
    likelihood = freed(null, unrestricted)
    with blas_held(rows):
        return accumulate(rows, likelihood.subspace, np.zeros(len(unrestricted)), partial(score_terms, likelihood))


def score_terms(likelihood: Likelihood, block: Block, eta: list[PerRow]) -> Jet:
    """Each row's score with its expected information, as in Rao (1948); the observed one if the family has none."""
    family = likelihood.family
    design = likelihood.subspace.design
    settled = likelihood.settle(block, eta)
    is_modelled = any(
        role == "dispersion" and not a.constant for role, a in zip(design.roles, design.layouts, strict=True)
    )
    try:
        curvatures = (family.fisher if is_modelled else family.expected)(block.outcome, settled)
    except OptionError:
        return likelihood.terms(block, eta)
    return family.derivatives(block.outcome, settled, 1) | curvatures
