"""Transforms that learn something from the training data: polynomials, splines and standardizing.

Each is a pair: `learn_*` turns the training values into a state that JSON can hold, and `apply_*` turns
any values into columns with it.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from countfit.numerics.piecewise import PiecewisePolynomials
from countfit.numerics.types import Array

State: TypeAlias = dict[str, Any]
MOST_COLUMNS = 200
# From this many rows at once, a spline is worth loading Numba for; and from this many, worth its kernel once loaded.
ROWS_TO_LOAD_KERNEL = 1_000_000
ROWS_TO_USE_KERNEL = 8_000
# A single value has no degrees of freedom. This keeps its variance from dividing by zero.
_LEAST_DF = 1e-300
# A polynomial whose norm is this small beside the linear one's is only rounding error.
_POLY_RANK_TOLERANCE = 1e-7
ALL_MISSING = "its values are all missing"
NONE_INSIDE = "no value lies between its boundary knots"


@dataclass(frozen=True)
class Columns:
    """Several columns from one call, shape (k, m), with what follows the call in each one's name."""

    values: Array
    suffixes: tuple[str, ...]

    @classmethod
    def numbered(cls, values: Array) -> "Columns":
        return cls(values, tuple(f"[{j + 1}]" for j in range(len(values))))

    def __getitem__(self, rows: Array | slice) -> "Columns":
        return Columns(self.values[:, rows], self.suffixes)


class LearnedBreak(float):
    """A break point that was learned from the training values.

    One that `is_outer` lies at or beyond their end, and `cut` puts new values past it in the nearest band.
    """

    is_outer = False

    @classmethod
    def of(cls, value: float, is_outer: bool) -> "LearnedBreak":
        edge = cls(value)
        edge.is_outer = is_outer
        return edge


def usable_values(values: Array, freq: Array | None) -> tuple[Array, Array | None]:
    """The values that are finite and occur, with their frequencies."""
    kept = np.isfinite(values) if freq is None else np.isfinite(values) & (freq > 0)
    if kept.all():
        return values, freq
    return values[kept], None if freq is None else freq[kept]


