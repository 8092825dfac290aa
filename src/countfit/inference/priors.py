"""Normal priors on some of the coefficients, and whether the posterior under them is proper."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from countfit.arguments import is_between
from countfit.design.rows import Block
from countfit.errors import DataError, OptionError, listing
from countfit.inference.hypothesis import picking
from countfit.inference.names import Lexicon
from countfit.model.fitted import FittedModel
from countfit.model.refits import restricted
from countfit.numerics.types import Array

# The prior's sd where a predictor's likelihood levels off: at the columns' means, and per sd of a column.
WEAK_SD = 5.0
FORMS = 'prior is "flat", a standard deviation, or a dict such as {"x": (0.2, 0.1)} of means and standard deviations'


@dataclass(frozen=True)
class Prior:
    """A prior under which functions (q, P) of the user's coefficients are independent normals, and all else flat."""

    contrast_matrix: Array
    means: Array
    deviations: Array
    words: str


def prior_of(estimate: FittedModel, given: Any) -> Prior:
    """The prior that the user gave, with weak normals added wherever a flat prior is always improper."""
    normals = {j: pair for j, pair in _named(estimate, given).items() if j not in estimate.aliased}
    contrast_matrix = [picking(estimate, list(normals))]
    pairs = list(normals.values())
    described = [f"{estimate.names[j]} ~ N({mean:g}, {sd:g}^2)" for j, (mean, sd) in normals.items()]
    words = [listing(described, 8)] if normals else []
    design = estimate.design
    family = estimate.family
    for k, span in enumerate(design.spans):
        # Where the model passes into a simpler one, the likelihood never falls off, and no flat prior integrates.
        if not (family.boundary(k, -1) or family.boundary(k, 1)):
            continue
        if not (left := [j for j in range(span.start, span.stop) if j not in normals and j not in estimate.aliased]):
            continue
        if isinstance(given, str) and left[0] not in estimate.constants:
            raise OptionError(
                f"With a flat prior on {listing(estimate.names[j] for j in left)} the posterior is improper: the "
                f"likelihood levels off as the {family.parts[k].role} part vanishes. Leave prior out, for a weak one."
            )
        weak, deviations = _weak(estimate, k, left)
        contrast_matrix.append(weak)
        pairs += [(0.0, deviation) for deviation in deviations]
        words.append(f"weak normal on the {family.parts[k].role} predictor")
    means, deviations = np.array(pairs, dtype=float).reshape(-1, 2).T
    is_whole = len(means) + len(estimate.aliased) == design.size
    if not is_whole:
        words.append("flat otherwise" if words else "flat")
    return Prior(np.vstack(contrast_matrix), means, deviations, "; ".join(words))


def require_proper(estimate: FittedModel, prior: Prior) -> None:
    """Raise if the posterior is improper: the likelihood doesn't fall along a direction that the prior leaves flat."""
    if not estimate.likelihood.limit:
        return
    rest = restricted(estimate, prior.contrast_matrix, prior.means) if len(prior.means) else estimate
    if rest.likelihood.limit:
        loose = [estimate.names[j] for j in np.flatnonzero(~np.isfinite(rest.coefficients)) if j not in rest.aliased]
        raise DataError(
            f"The posterior is improper: the data don't bound {listing(loose)}, and neither does a flat prior. "
            f"Give a normal one, as in prior=2.5 or prior={{{loose[0]!r}: (0, 2.5)}}."
        )


def _named(estimate: FittedModel, given: Any) -> dict[int, tuple[float, float]]:
    """The mean and standard deviation that the user's prior gives to each coefficient, by position."""
    if given is None or (isinstance(given, str) and given == "flat"):
        return {}
    design = estimate.design
    if not isinstance(given, Mapping):
        return {j: _normal(given) for j in estimate.shown.tolist() if j not in design.intercepts}
    positions = {estimate.names[j]: j for j in estimate.shown.tolist()}
    further = [k for k, part in enumerate(estimate.family.parts) if part.role == "dispersion"]
    for k, name in zip(further, estimate.family.extra, strict=False):
        if k in design.constant_dispersions:
            positions[f"{estimate.family.parts[k].link.name}({name})"] = design.spans[k].start
    lexicon = Lexicon(positions)
    return {lexicon.find(name): _normal(value) for name, value in given.items()}


def _normal(value: Any) -> tuple[float, float]:
    """The mean and standard deviation from a pair, or from a standard deviation alone."""
    pair = tuple(value) if isinstance(value, list | tuple) else (0.0, value)
    if len(pair) != 2 or not (is_between(pair[0]) and is_between(pair[1], 0)):
        raise OptionError(f"{FORMS}; {value!r} is none of these.")
    return float(pair[0]), float(pair[1])


def _weak(estimate: FittedModel, k: int, positions: list[int]) -> tuple[Array, Array]:
    """The contrast matrix and standard deviations of the weak prior on these coefficients of predictor k.

    It is in the columns' own spreads, with the intercept at their means, so that units don't matter.
    """
    design = estimate.design
    span = estimate.design.spans[k]
    slots = design.layouts[k].slots

    def sums(block: Block) -> tuple[Array, Array]:
        matrix = block.matrices[k]
        freq = block.outcome.copies
        return matrix.transposed_times(freq)[slots], matrix.cross(matrix, freq).diagonal()[slots]

    means, squares = (total / estimate.nobs for total in estimate.rows.fold(sums))
    centred = design.layouts[k].has_intercept
    variances = squares - means**2 if centred else squares
    spreads = np.sqrt(np.maximum(variances, 0.0)) * design.scales[span]
    contrast_matrix = picking(estimate, positions)
    own = np.array(positions) - span.start
    if centred and own[0] == 0:
        shifts = 0.0 if design.centres is None else design.centres[span]
        contrast_matrix[0, span] = (means + shifts) * design.scales[span]
        spreads[0] = 1.0
    return contrast_matrix, WEAK_SD / spreads[own]
