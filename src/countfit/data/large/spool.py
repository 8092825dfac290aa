"""A temporary file of Arrow arrays. The system removes it however the program ends."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from countfit.errors import DataError


class Spool:
    def __init__(self) -> None:
        with _reporting():
            self._file = tempfile.TemporaryFile(prefix="countfit-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = [0]
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[pa.Array]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, at: int) -> pa.Array:
        with self._lock, _reporting():
            self._file.seek(self._ends[at])
            data = self._file.read(self._ends[at + 1] - self._ends[at])
        return pa.ipc.open_stream(data).read_next_batch().column(0)

    def append(self, values: pa.Array) -> None:
        batch, sink = pa.record_batch([values], names=["values"]), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        with self._lock, _reporting():
            self._file.seek(self._ends[-1])
            self._ends.append(self._ends[-1] + self._file.write(sink.getvalue()))
            self._file.flush()


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"The used columns of a large text file are kept in a temporary file, which failed "
            f"({error.strerror or error}). Set TMPDIR to a folder with more room, or save the data as Parquet."
        ) from error
