"""The content of a fit's summary, apart from how it is laid out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite

import numpy as np

from countfit.errors import counted
from countfit.families import Part
from countfit.families.scale_parameter import is_linear_normal
from countfit.inference.coefficients import coefficient_columns
from countfit.inference.labels import reference_levels
from countfit.model.fitted import FittedModel
from countfit.model.smooths.table import smooth_rows
from countfit.notes import Note
from countfit.numerals import df_text, digits_to_part, fixed, number, p_text
from countfit.report.shrinkage import shrinkage_lines

# From here t is as good as z, and the degrees of freedom aren't worth their width.
LARGE_DF = 1000
# A part of a lasso with more coefficients than this lists only those that aren't zero.
LISTED_WITH_ZEROS = 30
# A shrunk term with more than the first number of coefficients lists only the second number, which are its largest.
LONG_TERM = 30
LISTED_OF_LONG_TERM = 10
INPUT_TITLES = {"freq": "Frequencies", "sampling_weights": "Sampling weights", "fpc": "Finite population"}


@dataclass(frozen=True)
class Section:
    """A table whose first column holds labels, with a sentence on how to read it."""

    title: str
    header: list[str]
    rows: list[list[str]]
    reading: str = ""


@dataclass(frozen=True)
class Summary:
    """A fit's summary as text: labelled lines on the `model`, tables, labelled `statistics`, and notes."""

    title: str
    model: list[tuple[str, str]]
    sections: list[Section]
    statistics: list[tuple[str, str]]
    notes: list[str]


def summarize(estimate: FittedModel, notes: Sequence[Note]) -> Summary:
    """The summary of a fit, with a table for each part of the model that has coefficients."""
    family = estimate.family
    sections = [
        (_section if estimate.shrinkage is None else _shrunk_section)(estimate, part, span)
        for part, span in zip(family.parts, estimate.design.spans, strict=True)
        if span.start not in estimate.constants and not estimate.design.in_smooths[span].all()
    ]
    if estimate.design.smooths:
        sections.append(_smooth_section(estimate))
    model = f"{family.title} {estimate.latent.qualifier}".rstrip()
    title = f"{model}, {family.link.name} link"
    if estimate.latent.groupings:
        sections.append(_random_section(estimate))
    messages = [note.message for note in (*estimate.corrections, *notes)]
    return Summary(title, list(_model(estimate)), sections, list(_statistics(estimate)), messages)


def _model(estimate: FittedModel) -> Iterator[tuple[str, str]]:
    """The labelled lines above the tables, which say what was fitted to what."""
    design = estimate.design
    options = estimate.options
    yield "Formula", " ".join(estimate.formula.split())
    if options.dispersion:
        yield "Dispersion", options.dispersion
    if design.spec.subset is not None:
        yield "Domain" if options.is_survey else "Subset", design.spec.subset.label
    for name, node in (*design.spec.inputs.items(), ("strata", design.spec.strata)):
        if name != "trials" and node is not None:
            title = INPUT_TITLES.get(name, name.capitalize())
            yield title, node.label if isinstance(getattr(options, name), str) else "as given"
    if (levels := design.response_levels) and not estimate.family.categories:
        yield "Event", f"{levels[1]} (against {levels[0]})"
    if estimate.shrinkage is not None:
        yield from shrinkage_lines(estimate)
    elif estimate.penalty and not design.smooths:
        yield "Penalty", f"{estimate.penalty.label}, which the fit statistics leave out"
    if design.spec.absorbed:
        factors = (design.groups[node.key] for node in design.spec.absorbed)
        yield "Absorbed", ", ".join(f"{v.label} ({counted(v.level_count, 'level')})" for v in factors)
    yield "Observations", f"{estimate.nobs:,}"
    if working := estimate.latent.working_variance:
        yield "Clusters", f"{working.clusters:,}"
    if estimate.latent.groupings:
        groups = [f"{label} ({counted(count, 'level')})" for label, count in estimate.latent.groupings.items()]
        yield "Groups", ", ".join(groups)
        points = estimate.latent.points
        how = f"adaptive quadrature, {points} points" if points > 1 else estimate.latent.approximation
        yield "Likelihood", "exact" if is_linear_normal(estimate.family) else how
    if references := reference_levels(estimate):
        yield "Reference levels", ", ".join(f"{label} = {level}" for label, level in references.items())


def _section(estimate: FittedModel, part: Part, span: slice) -> Section:
    """The table of one part's coefficients, which are those in `span`."""
    positions = span.start + np.flatnonzero(~estimate.design.in_smooths[span])
    names = [estimate.names[j].removeprefix(part.prefix) for j in positions.tolist()]
    table = coefficient_columns(estimate, positions)
    is_t = bool(np.isfinite(estimate.df.each[positions]).any())
    has_own_df = is_t and estimate.df.own is not None
    header = ["", "estimate", "std. error", "t" if is_t else "z", "p"]
    header += [part.ratio, "95% interval"] if part.ratio else ["95% interval"]
    with np.errstate(over="ignore"):
        scaled = np.exp(table[[0, 4, 5]]) if part.ratio else table[[0, 4, 5]]
    rows = []
    columns = np.vstack([table[:4], scaled]).tolist()
    for name, value, error, statistic, p, ratio, low, high in zip(names, *columns, strict=True):
        has_test = isfinite(error) or not np.isnan(p)
        cells = [number(error) if isfinite(error) else "", *([fixed(statistic), p_text(p)] if has_test else ["", ""])]
        shown = partial(number, digits=digits_to_part(low, high)) if part.ratio else number
        interval = f"{shown(low)} to {shown(high)}" if has_test else ""
        rows.append([name, number(value), *cells, *([shown(ratio)] if part.ratio else []), interval])
    if has_own_df:
        header.insert(4, "df")
        for row, df in zip(rows, estimate.df.each[positions], strict=True):
            row.insert(4, "" if not row[2] else number(df, 3) if df < LARGE_DF else f">{LARGE_DF - 1}")
    return Section(part.title, header, rows, part.reading)


