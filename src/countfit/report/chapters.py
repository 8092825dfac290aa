"""The chapters of a report that describe one model: its effects, and its data."""

from countfit.design.smooths.terms import smooth_terms
from countfit.model.fitted import FittedModel
from countfit.plots import caterpillar, curves, distributions, forest, smooths, strength_path
from countfit.plots.observations import Observations
from countfit.plots.series import named
from countfit.plots.style import short
from countfit.report.page import Chapter, PageTable, Pairs, Picture, Text
from countfit.report.pictures import picture
from countfit.report.prominence import prominence
from countfit.report.summary import Section, Summary
from countfit.report.term_tests import slope_count, term_tests

LEVEL = 0.95
MOST_ROWS = 100
MOST_CURVES = 5
MOST_GROUPINGS = 3


def effects_chapter(sample: Observations, summary: Summary) -> Chapter:
    """The chapter with the coefficients, the tests of whole terms, and plots of the effects."""
    estimate = sample.estimate
    chapter = Chapter("Effects")
    chapter.add(Pairs([("Model", summary.title), *summary.model[1:], *summary.statistics]))
    chapter.add(*(PageTable(_for_reading(section, first=not j)) for j, section in enumerate(summary.sections)))
    if estimate.shrinkage is None:
        with chapter.attempt("tests of whole terms"):
            chapter.add(*term_tests(estimate))
    elif estimate.shrinkage.path is not None:
        reading = "How well each strength predicts rows that its fit didn't see. A stronger penalty is further right."
        chapter.add(picture("the choice of strength", reading, strength_path.path, estimate))
    if slope_count(estimate) > 1 and estimate.shrinkage is None:
        null = 0 if estimate.family.parts[0].ratio is None else 1
        reading = (
            f"Each dot is an estimate, and its line the values that the data support. A line that crosses {null} "
            "leaves the direction open. Numeric terms are per unit, so their sizes depend on their units."
        )
        is_long = len(estimate.shown) > 10
        with chapter.attempt("the forest plot"):
            chapter.add(picture("estimates", reading, forest.forest, named([estimate]), None, LEVEL, is_long))
    _add_smooths(chapter, estimate)
    for name in leading_predictors(sample)[:MOST_CURVES]:
        with chapter.attempt(f"the fit by {name}"):
            chapter.add(_curve(sample, name))
    if groupings := [name for name in estimate.latent.groupings if name not in estimate.latent.rhos]:
        reading = "How far each group lies from the typical one. Groups with few rows are drawn towards zero."
        for grouping in groupings[:MOST_GROUPINGS]:
            drawn_effects = (estimate, grouping, None, LEVEL, True)
            chapter.add(picture(f"effects of {grouping}", reading, caterpillar.caterpillar, *drawn_effects))
    return chapter


def data_chapter(sample: Observations, description: str) -> Chapter:
    """The chapter with plots of the response and the leading predictors, before any model."""
    chapter = Chapter("Data", [Text(description)] if description else [])
    names = leading_predictors(sample)
    chapter.add(picture("the response", "How often each value of the response occurs.", distributions.response, sample))
    if names:
        reading = "The rows as they are, with a mean that owes nothing to the model and ignores the other predictors."
        with chapter.attempt("the scatter plot"):
            chapter.add(picture(f"the data against {names[0]}", reading, distributions.scatter, sample, names[0], None))
    for name in names[:MOST_CURVES]:
        reading = "Where the bars are low, the fit rests on few rows."
        with chapter.attempt(f"the distribution of {name}"):
            chapter.add(picture(f"distribution of {name}", reading, distributions.predictor, sample, name, height=2.4))
    if len(names) > MOST_CURVES:
        chapter.add(Text(f"Of the {len(names):,} predictors, plots show those with the clearest effects.", "small"))
    return chapter


def leading_predictors(sample: Observations) -> list[str]:
    """The model's columns, in falling order of their `prominence`."""
    sizes = prominence(sample.estimate)
    return sorted(sample.predictors(), key=lambda name: -sizes.get(name, 0.0))


def _add_smooths(chapter: Chapter, estimate: FittedModel) -> None:
    """Add a picture of each smooth, up to as many as one figure of `plot.smooth()` has."""
    terms = smooth_terms(estimate.design, estimate.family)
    for term in terms[: smooths.MOST_PANELS]:
        marks = "Dots are the rows, and it is grey far from them."
        if len(term.node.arguments) == 1:
            marks = "The band holds point by point, and the marks below it are the rows."
        reading = f"What {short(term.label, 60)} adds to its linear predictor. {marks}"
        with chapter.attempt(f"the plot of {term.label}"):
            chapter.add(picture(f"the smooth {term.label}", reading, smooths.smooth, estimate, term, LEVEL))
    if len(terms) > smooths.MOST_PANELS:
        chapter.add(Text(f"These are the first {smooths.MOST_PANELS} of {len(terms):,} smooths.", "small"))


def _curve(sample: Observations, name: str) -> Picture:
    """The picture of the fit along one predictor."""
    by = _grouping(sample, name)
    at_levels = sample.variable(name).levels is not None
    # A factor's own term fits each level's mean, so those would only hide the estimates.
    data = "none" if at_levels and (by or sample.freq.sum() > curves.RAW_ROWS) else "auto"
    where = "at each level of" if at_levels else "along"
    margin = "interval" if at_levels else "band"
    reading = f"The model's mean {where} {short(name, 60)}."
    if sample.estimate.shrinkage is None:
        reading += f" The {margin} is for that mean, and not for single rows."
    return picture(f"the fit by {name}", reading, curves.curve, named([sample.estimate]), name, by, data, None, LEVEL)


def _grouping(sample: Observations, name: str) -> str | None:
    """A factor of few levels that this column interacts with, if any. One curve would hide that interaction."""
    terms = ({n for node in term.variables for n in node.names} for term in sample.spec.sides["mean"].terms)
    partners = {other for term in terms if name in term for other in term} - {name}
    few = (
        other for other in sample.predictors() if other in partners and 0 < len(sample.variable(other).levels or ()) < 6
    )
    return None if sample.family.categories else next(few, None)


def _for_reading(section: Section, first: bool) -> Section:
    """A table of coefficients for a page: ratios first, cut if long, and explained if it is the `first`."""
    ratio = next((name for name in section.header if name.endswith(("ratio", "means"))), None)
    has_tests = "p" in section.header
    sentences = [section.reading]
    if first and ratio and not has_tests:
        sentences.append(f"The {ratio} is exp(estimate): the factor for a rise of one unit, or for having a level.")
    elif first and ratio:
        sentences.append(
            f"The {ratio} is exp(estimate): the factor for a rise of one unit, or for a level against the reference "
            "level, with the other terms held. At 1 there is no difference."
        )
    elif first:
        sentences.append("An estimate is the change in the linear predictor for a rise of one unit, or for a level.")
    if len(section.rows) > MOST_ROWS:
        sentences.append(f"These are the first {MOST_ROWS} of {len(section.rows):,} rows; fit.table() has them all.")
    # What a reader came for goes first, where a phone shows it.
    leading = ["", ratio, *(["95% interval", "p"] if has_tests else [])] if ratio else []
    order = [section.header.index(name) for name in dict.fromkeys([*leading, *section.header])]
    header, *rows = ([row[j] for j in order] for row in (section.header, *section.rows[:MOST_ROWS]))
    return Section(section.title or "Coefficients", header, rows, " ".join(sentences).strip())
