"""Numbers as they are printed."""

import math


class UpperBound(float):
    """A simulated p-value where no draw was as extreme as the data. More draws might give a far smaller one."""


def number(value: float | None, digits: int = 4) -> str:
    """At least `digits` significant digits, and never an exponent for ordinary sizes."""
    if value is None or math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def fixed(value: float | None, decimals: int = 2) -> str:
    """For likelihoods and test statistics, whose differences matter and not their ratios."""
    return f"{value:.{decimals}f}" if value is not None and abs(value) < 1e12 else number(value)


def p_text(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    if value < 1e-4:
        return "<0.0001"
    if isinstance(value, UpperBound):
        # Rounded up, so that it is still a bound.
        return f"<={math.ceil(round(value * 1e4, 6)) / 1e4:g}"
    return fixed(value, 4)


def p_phrase(value: float) -> str:
    """`p_text` in a sentence."""
    text = p_text(value)
    figure = text.lstrip("<=")
    relation = text.removesuffix(figure) or "="
    return f"p {relation} {figure}"


def size_phrase(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:#.3g}".removesuffix(".")
