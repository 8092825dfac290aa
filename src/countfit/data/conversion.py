"""Columns from the arrays of NumPy, pandas and Arrow, and from lists."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from countfit.data import times
from countfit.data.columns import Column, Factor, as_factor, sorted_levels, tidy
from countfit.data.integers import integer_column, is_long
from countfit.data.types import DATE, EXACT_IN_A_FLOAT, TypedArray, as_shown, exact_values, type_of_dtype
from countfit.errors import DataError
from countfit.numerics.types import Array

if TYPE_CHECKING:
    import pyarrow as pa

MANY_WORDS = 1_000
# NumPy's numbers and times, which are used as they are.
_PLAIN_KINDS = "fiubMm"


def as_column(values: Any, name: str) -> Column:
    """The column for a pandas Series or array, a NumPy array or a list. Plain numbers aren't copied."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in _PLAIN_KINDS:
        return _read_only(values)
    if isinstance(values, pd.Series) and not isinstance(values.dtype, np.dtype):
        values = values.array
    if isinstance(values, pd.Categorical):
        return tidied(Factor(values.codes, _categories(values.categories), declared=True))
    if _is_arrow_text(values):
        return text_factor(values.__arrow_array__().dictionary_encode())
    if isinstance(values, TypedArray):
        return values
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "iu" and values.ndim == 1:
        return integer_column(values.data, np.ma.getmaskarray(values))
    if isinstance(values, np.ma.MaskedArray) or not isinstance(getattr(values, "dtype", None), np.dtype):
        return _from_pandas(_as_series(values), name)
    array = np.asarray(values)
    if array.ndim != 1:
        raise DataError(f"The column {name!r} has the shape {array.shape}; it must have one value per row.")
    if array.dtype == object and pd.api.types.infer_dtype(array) == "string":
        codes, words = pd.factorize(array)
        return tidied(Factor(codes, tuple(map(str, words))))
    return _read_only(array) if array.dtype.kind in _PLAIN_KINDS else _from_pandas(pd.Series(array), name)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


def from_arrow(values: "pa.Array | pa.ChunkedArray", name: str, field: "pa.Field | None" = None) -> Column:
    """The column for an Arrow array, which is what `as_column` makes of the loaded file's column.

    `field` says how it was stored. Text that was only coded in order to be read is plain text, and not categories.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from countfit.data.files import frames

    field = pa.field(name, values.type) if field is None else field
    if is_arrow_text_type(values.type):
        values = pc.dictionary_encode(values)
    if pa.types.is_dictionary(values.type) and is_arrow_text_type(values.type.value_type):
        factor = text_factor(values, declared=pa.types.is_dictionary(field.type))
        return sorted_levels(factor) if frames.has_unordered_categories(field) else factor
    if values.type == frames.ON_OWN_CLOCKS:
        clocks, moments = frames.clocks_and_moments(values)
        return TypedArray.of(clocks, DATE, moments)
    if pa.types.is_floating(values.type) or (pa.types.is_integer(values.type) and not values.null_count):
        return np.asarray(values.to_numpy(zero_copy_only=False))
    chunked = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    return as_column(frames.to_array(chunked), name)


def is_arrow_text_type(kind: "pa.DataType") -> bool:
    import pyarrow as pa

    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def text_factor(values: "pa.DictionaryArray | pa.ChunkedArray", declared: bool = False) -> Factor:
    """The factor for Arrow's dictionary-coded text. Levels are sorted unless `declared`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not len(values):  # whose chunks pyarrow can't combine before version 25
        return Factor(np.zeros(0, dtype=np.int8), (), declared)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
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
    """The entries of an index as Python's objects. Arrow's text takes a quicker way than pandas' own."""
    values = index.array
    return tuple(values.__arrow_array__().to_numpy().tolist() if _is_arrow_text(values) else index.tolist())


def _categories(index: pd.Index) -> tuple[Any, ...]:
    """The levels for pandas' categories, with float32's as the decimals that they show."""
    precision = type_of_dtype(index.dtype).precision if isinstance(index.dtype, np.dtype) else None
    return listed(index) if precision is None else tuple(as_shown(each, precision) for each in index.tolist())


def _as_series(values: Any) -> pd.Series:
    """The values as a Series. Long integers with a gap stay objects, as pandas would round them to floats."""
    series = pd.Series(values)
    if isinstance(values, list | tuple) and series.dtype == np.float64 and is_long(series.to_numpy()):
        return pd.Series(values, dtype=object)
    return series


def _from_objects(series: pd.Series, kind: str) -> Column:
    """The column for Python's integers or decimals. Long whole decimals, such as a database's IDs, stay exact."""
    floats = series.to_numpy(dtype=np.float64, na_value=np.nan)
    if kind == "decimal" and not (is_long(floats) and all(each == each.to_integral() for each in series.dropna())):
        return floats
    if np.abs(floats).max(initial=0) < EXACT_IN_A_FLOAT:
        return floats.astype(np.int64)
    column = floats if np.isinf(floats).any() else integer_column(series.to_numpy(), np.isnan(floats))
    integers = exact_values(column)
    # As in a text file, integers that are too long for 64 bits are codes.
    return as_factor(column) if integers is not None and integers.dtype == object else column


def _from_pandas(series: pd.Series, name: str) -> Column:
    """The column for a Series of any type that NumPy doesn't hold as plain numbers or times."""
    if isinstance(series.dtype, pd.ArrowDtype):
        return from_arrow(series.array.__arrow_array__(), name)
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind in ("integer", "decimal") and series.dtype == object:
        return _from_objects(series, kind)
    stored = getattr(series.dtype, "numpy_dtype", getattr(series.dtype, "subtype", series.dtype))
    if kind == "integer":
        return integer_column(series.to_numpy(dtype=stored, na_value=0), series.isna().to_numpy())
    if kind == "boolean" and not series.hasnans:
        return series.to_numpy(dtype=bool)
    if kind in ("boolean", "floating", "mixed-integer-float", "empty"):
        return series.to_numpy(dtype=np.float32 if stored == np.float32 else np.float64, na_value=np.nan)
    if kind in ("datetime64", "datetime", "date"):
        return times.date_column(series)
    if kind == "period":
        return times.period_column(series)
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
    """Merge levels that differ only in surrounding spaces, the kind of space, or Unicode form. A blank is missing."""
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
    """Whether `tidied` would change nothing. It has no Python loop, as there may be a million levels."""
    levels = factor.levels
    kinds = set(map(type, factor.levels))
    if kinds != {str}:
        return factor.declared and kinds <= {int, float}
    is_clean = all(levels) and tuple(map(str.strip, levels)) == levels
    is_ordered = factor.declared or all(map(operator.lt, levels, levels[1:]))
    text = "\n".join(levels)
    return is_clean and is_ordered and (text.isascii() or tidy(text) == text)
