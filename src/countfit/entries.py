"""The fields of a model file, each checked for its type and shape as it is read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from countfit.errors import DataError
from countfit.numerics.types import Array


@dataclass(slots=True)
class Entry:
    """A value in a model file. Each way of reading it checks its type and shape."""

    value: Any
    file: str
    place: str = ""

    def damaged(self, problem: str) -> DataError:
        where = f"{self.place[:80]} " if self.place else ""
        return DataError(f"The model file {self.file} is damaged: {where}{problem}. Copy or save it again.")

    def __getitem__(self, name: str) -> "Entry":
        """A field that is left out is null."""
        return Entry(self._of(dict, "an object").get(name), self.file, f"{self.place}.{name}".lstrip("."))

    def __iter__(self) -> Iterator["Entry"]:
        return (Entry(item, self.file, f"{self.place}[{j}]") for j, item in enumerate(self._of(list, "a list")))

    def __bool__(self) -> bool:
        return self.value is not None

    def fields(self) -> dict[str, "Entry"]:
        return {name: self[name] for name in self._of(dict, "an object")}

    def text(self) -> str:
        return str(self._of(str, "text"))

    def texts(self) -> list[str]:
        return [item.text() for item in self]

    def flag(self) -> bool:
        return bool(self._of(bool, "true or false"))

    def whole(self, least: int = 0, most: int = 2**63) -> int:
        if type(self.value) is not int or not least <= self.value <= most:
            upper = f" to {most}" if most < 2**63 else ""
            raise self.damaged(f"must be a whole number from {least}{upper}")
        return self.value

    def number(self) -> float:
        return self.value if type(self.value) is float else float(self.array(finite=False))

    def levels(self) -> tuple[Any, ...]:
        levels = tuple(self._of(list, "a list"))
        if not levels or not all(isinstance(level, str | int | float) for level in levels):
            raise self.damaged("must list texts or numbers")
        return levels

    def array(self, *shape: int | None, finite: bool = True) -> Array:
        """Numbers in nested lists of these lengths. The first may be None, for any."""
        try:
            values = np.array(self.value if self else "", dtype=float)
        except (TypeError, ValueError, OverflowError):
            raise self.damaged("must hold numbers only") from None
        if len(shape) > 1 and self.value == []:
            values = values.reshape(0, *(length or 0 for length in shape[1:]))
        if values.ndim != len(shape) or any(a not in (None, b) for a, b in zip(shape, values.shape, strict=True)):
            raise self.damaged(f"has the shape {values.shape}, which doesn't suit the model")
        if finite and not np.isfinite(values).all():
            raise self.damaged("must be finite")
        return values

    def positions(self, size: int, least: int = 0) -> Array:
        return np.array([item.whole(least, size - 1) for item in self], dtype=np.intp)

    def _of(self, kind: type, description: str) -> Any:
        if not isinstance(self.value, kind):
            raise self.damaged(f"must be {description}")
        return self.value


def write_symmetric(matrix: Array) -> list[Array]:
    """Rows up to the diagonal, or whole rows if rounding has left the two halves different."""
    is_symmetric = np.array_equal(matrix, matrix.T, equal_nan=True)
    return [row[: j + 1] if is_symmetric else row for j, row in enumerate(matrix)]


def read_symmetric(entry: Entry, size: int) -> Array:
    rows = [row.value for row in entry]
    if [isinstance(row, list) and len(row) for row in rows] != list(range(1, size + 1)):
        return entry.array(size, size, finite=False)
    matrix = np.empty((size, size))
    lower = np.tri(size, dtype=bool)
    matrix[lower] = matrix.T[lower] = replace(entry, value=list(chain(*rows))).array(None, finite=False)
    return matrix
