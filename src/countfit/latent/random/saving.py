"""The section of a model file that holds a mixed model's groups, modes and variances."""

from dataclasses import replace
from typing import Any

import numpy as np

from countfit.data.time_steps import MOST_STEPS, TimeSteps
from countfit.design.design import Design
from countfit.entries import Entry, read_symmetric, write_symmetric
from countfit.latent.base import PROPAGATION
from countfit.latent.random.covariance_factors import CovarianceFactors
from countfit.latent.random.effects import GivenEffects, RandomEffects
from countfit.latent.random.factoring import pattern_of
from countfit.latent.random.groupings import Grouping, SeriesGrouping, terms_by_grouping
from countfit.latent.random.prior import EffectsPrior
from countfit.latent.random.quadrature import MOST_POINTS
from countfit.latent.random.structure import Structure
from countfit.latent.random.tolerances import SAVED_DEVIATIONS
from countfit.latent.random.z_matrix import Pair, neighbouring_pairs, own_pairs
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood


def write_random(design: Design, effects: RandomEffects, points: int, covariance: Array) -> dict[str, Any]:
    """The section of the effects. `covariance` is that of the free coefficients and the variance parameters."""
    structure = effects.structure
    series = [
        {
            "times": each.series.grid.written(),
            "series": each.series.owners,
            "steps": each.series.steps,
            "angle": each.angle,
        }
        for each in effects.prior.autoregressions
    ]
    crossing = effects.pairs[len(structure.groupings) : len(effects.pairs) - len(series)]
    return {
        **({"ar1": series} if series else {}),
        **({"repeated_in_zero_part": repeated} if (repeated := design.spec.repeated_random) else {}),
        "points": None if points == PROPAGATION else points,
        "deviations": dict(zip(structure.names, effects.deviations, strict=True)),
        "levels": {node.label: design.groups[node.key].levels for node in design.spec.random_groups},
        "combinations": [grouping.cells for grouping in structure.groupings],
        "whitening": structure.whitening,
        "root": effects.root,
        "modes": effects.modes,
        "cells": [[pair.left, pair.right] for pair in crossing],
        "curvature": [values.ravel() for values in effects.curvature],
        "motion": effects.motion,
        "covariance": write_symmetric(covariance),
    }


def read_random(entry: Entry, plain: Likelihood) -> tuple[Likelihood, RandomEffects, int, Array]:
    """The likelihood at the modes, followed by the last three arguments of `write_random`."""
    design = plain.subspace.design
    levels = {node.key: entry["levels"][node.label].levels() for node in design.spec.random_groups}
    named = {key: replace(design.groups[key], levels=own) for key, own in levels.items()}
    of_series = list(zip(design.spec.series_terms, entry["ar1"] if design.spec.series_terms else (), strict=True))
    grids = {term.time_key: TimeSteps.read(own["times"]) for term, own in of_series}
    design = replace(design, groups={**design.groups, **named}, series_steps=grids)
    structure = _structure(entry, design)
    size = len(plain.subspace) + len(CovarianceFactors.whole(structure))
    columns = len(structure.names)
    pairs = _pairs(entry["cells"], structure)
    curvature = []
    for pair, values in zip(pairs, entry["curvature"], strict=True):
        shape = (*(len(structure.groupings[f].names) for f in (pair.first, pair.second)), len(pair.left))
        curvature.append(values.array(int(np.prod(shape))).reshape(shape))
    if pattern_of(structure, pairs).factor(curvature) is None:
        raise entry["curvature"].damaged("is not that of a maximum")
    root = entry["root"].array(columns, columns)
    modes = entry["modes"].array(structure.size)
    prior = EffectsPrior(structure, np.array([own["angle"].array() for _, own in of_series]))
    effects = RandomEffects(prior, root, modes, pairs, curvature, entry["motion"].array(size, structure.size))
    given = GivenEffects(prior, effects.values)
    likelihood = replace(plain, subspace=replace(plain.subspace, design=design), effects=given)
    points = entry["points"].whole(1, MOST_POINTS) if entry["points"] else PROPAGATION
    covariance = read_symmetric(entry["covariance"], size)
    if not np.isfinite(covariance).all():
        raise entry["covariance"].damaged("must be finite")
    listed = [entry["deviations"][name].number() for name in structure.names]
    if not np.allclose(listed, effects.deviations, rtol=SAVED_DEVIATIONS, atol=0):
        raise entry["deviations"].damaged("don't agree with the root")
    return likelihood, effects, points, covariance


def _structure(entry: Entry, design: Design) -> Structure:
    """The groupings and the whitening that the file describes."""
    groupings = []
    of_series = iter(entry["ar1"] if design.spec.series_terms else ())
    for terms, listed in zip(terms_by_grouping(design), entry["combinations"], strict=True):
        grouping = Grouping(design, terms, ())
        for key, cells in zip(grouping.keys[1:], listed, strict=True):
            known = _rising(cells, cells.array(None), grouping.count * design.groups[key].level_count)
            grouping = replace(grouping, cells=(*grouping.cells, known))
        groupings.append(_series(next(of_series), grouping) if grouping.term.time else grouping)
    columns = sum(len(grouping.names) for grouping in groupings)
    return Structure(tuple(groupings), entry["whitening"].array(columns, columns))


def _series(entry: Entry, groups: Grouping) -> SeriesGrouping:
    """The levels of an `ar1` term with these series."""
    owners = entry["series"].array(None)
    steps = entry["steps"].array(len(owners))
    if not np.array_equal(np.unique(owners), np.arange(groups.count)) or (np.diff(owners) < 0).any():
        raise entry["series"].damaged("must list each series, in order")
    gaps = np.diff(steps)[np.diff(owners) == 0]
    if not len(gaps) or gaps.min() <= 0 or (steps % 1).any() or np.abs(steps).max() > MOST_STEPS:
        raise entry["steps"].damaged("must be whole numbers that rise within each series")
    return SeriesGrouping(groups.design, groups.terms, groups.cells, owners.astype(np.intp), steps.astype(np.int64))


def _pairs(entry: Entry, structure: Structure) -> list[Pair]:
    """The cells in which the groupings meet, as the file lists them."""
    counts = [grouping.count for grouping in structure.groupings]
    pairs = own_pairs(structure)
    crossing = [(first, second) for second in range(len(counts)) for first in range(second)]
    for (first, second), cells in zip(crossing, entry, strict=True):
        left, right = (side.array(None) for side in cells)
        known = _rising(cells, left * counts[second] + right, counts[first] * counts[second])
        pairs.append(Pair(first, second, *np.divmod(known, counts[second])))
    return pairs + neighbouring_pairs(structure)


def _rising(entry: Entry, values: Array, limit: int) -> Array:
    """The values as increasing indices below `limit`. The compiled kernels check no index, so this must."""
    if not len(values) or (values % 1).any() or (np.diff([-1, *values, limit]) <= 0).any():
        raise entry.damaged("must list combinations of the levels, in order")
    return values.astype(np.intp)
