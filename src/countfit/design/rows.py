"""The rows of a model as blocks, and their form in memory. Every pass over the data is a `fold` over these."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from countfit.data.columns import Column, Factor, as_factor, as_numbers
from countfit.data.table import Table
from countfit.design.coding import Variable
from countfit.design.design import CELLS_BESIDE_COLUMNS, Design
from countfit.design.frame import Frame
from countfit.design.matrix import Matrix
from countfit.errors import DataError, listing
from countfit.families import Outcome
from countfit.formula.bases import Columns
from countfit.formula.functions import has_ranges
from countfit.formula.syntax import Node
from countfit.numerics.threads import ordered_map, quietly, single_threaded_blas
from countfit.numerics.types import Array

Result = TypeVar("Result")

# A design with no more cells and coefficients than these is too small for BLAS to start threads.
UNHELD_CELLS = 10_000
UNHELD_COEFFICIENTS = 30
# From this many coefficients, factoring the information gains more from BLAS's threads than their spinning costs.
THREADED_FACTORING = 1_500
# The solver starts on subsamples, each this many times as large as the one before.
SAMPLE_GROWTH = 8
# A block's dense columns should stay in cache, yet each NumPy call must outlast a change of thread.
BLOCK_CELLS = 1_150_000
BLOCK_ROWS = (8_000, 40_000)
# Up to this many cells, the rows are one block.
UNTHREADED_CELLS = 300_000
# Up to this many cells, blocks are kept from one pass to the next.
KEPT_CELLS = 3_000_000
# The same where the columns take far longer to compute than a pass does.
KEPT_COSTLY_CELLS = 40_000_000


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

    def table(self) -> Table:
        """The rows of the user's table that the block was made from."""
        assert self.source is not None, "the rows of a fit come from a table"
        table, rows = self.source
        return table.take(rows)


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

    def recoded(self, design: Design) -> "Rows":
        """The same rows under a design that orders the levels differently, or has further terms of the same columns."""
        return self.with_design(design)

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
    cells = rows.count * (size + CELLS_BESIDE_COLUMNS)
    large = cells > UNHELD_CELLS or size > UNHELD_COEFFICIENTS or bool(rows.design.groups)
    return single_threaded_blas() if large and size < THREADED_FACTORING else nullcontext()


def spread_positions(count: int, size: int) -> Array:
    """The positions of a sample: one row from each of `size` stretches, at a place that no period can follow."""
    if size >= count:
        return np.arange(count)
    jitter = np.random.default_rng(size).random(size)
    return ((np.arange(size) + jitter) * (count / size)).astype(np.intp)


