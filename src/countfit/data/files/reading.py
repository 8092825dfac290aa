"""The entry points: recognise a file's format and hand it to its reader."""

from collections.abc import Iterable

import pandas as pd

from countfit.data.files.names import Request
from countfit.data.files.source import FileLike, open_source
from countfit.errors import FormulaError, OptionError, suggestion
from countfit.warning import warn


def read(
    path: FileLike, columns: Iterable[str] | None = None, sheet: str | int | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """Read a table from a file into a pandas DataFrame.

    The format is recognised by content: delimited or space-aligned text, Excel, Parquet, Arrow, Stata, SPSS or SAS.

    Parameters
    ----------
    path : str, path or binary file object
        The file, which may be gzipped.
    columns : list of str, optional
        The names to read; all by default. They locate the header and the separator, and come back in the order and
        spelling given.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0. By default, the one that has the columns.
    encoding : str, optional
        The encoding of the file's text, such as "cp1250". Without it, there is a warning if a code page had to be
        guessed.

    Returns
    -------
    pandas.DataFrame
        The table, with numbers, dates and truth values converted.

    Examples
    --------
    >>> import io
    >>> import countfit as cf
    >>> file = io.BytesIO(b"Site;Visits;Years\\nnorth;3;1,5\\nsouth;0;2\\n")
    >>> cf.read(file, columns=["visits", "years"])
       visits  years
    0       3    1.5
    1       0    2.0
    """
    request = Request(everything=True, strict=True) if columns is None else Request(_distinct(columns))
    frame = _read(path, request, sheet, encoding)
    for name in request.wanted:
        if name not in frame.columns:
            raise FormulaError(f"The file has no column {name!r}. {suggestion(name, frame.attrs['header'])}")
    del frame.attrs["header"], frame.attrs["problems"]
    for note in frame.attrs.pop("details").notes():
        warn(note.message)
    return frame


def read_table(
    path: FileLike, wanted: Iterable[str], sheet: str | int | None = None, encoding: str | None = None
) -> tuple[pd.DataFrame, dict[str, str]]:
    """All columns of a file, and a message for each that couldn't be read and stays text.

    Only a `wanted` column raises its message. The frame's `attrs` have the file's `details`.
    """
    frame = _read(path, Request(_distinct(wanted), everything=True), sheet, encoding)
    del frame.attrs["header"]
    return frame, frame.attrs.pop("problems")


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(map(str, names)))


def _read(path: FileLike, request: Request, sheet: str | int | None, encoding: str | None) -> pd.DataFrame:
    """The frame that the reader of the file's format gives, with its `attrs` still in place."""
    # The readers are imported here so that importing countfit loads none of their libraries.
    source = open_source(path, encoding)
    if source.format == "excel":
        from countfit.data.files.excel import read_workbook

        return read_workbook(source, request, sheet)
    if sheet is not None:
        raise OptionError(f"{source.name} is not an Excel workbook, so it has no sheets. Leave out `sheet`.")
    if source.format == "text":
        from countfit.data.files.text import read_text

        return read_text(source, request)
    if source.format in ("parquet", "arrow"):
        from countfit.data.files.typed import read_columnar

        return read_columnar(source, request)
    from countfit.data.files.statistical import read_statistical

    return read_statistical(source, request)
