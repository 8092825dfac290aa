"""How many rows or groups a variance rests on, and the degrees of freedom that they give a coefficient."""

from functools import partial

import numpy as np

from countfit.design.rows import Block, Rows
from countfit.errors import listing
from countfit.families.outcome import product
from countfit.latent.base import VarianceSample
from countfit.model.corrections.threshold import matters
from countfit.model.fitted import FittedModel
from countfit.numerics.types import Array
from countfit.solver.cox_reid import JointLikelihood
from countfit.solver.likelihood import Likelihood

# With this many degrees of freedom, and this many rows or groups for each coefficient, no interval widens by 10%.
ENOUGH_DF = 40
ENOUGH_PER_COEFFICIENT = 10
# With this many independent times for each coefficient, and for at least five, no interval widens by 1%.
ENOUGH_TIMES = 200
# Satterthwaite's formula is of first order, and exaggerates the doubt about a variance where it gives under this.
LEAST_SERIAL_DF = 2.0


def group_samples(estimate: FittedModel) -> list[VarianceSample]:
    """The groups and times behind the random effects' variances, but for series that are long enough."""
    return [each for each in estimate.latent.variance_samples(estimate) if not _is_long_series(estimate, each)]


def coefficient_df(joint: JointLikelihood, x: Array, contrasts: Array, small: list[VarianceSample]) -> Array:
    """The degrees of freedom of these contrasts at x. Where the information is singular, they are the samples' own."""
    try:
        return joint.coefficient_df(x, contrasts)
    except np.linalg.LinAlgError:
        return np.full(len(contrasts), min(sample.df for sample in small))


def within_serial_df(df: Array, serial: Array) -> Array:
    """The degrees of freedom, lowered to Satterthwaite's for a serial covariance."""
    return np.asarray(np.minimum(df, np.maximum(np.abs(serial), LEAST_SERIAL_DF)))


def sizes_in_words(samples: list[VarianceSample]) -> str:
    return listing(dict.fromkeys(f"{sample.size:,.10g} {sample.units}" for sample in samples))


def _is_long_series(estimate: FittedModel, sample: VarianceSample) -> bool:
    """Whether these are times of a series, and are worth so many independent ones that REML would change nothing."""
    if not sample.is_serial:
        return False
    rho = np.abs(list(estimate.latent.rhos.values())).max()
    return bool(sample.size * (1 - rho) / (1 + rho) > ENOUGH_TIMES * max(len(estimate.free), 5))


def is_small(sample: VarianceSample) -> bool:
    """Whether allowing for the bias and the error of this variance could widen an interval much."""
    if sample.is_serial:
        return True
    if sample.df >= ENOUGH_DF and sample.size >= ENOUGH_PER_COEFFICIENT * sample.coefficients:
        return False
    return sample.is_exhausted or bool(matters(np.array(sample.size / sample.left), np.array(sample.df), None))


def row_sample(estimate: FittedModel, rows: Rows) -> VarianceSample:
    """The rows among these that tell about a dispersion: the positive counts if there is a zero part, and otherwise
    all whose mean isn't fitted exactly at a limit.
    """
    likelihood = estimate.likelihood.without_effects
    design = estimate.design
    if likelihood.subspace.plain:
        sizes = [layout.size for layout in design.layouts]
    else:
        moved = likelihood.subspace.direction(np.eye(len(estimate.free)))
        sizes = [int(moved[:, span].any(axis=1).sum()) for span in design.spans]
    of_dispersions = [size for size, role in zip(sizes, design.roles, strict=True) if role == "dispersion"]
    parameters = max([1, *of_dispersions])
    if estimate.family.has_zero_part:
        return VarianceSample(rows.fold(_positive_count), sizes[0], "positive counts", parameters)
    if np.count_nonzero(likelihood.limit.directions[:, design.spans[0]]):
        return VarianceSample(rows.fold(partial(_informative_count, likelihood)), sizes[0], "rows", parameters)
    return VarianceSample(estimate.nobs, sizes[0], "rows", parameters)


def _positive_count(block: Block) -> float:
    return float(product(block.outcome.y > 0, block.outcome.freq).sum())


def _informative_count(likelihood: Likelihood, block: Block) -> float:
    """How many rows aren't fitted exactly. A positive count isn't, though its truncated mean may tend to zero."""
    rate = likelihood.divergence_rate(block)[0]
    return float(product((rate == 0) | ((rate < 0) & (block.outcome.y > 0)), block.outcome.freq).sum())
