"""Functions as bytes for another machine, without the data or the large objects that it already has."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle

_LEFT_BEHIND = -1


class _Packer(cloudpickle.Pickler):
    """A pickler that writes a number in place of each shared object, and of each that holds rows."""

    def __init__(self, file: io.BytesIO, shared: Sequence[object]) -> None:
        super().__init__(file)
        self._places = {id(each): j for j, each in enumerate(shared)}

    def persistent_id(self, value: object) -> int | None:
        return _LEFT_BEHIND if getattr(type(value), "holds_rows", False) else self._places.get(id(value))


class _Unpacker(pickle.Unpickler):
    """An unpickler that puts the shared objects back, and None for those that held rows."""

    def __init__(self, packed: bytes, shared: Sequence[object]) -> None:
        super().__init__(io.BytesIO(packed))
        self._shared = shared

    def persistent_load(self, place: int) -> object:
        return None if place == _LEFT_BEHIND else self._shared[place]


def pack(value: object, shared: Sequence[object] = ()) -> bytes:
    """The value as bytes.

    What is `shared` is only referred to. An object whose class says that it `holds_rows` becomes None.
    """
    file = io.BytesIO()
    _Packer(file, shared).dump(value)
    return file.getvalue()


def unpack(packed: bytes, shared: Sequence[object] = ()) -> Any:
    return _Unpacker(packed, shared).load()
