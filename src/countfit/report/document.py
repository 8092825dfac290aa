"""Whole reports: of one fit, and of an analysis."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from countfit import datasets
from countfit.checking.battery import usual_checks
from countfit.checking.verdict import Check
from countfit.errors import OptionError, counted, joined, listing
from countfit.labels import printable
from countfit.model.fitted import FittedModel
from countfit.notes import Note
from countfit.plots.observations import Observations
from countfit.report.chapters import data_chapter, effects_chapter
from countfit.report.checks import checks_chapter, findings
from countfit.report.comparison import comparison_chapter
from countfit.report.explanation import closing_cautions, explain
from countfit.report.methods import methods, model_name
from countfit.report.page import Chapter, Finding, Items, Text, write_page
from countfit.report.recommendation import Recommendation
from countfit.report.repairs import repairs_chapter
from countfit.report.reproduction import bundled_name, code
from countfit.report.summary import summarize
from countfit.warning import collected_warnings

MOST_SENTENCES = 20
Path = str | os.PathLike[str]


def report_fit(path: Path, estimate: FittedModel, notes: Sequence[Note], title: str | None) -> None:
    """Write the HTML report of one fit."""

    def chapters() -> list[Chapter]:
        checks = usual_checks(estimate, estimate)
        conclusion = Chapter("Conclusion", [Text(_standing(estimate, findings(estimate, checks)), "lead")])
        script = code("fit", estimate.formula, estimate.options.given, estimate, path, title)
        with _cautions(conclusion, [note.message for note in (*notes, *estimate.corrections)]):
            _explained(conclusion, estimate, notes)
            effects, checked, data = _of_model(estimate, notes, checks, "")
        return [conclusion, effects, checked, data, _methods(methods(estimate, checks), script)]

    write_page(path, _title(estimate, title), estimate.formula, _about(estimate), chapters)


def report_analysis(path: Path, found: Recommendation, title: str | None) -> None:
    """Write the HTML report of an analysis, which is that of its best model with the comparison of all."""
    best = found.estimates[found.name]

    def chapters() -> list[Chapter]:
        flagged = _checks_phrase(findings(best, found.checks), passed=False)
        reservation = f" Read its figures with care, as it is flagged at 5% by {flagged}." if flagged else ""
        reservation = reservation if found.is_adequate else ""
        conclusion = Chapter("Conclusion", [Text(found.conclusion + reservation, "lead")])
        script = code("analyze", found.formula, found.options, best, path, title)
        with _cautions(conclusion, found.cautions):
            _explained(conclusion, best, found.notes)
            for subject, sentences in found.reasons.items():
                if sentences:
                    conclusion.add(Text(subject, "heading"), Items(sentences))
            repairs = [repairs_chapter(found)] if found.steps else []
            effects, checked, data = _of_model(best, found.notes, found.checks, found.response)
            compared = comparison_chapter(found)
        checked.blocks.insert(0, Text(_LEVELS.format(model_name(best)), "small"))
        paragraph = methods(best, found.checks, list(found.estimates.values()), found.steps)
        return [conclusion, *repairs, effects, compared, checked, data, _methods(paragraph, script)]

    write_page(path, _title(best, title), found.formula, _about(best), chapters)


_LEVELS = (
    "These are of the {}. A test of the distribution is flagged here at the 5% level. The choice of family is less "
    "quick to object: it needs the 1% level, and a fault large enough to matter."
)


def _title(estimate: FittedModel, title: str | None) -> str:
    """The user's title, or one that names the response."""
    if title is not None and not isinstance(title, str):
        raise OptionError(f"title must be text, not a {type(title).__name__}.")
    assert estimate.design.spec.response is not None
    return title or f"Regression analysis of {listing([estimate.design.spec.response.label])}"


def _about(estimate: FittedModel) -> str:
    """The description and source of the fit's data, if they are a bundled data set; otherwise empty."""
    about = datasets.describe(name) if (name := bundled_name(estimate)) else None
    return f"{about.description} Source: {about.credit}" if about else ""


def _of_model(
    estimate: FittedModel, notes: Sequence[Note], checks: Mapping[str, Check], description: str
) -> tuple[Chapter, Chapter, Chapter]:
    """The chapters on one model's effects, checks and data."""
    sample = Observations(estimate)
    return (
        effects_chapter(sample, summarize(estimate, notes)),
        checks_chapter(sample, checks),
        data_chapter(sample, description),
    )


def _standing(estimate: FittedModel, found: Sequence[Finding]) -> str:
    """The opening sentences, which say how far the checks let the model be trusted."""
    name = model_name(estimate)
    phrase = partial(_checks_phrase, found)
    subject = f"This {name}, fitted to {counted(estimate.nobs, 'observation')},"
    if estimate.shrinkage is not None:
        return f"{subject} is shrunk by {estimate.penalty.label} so as to predict, and has no intervals or tests."
    if phrase(False):
        passed = f" It passes {phrase(True)}." if phrase(True) else ""
        return f"{subject} is flagged by {phrase(False)}, so read the figures below with care; Checks says why.{passed}"
    return f"{subject} passes {phrase(True)}." if phrase(True) else f"{subject} leaves nothing that could be checked."


def _checks_phrase(found: Sequence[Finding], passed: bool) -> str:
    """A phrase that names the checks that passed, or those that didn't; empty if there is none."""
    names = [finding.name.lower() for finding in found if finding.passed is passed]
    if not names:
        return ""
    return f"the {'checks' if len(names) > 1 else 'check'} of {joined(names)}"


def _explained(chapter: Chapter, estimate: FittedModel, notes: Sequence[Note]) -> None:
    """Add the effects in sentences to the chapter, up to a limit."""
    with chapter.attempt("the effects in words"):
        # The corrections are among the notes.
        told = {printable(note.message) for note in estimate.corrections}
        sentences = [sentence for sentence in explain(estimate, notes) if sentence not in told]
        closing = len(list(closing_cautions(estimate, notes)))
        if (more := len(sentences) - MOST_SENTENCES - closing) > 1:
            sentences[MOST_SENTENCES:-closing] = [f"explain() gives {more:,} more such sentences."]
        chapter.add(Text("What the model says", "heading"), Items(sentences))


@contextmanager
def _cautions(chapter: Chapter, known: Sequence[str]) -> Iterator[None]:
    """Add the `known` cautions, and any warning raised inside, since a page's reader never sees the console."""
    with collected_warnings() as raised:
        yield
    if cautions := list(dict.fromkeys([*known, *raised])):
        chapter.add(Text("Notes and cautions", "heading"), Items(cautions))


def _methods(paragraph: str, script: str) -> Chapter:
    return Chapter("Methods", [Text(paragraph), Text("To reproduce this report", "heading"), Text(script, "code")])
