"""A column as the rest of the library sees it: a NumPy array, or a factor of integer codes."""

import operator
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from countfit.errors import DataError
from countfit.numerics.types import Array

if TYPE_CHECKING:
    import pyarrow as pa

MANY_WORDS = 1_000


@dataclass(frozen=True, eq=False)
class Factor:
    """Row i has the level `levels[codes[i]]`, or is missing where the code is -1.

    `declared` says that the user asked for categories, so that they aren't second-guessed, and
    `chosen_reference` that the first level was asked for by name.
    """

    codes: Array
    levels: tuple[Any, ...]
    declared: bool = False
    chosen_reference: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "Factor":
        return replace(self, codes=self.codes[rows])

    @cached_property
    def keys(self) -> list[str]:
        return level_keys(self.levels)

    def relevelled(self, positions: Sequence[int] | Array, levels: Sequence[Any]) -> "Factor":
        """Old level j becomes `levels[positions[j]]`, or missing where that position is -1."""
        lookup = np.full(len(positions) + 1, -1, np.min_scalar_type(-len(levels) - 1))
        lookup[:-1] = positions
        return Factor(lookup.take(self.codes), tuple(levels), self.declared)

    def to_pandas(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.codes, pd.Index(self.levels))


Column: TypeAlias = Array | Factor


def level_key(level: Any) -> str:
    """What makes two levels the same: 65, 65.0 and "65" are, in training and in new data."""
    if isinstance(level, str):
        return level
    if isinstance(level, int | float | np.number | np.bool_) and float(level).is_integer():
        return str(int(level))
    return str(level)


def level_keys(levels: Sequence[Any]) -> list[str]:
    return list(map(str if set(map(type, levels)) <= {str, int} else level_key, levels))


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def as_column(values: Any, name: str) -> Column:
    """A pandas Series or array, a NumPy array or a list, without a copy where it holds plain numbers."""
    if isinstance(values, pd.Series) and not isinstance(values.dtype, np.dtype):
        values = values.array
    if isinstance(values, pd.Categorical):
        return tidied(Factor(values.codes, listed(values.categories), declared=True))
    if _is_arrow_text(values):
        return text_factor(values.__arrow_array__().dictionary_encode().combine_chunks())
    if isinstance(values, np.ma.MaskedArray) or not isinstance(getattr(values, "dtype", None), np.dtype):
        return _from_pandas(pd.Series(values), name)
    array = np.asarray(values).view()
    if array.ndim != 1:
        raise DataError(f"The column {name!r} has the shape {array.shape}; it must have one value per row.")
    if array.dtype == object and pd.api.types.infer_dtype(array) == "string":
        codes, words = pd.factorize(array)
        return tidied(Factor(codes, tuple(map(str, words))))
    array.setflags(write=False)
    return array if array.dtype.kind in "fiubMm" else _from_pandas(pd.Series(array), name)


def text_factor(values: "pa.DictionaryArray", declared: bool = False) -> Factor:
    """Arrow's coded text. Levels are sorted unless `declared`."""
    import pyarrow.compute as pc

    indices = values.indices if values.type.index_type == "int32" else values.indices.cast("int32")
    codes = (indices.fill_null(-1) if values.null_count else indices).to_numpy()
    words = values.dictionary
    if declared or len(words) < MANY_WORDS:
        return tidied(Factor(codes, tuple(words.to_pylist()), declared))
    # IDs, which would be slow to sort in Python. A piece of a file may have few of its dictionary's.
    occurring = np.flatnonzero(np.bincount(codes.astype(np.intp) + 1)[1:])
    order = occurring[pc.sort_indices(words.take(occurring)).to_numpy()]
    positions = np.full(len(words) + 1, -1, dtype=np.int32)
    positions[order] = np.arange(len(order))
    return tidied(Factor(positions[codes], tuple(words.take(order).to_numpy(zero_copy_only=False).tolist())))


