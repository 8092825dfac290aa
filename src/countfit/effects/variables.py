"""The raw variables of a fit: the data's columns, with their levels and how the formula uses them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from countfit.data.columns import Column, Factor, as_factor, level_key
from countfit.data.table import Table
from countfit.design.rows import Rows
from countfit.effects import forms
from countfit.effects.axes import Axis, LevelFinder, RawVariable, column_of_values
from countfit.effects.typical_values import ColumnSummary, summarize_block, weight_and_exposure
from countfit.errors import FormulaError, OptionError, suggestion
from countfit.families import Outcome
from countfit.formula.evaluate import Evaluator
from countfit.formula.functions import CONSTANTS
from countfit.formula.syntax import Node, parse
from countfit.formula.terms import Term
from countfit.model.exposure import Exposure
from countfit.model.fitted import FittedModel

# The mean is proportional to exp(eta) if it equals its own derivative to this relative error, which is rounding.
PROPORTIONAL_TOLERANCE = 1e-12
Names = str | Sequence[str] | None


class Variables:
    """The raw variables that a fit's mean depends on. Making this takes one pass over the rows.

    Where results are `rates`, an offset such as log(t) is the exposure, and no term. Averages are over `rows`,
    and are for a typical group unless the rows keep their `own_groups`.
    """

    def __init__(self, estimate: FittedModel, rates: bool = False, own_groups: bool = False) -> None:
        self.estimate = estimate
        self.rows = estimate.rows
        self.own_groups = own_groups
        # What `overlap` has found of the partners' ranges, by the names of the variable and its partners.
        self.ranges: dict[tuple[str, ...], Any] = {}
        design = estimate.design
        family = estimate.family
        self.exposure = exposure = Exposure.of(design, family, from_offsets=rates)
        offsets = exposure.removed_from(design.spec).offsets
        if any(variable.entries is not None for variable in design.variables.values()):
            raise OptionError("Effects need named columns, and this fit has a sparse matrix. Use table(exp=True).")
        with np.errstate(all="ignore"):
            jet = family.mean(Outcome(np.ones(2)), [np.array([0.2, 0.4])] * len(family.parts))
        # The predictors that the mean depends on, and whether it is exp(eta) times something free of the first.
        self.predictors = [k for k in range(len(family.parts)) if (k,) in jet]
        self.is_proportional = bool(np.allclose(jet[(0,)], jet[()], rtol=PROPORTIONAL_TOLERANCE, atol=0))
        self.terms = {}
        for k in self.predictors:
            # The exposure in a hurdle's zero part is a term only where the offset that it repeats is one.
            terms = [term for term in design.layouts[k].terms if not (exposure and term.is_exposure)]
            self.terms[k] = [*terms, *(Term((node,)) for node in offsets[design.roles[k]])]
        nodes = [*design.spec.variables.values(), *design.spec.offset_nodes]
        self.absorbed = {name for node in design.spec.absorbed for name in node.names}
        self._nodes: dict[str, list[Node]] = {}
        for node in nodes:
            for name in node.names:
                self._nodes.setdefault(name, []).append(node)
        levelled = forms.categorized(nodes)
        names = list(self._nodes)
        states = design.states
        steps = {
            name: own
            for name, own in self._nodes.items()
            if name not in levelled and all(self._is_step_of(node, name) for node in own)
        }
        summary = estimate.fold(lambda block, eta: summarize_block(block, names, levelled, steps, states, exposure))
        self.total_weight: float = summary.weight
        self.mean_exposure: float = summary.exposure / summary.weight
        self.all = {
            name: self._raw(name, seen, name in levelled, name in steps) for name, seen in summary.columns.items()
        }

    def under(self, estimate: FittedModel) -> "Variables":
        """The same variables, for another fit of the same design to the same rows."""
        other = copy(self)
        other.estimate = estimate
        return other

    def over(self, rows: Rows) -> "Variables":
        """The same variables, to be averaged over other rows. Their levels and typical values stay the fit's."""
        other = copy(self)
        other.rows = rows
        if rows.count:
            other.total_weight, exposure = rows.fold(partial(weight_and_exposure, self.exposure))
            other.mean_exposure = exposure / other.total_weight
        return other

    def with_terms(self, name: str, terms: list[tuple[int, Term]]) -> "Variables":
        """The same variables, of which this one counts as being in only these terms. It must be `is_uniform`."""
        other = copy(self)
        other._terms_by_name = self._terms_by_name | {name: terms}
        return other

    def chosen(self, names: Names) -> list[RawVariable]:
        """The `explanatory` variables that the user named, in that order; all of them if none is named."""
        if names is None:
            return self.explanatory
        if isinstance(names, float):
            raise OptionError(f"The first argument names variables. For a confidence level, write level={names}.")
        chosen = {self[name].name: self[name] for name in name_list(names)}
        if not chosen:
            raise OptionError("variables= names no variable. Leave it out for all of them.")
        explanatory = {raw.name for raw in self.explanatory}
        for name in chosen:
            if name not in explanatory:
                raise OptionError(f"{name!r} has no coefficient in the mean: it is only in an offset or another part.")
        return list(chosen.values())

    def levels(self, by: Sequence[str], given: Mapping[str, Axis]) -> list[Axis]:
        """The axis of each variable in `by`: the values that are `given` for it, or else its levels."""
        axes: list[Axis] = []
        for raw in map(self.__getitem__, by):
            if raw.name in (axis.name for axis in axes):
                raise OptionError(f"{raw.name!r} is named twice.")
            if (axis := given.get(raw.name, raw.axis)) is None:
                raise OptionError(
                    f"{raw.name!r} is numeric, and has no levels. Choose values, as in "
                    f'at={{"{raw.name}": [{raw.seen.low:.4g}, {raw.seen.high:.4g}]}}, or use ratio().'
                )
            axes.append(axis)
        return axes

    @cached_property
    def explanatory(self) -> list[RawVariable]:
        """The variables with coefficients in the mean, in the formula's order."""
        layouts = self.estimate.design.layouts
        terms = [term for k in self.predictors for term in layouts[k].terms if not term.is_exposure]
        used = {name for term in terms for name in self.names_in(term)}
        used -= self.absorbed
        written = {name: j for j, name in enumerate(parse(self.estimate.formula).names)}
        last = written.get(".", len(written))
        return sorted((raw for raw in self.all.values() if raw.name in used), key=lambda r: written.get(r.name, last))

    def __getitem__(self, name: Any) -> RawVariable:
        """The variable with this column's name, or with that of a factor made from the column alone."""
        if isinstance(name, str) and name in self.absorbed:
            raise OptionError(f"{name!r} is absorbed. For its effects, make it a term of the formula.")
        if isinstance(name, str) and name in self.all:
            return self.all[name]
        for column, nodes in self._nodes.items():
            if column in self.all and (node := next((node for node in nodes if node.label == name), None)):
                if self._is_step_of(node, column) and self.all[column].kind != "numbers":
                    return self.all[column]
                raise FormulaError(f"Effects are those of the data's own columns. For {name}, ask for {column!r}.")
        cause = "is only the exposure" if name in self.exposure.names else "is not a variable of the model"
        raise FormulaError(f"{name!r} {cause}. {suggestion(str(name), self.all)}")

    def axes(self, at: Mapping[str, Any] | None) -> dict[str, Axis]:
        """The axis of each variable in the user's at=."""
        if at is not None and not isinstance(at, Mapping):
            raise OptionError(f'at must map variables to values, as in at={{"age": [40, 60]}}, not be {at!r}.')
        return {self[name].name: self[name].at(values) for name, values in (at or {}).items()}

    def names_in(self, term: Term) -> list[str]:
        return list(dict.fromkeys(name for node in term.variables for name in node.names if name in self.all))

    def terms_with(self, name: str) -> list[tuple[int, Term]]:
        """The terms that use this variable, each with its predictor. An offset counts as a term."""
        return self._terms_by_name.get(name, [])

    def partners(self, name: str) -> list[RawVariable]:
        """The variables that this one interacts with."""
        others = (other for _, term in self.terms_with(name) for other in self.names_in(term) if other != name)
        return [self.all[other] for other in dict.fromkeys(others)]

    def is_uniform(self, name: str, form: Callable[[Node, str], bool] | None, fixed: Collection[str] = ()) -> bool:
        """Whether a change in the variable moves only predictors of the mean's own formula, alike in every row.

        The change keeps expressions of this `form` parallel; without one, it goes from one set value to another.
        """
        for k, term in self.terms_with(name):
            own = [node for node in term.variables if forms.depends(node, name)]
            if self.estimate.design.roles[k] != "mean" or set(self.names_in(term)) - {name, *fixed}:
                return False
            if form is not None and own and not (len(own) == 1 and form(own[0], name)):
                return False
        return True

    def level_finder(self, axis: Axis) -> LevelFinder:
        """The function that places rows along this axis."""
        raw = self.all[axis.name]
        markers = self._nodes[axis.name] if raw.kind == "steps" or raw.with_rare else []
        return LevelFinder(axis, markers, self.estimate.design.states)

    def is_step(self, node: Node) -> bool:
        """Whether the expression is a factor or a condition."""
        return self._levels(node) is not None or forms.is_condition(node)

    @cached_property
    def _terms_by_name(self) -> dict[str, list[tuple[int, Term]]]:
        """The `terms_with` of every variable."""
        found: dict[str, list[tuple[int, Term]]] = {}
        for k, terms in self.terms.items():
            for term in terms:
                for name in self.names_in(term):
                    found.setdefault(name, []).append((k, term))
        return found

    def _levels(self, node: Node) -> tuple[Any, ...] | None:
        """The levels of an expression that is a factor of the design; otherwise None."""
        variable = self.estimate.design.variables.get(node.key)
        return None if variable is None else variable.levels

    def _is_step_of(self, node: Node, name: str) -> bool:
        return self.is_step(node) and all(other == name or other in CONSTANTS for other in node.names)

    def _raw(self, name: str, seen: ColumnSummary, levelled: bool, stepped: bool) -> RawVariable:
        """The variable for a column, with its kind and any axis."""
        kind = "levels" if seen.is_text or levelled else "steps" if stepped and seen.distinct else "numbers"
        if seen.distinct is None or (kind == "numbers" and len(seen.distinct) != 2):
            return RawVariable(name, kind, None, seen)
        in_order = sorted(seen.distinct, key=seen.distinct.__getitem__)
        values = column_of_values(in_order if seen.is_text else map(seen.distinct.get, in_order), seen.is_text)
        if kind == "levels" and all(forms.lumps(node) and self._is_step_of(node, name) for node in self._nodes[name]):
            return self._lumped(name, values, seen)
        return RawVariable(name, kind, self._labelled(name, values, kind), seen)

    def _lumped(self, name: str, values: Column, seen: ColumnSummary) -> RawVariable:
        """The variable for a column with these levels, of which the model tells apart only those that `lump` keeps."""
        every = Axis(name, values, _each(as_factor(values)))
        find = LevelFinder(every, self._nodes[name], self.estimate.design.states)
        distinct = np.unique(find(Table.of_column(name, values)))
        axis = self._labelled(name, values[distinct], "levels")
        both = every.take([*every.positions_of(_each(as_factor(axis.values))), *range(len(every))])
        return RawVariable(name, "levels", axis, seen, replace(both, labels=axis.labels + every.labels))

    def _labelled(self, name: str, values: Column, kind: str) -> Axis:
        """The axis of these values, in the order and with the names of a factor that tells them all apart, if any."""
        evaluator = Evaluator(Table.of_column(name, values), self.estimate.design.states)
        own = [node for node in self._nodes[name] if self._is_step_of(node, name)]
        marks: list[Any] = [evaluator.column(node) for node in own]
        for node, mark in zip(own, marks, strict=True):
            if (levels := self._levels(node)) is not None and len(levels) == len(values):
                row = {mark.keys[code]: j for j, code in enumerate(mark.codes)}
                return Axis(name, values[np.array([row[level_key(level)] for level in levels])], list(levels))
        if kind != "steps":
            return Axis(name, values, _each(as_factor(values)))
        texts = [_step_texts(node, mark) for node, mark in zip(own, marks, strict=True)]
        return Axis(name, values, [", ".join(parts) for parts in zip(*texts, strict=True)])


def name_list(names: Names) -> list[str]:
    """The user's name, or names, as a list."""
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [str(names)]


def _step_texts(node: Node, mark: Column) -> list[str]:
    """The label of each step of one expression: a factor's level, or a condition or its negation."""
    if isinstance(mark, Factor):
        return [str(level) for level in _each(mark)]
    condition = node.arguments[0].label
    return [condition if value else f"not {condition}" for value in mark]


def _each(factor: Factor) -> list[Any]:
    return [factor.levels[code] for code in factor.codes]
