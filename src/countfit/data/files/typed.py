"""Formats that store their columns' types: Parquet, Arrow, Stata, SPSS and SAS."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from countfit.data.files.frames import to_array, to_frame
from countfit.data.files.names import Request, select
from countfit.data.files.source import Source
from countfit.extras import require

_PROGRAMS = {"dta": "Stata", "sav": "SPSS", "sas7bdat": "SAS", "xport": "SAS transport"}


def read_typed(source: Source, request: Request) -> pd.DataFrame:
    return (_read_statistical if source.format in _PROGRAMS else _read_columnar)(source, request)


@contextmanager
def arrow_stream(source: Source) -> Iterator[pa.NativeFile]:
    """Whatever pyarrow can't read from it becomes an error that names the file."""
    content = source.content
    try:
        with pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(str(content)) as stream:
            yield stream
    except (pa.ArrowException, OSError) as error:
        raise source.damaged(f"a {source.format.capitalize()} file", error) from error


def stored_names(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if not name.startswith("__index_level_")]


def _read_columnar(source: Source, request: Request) -> pd.DataFrame:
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
            columns[column.name] = to_array(table.column(table.schema.get_all_field_indices(name)[repeat]))
    return to_frame(columns, table.num_rows, header)


def _read_statistical(source: Source, request: Request) -> pd.DataFrame:
    program = _PROGRAMS[source.format]
    pyreadstat = require("pyreadstat", "stats-files", f"Reading {program} files")
    reader = getattr(pyreadstat, f"read_{source.format}")
    content = source.content

    def load(**options: Any) -> tuple[pd.DataFrame, Any]:
        return reader(io.BytesIO(content) if isinstance(content, bytes) else str(content), **options)

    try:
        header = load(metadataonly=True)[1].column_names
        selected = select(header, request, source.name)
        stored = [header[column.position] for column in selected]
        frame, about = load(usecols=stored or header[:1], dates_as_pandas_datetime=True)
        label_sets = about.value_labels
        if source.format == "sas7bdat" and isinstance(content, Path) and (catalog := _catalog(content)):
            label_sets = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise source.damaged(f"a {program} file", error) from error
    columns = {
        column.name: _labelled(frame[name], label_sets.get(about.variable_to_label.get(name), {}))
        for column, name in zip(selected, stored, strict=True)
    }
    return to_frame(columns, len(frame), header)


def _catalog(data: Path) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    return next(filter(Path.is_file, (data.with_suffix(".sas7bcat"), data.with_name("formats.sas7bcat"))), None)


def _labelled(values: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """A categorical in code order if every value has a label; a count with 99 = "refused" stays a number."""
    if pd.api.types.infer_dtype(values) == "string":
        values = values.str.strip()
        values = values.mask(values == "")
    elif values.dtype == object:
        values = values.infer_objects()
    if not labels:
        return values
    codes = sorted(values.dropna().unique())
    if not codes or not all(code in labels for code in codes):
        return values
    names = [labels[code].strip() for code in codes]
    # Two codes with one label are still two levels.
    shared = pd.Index(names).duplicated(keep=False)
    names = [f"{name} ({code})" if same else name for name, code, same in zip(names, codes, shared, strict=True)]
    return pd.Series(pd.Categorical(values, categories=codes).rename_categories(names))
