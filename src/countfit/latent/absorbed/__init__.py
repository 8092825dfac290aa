"""Fixed effects that are fitted with the coefficients, but never become columns.

The levels of all factors, the largest factor's first, number L. D is their matrix of indicators.
"""

from typing import TypeAlias

from countfit.numerics.types import Array

# Each row's place among the L levels, by factor.
Codes: TypeAlias = tuple[Array, ...]
