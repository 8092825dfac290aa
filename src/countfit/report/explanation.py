"""The fit in plain sentences: which comparisons to make for each variable, and what to say around them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from countfit.arguments import require_level
from countfit.data.columns import as_numbers
from countfit.design.rows import Block
from countfit.effects import forms
from countfit.effects.measures import TYPICAL_GROUP, link_measure, with_coefficient_rows
from countfit.effects.ratio import Rise, compare
from countfit.effects.typical_values import table_of
from countfit.effects.variables import Axis, RawVariable, Variables
from countfit.errors import DataError, OptionError, listing
from countfit.families import Eta, Family
from countfit.families.outcome import product
from countfit.families.residuals import flushed
from countfit.formula.bases import Sample
from countfit.formula.syntax import Node
from countfit.labels import printable
from countfit.model.fitted import FittedModel
from countfit.model.predict import rate_unit, readable_unit
from countfit.notes import Note
from countfit.progress import tracked
from countfit.report.html import render
from countfit.report.text import wrapped
from countfit.report.wording import Wording, amount, value_text

# A variable with more comparisons than this gets a pointer to the table instead.
MOST_SENTENCES = 12
SAMPLED_ROWS = 100_000


class Explanation(tuple[str, ...]):
    """A tuple of sentences about a fit, which prints as a list."""

    def __repr__(self) -> str:
        return "\n".join(line for sentence in self for line in wrapped(sentence, "- "))

    def _repr_html_(self) -> str:
        return render("explanation.html", sentences=self)


@dataclass(frozen=True)
class Explainer:
    """The chooser of the comparisons that explain each variable of a fit."""

    variables: Variables
    wording: Wording

    def about(self, raw: RawVariable) -> Iterator[str]:
        """The sentences about one variable."""
        variables = self.variables
        name = raw.name
        partners = variables.partners(name)
        continuous = [other for other in partners if other.axis is None]
        # With one continuous partner, a low and a high value of it say more than an average over it.
        at = {other.name: self._typical(other, [0.1, 0.9]) for other in continuous if len(continuous) == 1}
        changes = list(self._changes(raw))
        cells = np.prod([len(at.get(other.name) or other.axis or [0]) for other in partners], dtype=float)
        count = cells * sum(len(subjects) for _, _, subjects in changes)
        if count > MOST_SENTENCES:
            yield f"For {name} there are {count:,.0f} comparisons, too many to spell out; ratio({name!r}) lists them."
            return
        if partners and count:
            yield f"The model lets the association with {name} depend on {listing(p.name for p in partners)}."
        for rise, start, subjects in changes:
            given = at | ({name: start} if start else {})
            measure = self._measure(raw, given)
            try:
                unit = self.wording.unit(measure)
                comparison, columns = compare(variables, raw, rise, given, measure, unit, self.wording.level)
            except (DataError, OptionError) as error:
                yield f"No comparison is made for {name}. {error}"
                return
            # The sentences are read beside the summary's table, and must not contradict it.
            if comparison.linear is not None:
                level = self.wording.level
                columns = with_coefficient_rows(variables.estimate, comparison.linear, unit, columns, level)
            conditions = [*at.values(), *(other.axis for other in partners if other.axis)]
            others = sum(other.varies for other in variables.explanatory) > 1 + len(conditions)
            yield from self.wording.sentences(comparison, columns[-2:], conditions, subjects, others)

    def _changes(self, raw: RawVariable) -> Iterator[tuple[Rise | None, Axis | None, list[str]]]:
        """The changes in a variable to describe: each a rise, its start, and a subject for each comparison."""
        name = raw.name
        seen = raw.seen
        if raw.axis is not None:
            first, *others = (value_text(label) for label in raw.axis.labels)
            lead = f"{name} in " if raw.kind == "steps" and first.startswith(("(", "[")) else f"{name} = "
            lead = "" if raw.kind == "steps" and first.removeprefix("not ").startswith(name) else lead
            if others:
                yield None, None, [f"having {lead}{other} rather than {first}" for other in others]
        elif self._has_form(raw, forms.is_linear):
            size = _round_step(seen.spread, seen.high - seen.low)
            days = ""
            if np.asarray(seen.example).dtype.kind in "Mm":
                days = " day" if size == 1 else " days"
            yield Rise(by=size), None, [f"a rise of {amount(size)}{days} in {name}"]
        elif seen.low > 0 and self._has_form(raw, forms.is_logarithmic):
            yield Rise(times=1.1), None, [f"a 10% higher {name}"]
        else:
            # A curve may rise and then fall, which one average would hide.
            points = self._typical(raw, [0.1, 0.5, 0.9])
            numbers = as_numbers(np.asarray(points.values))
            for j, (low, high) in enumerate(pairwise(points.labels)):
                start = Axis(name, points.values[j : j + 1], [low])
                subject = f"a rise in {name} from {value_text(low)} to {value_text(high)}"
                yield Rise(by=numbers[j + 1] - numbers[j]), start, [subject]

    def _has_form(self, raw: RawVariable, form: Callable[[Node, str], bool]) -> bool:
        """Whether each term has the variable in at most one expression, which is of this form."""
        nodes = (
            [n for n in term.variables if forms.depends(n, raw.name)] for _, term in self.variables.terms_with(raw.name)
        )
        return all(len(own) <= 1 and all(form(node, raw.name) for node in own) for own in nodes)

    def _measure(self, raw: RawVariable, given: dict[str, Axis]) -> str:
        """The measure to compare by: the link's own, so that an odds ratio is told as one; else the plainest."""
        natural = link_measure(self.variables)
        family = self.variables.estimate.family
        if natural == "odds" and any(p.axis is None and p.name not in given for p in self.variables.partners(raw.name)):
            natural = None
        return natural or ("ratio" if family.support == "counts" or family.mean_range == (0, np.inf) else "difference")

    def _typical(self, raw: RawVariable, shares: list[float]) -> Axis:
        """The variable's quantiles at these shares, rounded for reading but within the data's range."""
        rows = self.variables.estimate.rows.sample(SAMPLED_ROWS)
        seen = raw.seen
        values = rows.collect(lambda block: as_numbers(np.asarray(table_of(block)[raw.name])))
        obs = rows.outcome()
        points = np.array(Sample(values, product(obs.freq, obs.trials)).quantiles(np.array(shares)))
        if points[0] == points[-1]:
            points = np.array([seen.low, seen.high])
        if np.array_equal(values, np.rint(values)):
            points = np.rint(points)
        gaps = np.diff(np.unique(points))
        digits = 1 - int(np.floor(np.log10(gaps.min()))) if len(gaps) else 15
        rounded = np.round(points, digits)
        points = np.unique(np.where((rounded < seen.low) | (rounded > seen.high), points, rounded))
        column = raw.column(points)
        return Axis(raw.name, column, list(np.asarray(column)))


