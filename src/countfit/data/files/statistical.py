"""Stata, SPSS and SAS files."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from countfit.data import value_labels
from countfit.data.columns import Factor, tidy, type_of
from countfit.data.conversion import as_column
from countfit.data.details import FileDetails
from countfit.data.files.assembly import cell_problem
from countfit.data.files.cells import CellError
from countfit.data.files.decoding import guess_encoding, guesses
from countfit.data.files.display_formats import clock_of, to_times
from countfit.data.files.frames import to_frame
from countfit.data.files.names import Request, select
from countfit.data.files.source import Source
from countfit.data.types import Code
from countfit.errors import DataError
from countfit.extras import require

PROGRAMS = {"dta": "Stata", "sav": "SPSS", "sas7bdat": "SAS", "xport": "SAS transport"}
# This encoding has a character for every byte, so that text read with it can be decoded afterwards.
_EVERY_BYTE = "ISO-8859-1"


def read_statistical(source: Source, request: Request) -> pd.DataFrame:
    """The requested columns of a Stata, SPSS or SAS file, with their dates and value labels."""
    is_undecoded = _needs_decoding(source)
    names = _load(source, is_undecoded, metadataonly=True)[1].column_names
    header = _decoded_all(names, _encoding_of(source, names) if is_undecoded else None)
    selected = select(header, request, source.name)
    stored, about = _load(source, is_undecoded, usecols=[names[column.position] for column in selected] or names[:1])
    label_sets = _catalog_labels(source, is_undecoded) or about.value_labels
    labels = {name: label_sets.get(about.variable_to_label.get(name), {}) for name in stored}
    encoding = _encoding_of(source, _texts(stored, labels)) if is_undecoded else None
    columns = {}
    problems = {}
    types = {}
    for column in selected:
        name = names[column.position]
        values = _plain(stored[name], about.readstat_variable_types[name], encoding)
        if values.dtype.kind in "fiu" and (clock := clock_of(source.format, about.original_variable_types.get(name))):
            numbers = values.to_numpy(dtype=np.float64)
            try:
                values = pd.Series(to_times(numbers, clock))
            except CellError as error:
                row = np.flatnonzero(numbers == float(error.cell))[0]
                problems[column.name] = cell_problem(error, column.name, f"{source.name}, observation {row + 1}")
                if column.required:
                    raise DataError(problems[column.name]) from None
        elif codes := _by_code(labels[name], values, encoding):
            found = value_labels.labelled(as_column(values, column.name), codes)
            types[column.name] = type_of(found)
            if isinstance(found, Factor) and type_of(found).kind == "labelled":
                values = pd.Series(found.to_pandas())
        columns[column.name] = values
    frame = to_frame(columns, len(stored), header, problems, FileDetails(guesses(source, encoding)))
    if types:
        frame.attrs[value_labels.ATTRIBUTE] = value_labels.to_attribute(types)
    return frame


def _needs_decoding(source: Source) -> bool:
    """Whether the encoding is ours to choose: the user names one, or the format has no place for it."""
    if source.format == "dta":
        # From release 118, of Stata 14, text is always UTF-8.
        release = re.search(rb"<release>(\d+)", source.read(64))
        return release is None or int(release[1]) < 118
    return source.format == "xport" or source.encoding is not None


def _load(source: Source, is_undecoded: bool, **options: Any) -> tuple[pd.DataFrame, Any]:
    """The file's columns and metadata, with dates left as numbers."""
    content = source.content
    file = io.BytesIO(content) if isinstance(content, bytes) else str(content)
    return _read(source, source.format, file, is_undecoded, disable_datetime_conversion=True, **options)


def _read(source: Source, file_format: str, file: Any, is_undecoded: bool, **options: Any) -> tuple[pd.DataFrame, Any]:
    """What pyreadstat reads from a data file or a catalog. Its errors become messages that name the file."""
    program = PROGRAMS[source.format]
    pyreadstat = require("pyreadstat", "stats-files", f"Reading {program} files")
    reader = getattr(pyreadstat, f"read_{file_format}")
    try:
        return reader(file, encoding=_EVERY_BYTE if is_undecoded else None, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise source.damaged(f"a {program} file", error) from error


def _catalog_labels(source: Source, is_undecoded: bool) -> dict[str, Any]:
    """The value labels of a SAS file, which SAS keeps in a catalog beside it."""
    if source.format == "sas7bdat" and isinstance(data := source.content, Path):
        for catalog in filter(Path.is_file, (data.with_suffix(".sas7bcat"), data.with_name("formats.sas7bcat"))):
            return dict(_read(source, "sas7bcat", str(catalog), is_undecoded)[1].value_labels)
    return {}


def _texts(stored: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]]) -> Iterator[str]:
    """All the text in these columns, from which to guess an encoding: names, labels and values."""
    for name, values in stored.items():
        yield name
        yield from labels[name].values()
        if _is_text(values):
            yield from values.dropna().unique()


def _encoding_of(source: Source, undecoded: Iterable[str]) -> str:
    return source.encoding or guess_encoding("\n".join(undecoded).encode(_EVERY_BYTE), source)


def _decoded_all(texts: Iterable[str], encoding: str | None) -> list[str]:
    """The texts decoded in this encoding. Without one, they are already right."""
    return [text if encoding is None else text.encode(_EVERY_BYTE).decode(encoding, "replace") for text in texts]


def _is_text(values: pd.Series) -> bool:
    return bool(pd.api.types.infer_dtype(values) == "string")


def _plain(values: pd.Series, storage: str, encoding: str | None) -> pd.Series:
    """A column with its text unpadded, and its numbers at the precision at which they were stored."""
    if _is_text(values):
        words = values.dropna().unique()
        values = values.map(dict(zip(words, map(tidy, _decoded_all(words, encoding)), strict=True)))
        return values.mask(values == "")
    return values.astype(np.float32) if storage == "float" else values.infer_objects()


def _by_code(labels: Mapping[Any, str], values: pd.Series, encoding: str | None) -> dict[Code, str]:
    """A column's decoded labels, by their codes.

    Those of Stata's and SAS's missing values, such as .a, are left out, as their rows are missing already.
    """
    pairs = zip(labels, _decoded_all(labels.values(), encoding), strict=True)
    if _is_text(values):
        return {tidy(_decoded_all([code], encoding)[0]): label for code, label in pairs if isinstance(code, str)}
    return {code: label for code, label in pairs if not isinstance(code, str) and np.isfinite(code)}
