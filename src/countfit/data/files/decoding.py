"""Decoding of a file's bytes as text."""

import codecs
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


# No code page has these bytes inside a character.
_SEPARATORS_TO_SPACES = bytes.maketrans(b',;"', b"   ")


def find_encoding(source: Source) -> str:
    """The encoding in which to read a text file: the one that the user named, or else a guess."""
    encoding = source.encoding or guess_encoding(source.read(EXAMINED_BYTES), source)
    # This reads UTF-8 with a byte order mark or without.
    return "utf-8-sig" if source.encoding == "utf-8" else encoding


def guess_encoding(content: bytes, source: Source) -> str:
    """Python's name for the encoding that chardet finds likeliest for these bytes."""
    evidence = _distinct_words(content)
    found = chardet.detect(evidence, max_bytes=EXAMINED_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise DataError(
            f"{source.name} holds control characters or binary data, and is not Excel, Parquet, Arrow, "
            "Stata, SPSS or SAS. Save it as CSV in UTF-8."
        )
    return "utf-8" if found == "ascii" else codecs.lookup(found).name


def guesses(source: Source, encoding: str | None) -> dict[str, str]:
    """The encoding by the file's name, if it was guessed and could be wrong. Unicode is never in doubt."""
    if encoding is None or source.encoding is not None or encoding.startswith("utf"):
        return {}
    return {source.name: encoding}


@contextmanager
def open_text(source: Source, encoding: str) -> Iterator[IO[str]]:
    """The file as a stream of text.

    Every line ends in LF. Invalid bytes become U+FFFD, which is refused where a column is used.
    """
    try:
        with source.open() as stream:
            yield io.TextIOWrapper(stream, encoding, errors="replace")
    except UnicodeError as error:
        raise DataError(f"{source.name} is not in {encoding} ({error}). Name another encoding, or none.") from error


def _distinct_words(content: bytes) -> bytes:
    """The bytes to guess an encoding from: each word once.

    In a table's own bytes, digits and repeats would drown what tells code pages apart.
    """
    # UTF-16 and UTF-32 can't be split byte by byte, and are known by their zero bytes.
    if content.isascii() or b"\0" in content:
        return content
    words = dict.fromkeys(content.translate(_SEPARATORS_TO_SPACES).split())
    return b" ".join(word for word in words if word.strip(b"0123456789.+-:/eE"))
