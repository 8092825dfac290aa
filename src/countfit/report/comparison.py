"""The chapter of an analysis's report that sets its models side by side."""

import re
from collections.abc import Iterator, Sequence

from countfit.plots import forest, frequencies
from countfit.plots.series import Model
from countfit.report.page import Chapter, Items, PageTable, Text
from countfit.report.pictures import picture
from countfit.report.recommendation import Recommendation
from countfit.report.summary import Section

MOST_EFFECT_PLOTS = 3
EFFECT_READING = (
    "The change in the mean for a rise of one unit, or against the reference level, averaged over the rows, with its "
    "standard error."
)
MEANINGS = {
    "BIC": "Lower AIC and BIC are better, and a gap under 2 is no evidence.",
    "X2/df": "X2/df should be near 1.",
    "zeros": "The zeros are those that each model expects.",
}


def comparison_chapter(found: Recommendation) -> Chapter:
    """The chapter with the table of all models, and each effect under each of them."""
    chapter = Chapter("Comparison")
    header, *rows = found.comparison
    # The verdict goes first, where a phone shows it.
    rows = [[name, status, *row] for (name, *row), status in zip(rows, found.statuses, strict=True)]
    reading = " ".join(meaning for heading, meaning in MEANINGS.items() if heading in header)
    section = Section(
        "The repaired model in each family" if found.steps else "The models",
        ["", "verdict", *header[1:]],
        rows,
        reading,
    )
    chapter.add(PageTable(section, list(found.estimates).index(found.name), [1]))
    if glossary := _glossary(found):
        chapter.add(Text(glossary, "small"))
    for title, items in (("Couldn't be fitted", found.failures), ("Not tried", found.skipped)):
        if items:
            chapter.add(Text(title, "heading"), Items(items))
    do_effects_differ = any(row[1:] != table[1][1:] for table in found.effect_tables for row in table[2:])
    if len(found.estimates) > 1 and found.effect_tables and not do_effects_differ:
        chapter.add(Text("The effects and their standard errors are the same in every family."))
    if do_effects_differ:
        chapter.add(Text("How the effects move across families", "heading"), Text(found.effects_verdict))
        reading = f"{EFFECT_READING} Unlike a coefficient, it means the same in every family."
        chapter.add(*effect_tables(found.effect_tables, found.name, reading))
    if (shown := _contrasting(found)) and shown[0][1].family.support == "counts":
        reading = "The bars are the data. A model that suits them has its dots near their tops."
        with chapter.attempt("the expected frequencies"):
            chapter.add(picture("expected frequencies", reading, frequencies.frequencies, shown, None))
    if do_effects_differ and not found.steps:
        strength = found.effects.xs(found.name, level="model")["statistic"].abs().dropna()
        reading = "The average effect of {} under each model. Where the lines agree, the family doesn't matter for it."
        for effect in strength.nlargest(MOST_EFFECT_PLOTS).index:
            drawn = (found.effects.loc[effect], effect, found.name)
            chapter.add(picture(f"{effect} by model", reading.format(effect), forest.across_models, *drawn))
    return chapter


def effect_tables(tables: Sequence[list[list[str]]], marked: str, reading: str) -> Iterator[PageTable]:
    """Tables of effects by model, in which one model is `marked`. The `reading` follows the last."""
    for table in tables:
        names = [row[0] for row in table[1:]]
        cells = [[cell or "no value" for cell in row] for row in table[1:]]
        yield PageTable(Section("", table[0], cells, reading if table is tables[-1] else ""), names.index(marked))


def _glossary(found: Recommendation) -> str:
    """A sentence that spells out the families whose names are abbreviations; empty if there is none."""
    labels = {each.family.name: each.family.label for each in found.estimates.values()}
    spelled = {
        name: label
        for name, label in labels.items()
        if label and re.sub("[-_ ]", "", label.lower()) != name.replace("_", "")
    }
    if not spelled:
        return ""
    return "; ".join(f"{name} is {label}" for name, label in spelled.items()) + "."


def _contrasting(found: Recommendation) -> list[Model]:
    """The recommended model, the plainest, and the best other one that isn't the same fit under another name."""
    full = {name: each for name, each in found.estimates.items() if each.loglik is not None}
    names = [found.name, *list(full)[:1], *sorted(full, key=lambda name: full[name].bic or 0.0)]
    by_fit: dict[float, Model] = {}
    for name in filter(full.__contains__, names):
        by_fit.setdefault(round(full[name].loglik or 0.0, 2), (name, full[name]))
    chosen = [name for name, _ in by_fit.values()][:3]
    return [(name, each) for name, each in full.items() if name in chosen]
