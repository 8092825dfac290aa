"""The wording of one comparison as a sentence, in the terms of the fit's response."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from countfit.effects.axes import Axis, value_text
from countfit.effects.measures import Comparison
from countfit.model.exposure import Exposure
from countfit.model.fitted import FittedModel
from countfit.numerals import number
from countfit.numerics.types import Array

# From this ratio, "3.1 times" reads better than "210% more".
LARGE_RATIO = 2.0


class Clause(NamedTuple):
    """One comparison in words. It holds in a `place`, such as "g = a", and its `text` may close with the `ending`."""

    place: str
    outcome: str
    text: str
    ending: str = ""

    def sentence(self) -> str:
        text = f"where {self.place}, {self.text}" if self.place else self.text
        return f"{text[0].upper()}{text[1:]}."


@dataclass(frozen=True)
class Wording:
    """The writer of sentences about one fit.

    Intervals have this confidence `level`, and rates are `per` so many units of the `exposure`.
    """

    estimate: FittedModel
    level: float
    per: float
    exposure: Exposure

    def unit(self, measure: str) -> float:
        """The factor that multiplies a difference. Probabilities are told in percentage points."""
        if measure != "difference":
            return 1.0
        if self._is_chance:
            return 100.0
        return self.per if self.exposure else 1.0

    def overall(self, rate: float) -> str:
        """The sentence that gives the fitted rate over all the rows."""
        return (
            f"Over all the rows, the model puts {self._response} at {number(rate * self.per, 3)}{self._per(self.per)}."
        )

    def clauses(
        self,
        comparison: Comparison,
        intervals: Array,
        conditions: Sequence[Axis],
        subjects: Sequence[str],
        has_others: bool,
    ) -> Iterator[Clause]:
        """A clause for each combination of the `conditions`, each subject, and each level of a multinomial.

        `intervals` (2, comparisons) are the ends of the confidence intervals.
        """
        places = product(*([f"{axis.name} = {value_text(label)}" for label in axis.labels] for axis in conditions))
        outcomes = self.outcomes(comparison.measure)
        cases = product(places, subjects, outcomes)
        for j, ((place, subject, outcome), value, ends) in enumerate(
            zip(cases, comparison.values.ravel(), intervals.T.tolist(), strict=True)
        ):
            ending = ", on average over the rows" if comparison.is_averaged else ""
            if comparison.is_averaged and (rows := comparison.rows[j // len(outcomes)]):
                ending += f" with {rows}"
            if has_others:
                ending += ", other terms fixed"
            text = self._statement(subject, outcome, comparison.measure, value, ends, ending)
            yield Clause(" and ".join(place), outcome, text, ending)

    def _statement(self, subject: str, outcome: str, measure: str, value: float, ends: list[float], ending: str) -> str:
        """One comparison as a clause: what change in the `outcome` goes with the `subject`, and how surely."""
        if np.isnan(value):
            return f"these data can't tell what change in {outcome} goes with {subject}"
        if np.isinf(value):
            direction = "rise" if value > 0 else "fall"
            finding = f"{subject} goes with a {direction} in {outcome} that has no finite estimate"
            finding += ", as the fit is at a limit there"
            end = ends[0] if value > 0 else ends[1]
            if not np.isfinite(end):
                return f"{finding}; a likelihood-ratio test or a profile interval can weigh the evidence"
            reach = f"{100 * self.level:.10g}% CI ends at {self._change(outcome, measure, end, [end, end])[0]}"
            return f"{finding} ({reach})" if end * value > 0 else f"{finding}, but it may be chance ({reach})"
        if value == ends[0] == ends[1] == 0:
            return f"the model's form allows no change in {outcome} with {subject}"
        if value == 0 and self.estimate.shrinkage is not None:
            return f"the penalty leaves no change in {outcome} with {subject}"
        brief, change, interval = self._change(outcome, measure, value, ends)
        if self.estimate.shrinkage is not None:
            return f"{subject} goes with {change}{ending}"
        if np.isnan(ends).any():
            if np.isnan(self.estimate.df.each).any():
                doubt = "it has no standard error, as a single cluster or row decides it, and may be chance"
                return f"{subject} goes with {change} in these data ({doubt}){ending}"
            return f"{subject} goes with {change} (with no interval, as the fit gives no standard error){ending}"
        interval = f"{100 * self.level:.10g}% CI {interval}"
        if ends[0] <= 0 <= ends[1]:
            doubt = f"there is no clear evidence that {subject} goes with a change in {outcome}"
            return f"{doubt} (estimate {brief}; {interval}){ending}"
        return f"{subject} goes with {change} ({interval}){ending}"

    @np.errstate(over="ignore")
    def _change(self, outcome: str, measure: str, value: float, ends: list[float]) -> tuple[str, str, str]:
        """The change in brief and in full, and its interval in the same terms."""
        counts = self.estimate.family.support == "counts"
        if measure != "difference" and np.exp(value) >= LARGE_RATIO:
            times, low, high = _figures(np.exp([value, *ends]), 1.0)
            compared = f"as many {outcome}" if counts else outcome
            return f"{times} times", f"{times} times {compared}", f"{low} to {high}"
        sizes = np.array([value, *ends]) if measure == "difference" else 100 * np.expm1([value, *ends])
        mark = "" if measure == "difference" else "%"
        size, low, high = (text.removeprefix("-") + mark for text in _figures(sizes, 0.0))
        down = "fewer" if counts else "lower"
        up = "more" if counts else "higher"
        points = " percentage points" if self._is_chance and measure == "difference" else ""
        brief = f"{size}{points} {up if value >= 0 else down}"
        thing = outcome if counts else outcome.removeprefix("the ")
        change = f"{brief} {thing}" if counts or measure == "odds" else f"a {thing} that is {brief}"
        if ends[0] <= 0 <= ends[1]:
            return brief, change, f"{low} {down} to {high} {up}"
        return brief, change, f"{low} to {high}" if value > 0 else f"{high} to {low}"

    def outcomes(self, measure: str) -> list[str]:
        """The names of what changes, with their articles. Only a multinomial has several."""
        family = self.estimate.family
        levels = self.estimate.design.response_levels
        if not self._is_chance:
            lead = "" if family.support == "counts" else "the mean "
            return [f"{lead}{self._response}{self._per(self.per if measure == 'difference' else 1)}"]
        lead = f"the {'odds' if measure == 'odds' else 'probability'} of {self._response}"
        if levels is None:
            return [lead]
        if not family.categories:
            return [f"{lead} = {levels[1]}"]
        if measure == "odds":
            return [f"{lead} = {level} against {levels[0]}" for level in levels[1:]]
        return [f"{lead} = {level}" for level in levels]

    def _per(self, units: float) -> str:
        """The words that follow a rate, such as " per 1,000 units of time"; empty without an exposure."""
        if not self.exposure:
            return ""
        how_many = "unit" if units == 1 else f"{amount(units)} units"
        return f" per {how_many} of {self.exposure.label}"

    @property
    def _is_chance(self) -> bool:
        return self.estimate.family.support in ("trials", "nominal")

    @property
    def _response(self) -> str:
        node = self.estimate.design.spec.response
        assert node is not None
        return node.children[0].label if node.is_call("cbind") else node.label


def amount(value: float) -> str:
    return f"{value:,.12g}"


def _figures(values: Array, null: float) -> list[str]:
    """The values with two digits, or as many more as keep them apart from each other and from no change."""
    for digits in range(2, 8):
        texts = [number(float(value), digits) for value in values]
        if len({null, *map(float, texts)}) > len(texts) and "-100" not in texts:
            return texts
    return [number(float(value), 3) for value in values]
