"""The chapter of an analysis's report on the user's model and its repairs."""

from countfit.plots import autocorrelation, linearity
from countfit.plots.observations import Observations
from countfit.report.chapters import LEVEL
from countfit.report.checks import has_series
from countfit.report.comparison import effect_tables
from countfit.report.page import Chapter, Pairs, Text
from countfit.report.pictures import picture
from countfit.report.recommendation import Recommendation

MOST_CURVES = 3
TITLES = {
    "curvature": "A curved effect",
    "exposure": "An exposure that isn't proportional",
    "series": "Serial correlation",
    "grouping": "Groups of related rows",
}


def repairs_chapter(found: Recommendation) -> Chapter:
    """The chapter with the evidence for each repair, and the effects before and after it."""
    chapter = Chapter("Repairs", [Pairs([("As given", found.steps[0].model), ("Repaired", found.steps[-1].model)])])
    for number, step in enumerate((step for step in found.steps if step.evidence), 1):
        chapter.add(
            Text(f"{number}. {TITLES[step.kind]}", "heading"), Text(f"{step.evidence} Repaired with {step.change}.")
        )
    _add_evidence(chapter, found)
    if not found.step_tables:
        return chapter
    last = found.steps[-1].label
    chapter.add(Text("How the effects moved", "heading"), Text(found.steps_verdict))
    reading = (
        f"The {found.measure} of the means for each change, with its 95% interval. For a curve it is an average over "
        "the rows. Each model keeps the repairs above it."
    )
    chapter.add(*effect_tables(found.step_tables, last, reading))
    return chapter


def _add_evidence(chapter: Chapter, found: Recommendation) -> None:
    """Add the plots of the user's model that show a curve or a correlated series."""
    sample = Observations(found.original)
    curved = [step.column for step in found.steps if step.kind == "curvature" and step.column in sample.predictors()]
    for name in curved[:MOST_CURVES]:
        reading = "The model as given. The bins bend away from its line."
        with chapter.attempt(f"the curvature in {name}"):
            chapter.add(picture(f"the curvature in {name}", reading, linearity.linearity, sample, name, None, LEVEL))
    is_series = any(step.kind == "series" for step in found.steps)
    if is_series and has_series(found.original):
        reading = "The model as given. For independent rows, the dots would lie in the band."
        chapter.add(picture("the correlation as given", reading, autocorrelation.searched_acf, found.original, LEVEL))
