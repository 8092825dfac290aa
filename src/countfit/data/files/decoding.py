"""Bytes to text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import chardet

from countfit.data.files.source import Source
from countfit.errors import DataError

EXAMINED_BYTES = 2**23

# What spreadsheets save, with one code page per script. A table has too few words to tell Windows-1252 from its
# Latin neighbours, and offering those makes chardet misread it.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030"),
)


def find_encoding(source: Source) -> str:
    start = source.read(EXAMINED_BYTES + 1)
    encoding = chardet.detect(start, max_bytes=EXAMINED_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise DataError(
            f"{source.name} holds control characters or binary data, and is not Excel, Parquet, Arrow, "
            "Stata, SPSS or SAS. Save it as CSV in UTF-8."
        )
    return "utf-8" if encoding == "ascii" else encoding


@contextmanager
def open_text(source: Source, encoding: str) -> Iterator[IO[str]]:
    """Every line ends in LF. Invalid bytes become U+FFFD, which is refused where a column is used."""
    with source.open() as stream:
        yield io.TextIOWrapper(stream, encoding, errors="replace")
