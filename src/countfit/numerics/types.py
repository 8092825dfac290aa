"""Array aliases. Shapes use m for a block's rows, K for predictors and P for coefficients."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# One value per row, or a single number that stands for all of them.
PerRow: TypeAlias = Any
