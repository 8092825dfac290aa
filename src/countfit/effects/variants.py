"""Rows built again under the frozen design, with some of their columns changed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from countfit.data.columns import Column, Factor
from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.frame import Frame, check_defined, evaluate_frame
from countfit.design.rows import Block, MemoryRows
from countfit.design.spec import Spec
from countfit.errors import DataError
from countfit.formula.syntax import Node
from countfit.formula.terms import Side, Term
from countfit.numerics.types import Array


@dataclass(frozen=True)
class Variant:
    """A block of rows with changed columns.

    `unseen` marks, by factor, the rows with a level that the fit never saw. The block has the first one there.
    """

    block: Block
    unseen: dict[str, Array]


class Variants:
    """The builder of variants of one table. An expression is evaluated again only if one of its columns changes."""

    def __init__(self, design: Design, table: Table) -> None:
        self.design = design
        self.table = table
        inputs = design.spec.inputs
        self._spec = Spec(None, design.spec.sides, {"offset": inputs["offset"]} if "offset" in inputs else {})
        self._unchanged: dict[str, tuple[Any, Array | None]] = {}

    def __call__(self, columns: Mapping[str, Column], held: Collection[Node] = ()) -> Variant:
        """The rows with these columns replaced. Expressions that are `held` keep their values."""
        table = self.table.with_columns(columns)
        nodes = self._spec.nodes
        kept = {node.key for node in held}
        if "exposure" in self.design.spec.inputs:
            # The rows keep their exposure, so a hurdle's zero part keeps it too.
            kept |= {node.key for node in nodes if node.kind == "exposure"}
        changed = [node for node in nodes if not columns.keys().isdisjoint(node.names) and node.key not in kept]
        evaluated = self._evaluated(changed, table)
        if lacking := [node for node in nodes if node.key not in evaluated and node.key not in self._unchanged]:
            self._unchanged |= self._evaluated(lacking, self.table)
        evaluated = self._unchanged | evaluated
        values = {key: value for key, (value, _) in evaluated.items() if value is not None}
        rows = MemoryRows(self.design, Frame(self._spec, table, self.design.states, values), None)
        unseen = {key: mask for key, (_, mask) in evaluated.items() if mask is not None}
        return Variant(rows.whole_block(), unseen)

    def _evaluated(self, nodes: list[Node], table: Table) -> dict[str, tuple[Any, Array | None]]:
        """Each expression's value on the table, with a mask of the rows whose level the fit never saw."""
        variables = self.design.variables
        terms = tuple(Term((node,)) for node in nodes if node.key in variables)
        side = Side(terms, tuple(node for node in nodes if node.key not in variables))
        frame = evaluate_frame(Spec(None, {"mean": side}), table, self.design.states)
        try:
            check_defined(frame)
        except DataError as error:
            found = str(error).rpartition(". ")[0]
            raise DataError(
                f"With the values asked about, {found}. Ask for another change, or choose values with at=."
            ) from None
        return {node.key: self._in_design(node, frame.values.get(node.key)) for node in nodes}

    def _in_design(self, node: Node, value: Any) -> tuple[Any, Array | None]:
        """The value with a factor recoded to the design's levels, and the mask of any rows with another level."""
        if not isinstance(value, Factor) or value.levels == self.design.variables[node.key].levels:
            return value, None
        factor = self.design.variables[node.key].recoded(value)
        unseen = factor.codes < 0
        return (replace(factor, codes=np.maximum(factor.codes, 0)), unseen) if unseen.any() else (factor, None)


def repeated(value: Column, rows: int) -> Column:
    """A column of one value, for this many rows."""
    if isinstance(value, Factor):
        return Factor(np.zeros(rows, np.int8), (value.levels[value.codes[0]],), declared=True)
    return np.full(rows, value[0])
