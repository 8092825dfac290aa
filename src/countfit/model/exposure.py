"""What a rate is per: the exposure, whether it was given as `exposure=` or as an offset under the log link."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from countfit.data.columns import as_numbers
from countfit.data.table import Table
from countfit.design.design import Design
from countfit.design.rows import Block
from countfit.design.spec import Spec
from countfit.families import Family, Outcome
from countfit.formula.evaluate import Evaluator
from countfit.formula.syntax import Node
from countfit.model.specify import argument_column
from countfit.numerics.types import Array

# Enough rows to recognise an exposure under another name.
SAMPLED_ROWS = 2_000
# A logarithm that was computed elsewhere is often rounded to three or four decimals.
SAME_LOGARITHM = 1e-3
# Twice the exposure gives twice the mean if it does so to this relative error, which is rounding.
PROPORTIONAL = 1e-9


@dataclass(frozen=True)
class Exposure:
    """A model's exposure: the `amount` that `exposure=` names, or the `offsets` whose sum is its logarithm.

    It is false where the model has neither.
    """

    design: Design
    amount: Node | None = None
    offsets: tuple[Node, ...] = ()

    @classmethod
    def of(cls, design: Design, family: Family, from_offsets: bool = True) -> "Exposure":
        """The exposure of a design. Offsets count as one only `from_offsets`."""
        amount = design.spec.inputs.get("exposure")
        if amount is not None or not from_offsets or not has_rates(family):
            return cls(design, amount)
        return cls(design, offsets=design.spec.exposure_offsets)

    def __bool__(self) -> bool:
        return self.amount is not None or bool(self.offsets)

    @property
    def names(self) -> list[str]:
        """The columns that it is made from."""
        nodes = self.offsets if self.amount is None else (self.amount,)
        return [name for node in nodes for name in node.names]

    @property
    def label(self) -> str:
        """The exposure's name in results, such as "t" for both `exposure="t"` and `offset(log(t))`."""
        if self.amount is not None:
            return "exposure" if self.amount.label == argument_column("exposure") else self.amount.label
        return " x ".join(
            node.arguments[0].label if node.function == "log" else f"exp({node.label.removesuffix('=')})"
            for node in self.offsets
        )

    def in_block(self, block: Block) -> Array:
        """Each row's exposure; one where the model has none."""
        if not self.offsets:
            return np.ones(len(block)) if block.outcome.exposure is None else block.outcome.exposure
        if len(self.offsets) == len(self.design.spec.offsets["mean"]):
            assert block.offsets[0] is not None
            return np.exp(block.offsets[0])
        return self.in_table(block.table())

    def in_table(self, table: Table) -> Array:
        """The exposure in each row of a table; one where the model has none."""
        if self.amount is not None:
            return evaluated(self.amount, table, self.design)
        return np.exp(sum((evaluated(node, table, self.design) for node in self.offsets), np.zeros(table.length)))

    def as_term(self) -> Node:
        """The exposure's logarithm, as a term of a zero part."""
        return exposure_term(self.amount, self.offsets)

    def design_at(self, amount: float) -> Design:
        """The design in which a zero part that was given this exposure has it at `amount` in every row."""
        spec = self.design.spec
        if not self or spec.exposure_term is None:
            return self.design
        number = repr(float(amount))
        return replace(self.design, spec=spec.with_exposure_term(exposure_term(Node("number", number, number))))

    def removed_from(self, spec: Spec) -> Spec:
        """The spec of rows with one unit of exposure each."""
        dropped = {node.key for node in self.offsets}
        mean = spec.sides["mean"]
        mean = replace(mean, offsets=tuple(node for node in mean.offsets if node.key not in dropped))
        inputs = {
            name: node
            for name, node in spec.inputs.items()
            if name != "exposure" and not (name == "offset" and node.key in dropped)
        }
        return replace(spec, sides={**spec.sides, "mean": mean}, inputs=inputs)


def exposure_term(amount: Node | None, offsets: Sequence[Node] = ()) -> Node:
    """The sum of an amount's logarithm and these offsets, as the term that is added to a hurdle's zero part."""
    parts = list(offsets)
    names = [node.label.removesuffix("=") for node in offsets]
    if amount is not None:
        name = "exposure" if amount.label == argument_column("exposure") else amount.spelling
        parts.append(Node("call", "log", f"log({name})", (amount,)))
        names.append(f"log({name})")
    spelling = names[0] if len(names) == 1 else f"I({' + '.join(names)})"
    return Node("exposure", "log of the exposure", spelling, (Node("sum", "+" * len(parts), spelling, tuple(parts)),))


def with_own_exposure_term(spec: Spec) -> Spec:
    """The spec of a saved hurdle, with the logarithm of its exposure added to the zero part as it was in the fit."""
    amount = spec.inputs.get("exposure")
    offsets = spec.exposure_offsets if amount is None else ()
    if "zero" not in spec.sides or (amount is None and not offsets):
        raise ValueError("only a zero part beside an exposure can have that as a term")
    return spec.with_exposure_term(exposure_term(amount, offsets))


def differ_by_a_constant(first: Array, second: Array) -> bool:
    """Whether two logarithms that vary are those of one exposure, in any units."""
    return bool(np.ptp(first - second) < SAME_LOGARITHM * np.ptp(first))


@np.errstate(all="ignore")
def mean_is_proportional(family: Family) -> bool:
    """Whether twice the exposure gives twice the mean. It doesn't where zeros are cut off, as in a hurdle."""
    if family.mean_is_linked or family.categories:
        return True
    obs = Outcome(np.ones(2), exposure=np.array([1.0, 2.0]))
    single, double = family.mean(obs, [np.full(2, 0.4)] * len(family.parts))[()]
    return bool(np.isclose(double, 2 * single, rtol=PROPORTIONAL))


def has_rates(family: Family) -> bool:
    """Whether an offset multiplies the mean, as an exposure does."""
    return family.link.multiplies and family.support not in ("trials", "nominal")


def evaluated(node: Node, table: Table, design: Design) -> Array:
    """The values of a numeric expression in a table."""
    return as_numbers(np.asarray(Evaluator(table, design.states).column(node)))