def _shrunk_section(estimate: FittedModel, part: Part, span: slice) -> Section:
    """The table of one part of a ridge, lasso or elastic net. A long one leaves out zeros and small coefficients."""
    values = estimate.coefficients[span]
    is_shown = (values != 0) | (len(values) <= LISTED_WITH_ZEROS)
    unlisted = [] if is_shown.all() else [f"{counted(int((~is_shown).sum()), 'coefficient')} of 0"]
    layout = estimate.design.layouts[estimate.design.spans.index(span)]
    for piece, own in zip(layout.pieces, layout.spans, strict=True):
        positions = own.start + np.flatnonzero(is_shown[own])
        if piece.term.is_penalized and len(positions) > LONG_TERM:
            smaller = positions[np.argsort(-np.abs(values[positions]), kind="stable")[LISTED_OF_LONG_TERM:]]
            is_shown[smaller] = False
            low, high = (number(end, 2) for end in (values[smaller].min(), values[smaller].max()))
            unlisted.append(f"the {len(smaller):,} smaller ones of {piece.term.label}, from {low} to {high}")
    shown = np.flatnonzero(is_shown)
    with np.errstate(over="ignore"):
        columns = [values, np.exp(values)] if part.ratio else [values]
    names = estimate.names[span]
    rows = [[names[j].removeprefix(part.prefix), *(number(column[j]) for column in columns)] for j in shown]
    reading = f"{part.reading} Not listed: {'; '.join(unlisted)}." if unlisted else part.reading
    return Section(part.title, ["", "estimate", *filter(None, [part.ratio])], rows, reading.strip())


def _smooth_section(estimate: FittedModel) -> Section:
    """The table of the smooths' effective degrees of freedom and tests."""
    rows = []
    for label, row in smooth_rows(estimate).items():
        test = [fixed(row.statistic), p_text(row.p_value)] if isfinite(row.p_value) else ["", ""]
        rows.append([label, fixed(row.edf), str(row.k), *test])
    reading = "REML chose the smoothness; an edf of 1 is a straight line. The test is that the whole term is zero."
    return Section("Smooth terms", ["", "edf", "k", "chi-square", "p"], rows, reading)


def _random_section(estimate: FittedModel) -> Section:
    """The table of the random effects' standard deviations and correlations."""
    table = estimate.random_table(0.95)
    rows = []
    for name, (value, error, low, high) in zip(table.index, table.to_numpy(), strict=True):
        cells = [number(error), f"{number(low)} to {number(high)}"] if np.isfinite(error) else ["", ""]
        rows.append([name, number(value), *cells])
    reading = (
        f"Standard deviations are on the {estimate.family.link.name} scale. The coefficients compare rows with the "
        "same random effects."
    )
    return Section("Random effects", ["", "estimate", "std. error", "95% interval"], rows, reading)


def _statistics(estimate: FittedModel) -> Iterator[tuple[str, str]]:
    """The labelled lines below the tables: the variance, its parameters, and the measures of fit."""
    family = estimate.family
    df = estimate.df_resid
    if family.variance_formula:
        scaled = estimate.has_scale
        formula = (
            f"scale * ({family.variance_formula})"
            if "+" in family.variance_formula
            else f"scale * {family.variance_formula}"
        )
        label = "Variance" if family.mean_is_linked else "Count variance"
        yield label, formula.removesuffix(" * 1") if scaled else family.variance_formula
    for name, (value, error) in estimate.parameters.items():
        held = " (fixed)" if estimate.options.theta else ""
        yield name, number(value) + (f" (std. error {number(error)})" if isfinite(error) else held)
    if estimate.has_scale:
        # Rows that are fitted exactly leave the scale fewer degrees of freedom than the lines below show.
        divisor = f"{df_text(estimate.df_scale)} df" if estimate.unused_df else "df"
        source = {"pearson": f"Pearson X2 / {divisor}", "deviance": f"deviance / {divisor}"}.get(
            str(estimate.options.scale_rule(family)), "as given"
        )
        source = "Pearson X2 / rows" if estimate.latent.working_variance else source
        yield "Scale", f"{number(estimate.scale)} ({source})"
    if working := estimate.latent.working_variance:
        yield "Correlation", working.in_words()
        if (qic := estimate.latent.qic(estimate)) is not None:
            yield "QIC", fixed(qic)
    # At fitted random effects, these sums have no degrees of freedom to be read against.
    has_df = not estimate.design.spec.random
    if has_df and estimate.deviance is not None:
        yield "Deviance", f"{_total(estimate.deviance)} on {df_text(df)} df"
    if has_df and estimate.pearson_chi2 is not None and not family.categories:
        per_df = f" ({number(estimate.pearson_chi2 / df, 3)} per df)" if round(df, 1) > 0 else ""
        yield "Pearson X2", f"{_total(estimate.pearson_chi2)} on {df_text(df)} df{per_df}"
    if estimate.loglik is not None:
        yield (
            "Log-likelihood",
            f"{fixed(estimate.loglik)} with {_parameters(estimate.parameter_count)}",
        )
        yield "AIC, BIC", f"{fixed(estimate.aic)}, {fixed(estimate.bic)}"
    yield "Standard errors", estimate.estimator.in_words()


def _parameters(count: float) -> str:
    return counted(round(count), "parameter") if count == round(count) else f"{count:,.1f} effective parameters"


def _total(value: float) -> str:
    return fixed(value) if value >= 10 else number(value)
