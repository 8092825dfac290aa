"""Arrow's arrays as columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.columns import Column, as_column, sorted_levels, text_factor
from countfit.data.files.frames import ON_OWN_CLOCKS, clocks_and_moments, has_unordered_categories, to_array
from countfit.data.types import DATE, TypedArray


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def to_column(values: pa.Array | pa.ChunkedArray, name: str, field: pa.Field | None = None) -> Column:
    """What `as_column` makes of the loaded file's column.

    `field` says how it was stored. Text that was only coded in order to be read is plain text, and not categories.
    """
    field = pa.field(name, values.type) if field is None else field
    if is_text(values.type):
        values = pc.dictionary_encode(values)
    if pa.types.is_dictionary(values.type) and is_text(values.type.value_type):
        factor = text_factor(values, declared=pa.types.is_dictionary(field.type))
        return sorted_levels(factor) if has_unordered_categories(field) else factor
    if values.type == ON_OWN_CLOCKS:
        clocks, moments = clocks_and_moments(values)
        return TypedArray.of(clocks, DATE, moments)
    if pa.types.is_floating(values.type) or (pa.types.is_integer(values.type) and not values.null_count):
        return np.asarray(values.to_numpy(zero_copy_only=False))
    return as_column(to_array(values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])), name)