class Sample:
    """The training values of one variable, each `freq` times. Transforms learn only through these methods."""

    def __init__(self, values: Array, freq: Array | None) -> None:
        self.values, self.freq = usable_values(values, freq)
        if not len(self.values):
            raise ValueError(ALL_MISSING)

    def total(self, function: Callable[[Array], Array]) -> float:
        """The sum of `function` over the values, each as often as it occurs."""
        terms = function(self.values)
        return float(terms.sum() if self.freq is None else terms @ self.freq)

    def range(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    def quantiles(self, shares: Array, low: float = -np.inf, high: float = np.inf) -> list[float]:
        """R's default quantiles, of the values from `low` to `high`."""
        # Sorting is several times quicker than NumPy's selection of a few ranks.
        order = None if self.freq is None else np.argsort(self.values)
        values = np.sort(self.values) if order is None else self.values[order]
        inside = slice(values.searchsorted(low), values.searchsorted(high, "right"))
        if not len(values := values[inside]):
            raise ValueError(NONE_INSIDE)
        ends = None if self.freq is None else self.freq[order][inside].cumsum()
        rank = np.asarray(shares) * ((len(values) if ends is None else ends[-1]) - 1)
        places = np.array([np.floor(rank), np.ceil(rank)])
        below, above = values.take(
            places.astype(np.intp) if ends is None else ends.searchsorted(places, "right"), mode="clip"
        )
        return (below + rank % 1 * (above - below)).tolist()

    def mean(self) -> float:
        return self.total(lambda x: x) / self.total(np.ones_like)

    def deviation(self, about: float) -> float:
        """The root of the mean squared distance from `about`, with n - 1 as the divisor."""
        return float(np.sqrt(self.total(lambda x: (x - about) ** 2) / max(self.total(np.ones_like) - 1, _LEAST_DF)))


def learn_scale(sample: Sample, center: float = True, scale: float = True) -> State:
    """The centre and spread for `scale()`. Each is learned if its argument is TRUE, and otherwise taken as given."""
    middle = sample.mean() if center is True else float(center)
    spread = sample.deviation(middle) if scale is True else float(scale or 1)
    if not spread > 0:
        raise ValueError("the values don't vary")
    return {"center": middle, "scale": spread}


def apply_scale(x: Array, state: State) -> Array:
    return (x - state["center"]) / state["scale"]


def learn_poly(sample: Sample, degree: float = 1, raw: bool = False) -> State:
    """The centres and norms in the three-term recurrence of R's orthonormal polynomials; if `raw`, just the degree."""
    degree = _whole(degree, "degree", 1)
    if raw:
        return {"degree": degree}
    state: State = {"centers": [], "norms": [float(np.sqrt(sample.total(np.ones_like)))]}
    for _ in range(degree):
        state["centers"].append(sample.total(lambda x: x * _orthonormal(x, state)[-1] ** 2))
        state["norms"].append(1.0)
        state["norms"][-1] = float(np.sqrt(sample.total(lambda x: _orthonormal(x, state)[-1] ** 2)))
        if not state["norms"][-1] > _POLY_RANK_TOLERANCE * state["norms"][1]:
            raise ValueError("the degree must be less than the number of distinct values")
    return state


def apply_poly(x: Array, state: State) -> Columns:
    """The columns of `poly()`: raw powers, or orthonormal polynomials."""
    if "degree" in state:
        return Columns.numbered(np.cumprod(np.broadcast_to(x, (state["degree"], len(x))), axis=0))
    return Columns.numbered(np.array(_orthonormal(x, state)[1:]))


def _orthonormal(x: Array, state: State) -> list[Array]:
    """The values of the polynomials that `state` has so far, from degree 0 up."""
    norms = state["norms"]
    columns = [np.zeros(1), np.full(len(x), 1 / norms[0])]
    for j, center in enumerate(state["centers"]):
        columns.append(((x - center) * columns[-1] - norms[j] * columns[-2]) / norms[j + 1])
    return columns[1:]


def learn_bs(
    sample: Sample,
    df: float | None = None,
    knots: Any = None,
    degree: float = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> State:
    """The knots and settings of a B-spline basis, as R's `bs()` chooses them."""
    degree = _whole(degree, "degree", 1)
    state = _knots(sample, df, knots, degree + 1 if intercept else degree, Boundary_knots)
    return state | {"degree": degree, "intercept": bool(intercept), "natural": False, "linear_tails": True}


def learn_ns(
    sample: Sample,
    df: float | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> State:
    """The knots and settings of a natural cubic spline basis, as R's `ns()` chooses them."""
    state = _knots(sample, df, knots, 2 if intercept else 1, Boundary_knots)
    return state | {"degree": 3, "intercept": bool(intercept), "natural": True, "linear_tails": True}


def apply_spline(x: Array, state: State) -> Columns:
    """The columns of a B-spline or natural spline basis.

    Beyond the boundary it goes on along its tangent; without `linear_tails`, as its last polynomial.
    """
    low, high = state["boundary"]
    settings = (state["degree"], state["intercept"], state["natural"], state["linear_tails"])
    # On a unit interval, so that the result doesn't depend on the column's units.
    pieces = _spline_pieces(tuple([(knot - low) / (high - low) for knot in state["knots"]]), *settings)
    compiled = len(x) >= (ROWS_TO_USE_KERNEL if "numba" in sys.modules else ROWS_TO_LOAD_KERNEL)
    position = x - low
    position /= high - low
    return Columns.numbered(pieces.at(position, compiled))


@lru_cache(maxsize=64)
def _spline_pieces(
    inner: tuple[float, ...], degree: int, intercept: bool, natural: bool, linear_tails: bool
) -> PiecewisePolynomials:
    """The basis with these inner knots between 0 and 1."""
    knots = np.concatenate([np.zeros(degree + 1), inner, np.ones(degree + 1)])
    breaks = np.unique(knots)
    # The first and last pieces are the two tails.
    pieces = polynomial_pieces(knots, degree, np.array([0.0, *breaks]))[:, :, 0 if intercept else 1 :]
    if natural:
        # Adding zero clears any -0.0, whose sign would steer the reflections.
        curvature = pieces[-3, [0, -1]] + 0.0
        pieces = pieces @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    if linear_tails:
        pieces[:-2, [0, -1]] = 0.0
    return PiecewisePolynomials(breaks, pieces[::-1].transpose(1, 0, 2))


def polynomial_pieces(knots: Array, degree: int, starts: Array) -> Array:
    """Each B-spline as a polynomial in the distance from each start.

    The shape is (powers from the highest, starts, B-splines). This is the recurrence of Cox (1972) and de Boor (1972).
    SciPy's splines take longer to import than most fits do to run.
    """
    interval = np.minimum(np.searchsorted(knots, starts, "right") - 1, len(knots) - degree - 2)
    pieces = np.eye(len(knots) - 1)[None, interval]
    for order in range(1, degree + 1):
        widths = knots[order:] - knots[:-order]
        blank = np.zeros_like(pieces[:1])
        raised = np.concatenate([pieces, blank])
        pieces = np.concatenate([blank, pieces])
        rising = (raised + pieces * (starts[:, None] - knots[:-order])) / np.where(widths > 0, widths, np.inf)
        pieces = rising[:, :, :-1] + (pieces - rising)[:, :, 1:]
    return pieces


def _knots(sample: Sample, df: float | None, knots: Any, without_knots: int, boundary: Any) -> State:
    """A spline's boundary and inner knots: those given, or else quantiles.

    `without_knots` is the number of columns that it has with no inner knot.
    """
    low, high = sample.range() if boundary is None else sorted(float(value) for value in boundary)
    if not -np.inf < low < high < np.inf:
        raise ValueError("the values don't vary")
    if knots is not None:
        inner = sorted(np.atleast_1d(np.asarray(knots, dtype=float)).tolist())
        if not all(low < knot < high for knot in inner) or len(inner) > MOST_COLUMNS:
            raise ValueError(f"give at most {MOST_COLUMNS} knots, all between {low:g} and {high:g}")
    else:
        count = 0 if df is None else _whole(df, "df", without_knots) - without_knots
        inner = sample.quantiles(np.arange(1, count + 1) / (count + 1), low, high) if count else []
        # As R does, move knots that fall on a boundary an eighth of the way to the next distinct knot.
        others = [knot for knot in inner if low < knot < high]
        if inner and not others:
            raise ValueError("too many values are tied to place the knots; lower df, or give knots=")
        moved = {low: low + (others[0] - low) / 8, high: high - (high - others[-1]) / 8} if others else {}
        inner = [moved.get(knot, knot) for knot in inner]
    return {"boundary": [low, high], "knots": inner}


def _whole(value: float, name: str, least: int) -> int:
    """A setting as an integer, which must be from `least` to `MOST_COLUMNS`."""
    if not (least <= value <= MOST_COLUMNS and value == int(value)):
        raise ValueError(f"{name} must be a whole number from {least} to {MOST_COLUMNS}")
    return int(value)


def learn_quantiles(sample: Sample, probs: Any = (0.0, 0.25, 0.5, 0.75, 1.0), na_rm: bool = True) -> State:
    """R's default quantiles."""
    shares = np.atleast_1d(np.asarray(probs, dtype=float))
    if not ((shares >= 0) & (shares <= 1)).all() or len(shares) > MOST_COLUMNS:
        raise ValueError(f"give up to {MOST_COLUMNS} probabilities from 0 to 1, as in quantile(x, c(0.25, 0.75))")
    return {"probs": shares.tolist(), "values": sample.quantiles(shares)}


def apply_quantiles(x: Array, state: State) -> float | tuple[float, ...]:
    """The quantiles, as a number if there is one."""
    values = [LearnedBreak.of(value, p in (0, 1)) for p, value in zip(state["probs"], state["values"], strict=True)]
    return tuple(values) if len(values) > 1 else float(values[0])


def _summary(statistic: Callable[[Sample], float]) -> tuple[Callable[..., State], Callable[..., Any]]:
    """The learning and the applying function for a statistic such as `mean(x)`."""
    return lambda sample, na_rm=True: {"value": statistic(sample)}, lambda x, state: state["value"]


ONE_NUMBER_SUMMARIES: dict[str, Callable[[Sample], float]] = {
    "mean": Sample.mean,
    "sd": lambda sample: sample.deviation(sample.mean()),
    "median": lambda sample: sample.quantiles(np.array([0.5]))[0],
    "min": lambda sample: sample.range()[0],
    "max": lambda sample: sample.range()[1],
}
LEARNED: dict[str, tuple[Callable[..., State], Callable[..., Any]]] = {
    "poly": (learn_poly, apply_poly),
    "bs": (learn_bs, apply_spline),
    "ns": (learn_ns, apply_spline),
    "scale": (learn_scale, apply_scale),
    "center": (lambda sample: learn_scale(sample, scale=False), apply_scale),
    **{name: _summary(statistic) for name, statistic in ONE_NUMBER_SUMMARIES.items()},
    "quantile": (learn_quantiles, apply_quantiles),
}
