"""Lists of Arrow arrays in a temporary file. The system removes it however the program ends."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from countfit.errors import DataError

# Less than this never goes to the disk.
UNWRITTEN_BYTES = 2**24


class Store:
    """One file for many spools, as a table may have more columns than a program may open files.

    Only the process that made it may write, but any forked one may read.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(UNWRITTEN_BYTES, prefix="countfit-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._end = 0
        self._lock = threading.Lock()

    def write(self, data: pa.Buffer) -> tuple[int, int]:
        """Append the data, and return their start and size, for `read`."""
        with self._lock, _reporting():
            self._file.seek(start := self._end)
            self._file.write(data)
            self._file.flush()
            self._end += len(data)
        return start, len(data)

    def read(self, start: int, size: int) -> bytes:
        """The bytes that `write` put at this place."""
        if self._end > UNWRITTEN_BYTES and hasattr(os, "pread"):
            # Forked processes share the file's position, and would move it under each other. Windows doesn't fork.
            with _reporting():
                return os.pread(self._file.fileno(), size, start)
        with self._lock, _reporting():
            self._file.seek(start)
            return self._file.read(size)


class Spool:
    """A list of Arrow arrays that are kept in a `Store`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._places: list[tuple[int, int]] = []

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[pa.Array]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, at: int) -> pa.Array:
        return pa.ipc.open_stream(self._store.read(*self._places[at])).read_next_batch().column(0)

    def append(self, values: pa.Array) -> None:
        batch = pa.record_batch([values], names=["values"])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        self._places.append(self._store.write(sink.getvalue()))


@contextmanager
def _reporting() -> Iterator[None]:
    """Turn a failure of the temporary file into a message with the remedy."""
    try:
        yield
    except OSError as error:
        raise DataError(
            f"The used columns of a large text file are kept in a temporary file, which failed "
            f"({error.strerror or error}). Set TMPDIR to a folder with more room, or save the data as Parquet."
        ) from error
