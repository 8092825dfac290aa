"""Numbers as they are printed."""

import math

# Numbers of a size outside this range get an exponent, as their zeros would be hard to count.
SMALLEST_PLAIN = 1e-4
LARGEST_PLAIN = 1e9
# Up to here a double is exact to the few decimals that a statistic is printed with.
LARGEST_FIXED = 1e12
# A p-value has four decimals, so a smaller one is printed as a bound.
SMALLEST_P = 1e-4
# An interval that needs more digits than this is that of an exact fit.
MOST_DIGITS = 12


class UpperBound(float):
    """A simulated p-value where no draw was as extreme as the data. More draws might give a far smaller one."""


def number(value: float | None, digits: int = 4) -> str:
    """A number as text, with at least `digits` significant digits, and no exponent for ordinary sizes."""
    if value is None or math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    if value == 0:
        return "0"
    if not SMALLEST_PLAIN <= abs(value) < LARGEST_PLAIN:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def digits_to_part(low: float, high: float, digits: int = 4) -> int:
    """These digits, or more if an interval's ends would be printed alike, as for a rate ratio per day or per dollar."""
    if not 0 < low < high < math.inf or number(low, digits) != number(high, digits):
        return digits
    # Enough for two digits of the width.
    needed = math.floor(math.log10(high)) - math.floor(math.log10(high - low)) + 2
    return max(needed, digits) if needed <= MOST_DIGITS else digits


def fixed(value: float | None, decimals: int = 2) -> str:
    """A number with fixed decimals, for likelihoods and statistics, whose differences matter and not their ratios."""
    return f"{value:.{decimals}f}" if value is not None and abs(value) < LARGEST_FIXED else number(value)


def df_text(df: float) -> str:
    """Degrees of freedom, with a decimal if they aren't whole."""
    return f"{df:,.1f}".removesuffix(".0")


def p_text(value: float) -> str:
    """A p-value for a table: four decimals, or a bound such as "<0.0001"."""
    if math.isnan(value):
        return "NaN"
    if value < SMALLEST_P:
        return f"<{SMALLEST_P}"
    if isinstance(value, UpperBound):
        # Rounded up, so that it is still a bound.
        return f"<={math.ceil(round(value * 1e4, 6)) / 1e4:g}"
    return fixed(value, 4)


def p_phrase(value: float) -> str:
    """A p-value for a sentence: "p = 0.0312" or "p < 0.0001"."""
    text = p_text(value)
    figure = text.lstrip("<=")
    relation = text.removesuffix(figure) or "="
    return f"p {relation} {figure}"


def size_phrase(value: float) -> str:
    """A number for a sentence: three significant digits, or whole from 100."""
    return f"{value:,.0f}" if 100 <= abs(value) < LARGEST_FIXED else f"{value:#.3g}".removesuffix(".")
