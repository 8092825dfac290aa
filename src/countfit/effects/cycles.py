"""How finely a curve in one variable can bend, and the cycles in which it repeats."""

from collections.abc import Iterator

import numpy as np

from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.smooths.cubic import CubicSplines
from countfit.effects import forms
from countfit.effects.axes import RawVariable
from countfit.effects.variables import Variables
from countfit.formula.evaluate import Evaluator
from countfit.formula.syntax import Node
from countfit.formula.terms import Term

# Values that span this share of a cycle cover it. Months 1 to 12 span only 11.
COVERED_SHARE = 0.75


def period_of(design: Design, node: Node, name: str) -> float | None:
    """The period of `harmonic()` or of a cyclic smooth in this column itself; None for any other expression."""
    first = node.arguments[0] if node.arguments else None
    if first is None or (first.kind, first.value) != ("name", name):
        return None
    if node.function == "harmonic":
        period = dict(node.keywords).get("period") or node.arguments[1]
        # A period such as max(month) names a column, but was learned in the fit and needs none of its rows.
        no_rows = Table([name for name in period.names if name in design.types], 0, lambda _: np.zeros(0))
        return float(Evaluator(no_rows, design.states).setting(period))
    margin = design.smooths[node.key].margins[0] if node.key in design.smooths else None
    if isinstance(margin, CubicSplines) and margin.is_cyclic:
        return float(f"{np.ptp(margin.breaks) * margin.unit:.12g}")
    return None


def terms_by_period(variables: Variables, raw: RawVariable) -> dict[float | None, list[tuple[int, Term]]]:
    """The variable's terms by their period. It is None for those that don't repeat within the data."""
    found: dict[float | None, list[tuple[int, Term]]] = {}
    for k, term in variables.terms_with(raw.name):
        own = [node for node in term.variables if forms.depends(node, raw.name)]
        period = period_of(variables.estimate.design, own[0], raw.name) if len(own) == 1 else None
        is_covered = period is not None and raw.seen.high - raw.seen.low >= period * COVERED_SHARE
        found.setdefault(period if is_covered else None, []).append((k, term))
    return found


def bends(variables: Variables, raw: RawVariable, span: float) -> float:
    """About how many times the fitted curve can turn within this span of the variable."""

    def of_each() -> Iterator[float]:
        design = variables.estimate.design
        for _, term in variables.terms_with(raw.name):
            for node in term.variables:
                if node.key in design.variables and forms.depends(node, raw.name):
                    basis = design.smooths.get(node.key)
                    size = max(basis.sizes) if basis else len(design.variables[node.key].suffixes)
                    period = period_of(design, node, raw.name)
                    yield size * (span / period if period else 1.0)

    return max(of_each(), default=0.0)
