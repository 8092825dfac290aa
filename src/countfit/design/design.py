"""The frozen design: levels, knots and centres, learned once from the training rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, count, pairwise
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from countfit.caching import cached_property
from countfit.data.time_steps import TimeSteps
from countfit.data.types import ColumnType
from countfit.design.coding import Piece, Variable, code_terms
from countfit.design.layout import Layout, SparseLayout
from countfit.design.matrix import NARROW
from countfit.design.redundancy import column_rounding
from countfit.design.screening import DataSummary
from countfit.design.spec import Spec
from countfit.errors import DataError, listing
from countfit.families import Family
from countfit.formula.bases import State
from countfit.formula.evaluate import COLUMN_TYPES
from countfit.formula.terms import CONSTANT, Side, Term
from countfit.numerics.types import Array

if TYPE_CHECKING:
    from countfit.design.smooths.basis import SmoothBasis

# The state that has the basis of each smooth, by its key.
SMOOTH_BASES = "smooth bases"
MOST_COEFFICIENTS = 5_000
# A penalized fit needs no matrix of all coefficients by all coefficients.
MOST_PENALIZED = 50_000
MOST_RANDOM_COLUMNS = 30
# An allowance for a row's response, weights, offsets and working values.
CELLS_BESIDE_COLUMNS = 8
# The kernels pay from this many cells of indicators, which count double at the second number of columns.
CODED_CELLS = 1_500_000
MANY_INDICATORS = 60
# Without those they pay from this many rows times squared columns; in a process's first such fit, from the second.
COMPILED_PRODUCTS = 10**8
FIRST_COMPILED_PRODUCTS = 3 * 10**9


@dataclass(frozen=True, eq=False)
class Design:
    """A layout for each of the family's predictors. Their columns, in turn, are the P coefficients.

    The solver's columns are the user's, divided by `units` (powers of two by variable, only for extreme
    sizes) and less `centres`. `to_user` and `from_user` convert between the two.
    """

    spec: Spec
    roles: tuple[str, ...]
    layouts: tuple[Layout, ...]
    variables: Mapping[str, Variable]
    states: dict[str, State]
    response_levels: tuple[object, ...] | None = None
    groups: Mapping[str, Variable] = field(default_factory=dict)
    units: Mapping[str, float] = field(default_factory=dict)
    centres: Array | None = None
    # The columns of each random term.
    random: tuple[Layout, ...] = ()
    # The grid of the times of each `ar1` term, by its `time_key`.
    series_steps: Mapping[str, TimeSteps] = field(default_factory=dict)
    # Sampling weights are divided by their mean in the fit's rows, so that nothing depends on their unit.
    mean_sampling_weight: float = 1.0

    @cached_property
    def spans(self) -> list[slice]:
        """Each predictor's coefficients."""
        return [slice(*ends) for ends in pairwise(accumulate((layout.size for layout in self.layouts), initial=0))]

    @cached_property
    def size(self) -> int:
        return self.spans[-1].stop

    @property
    def types(self) -> dict[str, ColumnType]:
        """The types of the data's columns in the training rows, by name."""
        return self.states.get(COLUMN_TYPES, {})

    @property
    def smooths(self) -> "Mapping[str, SmoothBasis]":
        """The basis of each call of `s()` or `te()`, by its key."""
        return self.states.get(SMOOTH_BASES, {})

    @cached_property
    def in_smooths(self) -> Array:
        """(P,): the mask of the smooths' coefficients."""
        return self._of_terms(lambda term: bool(term.smooth))

    @cached_property
    def is_compiled(self) -> bool:
        """Whether the problem is large enough to be worth loading the kernels."""
        return any(layout.compiled for layout in self.layouts)

    @cached_property
    def rounding(self) -> Array | None:
        """Each column's relative rounding error, if some are made from data of less than 64 bits."""
        return column_rounding(self.spec, self.layouts, self.types)

    def names(self, family: Family) -> list[str]:
        """The names of all the coefficients, each with its part's prefix."""
        layouts = zip(family.parts, self.layouts, strict=True)
        return [part.prefix + name for part, layout in layouts for name in layout.names]

    @property
    def intercepts(self) -> list[int | None]:
        """The position of each predictor's intercept."""
        return [
            span.start if layout.has_intercept else None for layout, span in zip(self.layouts, self.spans, strict=True)
        ]

    @cached_property
    def scales(self) -> Array:
        """What each column was divided by."""
        pieces = [piece for layout in self.layouts for piece in layout.pieces]
        each = [prod(self.units.get(variable.key, 1.0) for variable in piece.variables) for piece in pieces]
        return np.repeat(np.array(each, dtype=float), [piece.size for piece in pieces])

    @cached_property
    def penalized(self) -> Array:
        """(P,): the mask of the coefficients of penalized terms."""
        return self._of_terms(lambda term: term.is_penalized)

    def _of_terms(self, is_chosen: Callable[[Term], bool]) -> Array:
        """(P,): the mask of the coefficients of the chosen terms."""
        pieces = [piece for layout in self.layouts for piece in layout.pieces]
        return np.repeat(np.array([is_chosen(piece.term) for piece in pieces], bool), [piece.size for piece in pieces])

    @cached_property
    def penalized_factors(self) -> frozenset[str]:
        """The keys of the variables that are only in penalized terms, so that a level that is new counts as zero."""
        terms = [term for layout in self.layouts for term in layout.terms]
        if not any(term.is_penalized for term in terms):
            return frozenset()
        return frozenset(self.variables).difference(*(term.keys for term in terms if not term.is_penalized))

    @property
    def has_interactions(self) -> bool:
        return any(len(term.variables) > 1 for layout in self.layouts for term in layout.terms)

    @cached_property
    def coefficient_roles(self) -> Array:
        """(P,): the role of the predictor that each coefficient belongs to."""
        return np.repeat(self.roles, [layout.size for layout in self.layouts])

    @property
    def constant_positions(self) -> list[int]:
        """The positions of the `constant_dispersions` among the coefficients."""
        return [self.spans[k].start for k in self.constant_dispersions]

    @cached_property
    def constant_dispersions(self) -> list[int]:
        """The predictors that are one dispersion parameter for all rows."""
        return [
            k
            for k, (role, layout) in enumerate(zip(self.roles, self.layouts, strict=True))
            if role == "dispersion" and layout.constant and layout.size and not self.spec.offsets[role]
        ]

    @cached_property
    def slot_centres(self) -> dict[Layout, list[float] | None]:
        """The centres of each distinct layout's columns, by slot; None where the design has no centres."""
        if self.centres is None:
            return dict.fromkeys(self.layouts)
        placed = self.to_slots(self.centres)
        return {layout: centres.tolist() for layout, centres in zip(self.layouts, placed, strict=True)}

    @cached_property
    def cells_per_row(self) -> int:
        """About how many numbers a block holds for each row."""
        cells = CELLS_BESIDE_COLUMNS + sum(layout.dense_size + layout.entries for layout in set(self.layouts))
        if self.spec.absorbed:
            # Beside absorbed effects, factors too become dense columns.
            cells += sum(layout.coded_size for layout in self.layouts)
        return cells

    def to_user(self, coefficients: Array, rescale: bool = True) -> Array:
        """The user's coefficients from the solver's, along the last axis."""
        result = np.array(coefficients, dtype=float)
        if self.centres is not None:
            for layout, span in zip(self.layouts, self.spans, strict=True):
                if layout.has_intercept:
                    result[..., span.start] -= coefficients[..., span] @ self.centres[span]
        return result / self.scales if rescale and self.units else result

    def from_user(self, contrast_matrix: Array) -> Array:
        """Linear functions of the user's coefficients, as functions of the solver's, along the last axis."""
        result = contrast_matrix / self.scales
        if self.centres is not None:
            for layout, span in zip(self.layouts, self.spans, strict=True):
                if layout.has_intercept:
                    result[..., span] -= contrast_matrix[..., span.start, None] * self.centres[span]
        return result

    def to_slots(self, coefficients: Array) -> list[Array]:
        """Coefficients, along the last axis, as each predictor's `Matrix` wants them."""
        placed = []
        for layout, span in zip(self.layouts, self.spans, strict=True):
            placed.append(np.zeros((*coefficients.shape[:-1], layout.width)))
            placed[-1][..., layout.slots] = coefficients[..., span]
        return placed


