"""One piece of large data as the rows of a model, for any pass after the first."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from countfit.data.columns import as_factor
from countfit.data.large.lazy import Lazy
from countfit.data.large.source import PieceTable
from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.frame import Frame, evaluate_frame
from countfit.design.rows import MemoryRows
from countfit.design.screening import DataSummary, screen_rows
from countfit.design.spec import Spec
from countfit.families import Family
from countfit.formula.bases import Columns
from countfit.formula.evaluate import Evaluator
from countfit.numerics.types import Array


@dataclass(frozen=True, eq=False)
class Reader:
    """The means of turning a piece of large data into a model's rows.

    `starts` has the position of each piece's first used row, by the piece's own start.

    `summary` has the first pass's counts. What that pass didn't find needs no looking for again.
    """

    design: Design
    family: Family
    starts: Mapping[int, int]
    summary: DataSummary

    def rows(self, table: Table) -> MemoryRows:
        """The used rows of a piece or an excerpt."""
        if not self.summary.left_out:
            table.known_finite = frozenset(self._spec.columns)
        frame = evaluate_frame(self._spec, table, self.design.states)
        if self.summary.left_out:
            screen_rows(frame, self.family)
        return _PieceRows(self.design, frame)

    def placed(self, table: PieceTable) -> MemoryRows | None:
        """A piece's used rows, with blocks that know their place among all the rows; None if it has none."""
        if table.piece.start not in self.starts:
            return None
        rows = self.rows(table)
        rows.first = self.starts[table.piece.start]
        return rows

    @cached_property
    def _spec(self) -> Spec:
        """The design's spec without the groups, unless they leave rows out."""
        spec = self.design.spec
        has_gaps = any(name in self.summary.missing_in for node in spec.groups for name in node.names)
        return spec if has_gaps else replace(spec, groups=())


class _PieceRows(MemoryRows):
    """The rows of one piece, whose group codes are found only when asked for.

    Few passes look at the groups, and matching a million of them costs more than the rest of a pass.
    """

    def __init__(self, design: Design, frame: Frame) -> None:
        super().__init__(design, replace(frame, spec=replace(frame.spec, groups=())), frame.used())
        self._all_codes = Lazy(design.groups, partial(_group_codes, design, frame))

    def group_codes(self, span: slice | None = None) -> Mapping[str, Array]:
        rows = self._in_table(span or slice(0, self.count))
        codes = self._all_codes
        return Lazy(codes, partial(_at_rows, codes, rows))


def _at_rows(codes: Mapping[str, Array], rows: Array | slice, key: str) -> Array:
    return codes[key][rows]


def _group_codes(design: Design, frame: Frame, key: str) -> Array:
    """The codes of one grouping variable in a piece, among the design's levels."""
    node = next(node for node in design.spec.groups if node.key == key)
    value = Evaluator(frame.table, design.states).column(node)
    variable = design.groups[key]
    assert not isinstance(value, Columns)
    return variable.recoded(as_factor(value)).codes
