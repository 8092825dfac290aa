"""Absorbed effects in a model file, with what the standard errors of predictions need."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from countfit.design.design import Design
from countfit.latent.absorbed.effects import AbsorbedEffects, AbsorbedLikelihood
from countfit.latent.absorbed.levels import Factors, Levels
from countfit.latent.absorbed.redundancy import Rank
from countfit.latent.absorbed.system import System
from countfit.model.absorbed.estimate import AbsorbedEstimate
from countfit.model.estimate import FittedModel
from countfit.model.saving.document import Entry

# Combinations of levels can be as many as the rows. Beyond this many more than the levels, they are left out.
MOST_CELLS = 200_000


def write_absorbed(estimate: AbsorbedEstimate) -> dict[str, Any]:
    effects = estimate.effects
    groups = estimate.design.groups
    separated = np.flatnonzero(effects.separated)
    assert estimate.system is not None
    return {
        "levels": {node.label: groups[node.key].levels for node in estimate.design.spec.absorbed},
        "effects": estimate.reported,
        "rank": estimate.rank.value,
        "rank_is_exact": estimate.rank.is_exact,
        "values": effects.values,
        "infinite": {"positions": separated, "ranks": effects.separated[separated]},
        "directions": effects.directions,
        "aliased": estimate.alias_effects,
        "open_shift": estimate.non_estimable_shift,
        "slopes": estimate.slopes,
        "cells": _write_cells(estimate.system),
    }


def read_absorbed(entry: Entry, plain: FittedModel) -> AbsorbedEstimate:
    design = _with_levels(entry["levels"], plain.design)
    factors = Factors.of(design)
    own = plain.likelihood
    size = factors.size
    separated = np.zeros(factors.size)
    positions = entry["infinite"]["positions"].positions(size)
    separated[positions] = entry["infinite"]["ranks"].array(len(positions))
    directions = entry["directions"].array(None, size)
    if not min(len(own.limit.directions), 1) <= len(directions) <= len(own.limit.directions):
        raise entry["directions"].damaged("are not those of the solution")
    effects = AbsorbedEffects(factors, entry["values"].array(size), separated, directions)
    likelihood = AbsorbedLikelihood(own.family, replace(own.subspace, design=design), own.limit, effects=effects)
    estimate = AbsorbedEstimate(**vars(replace(plain, likelihood=likelihood)))
    # These take the place of cached properties, which are then never computed.
    vars(estimate).update(
        reported=entry["effects"].array(size, finite=False),
        rank=Rank(entry["rank"].whole(1, size), entry["rank_is_exact"].flag()),
        alias_effects=entry["aliased"].array(len(plain.aliases.null_directions), size),
        non_estimable_shift=entry["open_shift"].array(size),
        slopes=entry["slopes"].array(len(plain.free), size),
        system=_read_cells(entry["cells"], factors) if entry["cells"] else None,
    )
    return estimate


def _with_levels(entry: Entry, design: Design) -> Design:
    groups = dict(design.groups)
    for node in design.spec.absorbed:
        if len(levels := entry[node.label].levels()) != len(groups[node.key].levels or ()):
            raise entry[node.label].damaged("are not as many as the file says")
        groups[node.key] = replace(groups[node.key], levels=levels)
    return replace(design, groups=groups)


def _write_cells(system: System) -> dict[str, Any] | None:
    levels = system.levels
    cell = np.zeros(system.levels.count, dtype=np.int64)
    for codes in levels.codes:
        cell = pd.factorize(cell * levels.factors.size + codes, sort=True)[0]
    weights = np.bincount(cell, system.weights)
    if len(weights) > levels.factors.size + MOST_CELLS:
        return None
    rows = np.empty(len(weights), dtype=np.intp)
    rows[cell] = np.arange(len(cell))
    return {"levels": np.array([codes[rows] for codes in levels.codes]), "weights": weights}


def _read_cells(entry: Entry, factors: Factors) -> System:
    weights = entry["weights"].array(None)
    codes = entry["levels"].array(len(factors.keys), len(weights))
    # The compiled loops trust these.
    if any(((own < span.start) | (own >= span.stop)).any() for own, span in zip(codes, factors.spans, strict=True)):
        raise entry["levels"].damaged("are not among the absorbed levels")
    return System(Levels(factors, tuple(codes.astype(np.uint32))), weights)
