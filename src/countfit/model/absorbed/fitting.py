"""What is checked before a fit with absorbed effects, and what must be said after it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from countfit.design.design import Design
from countfit.design.rows import Rows
from countfit.errors import DataError, counted, listing
from countfit.families.outcome import product
from countfit.latent.absorbed.levels import Factors
from countfit.latent.absorbed.solve import AbsorbedSolver
from countfit.latent.absorbed.system import DENSE_ON_REQUEST
from countfit.model.absorbed.estimate import AbsorbedEstimate
from countfit.model.estimate import FittedModel
from countfit.notes import Note
from countfit.solver.solve import Solver

# The solver holds about eight tables of levels by coefficients.
MOST_CELLS = 60_000_000
FEW_PER_LEVEL = 20


def fit_absorbed(rows: Rows, fit_by: Callable[[type[Solver]], FittedModel]) -> AbsorbedEstimate:
    """`fit_by` gives the fields of a fit by that solver, with the notes that any fit would get."""
    _check_factors(rows.design)
    plain = fit_by(AbsorbedSolver)
    estimate = AbsorbedEstimate(**vars(plain))
    notes = [_reworded(estimate, note) for note in plain.notes]
    notes += [*_separation(estimate), *_incidental(estimate), *_bounded_df(estimate)]
    return replace(estimate, notes=tuple(notes))


def _check_factors(design: Design) -> None:
    factors = Factors.of(design)
    for key, size in zip(factors.keys, factors.sizes, strict=True):
        if size < 2:
            raise DataError(
                f"{design.groups[key].label!r} has one level in the rows used, so there is nothing to absorb. "
                "Take it out of absorb=."
            )
    if factors.size * (design.size + 2) > MOST_CELLS:
        raise DataError(
            f"The model is too large: {factors.size:,} absorbed levels with {counted(design.size, 'coefficient')}. The "
            f"limit is {MOST_CELLS:,} for levels x (coefficients + 2). Absorb the formula's factors too, or drop terms."
        )


def _reworded(estimate: AbsorbedEstimate, note: Note) -> Note:
    if note.code != "aliased":
        return note
    names = listing((estimate.names[j] for j in np.sort(estimate.aliased)), 8)
    return Note(
        "aliased",
        f"NaN for {names}: such a column is a combination of the absorbed factors and earlier columns (one that is "
        "constant within levels, say), and can't be estimated. The rest is the fit without it.",
    )


def _separation(estimate: AbsorbedEstimate) -> Iterator[Note]:
    solver = estimate.solver
    effects = estimate.effects
    groups = estimate.design.groups
    kept = solver.kept.grouped.rows.count
    found = []
    for key, span in zip(effects.factors.keys, effects.factors.spans, strict=True):
        for side, word in ((-1, "-inf"), (1, "+inf")):
            if len(codes := np.flatnonzero(side * effects.separated[span] > 0)):
                levels = groups[key].levels or ()
                some = listing((levels[code] for code in codes[:5]), total=len(codes))
                found.append(f"{word} for {counted(len(codes), 'level')} of {groups[key].label!r} ({some})")
    if found:
        alike = "all 0 or all 1" if estimate.family.response == "proportion" else "all zero"
        diluted = " They still count in df_resid, which lowers the scale; cluster= doesn't depend on that."
        yield Note(
            "separation",
            f"The absorbed effect is {' and '.join(found)}, whose responses are {alike}. Their "
            f"{counted(solver.rows.count - kept, 'row')} are fitted exactly, and say nothing about the coefficients."
            + diluted
            * (estimate.scale_is_estimated and not estimate.options.is_robust),
        )
    mean = estimate.design.spans[0]
    if (others := kept - estimate.optimum.finite.rows.count) and not np.isinf(estimate.coefficients[mean]).any():
        yield Note(
            "separation",
            f"The fit is perfect in {counted(others, 'further row' if found else 'row')}, where absorbed effects "
            "grow without end and cancel in all others. The coefficients are their exact limits.",
        )


def _incidental(estimate: AbsorbedEstimate) -> Iterator[Note]:
    """The effects' errors don't average out of a likelihood whose scores aren't linear in them, nor out of theta."""
    family = estimate.family
    finite = estimate.optimum.finite
    if not finite.rows.count or not (family.extra or family.response == "proportion"):
        return
    obs = finite.rows.outcome()
    counts = finite.levels.totals(product(obs.trials, obs.freq))
    each = counts[finite.levels.factors.spans[0]].sum() / np.count_nonzero(counts)
    if each < FEW_PER_LEVEL:
        biased = "coefficients are biased away from zero"
        remedy = "a random effect, as in (1 | g)"
        if family.extra:
            biased = "theta is biased upwards and the standard errors are too small"
            remedy = f'family="poisson" with cluster=, or {remedy}'
        yield Note(
            "incidental",
            f"With only {each:.3g} observations per absorbed level, {'the ' * (not family.extra)}{biased}, "
            f"however many levels there are. Use {remedy}.",
        )


def _bounded_df(estimate: AbsorbedEstimate) -> Iterator[Note]:
    is_large = estimate.solver.every.remainder > DENSE_ON_REQUEST and len(estimate.effects.factors.keys) > 2
    if is_large and not estimate.rank.is_exact:
        yield Note(
            "df_bound",
            "With three large absorbed factors, only the levels that pairs of them make redundant are counted, "
            "so df_resid may be a little too small, and AIC too large.",
        )
