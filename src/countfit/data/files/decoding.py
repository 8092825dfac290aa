"""Bytes to text."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import chardet

from countfit.data.files.source import Source
from countfit.errors import DataError

_SAMPLE_BYTES = 200_000

# One code page per script: a table has too few words to tell Windows-1252 from its Latin neighbours.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030"),
)


def find_encoding(source: Source) -> str:
    encoding = chardet.detect(_sample(source), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise DataError(
            f"{source.name} holds control characters or binary data, and is not Excel, Parquet, Arrow, "
            "Stata, SPSS or SAS. Save it as CSV in UTF-8."
        )
    return encoding


@contextmanager
def open_text(source: Source, encoding: str) -> Iterator[IO[str]]:
    """Every line ends in LF. Invalid bytes become U+FFFD, which is refused where a column is used."""
    with source.open() as stream:
        yield io.TextIOWrapper(stream, encoding, errors="replace")


def _sample(source: Source) -> bytes:
    """chardet reads only the start of what it is given, so start where the file stops being ASCII."""
    with source.open() as stream:
        while block := stream.read(2**18):
            if not block.isascii():
                ascii_length = len(re.split(rb"[\x80-\xff]", block, maxsplit=1)[0])
                start = ascii_length - ascii_length % 1024  # keeps the code units of UTF-16 whole
                return (block[start:] + stream.read(_SAMPLE_BYTES))[:_SAMPLE_BYTES]
    return source.read(_SAMPLE_BYTES)
