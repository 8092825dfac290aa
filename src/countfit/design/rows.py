"""The rows of a model as blocks. Every pass over the data is a `fold` over these."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from countfit.data.columns import Column
from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.matrix import Matrix
from countfit.families import Outcome
from countfit.numerics.threads import single_threaded_blas
from countfit.numerics.types import Array

if TYPE_CHECKING:
    from countfit.design.memory import MemoryRows

Result = TypeVar("Result")

# A design with no more cells than this is too small for BLAS to start threads.
UNHELD_CELLS = 10_000
# From this many coefficients, factoring the information gains more from BLAS's threads than their spinning costs.
THREADED_FACTORING = 1_500
# The solver starts on subsamples, each this many times as large as the one before.
SAMPLE_GROWTH = 8


@dataclass
class Block:
    """A matrix and an offset for each predictor. `start` is the block's place among the rows.

    `source` is the table that it was built from, and its rows there, so that it can be rebuilt with changes.
    """

    matrices: Sequence[Matrix]
    offsets: Sequence[Array | None]
    outcome: Outcome
    groups: Mapping[str, Array] = field(default_factory=dict)
    start: int = 0
    source: tuple[Table, Array | slice] | None = None
    # The columns (q, m) of each random term.
    random: Sequence[Array] = ()

    def __len__(self) -> int:
        return len(self.outcome.y)


def summed(first: Any, second: Any) -> Any:
    """The sum of two numbers or arrays, or of two tuples of them."""
    if isinstance(first, tuple):
        return tuple(summed(a, b) for a, b in zip(first, second, strict=True))
    return None if first is None else first + second


class Rows:
    """A source of blocks. Results are combined in row order, so they don't depend on the threads."""

    # Such an object stays behind when a function that refers to it is sent to another machine.
    holds_rows = True
    design: Design
    count: int

    def fold(self, function: Callable[[Block], Result], combine: Callable[[Result, Result], Result] = summed) -> Result:
        """Apply `function` to each block, and combine the results in row order."""
        raise NotImplementedError

    def sample(self, size: int) -> "MemoryRows":
        """About `size` rows, spread over all of them; the same ones each time. Streamed rows may give fewer."""
        raise NotImplementedError

    def starting_sample(self, size: int) -> "MemoryRows":
        """A sample that only has to start a fit, and so may be smaller where rows are costly to fetch."""
        return self.sample(size)

    def example_of(self, name: str) -> Column:
        """A column with the type of this column of the data, and with all of its levels."""
        raise NotImplementedError

    def with_design(self, design: Design) -> "Rows":
        """The same rows under a design with the same variables."""
        raise NotImplementedError

    def reading(self, columns: Sequence[str]) -> "Rows":
        """The same rows, with these further columns of the data in each block's `source`."""
        return self

    def in_memory(self, purpose: str) -> "MemoryRows":
        """These rows, loaded if need be. `purpose` starts the message where they can't be: "A bootstrap"."""
        raise NotImplementedError

    def describe(self, positions: Array, total: int) -> str:
        """A phrase for `total` rows, of which the first are at these positions."""
        raise NotImplementedError

    def verify(self) -> None:
        """Raise if the data have changed since the fit."""

    def collect(self, function: Callable[[Block], Array]) -> Array:
        """Per-row results, joined along their last axis."""
        return np.concatenate(self.fold(lambda block: [function(block)], list.__iadd__), axis=-1)


def blas_held(rows: Rows) -> AbstractContextManager[None]:
    """A context that holds BLAS to one thread throughout a fit, unless that is too small for BLAS to start any.

    NumPy and SciPy each bring a BLAS whose idle threads spin, and so stall the other's, and our own.
    """
    size = rows.design.size
    large = rows.count * (size + 8) > UNHELD_CELLS or size > 30 or bool(rows.design.groups)
    return single_threaded_blas() if large and size < THREADED_FACTORING else nullcontext()
