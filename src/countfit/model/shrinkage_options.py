"""The options of ridge, lasso and elastic net: their values, and the terms and the penalty that they ask for."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, get_args

from countfit.arguments import is_between
from countfit.choices import StrengthRule
from countfit.errors import FormulaError, OptionError, require_choice, suggestion
from countfit.formula.syntax import column_node
from countfit.formula.terms import Side, Term, expand
from countfit.solver.penalties import Penalty

# The lasso's share of each penalty; an elastic net's is the default of `l1_ratio`.
L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}
SHRINKAGE_OPTIONS = ("strength", "l1_ratio", "penalize")


def shrinks(penalty: Any) -> bool:
    """Whether the option `penalty` names ridge, lasso or elastic net."""
    return isinstance(penalty, str) and penalty in L1_RATIOS


def check_strength(strength: Any) -> None:
    """Refuse a `strength` that is neither a rule nor a number from zero."""
    if isinstance(strength, str):
        require_choice("strength", strength, get_args(StrengthRule))
    elif not _is_within(strength, float("inf")):
        raise OptionError(f'strength must be "cv", "cv1se" or a number from 0, not {strength!r}.')


def check_shrinkage(given: Mapping[str, Any]) -> None:
    """Refuse a wrong `l1_ratio` or `penalize` among the `given` options of a ridge, lasso or elastic net."""
    if "l1_ratio" in given and not _is_within(given["l1_ratio"], 1):
        raise OptionError(f"l1_ratio must be a number from 0 (ridge) to 1 (lasso), not {given['l1_ratio']!r}.")
    penalty = given["penalty"]
    if penalty != "elastic_net" and given.get("l1_ratio", own := L1_RATIOS[penalty]) != own:
        raise OptionError(f'A {penalty} has l1_ratio={own:g}. For another, use penalty="elastic_net".')
    _names(given.get("penalize"))


def unused_by(penalty: Any) -> list[str]:
    """The options that a change to this penalty drops."""
    if not shrinks(penalty):
        return list(SHRINKAGE_OPTIONS)
    return [] if penalty == "elastic_net" else ["l1_ratio"]


def elastic_net(given: Mapping[str, Any]) -> Penalty:
    """The penalty that these options ask for."""
    from countfit.solver.penalties.elastic_net.penalty import ElasticNet

    return ElasticNet(given.get("strength", "cv"), float(given.get("l1_ratio", L1_RATIOS[given["penalty"]])))


def with_penalized_terms(sides: Mapping[str, Side], penalize: Any) -> dict[str, Side]:
    """The sides with their penalized terms marked: those that `penalize` names, or else all but the intercepts."""
    terms = {term.keys: term for side in sides.values() for term in side.terms if term.variables}
    if not terms:
        raise OptionError("The formula has no term to penalize. Add one, or leave out penalty=.")
    names = _names(penalize)
    chosen = None if names is None else frozenset(keys for name in names for keys in _named(name, terms))
    return {role: _marked(side, chosen) for role, side in sides.items()}


def _is_within(value: Any, most: float) -> bool:
    """Whether this is a finite number from zero to `most`, ends included."""
    return is_between(value, -1, most + 1) and bool(0 <= value <= most)


def _names(penalize: Any) -> list[str] | None:
    if penalize is None:
        return None
    names = list(penalize) if isinstance(penalize, list | tuple) else [penalize]
    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError('penalize takes a list of one or more terms of the formula, as in penalize=["zip"].')
    return names


def _named(name: str, terms: Mapping[frozenset[str], Term]) -> list[frozenset[str]]:
    """The keys of the terms that one entry of `penalize` stands for, however it is spaced or ordered."""
    if (column := frozenset([column_node(name).key])) in terms:
        return [column]
    try:
        found = [term.keys for term in expand(f"~ {name}").mean.terms if term.variables]
    except FormulaError:
        found = []
    if not found or not all(keys in terms for keys in found):
        labels = [term.label for term in terms.values()]
        raise OptionError(f"penalize names {name!r}, which is no term of the formula. {suggestion(name, labels)}")
    return found


@lru_cache(maxsize=128)
def _marked(side: Side, chosen: frozenset[frozenset[str]] | None) -> Side:
    """One side, marked. The same side gives the same object, so that predictors still share their columns."""
    terms = [
        Term(term.variables, is_penalized=True) if term.variables and (chosen is None or term.keys in chosen) else term
        for term in side.terms
    ]
    return replace(side, terms=tuple(terms))
