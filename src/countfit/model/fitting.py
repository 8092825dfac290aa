"""Fit a formula to data."""

from collections import Counter
from dataclasses import replace
from typing import Any

from countfit.data.inputs import as_data
from countfit.design.rows import Rows, blas_held
from countfit.design.streamed.rows import fitting_rows
from countfit.errors import ConvergenceError, FormulaError
from countfit.families import Family
from countfit.latent.kinds import kind_of
from countfit.model.corrections import corrected
from countfit.model.covariance import covariance_for
from countfit.model.exposure import refuse_repeated_exposure
from countfit.model.findings import examine
from countfit.model.fitted import FittedModel
from countfit.model.iterations import start_at, start_given
from countfit.model.options import Options
from countfit.model.specify import specify, wanted_names, with_inputs
from countfit.notes import Note


def fit_model(
    formula: str, data: Any, options: Options, is_saved: bool = False, near: FittedModel | None = None
) -> FittedModel:
    """Read the data, learn the design, and fit. A model that `is_saved` is refitted as it was, without new refusals.

    With `near`, a fit of the same model without latent effects, it seeks the maximum that that one is at.
    """
    family = options.checked_family()
    source = as_data(data, lambda: wanted_names(formula, options), options.encoding)
    with_values, inputs = with_inputs(source, options.by_row)
    spec = specify(formula, options, family, source.names, inputs)
    table = with_values.needing(spec.columns)
    source = table if with_values is source else source.needing(spec.columns)
    options.check_latent(kind_of(spec), family)
    rows, family, summary = fitting_rows(spec, table, family)
    source.details.check_codes(spec.levelled)
    if not is_saved:
        _refuse_shared_names(rows, family)
        refuse_repeated_exposure(rows, family)
    assert spec.response is not None
    notes = (*source.details.notes(), *summary.notes(spec.response.label, family))
    try:
        return fit_rows(formula, options, rows, family, source, summary.nobs, notes, near)
    except ConvergenceError as error:
        if not family.link.multiplies or not any(node.kind == "name" for node in spec.offsets["mean"]):
            raise
        hint = "The offset is added to the log of the mean: if it is an amount, such as time, give it as exposure=."
        raise ConvergenceError(f"{error} {hint}") from None


def fit_rows(
    formula: str,
    options: Options,
    rows: Rows,
    family: Family,
    data: Any,
    nobs: float,
    notes: tuple[Note, ...] = (),
    near: FittedModel | None = None,
) -> FittedModel:
    """The fit to rows whose design is learned. `data` is what a later `update` fits to, and `notes` are about it."""
    estimator = covariance_for(options, rows.design.spec)
    estimator.check(rows.design)
    cautions = [] if options.correct else estimator.cautions(rows.design)
    with blas_held(rows):
        fitter = kind_of(rows.design.spec).fitter.prepare(rows, family, options.settings)
        if near is not None:
            values = near.design.to_user(near.likelihood.subspace.point(near.free))
            solution = fitter.solve(start=start_at(fitter.problem, values), explore=False)
        else:
            start = None if options.start is None else start_given(fitter.problem, options.start)
            solution = fitter.solve(start=start, scoring=options.method == "fisher")
        solution, findings = examine(solution)
    if options.start is not None:
        # A start suits only this fit, so it is neither saved nor passed on to refits.
        options = replace(options, start=None)
    estimate = FittedModel.at(solution, formula, options, estimator, data, nobs, (*notes, *findings, *cautions))
    if of_latent := estimate.latent.notes(estimate):
        estimate = replace(estimate, notes=(*estimate.notes, *of_latent))
    return corrected(estimate) if options.correct else estimate


def _refuse_shared_names(rows: Rows, family: Family) -> None:
    names = rows.design.names(family)
    if len(set(names)) < len(names):
        shared = Counter(names).most_common(1)[0][0]
        raise FormulaError(f"Two coefficients would be called {shared!r}. Rename or leave out the column in that name.")
