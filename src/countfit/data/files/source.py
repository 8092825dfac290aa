"""A file's bytes, which can be opened any number of times, and its format."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from countfit.errors import DataError, OptionError

FileLike = str | os.PathLike[str] | IO[bytes]

ALWAYS_UNPACKED_BYTES = 256 * 2**20
MOST_EXPANSION = 200

_SIGNATURES = {
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1[\x00-\x08\x0e-\x1f]",
    "arrow": rb"ARROW1\x00",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}


@dataclass(frozen=True)
class Source:
    """A file to be read, with its format and the name that messages give it.

    `content` is the path of an ordinary file, or all the bytes of one that can be read only once.

    `encoding` is that of its text, if the user has named it.
    """

    name: str
    content: Path | bytes
    gzipped: bool = False
    format: str = "text"
    encoding: str | None = None

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """A stream of the unpacked bytes."""
        content = self.content
        with (
            _reporting(self.name),
            io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as stream,
        ):
            yield io.BufferedReader(_Unpacking(stream, self)) if self.gzipped else stream

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def anchored(self) -> "Source":
        """The same file, which is still found after a change of the working folder."""
        return replace(self, content=self.content.absolute()) if isinstance(self.content, Path) else self

    def check_unpacked_size(self, unpacked: int) -> None:
        """Refuse a file that unpacks to far more than its own size."""
        if unpacked > ALWAYS_UNPACKED_BYTES and unpacked > MOST_EXPANSION * self.size:
            raise DataError(
                f"{self.name} unpacks to over {ALWAYS_UNPACKED_BYTES // 2**20} MB and over {MOST_EXPANSION} "
                "times its own size, which is the limit. If you trust it, save it as an uncompressed CSV."
            )

    def damaged(self, kind: str, error: BaseException) -> DataError:
        """The error for a file that a library has failed to read as this `kind` of file."""
        cause = str(error).strip().partition("\n")[0]
        return DataError(f"{self.name} can't be read as {kind} ({cause}). Export or copy it again.")


def open_source(file: FileLike, encoding: str | None = None) -> Source:
    """The `Source` for a path or a binary file object.

    Formats are told by their first bytes, since suffixes are often wrong and streams have none.
    """
    source = _locate(file)
    if encoding is not None:
        source = replace(source, encoding=_codec_name(encoding))
    start = source.read(32)
    if start.startswith(b"\x1f\x8b"):
        source = replace(source, gzipped=True)
        start = source.read(32)
    if not start:
        raise DataError(f"{source.name} is empty. Export or copy it again.")
    for name, signature in _SIGNATURES.items():
        if re.match(signature, start):
            content = source.read() if source.gzipped else source.content
            return replace(source, content=content, gzipped=False, format=name)
    return source


def refuse_address(path: str) -> None:
    """Refuse a URL.

    A URL would otherwise be reported as a file that doesn't exist. pathlib leaves it only one slash.
    """
    if (found := re.match(r"([A-Za-z][A-Za-z0-9+]+):[/\\]", path)) and not os.path.lexists(path[: found.end()]):
        # The rest of it may hold a password or a token.
        scheme = found[1].lower()
        remedy = (
            "Give the file's path, without file://"
            if scheme == "file"
            else "Download the file first; or read it with pandas, polars or Dask, and pass the table"
        )
        raise DataError(f"{scheme}:// starts a URL, and countfit reads only local files by their paths. {remedy}.")


def _codec_name(encoding: str) -> str:
    """Python's standard name for an encoding that the user has named."""
    try:
        # Unlike `codecs.lookup`, this refuses what isn't for text, such as "zip".
        "".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise OptionError(
            f'{encoding!r} is no encoding that Python knows. Use a name such as "utf-8", "cp1252" or "shift_jis".'
        ) from None
    return codecs.lookup(encoding).name


def _locate(file: FileLike) -> Source:
    """The file's name and content. What can be read only once, such as a pipe, is read here."""
    if isinstance(file, str | os.PathLike):
        name = os.fsdecode(file)
        refuse_address(name)
        path = Path(os.path.expanduser(name))
        with _reporting(name):
            return Source(name, path if path.is_file() else path.read_bytes())
    if isinstance(file, io.TextIOBase) or not hasattr(file, "read"):
        raise OptionError(f"Expected a path or a file opened in binary mode, not {type(file).__name__}.")
    label = getattr(file, "name", None)
    name = label if isinstance(label, str) else "The input"
    with _reporting(name):
        return Source(name, file.read())


@contextmanager
def _reporting(name: str) -> Iterator[None]:
    """Turn the errors of the system and of gzip into messages that name the file."""
    try:
        yield
    except FileNotFoundError as error:
        raise DataError(f"There is no file {name}. Check the name and the working folder.") from error
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DataError(f"{name} is damaged or cut short ({error}). Export or copy it again.") from error
    except OSError as error:
        raise DataError(f"{name} can't be read ({error.strerror or error}). Name a readable file.") from error


class _Unpacking(io.RawIOBase):
    """A gzip stream that stops at the limit on expansion. The size in its trailer can't be trusted."""

    def __init__(self, packed: IO[bytes], source: Source) -> None:
        self._stream = gzip.GzipFile(fileobj=packed, mode="rb")
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        self._source.check_unpacked_size(self._stream.tell())
        return count
