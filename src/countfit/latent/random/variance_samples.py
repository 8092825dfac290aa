"""The groups that each variance is estimated from, and how many coefficients they must inform besides."""

import numpy as np

from countfit.families.outcome import product
from countfit.latent.base import VarianceSample
from countfit.latent.random.modes import GroupedBlock
from countfit.latent.random.prior import EffectsPrior
from countfit.latent.random.tolerances import DOMINANT_DEVIATION
from countfit.latent.random.working_model import WorkingModel
from countfit.numerics import linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array
from countfit.solver.subspace import Subspace


def variance_samples(grouped: GroupedBlock, subspace: Subspace) -> list[VarianceSample]:
    """For each set of correlated random columns, its levels and how many coefficients are told only between those."""
    structure = grouped.structure
    samples = []
    for grouping, span in zip(structure.groupings, structure.spans, strict=True):
        units = f"times of {grouping.label}" if grouping.term.time else f"levels of {grouping.label!r}"
        # Of a series, it matters only whether the coefficients leave any of it.
        if grouping.term.time and grouping.count > len(subspace):
            samples.append(VarianceSample(grouping.count, 0, units, is_serial=True))
            continue
        levels, between = effect_ranks(grouped, subspace, [span])
        for cluster in structure.clusters:
            if span.start <= cluster.start < span.stop:
                worst = cluster.start + int(np.argmin((levels - between)[cluster]))
                count = min(round(levels[worst]), grouping.count)
                samples.append(VarianceSample(count, round(between[worst]), units, is_serial=bool(grouping.term.time)))
    return samples


def effect_ranks(grouped: GroupedBlock, subspace: Subspace, spans: list[slice]) -> tuple[Array, Array]:
    """The rank of these random columns' effects, and how many coefficients lie in their span, split by column.

    They are found as traces in a model with equal weights, in which the variances of these columns dominate.
    """
    structure = grouped.structure
    # The effects may be in the response's unit, and the rows' weights in any.
    unit = np.mean(grouped.z_matrix.dense**2) * np.mean(product(grouped.block.outcome.multiplier, 1.0))
    equal_weights: Jet = {(k, k): -1.0 / unit for k in {0, *structure.predictors}}
    deviations = np.zeros(len(structure.names))
    for span in spans:
        deviations[span] = DOMINANT_DEVIATION
    model = WorkingModel(grouped, subspace, equal_weights, np.diag(deviations), EffectsPrior.independent(structure))
    values, vectors = linear.scaled_spectrum(model.information, model.information.diagonal())
    between = np.zeros(len(deviations))
    for value, vector in zip(values, vectors, strict=True):
        if value > linear.LEAST_EIGENVALUE:
            between += deviations**2 * model.variance_gradient(vector).diagonal() / value
    return deviations * model.precision_times_root.diagonal(), between
