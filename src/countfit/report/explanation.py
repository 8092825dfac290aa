"""The fit in plain sentences: which variables to explain, and what to say around them."""

from collections.abc import Iterator, Sequence
from functools import partial

from countfit.arguments import require_level
from countfit.design.rows import Block
from countfit.effects.axes import RawVariable
from countfit.effects.measures import TYPICAL_GROUP
from countfit.effects.variables import Names, Variables
from countfit.errors import listing
from countfit.families import Eta, Family
from countfit.families.outcome import product
from countfit.families.residuals import flushed
from countfit.labels import printable
from countfit.model.fitted import FittedModel
from countfit.model.predict import rate_unit, readable_unit
from countfit.notes import Note
from countfit.progress import tracked
from countfit.report.explainer import Explainer
from countfit.report.html import render
from countfit.report.prominence import prominence
from countfit.report.shrinkage import dropped_columns
from countfit.report.text import wrapped
from countfit.report.wording import Wording

# A variable with more comparisons than this gets a pointer to the table instead.
MOST_SENTENCES = 12
MOST_WHEN_NAMED = 60
# A ridge or a lasso may have thousands of variables, and only so many of the strongest are explained unasked.
MOST_SHRUNK = 12


class Explanation(tuple[str, ...]):
    """A tuple of sentences about a fit, which prints as a list."""

    def __repr__(self) -> str:
        return "\n".join(line for sentence in self for line in wrapped(sentence, "- "))

    def _repr_html_(self) -> str:
        return render("explanation.html", sentences=self)


def explain(
    estimate: FittedModel, notes: Sequence[Note], names: Names = None, level: float = 0.95, per: float | None = None
) -> Explanation:
    """The fit in sentences: its overall rate if it has an exposure, each variable's effects, and cautions."""
    require_level(level)
    unit = rate_unit(per)
    variables = Variables(estimate, rates=True)
    exposure = variables.exposure
    sentences = []
    if exposure:
        total = estimate.fold(partial(_fitted_total, estimate.family))
        rate = total / variables.total_weight / variables.mean_exposure
        if per is None:
            unit = readable_unit(rate)
    wording = Wording(estimate, level, unit, exposure)
    if exposure:
        sentences.append(wording.overall(rate))
    explainer = Explainer(variables, wording)
    dropped = dropped_columns(estimate) if names is None else set()
    varying = [raw for raw in variables.explanatory if raw.varies and raw.name not in dropped]
    if names is None:
        chosen = [raw for raw in varying if not explainer.is_nuisance(raw)] or varying
        if estimate.shrinkage is not None and len(chosen) > MOST_SHRUNK:
            sizes = prominence(estimate)
            chosen = sorted(chosen, key=lambda raw: -sizes.get(raw.name, 0.0))[:MOST_SHRUNK]
    else:
        chosen = [raw for raw in variables.chosen(names) if raw.varies]
    most = MOST_SENTENCES if names is None else MOST_WHEN_NAMED
    about = [text for raw in tracked(chosen, len(chosen), "Explaining") for text in explainer.about(raw, most)]
    told = {each.name for raw in chosen for each in (raw, *variables.partners(raw.name))}
    if about and (passed := [raw for raw in varying if raw.name not in told]):
        about.append(_adjusted_for(passed, is_default=names is None))
    if left_out := [raw.name for raw in variables.explanatory if raw.name in dropped]:
        about.append(
            f"The penalty leaves out {listing(left_out, 12)}, which doesn't show that there is no association."
        )
    sentences += about or ["The model has no variables to explain."]
    sentences += [note.message for note in estimate.corrections]
    if about:
        sentences += closing_cautions(estimate, notes)
    return Explanation(map(printable, sentences))


def _adjusted_for(passed: Sequence[RawVariable], is_default: bool) -> str:
    """The sentence that names the variables without sentences of their own."""
    names = [f"{raw.name} ({len(raw.axis):,} levels)" if raw.axis and len(raw.axis) > 2 else raw.name for raw in passed]
    first = passed[0]
    call = "ratio" if first.axis and len(first.axis) > MOST_WHEN_NAMED else "explain"
    pointer = f"; {call}({first.name!r}) gives the comparisons for {first.name}" if is_default else ""
    return f"The model also adjusts for {listing(names, 12)}{pointer}."


def _fitted_total(family: Family, block: Block, eta: Eta) -> float:
    return float(flushed(product(family.mean(block.outcome, eta)[()], block.outcome.multiplier).sum()))


def closing_cautions(estimate: FittedModel, notes: Sequence[Note]) -> Iterator[str]:
    """The closing sentences, on what the figures refer to and how far they can be trusted."""
    family = estimate.family
    if "zero" in estimate.design.roles:
        yield "These figures are for the overall mean, which combines the count part and the zero part."
    elif family.smallest_count:
        yield "These figures are for the mean of the positive counts, as the model has no zeros."
    if estimate.design.spec.random:
        yield TYPICAL_GROUP
    if absorbed := estimate.design.spec.absorbed:
        yield f"Each comparison is within the same {' and '.join(node.label for node in absorbed)}."
    if estimate.shrinkage is not None:
        yield "The penalty draws these figures towards no change, so as to predict better. They have no intervals."
    if any(note.code == "overdispersion" for note in notes):
        yield "The counts vary more than this model allows, so its intervals are too narrow; see the fit's notes."
    yield "These are associations in the data, and don't show that one thing causes another."
