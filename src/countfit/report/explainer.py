"""The comparisons that explain one variable of a fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from countfit.data.columns import as_numbers
from countfit.design.rows import Rows
from countfit.effects import forms
from countfit.effects.axes import Axis, RawVariable, value_text
from countfit.effects.cycles import terms_by_period
from countfit.effects.jumps import Jump, jumps_of
from countfit.effects.measures import link_measure, with_coefficient_rows
from countfit.effects.overlap import Gap, gap_of
from countfit.effects.plans import Rise
from countfit.effects.ratio import Change, compare, on_sample
from countfit.effects.shapes import Shape
from countfit.effects.variables import Variables
from countfit.errors import DataError, OptionError, listing
from countfit.formula.syntax import Node
from countfit.report.curves import describe_cycle, describe_shape
from countfit.report.round_values import curve_points, typical_points
from countfit.report.wording import Clause, Wording, amount

# A factor with this many levels, such as a weekday, a month or a site, is usually in the model only to adjust for it.
MANY_LEVELS = 7
# A curve at fewer distinct values has no shape.
LEAST_POINTS = 3


@dataclass(frozen=True)
class Explainer:
    """The chooser of the comparisons that explain each variable of a fit."""

    variables: Variables
    wording: Wording

    def about(self, raw: RawVariable, most: int) -> Iterator[str]:
        """The sentences about one variable, or a pointer to the table if they would be more than `most`."""
        name = raw.name
        partners = self.variables.partners(name)
        gap = gap_of(self.variables, raw)
        if (by_shape := self._by_shape(raw, gap, most)) is not None:
            yield from by_shape
            return
        plans = [(at, *change) for at, rows in self._settings(raw, gap) for change in self._changes(raw, rows)]
        count = sum(
            np.prod([len(at.get(other.name) or other.axis or [0]) for other in partners], dtype=float) * len(subjects)
            for at, _, _, subjects in plans
        )
        if count > most:
            yield f"For {name} there are {count:,.0f} comparisons, too many to spell out; ratio({name!r}) lists them."
            return
        if count:
            yield from self._dependence(raw)
        try:
            for plan in plans:
                clauses, caveats = self._compared(raw, *plan)
                yield from [*map(Clause.sentence, clauses), *caveats]
        except (DataError, OptionError) as error:
            yield f"No comparison is made for {name}. {error}"

    def _dependence(self, raw: RawVariable) -> Iterator[str]:
        if partners := self.variables.partners(raw.name):
            yield f"The model lets the association with {raw.name} depend on {listing(p.name for p in partners)}."

    def _by_shape(self, raw: RawVariable, gap: Gap | None, most: int) -> list[str] | None:
        """The sentences that tell a curve by its shape. None if it is no curve, or has no band to judge a shape by."""
        variables = self.variables
        name = raw.name
        if not self._is_curve(raw) or variables.estimate.shrinkage is not None:
            return None
        factors = [other.axis for other in variables.partners(name) if other.axis]
        # A trend, a season and a jump can be told apart only where they add up.
        adds_up = link_measure(variables) and variables.is_uniform(name, None, [axis.name for axis in factors])
        jumps = self._jumps(raw) if adds_up and not factors else []
        stepped = [term for jump in jumps for term in jump.terms]
        rest = [term for term in variables.terms_with(name) if term not in stepped]
        cycles = terms_by_period(variables.with_terms(name, rest), raw)
        if jumps or len(cycles) > 1:
            if not adds_up:
                return None
            parts = (replace(self, variables=variables.with_terms(name, terms)) for terms in cycles.values())
            lead = f"The association with {name} has {len(jumps) + len(cycles)} parts, each told here without the rest."
            return [
                lead,
                *(text for jump in jumps for text in self._about_jump(raw, jump)),
                *(text for part in parts for text in part.about(raw, most)),
            ]
        (period,) = cycles
        if period is None and any(
            forms.has_wave(node, name) for _, term in variables.terms_with(name) for node in term.variables
        ):
            return None
        cases = []
        for at, rows in self._settings(raw, gap):
            others = [axis for axis in factors if axis.name not in at]
            if np.prod([len(axis) for axis in (*at.values(), *others)], dtype=float) > most:
                return None
            grid = curve_points(variables, raw, rows, period)
            cases += [(each, grid) for each in _combinations([*at.values(), *others])]
        if 2 * len(cases) * max(len(variables.estimate.family.categories), 1) > most:
            return None
        try:
            told = [self._about_shape(raw, at, grid, period) for at, grid in cases]
        except (DataError, OptionError):
            return None
        return list(dict.fromkeys(chain(self._dependence(raw), *told))) if all(told) else None

    def _jumps(self, raw: RawVariable) -> list[Jump]:
        """The variable's jumps, if it has other terms beside them."""
        if len({forms.is_condition(term.variables[0]) for _, term in self.variables.terms_with(raw.name)}) < 2:
            return []
        grid = curve_points(self.variables, raw, self.variables.rows, None)
        points = np.array([raw.seen.low, raw.seen.high, *as_numbers(np.asarray(grid.values))])
        return jumps_of(self.variables, raw, points)

    def _about_jump(self, raw: RawVariable, jump: Jump) -> Iterator[str]:
        """The sentence on one jump, apart from the variable's other terms."""
        part = replace(self, variables=self.variables.with_terms(raw.name, jump.terms))
        column = raw.column([jump.start])
        start = Axis(raw.name, column, list(np.asarray(column)))
        clauses, _ = part._compared(raw, {}, Rise(by=jump.rise), start, [f"having {jump.condition} rather than not"])
        return map(Clause.sentence, clauses)

    def _about_shape(self, raw: RawVariable, at: dict[str, Axis], grid: Axis, period: float | None) -> list[str]:
        """A sentence on the shape of one curve, and one with its figures; none if some of it has no interval."""
        name = raw.name
        level = self.wording.level
        measure = self._measure(raw, at | {name: grid})
        change = Change(raw, None, at | {name: grid}, measure, 1.0, in_pairs=True)
        if len(grid) < LEAST_POINTS:
            return []
        _, columns = compare(on_sample(self.variables), change, level)
        if not np.isfinite(columns[[0, 1, -2, -1]]).all():
            return []
        x = as_numbers(np.asarray(grid.values))
        place = " and ".join(f"{axis.name} = {value_text(axis.labels[0])}" for axis in at.values())
        outcomes = self.wording.outcomes(measure)
        sentences = []
        for j, outcome in enumerate(outcomes):
            shape = Shape(x, columns[:, j :: len(outcomes)], level)
            if period is None:
                scale = "" if measure == "difference" else "log"
                predicate, changes = describe_shape(shape, name, grid.labels, scale, self._has_one_column(raw))
            else:
                predicate, changes = describe_cycle(shape, name, grid.labels, period)
            sentences.append(Clause(place, outcome, f"the curve of {outcome} along {name} {predicate}").sentence())
            compared = [
                self._compared(raw, at, Rise(by=x[end] - x[start]), _single_value(grid, start), [subject])
                for start, end, subject in changes
            ]
            if compared:
                *earlier, last = (clauses[j] for clauses, _ in compared)
                text = "; ".join([*(each.text.removesuffix(last.ending) for each in earlier), last.text])
                sentences += [last._replace(text=text).sentence(), *compared[-1][1]]
        return sentences

    def _settings(self, raw: RawVariable, gap: Gap | None) -> Iterator[tuple[dict[str, Axis], Rows]]:
        """The values that a variable's partners are set to, with the rows from which its own values are then taken.

        Typical values of a number are taken within each level of a partner that has it in separate ranges.
        """
        variables = self.variables
        partners = variables.partners(raw.name)
        continuous = [other for other in partners if other.axis is None]
        # With one continuous partner, a low and a high value of it say more than an average over it.
        held = continuous if len(continuous) == 1 and gap is None else []
        chosen = {other.name for other in held} | ({raw.name} if self._is_curve(raw) else set())
        gaps = (gap_of(variables, other) for other in partners if chosen)
        split = next((each for each in gaps if each and chosen.intersection(each.partners)), None)
        strata: list[tuple[dict[str, Axis], Rows]] = [({}, variables.rows)]
        if split is not None:
            axis = split.find.axis
            strata = [
                ({axis.name: Axis(axis.name, axis.values[j : j + 1], [label])}, split.restricted(variables, j).rows)
                for j, label in enumerate(axis.labels)
            ]
        for level, rows in strata:
            yield level | {other.name: typical_points(variables, other, [0.1, 0.9], rows) for other in held}, rows

    def _compared(
        self, raw: RawVariable, at: dict[str, Axis], rise: Rise | None, start: Axis | None, subjects: list[str]
    ) -> tuple[list[Clause], list[str]]:
        """The clauses about one change in a variable, and any sentence that must follow them."""
        variables = self.variables
        level = self.wording.level
        given = at | ({raw.name: start} if start else {})
        measure = self._measure(raw, given)
        unit = self.wording.unit(measure)
        comparison, columns = compare(variables, Change(raw, rise, given, measure, unit), level)
        # The sentences are read beside the summary's table, and must not contradict it.
        if comparison.linear is not None:
            columns = with_coefficient_rows(variables.estimate, comparison.linear, unit, columns, level)
        factors = (other.axis for other in variables.partners(raw.name) if other.axis and other.name not in at)
        conditions = [*at.values(), *factors]
        others = sum(other.varies for other in variables.explanatory) > 1 + len(conditions)
        clauses = list(self.wording.clauses(comparison, columns[-2:], conditions, subjects, others))
        if comparison.reasons and (gap := gap_of(variables, raw)) is not None:
            return clauses, [
                f"As {gap.finding}, that comparison rests on carrying the model beyond the data of one level."
            ]
        return clauses, []

    def is_nuisance(self, raw: RawVariable) -> bool:
        """Whether a variable is of a kind that is usually only adjusted for: a season, or a factor of many levels."""
        if self.variables.partners(raw.name):
            return False
        if raw.axis is not None:
            return len(raw.axis) >= MANY_LEVELS
        return self._has_form(raw, forms.is_periodic)

    def _is_curve(self, raw: RawVariable) -> bool:
        """Whether it is a number that enters neither as a straight line nor as a logarithm."""
        if raw.axis is not None or self._has_form(raw, forms.is_linear):
            return False
        return not (raw.seen.low > 0 and self._has_form(raw, forms.is_logarithmic))

    def _changes(self, raw: RawVariable, rows: Rows) -> Iterator[tuple[Rise | None, Axis | None, list[str]]]:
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
        elif not self._is_curve(raw):
            yield Rise(times=1.1), None, [f"a 10% higher {name}"]
        else:
            # A curve may rise and then fall, which one average would hide.
            points = typical_points(self.variables, raw, [0.1, 0.5, 0.9], rows)
            numbers = as_numbers(np.asarray(points.values))
            for j, (low, high) in enumerate(pairwise(points.labels)):
                start = Axis(name, points.values[j : j + 1], [low])
                subject = f"a rise in {name} from {value_text(low)} to {value_text(high)}"
                yield Rise(by=numbers[j + 1] - numbers[j]), start, [subject]

    def _has_one_column(self, raw: RawVariable) -> bool:
        """Whether the variable enters only as one expression of one column, such as log1p(x)."""
        terms = self.variables.terms_with(raw.name)
        keys = {node.key for _, term in terms for node in term.variables if forms.depends(node, raw.name)}
        coded = self.variables.estimate.design.variables.get(keys.pop()) if len(keys) == 1 else None
        return coded is not None and coded.suffixes == ("",)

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


def _single_value(axis: Axis, position: int) -> Axis:
    return Axis(axis.name, axis.values[position : position + 1], [axis.labels[position]])


def _combinations(axes: Sequence[Axis]) -> Iterator[dict[str, Axis]]:
    """Each combination of the values on these axes."""
    for cell in np.ndindex(*map(len, axes)):
        yield {axis.name: _single_value(axis, j) for axis, j in zip(axes, cell, strict=True)}


def _round_step(spread: float, extent: float) -> float:
    """The rise to describe: one unit, or a power of ten where one is beyond the data's range or lost in it."""
    return 1.0 if not spread or (extent >= 1 and spread < 20) else 10.0 ** np.floor(np.log10(spread))
