"""Results as text, JSON or CSV, on standard output or in a file."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import pandas as pd

from countfit.api.fit import Fit
from countfit.api.numbers import NUMBERS
from countfit.cli.job import Job
from countfit.cli.program import say
from countfit.cli.spelling import as_typed
from countfit.data.writing import replacing
from countfit.errors import OptionError
from countfit.labels import printable
from countfit.model.saving.document import plain
from countfit.notes import Note
from countfit.numerals import number, p_text
from countfit.report.text import table_lines, wrapped

# A spreadsheet runs a cell that starts with one of these, in their full-width forms too.
FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


@contextmanager
def opened(path: str | None) -> Iterator[IO[bytes]]:
    """A file that is written atomically, or standard output."""
    if path is not None:
        with replacing(path) as file:
            yield file
        return
    if sys.stdout is None:
        raise OptionError("Standard output is closed. Name a file with -o.")
    yield sys.stdout.buffer
    sys.stdout.buffer.flush()


def write_text(text: str, path: str | None = None) -> None:
    with opened(path) as stream:
        stream.write(f"{text}\n".encode("utf-8" if path else sys.stdout.encoding, "backslashreplace"))


def write_json(value: Any, path: str | None) -> None:
    write_text(json.dumps(plain(value), indent=2), path)


def write_csv(pieces: Iterable[pd.DataFrame], path: str | None) -> None:
    """UTF-8, without the index. The pieces have the same columns, and a missing value is an empty cell."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    with opened(path) as stream:
        show = printable if stream.isatty() else str
        for count, piece in enumerate(pieces):
            if not count:
                header = io.StringIO()
                csv.writer(header).writerow(_inert(show(name)) for name in piece.columns)
                stream.write(header.getvalue().removesuffix("\r\n").encode(errors="backslashreplace") + b"\n")
            columns = [
                column if column.dtype.kind in "fiub" else column.map(lambda v: _inert(show(v)), na_action="ignore")
                for _, column in piece.items()
            ]
            table = pa.table([pa.array(c, from_pandas=True) for c in columns], [str(j) for j in range(len(columns))])
            rows = pa.BufferOutputStream()
            arrow_csv.write_csv(table, rows, arrow_csv.WriteOptions(include_header=False))
            stream.write(rows.getvalue())


def write_json_rows(pieces: Iterable[pd.DataFrame], path: str | None) -> None:
    """A list with an object for each row, one to a line."""
    with opened(path) as stream:
        separator = ""
        stream.write(b"[")
        for piece in filter(len, pieces):
            stream.write((separator + ",".join("\n" + json.dumps(row) for row in _records(piece))).encode())
            separator = ","
        stream.write(b"\n]\n")


def write_table(table: pd.DataFrame, label: str, job: Job, notes: Sequence[Note] = ()) -> None:
    """In the form that was asked for. `label` names the index, unless that has a name."""
    table = table.reset_index(names=[name or label for name in table.index.names], allow_duplicates=True)
    if job.form == "json":
        write_json({"rows": _records(table), "notes": _note_objects(notes)}, job.destination)
    elif job.form == "csv":
        write_csv([table], job.destination)
        for note in notes:
            say(f"Note: {as_typed(note.message)}")
    else:
        remarks = (
            ["", "Notes", *(line for note in notes for line in wrapped(as_typed(note.message), "- "))] if notes else []
        )
        write_text("\n".join([table_text(table), *remarks]), job.destination)


def fit_text(fit: Fit) -> str:
    summary, heading, notes = str(fit).partition("\n\nNotes\n")
    return summary + heading + as_typed(notes)


def table_text(table: pd.DataFrame) -> str:
    cells = [
        [_cell(str(name), value) for name, value in zip(table, row, strict=True)] for row in table.to_numpy(object)
    ]
    return "\n".join(table_lines([list(map(str, table.columns)), *cells]))


def fit_object(fit: Fit, table: pd.DataFrame) -> dict[str, Any]:
    """What JSON says of a fit. `table` has its coefficients."""
    described = {name: getattr(fit, name) for name in ("formula", "family", "link")}
    described["coefficients"] = dict(zip(table.index, table.to_dict("records"), strict=True))
    described |= {name: getattr(fit, name) for name in NUMBERS}
    described["dispersion"] = fit.dispersion.to_dict("index")
    if fit.random_sd is not None and fit.random_corr is not None:
        described |= {"random_sd": fit.random_sd.to_dict(), "random_corr": fit.random_corr.to_dict()}
    return described | {"notes": _note_objects(fit.notes)}


def _note_objects(notes: Sequence[Note]) -> list[Mapping[str, str]]:
    return [{"code": note.code, "message": as_typed(note.message)} for note in notes]


def _records(table: pd.DataFrame) -> list[Any]:
    return list(plain(table.to_dict("records")))


def _cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    if column == "p_value":
        return p_text(value)
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e9 else number(value, 5)


def _inert(text: str) -> str:
    """An apostrophe makes a spreadsheet show the cell as text."""
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) or text.startswith(("\t", "\r", "\n")) else text