def explain(estimate: FittedModel, notes: Sequence[Note], level: float = 0.95, per: float | None = None) -> Explanation:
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
    chosen = [raw for raw in variables.explanatory if raw.varies]
    about = [sentence for raw in tracked(chosen, len(chosen), "Explaining") for sentence in explainer.about(raw)]
    sentences += about or ["The model has no variables to explain."]
    sentences += [note.message for note in estimate.corrections]
    if about:
        sentences += _cautions(estimate, notes)
    return Explanation(map(printable, sentences))


def _fitted_total(family: Family, block: Block, eta: Eta) -> float:
    return float(flushed(product(family.mean(block.outcome, eta)[()], block.outcome.multiplier).sum()))


def _cautions(estimate: FittedModel, notes: Sequence[Note]) -> Iterator[str]:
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
    if any(note.code == "overdispersion" for note in notes):
        yield "The counts vary more than this model allows, so its intervals are too narrow; see the fit's notes."
    yield "These are associations in the data, and don't show that one thing causes another."


def _round_step(spread: float, extent: float) -> float:
    """The rise to describe: one unit, or a power of ten where one is beyond the data's range or lost in it."""
    return 1.0 if not spread or (extent >= 1 and spread < 20) else 10.0 ** np.floor(np.log10(spread))