def lay_out(spec: Spec, family: Family, summary: DataSummary, states: dict[str, State]) -> Design:
    """The design before its columns are centred."""
    suffixes = summary.suffixes | {key: basis.suffixes for key, basis in states.get(SMOOTH_BASES, {}).items()}
    found = [(summary.levels.get(key), suffixes.get(key, ("",)), summary.entries.get(key)) for key in spec.variables]
    # Levels such as 1 and True are equal, but name different columns.
    kinds: Any = tuple([type(levels[0]) for levels, _, _ in found if levels])
    coding = _coding(spec, tuple(found), kinds)
    roles = tuple([part.role for part in family.parts])
    sides = [spec.sides[part.role] if part.takes_formula else CONSTANT for part in family.parts]
    _check_size([piece for side in sides for piece in coding.pieces[side]], summary.rows)
    layouts = [
        coding.layout(side, _codes_pay(coding.pieces[side], summary.rows), bool(spec.absorbed) and role == "mean")
        for role, side in zip(roles, sides, strict=True)
    ]
    groups = {node.key: Variable(node.key, node.label, summary.group_levels[node.key]) for node in spec.groups}
    response_levels = summary.levels.get(spec.response.key) if spec.response else None
    return Design(
        spec,
        roles,
        tuple(layouts),
        coding.variables,
        states,
        response_levels,
        groups,
        random=coding.random,
        series_steps=summary.series_steps,
        mean_sampling_weight=summary.population / summary.nobs if summary.population else 1.0,
    )


