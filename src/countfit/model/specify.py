"""The translation of a formula and options into the expressions that a model reads."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import Any, TypeVar, cast

from countfit.data.large.source import LargeData
from countfit.data.table import Table
from countfit.design.spec import Spec, intersection
from countfit.errors import FormulaError, OptionError
from countfit.families import Family
from countfit.formula.conditions import parse_condition
from countfit.formula.functions import has_ranges
from countfit.formula.syntax import Node, column_node, parse, quoted
from countfit.formula.terms import CONSTANT, INTERCEPT, Side, expand
from countfit.model.combinations import ADJUSTED, RANGES
from countfit.model.options import CLUSTERS, Options
from countfit.model.shrinkage_options import shrinks, with_penalized_terms

Data = TypeVar("Data", bound=Table | LargeData)


def wanted_names(formula: str, options: Options) -> list[str]:
    """The column names that the user has written, for finding the header of a file."""
    expand(formula)
    names = [
        *parse(formula).names,
        *(parse(options.dispersion).names if isinstance(options.dispersion, str) else ()),
    ]
    if options.subset is not None:
        names += parse_condition(options.subset, "subset=").names
    for text in (*options.by_row.values(), *options.absorbed):
        if isinstance(text, str):
            names += [text, *names_in(text), *(part.strip() for part in text.split(":"))]
    return [name for name in dict.fromkeys(names) if name != "."]


def with_inputs(table: Data, given: dict[str, Any]) -> tuple[Data, dict[str, Node]]:
    """The table, and each input as an expression on it.

    An input that was given as values becomes a column named like its argument.
    """
    inputs = {}
    for name, value in given.items():
        if isinstance(value, str) and name in (*CLUSTERS, "strata"):
            inputs[name] = grouping_node(value, list(table.names))
        elif isinstance(value, str):
            inputs[name] = parse(value) if value not in table and names_in(value) else column_node(value)
        elif value is not None:
            table = cast(Data, table.with_array(argument_column(name), value))
            inputs[name] = column_node(argument_column(name))
    return table, inputs


def argument_column(name: str) -> str:
    """The name of the column that holds an argument which was given as values."""
    return f"{name}="


def require_argument_columns(spec: Spec, table: Data) -> None:
    """Refuse a term in an argument that is no longer given as values, as after `cf.analyze` has repaired one."""
    for name in ("exposure", "offset"):
        if (column := argument_column(name)) in spec.columns and column not in table:
            raise OptionError(
                f"The formula has a term in `{column}`, which stands for values given as {name}=. "
                "Give such values again, or write a column's name in that term."
            )


def by_column(options: Options) -> Options:
    """The options with each input that was given as values named by the column that `with_inputs` makes of it."""
    named: dict[str, Any] = {
        name: value if isinstance(value, str) else argument_column(name)
        for name, value in options.by_row.items()
        if value is not None
    }
    if clusters := [named.pop(name) for name in options.clusters if name in named]:
        named["cluster"] = clusters
    return options.changed(named)


def specify(formula: str, options: Options, family: Family, columns: Iterable[str], inputs: dict[str, Node]) -> Spec:
    """The expressions that the model reads from data with these `columns`.

    A dot in the formula leaves out the columns that options name, and those that group the rows.
    """
    columns = list(columns)
    absorbed = {node.key: node for node in (grouping_node(text, columns) for text in options.absorbed)}
    grouping = _random_groups(formula, columns) if "|" in formula else ()
    taken = {name for node in (*inputs.values(), *absorbed.values(), *grouping) for name in node.names}
    others = [name for name in columns if name not in taken]
    parsed = expand(formula, others)
    if parsed.response is None:
        raise FormulaError(f'The formula {formula[:60]!r} has no response. Write it as "y ~ terms".')
    if has_ranges(parsed.response):
        options.check(RANGES, family)
    sides = {"mean": parsed.mean}
    if absorbed and (parsed.mean.random or (parsed.zero and parsed.zero.random)):
        raise FormulaError("absorb= and random effects can't be combined. Treat all of the groups in one way.")
    if absorbed and INTERCEPT not in parsed.mean.terms:
        sides["mean"] = replace(parsed.mean, terms=(INTERCEPT, *parsed.mean.terms))
    if family.extra:
        rest = [name for name in others if name not in parsed.response.names]
        sides["dispersion"] = CONSTANT if options.dispersion is None else _one_sided(options.dispersion, rest)
        if sides["dispersion"].offsets and not all(part.takes_formula for part in family.parts):
            raise FormulaError(
                f"The {family.name} family's dispersion can't have an offset. Give precisions as weights=."
            )
    if family.has_zero_part:
        sides["zero"] = parsed.zero or (parsed.mean.only_terms if family.repeats_terms else CONSTANT)
    elif parsed.zero:
        raise FormulaError(
            f"The {family.name} family has no zero part, so its formula can't have a |. Use zip, zinb or a hurdle "
            "family. Fixed effects go in absorb=, and a random effect in parentheses, as in (1 | g)."
        )
    if "dispersion" in sides and sides["dispersion"].random:
        raise FormulaError(
            "Random effects can enter only the count and zero parts, and the dispersion part has one. Move it, as in "
            '"y ~ x + (1 | g)".'
        )
    if family.support == "nominal" and (parsed.mean.offsets or "offset" in inputs):
        raise FormulaError(f"An offset has no meaning in the {family.name} family. Take it out.")
    if family.support == "trials" and "weights" in inputs and not parsed.response.is_call("cbind"):
        inputs = inputs | {"trials": inputs["weights"]}
    if shrinks(options.penalty):
        sides = with_penalized_terms(sides, options.penalize)
    clusters = {node.key: node for name, node in inputs.items() if name in CLUSTERS}
    strata = inputs.get("strata")
    if strata and clusters:
        # PSUs are nested in strata, whether or not their labels repeat from one to the next.
        nested = parse(f"interaction({strata.spelling}, {inputs[CLUSTERS[0]].spelling})")
        clusters = {nested.key: nested}
    inputs = {name: node for name, node in inputs.items() if name not in (*CLUSTERS, "strata")}
    groups = clusters | {node.key: node for node in filter(None, (strata, *grouping))}
    if options.cov in ADJUSTED:
        # Each intersection of clusterings has leverages of its own.
        sets = (nodes for size in range(1, len(clusters)) for nodes in combinations(clusters.values(), size + 1))
        groups |= {node.key: node for node in map(intersection, sets)}
    subset = None if options.subset is None else parse_condition(options.subset, "subset=")
    labelling = tuple(groups.values()), tuple(clusters), tuple(absorbed.values()), strata, subset
    return _spec(parsed.response, tuple(sides.items()), tuple(inputs.items()), options.correlation, *labelling)


@lru_cache(maxsize=128)
def _spec(response: Node, sides: Any, inputs: Any, correlation: str | None, *labelling: Any) -> Spec:
    """The spec with these parts. It is the same object for the same model, so that what is derived from it is kept."""
    spec = replace(Spec(response, dict(sides), dict(inputs), *labelling), correlation=correlation)
    return spec.with_random_groups() if spec.random else spec


def _random_groups(formula: str, columns: list[str]) -> tuple[Node, ...]:
    """The variables whose levels have random effects, in either part of the formula."""
    parsed = expand(formula, columns)
    return Spec(None, {"mean": parsed.mean, "zero": parsed.zero or CONSTANT}).random_groups


def grouping_node(text: str, columns: list[str]) -> Node:
    """The expression that groups the rows: a column, a call, or "a:b" for the combinations of two."""
    parts = [part.strip() for part in text.split(":")]
    # If only some of the parts are columns, the error then names the others.
    if text not in columns and len(parts) > 1 and all(parts) and set(parts) & set(columns):
        return parse(f"interaction({', '.join(map(quoted, parts))})")
    return parse(text) if text not in columns and names_in(text) else column_node(text)


def _one_sided(text: str, columns: list[str]) -> Side:
    """The terms of the one-sided formula in `dispersion=`."""
    parsed = expand(text, columns) if "~" in text else None
    if parsed is None or parsed.response is not None or parsed.zero is not None:
        raise FormulaError(f'dispersion must be a one-sided formula such as "~ site", not {text[:60]!r}.')
    return parsed.mean


def names_in(text: str) -> tuple[str, ...]:
    """The names in an expression such as "log(pop)"; none if the text can only be a column's name."""
    if not any(symbol in text for symbol in "(*/"):
        return ()
    try:
        return parse(text).names
    except FormulaError:
        return ()
