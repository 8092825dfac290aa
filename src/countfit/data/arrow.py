"""Arrow's arrays as columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.columns import Column, as_column, text_factor
from countfit.data.files.frames import to_array


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def to_column(values: pa.Array, name: str, declared: bool = False) -> Column:
    """What `as_column` makes of the loaded file's column. A dictionary is plain text unless `declared`."""
    if is_text(values.type):
        values = pc.dictionary_encode(values)
    if pa.types.is_dictionary(values.type) and is_text(values.type.value_type):
        return text_factor(values, declared)
    if pa.types.is_floating(values.type) or (pa.types.is_integer(values.type) and not values.null_count):
        return np.asarray(values.to_numpy(zero_copy_only=False))
    return as_column(to_array(pa.chunked_array([values])), name)