class _Coding:
    """The columns that a spec gives for variables with these levels, suffixes and entries. Fits share it."""

    def __init__(self, spec: Spec, found: tuple[Any, ...], kinds: tuple[type, ...]) -> None:
        nodes = zip(spec.variables.values(), found, strict=True)
        self.variables = {node.key: Variable(node.key, node.label, *facts) for node, facts in nodes}
        self.pieces = {side: code_terms(side.terms, self.variables) for side in (CONSTANT, *spec.sides.values())}
        random = [code_terms(term.terms, self.variables) for term in spec.random]
        _check_random_size([piece for each in random for piece in each])
        self.random = tuple(Layout(term.terms, each, False) for term, each in zip(spec.random, random, strict=True))
        self._layouts: dict[tuple[Side, bool, bool], Layout] = {}

    def layout(self, side: Side, use_codes: bool, absorbed: bool) -> Layout:
        """The layout of one side, which is built once for each way of holding it."""
        if (key := (side, use_codes, absorbed)) not in self._layouts:
            # Factors are coded against the intercept, also where absorbed effects then take its place.
            first = 1 if absorbed else 0
            terms = side.terms[first:]
            pieces = self.pieces[side][first:]
            sparse = any(variable.entries is not None for piece in pieces for variable in piece.variables)
            self._layouts[key] = SparseLayout(terms, pieces) if sparse else Layout(terms, pieces, use_codes, absorbed)
        return self._layouts[key]


_coding = lru_cache(maxsize=128)(_Coding)
# Counts the designs of many rows and few columns that this process has laid out.
_narrow_designs = count()


def _codes_pay(pieces: list[Piece], rows: int) -> bool:
    """Whether to use the compiled kernels. Below these sizes, dense columns and BLAS spare loading them."""
    indicators = sum(piece.size for piece in pieces if piece.has_factor)
    size = sum(piece.size for piece in pieces)
    if rows * indicators * (1 + indicators / MANY_INDICATORS) > CODED_CELLS:
        return True
    if size > NARROW or rows * size**2 <= COMPILED_PRODUCTS:
        return False
    # Most programs fit once, and the compiled product wins back its loading only in several such fits, or a huge one.
    return next(_narrow_designs) > 0 or rows * size**2 > FIRST_COMPILED_PRODUCTS


def _check_random_size(pieces: list[Piece]) -> None:
    """Refuse random terms with too many columns."""
    if (size := sum(piece.size for piece in pieces)) > MOST_RANDOM_COLUMNS:
        raise DataError(
            f"The random terms have {size:,} columns; the limit is {MOST_RANDOM_COLUMNS}. For a factor f with many "
            "levels, write (1 | g/f) in place of (f | g)."
        )


def _check_size(pieces: list[Piece], rows: int) -> None:
    """Refuse a model with too many coefficients, and name the factors of its largest term."""
    size = sum(piece.size for piece in pieces)
    penalized = sum(piece.size for piece in pieces if piece.term.is_penalized)
    if penalized <= MOST_PENALIZED and size - penalized <= MOST_COEFFICIENTS:
        return
    largest = max(pieces, key=lambda piece: piece.size)
    factors = [f"{v.label!r} has {len(v.levels):,} levels" for v in largest.variables if v.levels]
    cause = f"{listing(factors)} in {rows:,} rows. Is an ID column being used as a factor? " if factors else ""
    if largest.term.smooth:
        cause = f"{largest.term.smooth.label[:60]} has {largest.size:,}, so lower its k. {cause}"
    raise too_many_coefficients(f"{size:,}", cause)


def too_many_coefficients(size: str, cause: str) -> DataError:
    return DataError(
        f"The model has {size} coefficients; the limit is {MOST_COEFFICIENTS:,}, or {MOST_PENALIZED:,} with "
        f"a ridge, lasso or elastic net. {cause}"
        "Take out terms; or give a factor with many levels as absorb=, or as a random effect (1 | g)."
    )