class MemoryRows(Rows):
    """The rows of `frame` at `positions`, which may repeat; None is all of them."""

    # Where these are one part of streamed rows, the position of the first among all.
    first = 0

    def __init__(self, design: Design, frame: Frame, positions: Array | None) -> None:
        """Recode the frame's factors to the design's levels."""
        self.design = design
        self.frame = frame
        self.positions = positions
        self.count = frame.table.length if positions is None else len(positions)
        spec = frame.spec
        self._codes = {
            key: self._recoded(
                node, frame.values[key], design.variables[key].levels, key not in design.penalized_factors
            )
            for key, node in spec.variables.items()
            if design.variables[key].levels is not None
        }
        absorbed = {node.key for node in spec.absorbed}
        self._groups = {
            node.key: self._recoded(node, frame.groups[node.key], design.groups[node.key].levels, node.key in absorbed)
            for node in spec.groups
        }
        self._groups |= {key: self._steps(key, node) for key, node in spec.series_times.items()}
        self._y = None if spec.response is None else frame.values[spec.response.key]
        if spec.response is not None and design.response_levels is not None:
            self._y = self._recoded(spec.response, self._y, design.response_levels)
        elif spec.response is not None and isinstance(self._y, Factor):
            self._y = frame.numbers(spec.response)
        self._kept: list[Block] | None = None
        self._outcome: Outcome | None = None

    def fold(self, function: Callable[[Block], Result], combine: Callable[[Result, Result], Result] = summed) -> Result:
        """Apply `function` to each block and combine the results. The blocks are kept if they are small."""
        if self._kept is None:
            is_costly = any(basis.is_costly for basis in self.design.smooths.values())
            if self.count * self.design.cells_per_row > (KEPT_COSTLY_CELLS if is_costly else KEPT_CELLS):
                return self.fold_once(function, combine)
            self._kept = list(ordered_map(self.block, self._spans()))
        if len(self._kept) == 1:
            return quietly(function, self._kept[0])
        return reduce(combine, ordered_map(function, self._kept))

    def fold_once(self, function: Callable[[Block], Result], combine: Callable[[Result, Result], Result]) -> Result:
        """The result of `fold`, without keeping any block."""
        return reduce(combine, ordered_map(lambda span: function(self.block(span)), self._spans()))

    def sample(self, size: int) -> "MemoryRows":
        if size >= self.count:
            return self
        return self.take(spread_positions(self.count, size))

    def in_memory(self, purpose: str) -> "MemoryRows":
        return self

    def example_of(self, name: str) -> Column:
        return self.frame.table[name]

    def take(self, rows: Array) -> "MemoryRows":
        """The rows at these positions among these ones."""
        other = self.with_design(self.design)
        other.positions = rows if self.positions is None else self.positions[rows]
        other.count = len(rows)
        other._outcome = None if self._outcome is None else self._outcome.take(rows)
        return other

    def with_outcome(self, outcome: Outcome) -> "MemoryRows":
        """The same predictors with another response or other weights, given for all these rows."""
        other = copy(self)
        other._outcome = outcome
        if self._kept is not None:
            other._kept = [replace(b, outcome=outcome.take(slice(b.start, b.start + len(b)))) for b in self._kept]
        return other

    def repeated(self) -> "MemoryRows":
        """These rows, each as many times as its frequency says. A survey's rows come once each, without weights."""
        if self.outcome().freq is None:
            return self
        if "sampling_weights" in self.frame.spec.inputs:
            return self.with_outcome(replace(self.outcome(), freq=None))
        rows = self.take(np.repeat(np.arange(self.count), np.asarray(self.outcome().freq, dtype=np.intp)))
        return rows.with_outcome(replace(rows.outcome(), freq=None))

    def with_design(self, design: Design) -> "MemoryRows":
        other = copy(self)
        other.design = design
        other._kept = None
        return other

    def recoded(self, design: Design) -> "MemoryRows":
        return MemoryRows(design, replace(self.frame, spec=design.spec), self.positions)

    def describe(self, positions: Array, total: int) -> str:
        return self.frame.table.describe(self.index[positions[:5]], total)

    def verify(self) -> None:
        self.frame.table.verify()

    @property
    def index(self) -> pd.Index:
        return self.frame.table.index if self.positions is None else self.frame.table.index[self.positions]

    def values(self, rows: Array | slice) -> dict[str, Any]:
        """Each variable at these rows of the table, as `Layout.build` wants it."""
        values = {}
        for key, node in self.frame.spec.variables.items():
            value = self._variable(node, rows)
            if key in self.design.smooths:
                value = self.design.smooths[key].columns(value, self.design.is_compiled)
            values[key] = value / self.design.units[key] if key in self.design.units else value
        return values

    def variable(self, node: Node) -> Any:
        """One variable in all these rows: a factor's codes, a smooth's covariates (d, m), or numbers."""
        return self._variable(node, self._in_table(slice(0, self.count)))

    def outcome(self, span: slice | None = None) -> Outcome:
        """The response, exposure and weights of the rows in `span`; of all by default."""
        span = span or slice(0, self.count)
        if self._outcome is not None:
            return self._outcome.take(span)
        rows = self._in_table(span)
        inputs = self.frame.spec.inputs
        exposure, trials, weight, freq = (
            self._numbers(inputs[name], rows) if name in inputs else None
            for name in ("exposure", "trials", "weights", "freq")
        )
        if "sampling_weights" in inputs:
            # A sampled row stands for others, as with a frequency. It is no more precise for that.
            freq = self._numbers(inputs["sampling_weights"], rows) / self.design.mean_sampling_weight
        if isinstance(self._y, Columns) and has_ranges(self.frame.spec.response):
            low, high = self._y.values[:, rows]
            return Outcome(low, exposure, None, weight, freq).with_ranges(low, high)
        if isinstance(self._y, Columns):
            successes, failures = self._y.values[:, rows]
            return Outcome(successes / (successes + failures), exposure, successes + failures, weight, freq)
        y = np.zeros(span.stop - span.start) if self._y is None else self._y[rows].astype(np.float64, copy=False)
        return Outcome(y, exposure, trials, weight if trials is None else None, freq)

    def group_codes(self, span: slice | None = None) -> Mapping[str, Array]:
        """The codes of each grouping and the steps of each `ar1`, for the rows in `span`; for all by default."""
        rows = self._in_table(span or slice(0, self.count))
        return {key: codes[rows] for key, codes in self._groups.items()}

    def block(self, span: slice) -> Block:
        """The block of the rows in `span`, newly built."""
        design = self.design
        rows = self._in_table(span)
        values = self.values(rows)
        size = span.stop - span.start
        built = {layout: layout.build(values, size, centres) for layout, centres in design.slot_centres.items()}
        offsets = [
            reduce(np.add, (self._numbers(node, rows) for node in nodes)) if nodes else None
            for nodes in map(self.frame.spec.offsets.__getitem__, design.roles)
        ]
        groups = self.group_codes(span)
        matrices = [built[layout] for layout in design.layouts]
        random = [layout.build(values, size).dense for layout in design.random]
        start = self.first + span.start
        return Block(matrices, offsets, self.outcome(span), groups, start, (self.frame.table, rows), random)

    def whole_block(self) -> Block:
        return self.block(slice(0, self.count))

    def used_table(self) -> Table:
        """The data's columns in just these rows."""
        return self.frame.table if self.positions is None else self.frame.table.take(self.positions)

    def _in_table(self, span: slice) -> Array | slice:
        return span if self.positions is None else self.positions[span]

    def _variable(self, node: Node, rows: Array | slice) -> Any:
        value = self._codes[node.key][rows] if node.key in self._codes else self.frame.value(node, rows)
        return value.values if isinstance(value, Columns) else value

    def _numbers(self, node: Node, rows: Array | slice) -> Array:
        return as_numbers(self.frame.values[node.key][rows])

    def _steps(self, key: str, node: Node) -> Array:
        """The times of an `ar1` term as steps on the design's grid, and zero in the rows that can't be used."""
        used = slice(None) if self.frame.excluded is None else ~self.frame.excluded
        steps = np.zeros(self.frame.table.length, np.int64)
        steps[used] = self.design.series_steps[key].place(self.frame.as_times(node)[used], self.frame.rows_named)
        return steps

    def _spans(self) -> list[slice]:
        """The rows of each block. Several blocks are of equal size and, where the rows allow, even in number."""
        if self.count * self.design.cells_per_row <= UNTHREADED_CELLS:
            return [slice(0, self.count)]
        size = min(max(BLOCK_CELLS // self.design.cells_per_row, BLOCK_ROWS[0]), BLOCK_ROWS[1])
        # Each block returns a P x P matrix, which must not outweigh its rows.
        size = max(size, min(self.design.size**2 // 16, 10 * BLOCK_CELLS // self.design.cells_per_row))
        if self.design.penalized.any():
            # Such a design may be very wide, and a sparse block is padded to its longest row.
            size = min(size, 10 * BLOCK_CELLS // self.design.cells_per_row)
        blocks = min(2 * -(-self.count // (2 * size)), self.count)
        return [slice(self.count * j // blocks, self.count * (j + 1) // blocks) for j in range(blocks)]

    def _recoded(self, node: Node, value: Any, levels: Any, strict: bool = True) -> Array:
        """Codes among the design's levels. Another level is an error if `strict`, and otherwise -1."""
        factor = value if isinstance(value, Factor) else as_factor(self.frame.as_read(node))
        if factor.levels == levels:
            return factor.codes
        if len(factor.levels) > len(levels) > len(factor) // 100:
            # Usually only levels without a used row were dropped, and a million names needn't be hashed.
            occurs = np.zeros(len(factor.levels), dtype=bool)
            occurs[factor.codes[self.frame.among_used(factor.codes >= 0)]] = True
            if tuple(compress(factor.levels, occurs.tolist())) == levels:
                return factor.relevelled(np.where(occurs, np.cumsum(occurs) - 1, -1), levels).codes
        codes = Variable(node.key, node.label, levels).recoded(factor).codes
        if strict and not self.frame.spec.allows_unseen and (unseen := self.frame.among_used(codes < 0)).any():
            found = listing(repr(factor.levels[code]) for code in np.unique(factor.codes[unseen]))
            raise DataError(
                f"{node.label!r} has {found} in {self.frame.table.where(unseen)}, which the fit never saw. "
                f'Its levels are {listing(levels, 12)}. Recode or drop those rows, or predict with unseen="average".'
            )
        return codes
