"""Fit a formula to data."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from countfit.data.inputs import as_data
from countfit.design.prepare import centred, laid_out_again
from countfit.design.rows import Rows, blas_held
from countfit.design.screening import DataSummary
from countfit.design.streamed.choice import fitting_rows
from countfit.errors import ConvergenceError, FormulaError
from countfit.families import Family
from countfit.formula.syntax import Node
from countfit.latent.kinds import fitter_of
from countfit.model.combinations import idle_time_notes
from countfit.model.corrections import corrected
from countfit.model.corrections.reference import better_references, reference_note, reordered_levels
from countfit.model.corrections.zero_part import (
    confounding_notes,
    exposure_term_note,
    lacking_exposure_term,
    lacking_random_terms,
    random_terms_note,
    term_is_estimable,
)
from countfit.model.covariance import covariance_for
from countfit.model.family_form import family_for
from countfit.model.findings import FINDINGS, examine
from countfit.model.fitted import FittedModel
from countfit.model.offset_mistakes import refuse_repeated_exposure
from countfit.model.options import Options
from countfit.model.specify import require_argument_columns, specify, wanted_names, with_inputs
from countfit.model.starting_values import start_at, start_given
from countfit.notes import Note


class Choices(NamedTuple):
    """What a fit would choose from its own rows, given in its place so that it agrees with another fit.

    `references` takes the place of the `reference` correction. It gives the level to put first, by the factor's key in
    `design.variables`; a level that the rows lack is ignored, and every other factor keeps its first.
    `repeated_random` takes the place of the `zero_part` correction's choice of random terms. None leaves either open.

    The `held` options, such as a strength that was chosen by cross-validation, apply to this fit and not to a later
    `update`. `declined` has the codes of corrections not to make. A model that `is_saved` meets no new refusals.
    """

    references: Mapping[str, Any] | None = None
    repeated_random: Sequence[int] | None = None
    held: Mapping[str, Any] | None = None
    declined: Collection[str] = ()
    is_saved: bool = False


LEFT_OPEN = Choices()


def fit_model(
    formula: str, data: Any, options: Options, choices: Choices = LEFT_OPEN, near: FittedModel | None = None
) -> FittedModel:
    """Read the data, learn the design, and fit.

    With `near`, a fit of the same model without latent effects, it seeks the maximum that that one is at.
    """
    if choices.held:
        estimate = fit_model(formula, data, replace(options, **choices.held), choices._replace(held=None), near)
        return replace(estimate, options=options)
    family = family_for(formula, options.checked_family())
    source = as_data(data, lambda: wanted_names(formula, options), options.encoding)
    with_values, inputs = with_inputs(source, options.by_row)
    spec = specify(formula, options, family, source.names, inputs)
    require_argument_columns(spec, with_values)
    table = with_values.needing(spec.columns)
    source = table if with_values is source else source.needing(spec.columns)
    options.check_model(spec, family)
    rows, family, summary = fitting_rows(spec, table, family)
    source.details.check_codes(spec.levelled)
    if not choices.is_saved:
        _refuse_shared_names(rows, family)
        refuse_repeated_exposure(rows, family)
    assert spec.response is not None
    notes = (*source.details.notes(), *summary.notes(spec.response.label, family), *idle_time_notes(options.given))
    if (repeated_random := choices.repeated_random) is None:
        repeated_random = lacking_random_terms(formula, rows, family) if options.correct else ()

    def fit(options: Options, term: Node | None, references: Mapping[str, Any], *cautions: Note) -> FittedModel:
        own, adjustments = _with_corrected_design(rows, family, summary, term, references, repeated_random)
        estimate = _maximized(formula, options, own, family, source, summary.nobs, (*notes, *cautions), near)
        return replace(estimate, adjustments=adjustments) if adjustments else estimate

    try:
        chosen = choices.references or {}
        if not options.correct:
            estimate = fit(options, None, chosen)
            if not spec.smooths:
                return estimate
            from countfit.model.corrections.basis import with_checked_bases

            return with_checked_bases(estimate, None)
        term = lacking_exposure_term(rows, family) if near is None else near.design.spec.exposure_term
        estimate = fit(options, term, chosen)
        # The fit's own options have no `start`, which would suit only the first design.
        if choices.references is None and (chosen := better_references(estimate)):
            estimate = fit(estimate.options, term, chosen)
        if term is not None and not term_is_estimable(estimate):
            estimate = fit(estimate.options, None, chosen, *confounding_notes(estimate))
        return corrected(_with_better_smooths(estimate, summary) if spec.smooths else estimate, choices.declined)
    except ConvergenceError as error:
        if not family.link.multiplies or not any(node.kind == "name" for node in spec.offsets["mean"]):
            raise
        hint = "The offset is added to the log of the mean: if it is an amount, such as time, give it as exposure=."
        raise ConvergenceError(f"{error} {hint}") from None


def fit_rows(formula: str, options: Options, rows: Rows, family: Family, data: Any, nobs: float) -> FittedModel:
    """The fit to rows whose design is learned, and stays as it is. `data` is what a later `update` fits to."""
    estimate = _maximized(formula, options, rows, family, data, nobs)
    return corrected(estimate) if options.correct else estimate


def _with_corrected_design(
    rows: Rows,
    family: Family,
    summary: DataSummary,
    term: Node | None,
    references: Mapping[str, Any],
    repeated_random: Sequence[int],
) -> tuple[Rows, tuple[Note, ...]]:
    """The rows with these reference levels and these additions to their zero part, and the notes on each."""
    spec = rows.design.spec
    adjustments = []
    if reordered := reordered_levels(rows.design, references):
        summary = replace(summary, levels=summary.levels | reordered)
        adjustments.append(reference_note(rows.design, family, reordered))
    if term is not None:
        spec = spec.with_exposure_term(term)
        adjustments.append(exposure_term_note(term))
    if repeated_random:
        spec = spec.with_repeated_random(repeated_random)
        adjustments.append(random_terms_note(spec))
    return laid_out_again(rows, spec, family, summary) if adjustments else rows, tuple(adjustments)


def _with_better_smooths(first: FittedModel, summary: DataSummary) -> FittedModel:
    """The fit whose smoothness is chosen at a scale that holds, and whose bases are large enough."""
    from countfit.design.smooths.learning import with_smooths
    from countfit.model.corrections.basis import with_checked_bases
    from countfit.model.smooths.choosing import better_scale

    scale, of_scale = better_scale(first)
    adjustments = (*first.adjustments, *of_scale)
    levels = {key: variable.levels for key, variable in first.design.variables.items() if variable.levels}
    summary = replace(summary, levels=summary.levels | levels)
    # Those of the fit itself are found again.
    notes = tuple(note for note in first.notes if note.code not in FINDINGS)

    def refit(growth: Mapping[str, int]) -> FittedModel:
        rows = first.rows
        if growth:
            rows = with_smooths(rows, first.family, summary, growth)
            rows = rows.with_design(centred(rows))
        data = first.trained.data
        estimate = _maximized(first.formula, first.options, rows, first.family, data, first.nobs, notes, scale=scale)
        return replace(estimate, notes=tuple(dict.fromkeys(estimate.notes)), adjustments=adjustments)

    # A larger basis would take up the pattern that rows which aren't independent leave.
    return with_checked_bases(first if scale is None else refit({}), None if first.options.dependence else refit)


def _maximized(
    formula: str,
    options: Options,
    rows: Rows,
    family: Family,
    data: Any,
    nobs: float,
    notes: tuple[Note, ...] = (),
    near: FittedModel | None = None,
    scale: str | float | None = None,
) -> FittedModel:
    """The fit before any correction of its estimates or errors.

    `notes` are about the data. `scale` takes the place of that option in the choice of smoothness.
    """
    estimator = covariance_for(options, rows.design.spec).on(rows)
    estimator.check(rows.design)
    cautions = [] if options.correct else estimator.cautions(rows.design)
    with blas_held(rows):
        fitter = fitter_of(rows.design.spec).prepare(rows, family, options.settings_for(rows.design.spec, scale))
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
    return estimate


def _refuse_shared_names(rows: Rows, family: Family) -> None:
    """Refuse a design in which two coefficients have one name."""
    names = rows.design.names(family)
    if len(set(names)) < len(names):
        shared = Counter(names).most_common(1)[0][0]
        raise FormulaError(f"Two coefficients would be called {shared!r}. Rename or leave out the column in that name.")
