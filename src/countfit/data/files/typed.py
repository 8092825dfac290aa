"""Parquet and Arrow files, which store their columns' types."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import pandas as pd
import pyarrow as pa

from countfit.data.files.frames import has_unordered_categories, to_array, to_frame
from countfit.data.files.names import Request, select
from countfit.data.files.source import Source


@contextmanager
def arrow_stream(source: Source) -> Iterator[pa.NativeFile]:
    """The file as a stream for pyarrow. Whatever that can't read from it becomes an error that names the file."""
    content = source.content
    _know_pandas_types()
    try:
        with pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(str(content)) as stream:
            yield stream
    except (pa.ArrowException, OSError) as error:
        raise source.damaged("a Parquet file" if source.format == "parquet" else "an Arrow file", error) from error


def stored_names(schema: pa.Schema) -> list[str]:
    """The names of the columns, without those in which pandas has stored its index."""
    return [name for name in schema.names if not name.startswith("__index_level_")]


def read_columnar(source: Source, request: Request) -> pd.DataFrame:
    """The requested columns of a Parquet or Arrow file."""
    from pyarrow import parquet

    with arrow_stream(source) as stream:
        is_parquet = source.format == "parquet"
        reader = parquet.ParquetFile(stream) if is_parquet else pa.ipc.open_file(stream)
        schema = reader.schema_arrow if is_parquet else reader.schema
        stored = stored_names(schema)
        header = [name.strip() for name in stored]
        selected = select(header, request, source.name)
        names = list(dict.fromkeys(stored[column.position] for column in selected))
        table = reader.read(names) if is_parquet else reader.read_all()
        columns = {}
        for column in selected:
            name = stored[column.position]
            repeat = stored[: column.position].count(name)
            position = table.schema.get_all_field_indices(name)[repeat]
            values = to_array(table.column(position))
            if has_unordered_categories(table.field(position)) and isinstance(values, pd.Categorical):
                values = values.reorder_categories(sorted(values.categories))
            columns[column.name] = values
    return to_frame(columns, table.num_rows, header)


@cache
def _know_pandas_types() -> None:
    """Register pandas' own types with pyarrow.

    pandas tells pyarrow about periods when it first converts one. Until then, they are read as bare integers.
    """
    pa.array(pd.PeriodIndex([], freq="D"))
