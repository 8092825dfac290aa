"""Arrow's arrays as the columns of a piece."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.columns import Column, Factor, as_column, tidied
from countfit.data.files.frames import to_series

MANY_WORDS = 1_000


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def to_column(values: pa.Array, name: str, declared: bool = False) -> Column:
    """What `as_column` makes of the loaded file's column. A dictionary is plain text unless `declared`."""
    if is_text(values.type):
        values = pc.dictionary_encode(values)
    if pa.types.is_dictionary(values.type) and is_text(values.type.value_type):
        codes = np.asarray(pc.fill_null(values.indices, -1) if values.null_count else values.indices)
        words = values.dictionary
        if declared or len(words) < MANY_WORDS or not _are_tidy(words):
            return tidied(Factor(codes, tuple(words.to_pylist()), declared))
        # IDs, for which a loop in Python would outlast the rest of the pass.
        occurring = np.flatnonzero(np.bincount(codes + 1)[1:])
        order = occurring[np.asarray(pc.sort_indices(words.take(occurring)))]
        positions = np.full(len(words) + 1, -1, dtype=np.int32)
        positions[order] = np.arange(len(order))
        return Factor(positions[codes], tuple(words.take(order).to_pylist()))
    if pa.types.is_floating(values.type) or (pa.types.is_integer(values.type) and not values.null_count):
        return np.asarray(values.to_numpy(zero_copy_only=False))
    return as_column(to_series(pa.chunked_array([values])), name)


def _are_tidy(words: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(words, r"\A[!-~](?:[ -~]*[!-~])?\z")).as_py())
