"""Whole numbers, kept exact however long they are and also where some are missing."""

import numpy as np

from countfit.data.types import EXACT_IN_A_FLOAT, NUMBER, TypedArray, exact_values
from countfit.numerics.types import Array


def integer_column(integers: Array, missing: Array) -> Array:
    """A column of these integers, which may be Python's. Where one is `missing`, any will do in its place."""
    if integers.dtype == object:
        integers = _in_64_bits(np.where(missing, 0, integers))
    if integers.dtype != object and not missing.any():
        return integers
    floats = integers.astype(np.float64)
    floats[missing] = np.nan
    return TypedArray.of(floats, NUMBER, integers) if is_long(floats) else floats


def is_long(numbers: Array) -> bool:
    """Whether a float may not tell one of these numbers from the next whole one."""
    if not len(numbers) or numbers.itemsize < 8:
        return False
    return bool(np.fmax.reduce(numbers) >= EXACT_IN_A_FLOAT or np.fmin.reduce(numbers) <= -EXACT_IN_A_FLOAT)


def integers_of(numbers: Array) -> Array | None:
    """The exact integers of a column of numbers, with any in place of a missing one; None if it isn't integers."""
    if numbers.dtype.kind in "iu":
        return numbers
    if (exact := exact_values(numbers)) is not None:
        return np.asarray(exact)
    known = np.where(np.isnan(numbers), 0.0, numbers)
    return None if is_long(known) or (known % 1).any() else known.astype(np.int64)


def _in_64_bits(integers: Array) -> Array:
    """Python's integers as NumPy's, if those can hold them."""
    integers = np.array(list(map(int, integers)), dtype=object)
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= integers.min(initial=0) and integers.max(initial=0) <= np.iinfo(dtype).max:
            return integers.astype(dtype)
    return integers
