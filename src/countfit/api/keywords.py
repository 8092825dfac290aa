"""The options of `cf.fit` as typed keywords, for the calls that pass them on.

`cf.fit` spells out each option, and its docstring describes them. Other calls take `**options: Unpack[FitOptions]`,
which editors and type checkers read, and are decorated with `with_options_of(fit)`, which `help()` needs.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypedDict, TypeVar

from countfit.choices import (
    CorrelationName,
    CovarianceName,
    FamilyName,
    FittingMethod,
    InformationKind,
    LinkName,
    PenaltyName,
    ScaleRule,
    StrengthRule,
    ZeroLinkName,
)
from countfit.families import Family
from countfit.model.options import unknown_option

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

FamilyLike = FamilyName | Family | type[Family]
# A column's name, an expression in the columns, one number for all rows, or a value for each row.
ByRow = str | float | Iterable[Any]


class RowOptions(TypedDict, total=False):
    """The options of `cf.fit` that may be given as a value for each row."""

    exposure: ByRow | None
    offset: ByRow | None
    weights: ByRow | None
    freq: ByRow | None
    cluster: str | Iterable[Any] | None
    time: str | Iterable[Any] | None
    sampling_weights: ByRow | None
    strata: str | Iterable[Any] | None
    fpc: ByRow | None


class FitOptions(RowOptions, total=False):
    """The keyword-only options of `cf.fit`."""

    zero_link: ZeroLinkName | None
    scale: ScaleRule | float | None
    theta: float | None
    power: float | None
    dispersion: str | None
    absorb: str | Sequence[str] | None
    quadrature: int | None
    information: InformationKind
    method: FittingMethod
    cov: CovarianceName | None
    correlation: CorrelationName | None
    lags: int | None
    subset: str | None
    penalty: PenaltyName | None
    strength: float | StrengthRule | None
    l1_ratio: float | None
    penalize: str | Sequence[str] | None
    start: Iterable[float] | Mapping[str, float] | None
    encoding: str | None
    correct: bool


class ChangedOptions(FitOptions, total=False):
    """All the options of `cf.fit`, which `Fit.update` can change."""

    family: FamilyLike | None
    link: LinkName | None


def suggesting_options(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Make an unknown keyword an `OptionError` that suggests the option meant, in place of Python's `TypeError`."""
    known = frozenset(inspect.signature(function).parameters)

    @wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        for name in keywords:
            if name not in known:
                raise unknown_option(name)
        return function(*arguments, **keywords)

    return checked


def with_options_of(
    source: Callable[..., Any], has_defaults: bool = True
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """A decorator that spells out a function's `**options` in its signature and its docstring, as `source` has them.

    Without `has_defaults`, the signature shows each default as `...`, for a call that keeps what isn't given.
    """
    parameters = inspect.signature(source).parameters
    descriptions = _descriptions(source)

    def decorate(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        signature = inspect.signature(function)
        *own, options = signature.parameters.values()
        (unpacked,) = options.annotation.__args__
        added = [parameters[name] for name in parameters if name in unpacked.__annotations__]
        added = [each.replace(kind=each.KEYWORD_ONLY, default=each.default if has_defaults else ...) for each in added]
        function.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        if function.__doc__:  # python -OO drops docstrings
            section = "Other Parameters\n----------------\n" + "".join(
                descriptions.get(each.name, "") for each in added
            )
            function.__doc__ = inspect.cleandoc(function.__doc__).replace("\nExamples\n", f"\n{section}\nExamples\n")
        return function

    return decorate


def _descriptions(function: Callable[..., Any]) -> dict[str, str]:
    """Each parameter's entry in a NumPy-style docstring: its heading and the indented lines below that."""
    entries = re.finditer(r"^(\w+) : .*\n(?: .*\n)+", inspect.getdoc(function) or "", re.MULTILINE)
    return {entry[1]: entry[0] for entry in entries}
