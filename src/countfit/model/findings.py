"""Notes on what a fit ran into: aliased columns, separation and boundaries."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from countfit.design.rows import Block
from countfit.errors import counted, listing
from countfit.latent.fitter import Solution
from countfit.model.offset_mistakes import offset_notes
from countfit.notes import Note
from countfit.numerics.types import Array
from countfit.solver.likelihood import Likelihood
from countfit.solver.newton_run import Optimum
from countfit.solver.problem import Problem

# The codes of the notes that depend on the maximum, and not only on the data.
FINDINGS = ("aliased", "boundary", "separation", "undetermined", "approximation")


class Marked(NamedTuple):
    """How many rows are marked, and the first few."""

    total: int
    first: Array


def examine(solution: Solution) -> tuple[Solution, list[Note]]:
    """The solution, with any part that has vanished from the model marked so, and the notes on it."""
    problem = solution.fitter.problem
    optimum = solution.optimum
    family = problem.family
    notes = []
    design = problem.subspace.design
    # A smooth whose straight line another term has already, as in x + s(x), just does without it.
    if len(problem.aliased) and len(shown := problem.aliased[~design.in_smooths[problem.aliased]]):
        names = design.names(family)
        aliased = [names[j] for j in np.sort(shown)]
        message = (
            f"NaN for {listing(aliased, 8)}: such a column {solution.latent.aliasing}, and can't be estimated. "
            "The rest is the fit without it."
        )
        notes.append(Note("aliased", message))
    if optimum.likelihood.limit:
        optimum, found = _limit_notes(problem, optimum)
        notes += found
    likelihood = optimum.likelihood
    free = optimum.free
    if likelihood.active_tolerance and (marked := problem.rows.fold(partial(_on_edge, likelihood, free), _both)).total:
        message = (
            f"The maximum is on the edge of what the {family.link.name} link allows: the mean is at its limit in "
            f"{problem.rows.describe(marked.first, marked.total)}. Standard errors hold those rows there."
        )
        notes.append(Note("boundary", message))
    if family.has_caveats:
        caveats = problem.rows.fold(
            lambda block: family.caveats(block.outcome, likelihood.predictors(block, free)), list.__add__
        )
        notes += dict.fromkeys(caveats)
    return solution._replace(optimum=optimum), [*notes, *offset_notes(problem.subsamples[0], optimum)]


def _limit_notes(problem: Problem, optimum: Optimum) -> tuple[Optimum, list[Note]]:
    rows = problem.rows
    family = problem.family
    design = problem.subspace.design
    limit = optimum.likelihood.limit
    names = np.array(design.names(family), dtype=object)

    def diverging(block: Block, chosen: list[int], side: int = 0) -> Marked:
        rates = [np.broadcast_to(optimum.likelihood.divergence_rate(block)[k], len(block)) for k in chosen]
        return _marked(block, np.any([side * rate > 0 if side else rate != 0 for rate in rates], axis=0))

    notes = []
    separated = []
    for k, span in enumerate(design.spans):
        if not (limit.directions[:, span].any() or limit.null_directions[:, span].any()):
            continue
        for side in (-1, 1):
            meaning = family.boundary(k, side)
            if meaning and rows.fold(partial(diverging, chosen=[k], side=side), _both).total == rows.count:
                notes.append(Note("boundary", meaning))
                if design.layouts[k].has_intercept and not design.layouts[k].constant:
                    limit = limit.with_part_vanished(span, side)
                break
        else:
            separated.append(k)
    signs = limit.signs(design)
    for code, chosen in (
        ("separation", [k for k in separated if family.parts[k].role != "dispersion"]),
        ("boundary", [k for k in separated if family.parts[k].role == "dispersion"]),
    ):
        if chosen:
            own = np.concatenate([np.arange(design.size)[design.spans[k]] for k in chosen])
            marked = rows.fold(partial(diverging, chosen=chosen), _both)
            where = rows.describe(marked.first, marked.total) if marked.total else ""
            notes.append(_limit_note(code, names[own], signs[own], where))
    return replace(optimum, likelihood=replace(optimum.likelihood, limit=limit)), notes


def _limit_note(code: str, names: Array, signs: Array, where: str) -> Note:
    infinite = [
        f"{name} is {'+' if sign > 0 else '-'}inf" for name, sign in zip(names, signs, strict=True) if abs(sign) == 1
    ]
    unknown = names[np.isnan(signs)]
    left_open = ""
    if len(unknown):
        left_open = f" The data leave {counted(len(unknown), 'estimate')} open, as NaN: {listing(unknown)}."
    if not where:
        return Note("undetermined", f"Several sets of estimates fit equally well.{left_open} Use a simpler model.")
    cause = "fit is perfect or at its limit" if code == "separation" else "dispersion is at its limit"
    found = f", so {listing(infinite)}" if infinite else ""
    return Note(
        code,
        f"The {cause} in {where}{found}.{left_open} The other estimates are their exact limits. "
        "Only likelihood-ratio tests and profile intervals apply to the infinite ones, unless you merge sparse levels.",
    )


def _on_edge(likelihood: Likelihood, free: Array, block: Block) -> Marked:
    eta = np.broadcast_to(likelihood.predictors(block, free)[0], len(block))
    return _marked(block, likelihood.on_bound(eta))


def _marked(block: Block, mask: Array) -> Marked:
    positions = np.flatnonzero(mask)
    return Marked(len(positions), block.start + positions[:5])


def _both(first: Marked, second: Marked) -> Marked:
    return Marked(first.total + second.total, np.concatenate([first.first, second.first])[:5])