def listed(index: pd.Index) -> tuple[Any, ...]:
    values = index.array
    return tuple(values.__arrow_array__().to_numpy().tolist() if _is_arrow_text(values) else index.tolist())


def as_numbers(column: Array) -> Array:
    """Float64, with dates as days since 1970 and durations as days."""
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "D")
    return column.astype(np.float64, copy=False)


def from_numbers(numbers: Array, kind: str) -> Array:
    """Undoes `as_numbers`, for a column whose dtype is of this kind."""
    return np.rint(numbers * 86_400e6).astype(f"{kind}8[us]") if kind in "Mm" else numbers


def as_factor(column: Column) -> Factor:
    """The column as declared categories; numbers and dates are sorted."""
    if isinstance(column, Factor):
        return Factor(column.codes, column.levels, declared=True)
    codes, values = pd.factorize(column, sort=True)
    if values.dtype.kind in "Mm":
        # One by one, so that a level is spelled alike whichever others occur.
        levels = [str(value).removesuffix(" 00:00:00") for value in pd.Index(values)]
    elif values.dtype.kind == "f" and np.all((values == np.floor(values)) & (np.abs(values) < 2.0**63)):
        levels = values.astype(np.int64).tolist()
    else:
        levels = values.tolist()
    return Factor(codes.astype(np.min_scalar_type(-len(levels) - 1)), tuple(levels), declared=True)


def missing_mask(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Factor) else pd.isna(column)


def _from_pandas(series: pd.Series, name: str) -> Column:
    if isinstance(series.dtype, pd.ArrowDtype):
        import pyarrow

        series = pyarrow.chunked_array(pyarrow.array(series.array)).to_pandas()
        return as_column(series, name)
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind in ("integer", "boolean") and not series.hasnans:
        return np.array(series.tolist()) if series.dtype == object else series.to_numpy()
    if kind in ("integer", "boolean", "floating", "mixed-integer-float", "decimal", "empty"):
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    if kind in ("datetime64", "datetime", "date"):
        return pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy()
    if kind in ("timedelta64", "timedelta"):
        return pd.to_timedelta(series).to_numpy()
    if kind == "categorical" or _is_arrow_text(series.array):
        return as_column(series, name)
    try:
        if kind == "complex":
            raise TypeError
        codes, values = pd.factorize(series)
    except TypeError:
        raise DataError(f"The column {name!r} holds neither real numbers nor text. Convert it to one.") from None
    texts = listed(values)
    if set(map(type, texts)) != {str}:
        texts = tuple(text.decode(errors="replace") if isinstance(text, bytes) else str(text) for text in texts)
    return tidied(Factor(codes, texts))


def _is_arrow_text(values: Any) -> bool:
    return isinstance(values, pd.arrays.ArrowStringArray)


def tidied(factor: Factor) -> Factor:
    """Merge levels that differ only in surrounding spaces or Unicode form. A blank is missing."""
    if _is_tidy(factor):
        return factor
    cleaned = [tidy(level) if isinstance(level, str) else level for level in factor.levels]
    levels = [level for level in dict.fromkeys(cleaned) if level != ""]
    if not factor.declared:
        levels.sort()
    elif tuple(levels) == factor.levels:
        return factor
    position = {level: j for j, level in enumerate(levels)}
    return factor.relevelled([position.get(level, -1) for level in cleaned], levels)


def _is_tidy(factor: Factor) -> bool:
    """Without a Python loop, as there may be a million levels."""
    levels, kinds = factor.levels, set(map(type, factor.levels))
    if kinds != {str}:
        return factor.declared and kinds <= {int, float}
    is_clean = all(levels) and tuple(map(str.strip, levels)) == levels
    is_ordered = factor.declared or all(map(operator.lt, levels, levels[1:]))
    return is_clean and is_ordered and unicodedata.is_normalized("NFC", "\n".join(levels))
